"""Maps in the plain form that readings are fitted to, and the maps that particles carry."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, Self

import numpy as np

from envmap.config import NO_ACTION
from envmap.grid.mapping.fusion import update_in_place
from envmap.grid.mapping.knowledge import Knowledge
from envmap.grid.mapping.runner import Runner
from envmap.grid.model.network import MapNetwork
from envmap.grid.world.cells import IS_CUSTOM, UNSEEN, WALKABLE

_LETS_IN = np.where(IS_CUSTOM, 0.5, WALKABLE).astype(np.float32)  # by kind; only the user's env knows its own objects


@dataclass(frozen=True, eq=False)
class PredictedMaps:
    """Several maps of one size."""

    probabilities: np.ndarray  # float32 [maps, palette, cells]
    palette: np.ndarray
    certain: np.ndarray  # kinds [maps, x, y] that an exact sensor has read, and unseen elsewhere
    read: np.ndarray  # bool [maps, x, y]: in some reading's footprint

    @staticmethod
    def from_beliefs(network: MapNetwork, known: Knowledge, probabilities: np.ndarray) -> "PredictedMaps":
        """Maps from the decoder's `probabilities` for these beliefs."""
        record = known.record
        certain = record.last_seen
        if network.inputs.sensor.exact and not record.pastes:
            likeliest = network.palette[probabilities.argmax(axis=1)].reshape(certain.shape)
            certain = np.where(record.seen, likeliest, certain)
        return PredictedMaps(probabilities, network.palette, certain, record.seen)

    @property
    def size(self) -> tuple[int, int]:
        return self.certain.shape[1], self.certain.shape[2]

    @cached_property
    def likeliest(self) -> np.ndarray:
        """Kinds [maps, x, y]."""
        return self.with_certain(self.palette[self.probabilities.argmax(axis=1)])

    def with_certain(self, kinds: np.ndarray) -> np.ndarray:
        """`kinds` [..., maps, cells] as [..., maps, x, y], with the certain cells over them."""
        return np.where(self.certain == UNSEEN, kinds.reshape(*kinds.shape[:-1], *self.size), self.certain)

    def walkable(self, maps: np.ndarray, places: np.ndarray) -> np.ndarray:
        """[n]: the chance that an agent can stand at `places` [n, 2] of `maps` [n]. Outside the grid it cannot."""
        x, y = inside = places.clip(0, np.subtract(self.size, 1)).T
        certain = self.certain[maps, x, y]
        guessed = self.probabilities[maps, :, x * self.size[1] + y] @ _LETS_IN[self.palette]
        return np.where(certain == UNSEEN, guessed.clip(max=1), _LETS_IN[certain]) * (inside == places.T).all(axis=0)

    def standing_poses(self, item: int) -> tuple[np.ndarray, np.ndarray]:
        """Every pose [poses, 3] of one map, and the chance [poses] that an agent can stand there."""
        poses = np.indices((*self.size, 4)).reshape(3, -1).T
        return poses, self.walkable(np.full(len(poses) // 4, item), poses[::4, :2]).repeat(4)


class ParticleMaps(Protocol):
    """A batch of maps, as a value."""

    @property
    def predicted(self) -> PredictedMaps:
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
class BeliefMaps:
    """A mapper's beliefs, with the decoder's probabilities for each."""

    runner: Runner
    known: Knowledge
    probabilities: np.ndarray

    @staticmethod
    def decode(runner: Runner, known: Knowledge) -> "BeliefMaps":
        if runner.sensor.has_free_poses:  # its filter reads the belief itself, and a large map is slow to draw
            return BeliefMaps(runner, known, np.zeros((known.items, 0, 0), np.float32))
        return BeliefMaps(runner, known, runner.run_decoder(known.state, known.record.size, known.is_framed))

    @cached_property
    def predicted(self) -> PredictedMaps:
        return PredictedMaps.from_beliefs(self.runner.network, self.known, self.probabilities)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        known = Knowledge.joined([part.known for part in parts])
        return cls(parts[0].runner, known, np.concatenate([part.probabilities for part in parts]))

    def take(self, maps: np.ndarray) -> "BeliefMaps":
        return BeliefMaps(self.runner, self.known.take(maps), self.probabilities[maps])

    def after(
        self, maps: np.ndarray, reading: np.ndarray, poses: np.ndarray, written: np.ndarray, action: int = NO_ACTION
    ) -> "BeliefMaps":
        grids = self.take(maps)
        rows = np.flatnonzero(written)
        if not len(rows):
            return grids
        runner = self.runner
        read = runner.network.inputs.sensor.to_readings(reading[None], poses[:1], np.array([action]))
        changed = update_in_place(runner, grids.known, rows, read.at(poses[rows]))
        if len(changed):
            known = grids.known if len(changed) == len(maps) else grids.known.take(changed)
            grids.probabilities[changed] = runner.run_decoder(known.state, known.record.size)
        return grids
