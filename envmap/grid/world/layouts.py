"""Layouts, and the protocol of their sources."""

import hashlib
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Protocol, get_args

import gymnasium as gym
import numpy as np
from minigrid.core.constants import COLOR_TO_IDX, OBJECT_TO_IDX

from envmap.config import Split
from envmap.grid.world.cells import CODES, EMPTY, GOAL, OUTSIDE, WALL, to_kinds
from envmap.grid.world.envs import Pose

NO_TARGET = (-1, -1)
RESETS_FOR_A_SPLIT = 500  # one that so many never hit is taken to be empty
_FETCHING = re.compile(r"(?:go |you must )?(?:pick up|get|fetch) (?:the|a) (\w+) (key|ball|box)")
_PLAIN_TASKS = re.compile(r".*\b(goal|goal square)|open the door|")


@dataclass(frozen=True)
class Layout:
    """One reset of a world."""

    seed: int
    grid: np.ndarray  # [x, y, 3]
    start: Pose
    own_split: Split | None = None  # where its source says, and not its id
    cell_metres: float | None = None  # if it is a building's
    mission: str = ""
    boxed: tuple[tuple[int, int, int], ...] = ()  # x, y and the kind inside each box that holds something
    target: tuple[int, int] = NO_TARGET  # where the thing lies whose pickup, or the door whose opening, is the task
    is_whole: bool = True  # if not, nobody knows it, and `grid` has only the cells that a walk saw, as first seen

    @property
    def id(self) -> str:
        return layout_id(self.grid if self.is_whole else np.array([self.seed], np.uint64).view(np.uint8))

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
    boxed: np.ndarray  # kinds [layouts, x, y]: what the box there holds, or else empty
    targets: np.ndarray  # [layouts, 2]
    wanted: np.ndarray  # kinds [layouts]: what the mission's words ask for
    missions: list[str]
    step_limits: np.ndarray | None = None  # [layouts], if they are of several worlds

    @classmethod
    def stack(cls, layouts: Sequence[Layout]) -> "Bank":
        """Walls fill the grid of a layout that is smaller than the others."""
        grids = np.full((len(layouts), *np.max([layout.size for layout in layouts], axis=0)), WALL, np.uint8)
        boxed = np.full_like(grids, EMPTY)
        for n, layout in enumerate(layouts):
            grids[n, : layout.size[0], : layout.size[1]] = to_kinds(layout.grid)
            for x, y, kind in layout.boxed:
                boxed[n, x, y] = kind
        starts = np.array([layout.start for layout in layouts], dtype=np.int64)
        targets = np.array([layout.target for layout in layouts])
        wanted = np.array([read_mission(layout.mission) for layout in layouts], np.uint8)
        return cls(
            grids,
            starts,
            [layout.seed for layout in layouts],
            boxed,
            targets,
            wanted,
            [each.mission for each in layouts],
        )


@lru_cache(1024)
def read_mission(mission: str) -> int:
    """The kind of thing that it asks to pick up, or else the goal."""
    asked = _FETCHING.search(mission)
    if not (asked and asked[1] in COLOR_TO_IDX):
        return GOAL
    return int(to_kinds(np.array([OBJECT_TO_IDX[asked[2]], COLOR_TO_IDX[asked[1]], 0])))


def is_plain_mission(mission: str) -> bool:
    """Whether all that it asks is to reach the goal, to open the only door or to pick one thing up."""
    return bool(_PLAIN_TASKS.fullmatch(mission) or (read_mission(mission) != GOAL and _FETCHING.fullmatch(mission)))


class LayoutSource(Protocol):
    """Where a world's layouts come from, and the split of each: an env, plans, a generator or recordings."""

    cell_metres: float | None = None  # if its layouts are of buildings
    files: Sequence[Path] = ()  # those of the user's that it reads

    @property
    def has_targets(self) -> bool:
        """Whether its layouts have a `target`."""
        return False

    @property
    def filled_splits(self) -> frozenset[Split]:
        """Those in which it has layouts. Some worlds have a single layout."""

    @property
    def keeps_basic_rules(self) -> bool:
        """Whether MiniGrid's own step, its objects and a target are all there is to it, as in the simulator."""

    def layout_maker(self) -> Callable[[int], Layout]:
        """From a seed to its layout."""

    def draw_seeds(self, rng: np.random.Generator) -> Iterator[int]:
        """Endless."""
        while True:
            yield int(rng.integers(2**31))

    def count_in(self, splits: Collection[Split]) -> int | None:
        """How many seeds these have, if they can all be gone through."""
        return None

    def split_at(self, seed: int) -> Split | None:
        """None if it follows from the layout's id."""
        return None

    def make_env(self) -> gym.Env:
        """A new env, whose reset with a seed gives that seed's layout."""


def find_filled_splits(source: LayoutSource) -> frozenset[Split]:
    """Of a source whose layouts are resets."""
    found = set()
    for layout in map(source.layout_maker(), range(RESETS_FOR_A_SPLIT)):
        found.add(layout.split)
        if len(found) == len(get_args(Split)):
            break
    return frozenset(found)


def layout_id(grid: np.ndarray) -> str:
    """16 hex digits of the hash of a grid [x, y, 3]."""
    return hashlib.sha256(np.ascontiguousarray(grid, np.uint8).tobytes()).hexdigest()[:16]


def choose_split(number: int) -> Split:
    """The split of a layout id or a seed, by its last decimal digit."""
    digit = number % 10
    return "test" if digit < 2 else "valid" if digit == 2 else "train"
