"""Layouts drawn from stock MiniGrid, and the split that keeps test layouts out of training."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import islice
from typing import get_args

import numpy as np
from minigrid.minigrid_env import MiniGridEnv

from envmap.config import Split, SplitRule
from envmap.grid.cells import kinds_of
from envmap.grid.worlds import Pose, World, pose_of, reset

# A split that this many resets never hit is taken to be empty.
PROBES = 500


@dataclass(frozen=True)
class Layout:
    """One reset of a world."""

    seed: int
    grid: np.ndarray  # [x, y, 3]
    start: Pose

    @property
    def id(self) -> str:
        return layout_id(self.grid)

    @property
    def split(self) -> Split:
        return split_of(int(self.id, 16))


@dataclass(frozen=True)
class Bank:
    """Layouts stacked into arrays, so that a reset is an index and not a call to MiniGrid."""

    grids: np.ndarray  # kinds [layouts, x, y]
    starts: np.ndarray  # [layouts, 3]

    @classmethod
    def of(cls, layouts: Sequence[Layout]) -> "Bank":
        grids = kinds_of(np.stack([layout.grid for layout in layouts]))
        return cls(grids, np.array([layout.start for layout in layouts], dtype=np.int64))


def layout_id(grid: np.ndarray) -> str:
    return hashlib.sha256(np.ascontiguousarray(grid, np.uint8).tobytes()).hexdigest()[:16]


def split_of(number: int) -> Split:
    """The split of a layout id or a seed, by its last decimal digit."""
    digit = number % 10
    return "test" if digit < 2 else "valid" if digit == 2 else "train"


def layout_at(env: MiniGridEnv, seed: int) -> Layout:
    reset(env, seed)
    return Layout(int(seed), env.grid.encode(), pose_of(env))


def layouts_at(world: World, seeds: Iterable[int]) -> list[Layout]:
    env = world.make()
    return [layout_at(env, seed) for seed in seeds]


@cache
def filled_splits(world: World) -> frozenset[Split]:
    """The splits in which the world has layouts. Some worlds have a single layout."""
    env, found = world.make(), set()
    for seed in range(PROBES):
        found.add(layout_at(env, seed).split)
        if len(found) == len(get_args(Split)):
            break
    return frozenset(found)


def split_note(world: World, split: Split) -> str | None:
    """A warning if scores on this split would not be scores on new layouts."""
    if {split, "train"} <= filled_splits(world):
        return None
    return (
        f"{world.env_id} has too few layouts to keep {split} layouts apart from training. "
        "Scores show how well known layouts are recalled, not how well new ones are mapped."
    )


def layout_stream(world: World, split: Split, rng: np.random.Generator, rule: SplitRule = "layout") -> Iterator[Layout]:
    """Endless layouts of one split, each as often as the world's own generator makes it.

    An empty split borrows the training layouts, or all of them if there are none; see `split_note`.
    """
    env, filled = world.make(), filled_splits(world)
    wanted = {split} & filled or {"train"} & filled or filled
    while True:
        seed = int(rng.integers(2**31))
        if rule == "seed" and split_of(seed) != split:
            continue
        layout = layout_at(env, seed)
        if rule == "seed" or layout.split in wanted:
            yield layout


def draw_layouts(
    world: World, split: Split, count: int, rng: np.random.Generator, rule: SplitRule = "layout"
) -> list[Layout]:
    return list(islice(layout_stream(world, split, rng, rule), count))
