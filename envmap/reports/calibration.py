"""Expected calibration error, from counts that add up across tasks."""

import numpy as np

from envmap.reports.intervals import Metric, jackknife, mean_of

BINS = 10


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
        return mean_of([], over)
    return jackknife(float(calibration_error(pooled)), calibration_error(pooled - totals), over)
