"""What an agent sees from a pose, exactly as stock MiniGrid works it out.

Arrays are [x, y]. In a view of side n the agent stands at [n // 2, n - 1] and faces up.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from envmap.config import LARGEST_VIEW
from envmap.grid.world.cells import CODES, EMPTY, OPAQUE, WALL, to_kinds
from envmap.grid.world.jit import compiled

HEADINGS = np.array([(1, 0), (0, 1), (-1, 0), (0, -1)])  # east, south, west, north

Pose = tuple[int, int, int]


class Window(NamedTuple):
    """A rectangle of cells that moves and turns with the agent. Its top row is the farthest ahead."""

    shape: tuple[int, int]
    anchor: tuple[int, int]  # the agent's own cell in it

    @staticmethod
    @cache
    def ahead(side: int) -> "Window":
        """As MiniGrid's view."""
        return Window((side, side), (side // 2, side - 1))

    @staticmethod
    def around(side: int) -> "Window":
        """A window with the agent in the middle."""
        return Window((side, side), (side // 2, side // 2))

    @property
    def reach(self) -> int:
        """The most cells by which it extends from the agent, in any direction."""
        return max(*self.anchor, *(side - 1 - offset for side, offset in zip(self.shape, self.anchor, strict=True)))

    @property
    @cache  # noqa: B019
    def offsets(self) -> np.ndarray:
        """[direction, *shape, 2]: from the agent to each cell, on the grid."""
        columns, rows = np.indices(self.shape)[..., None]
        ahead = HEADINGS[:, None, None]
        right = np.roll(HEADINGS, -1, axis=0)[:, None, None]
        return (self.anchor[1] - rows) * ahead + (columns - self.anchor[0]) * right


def is_view_size(side: int) -> bool:
    """Whether MiniGrid and envmap both take views of this side."""
    return 3 <= side <= LARGEST_VIEW and side % 2 == 1


def agent_cell(view_size: int) -> tuple[int, int]:
    """Where the agent is in MiniGrid's view."""
    return Window.ahead(view_size).anchor


def carried(views: np.ndarray) -> np.ndarray:
    """Views [n, side, side, 3] -> the kinds [n] that the agents hold; empty for nothing."""
    return to_kinds(views[:, *agent_cell(views.shape[1])])


def faced(views: np.ndarray) -> np.ndarray:
    """Views [n, side, side, 3] -> the kinds [n] of the cells right ahead."""
    x, y = agent_cell(views.shape[1])
    return to_kinds(views[:, x, y - 1])


def look(grids: np.ndarray, which: np.ndarray, poses: np.ndarray, window: Window, see_through: bool) -> np.ndarray:
    """Views [n, side, side, 3] of an empty-handed agent at `poses` [n, 3] in `grids[which]` (kinds)."""
    which = np.asarray(which, np.int64)
    return _look(grids, which, np.ascontiguousarray(poses, np.int64), window.offsets, window.anchor[1], see_through)


@compiled
def _look(
    grids: np.ndarray, which: np.ndarray, poses: np.ndarray, steps: np.ndarray, agent_row: int, see_through: bool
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
            if j == agent_row:
                row[side // 2] = EMPTY
            goes_on = see_through or _spread_light(row, lit, j % 2)
            for i in range(side):
                if lit[j % 2, i]:
                    for field in range(3):
                        views[n, i, j, field] = CODES[row[i], field]
            if not goes_on:
                break
    return views


@compiled
def _spread_light(row: np.ndarray, lit: np.ndarray, agent_column: int) -> bool:
    """Not ray casting: light sweeps a row rightward, then leftward, and leaks into the next. Whether any did."""
    side = len(row)
    ahead = 1 - agent_column
    leaks = False
    for i in range(side):
        lit[ahead, i] = False
    for i in range(side - 1):
        if lit[agent_column, i] and not OPAQUE[row[i]]:
            lit[agent_column, i + 1] = lit[ahead, i] = lit[ahead, i + 1] = leaks = True
    for i in range(side - 1, 0, -1):
        if lit[agent_column, i] and not OPAQUE[row[i]]:
            lit[agent_column, i - 1] = lit[ahead, i] = lit[ahead, i - 1] = leaks = True
    return leaks
