"""A reference works from a plain summary of symbolic readings."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from envmap.grid.data.walk_readings import WalkReadings
from envmap.grid.data.walks import Walk
from envmap.grid.evaluation.methods import Maps, Predictions, walks_of
from envmap.grid.mapping.whole_maps import WholeMaps
from envmap.grid.sensors.base import Sensor
from envmap.grid.sensors.record import SeenRecord
from envmap.grid.sensors.views import Symbolic
from envmap.grid.tasks.eval_tasks import EvalTask
from envmap.grid.world.worlds import World


class Reference(ABC):
    """A method with no weights."""

    def __init__(self, world: World, sensor: Sensor | None = None) -> None:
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

    def whole_maps(self, walks: Sequence[Walk], rng: np.random.Generator) -> WholeMaps | None:
        """As `Method.whole_maps`. Most references know only of single cells."""
        return None

    def predict(self, tasks: Sequence[EvalTask], horizons: Sequence[int], paste: bool) -> Predictions:
        """As `Method.predict`. Seen cells are the reference's own affair, so `paste` changes nothing."""
        walks = WalkReadings.of(walks_of(tasks), self.sensor)
        maps = {horizon: self.draw(self.summarise(walks.until(horizon))) for horizon in horizons}
        return Predictions([self._score_task(task) for task in tasks], maps)

    def summarise_queries(self, task: EvalTask) -> Any:
        """Each as a walk of one reading."""
        readings = self.sensor.to_readings(task.sense_queries(self.sensor), task.poses)
        return self.summarise(WalkReadings(readings, np.ones(len(readings), int)))

    def _score_task(self, task: EvalTask) -> np.ndarray:
        return self.score(self.summarise(WalkReadings.of(task.walks, self.sensor)), self.summarise_queries(task))
