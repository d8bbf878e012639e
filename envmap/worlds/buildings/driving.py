"""Where a round robot can drive on the known floor of a plan, at the plan's own pixels."""

import numpy as np
from scipy.ndimage import distance_transform_edt, grey_closing, grey_opening

from envmap.grid.world.cells import UNSEEN, WALKABLE
from envmap.grid.world.paths import largest_part
from envmap.grid.world.ways import find_ways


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
    lengths = np.where(safe[box], find_ways(floor, pixels[gaps.argmin()], diagonal=True).lengths, np.inf)
    return corner + np.unravel_index(lengths.argmin(), lengths.shape) if gaps.min() + lengths.min() <= reach else None
