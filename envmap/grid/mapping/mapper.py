"""The mapper: readings and poses in, beliefs and maps out."""

import warnings
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from envmap.arguments import checked
from envmap.config import MOST_BELIEF_CELLS, MOST_SAMPLED_CELLS, check_count
from envmap.core.seeding import rng_for
from envmap.errors import EnvmapError, refusing_what_the_system_does, require
from envmap.grid.mapping import fusion
from envmap.grid.mapping.belief import Belief, BeliefContents, contents_of, read_belief
from envmap.grid.mapping.charts import Charts
from envmap.grid.mapping.checks import (
    as_array,
    checked_actions,
    checked_readings,
    checked_size,
    checked_views,
    whole_numbers,
)
from envmap.grid.mapping.conflicts import plain_conflicts
from envmap.grid.mapping.estimate import Estimate, estimate_of, unfolded
from envmap.grid.mapping.fitting import ReadingModel
from envmap.grid.mapping.folding import folded
from envmap.grid.mapping.fusion import Knowledge
from envmap.grid.mapping.locating import pose_chances, reading_model
from envmap.grid.mapping.whole_maps import likeliest_maps, sampled_maps
from envmap.grid.model.compiled import fastest_runner
from envmap.grid.model.network import MapNetwork
from envmap.grid.model.runner import Runner
from envmap.grid.sensors.base import Sensor
from envmap.grid.world.cells import CODES
from envmap.storage import PathLike
from envmap.training.weights import fingerprint


