"""The cheapest ways over cells, by Dijkstra's search."""

import heapq
import math
from typing import Any, NamedTuple

import numpy as np

from envmap.grid.world.jit import compiled

STEPS = np.array([(1, 0), (0, 1), (-1, 0), (0, -1), (1, 1), (-1, 1), (-1, -1), (1, -1)])


class Ways(NamedTuple):
    """The cheapest ways from one cell to all others. Each array is [x, y]."""

    lengths: np.ndarray  # their costs; infinite where there is none
    steps: np.ndarray  # how many they take; 0 where there is none
    arrivals: np.ndarray  # the last of each one's `STEPS`

    def path_to(self, goal: np.ndarray) -> np.ndarray:
        """Cells [n, 2], from the start."""
        path = [goal]
        for _ in range(self.steps[*goal]):
            path.append(path[-1] - STEPS[self.arrivals[*path[-1]]])
        return np.array(path[::-1])


def find_ways(costs: np.ndarray, start: np.ndarray, diagonal: bool = False, goals: np.ndarray | None = None) -> Ways:
    """`costs` [x, y] are of entering each cell, or 0 if none can. A `diagonal` step cuts no corner.

    The search ends once it has reached all `goals` [n, 2].
    """
    wanted = np.full(costs.shape, goals is None)
    if goals is not None:
        wanted[*goals.T] = True
    return Ways(*_search(costs, int(start[0]), int(start[1]), 8 if diagonal else 4, wanted & (costs > 0)))


@compiled
def _search(costs: np.ndarray, start_x: int, start_y: int, directions: int, wanted: np.ndarray) -> Any:
    width, height = costs.shape
    lengths = np.full(costs.shape, np.inf)
    steps = np.zeros(costs.shape, np.int32)
    arrivals = np.zeros(costs.shape, np.int8)
    left = wanted.sum()
    lengths[start_x, start_y] = 0
    heap = [(0.0, start_x, start_y)]
    while heap and left:
        length, x, y = heapq.heappop(heap)
        if length > lengths[x, y]:
            continue
        left -= wanted[x, y]
        for step in range(directions):
            i = x + STEPS[step, 0]
            j = y + STEPS[step, 1]
            if 0 <= i < width and 0 <= j < height and costs[i, j] and (step < 4 or (costs[x, j] and costs[i, y])):
                further = length + costs[i, j] * (1.0 if step < 4 else math.sqrt(2))
                if further < lengths[i, j] - 1e-9:
                    lengths[i, j] = further
                    steps[i, j] = steps[x, y] + 1
                    arrivals[i, j] = step
                    heapq.heappush(heap, (further, i, j))
    return lengths, steps, arrivals
