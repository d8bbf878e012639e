"""The mapper: views and poses in, beliefs and maps out."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from envmap.config import check_count
from envmap.core.placement import Parts
from envmap.errors import EnvmapError, require
from envmap.grid.mapping.belief import Belief, read_belief
from envmap.grid.mapping.checks import checked_size, checked_views, whole_numbers
from envmap.grid.mapping.estimate import Estimate, estimate_of
from envmap.grid.mapping.fusion import absorb, combine
from envmap.grid.model.network import MapNetwork
from envmap.grid.model.runner import Runner, single_runner
from envmap.grid.sensors.record import SeenRecord
from envmap.storage import PathLike
from envmap.training.weights import fingerprint


class Mapper:
    """A trained learner with its decoder. Get one from `envmap.load`. It keeps no state between calls."""

    def __init__(self, network: MapNetwork) -> None:
        self._network, self._manifest = network, network.manifest
        self._learner, _ = network.live_parts()
        self._runners = {False: single_runner(network), True: Runner(network)}  # by whether a belief is a batch

    @property
    def size(self) -> tuple[int, int] | None:
        """The (width, height) of the grids that it maps, or None if it takes any."""
        return None if self._manifest.any_size else self._manifest.world.size

    @property
    def view_size(self) -> int | None:
        """The side of the views that it takes, or None if it takes any."""
        return None if self._manifest.any_size else self._manifest.world.view_size

    def __repr__(self) -> str:
        return f"Mapper({self._manifest.config.learner} for {self._manifest.purpose})"

    def prior(self, size: tuple[int, int] | None = None, *, batch: int | None = None) -> Belief:
        """The belief before any view, or a batch of them. A mapper for any size needs `size`, (width, height)."""
        (width, height), items = checked_size(size, self.size), 1 if batch is None else batch
        check_count("batch", items)
        state, record = self._learner.prior(items, width * height), SeenRecord.none(items, (width, height))
        return Belief(state, record, batch is not None, self._fingerprint)

    def update(self, belief: Belief, view: Any, pose: Any) -> Belief:
        """The belief after `view`, the symbolic `obs["image"]`, seen from `pose`, (x, y, direction)."""
        patches, poses = checked_views(view, pose, self._leading_axes(belief), belief._record.size, self.view_size)
        record, news = belief._record.after(patches, poses)
        state = absorb(self._runners[belief._batched], belief._state, patches, poses, news)
        return Belief(state, record, belief._batched, belief._mapper)

    def decode(self, belief: Belief, paste: bool = True) -> Estimate:
        """The likeliest kind of each cell. Seen cells are as last seen, unless `paste` is False."""
        cells = belief._record.cells if self._leading_axes(belief) else belief._record.cells[0]
        return estimate_of(self._probabilities(belief), self._network.palette, cells, paste)

    @torch.inference_mode()
    def merge(self, belief: Belief, other: Belief) -> Belief:
        """What two agents in one world know together. Where they disagree, `other` wins."""
        require(
            self._leading_axes(belief) == self._leading_axes(other),
            "These beliefs have different batch sizes. Merge two single beliefs, or two batches of one size.",
        )
        require(belief._record.size == other._record.size, "These beliefs' grids differ in size. Merge one world's.")
        state = combine(self._network, belief._state, belief._record, other._state, other._record)
        return Belief(state, belief._record.merged(other._record), belief._batched, belief._mapper)

    @torch.inference_mode()
    def score(self, belief: Belief, views: Any, poses: Any) -> np.ndarray:
        """A score [n] for each of n views. Among beliefs, the highest is the view's likeliest source.

        A batch of n beliefs takes one view each and gives [n], or m views each and gives [n, m].
        """
        batch, poses = self._leading_axes(belief), whole_numbers(poses, "pose")
        leading = (*batch, *poses.shape[len(batch) : -1][:1])
        patches, poses = checked_views(views, poses, leading, belief._record.size, self.view_size)
        if not len(poses):
            return np.zeros(leading, np.float32)
        items, inputs, scores = len(belief._record.cells), self._network.inputs.sized(belief._record.size), []
        for item, own in enumerate(np.split(np.arange(len(poses)), items)):
            state = belief._take(np.array([item]))._state
            scores.append(self._learner.score(state, inputs.views(patches[own], poses[own])))
        return torch.cat(scores).cpu().numpy().reshape(leading or 1)

    @torch.inference_mode()
    def reset(self, beliefs: Belief, done: Any) -> Belief:
        """The beliefs, back at the prior where the mask `done` is true."""
        leading = self._leading_axes(beliefs)
        mask = np.asarray(done.cpu() if isinstance(done, torch.Tensor) else done)
        require(
            mask.shape == leading and np.isin(mask, (0, 1)).all(),
            f"Expected a true or false for each belief, in shape {leading}. Pass the envs' done flags.",
        )
        keep, old = ~mask.astype(bool).reshape(-1, 1, 1), beliefs._record
        kept = self._network.inputs.tensor(keep)
        state = Parts(beliefs._state.local * kept, beliefs._state.global_ * kept[:, 0])
        record = SeenRecord(old.cells * keep, old.sights * keep[..., None])
        return Belief(state, record, beliefs._batched, beliefs._mapper)

    def load_belief(self, path: PathLike) -> Belief:
        """A belief that `Belief.save` wrote with this mapper."""
        return read_belief(Path(path), self._fingerprint, self.prior, self.view_size)

    def _probabilities(self, belief: Belief) -> np.ndarray:
        """[items, palette, cells]."""
        return self._runners[belief._batched].probabilities(belief._state, belief._record.size)

    @cached_property
    def _fingerprint(self) -> str:
        return fingerprint(self._network)

    def _leading_axes(self, belief: Belief) -> tuple[int, ...]:
        """Checks that the belief is this mapper's."""
        if not isinstance(belief, Belief):
            raise EnvmapError(f"Expected a belief, not {type(belief).__name__}. Start from mapper.prior().")
        require(belief._mapper == self._fingerprint, "This belief was made by another mapper. Use that one.")
        require(
            belief._state.global_.is_cpu == (self._network.inputs.device.type == "cpu"),
            "This belief is on another device. Move it with belief.save and mapper.load_belief.",
        )
        return (len(belief),) if belief._batched else ()
