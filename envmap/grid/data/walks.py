"""The records of walking: a walk, and a pair of walks from one reset."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from envmap.config import NO_ACTION
from envmap.grid.world.actions import DONE, STOP, UNKNOWN_ACTION
from envmap.grid.world.batch import Batch
from envmap.grid.world.cells import CODES, to_kinds
from envmap.grid.world.layouts import Layout
from envmap.grid.world.sight import Window, look

Policy = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""From each env's latest reading [envs, ...] and pose [envs, 3] to its action [envs], or `STOP`."""


@dataclass(frozen=True)
class Walk:
    """`steps` actions, and the `steps + 1` views before, between and after them.

    A walk that is neither terminated nor truncated was stopped, by its agent or by whoever recorded it.
    """

    layout: Layout
    views: np.ndarray  # uint8 [steps + 1, side, side, 3], where side is 0 outside MiniGrid
    poses: np.ndarray  # int16 [steps + 1, 3]
    actions: np.ndarray  # uint8 [steps]
    rewards: np.ndarray  # float32 [steps], the env's own
    changes: np.ndarray  # int32 [changes, 6]: from view number t on, cell (x, y) is (type, colour, state)
    terminated: bool
    truncated: bool
    readings: Any = None  # an array or `StoredRows` [steps + 1, ...], if what a sensor read is not simulated
    free_poses: np.ndarray | None = None  # float32 [steps + 1, 3], of which `poses` are then the nearest
    success: bool | None = None  # as its batch judged it. Files do not keep that

    @property
    def sensor_poses(self) -> np.ndarray:
        """As its sensor takes them."""
        return self.poses if self.free_poses is None else self.free_poses

    def grid_at(self, view: int) -> np.ndarray:
        """The true grid [x, y, 3] when view number `view` was taken."""
        grid = self.layout.grid.copy()
        if not len(self.changes):
            return grid
        for _, x, y, *code in self.changes[self.changes[:, 0] <= view].tolist():
            grid[x, y] = code
        return grid

    def grids(self) -> Iterator[np.ndarray]:
        """The true grid at each view in turn."""
        grid = self.layout.grid
        ends = np.searchsorted(self.changes[:, 0], np.arange(1, len(self.views)))
        for changes in np.split(self.changes, ends):
            if len(changes):
                grid = grid.copy()
                grid[changes[:, 1], changes[:, 2]] = changes[:, 3:]
            yield grid

    def take(self, views: np.ndarray) -> "Walk":
        """The walk of only these views, as if the agent had been put down at each. Its actions are `done`."""
        changes = self.changes[self.changes[:, 0] <= views[-1]]
        changes[:, 0] = np.searchsorted(views, changes[:, 0])
        actions = np.full(len(views) - 1, DONE, np.uint8)
        rewards = np.zeros(len(actions), np.float32)
        stored = (None if each is None else each[views] for each in (self.readings, self.free_poses))
        return Walk(self.layout, self.views[views], self.poses[views], actions, rewards, changes, False, False, *stored)

    def stopped_after(self, steps: int) -> "Walk":
        """As if it had been stopped then. A shorter walk stays as it is."""
        if steps >= len(self.actions):
            return self
        return replace(self.take(np.arange(steps + 1)), actions=self.actions[:steps], rewards=self.rewards[:steps])

    def padded(self, size: Sequence[int] | np.ndarray) -> "Walk":
        """The walk on a layout that has unknown cells up to at least this size."""
        return replace(self, layout=self.layout.padded(size))

    def moved(self, offset: np.ndarray) -> "Walk":
        """With its poses and its changes this many cells [2] further on. Its layout is for the caller to move."""
        shift = np.append(offset, 0)
        return replace(
            self,
            poses=(self.poses + shift).astype(self.poses.dtype),
            changes=self.changes + np.pad(offset, (1, 3)).astype(np.int32),
            free_poses=None if self.free_poses is None else (self.free_poses + shift).astype(np.float32),
        )

    def repeated(self, passes: int) -> "Walk":
        """Walked `passes` times over. Between passes, a step that does nothing puts all back as it was."""
        if passes == 1:
            return self
        x, y = np.nonzero((self.grid_at(len(self.actions)) != self.layout.grid).any(axis=2))
        one_pass = np.concatenate([np.column_stack([np.zeros_like(x), x, y, self.layout.grid[x, y]]), self.changes])
        later = [one_pass + np.array([number * len(self.views), 0, 0, 0, 0, 0]) for number in range(1, passes)]
        return replace(
            self,
            views=np.concatenate([self.views] * passes),
            poses=np.concatenate([self.poses] * passes),
            actions=np.tile(np.append(self.actions, np.uint8(DONE)), passes)[:-1],
            rewards=np.tile(np.append(self.rewards, np.float32(0)), passes)[:-1],
            changes=np.concatenate([self.changes, *later]).astype(np.int32),
            readings=None if self.readings is None else np.concatenate([np.asarray(self.readings)] * passes),
            free_poses=None if self.free_poses is None else np.concatenate([self.free_poses] * passes),
        )

    @property
    def succeeded(self) -> bool:
        return self.terminated and bool(self.rewards[-1] > 0) if self.success is None else self.success

    @property
    def actions_before(self) -> np.ndarray:
        """[steps + 1]: the action that led to each view."""
        actions = self.actions.astype(np.int64)
        return np.append(NO_ACTION, np.where(actions == UNKNOWN_ACTION, NO_ACTION, actions))

    @cached_property
    def pose_numbers(self) -> np.ndarray:
        """[steps + 1]: each pose as one number."""
        return np.ravel_multi_index(tuple(self.poses.T), (*self.layout.grid.shape[:2], 4))

    @cached_property
    def first_visits(self) -> np.ndarray:
        """The numbers, in order, of the views taken at a new pose."""
        return np.sort(np.unique(self.pose_numbers, return_index=True)[1])


