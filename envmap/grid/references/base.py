"""A reference works from the plain record of what was seen."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from envmap.grid.answers import WHOLE_WALK, Answers, Maps, views_by, walks_of
from envmap.grid.inputs import patches_of
from envmap.grid.sightings import Sightings
from envmap.grid.trials import Trial


class Reference(ABC):
    @abstractmethod
    def draw(self, walks: Sightings) -> Maps: ...

    @abstractmethod
    def score(self, walks: Sightings, queries: Sightings) -> np.ndarray:
        """[queries, walks]. Each of `queries` is the record of a single view."""

    def answer(self, trials: Sequence[Trial], horizons: Sequence[int], paste: bool) -> Answers:
        walks = walks_of(trials)
        maps = {horizon: self.draw(Sightings.along(walks, views_by(walks, horizon))) for horizon in horizons}
        return Answers([self._score_trial(trial) for trial in trials], maps)

    def _score_trial(self, trial: Trial) -> np.ndarray:
        walks = Sightings.along(trial.walks, views_by(trial.walks, WHOLE_WALK))
        blank = Sightings.none(len(trial.poses), walks.size)
        return self.score(walks, blank.after(patches_of(trial.views), trial.poses)[0])
