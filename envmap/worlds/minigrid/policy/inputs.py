"""The observations that a policy can be given in MiniGrid. They come from views and poses, never the true grid."""

from dataclasses import dataclass
from typing import Any, get_args

import numpy as np
import torch
from gymnasium import spaces

from envmap.config import RouteInput
from envmap.errors import require
from envmap.grid.mapping.knowledge import Knowledge
from envmap.grid.mapping.runner import DecodedMaps
from envmap.grid.model.network import MapNetwork
from envmap.grid.rl.inputs import SMALLEST_PICTURE, MapInput, Observer
from envmap.grid.world.batch import Batch
from envmap.worlds.minigrid.envs import require_minigrid
from envmap.worlds.minigrid.policy import features
from envmap.worlds.minigrid.policy.memory import TaskMemory
from envmap.worlds.minigrid.policy.routes import (
    HELD,
    PER_CELL,
    PER_ROUTE,
    ROUTES,
    action_masks,
    keep_walking,
    route_features,
)

PATIENCE = 48  # steps without a discovery, after which an agent on routes acts more and more at random


@dataclass(frozen=True)
class MiniGridInput(MapInput):
    """Makes one kind of observation. `picture` is `view+belief` in planes."""

    view_size: int
    objects: bool
    visits: bool = False  # whether each cell also shows how often the agent has been there
    shows_routes: bool = True
    explores: bool = False  # whether it turns in place of a step that would end its walk

    def __post_init__(self) -> None:
        require(
            not self.network or self.observation in ("belief", "latent") or self.network.sensor.shows_view,
            f"'{self.observation}' shows MiniGrid's view, but this mapper's sensor doesn't. Use belief or latent.",
        )

    @property
    def has_routes(self) -> bool:
        return self.observation in get_args(RouteInput)

    @property
    def length(self) -> int:
        """The vector's length: the window, the view or the global latents, then the agent."""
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
    def box(self) -> spaces.Box:
        if self.observation == "picture":
            return spaces.Box(0, 255, self.shown(np.zeros((1, self.length))).shape[1:], np.uint8)
        low, high = (-np.inf, np.inf) if self.observation == "latent" else (0, 1)
        return spaces.Box(low, high, (self.length,), np.float32)

    def check_fits(self, name: str, world: Any) -> None:
        require_minigrid(name, world)
        require(
            "view" not in self.observation or world.view_size == self.view_size,
            f"{name} reads views of size {self.view_size}, not {world.view_size}. Use another agent.",
        )

    def start(self, batch: Batch) -> Observer:
        return MiniGridObserver(self, batch)

    def cells(self, known: Knowledge, maps: DecodedMaps, views: np.ndarray, poses: np.ndarray, visits: Any) -> Any:
        """[beliefs, n]: the window of each belief, and the view or the global latents."""
        further = []
        if self.observation == "latent":
            rows, table, global_ = self._latents(known)
            further.append(global_)
        else:
            rows, table = features.belief_cells(maps, known.record, self.objects)
        if self.observation in ("view+belief", "picture"):
            require(views.shape[1] == self.view_size, f"Expected views of size {self.view_size}. Set agent_view_size.")
            further.append(features.view_cells(views, self.objects))
        return np.concatenate([features.window(rows, table, poses, self.window, visits), *further], axis=1)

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


class MiniGridObserver(Observer):
    def __init__(self, shown: MiniGridInput, batch: Any) -> None:
        self.shown = shown
        self.batch = batch
        self.memory = TaskMemory(len(batch.poses), batch.size)
        self.visits = np.zeros(len(batch.poses), np.int64)
        self.discovered = self.memory.discovered
        self.idle = self.memory.idle

    @property
    def is_circling(self) -> np.ndarray:
        """On routes an agent's errands lead it over old ground, so only idling shows a circle."""
        return self.idle > PATIENCE // 4 if self.shown.has_routes else self.visits > 1

    @property
    def temperature(self) -> np.ndarray:
        return np.maximum(self.idle * self.shown.has_routes / PATIENCE, 1)

    def to_actions(self, choices: np.ndarray, readings: np.ndarray) -> np.ndarray:
        return keep_walking(choices, readings) if self.shown.explores else choices

    def forget(self, envs: np.ndarray) -> None:
        self.memory.forget(envs)

    def remember(self, envs: np.ndarray, readings: np.ndarray, poses: np.ndarray) -> None:
        self.latest = (readings, poses)
        self.visits[envs] = self.memory.observe(envs, readings, poses)

    def action_masks(self, readings: np.ndarray) -> np.ndarray:
        return action_masks(readings) | (not self.shown.masks)

    def seen_kinds(self, envs: np.ndarray) -> np.ndarray:
        return self.memory.known(envs)

    def observe(self, envs: np.ndarray, known: Knowledge | None, maps: DecodedMaps | None) -> np.ndarray:
        shown = self.shown
        memory = self.memory
        views, poses = self.latest
        if shown.has_routes:
            routes, around = route_features(memory, envs, poses, self.batch.wanted[envs], shown.window, maps)
            return np.hstack([routes, around]) if shown.shows_routes else around
        visits = memory.visits[envs] if shown.visits else None
        if known and maps:
            cells = shown.cells(known, maps, views, poses, visits)
        elif shown.observation == "view":
            cells = features.view_cells(views, shown.objects)
        else:
            table = features.kind_features(shown.objects)
            cells = features.window(memory.known(envs), table, poses, shown.window, visits)
        size = known.record.size if known else memory.size
        return shown.shown(features.with_agent(cells, memory.held[envs], poses, size, shown.objects))


def _centre(flat: np.ndarray, inner_side: int, agent_row: int, side: int) -> np.ndarray:
    """[n, inner_side * inner_side * c] -> [n, side, side, c], zero around it."""
    left, top = side // 2 - inner_side // 2, side // 2 - agent_row
    margins = ((0, 0), (left, side - inner_side - left), (top, side - inner_side - top), (0, 0))
    return np.pad(flat.reshape(len(flat), inner_side, inner_side, -1), margins)
