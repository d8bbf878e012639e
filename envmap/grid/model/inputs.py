"""Readings and poses as the core's `Views`."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
import torch

from envmap.config import NO_ACTION, NetworkConfig
from envmap.core.devices import upload
from envmap.core.placement import Placement
from envmap.core.tasks import Support, Views
from envmap.errors import require
from envmap.grid.sensors.base import Sensor
from envmap.grid.sensors.readings import Readings
from envmap.grid.sensors.record import SeenRecord
from envmap.grid.sensors.sensor_records import blank_record
from envmap.grid.world.cells import STAND_IN
from envmap.grid.world.jit import compiled
from envmap.grid.world.legend import Legend

PositionCode = Literal["one-hot", "share", "raw"]
"""How the network is given x and y. `share` is of the grid's sides."""


@dataclass(frozen=True, eq=False)
class Inputs:
    """Makes network inputs for one grid size on one device."""

    size: tuple[int, int]
    device: torch.device
    position: PositionCode
    sensor: Sensor  # the one that the network was trained with
    example: Readings  # of that sensor's
    kinds: np.ndarray  # those that the network knows
    legend: Legend
    with_actions: bool = False
    camera_layers: int = NetworkConfig.camera_layers

    @cached_property
    def kind_rows(self) -> np.ndarray:
        """By kind: its place in `kinds`, or its stand-in's."""
        rows = STAND_IN.astype(np.int64)
        rows[self.kinds] = np.arange(len(self.kinds))
        return rows

    @property
    def window(self) -> int:
        """The side of a reading's window of cells, in the world that it was trained in."""
        return self.example.patches.shape[1]

    def blank_record(self, items: int, size: tuple[int, int]) -> SeenRecord:
        return blank_record(self.sensor, self.example, items, size)

    @property
    def pose_features(self) -> int:
        """The position's numbers, then a one-hot direction."""
        return (sum(self.size) if self.position == "one-hot" else 2) + 4

    @property
    def cells(self) -> int:
        return self.size[0] * self.size[1]

    def sized(self, size: tuple[int, int]) -> "Inputs":
        """These inputs for a grid of another size."""
        if size == self.size:
            return self
        require(self.position != "one-hot", f"--form mlp fits grids of size {self.size} only, not {size}. Use conv.")
        return replace(self, size=size)

    def tensor(self, array: np.ndarray) -> torch.Tensor:
        """An array as a tensor on the network's device."""
        return upload(array, self.device)

    def views(self, readings: Readings, current: np.ndarray | None = None) -> Views:
        """`current`, shaped as the patches, marks the cells that still count as local evidence."""
        view, source, cell = _find_placed(readings.place(self.size), self.cells)
        counted = None if current is None else self.tensor(np.flatnonzero(current.ravel()[source]))
        kinds = self.tensor(self.kind_rows[readings.patches])
        poses = self._encode_poses(readings.poses)
        if readings.bearings is not None:
            poses[:, -4:] = readings.bearings
        features = self.tensor(poses)
        values = None if readings.values is None else self.tensor(_as_torch_takes(readings.values))
        placement = Placement(self.tensor(view), self.tensor(source), self.tensor(cell), len(readings), self.cells)
        return Views(kinds, features, placement, counted, values, self.size, self._actions(readings))

    def _actions(self, readings: Readings) -> torch.Tensor | None:
        if not self.with_actions:
            return None
        known = np.full(len(readings), NO_ACTION) if readings.actions is None else readings.actions
        return self.tensor(known.astype(np.int64))

    def example_support(self, lengths: list[int]) -> Support:
        """A support of walks with so many views, which stay in the middle of the grid."""
        item = np.arange(len(lengths)).repeat(lengths)
        poses = np.tile([self.size[0] // 2, self.size[1] // 2, 0], (len(item), 1))
        views = self.views(replace(self.example[np.arange(len(item)) % len(self.example)], poses=poses))
        return Support(views, self.tensor(item), self.tensor(0 * item), len(lengths))

    def _encode_poses(self, poses: np.ndarray) -> np.ndarray:
        if self.position == "one-hot":
            return _one_hot(poses, *self.size)
        places = poses[:, :2] / (self.size if self.position == "share" else 1)
        return np.column_stack([places, np.eye(4)[poses[:, 2]]]).astype(np.float32)


def _as_torch_takes(values: np.ndarray) -> np.ndarray:
    """Bytes stay bytes. Not every device has the other types."""
    return np.require(values, np.uint8 if values.dtype == np.uint8 else np.float32, "W")


@compiled
def _one_hot(poses: np.ndarray, width: int, height: int) -> np.ndarray:
    features = np.zeros((len(poses), width + height + 4), np.float32)
    for n, (x, y, direction) in enumerate(poses):
        features[n, x] = features[n, width + y] = features[n, width + height + direction] = 1
    return features


@compiled
def _find_placed(covered: np.ndarray, cells: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    view, spot = np.nonzero(covered < cells)
    source = view * covered.shape[1] + spot
    return view, source, covered.ravel()[source]
