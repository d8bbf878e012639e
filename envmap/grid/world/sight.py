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
    lit = np.empty((2, side), np.bool_)  # a row, and the one ahead of it
    row = np.empty(side, np.uint8)
    for n in range(len(poses)):
        grid = grids[which[n]]
        x, y, direction = poses[n]
        lit[:] = see_through
        lit[(side - 1) % 2, side // 2] = True
        for j in range(side - 1, -1, -1):
            for i in range(side):
                cell_x = x + steps[direction, i, j, 0]
                cell_y = y + steps[direction, i, j, 1]
                row[i] = grid[cell_x, cell_y] if 0 <= cell_x < width and 0 <= cell_y < height else WALL
            if j == side - 1:
                row[side // 2] = EMPTY
            goes_on = see_through or _spread_light(row, opaque, lit, j % 2)
            for i in range(side):
                if lit[j % 2, i]:
                    for field in range(3):
                        views[n, i, j, field] = codes[row[i], field]
            if not goes_on:
                break
    return views


@compiled
def _spread_light(row: np.ndarray, opaque: np.ndarray, lit: np.ndarray, own: int) -> bool:
    """Not ray casting: light sweeps a row rightward, then leftward, and leaks into the next. Whether any did."""
    side = len(row)
    ahead = 1 - own
    leaks = False
    for i in range(side):
        lit[ahead, i] = False
    for i in range(side - 1):
        if lit[own, i] and not opaque[row[i]]:
            lit[own, i + 1] = lit[ahead, i] = lit[ahead, i + 1] = leaks = True
    for i in range(side - 1, 0, -1):
        if lit[own, i] and not opaque[row[i]]:
            lit[own, i - 1] = lit[ahead, i] = lit[ahead, i - 1] = leaks = True
    return leaks
