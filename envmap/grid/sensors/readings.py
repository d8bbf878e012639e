"""Any sensor's readings in the one shape that records, the evidence rule and the network take."""

from dataclasses import dataclass, replace

import numpy as np

from envmap.core.seeding import rng_for
from envmap.grid.sensors.base import Sensor
from envmap.grid.sensors.patches import patches_of
from envmap.grid.sensors.range import Range
from envmap.grid.sensors.symbolic import Symbolic
from envmap.grid.world.cells import AGENT, EMPTY, UNSEEN
from envmap.grid.world.sight import own_cell


@dataclass(frozen=True)
class Readings:
    """Some readings with their poses."""

    patches: np.ndarray  # kinds [n, side, side]. Without codes: unseen outside the footprint, and empty inside
    poses: np.ndarray  # [n, 3]
    values: np.ndarray | None = None  # [n, ...]: what the sensor's layers read, unless that is the patches
    actions: np.ndarray | None = None  # [n]: the one that led to each, if they are known

    @staticmethod
    def of(sensor: Sensor, raw: np.ndarray, poses: np.ndarray, actions: np.ndarray | None = None) -> "Readings":
        """From what `sensor.sense` gives. This never sees the truth, so the footprint cannot leak it."""
        if isinstance(sensor, Symbolic):
            return Readings(patches_of(raw), poses, None, actions)
        if isinstance(sensor, Range):
            return Readings(sensor.patches(raw), poses, None, actions)
        values = np.ascontiguousarray(sensor.for_layers(raw))
        return Readings(patches_inside(sensor.footprint(raw)), poses, values, actions)

    def __len__(self) -> int:
        return len(self.poses)

    def __getitem__(self, rows: np.ndarray) -> "Readings":
        return Readings(*(None if array is None else array[rows] for array in vars(self).values()))  # type: ignore[arg-type]

    def at(self, poses: np.ndarray) -> "Readings":
        """The first reading, as if it were taken at each of `poses` [n, 3]."""
        return replace(self[np.zeros(len(poses), np.int64)], poses=poses)


def patches_inside(footprint: np.ndarray) -> np.ndarray:
    """bool [n, side, side] -> patches that say only which cells were read, and where the agent stood."""
    patches = np.where(footprint, np.uint8(EMPTY), np.uint8(UNSEEN))
    patches[:, *own_cell(patches.shape[1])] = AGENT
    return patches


def reading_rng(layout_seed: int) -> np.random.Generator:
    """For the readings along a walk, so that an agent's own map, its score and its picture all meet the same noise."""
    return rng_for("readings", layout_seed)
