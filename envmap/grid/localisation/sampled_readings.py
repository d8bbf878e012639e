"""Fitting a reading that does not come cell by cell, by imagining what the sensor would read."""

import numpy as np

from envmap.core.seeding import rng_for
from envmap.grid.localisation.predicted_maps import Charts
from envmap.grid.localisation.reading_models import Fit, ReadingModel
from envmap.grid.sensors.base import Sensor
from envmap.grid.sensors.truth import Truth
from envmap.grid.world.sight import Window, look

IMAGINED_MAPS = 4
IMAGINED_NATS = 60.0  # a picture's many numbers are far from independent, and together count as so many
OUTLIERS = 0.05
POSES_AT_ONCE = 256


class ImaginingModel(ReadingModel):
    """For readings such as a camera's, which it compares number by number with those in maps that could be true."""

    def __init__(self, sensor: Sensor, view_size: int, truth: Truth, examples: np.ndarray) -> None:
        self.sensor = sensor
        self.view_size = view_size
        self.examples = examples.reshape(1, len(examples), -1).astype(np.float32)
        again = sensor.sense(truth, rng_for("second readings")).reshape(self.examples.shape)
        # Twice the noise's variance, since an imagined reading is noisy too. 0.455 is the median of a squared Gaussian.
        self.variance = float(np.median(np.square(again - self.examples)) / 0.455 + 1e-3 * self.examples.var() + 1e-12)

    def fit(self, reading: np.ndarray, charts: Charts, maps: np.ndarray, poses: np.ndarray) -> Fit:
        rng = rng_for("imagined")
        levels = rng.random((IMAGINED_MAPS, 1, 1, charts.probabilities.shape[2]))  # the same for every map
        drawn = (charts.probabilities.cumsum(axis=1)[:, :-1] < levels).sum(axis=2)
        grids = charts.with_certain(charts.palette[drawn]).swapaxes(0, 1).reshape(-1, *charts.size)
        logs = np.empty(len(poses))
        for first in range(0, len(poses), POSES_AT_ONCE):
            some = slice(first, first + POSES_AT_ONCE)
            which = (IMAGINED_MAPS * maps[some, None] + np.arange(IMAGINED_MAPS)).ravel()
            imagined = self._sense(grids, which, poses[some].repeat(IMAGINED_MAPS, axis=0), rng)
            logs[some] = self._log_likelihood(reading, imagined.reshape(-1, IMAGINED_MAPS, reading.size))
        return Fit(logs - self._log_likelihood(reading, self.examples), np.zeros(len(poses), np.int64))

    def _sense(self, grids: np.ndarray, which: np.ndarray, poses: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        views = look(grids, which, poses, Window.ahead(self.view_size), see_through=False)
        return self.sensor.sense(Truth(views, poses, lambda: (grids, which)), rng)

    def _log_likelihood(self, reading: np.ndarray, imagined: np.ndarray) -> np.ndarray:
        """[poses, maps, numbers] -> [poses]."""
        closeness = np.exp(np.square(imagined - reading.ravel().astype(np.float32)) * np.float32(-0.5 / self.variance))
        return IMAGINED_NATS * np.log(closeness.mean(axis=1) + np.float32(OUTLIERS)).mean(axis=1)
