"""Opening trained runs."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from envmap import storage
from envmap.bundled import locate, shipped
from envmap.config import DEFAULT_ENV, GENERAL_MAPPER
from envmap.core.devices import resolve_device
from envmap.grid.mapping.mapper import Mapper
from envmap.grid.model.network import MapNetwork, MapperManifest
from envmap.grid.world.worlds import World, register
from envmap.learners.registry import LearnerName, stored_learner
from envmap.training.runs import finished_manifest
from envmap.training.weights import rebuilt


def load(model: storage.PathLike, device: str | torch.device = "auto", learner: LearnerName | None = None) -> Mapper:
    """Open a shipped mapper by name, or a run folder.

    A run of a learner from outside envmap opens only if `learner` names it again, as a class or as
    `my_package.module:MyLearner`: a folder alone never makes envmap import code.
    """
    return Mapper(open_network(model, device, learner))


def read_manifest(folder: Path) -> MapperManifest:
    return storage.read_record(finished_manifest(folder, "mapper"), "mapper", MapperManifest)


def open_network(model: storage.PathLike, device: str | torch.device, learner: LearnerName | None = None) -> MapNetwork:
    folder = locate("mapper", model)
    manifest = read_manifest(folder)
    learner_class, where = stored_learner(manifest.config.learner, learner, folder), resolve_device(device)
    return rebuilt(lambda: MapNetwork(manifest, learner_class, where), folder)


def choose_world(env: str | None, env_args: Mapping[str, Any] | None, own: World | None = None) -> World:
    """The world that the user named, else the model's own, else the default."""
    register(env or "")
    if own is not None and env in (None, own.env_id):
        return World.named(own.env_id, own.env_args | dict(env_args or {}))
    return World.named(env or DEFAULT_ENV, env_args)


def shipped_mapper_for(world: World) -> str:
    """The shipped POEM mapper that was made for this world, else the general one."""
    for name, folder in shipped("mapper").items():
        manifest = read_manifest(folder)
        if manifest.config.learner == "poem" and manifest.worlds == [world]:
            return name
    return GENERAL_MAPPER
