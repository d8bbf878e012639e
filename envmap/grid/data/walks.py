"""The records of walking: a walk, and a pair of walks from one reset."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import zip_longest
from typing import Any

import numpy as np

from envmap.config import NO_ACTION
from envmap.grid.world.cells import CODES, to_kinds
from envmap.grid.world.envs import DONE
from envmap.grid.world.layouts import Bank, Layout
from envmap.grid.world.sight import Window, look
from envmap.grid.world.simulator import Batch, start_batch
from envmap.grid.world.worlds import WorldSpec

Policy = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""From each env's latest view [envs, side, side, 3] and pose [envs, 3] to its action [envs], or `STOP`."""
UNKNOWN_ACTION = 255  # in a `World`: it was not recorded, or is not a small whole number
STOP = -1  # the policy has nothing left to do in this env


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
        """Only these views, in order, as if the agent had been put down at each. Its actions are `done`."""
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
        return self.terminated and bool(self.rewards[-1] > 0)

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


def record_walks(
    batch: Batch,
    layouts: Sequence[Layout],
    policy: Policy,
    limits: np.ndarray | int | None = None,
    slips: Callable[[], np.ndarray | bool] = lambda: False,
) -> list[Walk]:
    """Follow `policy` in a fresh batch until each env ends or has taken its limit of steps.

    At each step `slips` says in which envs the action does nothing. It is recorded all the same.
    """
    count = len(layouts)
    limit = np.inf if limits is None else limits
    lengths = np.zeros(count, np.int64)
    terminated, truncated, stopped = np.zeros((3, count), bool)
    views = [batch.views]
    poses = [batch.poses]
    actions = [np.zeros(count)]  # a row for the first view, dropped below
    rewards = [np.zeros(count)]
    changes = [np.empty((0, 7), np.int64)]
    while (active := ~terminated & ~truncated & ~stopped & (lengths < limit)).any():
        before = batch.grids
        chosen = policy(batch.views, batch.poses)
        stopped |= chosen == STOP
        active &= ~stopped
        actions.append(np.where(active, chosen, 0))
        acting = active & np.logical_not(slips())
        outcome = batch.step(actions[-1], acting)
        lengths += active
        terminated |= outcome.terminated & acting
        truncated |= outcome.truncated & acting
        views.append(batch.views)
        poses.append(batch.poses)
        rewards.append(outcome.rewards)
        if batch.grids is not before:
            env, x, y = np.nonzero(batch.grids != before)
            changes.append(np.column_stack([env, lengths[env], x, y, CODES[batch.grids[env, x, y]]]))

    all_views, all_poses, all_actions, all_rewards = (np.stack(rows, 1) for rows in (views, poses, actions, rewards))
    all_changes = np.concatenate(changes)
    return [
        Walk(
            layout=layouts[n],
            views=all_views[n, :end].copy(),
            poses=all_poses[n, :end].astype(np.int16),
            actions=all_actions[n, 1:end].astype(np.uint8),
            rewards=all_rewards[n, 1:end].astype(np.float32),
            changes=all_changes[all_changes[:, 0] == n, 1:].astype(np.int32),
            terminated=bool(terminated[n]),
            truncated=bool(truncated[n]),
        )
        for n, end in enumerate(lengths + 1)
    ]


def jump_along(layout: Layout, poses: np.ndarray, view_size: int, see_through: bool = False) -> Walk:
    """The walk of an agent that is put down at each of `poses` [n, 3] in turn. Its actions are all `done`."""
    views = look(to_kinds(layout.grid)[None], np.zeros(len(poses)), poses, Window.ahead(view_size), see_through)
    steps = len(poses) - 1
    actions = np.full(steps, DONE, np.uint8)
    no_changes = np.zeros((0, 6), np.int32)
    return Walk(layout, views, poses.astype(np.int16), actions, np.zeros(steps, np.float32), no_changes, False, False)


def replay(world: WorldSpec, layouts: Sequence[Layout], scripts: Sequence[Sequence[int]]) -> list[Walk]:
    """The walks that take these actions. One whose episode ends early is shorter than its script."""
    lengths = np.array([len(script) for script in scripts])
    steps = map(np.array, zip_longest(*scripts, fillvalue=0))
    return record_walks(start_batch(world, Bank.stack(layouts)), layouts, lambda views, poses: next(steps), lengths)
