"""The plain record beside a belief: each cell as last seen, and a bit for each pose visited."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numba import njit

from envmap.grid.cells import AGENT, EMPTY, STOOD_ON, UNSEEN
from envmap.grid.episodes import Walk
from envmap.grid.inputs import patches_of
from envmap.grid.sight import footprints, look


class News(NamedTuple):
    """What one view per item added to the record."""

    new_pose: np.ndarray  # bool [items]
    fresh: np.ndarray  # bool [items, side, side]: the view's cells that were unknown, or known as something else
    changed: np.ndarray  # bool [items, x, y]: the grid's cells that were known as something else


@dataclass(frozen=True, eq=False)
class Sightings:
    cells: np.ndarray  # kinds [items, x, y]; AGENT where one stood on a cell that was never seen
    visited: np.ndarray  # bool [items, x, y, direction]

    @classmethod
    def none(cls, items: int, size: tuple[int, int]) -> "Sightings":
        return cls(np.full((items, *size), UNSEEN, np.uint8), np.zeros((items, *size, 4), bool))

    @classmethod
    def along(cls, walks: list[Walk], views: np.ndarray) -> "Sightings":
        """After the first `views[i]` views of each walk i."""
        record = cls.none(len(walks), walks[0].layout.grid.shape[:2])
        taken = list(zip(walks, views, strict=True))
        patches = patches_of(np.concatenate([walk.views[:count] for walk, count in taken]))
        poses = np.concatenate([walk.poses[:count] for walk, count in taken])
        record._write(np.repeat(np.arange(len(walks)), views), patches, poses)
        return record

    @property
    def seen(self) -> np.ndarray:
        return self.cells != UNSEEN

    @property
    def last_seen(self) -> np.ndarray:
        """Kinds [items, x, y]. A cell that was only stood on is empty, as the view says."""
        return np.where(self.cells == AGENT, np.uint8(EMPTY), self.cells)

    def __getitem__(self, items: np.ndarray | slice) -> "Sightings":
        return Sightings(self.cells[items], self.visited[items])

    def after(self, patches: np.ndarray, poses: np.ndarray) -> tuple["Sightings", News]:
        """The record after one more view for each item."""
        record = Sightings(self.cells.copy(), self.visited.copy())
        return record, record._write(np.arange(len(poses)), patches, poses)

    def merged(self, other: "Sightings") -> "Sightings":
        """Where the two saw different things, `other` wins."""
        cells = np.where(other.cells == AGENT, STOOD_ON[self.cells], other.cells)
        return Sightings(np.where(other.seen, cells, self.cells), self.visited | other.visited)

    def redraw(self, items: np.ndarray, poses: np.ndarray, view_size: int, see_through: bool) -> np.ndarray:
        """The patches seen from visited poses, exactly so if the world has not changed since."""
        return patches_of(look(self.last_seen, items, poses, view_size, see_through))

    def _write(self, items: np.ndarray, patches: np.ndarray, poses: np.ndarray) -> News:
        covered = footprints(patches, poses, self.cells.shape[1:])
        cells, visited = self.cells.reshape(len(self.cells), -1), self.visited
        new_pose, fresh, changed = _write(cells, visited, items, patches, poses.astype(np.int64), covered, STOOD_ON)
        return News(new_pose, fresh.reshape(patches.shape), changed.reshape(self.cells.shape))


@njit(cache=True)
def _write(
    cells: np.ndarray,
    visited: np.ndarray,
    items: np.ndarray,
    patches: np.ndarray,
    poses: np.ndarray,
    covered: np.ndarray,
    stood_on: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    new_pose, fresh = np.zeros(len(items), np.bool_), np.zeros(covered.shape, np.bool_)
    changed = np.zeros(cells.shape, np.bool_)
    for n, item in enumerate(items):
        x, y, direction = poses[n]
        new_pose[n], visited[item, x, y, direction] = not visited[item, x, y, direction], True
        for k, kind in enumerate(patches[n].ravel()):
            cell = covered[n, k]
            if cell < cells.shape[1]:
                before = cells[item, cell]
                cells[item, cell] = stood_on[before] if kind == AGENT else kind
                fresh[n, k] = cells[item, cell] != before
                changed[item, cell] |= fresh[n, k] and before != UNSEEN and before != AGENT
    return new_pose, fresh, changed
