"""From a plan at its file's resolution to the cells that agents walk and mappers draw."""

import numpy as np
from scipy.ndimage import binary_dilation

from envmap.grid.world.cells import EMPTY, IS_DOOR, IS_GOAL, SAFE, UNSEEN, WALL

_RANKS = np.where(SAFE | IS_DOOR | IS_GOAL, 1, 2).astype(np.uint8)  # by kind: which wins a coarser cell
_RANKS[UNSEEN] = 0
_RANKED = np.array([UNSEEN, EMPTY, WALL], np.uint8)


def cells_of_pixels(pixels: int, per_cell: float) -> np.ndarray:
    """[pixels]: the cell that each pixel's centre lies in, along one side."""
    return ((np.arange(pixels) + 0.5) / per_cell).astype(np.int64)


def scaled_length(pixels: int, per_cell: float) -> int:
    """A side's length in cells."""
    return max(int((pixels - 0.5) / per_cell) + 1, round(pixels / per_cell))


def rescale(kinds: np.ndarray, per_cell: float) -> np.ndarray:
    """Unknown, floor and wall [x, y] on cells of so many pixels a side. A wall wins its cell, and then floor."""
    ranks = _RANKS[kinds]
    for axis, pixels in enumerate(kinds.shape):
        cells = np.arange(scaled_length(pixels, per_cell))
        if per_cell >= 1:
            ranks = np.maximum.reduceat(ranks, np.searchsorted(cells_of_pixels(pixels, per_cell), cells), axis)
        else:
            ranks = ranks.take(((cells + 0.5) * per_cell).astype(np.int64), axis, mode="clip")
    return _RANKED[ranks]


def block_side(kinds: np.ndarray) -> int:
    """The pixels a cell of a maze that was drawn large: the greatest side that divides all its runs."""
    changes = [np.flatnonzero(np.diff(kinds, axis=axis).any(axis=1 - axis)) + 1 for axis in range(2)]
    return int(np.gcd.reduce(np.concatenate([*changes, kinds.shape])))


def add_outer_walls(kinds: np.ndarray) -> tuple[np.ndarray, int]:
    """The plan with a wall wherever floor meets the unknown or the edge, and the cells by which it has moved."""
    is_open = _RANKS[kinds] == 1
    shift = int(is_open[[0, -1]].any() or is_open[:, [0, -1]].any() or min(kinds.shape) < 3)
    kinds = np.pad(kinds, shift)
    kinds[(kinds == UNSEEN) & binary_dilation(np.pad(is_open, shift), np.ones((3, 3)))] = WALL
    return kinds, shift
