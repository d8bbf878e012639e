"""A stand-in for the layout of a world that is read in pictures: where a walk trod, and where its moves failed.

Places and moves are complex numbers, x + iy.
"""

import numpy as np

from envmap.grid.world.actions import UNKNOWN_ACTION
from envmap.grid.world.cells import UNSEEN
from envmap.grid.world.legend import Legend
from envmap.grid.world.sight import HEADINGS

PASSABILITY = Legend(("free", "blocked"), ("#e8e4d8", "#4a6fa5"), ("free",))
FREE, BLOCKED = PASSABILITY.kinds.tolist()
LEAST_STRIDE = 0.4  # of the longest action's, for an action to be a move
SQUARELY = 0.45  # the share of a move along an axis, from which it shows whether that way is open
HELD_UP = 0.15  # of that share: less means that something is in the way
TOUCHING = 0.45  # cells from its own cell's side, within which a camera may be held up by the next


def find_trodden(poses: np.ndarray, actions: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Kinds [x, y]: free, blocked, or unseen where the walk did not try. The poses [steps + 1, 3] are a sensor's."""
    kinds = np.full(size, UNSEEN, np.uint8)
    is_free = poses.dtype.kind == "f"
    moves = np.diff(poses[:, :2], axis=0) @ (1, 1j)
    meant = _meant_moves(moves, poses[:-1, 2] * (1 if is_free else np.pi / 2), actions)
    obstacles = _held_up(poses, moves, meant) if is_free else _stayed(poses, moves, meant)
    kinds[*obstacles[((obstacles >= 0) & (obstacles < size)).all(axis=1)].T] = BLOCKED
    kinds[*poses[:, :2].astype(int).T] = FREE
    return kinds


def _meant_moves(moves: np.ndarray, headings: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """[steps]: what each action does at its longest, or 0 if it is no move. Moves may turn with the agent, or not."""
    frames = []
    for gazes in (np.ones(len(moves)), np.exp(1j * headings)):
        usual = np.zeros(UNKNOWN_ACTION + 1, complex)
        for action in np.setdiff1d(actions, UNKNOWN_ACTION):
            made = (moves / gazes)[actions == action]
            usual[action] = made[np.abs(made) >= 0.8 * np.abs(made).max()].mean()
        frames.append(usual[actions] * gazes)
    meant = max(frames, key=lambda each: (each.conj() * moves).real.sum())
    return meant * (np.abs(meant) > LEAST_STRIDE * np.abs(meant).max(initial=0))


def _stayed(poses: np.ndarray, moves: np.ndarray, meant: np.ndarray) -> np.ndarray:
    """The cells [n, 2] that an agent on whole cells failed to enter."""
    aims = (poses[:-1, :2] @ (1, 1j) + meant.round())[moves == 0]
    return np.column_stack([aims.real, aims.imag]).astype(int)


def _held_up(poses: np.ndarray, moves: np.ndarray, meant: np.ndarray) -> np.ndarray:
    """The cells [n, 2] that a camera pushed against, or slid along. One push alone may not overcome inertia."""
    cells = []
    for side in HEADINGS:
        push, made = ((each / (side @ (1, 1j))).real for each in (meant, moves))
        is_held = (push > SQUARELY * np.abs(meant)) & (np.abs(made) < HELD_UP * push)
        is_held[1:] &= push[:-1] > 0
        is_held &= (poses[1:, :2] % 1 - 0.5) @ side > 0.5 - TOUCHING
        cells.append(poses[1:, :2][is_held].astype(int) + side)
    return np.concatenate(cells)
