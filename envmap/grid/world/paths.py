"""Shortest paths and reachability on true grids, for scoring and for the oracle agent."""

import numpy as np

from envmap.grid.world.cells import IS_DOOR, IS_GOAL, PORTABLE, SAFE, SHUT_DOOR
from envmap.grid.world.kernels import compiled
from envmap.grid.world.sight import HEADINGS

UNREACHABLE = 2**30
ENTERING = (SAFE + 2 * SHUT_DOOR).astype(np.uint8)  # by kind: the actions that it takes, or 0 if it cannot be done
_GIVES_WAY = (SAFE | IS_DOOR | PORTABLE).astype(np.uint8)


def actions_to_goal(grids: np.ndarray) -> np.ndarray:
    """[n, x, y, direction]: the fewest actions, turns included, to a goal of `grids` (kinds [n, x, y])."""
    return _distances(SAFE[grids].view(np.uint8), IS_GOAL[grids], HEADINGS)


def actions_through_doors(grids: np.ndarray) -> np.ndarray:
    """As `actions_to_goal`, where a shut door that is not locked takes one action more."""
    return _distances(ENTERING[grids], IS_GOAL[grids], HEADINGS)


def leads_to_goal(grids: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """bool [n]: whether a goal can be reached from `starts` [n, 3], once doors and objects give way."""
    return _distances(_GIVES_WAY[grids], IS_GOAL[grids], HEADINGS)[np.arange(len(grids)), *starts.T] < UNREACHABLE


def reachable_cells(grids: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """[n, x, y]: where an agent from `starts` [n, 3] can stand and walk on, once doors and objects give way."""
    origins = np.zeros(grids.shape, bool)
    origins[np.arange(len(grids)), starts[:, 0], starts[:, 1]] = True
    return _distances(_GIVES_WAY[grids], origins, HEADINGS)[..., 0] < UNREACHABLE


@compiled
def _distances(entering: np.ndarray, targets: np.ndarray, headings: np.ndarray) -> np.ndarray:
    """A search over poses, backward from the target cells. A pose is queued again whenever it gets nearer."""
    count, width, height = entering.shape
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
                distance = distances[n, x, y, d] + (max(1, entering[n, x, y]) if k == d else 1)
                if 0 <= i < width and 0 <= j < height and entering[n, i, j] and distance < distances[n, i, j, k]:
                    distances[n, i, j, k] = distance
                    queue.append((i, j, k))
    return distances
