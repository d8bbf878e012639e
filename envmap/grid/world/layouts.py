"""Layouts, and the protocol of their sources."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

import gymnasium as gym
import numpy as np

from envmap.config import Split
from envmap.grid.world.cells import CODES, OUTSIDE, to_kinds
from envmap.grid.world.envs import Pose


@dataclass(frozen=True)
class Layout:
    """One reset of a world."""

    seed: int
    grid: np.ndarray  # [x, y, 3]
    start: Pose
    own_split: Split | None = None  # where its source says, and not its id
    cell_metres: float | None = None  # if it is a building's

    @property
    def id(self) -> str:
        return layout_id(self.grid)

    @property
    def size(self) -> tuple[int, int]:
        return self.grid.shape[0], self.grid.shape[1]

    def trim(self) -> "Layout":
        """Without the outside to its right and below it, which only fills the world's grid."""
        width, height = np.argwhere(self.grid[..., 0] != CODES[OUTSIDE, 0]).max(axis=0) + 1
        return replace(self, grid=self.grid[:width, :height].copy())

    @property
    def split(self) -> Split:
        return self.own_split or choose_split(int(self.id, 16))


@dataclass(frozen=True)
class Bank:
    """Layouts stacked into arrays, so that a reset is an index and not a call to MiniGrid."""

    grids: np.ndarray  # kinds [layouts, x, y]
    starts: np.ndarray  # [layouts, 3]
    seeds: list[int]

    @classmethod
    def stack(cls, layouts: Sequence[Layout]) -> "Bank":
        """The layouts must be of one size."""
        grids = to_kinds(np.stack([layout.grid for layout in layouts]))
        starts = np.array([layout.start for layout in layouts], dtype=np.int64)
        return cls(grids, starts, [layout.seed for layout in layouts])


class LayoutSource(Protocol):
    """Where a world's layouts come from, and the split of each: a MiniGrid env, plans, or a generator."""

    cell_metres: float | None = None  # if its layouts are of buildings
    files: Sequence[Path] = ()  # those of the user's that it reads

    @property
    def filled_splits(self) -> frozenset[Split]:
        """Those in which it has layouts. Some worlds have a single layout."""

    @property
    def keeps_basic_rules(self) -> bool:
        """Whether MiniGrid's own step and objects are all there is to it, so that the simulator is exact."""

    def layout_maker(self) -> Callable[[int], Layout]:
        """From a seed to its layout."""

    def split_at(self, seed: int) -> Split | None:
        """None if it follows from the layout's id."""
        return None

    def make_env(self) -> gym.Env:
        """A new env, whose reset with a seed gives that seed's layout."""


def layout_id(grid: np.ndarray) -> str:
    """16 hex digits of the hash of a grid [x, y, 3]."""
    return hashlib.sha256(np.ascontiguousarray(grid, np.uint8).tobytes()).hexdigest()[:16]


def choose_split(number: int) -> Split:
    """The split of a layout id or a seed, by its last decimal digit."""
    digit = number % 10
    return "test" if digit < 2 else "valid" if digit == 2 else "train"
