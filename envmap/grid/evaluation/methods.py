"""What is asked of anything that is scored: a trained learner or a reference."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple, Protocol, TypeVar, runtime_checkable

import numpy as np

from envmap.grid.data.walks import Walk
from envmap.grid.localisation.predicted_maps import ParticleMaps
from envmap.grid.mapping.whole_maps import WholeMaps
from envmap.grid.sensors.base import Sensor
from envmap.grid.tasks.eval_tasks import EvalTask

WHOLE_WALK = 2**30  # a horizon that no walk reaches
T = TypeVar("T")


class Maps(NamedTuple):
    """The likeliest kind of each cell, and the chance that it is right."""

    kinds: np.ndarray  # [walks, x, y]
    confidence: np.ndarray  # [walks, x, y]
    places: np.ndarray = np.zeros((0, 0, 2))  # of a camera's mapper, [walks, classes, 2]: where each would be if alone


class PoseRecord(NamedTuple):
    """Along one walk, as judged at each step."""

    right: np.ndarray  # bool [steps]
    confidence: np.ndarray  # [steps]


@dataclass(frozen=True)
class Predictions:
    """A method's output on some tasks."""

    scores: list[np.ndarray]  # per task, [queries, ways]
    maps: dict[int, Maps]  # by horizon, for the walks of all tasks in order; empty if no map is drawn
    poses: list[PoseRecord] | None = None  # for the same walks, unless the poses were given


class Method(Protocol):
    """A trained learner or a reference."""

    sensor: Sensor  # that makes its readings
    reads_poses: bool = True

    def predict(self, tasks: Sequence[EvalTask], horizons: Sequence[int], paste: bool) -> Predictions:
        """Score the queries after the whole walks, and draw the maps after each horizon's number of views."""

    def whole_maps(self, walks: Sequence[Walk], rng: np.random.Generator) -> WholeMaps | None:
        """The whole maps after each of these walks, if the method draws any."""
        return None


def list_walks(tasks: Sequence[EvalTask]) -> list[Walk]:
    """The support walks of all tasks, in order."""
    return [walk for task in tasks for walk in task.walks]


@runtime_checkable
class Trackable(Protocol):
    """A method whose maps particles can carry."""

    sensor: Sensor

    def blank_maps(self, size: tuple[int, int]) -> ParticleMaps:
        """One map, before any reading."""

    def draw_maps(self, grids: Any, paste: bool) -> Maps:
        """Maps of the grids that the method itself gives."""

    def recognise(self, grids: Any, task: EvalTask) -> np.ndarray:
        """Scores [queries, ways], given one of its own grids for each way."""


def runs_of(things: Iterable[T], key: Callable[[T], Any]) -> list[tuple[Any, list[T]]]:
    """Successive things that have one key, with that key. Walks are mapped together only if they have one size."""
    return [(value, list(run)) for value, run in groupby(things, key)]
