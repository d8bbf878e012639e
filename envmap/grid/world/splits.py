"""Drawing layouts from one split of a world, which keeps test layouts out of training."""

from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np

from envmap.config import Split, SplitRule
from envmap.core.seeding import rng_for
from envmap.grid.world.layouts import Layout, split_of
from envmap.grid.world.worlds import World

PROBES_FOR_A_SECOND = 50  # layout in a split


def layouts_at(world: World, seeds: Iterable[int]) -> list[Layout]:
    """What a reset with each seed gives."""
    return list(map(world.source.layout_maker(), seeds))


def split_note(world: World, split: Split) -> str | None:
    """A warning if scores on this split would not be scores on new layouts."""
    if {split, "train"} <= world.source.filled_splits:
        return None
    only_one = len({layout.id for layout in draw_layouts(world, split, PROBES_FOR_A_SECOND, rng_for("note"))}) == 1
    return (
        f"{world.env_id} has too few layouts to keep {split} layouts apart from training. "
        "Scores show how well known layouts are recalled, not how well new ones are mapped."
    ) + (" With one layout to choose from, recognition means nothing here and is not scored." if only_one else "")


def splits_for(world: World, split: Split) -> frozenset[Split]:
    """An empty split borrows the training layouts, or all of them if there are none; see `split_note`."""
    filled = world.source.filled_splits
    return filled & {split} or filled & {"train"} or filled


def endless_layouts(
    world: World, split: Split, rng: np.random.Generator, rule: SplitRule = "layout"
) -> Iterator[Layout]:
    """Endless layouts of one split, each as often as the world's own generator makes it."""
    source = world.source
    layout_at = source.layout_maker()
    wanted = splits_for(world, split)
    while True:
        seed = int(rng.integers(2**31))
        if rule == "seed" and split_of(seed) != split:
            continue
        if rule != "seed" and source.split_at(seed) not in (None, *wanted):
            continue
        layout = layout_at(seed)
        if rule == "seed" or layout.split in wanted:
            yield layout


def draw_layouts(
    world: World, split: Split, count: int, rng: np.random.Generator, rule: SplitRule = "layout"
) -> list[Layout]:
    """The first `count` of `endless_layouts`."""
    return list(islice(endless_layouts(world, split, rng, rule), count))
