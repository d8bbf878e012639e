"""What is scored of a building's map beside its cells: the overlap of floors and of walls, and the cells nearby."""

import numpy as np
from scipy.ndimage import distance_transform_edt

from envmap.config import NEAR_METRES
from envmap.grid.evaluation.methods import Maps
from envmap.grid.world.cells import EMPTY, WALL
from envmap.reports.calibration import bin_totals


def overlap(drawn: np.ndarray, true: np.ndarray) -> float:
    """The intersection over the union of two masks."""
    return (drawn & true).sum() / max((drawn | true).sum(), 1)


def building_scores(maps: Maps, truth: np.ndarray, seen: np.ndarray, cell: float) -> dict[str, float | np.ndarray]:
    """Of one task's maps. All arrays are [walks, x, y]."""
    near = ~seen & np.stack([distance_transform_edt(~own) * cell <= NEAR_METRES for own in seen])
    right = (maps.kinds == truth)[near]
    return {
        "floor_iou": overlap(maps.kinds == EMPTY, truth == EMPTY),
        "wall_iou": overlap(maps.kinds == WALL, truth == WALL),
        "near_wrong": 1 - right.mean() if near.any() else np.nan,
        "near_bins": bin_totals(maps.confidence[near], right),
    }
