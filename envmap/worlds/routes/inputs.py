"""The observations that a policy can be given in a `World`."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces

from envmap.errors import require
from envmap.grid.rl.inputs import SMALLEST_PICTURE, MapInput, Observer
from envmap.grid.sensors.recorded import RecordedSensor
from envmap.grid.sensors.registry import sensor_of
from envmap.grid.world.batch import Batch
from envmap.grid.world.spec import WorldFacts
from envmap.worlds.routes.movement import Movement
from envmap.worlds.routes.observers import RouteObserver, WorldObserver

POSE_FEATURES = 8  # x and y as shares of the map, the heading's cosine and sine, and its quarter


@dataclass(frozen=True)
class WorldInput(MapInput):
    """Makes one kind of observation. On routes, its observers go on counting its `entries`."""

    facts: WorldFacts
    task_size: int
    movement: Movement | None = None  # for routes
    entries: np.ndarray = field(default_factory=lambda: np.zeros((0, 4), np.int64), compare=False)
    route_actions: bool = False  # whether the policy has an action for each route, to take its next step
    shows_routes: bool = True

    @cached_property
    def sensor(self) -> RecordedSensor:
        return sensor_of(self.facts)

    @property
    def classes(self) -> int:
        return len(self.facts.legend.names)

    @property
    def reads_map(self) -> bool:
        """Only a mapper can tell the classes in pictures."""
        return super().reads_map or bool(self.network and self.observation != "view" and not self.sensor.gives_kinds)

    @property
    def added_actions(self) -> int:
        return (1 + self.classes) * self.route_actions

    @property
    def learnt(self) -> dict[str, np.ndarray]:
        return {"entries": self.entries} if self.movement else {}

    def knowing(self, learnt: dict[str, np.ndarray]) -> MapInput:
        return replace(self, entries=learnt.get("entries", self.entries).copy())

    @property
    def length(self) -> int:
        per_class = self.classes if self.sensor.gives_kinds else 1
        view = int(np.prod(self.facts.reading.shape)) * per_class
        memory = self.window**2 * self.classes
        belief = self.window**2 * (self.classes + 2)
        if self.movement:
            actions = len(self.movement.moves)
            routes = (1 + self.classes) * (2 + actions * (not self.route_actions)) * self.shows_routes
            return routes + memory + actions + self.added_actions + 2 + self.task_size + 4
        if self.network and self.observation == "latent":
            learner, _ = self.network.live_parts()
            per_cell, whole = (part.shape[-1] for part in learner.summary(learner.prior(1, 1)))
            return self.window**2 * per_cell + whole + self.task_size + POSE_FEATURES
        cells = {"view": view, "memory": memory, "view+belief": belief + view}.get(self.observation, belief)
        return cells + self.task_size + POSE_FEATURES

    @property
    def box(self) -> spaces.Box:
        if self.observation == "picture":
            return spaces.Box(0, 255, self.to_planes(np.zeros((1, self.length))).shape[1:], np.uint8)
        low, high = (-np.inf, np.inf) if self.observation == "latent" or self.task_size else (0, 1)
        return spaces.Box(low, high, (self.length,), np.float32)

    def to_planes(self, vectors: np.ndarray) -> np.ndarray:
        """The `belief` observations [n, length] as uint8 [n, planes, y, x]."""
        side = self.window
        cells, agent = np.split(vectors, [side**2 * (self.classes + 2)], axis=1)
        planes = [cells.reshape(len(cells), side, side, -1), np.tile(agent[:, None, None], (1, side, side, 1))]
        picture = (255 * np.concatenate(planes, axis=3).clip(0, 1)).round().astype(np.uint8).transpose(0, 3, 2, 1)
        scale = -(-SMALLEST_PICTURE // side)
        return picture.repeat(scale, axis=2).repeat(scale, axis=3)

    def check_fits(self, name: str, world: Any) -> None:
        names = self.facts.legend.names
        is_alike = world.legend.names == names and sensor_of(world.facts) == self.sensor
        require(is_alike, f"{name} is for the classes {list(names)} and {self.sensor!r}, which {world.env_id} has not.")
        require(world.task_size == self.task_size, f"{name} reads a task of {self.task_size} numbers. Check --env.")
        actions = len(self.movement.moves) if self.movement else None
        require(not actions or actions == world.action_count, f"{name} is for {actions} actions. Check --env.")

    def start(self, batch: Batch) -> Observer:
        return (RouteObserver if self.movement else WorldObserver)(self, batch)
