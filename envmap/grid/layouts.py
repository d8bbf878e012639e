"""Layouts drawn from stock MiniGrid, and the split that keeps test layouts out of training."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
from minigrid.minigrid_env import MiniGridEnv

from envmap.config import Split, SplitRule
from envmap.errors import EnvmapError
from envmap.grid.cells import kinds_of
from envmap.grid.worlds import Pose, World, pose_of, reset

# With a tenth of layouts in a split, this many misses in a row means that it has none worth waiting for.
MAX_MISSES = 2000


@dataclass(frozen=True)
class Layout:
    """One reset of a world."""

    seed: int
    grid: np.ndarray  # [x, y, 3]
    start: Pose

    @property
    def id(self) -> str:
        return layout_id(self.grid)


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


def layout_stream(world: World, split: Split, rng: np.random.Generator, rule: SplitRule = "layout") -> Iterator[Layout]:
    """Endless layouts of one split, each as often as the world's own generator makes it."""
    env, misses = world.make(), 0
    while misses < MAX_MISSES:
        seed = int(rng.integers(2**31))
        if rule == "seed" and split_of(seed) != split:
            continue
        layout = layout_at(env, seed)
        if rule == "seed" or split_of(int(layout.id, 16)) == split:
            misses = 0
            yield layout
        else:
            misses += 1
    raise EnvmapError(f"{world.env_id} has too few layouts: none is in the {split} split. Choose a more varied env.")


def draw_layouts(
    world: World, split: Split, count: int, rng: np.random.Generator, rule: SplitRule = "layout"
) -> list[Layout]:
    return list(islice(layout_stream(world, split, rng, rule), count))
