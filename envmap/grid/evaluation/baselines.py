"""The baselines that suit any world: the commonest class, and that of the nearest seen cell."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import distance_transform_edt

from envmap.grid.data.walk_readings import WalkReadings
from envmap.grid.evaluation.methods import Maps, Method, Predictions, list_walks
from envmap.grid.sensors.base import Sensor
from envmap.grid.sensors.record import SeenRecord
from envmap.grid.tasks.eval_tasks import EvalTask
from envmap.grid.world.cells import CODES, UNSEEN, to_kinds
from envmap.grid.world.layouts import Layout

FEWEST_OF_A_SIZE = 20  # layouts, for each cell to have a commonest class of its own


class CommonestClass(Method):
    """Draws each cell's commonest class in training layouts of the map's size, or else the commonest of all."""

    reads_poses = False

    def __init__(self, layouts: Sequence[Layout], sensor: Sensor) -> None:
        self.grids = [to_kinds(layout.grid) for layout in layouts]
        self.sensor = sensor

    def predict(self, tasks: Sequence[EvalTask], horizons: Sequence[int], paste: bool) -> Predictions:
        walks = list_walks(tasks)
        size = walks[0].layout.size
        alike = [grid for grid in self.grids if grid.shape == size]
        cells = (
            np.array(alike) if len(alike) >= FEWEST_OF_A_SIZE else np.concatenate(self.grids, axis=None)[:, None, None]
        )
        counts = np.stack([(cells == kind).sum(axis=0) * (kind != UNSEEN) for kind in range(len(CODES))])
        drawn = (counts.argmax(axis=0).astype(np.uint8), counts.max(axis=0) / counts.sum(axis=0).clip(min=1))
        maps = Maps(*(np.broadcast_to(array, (len(walks), *size)) for array in drawn))
        return Predictions(_no_scores(tasks), dict.fromkeys(horizons, maps))


class NearestSeen(Method):
    """A baseline that draws each cell as the nearest seen one. It cannot read pictures, so it is told their classes."""

    def __init__(self, sensor: Sensor) -> None:
        self.sensor = sensor

    def predict(self, tasks: Sequence[EvalTask], horizons: Sequence[int], paste: bool) -> Predictions:
        walks = list_walks(tasks)
        read = WalkReadings.read(walks, self.sensor)
        maps = {}
        for horizon in horizons:
            record = SeenRecord.blank(len(walks), walks[0].layout.size)
            record.write((early := read.until(horizon)).items, early.readings)
            kinds = (
                record.cells if self.sensor.exact else to_kinds(np.stack([walk.grid_at(horizon - 1) for walk in walks]))
            )
            nearest = (distance_transform_edt(~seen, return_indices=True)[1] for seen in record.seen)
            filled = np.stack([grid[x, y] for grid, (x, y) in zip(kinds, nearest, strict=True)])
            maps[horizon] = Maps(filled, np.ones(filled.shape))
        return Predictions(_no_scores(tasks), maps)


def _no_scores(tasks: Sequence[EvalTask]) -> list[np.ndarray]:
    return [np.zeros((len(task.labels), len(task.walks))) for task in tasks]
