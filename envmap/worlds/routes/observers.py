"""Making a policy's observations in a batch of a `World`'s envs."""

from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from envmap.config import NO_ACTION
from envmap.errors import require
from envmap.grid.mapping.knowledge import Knowledge
from envmap.grid.mapping.runner import DecodedMaps
from envmap.grid.rl.inputs import Observer
from envmap.grid.sensors.recorded import NORTH
from envmap.grid.world.boxes import Box, reframed
from envmap.grid.world.cells import CODES, FIRST_CLASS, READ, UNSEEN
from envmap.grid.world.intents import NO_PLACES
from envmap.grid.world.sight import Window
from envmap.worlds.routes.memory import Ground, count_entries, find_aims
from envmap.worlds.routes.movement import QUARTER, find_passable, lets_in, to_free_poses
from envmap.worlds.routes.search import NO_GUESSES, NO_ROUTE, TO_THE_UNSEEN, Rules, find_routes, trace

if TYPE_CHECKING:
    from envmap.worlds.routes.inputs import WorldInput

# What the discovery bonus pays.
NEW_CELL = 0.01
FIRST_CHANGE = 0.2  # of a cell beside the agent from one class to another, or of a number of its `task`
CIRCLING = 12  # steps without a discovery
FORGIVING = 64  # such steps, after which an agent that is shut in tries its failed moves again


