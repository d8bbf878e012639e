"""MiniGrid's views and poses as the core's `Views`."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import torch

from envmap.core.devices import upload
from envmap.core.placement import Placement
from envmap.core.tasks import Views
from envmap.grid.sensors.symbolic import footprints
from envmap.grid.world.kernels import compiled

PositionCode = Literal["one-hot", "share", "raw"]
"""How the network is given x and y. `share` is of the grid's sides."""


@dataclass(frozen=True)
class Inputs:
    """Makes network inputs for one grid size on one device."""

    size: tuple[int, int]
    device: torch.device
    position: PositionCode

    @property
    def pose_features(self) -> int:
        """The position's numbers, then a one-hot direction."""
        return (sum(self.size) if self.position == "one-hot" else 2) + 4

    @property
    def cells(self) -> int:
        return self.size[0] * self.size[1]

    def sized(self, size: tuple[int, int]) -> "Inputs":
        """For a grid of another size."""
        return self if size == self.size else replace(self, size=size)

    def tensor(self, array: np.ndarray) -> torch.Tensor:
        """On the network's device."""
        return upload(array, self.device)

    def views(self, patches: np.ndarray, poses: np.ndarray, current: np.ndarray | None = None) -> Views:
        """`current`, shaped as `patches`, marks the cells that still count as local evidence."""
        arrays = self.arrays(patches, poses)
        kinds, features, view, source, cell = map(self.tensor, arrays)
        counted = None if current is None else self.tensor(np.flatnonzero(current.ravel()[arrays[3]]))
        return Views(kinds, features, Placement(view, source, cell, len(poses), self.cells), counted)

    def arrays(self, patches: np.ndarray, poses: np.ndarray) -> tuple[np.ndarray, ...]:
        """The patches and poses of `Views`, then the view, source and cell of their `Placement`."""
        if self.position == "one-hot":
            features = _one_hot(poses, *self.size)
        else:
            places = poses[:, :2] / (self.size if self.position == "share" else 1)
            features = np.column_stack([places, np.eye(4)[poses[:, 2]]]).astype(np.float32)
        return patches.astype(np.int64), features, *_placed(footprints(patches, poses, self.size), self.cells)


@compiled
def _one_hot(poses: np.ndarray, width: int, height: int) -> np.ndarray:
    features = np.zeros((len(poses), width + height + 4), np.float32)
    for n, (x, y, direction) in enumerate(poses):
        features[n, x] = features[n, width + y] = features[n, width + height + direction] = 1
    return features


@compiled
def _placed(covered: np.ndarray, cells: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    view, spot = np.nonzero(covered < cells)
    source = view * covered.shape[1] + spot
    return view, source, covered.ravel()[source]
