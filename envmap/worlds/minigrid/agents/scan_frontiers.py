"""Where to look next in a building: the edges of the seen floor, and the floor that a scan from each should show."""

import numpy as np
from scipy.ndimage import binary_dilation, label

from envmap.grid.sensors.range import ray_paths
from envmap.grid.world.cells import EMPTY, UNSEEN
from envmap.grid.world.jit import compiled

SHORTEST_FRONTIER = 1.0  # metres
GAIN_RAYS = 250
GAIN_RANGE = 20.0
FAINTEST = 0.05
AROUND = np.ones((3, 3), bool)


def frontier_cells(known: np.ndarray) -> np.ndarray:
    """bool [x, y], of kinds [x, y]: seen floor with an unseen cell among the eight around it."""
    return (known == EMPTY) & binary_dilation(known == UNSEEN, AROUND)


def frontier_goals(known: np.ndarray, cell: float, shortest: float = SHORTEST_FRONTIER) -> np.ndarray:
    """[goals, 2]: of each stretch of frontier over `shortest`, the cell nearest its centre. Lengths are metres."""
    stretches, _ = label(frontier_cells(known), AROUND)
    places = np.argwhere(stretches)
    which = stretches[*places.T] - 1
    lengths = np.bincount(which)
    centres = np.column_stack([np.bincount(which, along) / lengths for along in places.T])
    order = np.lexsort((np.square(places - centres[which]).sum(axis=1), which))
    return places[order[lengths.cumsum() - lengths]][lengths > round(shortest / cell)]


def expected_floor(
    floor: np.ndarray, known: np.ndarray, places: np.ndarray, cell: float, reach: float = GAIN_RANGE
) -> np.ndarray:
    """[places]: the square metres of unseen floor that a scan from each should show, by the chances `floor` [x, y]."""
    clear = np.where(known == UNSEEN, floor, known == EMPTY).astype(np.float32)
    return cell**2 * _lit(clear, known == UNSEEN, places, ray_paths(GAIN_RAYS, reach / cell))


@compiled
def _lit(clear: np.ndarray, unseen: np.ndarray, places: np.ndarray, paths: np.ndarray) -> np.ndarray:
    """A ray is as bright as its least clear cell, since neighbouring cells are mostly floor or not together."""
    width, height = clear.shape
    totals = np.zeros(len(places))
    counted_for = np.full((width, height), -1, np.int32)
    for n in range(len(places)):
        for ray in paths:
            light = 1.0
            for step in ray:
                x = places[n, 0] + step.ahead
                y = places[n, 1] + step.right
                if step.far == np.inf or light < FAINTEST or not (0 <= x < width and 0 <= y < height):
                    break
                light = min(light, clear[x, y])
                if unseen[x, y] and counted_for[x, y] != n:
                    counted_for[x, y] = n
                    totals[n] += light
    return totals
