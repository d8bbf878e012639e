"""The references for noisy codes: an occupancy grid, and the posterior over Crossing layouts.

Both are told the sensor's chances. They read the cells' values alone, and nothing from which cells a view hides.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.special import softmax

from envmap.config import NO_ACTION
from envmap.grid.data.walk_readings import WalkReadings
from envmap.grid.data.walks import Walk
from envmap.grid.evaluation.methods import Maps
from envmap.grid.localisation.predicted_maps import PredictedMaps
from envmap.grid.mapping.whole_maps import WholeMaps
from envmap.grid.sensors.base import Sensor
from envmap.grid.sensors.views import FLIPPED
from envmap.grid.tasks.eval_tasks import EvalTask
from envmap.grid.world.cells import AGENT, WALKABLE, to_kinds
from envmap.grid.world.source import LayoutSource
from envmap.grid.world.splits import find_palette
from envmap.worlds.minigrid.references.baselines import Constant, Reference
from envmap.worlds.minigrid.references.bayes import all_layouts, pick_whole_maps

IMPOSSIBLE = 1e-6  # the chance of what the sensor never does, so that one change in the world is survived
LEAST_LOG = -30.0  # products of smaller chances would underflow, which is slow
UNMET = 1e-4  # the prior of a kind in a cell where no training layout has it


def log_likelihoods(walks: WalkReadings, sensor: Sensor, kinds: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """[walks, kinds, cells]: the log of the chance of all that each walk read in a cell, were it of that kind."""
    patches = walks.readings.patches
    cells = size[0] * size[1]
    covered = walks.readings.place(size)
    reading, place = np.nonzero(covered < cells)
    read = patches.reshape(covered.shape)[reading, place]
    flips = sensor.flip_chances(patches.shape[1]).ravel()[place]
    slots = walks.items[reading] * cells + covered[reading, place]

    totals = []
    for kind in kinds:
        kind_flips = flips * (FLIPPED[kind] != kind)
        chances = np.select(
            [read == AGENT, read == kind, read == FLIPPED[kind]], [WALKABLE[kind], 1 - kind_flips, kind_flips]
        )
        totals.append(np.bincount(slots, np.log(np.maximum(chances, IMPOSSIBLE)), len(walks.lengths) * cells))
    return np.stack(totals).reshape(len(kinds), -1, cells).swapaxes(0, 1)


class LogOdds(Constant):
    """The classic occupancy grid: each cell on its own adds up its readings' log-odds, from its training prior."""

    reads_poses = True

    def __init__(self, world: LayoutSource, sensor: Sensor | None = None) -> None:
        super().__init__(world, sensor)
        self.kinds = to_kinds(np.array(find_palette(world)))
        self.log_prior = np.log(self.shares[self.kinds].reshape(len(self.kinds), -1) + UNMET)

    def summarise(self, walks: WalkReadings) -> np.ndarray:
        return log_likelihoods(walks, self.sensor, self.kinds, self.size)

    def draw(self, walks: Any) -> Maps:
        return _likeliest(softmax(self.log_prior + walks, axis=1), self.kinds, self.size)

    def score(self, walks: Any, queries: Any) -> np.ndarray:
        """The log of the chance of each query's reading under each walk's grid."""
        chances = np.einsum("qkc,wkc->qwc", np.exp(queries), softmax(self.log_prior + walks, axis=1))
        return np.log(chances).sum(axis=2)

    def blank_maps(self, size: tuple[int, int]) -> "LogOddsMaps":
        return LogOddsMaps(self, np.zeros((1, *self.log_prior.shape)))

    def draw_maps(self, grids: "LogOddsMaps", paste: bool) -> Maps:
        return self.draw(grids.logs)

    def recognise(self, grids: "LogOddsMaps", task: EvalTask) -> np.ndarray:
        return self.score(grids.logs, self.summarise_queries(task))