class Mapper:
    """A trained learner with its decoder. Get one from `envmap.load`. It keeps no state between calls."""

    def __init__(self, network: MapNetwork) -> None:
        self._network = network
        self._runner = fastest_runner(network)

    @property
    def size(self) -> tuple[int, int] | None:
        """The (width, height) of the grids that it maps, or None if it takes any."""
        return None if self._network.architecture.any_size else self._network.manifest.world.size

    @property
    def view_size(self) -> int | None:
        """The `agent_view_size` of the envs that it maps, or None if it takes any."""
        return self._network.manifest.view_size

    @property
    def sensor(self) -> Sensor:
        """The sensor whose readings it takes."""
        return self._network.sensor

    def __repr__(self) -> str:
        manifest = self._network.manifest
        return f"Mapper({manifest.config.learner} for {manifest.purpose})"

    def prior(self, size: tuple[int, int] | None = None, *, batch: int | None = None) -> Belief:
        """The belief before any view, or a batch of them. A mapper for any size needs `size`, (width, height)."""
        size = checked_size(size, self.size)
        items = 1 if batch is None else batch
        check_count("batch", items, most=MOST_BELIEF_CELLS // (size[0] * size[1]))
        with refusing_what_the_system_does():
            return self._belief(Knowledge.prior(self._network, int(items), size), batch is not None)

    def update(self, belief: Belief, view: Any, pose: Any, action: Any = None) -> Belief:
        """The belief after `view`, a reading of its sensor such as `obs["image"]`, at `pose`, (x, y, direction).

        `action` is the one that led to the view. Only a learner that `uses_actions` reads it.
        """
        known, batch = self._open(belief)
        readings = checked_readings(self._network, view, pose, batch, known.record.size)
        if action is not None and self._network.inputs.with_actions:
            readings = replace(readings, actions=checked_actions(action, batch))
        return self._belief(fusion.updated(self._runner, known, readings), batch)

    def decode(self, belief: Belief, paste: bool = True) -> Estimate:
        """The likeliest kind of each cell. Exact symbolic views are pasted over it, unless `paste` is False."""
        known, batch = self._open(belief)
        small = folded(self._runner, known)
        state, record = small.known if small else known
        probabilities = self._runner.probabilities(state, record.size)
        estimate = estimate_of(probabilities, self._network.palette, record, paste, bool(batch))
        return unfolded(estimate, small.cell_of) if small else estimate

    def likeliest(self, belief: Belief) -> np.ndarray:
        """The likeliest whole map, uint8 [x, y, 3]. Its cells fit together, where `decode` judges each on its own."""
        known, batch = self._open(belief)
        self._warn_without_a_settler()
        return CODES[likeliest_maps(self._network, known)].reshape(*batch, *known.record.size, 3)

    def sample(self, belief: Belief, n: int = 1, seed: int = 0) -> np.ndarray:
        """Whole maps that could be true, uint8 [n, x, y, 3]. A batch of beliefs gives n for each."""
        known, batch = self._open(belief)
        check_count("n", n, least=0, most=max(1, MOST_SAMPLED_CELLS // known.record.cells.size))
        check_count("seed", seed, least=0, most=2**64 - 1)
        self._warn_without_a_settler()
        maps = sampled_maps(self._network, known, np.arange(known.items).repeat(n), rng_for(seed, "samples"))
        return CODES[maps].reshape(*batch, n, *known.record.size, 3)

    def _warn_without_a_settler(self) -> None:
        if self._network.settler is None:
            warnings.warn(
                "This mapper has no settler, so each cell is drawn on its own. "
                f"To train one: envmap train --out {self._network.source} --resume --settler-steps 500",
                stacklevel=3,
            )

    @torch.inference_mode()
    def merge(self, belief: Belief, other: Belief) -> Belief:
        """What two agents in one world know together. Where they disagree, `other` wins."""
        ours, batch = self._open(belief)
        theirs, their_batch = self._open(other)
        require(
            batch == their_batch,
            "These beliefs have different batch sizes. Merge two single beliefs, or two batches of one size.",
        )
        require(ours.record.size == theirs.record.size, "These beliefs' grids differ in size. Merge one world's.")
        merged = fusion.merged(self._network, ours, theirs)
        if conflicts := plain_conflicts(self._runner, ours, theirs):
            warnings.warn(
                f"These beliefs seem to be of different worlds: in {conflicts} cell{'s' * (conflicts > 1)} one saw a "
                "wall and the other none. The merged belief is surer than it should be. Check their resets and poses.",
                stacklevel=3,
            )
        return self._belief(merged, batch)

    @torch.inference_mode()
    def score(self, belief: Belief, views: Any, poses: Any) -> np.ndarray:
        """A score [n] for each of n views. Among beliefs, the highest is the view's likeliest source.

        A batch of n beliefs takes one view each and gives [n], or m views each and gives [n, m].
        """
        known, batch = self._open(belief)
        poses = whole_numbers(poses, "pose")
        leading = (*batch, *poses.shape[len(batch) : -1][:1])
        readings = checked_readings(self._network, views, poses, leading, known.record.size)
        if not len(readings):
            return np.zeros(leading, np.float32)
        learner, _ = self._network.live_parts()
        inputs = self._network.inputs.sized(known.record.size)
        scores = [
            learner.score(known.take(np.array([item])).state, inputs.views(readings[own]))
            for item, own in enumerate(np.split(np.arange(len(readings)), known.items))
        ]
        return torch.cat(scores).cpu().numpy().reshape(leading or 1)

    def locate(self, belief: Belief, view: Any) -> np.ndarray:
        """The chance [x, y, direction] that `view` was taken at each pose of this map. A batch takes a view each."""
        known, batch = self._open(belief)
        views = checked_views(self._network, view, batch)
        charts = Charts.of(self._network, known, self._runner.probabilities(known.state, known.record.size))
        chances = [pose_chances(self._reading_model, own, charts, item) for item, own in enumerate(views)]
        return np.reshape(chances, (*batch, *charts.size, 4))

    @torch.inference_mode()
    def reset(self, beliefs: Belief, done: Any) -> Belief:
        """The beliefs, back at the prior where the mask `done` is true."""
        known, batch = self._open(beliefs)
        mask = as_array(done, "mask")
        require(
            mask.shape == batch and np.isin(mask, (0, 1)).all(),
            f"Expected a true or false for each belief, in shape {batch}. Pass the envs' done flags.",
        )
        copied = known.take(np.arange(known.items))
        copied.forget(np.flatnonzero(mask))
        return self._belief(copied, batch)

    @checked
    def load_belief(self, path: PathLike) -> Belief:
        """A belief that `Belief.save` wrote with this mapper, or with an earlier release of a shipped one."""
        network = self._network
        window = self.view_size and network.inputs.window if network.inputs.window % 2 else None
        known, batched, maker = read_belief(
            Path(path), self._fingerprint, network.manifest.replaces, self.prior, window
        )
        return self._belief(known if maker == self._fingerprint else fusion.redrawn(network, known.record), batched)

    @cached_property
    def _reading_model(self) -> ReadingModel:
        return reading_model(self.sensor, self._network.palette, self._network.manifest.world.view_size)

    @cached_property
    def _fingerprint(self) -> str:
        return fingerprint(self._network)

    def _belief(self, known: Knowledge, batched: object) -> Belief:
        return Belief(BeliefContents(known, bool(batched), self._fingerprint))

    def _open(self, belief: Belief) -> tuple[Knowledge, tuple[int, ...]]:
        """What one of this mapper's beliefs knows, and the leading axes that its views and maps have."""
        if not isinstance(belief, Belief):
            raise EnvmapError(f"Expected a belief, not {type(belief).__name__}. Start from mapper.prior().")
        known, batched, mapper = contents_of(belief)
        require(mapper == self._fingerprint, "This belief was made by another mapper. Use that one.")
        require(
            known.state.global_.is_cpu == (self._network.inputs.device.type == "cpu"),
            "This belief is on another device. Move it with belief.save and mapper.load_belief.",
        )
        return known, (known.items,) if batched else ()


def runner_of(mapper: Mapper) -> Runner:
    """A function and not a property, so that it is no part of the public class."""
    return mapper._runner  # noqa: SLF001


def network_of(mapper: Mapper) -> MapNetwork:
    """For envmap's own code, as `runner_of`."""
    return runner_of(mapper).network


def reading_model_of(mapper: Mapper) -> ReadingModel:
    """For envmap's own code, as `runner_of`."""
    return mapper._reading_model  # noqa: SLF001


def knowledge_of(mapper: Mapper, belief: Belief) -> Knowledge:
    """Of a single belief, which must be this mapper's."""
    known, batch = mapper._open(belief)  # noqa: SLF001
    require(not batch, "This takes a single belief, not a batch. Pass beliefs[i].")
    return known


def belief_of(mapper: Mapper, known: Knowledge) -> Belief:
    """The single belief that holds `known`."""
    return mapper._belief(known, batched=False)  # noqa: SLF001


def is_same_mapper(mapper: Mapper, other: Mapper) -> bool:
    """Whether each takes the other's beliefs."""
    return mapper._fingerprint == other._fingerprint  # noqa: SLF001
