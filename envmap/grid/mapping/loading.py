"""Opening trained runs."""

from pathlib import Path
from typing import NamedTuple

from envmap import storage
from envmap.arguments import JsonArgs, checked, parse_json_args
from envmap.bundled import locate, shipped
from envmap.config import DEFAULT_SENSOR, GENERAL_MAPPER
from envmap.core.devices import Device, resolve_device
from envmap.grid.mapping.mapper import Mapper, network_of
from envmap.grid.model.manifest import MapperManifest
from envmap.grid.model.network import MapNetwork
from envmap.grid.model.settler import Settler
from envmap.grid.sensors.base import Sensor
from envmap.grid.sensors.registry import SensorLike, make_sensor, sensor_name, stored_sensor
from envmap.grid.world.worlds import World
from envmap.learners.registry import LearnerName, stored_learner
from envmap.training.runs import finished_manifest, manifest_path
from envmap.training.weights import rebuilt, save_weights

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
    return mapper_for(model, device, Supplied(learner, sensor, sensor_args))


def read_manifest(folder: Path) -> MapperManifest:
    """Of a finished run."""
    return storage.read_record(finished_manifest(folder, "mapper"), "mapper", MapperManifest)


def open_network(
    model: storage.PathLike, device: Device, learner: LearnerName | None = None, sensor: SensorLike | None = None
) -> MapNetwork:
    """As it was trained, also for a learner that draws no map. `learner` and `sensor` are for those from outside."""
    folder = locate("mapper", model)
    manifest = read_manifest(folder)
    config = manifest.config
    learner_class = stored_learner(config.learner, learner, folder)
    own_sensor = stored_sensor(config.sensor, config.sensor_args, sensor, folder)
    where = resolve_device(device)
    network = rebuilt(lambda: MapNetwork(manifest, learner_class, where, own_sensor), folder)
    network.source = str(model)
    network.settler = Settler.of_mapper(folder, len(network.palette), where)
    return network


def network_for(model: ModelLike, device: Device, supplied: Supplied) -> MapNetwork:
    """The model's network, fed by the sensor that the user asked for, or else by its own."""
    learner, sensor, sensor_args = supplied
    network = network_of(model) if isinstance(model, Mapper) else open_network(model, device, learner, sensor)
    config = network.manifest.config
    arguments = parse_json_args(sensor_args, "--sensor-args")
    if sensor is not None and (isinstance(sensor, Sensor) or sensor_name(sensor) != config.sensor):
        return network.reading_with(make_sensor(sensor, arguments))
    if arguments:
        return network.reading_with(make_sensor(type(network.inputs.sensor), config.sensor_args | arguments))
    return network


def shipped_mapper_for(world: World) -> str:
    """The shipped POEM mapper that was made for this world's symbolic views, else the general one."""
    for name, folder in shipped("mapper").items():
        manifest = read_manifest(folder)
        if (manifest.config.learner, manifest.config.sensor) == ("poem", DEFAULT_SENSOR) and manifest.worlds == [world]:
            return name
    return GENERAL_MAPPER


def mapper_for(model: ModelLike, device: Device, supplied: Supplied) -> Mapper:
    """As `load`, but it also takes a mapper that is loaded already."""
    # One small map at a time is no faster on a GPU, and CUDA cannot be used in the workers that vector envs fork.
    network = network_for(model, "cpu" if device == "auto" else device, supplied)
    return model if isinstance(model, Mapper) and network is network_of(model) else Mapper(network)


def save_mapper(mapper: Mapper, folder: Path) -> None:
    """A copy that `load` opens. The manifest comes last, since it marks the copy as whole."""
    network = network_of(mapper)
    save_weights(network, folder)
    storage.write_record(manifest_path(folder, "mapper"), "mapper", network.manifest)