@dataclass(frozen=True, eq=False)
class LogOddsMaps:
    """Occupancy grids as particles carry them, which is the classic grid SLAM."""

    reference: LogOdds
    logs: np.ndarray  # [maps, kinds, cells], as `log_likelihoods` gives them

    @cached_property
    def predicted(self) -> PredictedMaps:
        reference = self.reference
        probabilities = softmax(reference.log_prior + self.logs, axis=1).astype(np.float32)
        read = self.logs.any(axis=1).reshape(-1, *reference.size)
        likeliest = reference.kinds[probabilities.argmax(axis=1)].reshape(read.shape)
        return PredictedMaps(probabilities, reference.kinds, likeliest * (read & reference.sensor.exact), read)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(parts[0].reference, np.concatenate([part.logs for part in parts]))

    def take(self, maps: np.ndarray) -> "LogOddsMaps":
        return LogOddsMaps(self.reference, self.logs[maps])

    def after(
        self, maps: np.ndarray, reading: np.ndarray, poses: np.ndarray, written: np.ndarray, action: int = NO_ACTION
    ) -> "LogOddsMaps":
        readings = self.reference.sensor.to_readings(reading[None], poses[:1]).at(poses)
        news = self.reference.summarise(WalkReadings(readings, np.ones(len(poses), int)))
        return LogOddsMaps(self.reference, self.logs[maps] + news * written[:, None, None])


class NoisyBayes(Reference):
    """The posterior over every layout that the Crossing generator can make."""

    def __init__(self, world: LayoutSource, sensor: Sensor | None = None) -> None:
        super().__init__(world, sensor)
        grids, weights = all_layouts(world)
        self.grids = grids
        self.kinds = np.unique(grids)
        self.log_prior = np.log(weights).astype(np.float32)
        holds = (grids.reshape(len(grids), 1, -1) == self.kinds[:, None]).reshape(len(grids), -1)
        self.in_all = holds.all(axis=0)  # [kinds * cells]
        self.varies = holds.any(axis=0) & ~self.in_all
        self.holds = holds[:, self.varies].astype(np.float32)

    def summarise(self, walks: WalkReadings) -> np.ndarray:
        """[walks, varying]. Each cell's likeliest kind is at zero, so that float32 keeps its digits."""
        logs = log_likelihoods(walks, self.sensor, self.kinds, self.size)
        logs -= logs.max(axis=1, keepdims=True)
        return logs.reshape(len(logs), -1)[:, self.varies].astype(np.float32)

    def draw(self, walks: Any) -> Maps:
        shares = np.tile(self.in_all.astype(np.float32), (len(walks), 1))
        shares[:, self.varies] = self._posterior(walks) @ self.holds
        return _likeliest(shares.reshape(len(walks), len(self.kinds), -1), self.kinds, self.size)

    def score(self, walks: Any, queries: Any) -> np.ndarray:
        return _relative_chances(queries @ self.holds.T) @ self._posterior(walks).T

    def whole_maps(self, walks: Sequence[Walk], rng: np.random.Generator) -> WholeMaps:
        return pick_whole_maps(self._posterior(self.summarise(WalkReadings.read(walks, self.sensor))), self.grids, rng)

    def _posterior(self, walks: np.ndarray) -> np.ndarray:
        """[walks, layouts]."""
        chances = _relative_chances(self.log_prior + walks @ self.holds.T)
        return chances / chances.sum(axis=1, keepdims=True)


def _relative_chances(logs: np.ndarray) -> np.ndarray:
    """[n, layouts]: each row's chances, over its greatest."""
    return np.exp((logs - logs.max(axis=1, keepdims=True)).clip(min=LEAST_LOG))


def _likeliest(shares: np.ndarray, kinds: np.ndarray, size: tuple[int, int]) -> Maps:
    """The likeliest kinds, from chances [walks, kinds, cells]."""
    return Maps(kinds[shares.argmax(axis=1)].reshape(-1, *size), shares.max(axis=1).clip(max=1).reshape(-1, *size))
