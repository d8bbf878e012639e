"""Shortest paths and reachability on true grids, for scoring and for the oracle agent."""

import numpy as np

from envmap.grid.world.cells import IS_DOOR, IS_GOAL, PORTABLE, SAFE
from envmap.grid.world.kernels import compiled
from envmap.grid.world.sight import HEADINGS

UNREACHABLE = 2**30


def actions_to_goal(grids: np.ndarray) -> np.ndarray:
    """[n, x, y, direction]: the fewest actions, turns included, to a goal of `grids` (kinds [n, x, y])."""
    return _distances(SAFE[grids], IS_GOAL[grids], HEADINGS)


def reachable_cells(grids: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """[n, x, y]: where an agent from `starts` [n, 3] can stand and walk on, once doors and objects give way."""
    origins = np.zeros(grids.shape, bool)
    origins[np.arange(len(grids)), starts[:, 0], starts[:, 1]] = True
    return _distances((SAFE | IS_DOOR | PORTABLE)[grids], origins, HEADINGS)[..., 0] < UNREACHABLE


@compiled
def _distances(passable: np.ndarray, targets: np.ndarray, headings: np.ndarray) -> np.ndarray:
    """Breadth-first search over poses, backward from the target cells."""
    count, width, height = passable.shape
    distances = np.full((count, width, height, 4), UNREACHABLE, np.int32)
    for n in range(count):
        queue = [(x, y, d) for x in range(width) for y in range(height) for d in range(4) if targets[n, x, y]]
        for x, y, d in queue:
            distances[n, x, y, d] = 0
        head = 0
        while head < len(queue):
            x, y, d = queue[head]
            head += 1
            for i, j, k in ((x, y, (d + 1) % 4), (x, y, (d + 3) % 4), (x - headings[d, 0], y - headings[d, 1], d)):
                if 0 <= i < width and 0 <= j < height and passable[n, i, j] and distances[n, i, j, k] == UNREACHABLE:
                    distances[n, i, j, k] = distances[n, x, y, d] + 1
                    queue.append((i, j, k))
    return distances
