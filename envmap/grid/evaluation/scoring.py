"""Scoring a method: the protocol's metrics, task by task."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby, islice
from typing import Any

import numpy as np
from scipy.ndimage import distance_transform_edt

from envmap.config import NEAR_CELLS, NEAR_METRES, EvalConfig
from envmap.grid.data.walk_readings import WalkReadings, building_cell, truth_along
from envmap.grid.data.walks import Walk
from envmap.grid.evaluation.methods import WHOLE_WALK, Maps, Method, PoseRecord, list_walks
from envmap.grid.sensors.base import Sensor
from envmap.grid.tasks.eval_tasks import EvalTask
from envmap.grid.world.cells import CODES, EMPTY, UNSEEN, WALL, to_kinds
from envmap.grid.world.legend import Legend
from envmap.grid.world.objects import objects_error, walls_right
from envmap.progress import progress
from envmap.reports.metrics import Metric, Scores, bin_totals, estimate_mean, pooled_calibration, share_right

TASKS_PER_BATCH = 20
READINGS_PER_BATCH = 60_000  # about; pictures of long walks would fill the memory
STORED_BYTES_PER_BATCH = 2**27
SECOND_HALF = np.linspace(0.5, 1, 11)  # the shares of a camera's walk after which `second_half_accuracy` is taken
LOST_BELOW = 0.5  # the share of right poses in the second half of a walk
RATES = (
    "recognition",
    "cell_accuracy",
    "seen_accuracy",
    "unchanged_accuracy",
    "unseen_accuracy",
    "exact_maps",
    "wrong_cells",
)
BUILDING_RATES = ("floor_iou", "wall_iou", "near_wrong")
# The horizons at which calibration is reported, with the metric's name.
CALIBRATIONS = {WHOLE_WALK: "calibration_error", 1: "calibration_error_1_view", 5: "calibration_error_5_views"}


class MapScores(Scores):
    """Arrays with a row per task, named as their metric or `METRIC@HORIZON`. `bins` are calibration totals."""

    def per_task(self, name: str, horizon: int = WHOLE_WALK) -> np.ndarray | None:
        """[tasks, ...] after `horizon` views, or None if that was not scored."""
        return self.arrays.get(name if name == "recognition" else f"{name}@{horizon}")

    def rates(self) -> dict[str, np.ndarray]:
        by_horizon = {name: values for name in RATES + BUILDING_RATES if (values := self.per_task(name)) is not None}
        return by_horizon | {name: values for name, values in self.arrays.items() if "@" not in name}

    def metrics(self) -> dict[str, Metric]:
        totals = {name: self.per_task("bins", horizon) for horizon, name in CALIBRATIONS.items()}
        totals |= {f"calibration_error_{of}": self.per_task(f"{of}_bins") for of in ("pose", "seen", "near")}
        pooled = {name: pooled_calibration(bins, "tasks") for name, bins in totals.items() if bins is not None}
        return super().metrics() | pooled

    def by_class(self, legend: Legend) -> dict[str, dict[str, Metric]]:
        """Of each class's true cells, the share that is drawn so. Of its drawn cells, the share that is truly so."""
        shares = {name: values for name in ("recall", "precision") if (values := self.per_task(name)) is not None}
        return {
            name: {key: estimate_mean(values[:, number], "tasks") for key, values in shares.items()}
            for number, name in enumerate(legend.names if shares else ())
        }


def score(
    method: Method,
    tasks: Sequence[EvalTask],
    horizons: Sequence[int] = tuple(CALIBRATIONS),
    paste: bool = False,
    label: str | None = None,
    scored_kinds: Any = (),
) -> MapScores:
    """Shows progress if given a `label`. Each of `scored_kinds` gets scores of its own, in tasks of one walk."""
    rows: dict[str, list[float | np.ndarray]] = defaultdict(list)
    with progress(label and f"scoring {label}", len(tasks)) as report:
        for batch in _batches(tasks):
            steps = len(batch[0].walks[0].actions)
            is_offline = method.sensor.has_free_poses and batch[0].walks[0].layout.is_whole
            late = [1 + round(share * steps) for share in SECOND_HALF] if is_offline else []
            predictions = method.predict(batch, [*horizons, *sorted(set(late) - set(horizons))], paste)
            if late and predictions.maps:
                by_horizon = [_offline_scores(batch, predictions.maps[horizon], horizon) for horizon in late]
                walls, objects = np.mean(by_horizon, axis=0)
                rows["second_half_accuracy"] += list(walls)
                rows["objects_error"] += list(objects)
            if len(scored_kinds) and WHOLE_WALK in predictions.maps:
                for name, shares in _class_scores(batch, predictions.maps[WHOLE_WALK], scored_kinds).items():
                    rows[f"{name}@{WHOLE_WALK}"] += list(shares)
            rows["recognition"] += map(_recognition, predictions.scores, batch)
            for name, values in _pose_scores(batch, predictions.poses).items():
                rows[name] += values
            sight = sight_along(list_walks(batch), method.sensor)
            for horizon in [horizon for horizon in predictions.maps if horizon in horizons]:
                for task in _map_scores(
                    batch, predictions.maps[horizon], sight.until(horizon), method.sensor, bool(predictions.poses)
                ):
                    for name, value in task.items():
                        rows[f"{name}@{horizon}"].append(value)
            report(len(rows["recognition"]), "")
    if not predictions.poses and all(task.is_walked_again for task in tasks):
        rows["recognition"] = list(_recognition_among_tasks(method, tasks))
    return MapScores({name: np.array(values, np.float64) for name, values in rows.items()})


