"""The records of walking: a walk, and an episode of two walks from one reset."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from envmap.grid.cells import CODES
from envmap.grid.layouts import Layout
from envmap.grid.simulator import Batch

Policy = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""From each env's latest view [envs, side, side, 3] and pose [envs, 3] to its action [envs]."""


@dataclass(frozen=True)
class Walk:
    """`steps` actions, and the `steps + 1` views before, between and after them.

    A walk that is neither terminated nor truncated was stopped by whoever recorded it.
    """

    layout: Layout
    views: np.ndarray  # uint8 [steps + 1, side, side, 3]
    poses: np.ndarray  # int16 [steps + 1, 3]
    actions: np.ndarray  # uint8 [steps]
    rewards: np.ndarray  # float32 [steps], the env's own
    changes: np.ndarray  # int32 [changes, 6]: from view number t on, cell (x, y) is (type, colour, state)
    terminated: bool
    truncated: bool

    def grid_at(self, view: int) -> np.ndarray:
        """The true grid [x, y, 3] when view number `view` was taken."""
        grid = self.layout.grid.copy()
        if not len(self.changes):
            return grid
        for _, x, y, *code in self.changes[self.changes[:, 0] <= view]:
            grid[x, y] = code
        return grid

    @cached_property
    def pose_numbers(self) -> np.ndarray:
        """[steps + 1]: each pose as one number."""
        return np.ravel_multi_index(tuple(self.poses.T), (*self.layout.grid.shape[:2], 4))

    @cached_property
    def first_visits(self) -> np.ndarray:
        """The numbers, in order, of the views taken at a new pose."""
        return np.sort(np.unique(self.pose_numbers, return_index=True)[1])


@dataclass(frozen=True)
class Episode:
    """One reset, walked twice: once to build a belief, once to question it."""

    support: Walk
    query: Walk


def record_walks(
    batch: Batch, layouts: Sequence[Layout], policy: Policy, limits: np.ndarray | int | None = None
) -> list[Walk]:
    """Follow `policy` in a fresh batch until each env ends or has taken its limit of steps."""
    count = len(layouts)
    limit = np.inf if limits is None else limits
    lengths, (terminated, truncated) = np.zeros(count, np.int64), np.zeros((2, count), bool)
    views, poses = [batch.views], [batch.poses]
    actions, rewards = [np.zeros(count)], [np.zeros(count)]  # a row for the first view, dropped below
    changes = [np.empty((0, 7), np.int64)]
    while (active := ~terminated & ~truncated & (lengths < limit)).any():
        before = batch.grids if batch.changing else None
        actions.append(policy(batch.views, batch.poses))
        outcome = batch.step(actions[-1], active)
        lengths += active
        terminated |= outcome.terminated & active
        truncated |= outcome.truncated & active
        views.append(batch.views)
        poses.append(batch.poses)
        rewards.append(outcome.rewards)
        if before is not None:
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
