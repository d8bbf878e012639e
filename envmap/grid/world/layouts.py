"""Layouts, drawn from one split of a world."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import islice
from typing import get_args

import numpy as np
from minigrid.core.grid import Grid

from envmap.config import Split, SplitRule
from envmap.core.seeding import rng_for
from envmap.errors import require
from envmap.grid.world.cells import CODES, EMPTY, kinds_of
from envmap.grid.world.envs import Pose, minigrid_of, pose_of, reset
from envmap.grid.world.plans.scaling import known_box
from envmap.grid.world.plans.sources import PlanSource
from envmap.grid.world.splits import layout_id, split_of, split_of_layout
from envmap.grid.world.tiles import note_own_objects
from envmap.grid.world.worlds import World, keeps_basic_rules

# A split that this many resets never hit is taken to be empty.
PROBES = 500
PROBES_FOR_A_SECOND = 50  # layout in a split


@dataclass(frozen=True)
class Layout:
    """One reset of a world."""

    seed: int
    grid: np.ndarray  # [x, y, 3]
    start: Pose
    own_split: Split | None = None  # where its source says, and not its id

    @property
    def id(self) -> str:
        return layout_id(self.grid)

    @property
    def size(self) -> tuple[int, int]:
        return self.grid.shape[0], self.grid.shape[1]

    def trimmed(self) -> "Layout":
        """Without the outside to its right and below it, which only fills the world's grid."""
        columns, rows = known_box(self.grid[..., 0])
        return replace(self, grid=self.grid[: columns.stop, : rows.stop].copy())

    @property
    def split(self) -> Split:
        return self.own_split or split_of_layout(self.id)


@dataclass(frozen=True)
class Bank:
    """Layouts stacked into arrays, so that a reset is an index and not a call to MiniGrid."""

    grids: np.ndarray  # kinds [layouts, x, y]
    starts: np.ndarray  # [layouts, 3]
    seeds: list[int]

    @classmethod
    def of(cls, layouts: Sequence[Layout]) -> "Bank":
        """The layouts must be of one size."""
        grids = kinds_of(np.stack([layout.grid for layout in layouts]))
        starts = np.array([layout.start for layout in layouts], dtype=np.int64)
        return cls(grids, starts, [layout.seed for layout in layouts])


def layout_maker(world: World) -> Callable[[int], Layout]:
    """From a seed to its layout."""
    if plans := world.plans:
        return partial(_plan_layout, plans)
    # Some BabyAI levels remember their last layout, so that only a new env makes a seed's own.
    shared = world.make() if keeps_basic_rules(world) else None
    if shared:
        shared.gen_obs = lambda: {"image": None}  # the first view is half of a reset's cost

    def layout_at(seed: int) -> Layout:
        env = shared or world.make_with_rules()
        reset(env, seed)
        grid = _encoded(shared.grid) if shared else minigrid_of(env).grid.encode()
        if not shared:
            note_own_objects(minigrid_of(env).grid)
        require(
            grid.shape[:2] == world.size,
            f"{world.env_id} changes size between resets. Fix its size, or use MapWrapper with the minigrid mapper.",
        )
        return Layout(int(seed), grid, pose_of(env))

    return layout_at


def _plan_layout(plans: PlanSource, seed: int) -> Layout:
    kinds, start = plans.layout_at(int(seed))
    return Layout(int(seed), CODES.take(kinds, axis=0), start, plans.split_at(int(seed)))


def _encoded(grid: Grid) -> np.ndarray:
    """As `grid.encode()`, several times faster."""
    empty = CODES[EMPTY].tobytes()
    rows = b"".join([bytes(thing.encode()) if thing else empty for thing in grid.grid])
    return np.frombuffer(rows, np.uint8).reshape(grid.height, grid.width, 3).swapaxes(0, 1).copy()


def layouts_at(world: World, seeds: Iterable[int]) -> list[Layout]:
    """What a reset with each seed gives."""
    return list(map(layout_maker(world), seeds))


def filled_splits(world: World) -> frozenset[Split]:
    """The splits in which the world has layouts. Some worlds have a single layout."""
    return plans.filled_splits if (plans := world.plans) else _splits_met(world)


@cache
def _splits_met(world: World) -> frozenset[Split]:
    layout_at = layout_maker(world)
    found = set()
    for seed in range(PROBES):
        found.add(layout_at(seed).split)
        if len(found) == len(get_args(Split)):
            break
    return frozenset(found)


def split_note(world: World, split: Split) -> str | None:
    """A warning if scores on this split would not be scores on new layouts."""
    if {split, "train"} <= filled_splits(world):
        return None
    only_one = len({layout.id for layout in draw_layouts(world, split, PROBES_FOR_A_SECOND, rng_for("note"))}) == 1
    return (
        f"{world.env_id} has too few layouts to keep {split} layouts apart from training. "
        "Scores show how well known layouts are recalled, not how well new ones are mapped."
    ) + (" With one layout to choose from, recognition means nothing here and is not scored." if only_one else "")


def splits_for(world: World, split: Split) -> frozenset[Split]:
    """An empty split borrows the training layouts, or all of them if there are none; see `split_note`."""
    filled = filled_splits(world)
    return filled & {split} or filled & {"train"} or filled


def endless_layouts(
    world: World, split: Split, rng: np.random.Generator, rule: SplitRule = "layout"
) -> Iterator[Layout]:
    """Endless layouts of one split, each as often as the world's own generator makes it."""
    layout_at = layout_maker(world)
    wanted = splits_for(world, split)
    plans = world.plans
    while True:
        seed = int(rng.integers(2**31))
        if rule == "seed" and split_of(seed) != split:
            continue
        if plans and rule != "seed" and plans.split_at(seed) not in wanted:
            continue
        layout = layout_at(seed)
        if rule == "seed" or layout.split in wanted:
            yield layout


def draw_layouts(
    world: World, split: Split, count: int, rng: np.random.Generator, rule: SplitRule = "layout"
) -> list[Layout]:
    """The first `count` of `endless_layouts`."""
    return list(islice(endless_layouts(world, split, rng, rule), count))
