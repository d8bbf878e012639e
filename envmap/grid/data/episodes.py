"""Stored episodes as users read them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import overload

import numpy as np

from envmap.grid.data.walk_readings import sense_walk
from envmap.grid.data.walks import Walk, WalkPair
from envmap.grid.sensors.base import Sensor


@dataclass(frozen=True, eq=False)
class Episode:
    """The support agent's walk from one reset. `query` is the other agent's from the same reset."""

    seed: int  # for `env.reset`
    grid: np.ndarray  # uint8 [x, y, 3]: the true grid after the reset
    views: np.ndarray  # uint8 [steps + 1, side, side, 3]
    poses: np.ndarray  # int16 [steps + 1, 3]
    actions: np.ndarray  # uint8 [steps]
    rewards: np.ndarray  # float32 [steps]
    terminated: bool
    truncated: bool
    query: "Episode | None"
    _sense: Callable[[], np.ndarray]

    @cached_property
    def readings(self) -> np.ndarray:
        """[steps + 1, ...]: what the folder's sensor reads at each pose."""
        return self._sense()

    def __repr__(self) -> str:
        return f"Episode(seed={self.seed}, steps={len(self.actions)})"


def _episode(walk: Walk, sensor: Sensor, query: Episode | None = None) -> Episode:
    arrays = (walk.views, walk.poses, walk.actions, walk.rewards)
    return Episode(
        walk.layout.seed,
        walk.layout.grid,
        *arrays,
        walk.terminated,
        walk.truncated,
        query,
        partial(sense_walk, sensor, walk),
    )


class EpisodeReader(Sequence[Episode]):
    """A folder's episodes, by number."""

    def __init__(self, pairs: Sequence[WalkPair], sensor: Sensor) -> None:
        self._sensor = sensor
        self._pairs = pairs

    def __len__(self) -> int:
        return len(self._pairs)

    @overload
    def __getitem__(self, index: int) -> Episode: ...
    @overload
    def __getitem__(self, index: slice) -> list[Episode]: ...
    def __getitem__(self, index: int | slice) -> Episode | list[Episode]:
        if isinstance(index, slice):
            return [self[number] for number in range(len(self))[index]]
        pair = self._pairs[index]
        return _episode(pair.support, self._sensor, _episode(pair.query, self._sensor))
