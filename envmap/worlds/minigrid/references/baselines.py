"""What a reference is, and the simple ones: the commonest map, that with seen cells pasted, and the nearest cell."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from copy import copy
from typing import Any

import numpy as np
from scipy.ndimage import distance_transform_edt

from envmap.config import CELL_METRES, NEAR_METRES
from envmap.core.seeding import rng_for
from envmap.grid.data.walk_readings import WalkReadings
from envmap.grid.evaluation.methods import Maps, Method, Predictions, list_walks
from envmap.grid.sensors.base import Sensor
from envmap.grid.sensors.record import SeenRecord
from envmap.grid.sensors.views import Symbolic
from envmap.grid.tasks.eval_tasks import EvalTask
from envmap.grid.world.cells import AGENT, CODES, EMPTY, STOOD_ON, UNSEEN, WALL
from envmap.grid.world.layouts import stack_grids
from envmap.grid.world.source import LayoutSource
from envmap.grid.world.splits import draw_layouts

LAYOUTS_COUNTED = 2000
MOST_CELLS_COUNTED = 2**25


class Reference(Method):
    """A method with no weights. It works from a plain summary of the readings."""

    def __init__(self, world: LayoutSource, sensor: Sensor | None = None) -> None:
        self.size = world.size
        self.sensor: Sensor = sensor or Symbolic()

    def summarise(self, walks: WalkReadings) -> Any:
        """What it keeps of each walk. By default a `SeenRecord`."""
        record = SeenRecord.blank(len(walks.lengths), self.size)
        record.write(walks.items, walks.readings)
        return record

    @abstractmethod
    def draw(self, walks: Any) -> Maps:
        """A map for each item of a summary."""

    @abstractmethod
    def score(self, walks: Any, queries: Any) -> np.ndarray:
        """[queries, walks], from two summaries. Each of `queries` is that of a single reading."""

    def predict(self, tasks: Sequence[EvalTask], horizons: Sequence[int], paste: bool) -> Predictions:
        """As `Method.predict`. Seen cells are the reference's own affair, so `paste` changes nothing."""
        walks = WalkReadings.read(list_walks(tasks), self.sensor)
        maps = {horizon: self.draw(self.summarise(walks.until(horizon))) for horizon in horizons}
        return Predictions([self._score_task(task) for task in tasks], maps)

    def summarise_queries(self, task: EvalTask) -> Any:
        """Summarise each query as a walk of one reading."""
        readings = self.sensor.to_readings(task.sense_queries(self.sensor), task.poses)
        return self.summarise(WalkReadings(readings, np.ones(len(readings), int)))

    def _score_task(self, task: EvalTask) -> np.ndarray:
        return self.score(self.summarise(WalkReadings.read(task.walks, self.sensor)), self.summarise_queries(task))


class Constant(Reference):
    """Each cell's commonest kind in training layouts, as confident as it is common. It ignores every view."""

    reads_poses = False

    def __init__(self, world: LayoutSource, sensor: Sensor | None = None) -> None:
        super().__init__(world, sensor)
        count = min(LAYOUTS_COUNTED, MOST_CELLS_COUNTED // math.prod(world.size))
        grids = stack_grids(draw_layouts(world, "train", count, rng_for("constant map")))
        self.shares = shares = np.stack([(grids == kind).mean(axis=0) for kind in range(len(CODES))])
        self.map = Maps(shares.argmax(axis=0).astype(np.uint8), shares.max(axis=0))

    def draw(self, walks: SeenRecord) -> Maps:
        return Maps(*(np.broadcast_to(array, walks.cells.shape) for array in self.map[:2]))

    def score(self, walks: SeenRecord, queries: SeenRecord) -> np.ndarray:
        return np.zeros((len(queries.cells), len(walks.cells)))


class Occupancy(Constant):
    """A query scores a point for each cell that agrees with the walk; one conflict outweighs them all."""

    reads_poses = True

    def draw(self, walks: SeenRecord) -> Maps:
        return Maps(np.where(walks.seen, walks.last_seen, self.map.kinds), np.where(walks.seen, 1, self.map.confidence))

    def score(self, walks: SeenRecord, queries: SeenRecord) -> np.ndarray:
        asked = queries.cells[:, None]
        known = walks.last_seen
        both = queries.seen[:, None] & walks.seen
        agree = both & np.where(asked == AGENT, STOOD_ON[known] == known, asked == known)
        return agree.sum(axis=(2, 3)) - known[0].size * (both & ~agree).sum(axis=(2, 3))


class WalledRoom(Occupancy):
    """The baseline for a mapper that has never met the world: walls on the border, and the commonest kind inside."""

    def __init__(self, world: LayoutSource, sensor: Sensor | None = None) -> None:
        super().__init__(world, sensor)
        inside = np.pad(np.ones(np.subtract(self.size, 2), bool), 1)
        shares_inside = self.shares[:, inside].mean(axis=1)
        kinds = np.where(inside, shares_inside.argmax(), WALL).astype(np.uint8)
        self.map = Maps(kinds, np.where(inside, shares_inside.max(), self.shares[WALL, ~inside].mean()))


class Nearest(Reference):
    """A building's baseline: an unseen cell is floor if the nearest seen one is, within 2 m, and else outside."""

    def draw(self, walks: SeenRecord) -> Maps:
        kinds = walks.last_seen
        for grid in kinds:
            distance, (x, y) = distance_transform_edt(grid == UNSEEN, return_indices=True)
            is_near = distance * (self.sensor.scan_cell or CELL_METRES) <= NEAR_METRES
            grid[is_near & (grid[x, y] == EMPTY)] = EMPTY
        return Maps(kinds, np.ones(kinds.shape))

    def score(self, walks: SeenRecord, queries: SeenRecord) -> np.ndarray:
        return np.zeros((len(queries.cells), len(walks.cells)))

    def predict(self, tasks: Sequence[EvalTask], horizons: Sequence[int], paste: bool) -> Predictions:
        sized = copy(self)  # a survey's floor may be smaller than the world's grid
        sized.size = tasks[0].walks[0].layout.size
        return Reference.predict(sized, tasks, horizons, paste)
