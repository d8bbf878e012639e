"""What each action does, and what becomes of a move into each class. Both are learnt from the agent's own steps.

Places and moves are complex numbers, x + iy. Cell i spans i to i + 1, and headings are radians from +x towards +y.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from envmap.grid.data.walks import Walk
from envmap.grid.model.motion_model import fit_motion, wrap_angle
from envmap.grid.world.sight import HEADINGS

QUARTER = np.pi / 2
USUAL_MOVE = 0.05  # the share of its uses in which an action must make a move. Walls may stop all the others
LEAST_STRIDE = 0.2  # of a camera's longest. Any shorter is noise in the fit

# The columns of `entries` [classes, 4], which count the moves into each class.
TRIED, ENTERED, ENDED, WON = range(4)
LETS_IN = 1 / 3  # the share of tries that must succeed. Some fail by chance, or for being diagonal


class Motion(NamedTuple):
    """A `Movement` as arrays, for kernels."""

    moves: np.ndarray  # complex [actions]
    turns: np.ndarray  # [actions]
    is_relative: bool
    steps: np.ndarray  # int [steps, 2]: from a cell to those that a route may enter next


@dataclass(frozen=True)
class Movement:
    """What each action does where nothing is in the way."""

    moves: list[tuple[float, float]]  # x and y, or if it `is_relative` ahead and to the right
    turns: list[float]  # radians
    is_relative: bool  # whether moves turn with the agent
    is_free: bool = False  # whether they end between cells

    @cached_property
    def motion(self) -> Motion:
        moves = np.array(self.moves) @ (1, 1j)
        reached = np.outer(moves[moves != 0], 1j ** np.arange(4 if self.is_relative else 1)).ravel()
        steps = np.unique(np.column_stack([reached.real, reached.imag]).round().astype(np.int64), axis=0)
        steps = HEADINGS.astype(np.int64) if self.is_free else steps
        return Motion(moves, np.array(self.turns, float), self.is_relative, np.ascontiguousarray(steps))


def learn_movement(walks: Sequence[Walk], actions: int) -> Movement:
    """From random walks. A camera's moves are those of its motion model, once each action's momentum is spent."""
    if walks[0].free_poses is not None and (model := fit_motion(walks)):
        missing = (0, actions - model.action_count)
        ahead, right, turns = (
            np.pad(np.sum(each, axis=0), missing) for each in (model.ahead, model.sideways, model.turns)
        )
        strides = np.hypot(ahead, right)
        moves = np.column_stack([ahead, right]) * (strides > LEAST_STRIDE * strides.max())[:, None]
        return Movement([(x, y) for x, y in moves.round(4).tolist()], turns.round(4).tolist(), True, True)

    taken = np.concatenate([walk.actions for walk in walks])
    facing = np.concatenate([walk.poses[:-1, 2] for walk in walks])
    changes = np.concatenate([np.diff(walk.poses, axis=0) for walk in walks])
    on_the_map = changes[:, :2] @ (1, 1j)
    frames = [
        [_find_usual(moves[taken == action]) for action in range(actions)]
        for moves in (on_the_map, (on_the_map * (-1j) ** facing).round())
    ]
    absolute, relative = (sum(count for _, count in frame) for frame in frames)
    is_relative = relative > absolute
    quarters = [_find_usual(changes[taken == action, 2] % 4)[0].real for action in range(actions)]
    turns = wrap_angle(QUARTER * np.array(quarters)) * is_relative
    return Movement([(move.real, move.imag) for move, _ in frames[is_relative]], turns.tolist(), is_relative)


def _find_usual(changes: np.ndarray) -> tuple[complex, int]:
    """The commonest of an action's `changes` that is not zero, and its count. Zeros if it is rare."""
    values, counts = np.unique(changes[changes != 0], return_counts=True)
    if counts.max(initial=0) <= max(USUAL_MOVE * len(changes), 1):
        return 0j, 0
    return complex(values[counts.argmax()]), int(counts.max())


def lets_in(entries: np.ndarray) -> np.ndarray:
    """bool [classes]: those that have not mostly stopped a move."""
    return entries[:, ENTERED] >= LETS_IN * entries[:, TRIED]


def find_passable(entries: np.ndarray) -> np.ndarray:
    """bool [classes]: those that have let the agent in, and have mostly not ended its episode."""
    return lets_in(entries) & (2 * entries[:, ENDED] < entries[:, ENTERED])


def to_free_poses(poses: np.ndarray) -> np.ndarray:
    """[n, 3]: a camera's poses as they are, and those on cells as their centres and headings."""
    return poses.astype(float) if poses.dtype.kind == "f" else poses * (1, 1, QUARTER) + (0.5, 0.5, 0)
