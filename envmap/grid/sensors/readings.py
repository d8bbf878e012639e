"""Any sensor's readings in the one shape that records, the evidence rule and the network take."""

from dataclasses import dataclass, replace

import numpy as np

from envmap.core.seeding import rng_for
from envmap.grid.world.boxes import Box
from envmap.grid.world.cells import AGENT, READ, UNSEEN, to_kinds
from envmap.grid.world.jit import compiled
from envmap.grid.world.sight import Window


@dataclass(frozen=True)
class Readings:
    """Some readings with their poses."""

    patches: np.ndarray  # kinds [n, *window.shape], or `READ` if the sensor gives none; unseen outside the footprint
    window: Window
    poses: np.ndarray  # [n, 3]
    values: np.ndarray | None = None  # [n, ...]: what the sensor's layers read, unless that is the patches
    actions: np.ndarray | None = None  # [n]: the one that led to each, if they are known
    bearings: np.ndarray | None = None  # [n, 4] of free poses: x and y within the cell, the heading's cosine and sine

    @staticmethod
    def from_views(views: np.ndarray, poses: np.ndarray, actions: np.ndarray | None = None) -> "Readings":
        """MiniGrid's views [n, side, side, 3]. The agent's own cell shows what it carries, so it gets a marker."""
        window = Window.ahead(views.shape[1])
        patches = to_kinds(views)
        patches[:, *window.anchor] = AGENT
        return Readings(patches, window, poses, None, actions)

    @staticmethod
    def from_footprints(footprints: np.ndarray, window: Window, poses: np.ndarray) -> "Readings":
        """Readings from bool [n, *window.shape], which say only which cells were read, and where the agent stood."""
        patches = np.where(footprints, np.uint8(READ), np.uint8(UNSEEN))
        patches[:, *window.anchor] = AGENT
        return Readings(patches, window, poses)

    def __len__(self) -> int:
        return len(self.poses)

    def __getitem__(self, rows: np.ndarray) -> "Readings":
        optional = (None if each is None else each[rows] for each in (self.values, self.actions, self.bearings))
        return Readings(self.patches[rows], self.window, self.poses[rows], *optional)

    def at(self, poses: np.ndarray) -> "Readings":
        """The first reading, as if it were taken at each of `poses` [n, 3]."""
        return replace(self[np.zeros(len(poses), np.int64)], poses=poses)

    def moved(self, offset: np.ndarray) -> "Readings":
        """The readings, as if they were taken this many cells [2] further on."""
        return replace(self, poses=self.poses + np.append(offset, 0))

    @property
    def box(self) -> Box:
        """The least box that holds their poses and their footprints."""
        cells = self.poses[:, None, None, :2] + self.window.offsets[self.poses[:, 2]]
        return Box.around(np.vstack([cells[self.patches != UNSEEN], self.poses[:, :2]]))

    def place(self, size: tuple[int, int]) -> np.ndarray:
        """[n, cells of the window]: each cell's index in the flattened grid, or one past the last if it is unseen."""
        return _place(self.patches, np.ascontiguousarray(self.poses, np.int64), self.window.offsets, *size)


@compiled
def _place(patches: np.ndarray, poses: np.ndarray, steps: np.ndarray, width: int, height: int) -> np.ndarray:
    count, columns, rows = patches.shape
    cells = np.full((count, columns * rows), width * height, np.int64)
    for n in range(count):
        for i in range(columns):
            for j in range(rows):
                x = poses[n, 0] + steps[poses[n, 2], i, j, 0]
                y = poses[n, 1] + steps[poses[n, 2], i, j, 1]
                if patches[n, i, j] != UNSEEN and 0 <= x < width and 0 <= y < height:
                    cells[n, i * rows + j] = x * height + y
    return cells


def reading_rng(layout_seed: int) -> np.random.Generator:
    """The noise along a walk, which an agent's map, its score and its picture must all share."""
    return rng_for("readings", layout_seed)
