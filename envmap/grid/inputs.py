"""MiniGrid's views and poses as the core's `Views`."""

from dataclasses import dataclass

import numpy as np
import torch

from envmap.core.placement import Placement
from envmap.core.tasks import Support, Views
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
    raw_position: bool = False  # the paper's form: x and y as they are, not one-hot

    @property
    def pose_features(self) -> int:
        return (2 if self.raw_position else sum(self.size)) + 4

    def tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(array).to(self.device, non_blocking=self.device.type == "cuda")

    def views(self, patches: np.ndarray, poses: np.ndarray) -> Views:
        cells, covered = self.size[0] * self.size[1], footprints(patches, poses, self.size)
        source = np.flatnonzero(covered < cells)
        indices = (source // covered.shape[1], source, covered.ravel()[source])
        view, source_cell, cell = map(self.tensor, indices)
        placement = Placement(view, source_cell, cell, len(poses), cells)
        return Views(self.tensor(patches.astype(np.int64)), self.tensor(self._poses(poses)), placement)

    def support(
        self, walks: list[tuple[np.ndarray, np.ndarray]], stage: np.ndarray | None = None, stages: int = 1
    ) -> Support:
        """`walks` holds each item's (views, poses)."""
        views, poses = (np.concatenate(arrays) for arrays in zip(*walks, strict=True))
        item = np.repeat(np.arange(len(walks)), [len(walk_poses) for _, walk_poses in walks])
        stage = np.zeros_like(item) if stage is None else stage
        return Support(self.views(patches_of(views), poses), self.tensor(item), self.tensor(stage), len(walks), stages)

    def _poses(self, poses: np.ndarray) -> np.ndarray:
        features = np.zeros((len(poses), self.pose_features), np.float32)
        rows = np.arange(len(poses))[:, None]
        if self.raw_position:
            features[:, :2], features[rows, 2 + poses[:, 2:]] = poses[:, :2], 1
        else:
            features[rows, poses + (0, self.size[0], sum(self.size))] = 1  # noqa: RUF005
        return features
