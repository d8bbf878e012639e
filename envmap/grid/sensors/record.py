"""The plain record beside a belief: each cell as last seen, and a byte for each pose visited."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np

from envmap.config import LARGEST_VIEW
from envmap.grid.sensors.readings import Readings
from envmap.grid.world.cells import AGENT, EMPTY, STOOD_ON, UNSEEN
from envmap.grid.world.jit import compiled
from envmap.grid.world.sight import Window, look

NOTHING_HIDDEN = 128  # added to a view's side if it showed every cell, as one that sees through walls does


class News(NamedTuple):
    """What some views added to the record."""

    new_pose: np.ndarray  # bool [views]
    fresh: np.ndarray  # bool [views, side, side]: the view's cells that were unknown, or known as something else
    changed_at: np.ndarray  # [items, x, y]: the last view to show the cell as other than it was known; else -1
    any_changed: bool


@dataclass(frozen=True, eq=False)
class SeenRecord:
    """What each item of a batch has seen. Beliefs, references and agents all remember by it."""

    pastes: ClassVar[bool] = True  # whether `cells` say what is there, and not only that it was read
    cells: np.ndarray  # kinds [items, x, y]; AGENT where one stood on a cell that was never seen
    sights: np.ndarray  # uint8 [items, x, y, direction]: the side of the first view from there; else 0

    @classmethod
    def blank(cls, items: int, size: tuple[int, int]) -> "SeenRecord":
        """A record with nothing seen."""
        return cls(np.full((items, *size), UNSEEN, np.uint8), np.zeros((items, *size, 4), np.uint8))

    @property
    def size(self) -> tuple[int, int]:
        return self.cells.shape[1], self.cells.shape[2]

    @property
    def seen(self) -> np.ndarray:
        """bool [items, x, y]."""
        return self.cells != UNSEEN

    @property
    def visited(self) -> np.ndarray:
        """bool [items, x, y, direction]."""
        return self.sights > 0

    @property
    def last_seen(self) -> np.ndarray:
        """Kinds [items, x, y]. A cell that was only stood on is empty, as the view says."""
        return np.where(self.cells == AGENT, np.uint8(EMPTY), self.cells)

    def __getitem__(self, items: np.ndarray | slice | tuple[slice, ...]) -> Self:
        return type(self)(*(array[items] for array in vars(self).values()))

    def copy(self) -> Self:
        return type(self)(*(array.copy() for array in vars(self).values()))

    def forget(self, items: np.ndarray) -> None:
        """Blank these items in place."""
        for array in vars(self).values():
            array[items] = 0

    def overruled_by(self, other: Self) -> np.ndarray:
        """bool [items, x, y]: where a merge takes `other`'s word. Having stood on a cell contradicts nothing."""
        return (self.merge(other).cells != self.cells) & (self.cells != AGENT)

    def merge(self, other: Self) -> Self:
        """Where the two saw different things, `other` wins."""
        cells = np.where(other.cells == AGENT, STOOD_ON[self.cells], other.cells)
        return type(self)(np.where(other.seen, cells, self.cells), np.where(self.visited, self.sights, other.sights))

    def redraw(self, wanted: np.ndarray, window: Window) -> Iterator[tuple[np.ndarray, Readings]]:
        """The items and readings at the visited poses `wanted`, in groups of one view size.

        They are exactly the views that were seen, if the world has not changed since. `window` is the sensor's own.
        """
        for sight in np.unique(self.sights[wanted]).tolist():
            items, *pose = np.nonzero(wanted & (self.sights == sight))
            poses = np.column_stack(pose)
            see_through, side = divmod(sight, NOTHING_HIDDEN)
            yield (
                items,
                Readings.from_views(look(self.last_seen, items, poses, Window.ahead(side), bool(see_through)), poses),
            )

    def write(self, items: np.ndarray, readings: Readings) -> News:
        """Take in these views, in order, in place. View i is of item `items[i]`."""
        poses = np.asarray(readings.poses, np.int64)
        side = readings.window.shape[0]
        sight = side if readings.window == Window.ahead(side) else LARGEST_VIEW  # only views are ever redrawn
        return News(*_write(self.cells, self.sights, items, readings.patches, poses, readings.place(self.size), sight))


@compiled
def _write(
    grids: np.ndarray,
    sights: np.ndarray,
    items: np.ndarray,
    patches: np.ndarray,
    poses: np.ndarray,
    covered: np.ndarray,
    sight: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, bool]:
    cells = grids.reshape(len(grids), -1)
    any_changed = False
    new_pose = np.zeros(len(items), np.bool_)
    fresh = np.zeros(covered.shape, np.bool_)
    changed_at = np.full(cells.shape, -1, np.int32)
    for n, item in enumerate(items):
        x, y, direction = poses[n]
        if not sights[item, x, y, direction]:
            new_pose[n] = True
            sights[item, x, y, direction] = sight + NOTHING_HIDDEN * (patches[n] != UNSEEN).all()
        for k, kind in enumerate(patches[n].ravel()):
            cell = covered[n, k]
            if cell < cells.shape[1]:
                before = cells[item, cell]
                cells[item, cell] = STOOD_ON[before] if kind == AGENT else kind
                fresh[n, k] = cells[item, cell] != before
                if fresh[n, k] and before != UNSEEN and before != AGENT:
                    changed_at[item, cell] = n
                    any_changed = True
    return new_pose, fresh.reshape(patches.shape), changed_at.reshape(grids.shape), any_changed
