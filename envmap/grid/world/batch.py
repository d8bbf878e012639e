"""The one way to step a world: a batch of its envs, which gives readings, poses and rewards."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import gymnasium as gym
import numpy as np

from envmap.config import NO_ACTION
from envmap.grid.world.actions import UNKNOWN_ACTION, number_action
from envmap.grid.world.boxes import Box
from envmap.grid.world.cells import UNSEEN
from envmap.grid.world.intents import Intent
from envmap.grid.world.layouts import Layout, stack_grids
from envmap.grid.world.spec import WorldSpec

if TYPE_CHECKING:
    from envmap.grid.data.walks import Walk
    from envmap.grid.sensors.base import Sensor

FIRST_ENV = np.zeros(1, np.int64)  # as `envs`, for a batch of one


class Outcome(NamedTuple):
    """What one step brought, each [envs]. Rewards are the env's own."""

    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray


class Batch(ABC):
    """Envs of one world, each on a layout of the `bank`.

    `step` and `reset` replace `readings`, `poses` and `grids`, and never write into them.
    """

    action_space: gym.Space
    readings: np.ndarray  # [envs, ...]: what the world's own sensor reads now
    poses: np.ndarray  # [envs, 3], as that sensor takes them
    margin = UNSEEN  # the kind beyond a layout that is smaller than the others
    grows = False  # whether nobody has said how large a map is
    origin = (0, 0)  # of a map that grows

    def __init__(self, world: WorldSpec, bank: Sequence[Layout], count: int) -> None:
        self.world = world
        self.bank = bank
        self.bank_grids = stack_grids(bank, self.margin)
        self.size: tuple[int, int] = self.bank_grids.shape[1:]  # of a map that holds any env's walk so far
        self.chosen = np.zeros(count, np.int64)  # each env's number in the bank
        self.grids = self.bank_grids[self.chosen]  # kinds [envs, x, y]: the truth as it is now
        self.steps = np.zeros(count, np.int64)  # since the reset
        self.actions = np.full(count, NO_ACTION)  # the latest, or NO_ACTION after a reset
        self.ended = np.zeros(count, bool)  # by the env, or at the world's limit of steps
        self.intents: list[Intent] | None = None  # the first env's at each step, if a film wants them

    @property
    def box(self) -> Box:
        return Box.at(self.origin, self.size)

    @property
    def frame(self) -> tuple[int, int] | None:
        """The size of its maps, unless they grow."""
        return None if self.grows else self.size

    @property
    def layouts(self) -> list[Layout]:
        """The one that each env started its episode on."""
        return [self.bank[number] for number in self.chosen.tolist()]

    def reset(self, envs: np.ndarray, numbers: np.ndarray) -> None:
        """Start these envs again, on these layouts of the bank."""
        self.readings = self.readings.copy()
        self.poses = self.poses.copy()
        self.grids = self.grids.copy()
        self.grids[envs] = self.bank_grids[numbers]
        self.chosen[envs] = numbers
        self.steps[envs] = 0
        self.ended[envs] = False
        self.actions[envs] = NO_ACTION

    @abstractmethod
    def step(self, actions: np.ndarray, active: np.ndarray | bool = True) -> Outcome:
        """Step the envs where `active` is true. The others' outcomes mean nothing."""

    def note_intents(self, intent_in: Callable[[int], Intent]) -> None:
        """For an agent that has a route, each time that it acts. That is worked out only if it will be drawn."""
        if self.intents is not None:
            self.intents.append(intent_in(0))

    def has_won(self, outcome: Outcome) -> np.ndarray:
        """bool [envs]: whether the latest step, which had this outcome, did the task."""
        return outcome.terminated & (outcome.rewards > 0)

    def sense(self, sensor: "Sensor", envs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """What `sensor` reads in these envs now."""
        return self.readings[envs]

    def to_stored(self, walk: "Walk") -> "Walk":
        """A walk whose `views` and `poses` are this batch's readings and poses, in the form that files keep."""
        return replace(walk, poses=walk.poses.astype(np.int16))

    def close(self) -> None:  # noqa: B027
        """Give back the envs, for another batch to use."""


class EnvBatch(Batch):
    """Gymnasium envs that are stepped one by one. Or else one env that the user steps, and this batch follows."""

    shows_view = True  # if not, the observations that it follows may be altered, so it asks the env where it can

    def __init__(self, world: WorldSpec, bank: Sequence[Layout], count: int) -> None:
        super().__init__(world, bank, count)
        self.envs: dict[int, Any] = {}
        self._unnumbered: dict[int, Any] = {}

    def step(self, actions: np.ndarray, active: np.ndarray | bool = True) -> Outcome:
        self.readings = self.readings.copy()
        self.poses = self.poses.copy()
        self.actions = actions.astype(np.int64)
        self.steps += active
        count = len(actions)
        outcome = Outcome(np.zeros(count), np.zeros(count, bool), np.zeros(count, bool))
        for n in range(count) if active is True else np.flatnonzero(active).tolist():
            action = self.unnumber(n, actions[n])
            outcome.rewards[n], outcome.terminated[n], outcome.truncated[n] = self.step_env(n, action)
        self.ended |= outcome.terminated | outcome.truncated
        return outcome

    def number(self, env: int, action: Any) -> int:
        """What to give `step`, so that this env takes an `action` of its own space, which may be no small number."""
        self._unnumbered[env] = action
        return number_action(action)

    def unnumber(self, env: int, number: int) -> Any:
        """The env's own action, for which `number` gave this one."""
        return self._unnumbered[env] if number == UNKNOWN_ACTION else int(number)

    def follow(self, action: int, observation: Any, reads_pose: bool = True) -> None:
        """Take in the observation that came of the user's own step, or with `NO_ACTION` of the reset."""
        self.readings = self.readings.copy()
        self.poses = self.poses.copy()
        self.actions[0] = action
        self.steps[0] += action != NO_ACTION
        self.read(0, observation, reads_pose)

    def note_ending(self, reward: Any, terminated: bool, truncated: bool) -> None:
        """Take in how the user's own step ended, before its observation."""

    def has_restarted(self) -> bool:
        """Whether a wrapper of the user's has begun another episode by itself."""
        return False

    def alters_view(self, observation: Any) -> bool:
        """Whether the user's wrappers show the agent other cells than those of `readings`."""
        return False

    @abstractmethod
    def step_env(self, env: int, action: Any) -> tuple[float, bool, bool]:
        """Step one env and `read` it. Returns its reward, and whether it is terminated or truncated."""

    @abstractmethod
    def read(self, env: int, observation: Any, reads_pose: bool = True) -> None:
        """Write one env's reading and pose into the arrays."""

    @abstractmethod
    def observations_of(self, env: int, model: Any = None) -> Callable[[], Any]:
        """A function that gives one env's latest observation, as an SB3 `model` was shown them in training."""


class Believed:
    """A batch as its agents know it who are not told their poses."""

    def __init__(self, real: Batch) -> None:
        self.real = real
        self.poses = real.poses

    def __getattr__(self, name: str) -> Any:
        return getattr(self.real, name)


def real_batch(batch: Batch) -> Any:
    """The batch with its true poses, for oracles and for agents that read its envs."""
    return batch.real if isinstance(batch, Believed) else batch
