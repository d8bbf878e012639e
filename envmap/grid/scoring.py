"""Scoring a contestant on trials: the protocol's metrics, task by task."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby, islice

import numpy as np

from envmap.grid.answers import WHOLE_WALK, Contestant, Maps, views_by, walks_of
from envmap.grid.cells import kinds_of
from envmap.grid.episodes import Walk
from envmap.grid.sight import footprints
from envmap.grid.sightings import first_views
from envmap.grid.trials import Trial
from envmap.progress import progress
from envmap.reports.calibration import bin_totals, pooled_calibration
from envmap.reports.intervals import Metric
from envmap.reports.scores import Scores, share_right

TRIALS_PER_BATCH = 20
RATES = ("recognition", "cell_accuracy", "seen_accuracy", "unchanged_accuracy", "unseen_accuracy", "exact_maps")
# The horizons at which calibration is reported, with the metric's name.
CALIBRATIONS = {WHOLE_WALK: "calibration_error", 1: "calibration_error_1_view", 5: "calibration_error_5_views"}


class MapScores(Scores):
    """Arrays with a row per task, named `recognition` or `METRIC@HORIZON`. `bins` are calibration totals."""

    def per_task(self, name: str, horizon: int = WHOLE_WALK) -> np.ndarray | None:
        return self.arrays.get(name if name == "recognition" else f"{name}@{horizon}")

    def rates(self) -> dict[str, np.ndarray]:
        return {name: values for name in RATES if (values := self.per_task(name)) is not None}

    def metrics(self) -> dict[str, Metric]:
        return super().metrics() | {
            name: pooled_calibration(totals, "tasks")
            for horizon, name in CALIBRATIONS.items()
            if (totals := self.per_task("bins", horizon)) is not None
        }


def score(
    contestant: Contestant,
    trials: Sequence[Trial],
    horizons: Sequence[int] = tuple(CALIBRATIONS),
    paste: bool = False,
    label: str | None = None,
) -> MapScores:
    """Shows progress if given a `label`."""
    rows: dict[str, list[float | np.ndarray]] = defaultdict(list)
    with progress(label and f"scoring {label}", len(trials)) as report:
        for batch in _batches(trials):
            answers = contestant.answer(batch, horizons, paste)
            rows["recognition"] += map(share_right, answers.scores, (trial.labels for trial in batch))
            for horizon, maps in answers.maps.items():
                for task in _map_scores(batch, maps, horizon):
                    for name, value in task.items():
                        rows[f"{name}@{horizon}"].append(value)
            report(len(rows["recognition"]), "")
    return MapScores({name: np.array(values, np.float64) for name, values in rows.items()})


def _batches(trials: Sequence[Trial]) -> Iterator[list[Trial]]:
    for _, alike in groupby(trials, lambda trial: (trial.walks[0].layout.size, trial.views.shape[1])):
        while batch := list(islice(alike, TRIALS_PER_BATCH)):
            yield batch


def seen_and_unchanged(walks: list[Walk], views: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Both [walks, x, y]: the cells in the first `views[i]` views of walk i, and those unchanged since their last."""
    size, (item, patches, poses) = walks[0].layout.size, first_views(walks, views)
    latest = np.full((len(walks), size[0] * size[1] + 1), -1)
    number = np.arange(len(item)) - (views.cumsum() - views)[item]
    np.maximum.at(latest, (item[:, None], footprints(patches, poses, size)), number[:, None])
    seen_at, changed_at = latest[:, :-1].reshape(-1, *size), np.zeros((len(walks), *size), int)
    for n, walk in enumerate(walks):
        view, x, y = walk.changes[walk.changes[:, 0] < views[n], :3].T
        np.maximum.at(changed_at[n], (x, y), view)
    return seen_at >= 0, seen_at >= changed_at


def _map_scores(trials: Sequence[Trial], maps: Maps, horizon: int) -> list[dict[str, float | np.ndarray]]:
    walks = walks_of(trials)
    views = views_by(walks, horizon)
    truth = kinds_of(np.stack([walk.grid_at(count - 1) for walk, count in zip(walks, views, strict=True)]))
    ends = np.cumsum([len(trial.walks) for trial in trials])[:-1]
    by_task = (np.split(a, ends) for a in (maps.kinds == truth, *seen_and_unchanged(walks, views), maps.confidence))
    return [
        {
            "cell_accuracy": right.mean(),
            "seen_accuracy": right[seen].mean(),
            "unchanged_accuracy": right[unchanged].mean(),
            "unseen_accuracy": right[~seen].mean() if not seen.all() else np.nan,
            "exact_maps": right.all(axis=(1, 2)).mean(),
            "bins": bin_totals(confidence[~seen], right[~seen]),
        }
        for right, seen, unchanged, confidence in zip(*by_task, strict=True)
    ]
