"""Opening the model that a user names or passes."""

from typing import NamedTuple

from envmap import storage
from envmap.arguments import JsonArgs, checked, parse_json_args
from envmap.core.devices import Device
from envmap.grid.api.mapper import Mapper, unwrap_mapper
from envmap.grid.mapping.compiled_runner import fastest_runner
from envmap.grid.mapping.loading import open_network
from envmap.grid.mapping.runner import Runner
from envmap.grid.model.network import MapNetwork
from envmap.grid.sensors.base import Sensor
from envmap.grid.sensors.registry import SensorLike, make_sensor, sensor_name
from envmap.learners.registry import LearnerName

ModelLike = storage.PathLike | Mapper
"""A shipped name, a run folder, or a loaded mapper."""


class Supplied(NamedTuple):
    """What the user gives beside a model, as `load` describes."""

    learner: LearnerName | None = None
    sensor: SensorLike | None = None
    sensor_args: JsonArgs = None


@checked
def load(
    model: storage.PathLike,
    device: Device = "auto",
    learner: LearnerName | None = None,
    *,
    sensor: SensorLike | None = None,
    sensor_args: JsonArgs = None,
) -> Mapper:
    """Open a shipped mapper by name, or a run folder. The device `auto` is the CPU.

    A run of a learner or a sensor from outside envmap opens only if that is given again: a folder alone never makes
    envmap import code. Another `sensor`, or other `sensor_args`, give it readings that it was not trained on.
    """
    return Mapper(runner_for(model, device, Supplied(learner, sensor, sensor_args)).network)


def network_for(model: ModelLike, device: Device, supplied: Supplied) -> MapNetwork:
    """The model's network, fed by the sensor that the user asked for, or else by its own."""
    learner, sensor, sensor_args = supplied
    network = (
        unwrap_mapper(model).network if isinstance(model, Mapper) else open_network(model, device, learner, sensor)
    )
    config = network.manifest.config
    arguments = parse_json_args(sensor_args, "--sensor-args")
    if sensor is not None and (isinstance(sensor, Sensor) or sensor_name(sensor) != config.sensor):
        return network.reading_with(make_sensor(sensor, arguments))
    if arguments:
        return network.reading_with(make_sensor(type(network.inputs.sensor), config.sensor_args | arguments))
    return network


def runner_for(model: ModelLike, device: Device, supplied: Supplied = Supplied()) -> Runner:  # noqa: B008
    """The mapper's runner, for a job that maps live."""
    # One small map at a time is no faster on a GPU, and CUDA cannot be used in the workers that vector envs fork.
    return fastest_runner(network_for(model, "cpu" if device == "auto" else device, supplied))
