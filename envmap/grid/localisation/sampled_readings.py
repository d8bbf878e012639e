"""Fitting a reading that does not come cell by cell, to what the sensor would read in sampled maps."""

import numpy as np

from envmap.core.seeding import rng_for
from envmap.grid.localisation.predicted_maps import PredictedMaps
from envmap.grid.localisation.reading_models import Fit, ReadingModel
from envmap.grid.model.kernels.layers import F, exp, log
from envmap.grid.sensors.base import Sensor
from envmap.grid.sensors.truth import Truth
from envmap.grid.world.jit import vectorised
from envmap.grid.world.sight import Window, look

SAMPLED_MAPS = 4
NATS_PER_READING = 60.0  # a picture's many numbers are far from independent, and together count as so many
OUTLIERS = 0.05
POSES_AT_ONCE = 256


class SampledModel(ReadingModel):
    """A model that compares readings such as a camera's, number by number, with those in maps that could be true."""

    def __init__(self, sensor: Sensor, view_size: int, truth: Truth, examples: np.ndarray) -> None:
        self.sensor = sensor
        self.view_size = view_size
        self.examples = examples.reshape(1, len(examples), -1).astype(np.float32)
        again = sensor.sense(truth, rng_for("second readings")).reshape(self.examples.shape)
        # Twice the noise's variance, since a sampled reading is noisy too. 0.455 is the median of a squared Gaussian.
        self.variance = float(np.median(np.square(again - self.examples)) / 0.455 + 1e-3 * self.examples.var() + 1e-12)

    def fit(self, reading: np.ndarray, predicted: PredictedMaps, maps: np.ndarray, poses: np.ndarray) -> Fit:
        rng = rng_for("imagined")
        levels = rng.random((SAMPLED_MAPS, 1, 1, predicted.probabilities.shape[2]))  # the same for every map
        drawn = (predicted.probabilities.cumsum(axis=1)[:, :-1] < levels).sum(axis=2)
        grids = predicted.with_certain(predicted.palette[drawn]).swapaxes(0, 1).reshape(-1, *predicted.size)
        logs = np.empty(len(poses))
        for first in range(0, len(poses), POSES_AT_ONCE):
            some = slice(first, first + POSES_AT_ONCE)
            which = (SAMPLED_MAPS * maps[some, None] + np.arange(SAMPLED_MAPS)).ravel()
            sampled = self._sense(grids, which, poses[some].repeat(SAMPLED_MAPS, axis=0), rng)
            logs[some] = self._log_likelihood(reading, sampled.reshape(-1, SAMPLED_MAPS, reading.size))
        return Fit(logs - self._log_likelihood(reading, self.examples), np.zeros(len(poses), np.int64))

    def _sense(self, grids: np.ndarray, which: np.ndarray, poses: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        views = look(grids, which, poses, Window.ahead(self.view_size), see_through=False)
        return self.sensor.sense(Truth(views, poses, lambda: (grids, which)), rng)

    def _log_likelihood(self, reading: np.ndarray, sampled: np.ndarray) -> np.ndarray:
        """[poses, maps, numbers] -> [poses]."""
        numbers = np.ascontiguousarray(sampled, np.float32)
        return NATS_PER_READING * _mean_log_closeness(
            reading.ravel().astype(np.float32), numbers, F(0.5 / self.variance)
        )


@vectorised
def _mean_log_closeness(reading: np.ndarray, sampled: np.ndarray, sharpness: F) -> np.ndarray:
    """[poses]: the mean over numbers of log(OUTLIERS + the mean over maps of exp(-sharpness * gap^2))."""
    poses, maps, numbers = sampled.shape
    logs = np.empty(poses)
    for pose in range(poses):
        closeness = np.zeros(numbers, F)
        for each in range(maps):
            for n in range(numbers):
                gap = sampled[pose, each, n] - reading[n]
                closeness[n] += exp(-sharpness * gap * gap)
        total = F(0)
        for n in range(numbers):
            total += log(closeness[n] / F(maps) + F(OUTLIERS))
        logs[pose] = total / numbers
    return logs
