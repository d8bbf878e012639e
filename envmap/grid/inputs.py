"""MiniGrid's views and poses as the core's `Views`."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import torch

from envmap.core.placement import Placement
from envmap.core.tasks import Views
from envmap.grid.cells import AGENT, kinds_of
from envmap.grid.sight import footprints, own_cell


def patches_of(views: np.ndarray) -> np.ndarray:
    """Views [n, side, side, 3] as kinds [n, side, side].

    The agent's own cell shows what it carries and not what it stands on, so it becomes a marker that
    says only "an agent stood here".
    """
    patches = kinds_of(views)
    patches[:, *own_cell(views.shape[1])] = AGENT
    return patches


@dataclass(frozen=True)
class Inputs:
    """Makes network inputs for one grid size on one device."""

    size: tuple[int, int]
    device: torch.device
    position: Literal["one-hot", "share", "raw"]  # how x and y are given; `share` is of the grid's sides

    @property
    def pose_features(self) -> int:
        return (sum(self.size) if self.position == "one-hot" else 2) + 4

    @property
    def cells(self) -> int:
        return self.size[0] * self.size[1]

    def sized(self, size: tuple[int, int]) -> "Inputs":
        return self if size == self.size else replace(self, size=size)

    def tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(array).to(self.device, non_blocking=self.device.type == "cuda")

    def views(self, patches: np.ndarray, poses: np.ndarray, current: np.ndarray | None = None) -> Views:
        """`current`, shaped as `patches`, marks the cells that still count as local evidence."""
        covered = footprints(patches, poses, self.size)
        source = np.flatnonzero(covered < self.cells)
        indices = (source // covered.shape[1], source, covered.ravel()[source])
        view, source_cell, cell = map(self.tensor, indices)
        return Views(
            self.tensor(patches.astype(np.int64)),
            self.tensor(self._poses(poses)),
            Placement(view, source_cell, cell, len(poses), self.cells),
            None if current is None else self.tensor(np.flatnonzero(current.ravel()[source])),
        )

    def _poses(self, poses: np.ndarray) -> np.ndarray:
        features = np.zeros((len(poses), self.pose_features), np.float32)
        rows = np.arange(len(poses))[:, None]
        if self.position == "one-hot":
            features[rows, poses + (0, self.size[0], sum(self.size))] = 1  # noqa: RUF005
        else:
            features[:, :2] = poses[:, :2] / (self.size if self.position == "share" else 1)
            features[rows, 2 + poses[:, 2:]] = 1
        return features