@dataclass(frozen=True)
class WalkPair:
    """One reset, walked twice: once to build a belief, once to question it."""

    support: Walk
    query: Walk


class Recorder:
    """Steps a fresh batch, and keeps the walks. With a chance of `slip`, an action does nothing, but is recorded."""

    def __init__(self, batch: Batch, slip: float = 0.0, rng: np.random.Generator | None = None) -> None:
        count = len(batch.poses)
        self.batch = batch
        self.slip = slip
        self.rng = rng
        self.lengths = np.zeros(count, np.int64)
        self.going = ~batch.ended
        self.terminated, self.truncated, self.won = np.zeros((3, count), bool)
        self.rows = [(batch.readings, batch.poses, np.zeros(count, np.int64), np.zeros(count))]
        self.changes = [np.empty((0, 7), np.int64)]

    def step(self, chosen: np.ndarray) -> None:
        """Take an action in each env that is still `going`. `STOP` ends its walk."""
        batch = self.batch
        before = batch.grids
        self.going &= chosen != STOP
        actions = chosen * self.going
        acting = self.going & (self.rng.random(len(chosen)) >= self.slip) if self.rng and self.slip else self.going
        outcome = batch.step(actions, acting)
        self.lengths += self.going
        self.rows.append((batch.readings, batch.poses, actions, outcome.rewards))
        if batch.ended.any():
            self.terminated |= outcome.terminated & acting
            self.truncated |= outcome.truncated & acting
            self.won |= batch.has_won(outcome) & acting
            self.going &= ~batch.ended
        if batch.grids is not before:
            env, x, y = np.nonzero(batch.grids != before)
            self.changes.append(np.column_stack([env, self.lengths[env], x, y, CODES[batch.grids[env, x, y]]]))

    def walks(self) -> list[Walk]:
        """Each env's walk so far."""
        readings, poses, actions, rewards = (np.stack(column, 1) for column in zip(*self.rows, strict=True))
        changes = np.concatenate(self.changes)
        walks = (
            Walk(
                layout=layout,
                views=readings[n, :end].copy(),
                poses=poses[n, :end],
                actions=actions[n, 1:end].astype(np.uint8),
                rewards=rewards[n, 1:end].astype(np.float32),
                changes=changes[changes[:, 0] == n, 1:].astype(np.int32),
                terminated=bool(self.terminated[n]),
                truncated=bool(self.truncated[n]),
                success=bool(self.won[n]),
            )
            for n, (layout, end) in enumerate(zip(self.batch.layouts, self.lengths + 1, strict=True))
        )
        return list(map(self.batch.to_stored, walks))

    def follow(self, policy: Policy, limits: np.ndarray | int | None = None) -> list[Walk]:
        """The walks of `policy`, until each env ends or has taken its limit of steps."""
        while True:
            self.going &= limits is None or self.lengths < limits
            if not self.going.any():
                return self.walks()
            self.step(policy(self.batch.readings, self.batch.poses))


def jump_along(layout: Layout, poses: np.ndarray, view_size: int, see_through: bool = False) -> Walk:
    """The walk of an agent that is put down at each of `poses` [n, 3] in turn. Its actions are all `done`."""
    views = look(to_kinds(layout.grid)[None], np.zeros(len(poses)), poses, Window.ahead(view_size), see_through)
    steps = len(poses) - 1
    actions = np.full(steps, DONE, np.uint8)
    no_changes = np.zeros((0, 6), np.int32)
    return Walk(layout, views, poses.astype(np.int16), actions, np.zeros(steps, np.float32), no_changes, False, False)
