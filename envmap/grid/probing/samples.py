"""The moments of some walks, with what a probe is given and what it should draw."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from envmap.grid.data.walks import Walk
from envmap.grid.sensors.readings import Readings
from envmap.grid.world.cells import kinds_of

NEVER = -1  # the age of a cell that has not been seen


class Trace(NamedTuple):
    """A walk, and the agent's features after each of its first views."""

    walk: Walk
    features: np.ndarray  # [views, n]


@dataclass(frozen=True)
class Moments:
    """A row for each view of some traces, trace after trace."""

    features: np.ndarray  # [moments, n]
    views: np.ndarray  # kinds [moments, side * side]
    poses: np.ndarray  # [moments, 3]
    truth: np.ndarray  # kinds [moments, cells]
    ages: np.ndarray  # [moments, cells]: the steps since the cell was in view, or NEVER
    walk: np.ndarray  # [moments]: the number of its trace

    @staticmethod
    def of(traces: Sequence[Trace]) -> "Moments":
        columns = zip(*(_rows(trace, number) for number, trace in enumerate(traces)), strict=True)
        return Moments(*map(np.concatenate, columns))

    def __len__(self) -> int:
        return len(self.poses)


def _rows(trace: Trace, number: int) -> tuple[np.ndarray, ...]:
    walk, features = trace
    count = len(features)
    views = walk.views[:count]
    poses = walk.poses[:count].astype(np.int64)
    truth = np.stack([kinds_of(grid).ravel() for grid, _ in zip(walk.grids(), range(count), strict=False)])
    ages = cell_ages(Readings.from_views(views, poses).place(walk.layout.size), truth.shape[1])
    return features, kinds_of(views).reshape(count, -1), poses, truth, ages, np.full(count, number)


def cell_ages(covered: np.ndarray, cells: int) -> np.ndarray:
    """From `Readings.place` [views, window] to the ages [views, cells]."""
    time = np.arange(len(covered), dtype=np.int32)[:, None]
    seen_at = np.full((len(covered), cells + 1), NEVER, np.int32)
    np.put_along_axis(seen_at, covered, time, axis=1)
    last_seen = np.maximum.accumulate(seen_at[:, :-1], axis=0)
    return np.where(last_seen == NEVER, NEVER, time - last_seen)
