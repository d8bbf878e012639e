"""Metrics: means with 95% intervals in the form that `--json` prints, calibration, and paired differences."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self, TypedDict

import numpy as np
from scipy.special import stdtrit

BINS = 10


class Metric(TypedDict):
    """A mean with its interval."""

    mean: float | None  # None where nothing could be counted
    ci95: float | None  # a half-width by Student's t; None from a single value
    n: int
    over: str  # what was counted


def half_width(values: np.ndarray) -> float | None:
    """Of the 95% interval of the mean of `values` [n], by Student's t; None for fewer than two."""
    if len(values) < 2:
        return None
    return float(stdtrit(len(values) - 1, 0.975) * values.std(ddof=1) / np.sqrt(len(values)))


def estimate_mean(values: Sequence[float] | np.ndarray, over: str) -> Metric:
    """NaN marks a value that does not exist, such as unseen accuracy where every cell was seen."""
    array = np.asarray(values, np.float64)
    array = array[~np.isnan(array)]
    return Metric(mean=float(array.mean()) if len(array) else None, ci95=half_width(array), n=len(array), over=over)


def jackknife(whole: float, left_out: np.ndarray, over: str) -> Metric:
    """For a statistic that is not a mean: its value on everything, and with each unit left out in turn."""
    spread = half_width(left_out)
    return Metric(mean=whole, ci95=None if spread is None else spread * (len(left_out) - 1), n=len(left_out), over=over)


def bin_totals(confidence: np.ndarray, right: np.ndarray) -> np.ndarray:
    """[3, bins]: per equal-width bin, the predictions, their total confidence, and how many were right."""
    bins = np.minimum((confidence * BINS).astype(int), BINS - 1)
    return np.stack([np.bincount(bins, weights, BINS) for weights in (None, confidence, right)])


def calibration_error(totals: np.ndarray) -> np.ndarray:
    """[..., 3, bins] -> [...]: the mean gap between confidence and accuracy, weighted by bin size."""
    count, confidence, right = np.moveaxis(totals, -2, 0)
    return np.abs(confidence - right).sum(axis=-1) / np.maximum(count.sum(axis=-1), 1)


def pooled_calibration(totals: np.ndarray, over: str) -> Metric:
    """Of [tasks, 3, bins]. Tasks are pooled, since one task's few cells would show noise as error."""
    pooled = totals.sum(axis=0)
    if not pooled[0].any():
        return estimate_mean([], over)
    return jackknife(float(calibration_error(pooled)), calibration_error(pooled - totals), over)


@dataclass(frozen=True)
class Scores:
    """Arrays with a row per task, so that two methods can be compared in pairs."""

    over: ClassVar[str] = "tasks"
    arrays: dict[str, np.ndarray]

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """The scores on all of these parts' tasks."""
        return cls({name: np.concatenate([part.arrays[name] for part in parts]) for name in parts[0].arrays})

    def rates(self) -> dict[str, np.ndarray]:
        """The arrays whose means are metrics, by the metric's name."""
        return self.arrays

    def metrics(self) -> dict[str, Metric]:
        """Each rate's mean over the tasks."""
        return {name: estimate_mean(values, self.over) for name, values in self.rates().items()}

    def minus(self, other: "Scores") -> dict[str, Metric]:
        """Paired differences in the rates that both have."""
        theirs = other.rates()
        return {
            name: estimate_mean(ours - theirs[name], self.over) for name, ours in self.rates().items() if name in theirs
        }


def share_right(scores: np.ndarray, labels: np.ndarray) -> float:
    """Of queries, given their `scores` [queries, ways]. Ties count as a fair draw; a NaN row as wrong."""
    # Equal beliefs may round differently in a batch, and rounding must not break their tie.
    best = np.isclose(scores, scores.max(axis=1, keepdims=True), rtol=1e-6, atol=0)
    return float(np.mean(best[np.arange(len(labels)), labels] / np.maximum(best.sum(axis=1), 1)))
