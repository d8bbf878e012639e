"""Symbolic views as patches of kinds, and the cells of the grid that a patch lies on."""

import numpy as np

from envmap.grid.world.cells import AGENT, UNSEEN, kinds_of
from envmap.grid.world.kernels import compiled
from envmap.grid.world.sight import own_cell, view_offsets


def patches_of(views: np.ndarray) -> np.ndarray:
    """Views [n, side, side, 3] as kinds [n, side, side].

    The agent's own cell shows what it carries and not what it stands on, so it becomes a marker that
    says only "an agent stood here".
    """
    patches = kinds_of(views)
    patches[:, *own_cell(views.shape[1])] = AGENT
    return patches


def carried(views: np.ndarray) -> np.ndarray:
    """Views [n, side, side, 3] -> the kinds [n] that the agents hold; empty for nothing."""
    return kinds_of(views[:, *own_cell(views.shape[1])])


def faced(views: np.ndarray) -> np.ndarray:
    """Views [n, side, side, 3] -> the kinds [n] of the cells right ahead."""
    x, y = own_cell(views.shape[1])
    return kinds_of(views[:, x, y - 1])


def footprints(patches: np.ndarray, poses: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """[n, side * side]: the flat grid index of each cell of `patches` (kinds [n, side, side]).

    Cells that are hidden or lie outside the grid get the index one past the last cell.
    """
    return _footprints(patches, np.ascontiguousarray(poses, np.int64), view_offsets(patches.shape[-1]), *size)


@compiled
def _footprints(patches: np.ndarray, poses: np.ndarray, steps: np.ndarray, width: int, height: int) -> np.ndarray:
    count, side, _ = patches.shape
    cells = np.full((count, side * side), width * height, np.int64)
    for n in range(count):
        for i in range(side):
            for j in range(side):
                x = poses[n, 0] + steps[poses[n, 2], i, j, 0]
                y = poses[n, 1] + steps[poses[n, 2], i, j, 1]
                if patches[n, i, j] != UNSEEN and 0 <= x < width and 0 <= y < height:
                    cells[n, i * side + j] = x * height + y
    return cells
