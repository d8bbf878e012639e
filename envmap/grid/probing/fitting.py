"""Training the probes, and drawing maps with them."""

import copy
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, one_hot

from envmap.config import ProbeConfig
from envmap.core.seeding import borrowed_generators, rng_for, seed_torch
from envmap.grid.probing.networks import Probe
from envmap.grid.probing.samples import Moments
from envmap.grid.world.cells import CODES
from envmap.grid.world.worlds import World
from envmap.progress import progress
from envmap.training.descent import Descent

MOMENTS_AT_ONCE = 1024
MOST_VALIDATED = 4096

Reader = Callable[[Moments, np.ndarray], Tensor]
"""A probe's inputs [rows, n] at these rows of the moments."""


@dataclass(frozen=True)
class Fitted:
    """A probe, with what it reads and what it adds to."""

    probe: Probe
    read: Reader
    palette: np.ndarray
    base: "Fitted | None"

    def logits(self, moments: Moments, rows: np.ndarray) -> Tensor:
        """[rows, cells, palette]."""
        own = self.probe(self.read(moments, rows), torch.from_numpy(moments.poses[rows]))
        if self.base is None:
            return own
        with torch.no_grad():
            base = self.base.logits(moments, rows)
        return own + base

    def loss(self, moments: Moments, rows: np.ndarray) -> Tensor:
        """The cross-entropy of the cells whose kinds the palette has."""
        position = np.full(len(CODES), -1)
        position[self.palette] = np.arange(len(self.palette))
        targets = torch.from_numpy(position[moments.truth[rows]])
        return cross_entropy(self.logits(moments, rows).transpose(1, 2).contiguous(), targets, ignore_index=-1)

    @torch.no_grad()
    def draw(self, moments: Moments) -> np.ndarray:
        """The likeliest kinds [moments, cells]."""
        batches = np.array_split(np.arange(len(moments)), 1 + len(moments) // MOMENTS_AT_ONCE)
        return self.palette[torch.cat([self.logits(moments, rows).argmax(dim=2) for rows in batches]).numpy()]


def fit_probes(train: Moments, valid: Moments, world: World, config: ProbeConfig) -> dict[str, Fitted]:
    """`linear` and `mlp` on the features, `pose` on nothing more, and `view` on the latest view."""
    palette = np.flatnonzero(np.bincount(train.truth.ravel())).astype(np.uint8)

    def fitted(name: str, read: Reader, hidden: int | None, base: Fitted | None) -> Fitted:
        with borrowed_generators():
            seed_torch(torch.device("cpu"), config.seed, "probe", name)
            probe = Probe(read(train, np.arange(1)).shape[1], hidden, world.size, world.view_size, len(palette))
            return _trained(Fitted(probe, read, palette, base), train, valid, config, f"{name} probe")

    pose = fitted("pose", lambda moments, rows: torch.zeros(len(rows), 0), config.hidden, None)
    features = _standardised(train.features)
    return {
        "linear": fitted("linear", features, None, pose),
        "mlp": fitted("mlp", features, config.hidden, pose),
        "pose": pose,
        "view": fitted("view", _one_hot_views(train.views), config.hidden, pose),
    }


def _standardised(examples: np.ndarray) -> Reader:
    """So that no score depends on the features' units. One that never varied in training is left out."""
    mean = examples.mean(axis=0, dtype=np.float64)
    spread = examples.std(axis=0, dtype=np.float64)
    scale = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)
    return lambda moments, rows: torch.from_numpy(((moments.features[rows] - mean) * scale).astype(np.float32))


def _one_hot_views(examples: np.ndarray) -> Reader:
    kinds = np.flatnonzero(np.bincount(examples.ravel()))
    position = np.zeros(len(CODES), np.int64)
    position[kinds] = np.arange(len(kinds))
    return lambda moments, rows: one_hot(torch.from_numpy(position[moments.views[rows]]), len(kinds)).flatten(1).float()


def _trained(fitted: Fitted, train: Moments, valid: Moments, config: ProbeConfig, label: str) -> Fitted:
    """With the weights that did best on validation layouts, which may be its first."""
    schedule = config.schedule
    checked = rng_for(config.seed, "validation").permutation(len(valid))[:MOST_VALIDATED]

    def objective(step: int) -> dict[str, Tensor]:
        return {
            "map": fitted.loss(train, rng_for(config.seed, "moments", step).integers(len(train), size=config.batch))
        }

    @torch.no_grad()
    def checkpoint() -> tuple[float, dict[str, Tensor]]:
        return fitted.loss(valid, checked).item(), copy.deepcopy(fitted.probe.state_dict())

    descent = Descent(fitted.probe, objective, schedule, config.seed)
    best = checkpoint()
    with progress(label, schedule.steps) as report:
        for step in range(schedule.steps):
            descent.take(step)
            if (schedule.steps - step - 1) % -(-schedule.steps // schedule.validations) == 0:
                best = min(best, checkpoint(), key=lambda each: each[0])
                report(step + 1, "")
    fitted.probe.load_state_dict(best[1])
    return fitted
