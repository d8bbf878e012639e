"""The floor for buildings, which is hard to beat in open rooms."""

from collections.abc import Sequence
from copy import copy

import numpy as np
from scipy.ndimage import distance_transform_edt

from envmap.config import CELL_METRES, NEAR_METRES
from envmap.grid.evaluation.methods import Maps, Predictions
from envmap.grid.evaluation.references.base import Reference
from envmap.grid.sensors.record import SeenRecord
from envmap.grid.tasks.eval_tasks import EvalTask
from envmap.grid.world.cells import EMPTY, UNSEEN


class Nearest(Reference):
    """An unseen cell within 2 m of a seen one is floor if the nearest such is. All other unseen cells are outside."""

    def draw(self, walks: SeenRecord) -> Maps:
        kinds = walks.last_seen
        for own in kinds:
            distance, (x, y) = distance_transform_edt(own == UNSEEN, return_indices=True)
            is_near = distance * (self.sensor.scan_cell or CELL_METRES) <= NEAR_METRES
            own[is_near & (own[x, y] == EMPTY)] = EMPTY
        return Maps(kinds, np.ones(kinds.shape))

    def score(self, walks: SeenRecord, queries: SeenRecord) -> np.ndarray:
        return np.zeros((len(queries.cells), len(walks.cells)))

    def predict(self, tasks: Sequence[EvalTask], horizons: Sequence[int], paste: bool) -> Predictions:
        sized = copy(self)  # a survey's floor may be smaller than the world's grid
        sized.size = tasks[0].walks[0].layout.size
        return Reference.predict(sized, tasks, horizons, paste)
