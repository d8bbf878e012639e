"""What a policy is shown of any world, and the note by which a trained policy remembers that."""

from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, get_args

import numpy as np
from gymnasium import Space, spaces

from envmap.bundled import shipped
from envmap.config import MapObservation, PolicyInput
from envmap.grid.mapping.knowledge import Knowledge
from envmap.grid.mapping.live_maps import BatchMaps
from envmap.grid.mapping.runner import DecodedMaps, Runner
from envmap.grid.model.network import MapNetwork
from envmap.grid.world.batch import Batch
from envmap.grid.world.intents import NO_PLACES
from envmap.training.weights import fingerprint

SMALLEST_PICTURE = 36  # pixels a side, that SB3's CnnPolicy takes
LEARNT = "envmap_learnt"  # the attribute of an observation space that holds its input's `learnt`
NOTE = "envmap_input"  # the attribute of an observation space that holds an `InputNote`'s fields


@dataclass(frozen=True)
class InputNote:
    """Says what a policy was shown. It rides on the observation space, which stable-baselines3 saves with a policy."""

    observation: PolicyInput
    window: int
    mapper: str  # a shipped name or a folder, or empty for none
    fingerprint: str | None
    masks: bool = True
    route_actions: bool = False

    @staticmethod
    def on(space: Space) -> "InputNote | None":
        return InputNote(**getattr(space, NOTE)) if hasattr(space, NOTE) else None


class Observer(ABC):
    """Makes the observations in one batch, and keeps what its agents remember. The arrays are [envs]."""

    visits: np.ndarray  # to the latest pose, that one included
    discovered: np.ndarray  # by the latest reading, in the units of the discovery bonus
    idle: np.ndarray  # readings since the last that discovered anything

    @property
    @abstractmethod
    def is_circling(self) -> np.ndarray:
        """bool: where the best actions may lead in a circle, which only chance can break."""

    @property
    def temperature(self) -> np.ndarray:
        """By which a trained agent's logits are divided."""
        return np.ones(len(self.idle))

    def to_actions(self, choices: np.ndarray, readings: np.ndarray) -> np.ndarray:
        """The env's actions for all envs' `choices`, which are among those and the input's `added_actions`."""
        return choices

    @abstractmethod
    def forget(self, envs: np.ndarray) -> None:
        """Clear the memory of envs that start a new episode."""

    @abstractmethod
    def remember(self, envs: np.ndarray, readings: np.ndarray, poses: np.ndarray) -> None:
        """Take in the reading and the pose of each of `envs`."""

    @abstractmethod
    def observe(self, envs: np.ndarray, known: Knowledge | None, maps: DecodedMaps | None) -> np.ndarray:
        """An observation for each of `envs`, whose beliefs and maps are given if the input `reads_map`."""

    @abstractmethod
    def action_masks(self, readings: np.ndarray) -> np.ndarray:
        """bool [envs, actions]: false for those that all envs' latest `readings` show would do nothing."""

    @abstractmethod
    def seen_kinds(self, envs: np.ndarray) -> np.ndarray:
        """Kinds [envs, x, y], as they were last seen."""

    @property
    def origin(self) -> tuple[int, int]:
        """The cell at the corner of `seen_kinds`."""
        return 0, 0

    def route(self, env: int) -> np.ndarray:
        """The places [n, 2] along the route that this env's latest choice followed, if it followed one."""
        return NO_PLACES


@dataclass(frozen=True)
class MapInput(ABC):
    """One kind of observation."""

    observation: PolicyInput
    window: int
    network: MapNetwork | None
    masks: bool = field(default=True, kw_only=True)  # whether any action is ever ruled out

    @property
    @abstractmethod
    def box(self) -> spaces.Box:
        """The space of its observations."""

    @property
    @abstractmethod
    def length(self) -> int:
        """Of its observations, as vectors."""

    @property
    def added_actions(self) -> int:
        """How many actions the policy has beyond the env's."""
        return 0

    @property
    def learnt(self) -> dict[str, np.ndarray]:
        """The arrays in which its observers learn from episode to episode. They are stored with the policy."""
        return {}

    def knowing(self, learnt: dict[str, np.ndarray]) -> "MapInput":
        """The input with a copy of what another has `learnt`."""
        return self

    @abstractmethod
    def check_fits(self, name: str, world: Any) -> None:
        """Fail unless the agent of this name can be shown this in `world`."""

    @abstractmethod
    def start(self, batch: Batch) -> Observer:
        """An observer that remembers nothing yet."""

    @property
    def reads_map(self) -> bool:
        return self.observation in (*get_args(MapObservation), "predicted-routes")

    @property
    def space(self) -> spaces.Box:
        """`box`, with its `InputNote`."""
        note = InputNote(self.observation, self.window, "", None, self.masks, bool(self.added_actions))
        if network := self.network:
            source = network.source if network.source in shipped("mapper") else str(Path(network.source).resolve())
            note = replace(note, mapper=source, fingerprint=fingerprint(network))
        space = self.box
        setattr(space, NOTE, asdict(note))
        setattr(space, LEARNT, self.learnt)
        return space


class BatchInputs:
    """An observer of a batch, and with a `runner` also its maps. If that misreads codes, so does the policy."""

    def __init__(
        self, shown: MapInput, batch: Batch, runner: Runner | None, rng: np.random.Generator | None = None
    ) -> None:
        """`rng` is for the sensor's noise, as in `BatchMaps`."""
        self.batch = batch
        self.reads_map = shown.reads_map
        self.observer = shown.start(batch)
        self.maps = BatchMaps(runner, batch, rng) if runner else None

    def forget(self, envs: np.ndarray) -> None:
        """Clear the memory of envs that start a new episode."""
        self.observer.forget(envs)
        if self.maps:
            self.maps.forget(envs)

    def remember(self, envs: np.ndarray) -> tuple[Knowledge | None, DecodedMaps | None]:
        """Take in what each of `envs` reads now. Returns their beliefs and maps, if the input reads those."""
        readings = self.batch.readings[envs]
        if self.maps:
            sensed = self.maps.look(envs)
            readings = sensed if self.maps.network.sensor.gives_codes else readings
        self.observer.remember(envs, readings, self.batch.poses[envs])
        return (
            (self.maps.known.take(envs), self.maps.decoded.take(envs)) if self.maps and self.reads_map else (None, None)
        )

    def observe(self, envs: np.ndarray) -> np.ndarray:
        """As `remember`, but returns their observations."""
        return self.observer.observe(envs, *self.remember(envs))
