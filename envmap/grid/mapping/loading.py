"""Opening trained runs."""

from pathlib import Path

from envmap import storage
from envmap.arguments import checked
from envmap.bundled import locate, shipped
from envmap.config import GENERAL_MAPPER
from envmap.core.devices import Device, resolve_device
from envmap.grid.mapping.mapper import Mapper, network_of
from envmap.grid.model.manifest import MapperManifest
from envmap.grid.model.network import MapNetwork
from envmap.grid.world.worlds import World
from envmap.learners.registry import LearnerName, stored_learner
from envmap.training.runs import finished_manifest, manifest_path
from envmap.training.weights import rebuilt, save_weights

ModelLike = storage.PathLike | Mapper
"""A shipped name, a run folder, or a loaded mapper."""


@checked
def load(model: storage.PathLike, device: Device = "auto", learner: LearnerName | None = None) -> Mapper:
    """Open a shipped mapper by name, or a run folder. The device `auto` is the CPU.

    A run of a learner from outside envmap opens only if `learner` names it again, as a class or as
    `my_package.module:MyLearner`: a folder alone never makes envmap import code.
    """
    # One small map at a time is no faster on a GPU, and CUDA cannot be used in the workers that vector envs fork.
    return Mapper(open_network(model, "cpu" if device == "auto" else device, learner))


def read_manifest(folder: Path) -> MapperManifest:
    """Of a finished run."""
    return storage.read_record(finished_manifest(folder, "mapper"), "mapper", MapperManifest)


def open_network(model: storage.PathLike, device: Device, learner: LearnerName | None = None) -> MapNetwork:
    """As `load`, but also for a learner that draws no map."""
    folder = locate("mapper", model)
    manifest = read_manifest(folder)
    learner_class = stored_learner(manifest.config.learner, learner, folder)
    where = resolve_device(device)
    network = rebuilt(lambda: MapNetwork(manifest, learner_class, where), folder)
    network.source = str(model)
    return network


def shipped_mapper_for(world: World) -> str:
    """The shipped POEM mapper that was made for this world, else the general one."""
    for name, folder in shipped("mapper").items():
        manifest = read_manifest(folder)
        if manifest.config.learner == "poem" and manifest.worlds == [world]:
            return name
    return GENERAL_MAPPER


def mapper_for(model: ModelLike, device: Device, learner: LearnerName | None = None) -> Mapper:
    """As `load`, but a mapper that is loaded already stands for itself."""
    return model if isinstance(model, Mapper) else load(model, device, learner)


def save_mapper(mapper: Mapper, folder: Path) -> None:
    """A copy that `load` opens. The manifest comes last, since it marks the copy as whole."""
    network = network_of(mapper)
    save_weights(network, folder)
    storage.write_record(manifest_path(folder, "mapper"), "mapper", network.manifest)
