"""A reference works from the plain record of what was seen."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from envmap.grid.data.walks import record_along
from envmap.grid.evaluation.methods import WHOLE_WALK, Maps, Predictions, views_by, walks_of
from envmap.grid.sensors.record import SeenRecord
from envmap.grid.sensors.symbolic import patches_of
from envmap.grid.tasks.eval_tasks import EvalTask


class Reference(ABC):
    """A method with no weights."""

    @abstractmethod
    def draw(self, walks: SeenRecord) -> Maps:
        """A map for each item of the record."""

    @abstractmethod
    def score(self, walks: SeenRecord, queries: SeenRecord) -> np.ndarray:
        """[queries, walks]. Each of `queries` is the record of a single view."""

    def predict(self, tasks: Sequence[EvalTask], horizons: Sequence[int], paste: bool) -> Predictions:
        """As `Method.predict`. Seen cells are the reference's own affair, so `paste` changes nothing."""
        walks = walks_of(tasks)
        maps = {horizon: self.draw(record_along(walks, views_by(walks, horizon))) for horizon in horizons}
        return Predictions([self._score_task(task) for task in tasks], maps)

    def _score_task(self, task: EvalTask) -> np.ndarray:
        walks = record_along(task.walks, views_by(task.walks, WHOLE_WALK))
        queries = SeenRecord.blank(len(task.poses), walks.size)
        queries.write(np.arange(len(task.poses)), patches_of(task.views), task.poses)
        return self.score(walks, queries)
