"""The readings along walks that have been recorded."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from envmap.grid.data.walks import Walk
from envmap.grid.sensors.base import Sensor
from envmap.grid.sensors.readings import Readings, reading_rng
from envmap.grid.sensors.truth import Truth
from envmap.grid.world.cells import to_kinds
from envmap.grid.world.layouts import Layout

ViewNumbers = Sequence[np.ndarray | slice] | None
"""Some views of each walk, or None for all."""


def _pair(walks: Sequence[Walk], numbers: ViewNumbers) -> list[tuple[Walk, np.ndarray | slice]]:
    return list(zip(walks, numbers or [slice(None)] * len(walks), strict=True))


def truth_along(walks: Sequence[Walk], numbers: ViewNumbers = None) -> Truth:
    """The truth at these views, walk after walk."""
    taken = _pair(walks, numbers)

    def find_grids() -> tuple[np.ndarray, np.ndarray]:
        grids: list[np.ndarray] = []
        which = []
        for walk, steps in taken:
            changes_so_far = np.searchsorted(walk.changes[:, 0], np.arange(len(walk.views))[steps], side="right")
            _, first, version = np.unique(changes_so_far, return_index=True, return_inverse=True)
            which.append(len(grids) + version)
            grids += map(walk.grid_at, np.arange(len(walk.views))[steps][first].tolist())
        return to_kinds(np.stack(grids)), np.concatenate(which)

    views = np.concatenate([walk.views[steps] for walk, steps in taken])
    return Truth(views, np.concatenate([walk.poses[steps] for walk, steps in taken]), find_grids)


def sense_walks(
    sensor: Sensor, walks: Sequence[Walk], rng: np.random.Generator, numbers: ViewNumbers = None
) -> np.ndarray:
    """The readings at these views, walk after walk: those that the walks hold, or else simulated ones."""
    stored = [np.asarray(walk.readings[steps]) for walk, steps in _pair(walks, numbers) if walk.readings is not None]
    return np.concatenate(stored) if stored else sensor.sense(truth_along(walks, numbers), rng)


def sense_walk(sensor: Sensor, walk: Walk) -> np.ndarray:
    """The reading [views, ...] at each of its views. They are the same at every call."""
    return sense_walks(sensor, [walk], reading_rng(walk.layout.seed))


def building_cell(layout: Layout, sensor: Sensor) -> float | None:
    """The metres a cell, if this map is scored and drawn as a building's: the layout is one, or is scanned as one."""
    return sensor.scan_cell or layout.cell_metres


@dataclass(frozen=True)
class WalkReadings:
    """The readings along several walks, walk after walk."""

    readings: Readings
    lengths: np.ndarray  # [walks]

    @staticmethod
    def read(walks: Sequence[Walk], sensor: Sensor, read_as: Sensor | None = None) -> "WalkReadings":
        """Readings made by `sensor`, and taken to be those of `read_as`, if a mapper was trained with another."""
        raw = np.concatenate([sense_walk(sensor, walk) for walk in walks])
        poses = np.concatenate([walk.sensor_poses for walk in walks])
        actions = np.concatenate([walk.actions_before for walk in walks])
        return WalkReadings(
            (read_as or sensor).to_readings(raw, poses, actions), np.array([len(walk.poses) for walk in walks])
        )

    @property
    def items(self) -> np.ndarray:
        """[readings]: the walk of each."""
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    @property
    def numbers(self) -> np.ndarray:
        """[readings]: the number of each in its own walk."""
        return np.arange(len(self.readings)) - np.repeat(self.lengths.cumsum() - self.lengths, self.lengths)

    def until(self, horizon: int) -> "WalkReadings":
        """The first `horizon` readings of each walk."""
        return WalkReadings(self.readings[self.numbers < horizon], np.minimum(self.lengths, horizon))

    def in_step(self, first: int, end: int) -> Iterator[tuple[np.ndarray, Readings]]:
        """For each number from `first` up to `end`: the walks that last so long, and their readings there."""
        starts = self.lengths.cumsum() - self.lengths
        for number in range(first, min(end, self.lengths.max())):
            going = np.flatnonzero(self.lengths > number)
            yield going, self.readings[starts[going] + number]
