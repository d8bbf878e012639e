"""What is asked of anything that is scored: a trained learner or a reference."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from envmap.grid.data.walks import Walk
from envmap.grid.mapping.whole_maps import WholeMaps
from envmap.grid.sensors.base import Sensor
from envmap.grid.tasks.eval_tasks import EvalTask

WHOLE_WALK = 2**30  # a horizon that no walk reaches


class Maps(NamedTuple):
    """The likeliest kind of each cell, and the chance that it is right."""

    kinds: np.ndarray  # [walks, x, y]
    confidence: np.ndarray  # [walks, x, y]


@dataclass(frozen=True)
class Predictions:
    """A method's output on some tasks."""

    scores: list[np.ndarray]  # per task, [queries, ways]
    maps: dict[int, Maps]  # by horizon, for the walks of all tasks in order; empty if no map is drawn


class Method(Protocol):
    """A trained learner or a reference."""

    sensor: Sensor  # that makes its readings

    def predict(self, tasks: Sequence[EvalTask], horizons: Sequence[int], paste: bool) -> Predictions:
        """Score the queries after the whole walks, and draw the maps after each horizon's number of views."""

    def whole_maps(self, walks: Sequence[Walk], rng: np.random.Generator) -> WholeMaps | None:
        """After each of these walks. None if it draws no whole maps."""


def walks_of(tasks: Sequence[EvalTask]) -> list[Walk]:
    """The support walks of all tasks, in order."""
    return [walk for task in tasks for walk in task.walks]
