"""The mapper: readings and poses in, beliefs and maps out."""

import math
import warnings
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from envmap import storage
from envmap.arguments import checked
from envmap.config import MOST_BELIEF_CELLS, MOST_SAMPLED_CELLS, check_count
from envmap.core.arrays import as_array
from envmap.core.seeding import rng_for
from envmap.errors import refusing_system_errors, require
from envmap.grid.api.belief import Belief, unwrap_belief
from envmap.grid.api.checks import parse_actions, parse_readings, parse_size, parse_views
from envmap.grid.api.estimate import Estimate, to_estimate
from envmap.grid.localisation.pose_posterior import pose_chances, reading_model
from envmap.grid.localisation.predicted_maps import PredictedMaps
from envmap.grid.localisation.reading_models import ReadingModel
from envmap.grid.mapping import fusion
from envmap.grid.mapping.compiled_runner import fastest_runner
from envmap.grid.mapping.fusion import plain_conflicts
from envmap.grid.mapping.knowledge import FIRST_BOX, Knowledge, parse_knowledge
from envmap.grid.mapping.runner import Runner
from envmap.grid.mapping.whole_maps import likeliest_maps, sampled_maps
from envmap.grid.model.network import MapNetwork
from envmap.grid.sensors.base import Sensor
from envmap.storage import PathLike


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

    @property
    def classes(self) -> tuple[str, ...]:
        """The names of the numbers in `Estimate.classes`: its `World`'s classes, or MiniGrid's types."""
        return self._network.legend.names

    def __repr__(self) -> str:
        manifest = self._network.manifest
        return f"Mapper({manifest.config.learner} for {manifest.purpose})"

    def prior(self, size: tuple[int, int] | None = None, *, batch: int | None = None) -> Belief:
        """The belief before any view, or a batch of them. A mapper for any size takes `size`, (width, height).

        In a `World` that may be left out. The map then grows in every direction, and poses may be negative.
        """
        size = None if size is None and self._network.needs_no_frame else parse_size(size, self.size)
        items = 1 if batch is None else batch
        check_count("batch", items, most=MOST_BELIEF_CELLS // math.prod(size or FIRST_BOX.size))
        with refusing_system_errors():
            return self._belief(Knowledge.prior(self._network, int(items), size), batch is not None)

    def update(self, belief: Belief, view: Any, pose: Any, action: Any = None) -> Belief:
        """The belief after `view`, a reading of its sensor such as `obs["image"]`, at `pose`, (x, y, direction).

        In a `World`, both are as its sensor describes them.

        `action` is the one that led to the view. Only a learner that `uses_actions` reads it.
        """
        known, batch = unwrap_belief(belief, self._runner)
        readings = parse_readings(self._network, view, pose, batch, known.frame)
        if action is not None and self._network.inputs.with_actions:
            readings = replace(readings, actions=parse_actions(action, batch, self.sensor.action_count))
        return self._belief(fusion.update(self._runner, known, readings), batch)

    def decode(self, belief: Belief, paste: bool = True) -> Estimate:
        """The likeliest kind of each cell. Exact symbolic views are pasted over it, unless `paste` is False."""
        known, batch = unwrap_belief(belief, self._runner)
        return to_estimate(self._runner.decode(known, paste), bool(batch))

    def likeliest(self, belief: Belief) -> np.ndarray:
        """The likeliest whole map, uint8 [x, y, 3]. Its cells fit together, where `decode` judges each on its own.

        Outside MiniGrid, this and `sample` give class numbers [x, y].
        """
        known, batch = unwrap_belief(belief, self._runner)
        self._warn_without_a_settler()
        return self._network.legend.for_users(likeliest_maps(self._network, known).reshape(*batch, *known.record.size))

    def sample(self, belief: Belief, n: int = 1, seed: int = 0) -> np.ndarray:
        """Whole maps that could be true, uint8 [n, x, y, 3]. A batch of beliefs gives n for each."""
        known, batch = unwrap_belief(belief, self._runner)
        check_count("n", n, least=0, most=max(1, MOST_SAMPLED_CELLS // known.record.cells.size))
        check_count("seed", seed, least=0, most=2**64 - 1)
        self._warn_without_a_settler()
        maps = sampled_maps(self._network, known, np.arange(known.items).repeat(n), rng_for(seed, "samples"))
        return self._network.legend.for_users(maps.reshape(*batch, n, *known.record.size))

    def _warn_without_a_settler(self) -> None:
        if self._network.settler is None:
            warnings.warn(
                "This mapper has no settler, so each cell is drawn on its own. "
                f"To train one: envmap train --out {self._network.source} --resume --settler-steps 500",
                stacklevel=3,
            )

    @torch.inference_mode()
    def merge(self, belief: Belief, other: Belief) -> Belief:
        """What two agents in one world know together. Where they disagree, `other` wins.

        In a `World` their maps may differ in extent, but their poses must be in one frame.
        """
        ours, batch = unwrap_belief(belief, self._runner)
        theirs, their_batch = unwrap_belief(other, self._runner)
        require(
            batch == their_batch,
            "These beliefs have different batch sizes. Merge two single beliefs, or two batches of one size.",
        )
        is_alike = self._network.needs_no_frame or ours.record.size == theirs.record.size
        require(is_alike, "These beliefs' grids differ in size. Merge one world's.")
        ours, theirs = fusion.on_one_box(ours, theirs)
        merged = fusion.merge(self._network, ours, theirs)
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
        known, batch = unwrap_belief(belief, self._runner)
        poses = as_array(poses, "The pose")
        leading = (*batch, *poses.shape[len(batch) : -1][:1])
        readings = parse_readings(self._network, views, poses, leading, known.frame)
        if not len(readings):
            return np.zeros(leading, np.float32)
        known = known.holding(readings)
        readings = known.to_own(readings)
        learner, _ = self._network.live_parts()
        inputs = self._network.inputs.sized(known.record.size)
        scores = [
            learner.score(known.take(np.array([item])).state, inputs.views(readings[rows]))
            for item, rows in enumerate(np.split(np.arange(len(readings)), known.items))
        ]
        return torch.cat(scores).cpu().numpy().reshape(leading or 1)

    def locate(self, belief: Belief, view: Any) -> np.ndarray:
        """The chance [x, y, direction] that `view` was taken at each pose of this map. A batch takes a view each."""
        known, batch = unwrap_belief(belief, self._runner)
        views = parse_views(self._network, view, batch)
        predicted = PredictedMaps.from_beliefs(self._network, known, self._runner.decode(known).probabilities)
        chances = [pose_chances(self._reading_model, single, predicted, item) for item, single in enumerate(views)]
        return np.reshape(chances, (*batch, *predicted.size, 4))

    @torch.inference_mode()
    def reset(self, beliefs: Belief, done: Any) -> Belief:
        """The beliefs, back at the prior where the mask `done` is true."""
        known, batch = unwrap_belief(beliefs, self._runner)
        mask = as_array(done, "The mask")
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
        arrays, header = storage.read_tensors(Path(path), "belief")
        is_this_mappers = header.get("mapper") == self._runner.fingerprint
        is_known = is_this_mappers or header.get("mapper") in network.manifest.replaces
        require(is_known, f"{path} was made by another mapper. Open it with that one.")
        known = parse_knowledge(arrays, network, Path(path), keeps_state=is_this_mappers)
        batched = header.get("batched") is True
        if not batched and known.items != 1:
            raise storage.damaged(path, "its arrays do not fit the mapper")
        return self._belief(known if is_this_mappers else fusion.redraw(network, known.record), batched)

    @cached_property
    def _reading_model(self) -> ReadingModel:
        return reading_model(self.sensor, self._network.palette, self._network.manifest.world.view_size)

    def _belief(self, known: Knowledge, batched: object) -> Belief:
        return Belief(known, bool(batched), self._runner.fingerprint)


def unwrap_mapper(mapper: Any) -> Runner:
    """What is inside a mapper that a user has passed."""
    require(isinstance(mapper, Mapper), "Expected a mapper. Get one from envmap.load('crossing').")
    return mapper._runner
