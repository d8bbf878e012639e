"""The maps that particles carry."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, Self

import numpy as np

from envmap.config import NO_ACTION
from envmap.grid.localisation.predicted_maps import Charts
from envmap.grid.mapping.fusion import update_in_place
from envmap.grid.mapping.knowledge import Knowledge
from envmap.grid.mapping.runner import Runner


class Grids(Protocol):
    """A batch of maps, as a value."""

    @property
    def charts(self) -> Charts:
        """What they predict."""

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """The maps of all, in order."""

    def take(self, maps: np.ndarray) -> Self:
        """A copy of these."""

    def after(
        self, maps: np.ndarray, reading: np.ndarray, poses: np.ndarray, written: np.ndarray, action: int = NO_ACTION
    ) -> Self:
        """A copy of these `maps` [n], of which those `written` [n] have taken the reading in at their `poses`."""


@dataclass(frozen=True, eq=False)
class BeliefGrids:
    """A mapper's beliefs, with the decoder's probabilities for each."""

    runner: Runner
    known: Knowledge
    probabilities: np.ndarray

    @staticmethod
    def of(runner: Runner, known: Knowledge) -> "BeliefGrids":
        return BeliefGrids(runner, known, runner.decode(known).probabilities)

    @cached_property
    def charts(self) -> Charts:
        return Charts.of(self.runner.network, self.known, self.probabilities)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        known = Knowledge.joined([part.known for part in parts])
        return cls(parts[0].runner, known, np.concatenate([part.probabilities for part in parts]))

    def take(self, maps: np.ndarray) -> "BeliefGrids":
        return BeliefGrids(self.runner, self.known.take(maps), self.probabilities[maps])

    def after(
        self, maps: np.ndarray, reading: np.ndarray, poses: np.ndarray, written: np.ndarray, action: int = NO_ACTION
    ) -> "BeliefGrids":
        grids = self.take(maps)
        rows = np.flatnonzero(written)
        if not len(rows):
            return grids
        runner = self.runner
        read = runner.network.inputs.sensor.to_readings(reading[None], poses[:1], np.array([action]))
        changed = update_in_place(runner, grids.known, rows, read.at(poses[rows]))
        if len(changed):
            known = grids.known if len(changed) == len(maps) else grids.known.take(changed)
            grids.probabilities[changed] = runner.decode(known).probabilities
        return grids
