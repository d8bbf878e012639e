"""Means with 95% intervals, in the form that `--json` prints."""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np
from scipy.special import stdtrit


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


def mean_of(values: Sequence[float] | np.ndarray, over: str) -> Metric:
    """NaN marks a value that does not exist, such as unseen accuracy where every cell was seen."""
    array = np.asarray(values, np.float64)
    array = array[~np.isnan(array)]
    return Metric(mean=float(array.mean()) if len(array) else None, ci95=half_width(array), n=len(array), over=over)


def jackknife(whole: float, left_out: np.ndarray, over: str) -> Metric:
    """For a statistic that is not a mean: its value on everything, and with each unit left out in turn."""
    spread = half_width(left_out)
    return Metric(mean=whole, ci95=None if spread is None else spread * (len(left_out) - 1), n=len(left_out), over=over)
