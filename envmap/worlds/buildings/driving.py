"""Where a round robot can drive on the known floor of a plan, at the plan's own pixels."""

import math

import numpy as np
from scipy.ndimage import grey_closing, grey_opening

from envmap.grid.world.cells import UNSEEN, WALKABLE
from envmap.grid.world.jit import compiled
from envmap.grid.world.paths import largest_part
from envmap.grid.world.ways import find_ways


def find_safe(kinds: np.ndarray, radius: float) -> np.ndarray:
    """bool [x, y]: floor whose centre is `radius` pixels from all walls' edges, and no mere ray through the unknown."""
    floor = WALKABLE[kinds]
    walls = ~floor & (kinds != UNSEEN)
    # Between a far scan's rays lie thin stripes of unknown, which are first closed.
    return (
        floor
        & _find_clear(walls, radius - 1e-9)
        & grey_opening(grey_closing(floor, size=3), size=max(round(radius), 1))
    )


@compiled
def _find_clear(walls: np.ndarray, radius: float) -> np.ndarray:
    """The nearest wall of each column shuts off a stretch of each row, whose ends are summed along x."""
    width, height = walls.shape
    ends = np.zeros((width + 1, height), np.int32)
    gaps = np.empty(height)
    for x in range(width):
        gap = np.inf
        for y in range(height):
            gap = 0.0 if walls[x, y] else gap + 1
            gaps[y] = gap
        for y in range(height - 1, -1, -1):
            gap = min(gap + 1, gaps[y])
            along = max(gap - 0.5, 0.0)
            if along < radius:
                across = math.ceil(math.sqrt(radius**2 - along**2) - 0.5)
                ends[max(x - across, 0), y] += 1
                ends[min(x + across + 1, width), y] -= 1
    for x in range(1, width):
        ends[x] += ends[x - 1]
    return ends[:width] == 0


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
    lengths = np.where(safe[box], find_ways(floor, pixels[gaps.argmin()], diagonal=True).lengths, np.inf)
    return corner + np.unravel_index(lengths.argmin(), lengths.shape) if gaps.min() + lengths.min() <= reach else None