class WorldObserver(Observer):
    """Of its batch it reads only the readings, the poses, the actions, how they ended, and the `task`."""

    def __init__(self, shown: "WorldInput", batch: Any) -> None:
        count = len(batch.poses)
        self.shown = shown
        self.batch = batch
        self.ground = Ground.blank(count, batch.size, len(shown.movement.motion.steps) if shown.movement else 0)
        self.box: Box = batch.box  # of the ground, from whose corner all poses here are counted
        self.changes = np.zeros((count, shown.classes, shown.classes), np.int64)
        self.first_tasks, self.tasks = np.zeros((2, count, shown.task_size), np.float32)
        self.task_changes = np.zeros(self.tasks.shape, bool)
        self.poses = np.zeros((count, 3))
        self.is_fresh = np.ones(count, bool)
        self.visits, self.idle = np.zeros((2, count), np.int64)
        self.discovered = np.zeros(count)
        self.one_hot = np.eye(len(CODES), shown.classes, -FIRST_CLASS, np.float32)

    @property
    def origin(self) -> tuple[int, int]:
        return self.box.low

    @property
    def is_circling(self) -> np.ndarray:
        return self.idle > CIRCLING

    def forget(self, envs: np.ndarray) -> None:
        self.ground.forget(envs)
        self.changes[envs] = self.task_changes[envs] = False
        self.is_fresh[envs] = True

    def remember(self, envs: np.ndarray, readings: np.ndarray, poses: np.ndarray) -> None:
        if self.batch.grows:
            self._make_room(self.shown.sensor.to_readings(readings, poses).box.widened(1))
        self._remember(envs, readings, (poses - (*self.box.low, 0)).astype(poses.dtype))

    def _make_room(self, needed: Box) -> None:
        """A map of no given size has unseen cells beyond those that were read."""
        if not self.box.holds(needed):
            box = (needed | self.box).checked() if self.ground.marks.any() else needed
            self.ground = Ground(*(reframed(array, self.box, box) for array in self.ground))
            self.poses[:, :2] += np.subtract(self.box.low, box.low)
            self.box = box

    def _on_ground(self, maps: DecodedMaps, *grids: np.ndarray) -> list[np.ndarray]:
        """Some grids [n, x, y, ...] of the `maps`, on the ground's box."""
        box = Box.at(maps.origin, maps.kinds.shape[1:])
        return [grid if box == self.box else reframed(grid, box, self.box) for grid in grids]

    def _remember(self, envs: np.ndarray, readings: np.ndarray, poses: np.ndarray) -> None:
        sensor = self.shown.sensor
        self.read = sensor.to_readings(readings, poses)
        self.poses[envs] = to_free_poses(poses)
        self.quarters = (self.poses[envs, 2] / QUARTER).round().astype(np.int64) % 4
        new_cells, new_changes = self.ground.write(envs, self.read, sensor.gives_kinds, self.changes)
        self.novelties = new_changes + (self._read_tasks(envs) if self.shown.task_size else 0)
        pose = (envs, *self.read.poses[:, :2].T, self.quarters)
        self.ground.visits[pose] += 1
        self.visits[envs] = self.ground.visits[pose]
        self.discovered[envs] = NEW_CELL * new_cells + FIRST_CHANGE * self.novelties
        self.idle[envs] = (self.idle[envs] + 1) * ((self.discovered[envs] == 0) & ~self.is_fresh[envs])
        self.is_fresh[envs] = False

    def _read_tasks(self, envs: np.ndarray) -> np.ndarray:
        """Returns how many of each task's numbers differ from their first values for the first time."""
        self.tasks[envs] = tasks = self.batch.read_tasks(envs)
        self.first_tasks[envs] = np.where(self.is_fresh[envs, None], tasks, self.first_tasks[envs])
        is_new = (tasks != self.first_tasks[envs]) & ~self.task_changes[envs]
        self.task_changes[envs] |= is_new
        return is_new.sum(axis=1)

    def action_masks(self, readings: np.ndarray) -> np.ndarray:
        return np.ones((len(readings), self.batch.world.action_count), bool)

    def seen_kinds(self, envs: np.ndarray) -> np.ndarray:
        cells = self.ground.cells[envs]
        return np.where(cells == READ, np.uint8(UNSEEN), cells)

    def observe(self, envs: np.ndarray, known: Knowledge | None, maps: DecodedMaps | None) -> np.ndarray:
        shown = self.shown
        if shown.observation == "view":
            cells = [self._view()]
        elif shown.observation == "memory":
            cells = [self._remembered(envs, maps)]
        elif known and shown.observation == "latent":
            cells = self._latents(known)
        else:
            assert maps
            cells = [self._believed(maps), *([self._view()] if shown.observation == "view+belief" else [])]
        x, y, heading = self.poses[envs].T
        pose = np.column_stack(
            [x / self.box.size[0], y / self.box.size[1], (1 + np.cos(heading)) / 2, (1 + np.sin(heading)) / 2]
        )
        vectors = self._join(envs, *cells, pose)
        return shown.to_planes(vectors) if shown.observation == "picture" else vectors

    def _join(self, envs: np.ndarray, *parts: np.ndarray) -> np.ndarray:
        """The parts [n, ...] as one vector, which ends with the task and the quarter that the agent faces."""
        flat = [part.reshape(len(envs), -1) for part in parts]
        return np.concatenate([*flat, self.tasks[envs], np.eye(4)[self.quarters]], axis=1, dtype=np.float32)

    def _around(self, rows: np.ndarray, *grids: np.ndarray) -> list[np.ndarray]:
        """Each agent's window of grids [rows, x, y, ...], with zeros beyond the map. It turns as the sensor does."""
        turns = self.shown.sensor.has_free_poses or getattr(self.shown.sensor, "turns", False)
        offsets = Window.around(self.shown.window).offsets[self.quarters if turns else NORTH]
        places = self.read.poses[:, None, None, :2] + offsets
        inside = np.minimum(np.maximum(places, 0), np.subtract(grids[0].shape[1:3], 1))
        is_inside = (inside == places).all(axis=3)
        windows = (grid[rows[:, None, None], inside[..., 0], inside[..., 1]] for grid in grids)
        return [window * is_inside.reshape(is_inside.shape + (1,) * (window.ndim - 3)) for window in windows]

    def _view(self) -> np.ndarray:
        return self.one_hot[self.read.patches] if self.read.values is None else self.read.values / 255

    def _remembered(self, envs: np.ndarray, maps: DecodedMaps | None) -> np.ndarray:
        if maps and not self.shown.sensor.gives_kinds:
            self.ground.believe(envs, *self._on_ground(maps, maps.kinds, maps.confidence))
        return self.one_hot[self._around(envs, self.ground.cells)[0]]

    def _believed(self, maps: DecodedMaps) -> np.ndarray:
        """[n, side, side, classes + 2]: each class's chance, whether the cell was seen, and its bits up to 1."""
        grids = (maps.probabilities.swapaxes(1, 2).reshape(*maps.seen.shape, -1), maps.kinds, maps.seen, maps.entropy)
        chances, kinds, seen, nats = self._around(np.arange(len(maps.seen)), *self._on_ground(maps, *grids))
        chances = np.where((seen & maps.pasted)[..., None], self.one_hot[kinds], chances)
        return np.concatenate([chances, seen[..., None], nats[..., None] / np.log(2)], axis=3).clip(0, 1)

    @torch.inference_mode()
    def _latents(self, known: Knowledge) -> list[np.ndarray]:
        assert self.shown.network
        local, whole = (part.cpu().numpy() for part in self.shown.network.live_parts()[0].summary(known.state))
        require(local.shape[1], "This mapper's belief has no part for each cell. Use the observation belief.")
        cells = reframed(local.reshape(*known.record.cells.shape, -1), known.box, self.box)
        return [*self._around(np.arange(known.items), cells), whole]