def _recognition(logits: np.ndarray, task: EvalTask) -> float:
    """The recognition scores. With one layout there is nothing to tell apart, and so there are none."""
    return share_right(logits, task.labels) if len(task.walks) > 1 else np.nan


def _recognition_among_tasks(method: Method, tasks: Sequence[EvalTask]) -> np.ndarray:
    """[tasks]: tasks of one layout each are joined in tens, and each is scored on its own queries. NaN if left over."""
    distinct = list({task.walks[0].layout.id: number for number, task in enumerate(tasks)}.values())
    ways = max(min(EvalConfig.ways, len(distinct)), 2)
    shares = np.full(len(tasks), np.nan)
    for first in range(0, len(distinct) - ways + 1, ways):
        numbers = distinct[first : first + ways]
        joined = EvalTask.joined([tasks[number] for number in numbers])
        (logits,) = method.predict([joined], [], False).scores
        by_way = (joined.labels == way for way in range(ways))
        shares[numbers] = [share_right(logits[asked], joined.labels[asked]) for asked in by_way]
    return shares


def _pose_scores(tasks: Sequence[EvalTask], poses: list[PoseRecord] | None) -> dict[str, list[float | np.ndarray]]:
    """The pose scores by name, with a value for each task. There are none under true poses."""
    if poses is None:
        return {}
    records = iter(poses)
    by_task = [PoseRecord(*map(np.concatenate, zip(*islice(records, len(task.walks)), strict=True))) for task in tasks]
    return {
        "pose_accuracy": [right.mean() if len(right) else np.nan for right, _ in by_task],
        "lost_walks": [right[len(right) // 2 :].mean() < LOST_BELOW if len(right) else np.nan for right, _ in by_task],
        f"pose_bins@{WHOLE_WALK}": [bin_totals(confidence, right) for right, confidence in by_task],
    }


def _batches(tasks: Sequence[EvalTask]) -> Iterator[list[EvalTask]]:
    def shape(task: EvalTask) -> tuple[object, ...]:
        walk = task.walks[0]
        return walk.layout.size, walk.views.shape[1], walk.free_poses is None or len(walk.poses)

    for _, alike in groupby(tasks, shape):
        for first in alike:
            stored = first.walks[0].readings
            most = READINGS_PER_BATCH if stored is None else STORED_BYTES_PER_BATCH // np.asarray(stored[:1]).nbytes
            room = min(most, READINGS_PER_BATCH) // sum(len(walk.poses) for walk in first.walks)
            yield [first, *islice(alike, int(np.clip(room, 1, TASKS_PER_BATCH)) - 1)]  # noqa: B031


def _offline_scores(tasks: Sequence[EvalTask], maps: Maps, horizon: int) -> tuple[np.ndarray, np.ndarray]:
    """The share of walls right and the objects' error, both [tasks]. Each task has one walk."""
    truths = to_kinds(np.stack([walk.grid_at(horizon - 1) for walk in list_walks(tasks)])).reshape(len(tasks), -1)
    right = walls_right(maps.kinds.reshape(truths.shape), truths)
    places = maps.places.reshape(len(tasks), -1, 2)
    return right.mean(axis=1, where=truths != UNSEEN), objects_error(places, truths, maps.kinds.shape[1:])


def _class_scores(tasks: Sequence[EvalTask], maps: Maps, scored: np.ndarray) -> dict[str, np.ndarray]:
    """[tasks, classes], with NaN where a class has no cell."""
    truths = to_kinds(np.stack([walk.grid_at(len(walk.actions)) for walk in list_walks(tasks)]))
    drawn = np.where(truths == UNSEEN, UNSEEN, maps.kinds)
    right, true, guessed = (
        np.stack([np.bincount(kinds.ravel(), minlength=len(CODES))[scored] for kinds in grids])
        for grids in (np.where(drawn == truths, truths, UNSEEN), truths, drawn)
    )
    return {"recall": right / np.where(true, true, np.nan), "precision": right / np.where(guessed, guessed, np.nan)}


def sight_along(walks: list[Walk], sensor: Sensor) -> WalkReadings:
    """Patches of the cells that the sensor truly reaches: its footprint, but for a camera less what walls hide."""
    sight = sensor.true_sight(truth_along(walks))
    lengths = np.array([len(walk.poses) for walk in walks])
    return WalkReadings(sight, lengths) if sight else WalkReadings.read(walks, sensor)


def seen_and_unchanged(walks: list[Walk], sight: WalkReadings) -> tuple[np.ndarray, np.ndarray]:
    """Both [walks, x, y]: the cells that were in `sight`, and those of them that have not changed since."""
    size = walks[0].layout.size
    covered = sight.readings.place(size)
    reading, place = np.nonzero(covered < size[0] * size[1])
    seen_at = np.full((len(walks), size[0] * size[1]), -1)
    np.maximum.at(seen_at, (sight.items[reading], covered[reading, place]), sight.numbers[reading])
    changed_at = np.zeros((len(walks), *size), int)
    for n, walk in enumerate(walks):
        view, x, y = walk.changes[walk.changes[:, 0] < sight.lengths[n], :3].T
        np.maximum.at(changed_at[n], (x, y), view)
    return seen_at.reshape(-1, *size) >= 0, seen_at.reshape(-1, *size) >= changed_at


def _map_scores(
    tasks: Sequence[EvalTask], maps: Maps, sight: WalkReadings, sensor: Sensor, is_tracked: bool
) -> Iterator[dict[str, float | np.ndarray]]:
    walks = list_walks(tasks)
    truths = to_kinds(np.stack([walk.grid_at(count - 1) for walk, count in zip(walks, sight.lengths, strict=True)]))
    ends = np.cumsum([len(task.walks) for task in tasks])[:-1]
    by_task = (np.split(array, ends) for array in (*maps[:2], truths, *seen_and_unchanged(walks, sight)))
    for kinds, confidence, truth, seen, unchanged in zip(*by_task, strict=True):
        right = kinds == truth
        known = (truth != UNSEEN) | walks[0].layout.is_whole
        wrong = known & ~right
        unseen = known & ~seen
        guessed = known if sensor.has_free_poses else unseen  # nobody knows which cells in its view a camera saw
        scores = {}
        if cell := building_cell(walks[0].layout, sensor):
            scores = building_scores(Maps(kinds, confidence), truth, seen, cell)
        seen_bins = {"seen_bins": bin_totals(confidence[seen & known], right[seen & known])}
        if sensor.is_recorded:
            scores = seen_bins | _near_scores(right, confidence, unseen & _is_near(seen, NEAR_CELLS))
        scores |= seen_bins if is_tracked else {}
        yield scores | {
            "cell_accuracy": _share(right, known),
            "seen_accuracy": _share(right, seen & known),
            "unchanged_accuracy": _share(right, unchanged & known),
            "unseen_accuracy": _share(right, unseen),
            "exact_maps": (~wrong).all(axis=(1, 2)).mean(),
            "wrong_cells": wrong.sum(axis=(1, 2)).mean(),
            "bins": bin_totals(confidence[guessed], right[guessed]),
        }


def _share(right: np.ndarray, among: np.ndarray) -> float:
    return right[among].mean() if among.any() else np.nan


def _is_near(seen: np.ndarray, distance: float, cell: float = 1.0) -> np.ndarray:
    """bool [walks, x, y], in and out."""
    return np.stack([distance_transform_edt(~cells) * cell <= distance for cells in seen])


def _near_scores(right: np.ndarray, confidence: np.ndarray, near: np.ndarray) -> dict[str, float | np.ndarray]:
    return {"near_wrong": 1 - _share(right, near), "near_bins": bin_totals(confidence[near], right[near])}


def overlap(drawn: np.ndarray, true: np.ndarray) -> float:
    """The intersection over the union of two masks."""
    return (drawn & true).sum() / max((drawn | true).sum(), 1)


def building_scores(maps: Maps, truth: np.ndarray, seen: np.ndarray, cell: float) -> dict[str, float | np.ndarray]:
    """The building scores of one task's maps. All arrays are [walks, x, y]."""
    near = ~seen & _is_near(seen, NEAR_METRES, cell)
    return {
        "floor_iou": overlap(maps.kinds == EMPTY, truth == EMPTY),
        "wall_iou": overlap(maps.kinds == WALL, truth == WALL),
    } | _near_scores(maps.kinds == truth, maps.confidence, near)
