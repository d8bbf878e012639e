"""Layouts, their ids, and the splits that follow from those."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from envmap.config import Split
from envmap.grid.world.cells import CODES, OUTSIDE, WALL, to_kinds
from envmap.grid.world.sight import Pose

NO_TARGET = (-1, -1)


@dataclass(frozen=True)
class Layout:
    """One reset of a world."""

    seed: int
    grid: np.ndarray  # [x, y, 3]
    start: Pose
    given_split: Split | None = None  # where its source says, and not its id
    cell_metres: float | None = None  # if it is a building's
    mission: str = ""
    boxed: tuple[tuple[int, int, int], ...] = ()  # x, y and the kind inside each box that holds something
    target: tuple[int, int] = NO_TARGET  # where the thing lies whose pickup, or the door whose opening, is the task
    is_whole: bool = True  # if not, nobody knows it, and `grid` has only the cells that a walk saw, as first seen
    step_limit: int | None = None  # in place of its world's, in a batch of several worlds

    @property
    def id(self) -> str:
        return layout_id(self.grid if self.is_whole else np.array([self.seed], np.uint64).view(np.uint8))

    @property
    def size(self) -> tuple[int, int]:
        return self.grid.shape[0], self.grid.shape[1]

    def padded(self, size: Sequence[int] | np.ndarray) -> "Layout":
        """The layout with unknown cells to its right and below it, up to at least this size."""
        width, height = np.maximum(np.subtract(size, self.size), 0)
        return replace(self, grid=np.pad(self.grid, ((0, width), (0, height), (0, 0)))) if width or height else self

    def trim(self) -> "Layout":
        """The layout without the outside to its right and below it, which only fills the world's grid."""
        width, height = np.argwhere(self.grid[..., 0] != CODES[OUTSIDE, 0]).max(axis=0) + 1
        return replace(self, grid=self.grid[:width, :height].copy())

    @property
    def split(self) -> Split:
        return self.given_split or choose_split(int(self.id, 16))


def stack_grids(layouts: Sequence[Layout], margin: int = WALL) -> np.ndarray:
    """Kinds [layouts, x, y]. The kind `margin` fills the grid of a layout that is smaller than the others."""
    grids = np.full((len(layouts), *np.max([layout.size for layout in layouts], axis=0)), margin, np.uint8)
    for grid, layout in zip(grids, layouts, strict=True):
        grid[: layout.size[0], : layout.size[1]] = to_kinds(layout.grid)
    return grids


def layout_id(grid: np.ndarray) -> str:
    """16 hex digits of the hash of a grid [x, y, 3]."""
    return hashlib.sha256(np.ascontiguousarray(grid, np.uint8).tobytes()).hexdigest()[:16]


def choose_split(number: int) -> Split:
    """The split of a layout id or a seed, by its last decimal digit."""
    digit = number % 10
    return "test" if digit < 2 else "valid" if digit == 2 else "train"
