"""The observations that a mapper can give a policy, and the note by which a trained policy remembers its own."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import get_args

import numpy as np
import torch
from gymnasium import Space, spaces

from envmap.bundled import shipped
from envmap.config import MapObservation, PolicyInput, RouteInput
from envmap.errors import require
from envmap.grid.mapping.knowledge import Knowledge
from envmap.grid.mapping.runner import DecodedMaps
from envmap.grid.model.network import MapNetwork
from envmap.grid.rl import features
from envmap.grid.rl.memory import TaskMemory
from envmap.grid.rl.routes import HELD, PER_CELL, PER_ROUTE, ROUTES, route_features
from envmap.grid.world.sight import carried
from envmap.training.weights import fingerprint

SMALLEST_PICTURE = 36  # pixels a side, that SB3's CnnPolicy takes
NOTE = "envmap_input"  # the attribute of an observation space that holds an `InputNote`'s fields


@dataclass(frozen=True)
class InputNote:
    """It rides on the observation space, which stable-baselines3 saves with a policy."""

    observation: PolicyInput
    window: int
    mapper: str  # a shipped name or a folder, or empty for none
    fingerprint: str | None

    @staticmethod
    def on(space: Space) -> "InputNote | None":
        return InputNote(**getattr(space, NOTE)) if hasattr(space, NOTE) else None


@dataclass(frozen=True)
class MapInput:
    """Makes one kind of observation. `picture` is `view+belief` in planes."""

    observation: PolicyInput
    window: int
    view_size: int
    objects: bool
    network: MapNetwork | None = None
    visits: bool = False  # whether each cell also shows how often the agent has been there
    shows_routes: bool = True

    def __post_init__(self) -> None:
        require(
            not self.network or self.observation in ("belief", "latent") or self.network.sensor.shows_view,
            f"'{self.observation}' shows MiniGrid's view, but this mapper's sensor doesn't. Use belief or latent.",
        )

    @property
    def reads_map(self) -> bool:
        return self.observation in (*get_args(MapObservation), "predicted-routes")

    @property
    def has_routes(self) -> bool:
        return self.observation in get_args(RouteInput)

    @property
    def length(self) -> int:
        """Of the vector: the window, the view or the global latents, then the agent."""
        if self.has_routes:
            sets = self.shows_routes * (1 + self.reads_map)
            return sets * len(ROUTES) * PER_ROUTE + self.window**2 * PER_CELL + HELD
        kinds = features.kind_features(self.objects).shape[1]
        view = self.view_size**2 * kinds
        agent = features.agent_count(self.objects)
        if self.observation == "view":
            return view + agent
        per_cell, further = {"memory": (kinds, 0), "belief": (kinds + 2, 0)}.get(self.observation, (kinds + 2, view))
        if self.observation == "latent":
            learner, _ = self._network.live_parts()
            per_cell, further = (part.shape[-1] for part in learner.summary(learner.prior(1, 1)))
        return self.window**2 * (per_cell + 4 * self.visits) + further + agent

    @property
    def space(self) -> spaces.Box:
        """With its `InputNote`."""
        space: spaces.Box
        if self.observation == "picture":
            space = spaces.Box(0, 255, self.shown(np.zeros((1, self.length))).shape[1:], np.uint8)
        else:
            low, high = (-np.inf, np.inf) if self.observation == "latent" else (0, 1)
            space = spaces.Box(low, high, (self.length,), np.float32)
        if network := self.network:
            source = network.source if network.source in shipped("mapper") else str(Path(network.source).resolve())
            setattr(space, NOTE, asdict(InputNote(self.observation, self.window, source, fingerprint(network))))
        else:
            setattr(space, NOTE, asdict(InputNote(self.observation, self.window, "", None)))
        return space

    def observe(
        self,
        known: Knowledge,
        maps: DecodedMaps,
        views: np.ndarray,
        poses: np.ndarray,
        visits: np.ndarray | None = None,
    ) -> np.ndarray:
        """An observation for each belief, whose agent has this view and pose."""
        further = []
        if self.observation == "latent":
            rows, table, global_ = self._latents(known)
            further.append(global_)
        else:
            rows, table = features.belief_cells(maps, known.record, self.objects)
        if self.observation in ("view+belief", "picture"):
            require(views.shape[1] == self.view_size, f"Expected views of size {self.view_size}. Set agent_view_size.")
            further.append(features.view_cells(views, self.objects))
        cells = np.concatenate([features.window(rows, table, poses, self.window, visits), *further], axis=1)
        return self.shown(features.with_agent(cells, carried(views), poses, known.record.size, self.objects))

    def observe_routes(
        self, memory: TaskMemory, envs: np.ndarray, poses: np.ndarray, wanted: np.ndarray, maps: DecodedMaps | None
    ) -> np.ndarray:
        """An observation for each of `envs`. `wanted` are the kinds that their missions ask for."""
        routes, around = route_features(memory, envs, poses, wanted, self.window, maps if self.reads_map else None)
        return np.hstack([routes, around]) if self.shows_routes else around

    def shown(self, vectors: np.ndarray) -> np.ndarray:
        """[n, length] as the policy gets them. A picture is uint8 [n, planes, y, x], with the agent in its middle."""
        if self.observation != "picture":
            return vectors
        side = max(self.window, 2 * self.view_size - 1)
        kinds = features.kind_features(self.objects).shape[1]
        belief, view, agent = np.split(vectors, np.cumsum([self.window**2 * (kinds + 2), self.view_size**2 * kinds]), 1)
        planes = [
            _centre(belief, self.window, self.window // 2, side),
            _centre(view, self.view_size, self.view_size - 1, side),
            np.broadcast_to(agent[:, None, None], (len(agent), side, side, agent.shape[1])),
        ]
        picture = (255 * np.concatenate(planes, axis=3)).round().astype(np.uint8).transpose(0, 3, 2, 1)
        scale = -(-SMALLEST_PICTURE // side)
        return picture.repeat(scale, axis=2).repeat(scale, axis=3)

    @property
    def _network(self) -> MapNetwork:
        assert self.network
        return self.network

    @torch.inference_mode()
    def _latents(self, known: Knowledge) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The `rows` and `table` of the local part for `features.window`, and the global part."""
        local, global_ = (part.cpu().numpy() for part in self._network.live_parts()[0].summary(known.state))
        cells = known.record.cells
        table = local.reshape(cells.size, -1) if local.size else np.zeros((cells.size, local.shape[2]), np.float32)
        return np.arange(cells.size).reshape(cells.shape), table, global_


def _centre(flat: np.ndarray, own_side: int, agent_row: int, side: int) -> np.ndarray:
    """[n, own_side * own_side * c] -> [n, side, side, c], zero around it."""
    left, top = side // 2 - own_side // 2, side // 2 - agent_row
    margins = ((0, 0), (left, side - own_side - left), (top, side - own_side - top), (0, 0))
    return np.pad(flat.reshape(len(flat), own_side, own_side, -1), margins)
