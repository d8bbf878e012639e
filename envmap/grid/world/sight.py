"""What an agent sees from a pose, exactly as stock MiniGrid works it out.

Arrays are [x, y]. In a view of side n the agent stands at [n // 2, n - 1] and faces up.
Views have odd sides. A window of even side is that of a sensor which sees all round, and has the agent in its middle.
"""

from functools import cache

import numpy as np

from envmap.grid.world.cells import CODES, EMPTY, OPAQUE, WALL
from envmap.grid.world.kernels import compiled

HEADINGS = np.array([(1, 0), (0, 1), (-1, 0), (0, -1)])  # east, south, west, north


def own_cell(view_size: int) -> tuple[int, int]:
    """Where the agent is in its own view."""
    return view_size // 2, view_size - 1 if view_size % 2 else view_size // 2


@cache
def offsets(side: int, agent_row: int) -> np.ndarray:
    """[direction, side, side, 2]: from the agent to each cell of a window that turns with it."""
    rightward, forward = np.meshgrid(np.arange(side) - side // 2, agent_row - np.arange(side), indexing="ij")
    ahead = HEADINGS[:, None, None]
    right = np.roll(HEADINGS, -1, axis=0)[:, None, None]
    return forward[..., None] * ahead + rightward[..., None] * right


def view_offsets(view_size: int) -> np.ndarray:
    """[direction, side, side, 2]: from the agent to each cell of its view."""
    return offsets(view_size, own_cell(view_size)[1])


def look(grids: np.ndarray, which: np.ndarray, poses: np.ndarray, view_size: int, see_through: bool) -> np.ndarray:
    """Views [n, side, side, 3] of an empty-handed agent at `poses` [n, 3] in `grids[which]` (kinds)."""
    which = np.asarray(which, np.int64)
    poses = np.ascontiguousarray(poses, np.int64)
    return _look(grids, which, poses, view_offsets(view_size), see_through, OPAQUE, CODES)


@compiled
def _look(
    grids: np.ndarray,
    which: np.ndarray,
    poses: np.ndarray,
    steps: np.ndarray,
    see_through: bool,
    opaque: np.ndarray,
    codes: np.ndarray,
) -> np.ndarray:
    side = steps.shape[1]
    _, width, height = grids.shape
    views = np.zeros((len(poses), side, side, 3), np.uint8)
    patch = np.empty((side, side), np.uint8)
    visible = np.empty((side, side), np.bool_)
    for n in range(len(poses)):
        for i in range(side):
            for j in range(side):
                x = poses[n, 0] + steps[poses[n, 2], i, j, 0]
                y = poses[n, 1] + steps[poses[n, 2], i, j, 1]
                patch[i, j] = grids[which[n], x, y] if 0 <= x < width and 0 <= y < height else WALL
        patch[side // 2, side - 1] = EMPTY
        visible[:] = see_through
        if not see_through:
            _spread_light(patch, opaque, visible)
        for i in range(side):
            for j in range(side):
                if visible[i, j]:
                    for field in range(3):
                        views[n, i, j, field] = codes[patch[i, j], field]
    return views


@compiled
def _spread_light(patch: np.ndarray, opaque: np.ndarray, visible: np.ndarray) -> None:
    """Not ray casting: light sweeps each row rightward, then leftward, and leaks into the row ahead."""
    side = len(patch)
    visible[side // 2, side - 1] = True
    for j in range(side - 1, -1, -1):
        for first, last, step in ((0, side - 1, 1), (side - 1, 0, -1)):
            for i in range(first, last, step):
                if visible[i, j] and not opaque[patch[i, j]]:
                    visible[i + step, j] = True
                    if j > 0:
                        visible[i, j - 1] = visible[i + step, j - 1] = True
