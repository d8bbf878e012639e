"""A mapper's settler, which draws its whole maps. It is a run of its own, so that beliefs do not depend on it."""

from dataclasses import dataclass
from pathlib import Path

import torch

from envmap import storage
from envmap.config import SettlerConfig
from envmap.core.seeding import borrowed_generators, seed_torch
from envmap.grid.model.settler_net import SettlerNet
from envmap.training.runs import SETTLER, is_finished, manifest_path
from envmap.training.weights import rebuilt


@dataclass(frozen=True)
class SettlerManifest:
    """With its mapper's, all that is needed to rebuild it and to repeat its training."""

    config: SettlerConfig
    start_from: str | None = None  # the mapper whose settler's weights it started with


@dataclass(frozen=True)
class Settler:
    """Not a module, since its weights are no part of the mapper's."""

    manifest: SettlerManifest
    net: SettlerNet

    @staticmethod
    def new(manifest: SettlerManifest, palette: int, seed: int) -> "Settler":
        """Untrained, on the CPU."""
        with borrowed_generators():
            seed_torch(torch.device("cpu"), seed, "settler")
            return Settler(manifest, SettlerNet(palette, manifest.config))

    @staticmethod
    def of_mapper(folder: Path, palette: int, device: torch.device) -> "Settler | None":
        """None unless the mapper in `folder` has a finished one."""
        own = folder / SETTLER
        if not is_finished(own, "settler"):
            return None
        manifest = storage.read_record(manifest_path(own, "settler"), "settler", SettlerManifest)
        return Settler(manifest, rebuilt(lambda: Settler.new(manifest, palette, 0).net, own).to(device))
