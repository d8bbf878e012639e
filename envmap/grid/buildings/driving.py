"""Where a round robot can drive on the known floor of a plan, at the plan's own pixels."""

import heapq
import math
from typing import NamedTuple

import numpy as np
from scipy.ndimage import distance_transform_edt, grey_closing, grey_opening

from envmap.grid.world.cells import UNSEEN, WALKABLE
from envmap.grid.world.jit import compiled
from envmap.grid.world.plans.scaling import largest_part

STEPS = np.array([(1, 0), (0, 1), (-1, 0), (0, -1), (1, 1), (-1, 1), (-1, -1), (1, -1)])


class Ways(NamedTuple):
    """The shortest, from one pixel to all others. Both are [x, y]."""

    lengths: np.ndarray  # in pixels; infinite where there is none
    arrivals: np.ndarray  # the last of each one's `STEPS`

    def path_to(self, goal: np.ndarray) -> np.ndarray:
        """Pixels [n, 2], from the start."""
        path = [goal]
        while self.lengths[*path[-1]]:
            path.append(path[-1] - STEPS[self.arrivals[*path[-1]]])
        return np.array(path[::-1])


def find_safe(kinds: np.ndarray, radius: float) -> np.ndarray:
    """bool [x, y]: floor that is `radius` pixels from every wall, and that is no mere ray through the unknown."""
    floor = WALKABLE[kinds]
    walls = ~floor & (kinds != UNSEEN)
    is_clear = distance_transform_edt(~walls) >= radius - 1e-9 if walls.any() else floor
    # Between a far scan's rays lie thin stripes of unknown, which are first closed.
    return floor & is_clear & grey_opening(grey_closing(floor, size=3), size=max(round(radius), 1))


def middle_of_largest(safe: np.ndarray) -> np.ndarray:
    """The pixel nearest the centre of the largest connected part. There must be one."""
    pixels = np.argwhere(largest_part(safe))
    return pixels[np.square(pixels - pixels.mean(axis=0)).sum(axis=1).argmin()]


def nearest_safe(kinds: np.ndarray, safe: np.ndarray, place: np.ndarray, reach: float) -> np.ndarray | None:
    """The safe pixel that is nearest along the floor, and so never behind a wall. None if it is beyond `reach`."""
    corner = np.clip(place - reach, 0, safe.shape).astype(int)
    box = tuple(map(slice, corner, np.clip(place + reach + 2, 0, safe.shape).astype(int)))
    floor = WALKABLE[kinds[box]]
    if not safe[box].any():
        return None
    pixels = np.argwhere(floor)
    gaps = np.hypot(*(pixels + corner - place).T)
    lengths = np.where(safe[box], find_ways(floor, pixels[gaps.argmin()]).lengths, np.inf)
    return corner + np.unravel_index(lengths.argmin(), lengths.shape) if gaps.min() + lengths.min() <= reach else None


def find_ways(passable: np.ndarray, start: np.ndarray) -> Ways:
    """They may run diagonally, but cut no corner."""
    lengths, arrivals = _search(np.pad(passable, 1), int(start[0]) + 1, int(start[1]) + 1)
    return Ways(lengths[1:-1, 1:-1], arrivals[1:-1, 1:-1])


@compiled
def _search(passable: np.ndarray, start_x: int, start_y: int) -> tuple[np.ndarray, np.ndarray]:
    """Dijkstra's. The edge of `passable` is not."""
    lengths = np.full(passable.shape, np.inf)
    arrivals = np.zeros(passable.shape, np.int8)
    lengths[start_x, start_y] = 0
    heap = [(0.0, start_x, start_y)]
    while heap:
        length, x, y = heapq.heappop(heap)
        if length > lengths[x, y]:
            continue
        for step in range(len(STEPS)):
            i = x + STEPS[step, 0]
            j = y + STEPS[step, 1]
            further = length + (1.0 if step < 4 else math.sqrt(2))
            if further < lengths[i, j] - 1e-9 and passable[i, j] and passable[x, j] and passable[i, y]:
                lengths[i, j] = further
                arrivals[i, j] = step
                heapq.heappush(heap, (further, i, j))
    return lengths, arrivals