class RouteObserver(WorldObserver):
    """Also learns what its moves come to, and finds routes."""

    def __init__(self, shown: "WorldInput", batch: Any) -> None:
        super().__init__(shown, batch)
        assert shown.movement
        count = len(batch.poses)
        self.motion = shown.movement.motion
        self.actions = len(self.motion.moves)
        self.lengths, self.next_actions = np.zeros((2, count, 1 + shown.classes), np.int64)
        self.choices = np.zeros((count, self.actions + shown.added_actions), bool)  # the latest, one-hot
        self.followed = np.full(count, NO_ROUTE)  # by that choice
        self.was_held = np.zeros(count, bool)
        self.steps = np.zeros(count, np.int64)  # that each env had taken at its last reading

    def forget(self, envs: np.ndarray) -> None:
        super().forget(envs)
        self.choices[envs] = False
        self.followed[envs] = NO_ROUTE

    def _remember(self, envs: np.ndarray, readings: np.ndarray, poses: np.ndarray) -> None:
        before = self.poses[envs]
        actions = np.where(
            self.is_fresh[envs] | (self.batch.steps[envs] == self.steps[envs]), NO_ACTION, self.batch.actions[envs]
        )
        self.steps[envs] = self.batch.steps[envs]
        aims = find_aims(self.ground.cells, envs, before, to_free_poses(poses), actions, self.motion)
        super()._remember(envs, readings, poses)
        count_entries(self.shown.entries, self.ground, envs, before, aims, self.batch.endings[envs], self.motion.steps)
        self.was_held[envs] = aims[:, 3] == 1
        is_shut_in = (self.lengths[envs, TO_THE_UNSEEN] == 0) & (self.idle[envs] % FORGIVING == FORGIVING - 1)
        self.ground.strikes[envs[is_shut_in | (self.novelties > 0)]] = 0

    def search(self, envs: np.ndarray, maps: DecodedMaps | None) -> None:
        """Bring `lengths` and `next_actions` up to date."""
        shown = self.shown
        legend = shown.facts.legend
        if maps and not shown.sensor.gives_kinds:
            self.ground.believe(envs, *self._on_ground(maps, maps.kinds, maps.confidence))
        passable = find_passable(shown.entries) if legend.passable is None else np.isin(legend.names, legend.passable)
        rules = Rules.for_classes(passable, lets_in(shown.entries), not (maps or shown.sensor.has_free_poses))
        guesses = (
            self._on_ground(maps, maps.kinds)[0] if maps and shown.observation == "predicted-routes" else NO_GUESSES
        )
        found = find_routes(self.ground, guesses, envs, self.poses[envs], rules, self.motion, 1 + shown.classes)
        self.lengths[envs], self.next_actions[envs], *self.traces = found
        self.searched = envs

    def route(self, env: int) -> np.ndarray:
        route = self.followed[env]
        if route == NO_ROUTE or not self.lengths[env, route] or env not in self.searched:
            return NO_PLACES
        arrivals, ends = (each[self.searched.tolist().index(env)] for each in self.traces)
        return np.add(trace(arrivals, ends[route], self.motion.steps)[::-1], self.box.low) + 0.5

    def observe(self, envs: np.ndarray, known: Knowledge | None, maps: DecodedMaps | None) -> np.ndarray:
        """Each route's 4 / (3 + length) and whether its next action arrives, then the window and the last step."""
        is_shut_in = (self.lengths[envs, TO_THE_UNSEEN] == 0) & (self.idle[envs] % CIRCLING == CIRCLING - 1)
        self.ground.doubt(envs[is_shut_in])  # a door may be locked or secret
        self.search(envs, maps)
        lengths, actions = self.lengths[envs], self.next_actions[envs]
        routes = [4 / (3 + lengths) * (lengths > 0), (lengths == 1) & (self.motion.moves[actions] != 0)]
        if not self.shown.route_actions:
            routes.append(np.eye(self.actions)[actions] * (lengths > 0)[..., None])
        routes = routes if self.shown.shows_routes else []
        last_step = (self.choices[envs], self.was_held[envs], self.is_circling[envs])
        return self._join(envs, *routes, self._remembered(envs, None), *last_step)

    def action_masks(self, readings: np.ndarray) -> np.ndarray:
        return np.hstack([super().action_masks(readings), (self.lengths > 0)[:, : self.shown.added_actions]])

    def to_actions(self, choices: np.ndarray, readings: np.ndarray) -> np.ndarray:
        """A route that does not exist gives the env's first action."""
        self.choices = choices[:, None] == np.arange(self.choices.shape[1])
        self.followed = np.maximum(choices - self.actions, NO_ROUTE)
        return np.where(choices < self.actions, choices, self.next_actions[np.arange(len(choices)), self.followed])
