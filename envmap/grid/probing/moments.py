"""The moments of some walks, and the scores of maps drawn at them, by how long ago each cell was in view."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from envmap.grid.data.walk_readings import sense_walk
from envmap.grid.data.walks import Walk
from envmap.grid.mapping.live_maps import decode_along
from envmap.grid.mapping.runner import Runner
from envmap.grid.sensors.base import Sensor
from envmap.grid.world.cells import FIRST_CLASS, UNSEEN, to_kinds
from envmap.grid.world.legend import Legend
from envmap.grid.world.objects import find_places, objects_error, walls_right
from envmap.reports.metrics import Metric, estimate_mean

NEVER = -1  # the age of a cell that has not been seen
UNKNOWN = -2  # and of one whose truth nobody knows
OLDEST = 2**30
THUMBNAIL = 12  # pixels a side, at most, of a picture that the `view` probe reads
AGES = {"1": (1, 1), "2": (2, 2), "3-4": (3, 4), "5-8": (5, 8), "9-16": (9, 16), "17-32": (17, 32), "33+": (33, OLDEST)}
GROUPS = {"in_view_accuracy": (0, 0), "remembered_accuracy": (1, OLDEST), "unseen_accuracy": (NEVER, NEVER)}


class Trace(NamedTuple):
    """A walk, and the agent's features after each of its first views."""

    walk: Walk
    features: np.ndarray  # [views, n]


class Drawn(NamedTuple):
    """What a probe or a mapper draws at some moments."""

    kinds: np.ndarray  # [moments, cells]
    places: np.ndarray  # [moments, classes, 2], as `find_places` gives them. MiniGrid has no such classes

    @staticmethod
    def from_chances(kinds: np.ndarray, chances: np.ndarray, palette: np.ndarray, size: tuple[int, int]) -> "Drawn":
        has_classes = palette.min() >= FIRST_CLASS
        places = find_places(chances, palette, size) if has_classes else np.zeros((len(kinds), 0, 2))
        return Drawn(kinds.reshape(len(kinds), -1).copy(), places)


@dataclass(frozen=True)
class Moments:
    """A row for each view of some traces, trace after trace."""

    features: np.ndarray  # [moments, n]
    views: np.ndarray  # kinds [moments, side * side], or a picture's thumbnail as floats
    poses: np.ndarray  # [moments, 3]
    bearings: np.ndarray  # [moments, 4] of free poses, as in `Readings`; else [moments, 0]
    truth: np.ndarray  # kinds [moments, cells]
    ages: np.ndarray  # [moments, cells]: the steps since the cell was in view, or NEVER
    walk: np.ndarray  # [moments]: the number of its trace

    @staticmethod
    def from_traces(traces: Sequence[Trace], sensor: Sensor, legend: Legend) -> "Moments":
        columns = zip(*(_rows(trace, number, sensor, legend) for number, trace in enumerate(traces)), strict=True)
        return Moments(*map(np.concatenate, columns))

    def __len__(self) -> int:
        return len(self.poses)


def _rows(trace: Trace, number: int, sensor: Sensor, legend: Legend) -> tuple[np.ndarray, ...]:
    walk, features = trace
    count = len(features)
    walk = walk.stopped_after(count - 1)
    raw = sense_walk(sensor, walk)
    readings = sensor.to_readings(raw, walk.sensor_poses)
    truth = np.stack([to_kinds(grid).ravel() for grid in walk.grids()])
    ages = cell_ages(readings.place(walk.layout.size), truth.shape[1])
    ages[~legend.is_known(truth)] = UNKNOWN
    views = to_kinds(raw) if sensor.gives_codes else readings.patches if sensor.gives_kinds else _thumbnails(raw)
    poses = (walk.poses if sensor.has_free_poses else readings.poses).astype(np.int64)
    bearings = np.zeros((count, 0), np.float32) if readings.bearings is None else readings.bearings
    return features, views.reshape(count, -1), poses, bearings, truth, ages, np.full(count, number)


def _thumbnails(pictures: np.ndarray) -> np.ndarray:
    width = min(pictures.shape[2], THUMBNAIL)
    height = min(pictures.shape[1], THUMBNAIL)
    return np.array(
        [Image.fromarray(each).resize((width, height), Image.Resampling.BOX) for each in pictures], np.float32
    )


def cell_ages(covered: np.ndarray, cells: int) -> np.ndarray:
    """From `Readings.place` [views, window] to the ages [views, cells]."""
    time = np.arange(len(covered), dtype=np.int32)[:, None]
    seen_at = np.full((len(covered), cells + 1), NEVER, np.int32)
    np.put_along_axis(seen_at, covered, time, axis=1)
    last_seen = np.maximum.accumulate(seen_at[:, :-1], axis=0)
    return np.where(last_seen == NEVER, NEVER, time - last_seen)


def accuracies(drawn: np.ndarray, moments: Moments, ages: tuple[int, int]) -> np.ndarray:
    """[walks]: the share of the kinds `drawn` [moments, cells] that are right, among cells of these ages; else NaN."""
    among = (moments.ages >= ages[0]) & (moments.ages <= ages[1])
    right, asked = (np.bincount(moments.walk, each.sum(axis=1)) for each in (among & (drawn == moments.truth), among))
    return np.divide(right, asked, out=np.full(len(asked), np.nan), where=asked > 0)


def _offline_scores(drawn: Drawn, moments: Moments, size: tuple[int, int]) -> dict[str, Metric]:
    """Memory Maze's scores, over the second half of each walk."""
    lengths = np.bincount(moments.walk)
    late = np.flatnonzero(np.arange(len(moments)) >= (lengths.cumsum() - (lengths + 1) // 2)[moments.walk])
    truth = moments.truth[late]
    by_moment = {
        "second_half_accuracy": walls_right(drawn.kinds[late], truth).mean(axis=1, where=truth != UNSEEN),
        "objects_error": objects_error(drawn.places[late], truth, size),
    }
    walk = moments.walk[late]
    return {
        name: estimate_mean(np.bincount(walk, each) / np.bincount(walk), "episodes") for name, each in by_moment.items()
    }


def probe_scores(maps: Drawn, by_view: np.ndarray, moments: Moments, size: tuple[int, int]) -> dict[str, Any]:
    """`by_view` is what the probe of the latest view drew: whatever beats that is memory."""
    drawn = maps.kinds
    scores: dict[str, Any] = {
        name: estimate_mean(accuracies(drawn, moments, ages), "episodes") for name, ages in GROUPS.items()
    }
    probed, views = (accuracies(maps, moments, GROUPS["remembered_accuracy"]) for maps in (drawn, by_view))
    by_age = {name: estimate_mean(accuracies(drawn, moments, ages), "episodes") for name, ages in AGES.items()}
    if moments.bearings.size:
        scores |= _offline_scores(maps, moments, size)
    return scores | {"remembered_above_view": estimate_mean(probed - views, "episodes"), "remembered_by_age": by_age}


def drawn_by(runner: Runner, traces: Sequence[Trace]) -> Drawn:
    """As a user of the mapper gets them along the same walks."""
    walks = [walk.stopped_after(len(features) - 1) for walk, features in traces]
    by_step = [
        Drawn.from_chances(maps.kinds, maps.probabilities, maps.palette, walks[0].layout.size)
        for _, maps in decode_along(runner, walks)
    ]
    is_walked = np.arange(len(by_step)) < np.array([len(walk.poses) for walk in walks])[:, None]
    return Drawn(*(np.stack(arrays, axis=1)[is_walked] for arrays in zip(*by_step, strict=True)))
