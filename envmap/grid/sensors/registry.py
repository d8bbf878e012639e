"""Sensors by name."""

import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np

from envmap.core.seeding import rng_for
from envmap.errors import EnvmapError, check_names, first_line, require
from envmap.grid.sensors.base import Sensor
from envmap.grid.sensors.camera import GridCamera
from envmap.grid.sensors.first_person import CameraSensor
from envmap.grid.sensors.range import Range
from envmap.grid.sensors.truth import example_truth
from envmap.grid.sensors.views import Noisy, Pixels, Symbolic
from envmap.grid.sensors.windows import ClassWindow, PictureWindow
from envmap.grid.world.sight import is_view_size
from envmap.grid.world.spec import WorldFacts
from envmap.imports import class_name, find_class, is_object_name, object_name

SENSORS: dict[str, type[Sensor]] = {
    "symbolic": Symbolic,
    "pixels": Pixels,
    "noisy": Noisy,
    "camera": GridCamera,
    "range": Range,
}

RECORDED_SENSORS: dict[str, type[Sensor]] = {each.name: each for each in (ClassWindow, PictureWindow, CameraSensor)}

SensorLike = str | type[Sensor] | Sensor
"""A name, `my_package.module:MySensor`, the class, or a sensor."""


def sensor_name(sensor: SensorLike) -> str:
    """What files call it."""
    if isinstance(sensor, str):
        return sensor
    if type(sensor) in RECORDED_SENSORS.values():
        return class_name(type(sensor), RECORDED_SENSORS)
    return object_name(sensor) if isinstance(sensor, Sensor) else class_name(sensor, SENSORS)


def make_sensor(sensor: SensorLike, arguments: Mapping[str, Any]) -> Sensor:
    """The sensor of a name. It may import code, so a name from a file must go through `stored_sensor`."""
    if isinstance(sensor, Sensor):
        require(not arguments, "sensor_args go with a sensor's name or class. Give them when you make it.")
        return sensor
    found = RECORDED_SENSORS.get(str(sensor)) or find_class(sensor, Sensor, SENSORS)
    parameters = inspect.signature(found).parameters
    if not any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
        check_names(arguments, parameters, f"The sensor {sensor_name(sensor)}")
    try:
        return found(**arguments)
    except TypeError as error:
        raise EnvmapError(
            f"Cannot make the sensor {sensor_name(sensor)}: {first_line(error)}. Check --sensor-args."
        ) from error


def stored_sensor(name: str, arguments: Mapping[str, Any], given: SensorLike | None, source: object) -> Sensor:
    """The sensor that the file `source` names. One from outside envmap is made only if the user has `given` it."""
    if not (is_object_name(name) or ":" in name):
        return make_sensor(name, arguments)
    advice = "Pass it again as sensor=, in Python" if is_object_name(name) else f"If you trust it, add --sensor {name}"
    if given is None or sensor_name(given) in SENSORS:
        raise EnvmapError(f"{source} uses the sensor {name}, whose code envmap runs only when you name it. {advice}.")
    return given if isinstance(given, Sensor) else make_sensor(given, arguments)


def example_readings(sensor: Sensor, palette: np.ndarray, view_size: int) -> np.ndarray:
    """What it senses in made-up rooms of these kinds, checked against the contract."""
    truth = example_truth(palette, view_size)
    name = type(sensor).__name__
    raw = sensor.sense(truth, rng_for("example readings"))
    require(
        isinstance(raw, np.ndarray) and raw.ndim > 1 and len(raw) == len(truth.poses) and raw.dtype.kind in "biuf",
        f"{name}.sense must return a numpy array of numbers, with a reading for each pose along its first axis.",
    )
    footprint = np.asarray(sensor.footprint(raw))
    side = footprint.shape[-1]
    require(
        footprint.shape == (len(raw), side, side) and (is_view_size(side) or not sensor.needs_layers),
        f"{name}'s footprint must be [n, side, side] with an odd side of 3 or more, not {footprint.shape}. "
        "Define footprint().",
    )
    overrides_layers = type(sensor).layers is not Sensor.layers or not sensor.needs_layers
    require(
        sensor.for_layers(raw).shape[:3] == footprint.shape or (overrides_layers and not sensor.exact),
        f"{name}'s readings are not cell by cell, so it needs layers() of its own and cannot be exact.",
    )
    return raw


def sensor_of(facts: WorldFacts) -> Any:
    """The sensor of the readings that a world itself gives."""
    return make_sensor(facts.sensor, facts.sensor_args)
