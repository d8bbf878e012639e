"""Boxes of cells, for maps that have no given frame."""

from typing import Any, NamedTuple

import numpy as np

from envmap.config import LARGEST_GRID
from envmap.errors import require


class Box(NamedTuple):
    """The cells from `low` up to, but not including, `high`. Both are (x, y)."""

    low: tuple[int, int]
    high: tuple[int, int]

    @staticmethod
    def at(origin: Any, size: Any) -> "Box":
        (x, y), (width, height) = map(int, origin), map(int, size)
        return Box((x, y), (x + width, y + height))

    @staticmethod
    def around(cells: np.ndarray) -> "Box":
        """The least box that holds the cells [n, 2]."""
        return Box.at(cells.min(axis=0), np.ptp(cells, axis=0) + 1)

    @property
    def size(self) -> tuple[int, int]:
        return self.high[0] - self.low[0], self.high[1] - self.low[1]

    def widened(self, cells: int) -> "Box":
        """With so many more cells on each side."""
        return Box.at(np.subtract(self.low, cells), np.add(self.size, 2 * cells))

    def __or__(self, other: "Box") -> "Box":
        (left, top), (right, bottom) = map(min, self.low, other.low), map(max, self.high, other.high)
        return Box((left, top), (right, bottom))

    def __and__(self, other: "Box") -> "Box":
        low = np.maximum(self.low, other.low)
        return Box.at(low, (np.minimum(self.high, other.high) - low).clip(min=0))

    def holds(self, other: "Box") -> bool:
        return self | other == self

    def slices(self, within: "Box") -> tuple[slice, slice]:
        """Its cells, in an array [x, y] that spans a box around it."""
        (x, y), (width, height) = np.subtract(self.low, within.low).tolist(), self.size
        return slice(x, x + width), slice(y, y + height)

    def checked(self) -> "Box":
        """Itself, unless it is too large for a map."""
        require(
            max(self.size) <= LARGEST_GRID,
            f"This map would span {max(self.size):,} cells, but {LARGEST_GRID:,} a side is the limit. "
            "Give poses in cells, and start a new map for each episode.",
        )
        return self


def copy_overlap(target: Any, box: Box, source: Any, source_box: Box) -> None:
    """Write the cells that two arrays [items, x, y, ...] share into the first."""
    shared = box & source_box
    target[:, *shared.slices(box)] = source[:, *shared.slices(source_box)]


def reframed(array: np.ndarray, box: Box, new_box: Box) -> np.ndarray:
    """A copy of an array [items, x, y, ...] on another box, with zeros in any new cells."""
    new = np.zeros((len(array), *new_box.size, *array.shape[3:]), array.dtype)
    copy_overlap(new, new_box, array, box)
    return new
