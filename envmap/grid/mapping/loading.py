"""Opening trained runs."""

from contextlib import suppress
from pathlib import Path

from envmap import storage
from envmap.bundled import locate, shipped
from envmap.core.devices import Device, resolve_device
from envmap.errors import EnvmapError
from envmap.grid.mapping.compiled_runner import fastest_runner
from envmap.grid.mapping.runner import Runner
from envmap.grid.model.manifest import MapperManifest
from envmap.grid.model.network import MapNetwork
from envmap.grid.model.settler import Settler
from envmap.grid.sensors.registry import SensorLike, stored_sensor
from envmap.grid.world.spec import WorldSpec
from envmap.learners.registry import LearnerName, stored_learner
from envmap.training.runs import finished_manifest, manifest_path
from envmap.training.weights import rebuild, save_weights


def read_manifest(folder: Path) -> MapperManifest:
    """The manifest of a finished run."""
    return storage.read_record(finished_manifest(folder, "mapper"), "mapper", MapperManifest)


def open_network(
    model: storage.PathLike, device: Device, learner: LearnerName | None = None, sensor: SensorLike | None = None
) -> MapNetwork:
    """As it was trained, also for a learner that draws no map. `learner` and `sensor` are for those from outside."""
    folder = locate("mapper", model)
    manifest = read_manifest(folder)
    config = manifest.config
    learner_class = stored_learner(config.learner, learner, folder)
    trained_sensor = stored_sensor(config.sensor, config.sensor_args, sensor, folder)
    where = resolve_device(device)
    network = rebuild(lambda: MapNetwork(manifest, learner_class, where, trained_sensor, fresh=False), folder)
    network.source = str(model)
    network.settler = Settler.open(folder, len(network.palette), where)
    return network


def open_runner(model: storage.PathLike, device: Device = "cpu") -> Runner:
    """The runner of a mapper that needs none of the user's code."""
    return fastest_runner(open_network(model, device))


def shipped_mapper_for(world: WorldSpec) -> str | None:
    """The shipped POEM mapper that was made for this world's own readings, else one for any size that fits it."""
    manifests = {name: read_manifest(folder) for name, folder in shipped("mapper").items()}
    suited = [
        name for name, m in manifests.items() if (m.config.learner, m.config.sensor) == ("poem", world.facts.sensor)
    ]
    made_for_it = [name for name in suited if manifests[name].worlds == [world.spec]]
    for name in (*made_for_it, *(name for name in suited if manifests[name].architecture.any_size)):
        with suppress(EnvmapError):
            manifests[name].check_fits(world)
            return name
    return None


def save_mapper(network: MapNetwork, folder: Path) -> None:
    """A copy that `load` opens. The manifest comes last, since it marks the copy as whole."""
    save_weights(network, folder)
    storage.write_record(manifest_path(folder, "mapper"), "mapper", network.manifest)
