"""The probes. Each adds to the logits of the pose alone, so features that say nothing leave its score as it is."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from operator import attrgetter

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, one_hot, pad

from envmap.config import ProbeConfig
from envmap.core.layers import mlp
from envmap.core.seeding import rng_for, seeded_generators
from envmap.grid.probing.moments import UNKNOWN, Drawn, Moments
from envmap.grid.world.cells import CODES
from envmap.grid.world.sight import Window
from envmap.grid.world.spec import WorldSpec
from envmap.progress import progress
from envmap.training.loop import Descent

MOMENTS_AT_ONCE = 1024
MOST_VALIDATED = 4096

Reader = Callable[[Moments, np.ndarray], Tensor]
"""A probe's inputs [rows, n] at these rows of the moments."""
MOST_CHANNELS = 8  # for each cell, from which a shared layer gives the palette's logits
ROUND_THE_AGENT = 2  # the window's side, in sides of the view


def pose_code(poses: Tensor, size: tuple[int, int]) -> Tensor:
    """[n, 3] -> [n, width + height + 4], one-hot."""
    return torch.cat([one_hot(poses[:, n], count) for n, count in enumerate((*size, 4))], dim=1).float()


def window_places(size: tuple[int, int], side: int) -> Tensor:
    """[2 * width - 1, 2 * height - 1, direction]: each offset's place in the agent's window, or one past the last."""
    places = np.full((2 * size[0] - 1, 2 * size[1] - 1, 4), side**2)
    for direction, (place, offset) in product(range(4), enumerate(np.ndindex(side, side))):
        x, y = Window.around(side).offsets[direction][offset] + np.subtract(size, 1)
        if 0 <= x < len(places) and 0 <= y < places.shape[1]:
            places[x, y, direction] = place
    return torch.from_numpy(places)


class Probe(nn.Module):
    """Draws twice, in the world's frame and in the agent's, and adds the two, since features may use either.

    Without `hidden` it is linear in its inputs. With it, an MLP reads them together with the pose.
    """

    places: Tensor
    cells: Tensor

    def __init__(self, inputs: int, hidden: int | None, size: tuple[int, int], view_size: int, palette: int) -> None:
        super().__init__()
        side = ROUND_THE_AGENT * view_size - 1
        self.size = size
        self.splits = [size[0] * size[1], side**2]
        self.body = nn.Sequential(mlp(inputs + sum(size) + 4, hidden, hidden), nn.SiLU()) if hidden else None
        channels = min(palette, MOST_CHANNELS)
        self.draw = nn.Linear(hidden or inputs, sum(self.splits) * channels)
        self.to_palette = nn.Linear(channels, palette, bias=False) if palette > channels else nn.Identity()
        for weights in self.draw.parameters():
            nn.init.zeros_(weights)
        self.register_buffer("places", window_places(size, side))
        self.register_buffer(
            "cells", torch.from_numpy(np.indices(size).reshape(2, 1, -1) + np.subtract(size, 1)[:, None, None])
        )

    def forward(self, inputs: Tensor, poses: Tensor) -> Tensor:
        """[n, inputs] and [n, 3] -> logits [n, cells, palette]."""
        if self.body:
            inputs = self.body(torch.cat([inputs, pose_code(poses, self.size)], dim=1))
        world, window = self.draw(inputs).unflatten(1, (sum(self.splits), -1)).split(self.splits, dim=1)
        x, y, direction = poses.T[:, :, None]
        places = self.places[self.cells[0] - x, self.cells[1] - y, direction]
        turned = pad(window, (0, 0, 0, 1)).gather(1, places[:, :, None].expand_as(world))
        return self.to_palette(world + turned)


@dataclass(frozen=True)
class Fitted:
    """A probe, with what it reads and what it adds to."""

    probe: Probe
    read: Reader
    palette: np.ndarray
    base: "Fitted | None"

    def logits(self, moments: Moments, rows: np.ndarray) -> Tensor:
        """[rows, cells, palette]."""
        added = self.probe(self.read(moments, rows), torch.from_numpy(moments.poses[rows]))
        if self.base is None:
            return added
        with torch.no_grad():
            base = self.base.logits(moments, rows)
        return added + base

    def loss(self, moments: Moments, rows: np.ndarray) -> Tensor:
        """The cross-entropy of the cells whose kinds the palette has."""
        position = np.full(len(CODES), -1)
        position[self.palette] = np.arange(len(self.palette))
        targets = torch.from_numpy(position[moments.truth[rows]])
        return cross_entropy(self.logits(moments, rows).transpose(1, 2).contiguous(), targets, ignore_index=-1)

    @torch.no_grad()
    def draw(self, moments: Moments) -> Drawn:
        parts = []
        for rows in np.array_split(np.arange(len(moments)), 1 + len(moments) // MOMENTS_AT_ONCE):
            chances = self.logits(moments, rows).transpose(1, 2).softmax(dim=1).numpy()
            parts.append(
                Drawn.from_chances(self.palette[chances.argmax(axis=1)], chances, self.palette, self.probe.size)
            )
        return Drawn(*map(np.concatenate, zip(*parts, strict=True)))


def fit_probes(train: Moments, valid: Moments, world: WorldSpec, config: ProbeConfig) -> dict[str, Fitted]:
    """`linear` and `mlp` on the features, `pose` on nothing more, and `view` on the latest view."""
    palette = np.flatnonzero(np.bincount(train.truth[train.ages != UNKNOWN])).astype(np.uint8)

    def fitted(name: str, reader: Reader, hidden: int | None, base: Fitted | None) -> Fitted:
        def read(moments: Moments, rows: np.ndarray) -> Tensor:
            return torch.cat([reader(moments, rows), torch.from_numpy(moments.bearings[rows])], dim=1)

        with seeded_generators(config.seed, "probe", name):
            probe = Probe(read(train, np.arange(1)).shape[1], hidden, world.size, world.view_size, len(palette))
            return _train(Fitted(probe, read, palette, base), train, valid, config, f"{name} probe")

    pose = fitted("pose", lambda moments, rows: torch.zeros(len(rows), 0), config.hidden, None)
    features = _standardise(train, attrgetter("features"))
    views = _one_hot_views(train.views) if train.views.dtype == np.uint8 else _standardise(train, attrgetter("views"))
    return {
        "linear": fitted("linear", features, None, pose),
        "mlp": fitted("mlp", features, config.hidden, pose),
        "pose": pose,
        "view": fitted("view", views, config.hidden, pose),
    }


def _standardise(train: Moments, pick: Callable[[Moments], np.ndarray]) -> Reader:
    """Scale the features, so that no score depends on their units. One that never varied in training is left out."""
    examples = pick(train)
    mean = examples.mean(axis=0, dtype=np.float64)
    spread = examples.std(axis=0, dtype=np.float64)
    scale = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)
    return lambda moments, rows: torch.from_numpy(((pick(moments)[rows] - mean) * scale).astype(np.float32))


def _one_hot_views(examples: np.ndarray) -> Reader:
    kinds = np.flatnonzero(np.bincount(examples.ravel()))
    position = np.zeros(len(CODES), np.int64)
    position[kinds] = np.arange(len(kinds))
    return lambda moments, rows: one_hot(torch.from_numpy(position[moments.views[rows]]), len(kinds)).flatten(1).float()


def _train(fitted: Fitted, train: Moments, valid: Moments, config: ProbeConfig, label: str) -> Fitted:
    """Fit a probe, and keep the weights that did best on validation layouts, which may be its first."""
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
