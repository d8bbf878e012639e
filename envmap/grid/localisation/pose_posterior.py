"""Where on a map a reading could have been taken."""

import numpy as np
from scipy.special import softmax

from envmap.core.seeding import rng_for
from envmap.grid.localisation.predicted_maps import PredictedMaps
from envmap.grid.localisation.reading_models import CodeModel, ReadingModel, TemplateModel
from envmap.grid.localisation.sampled_readings import SampledModel
from envmap.grid.sensors.base import Sensor
from envmap.grid.sensors.truth import example_truth


def reading_model(sensor: Sensor, palette: np.ndarray, view_size: int) -> ReadingModel:
    """The one that suits this sensor, in worlds of these kinds of cell."""
    if sensor.gives_codes:
        return CodeModel(sensor)
    truth = example_truth(palette, view_size)
    examples = sensor.sense(truth, rng_for("example readings"))
    if sensor.for_layers(examples).shape[:3] == np.shape(sensor.footprint(examples)):
        return TemplateModel(sensor, truth, examples)
    return SampledModel(sensor, view_size, truth, examples)


def pose_chances(model: ReadingModel, reading: np.ndarray, predicted: PredictedMaps, item: int) -> np.ndarray:
    """[x, y, 4], summing to 1: Bayes' rule, from an even prior over the poses where an agent can stand."""
    poses, standing = predicted.standing_poses(item)
    possible = standing > 0
    logs = np.full(len(poses), -np.inf)
    fit = model.fit(reading, predicted, np.full(possible.sum(), item), poses[possible])
    logs[possible] = fit.log_ratio + np.log(standing[possible])
    return softmax(logs if possible.any() else standing).reshape(*predicted.size, 4)
