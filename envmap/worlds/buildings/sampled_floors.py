"""One whole floor that could be true, with closed rooms. The mapper is shown its own draws, as if they were seen."""

from collections.abc import Callable

import numpy as np
from scipy.ndimage import binary_dilation, gaussian_filter
from scipy.special import ndtr

from envmap.grid.world.cells import EMPTY, UNSEEN, WALL
from envmap.worlds.minigrid.agents.scan_frontiers import AROUND

MOST_RINGS = 100  # each takes one pass of the network
SMOOTHNESS = 4.0  # cells over which draws agree, since a stretch of wall stands or falls together
TEMPERATURE = 0.5  # at 1, walls come out ragged


def sample_floor(
    known: np.ndarray, predict: Callable[[np.ndarray], np.ndarray], rng: np.random.Generator
) -> np.ndarray:
    """Kinds [x, y]. The floor grows by a ring of cells at a time, each drawn as floor or wall, until walls close it.

    `predict` gives each cell's chance [x, y] of being floor, from the kinds that are known.
    """
    kinds = known.copy()
    for _ in range(MOST_RINGS):
        ring = binary_dilation(kinds == EMPTY, AROUND) & (kinds == UNSEEN)
        if not ring.any():
            break
        noise = gaussian_filter(rng.standard_normal(kinds.shape), SMOOTHNESS)
        levels = ndtr(TEMPERATURE * noise / noise.std())
        kinds[ring] = np.where(levels < predict(kinds), EMPTY, WALL)[ring]
    return kinds
