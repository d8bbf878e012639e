"""Drawing layouts from one split of a world, and the palette: the kinds of cell in its training layouts."""

from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np

from envmap.config import Split, SplitRule
from envmap.core.seeding import rng_for
from envmap.grid.world.cells import (
    CODES,
)
from envmap.grid.world.layouts import Layout, choose_split
from envmap.grid.world.source import LayoutSource

PROBES_FOR_A_SECOND = 50  # layout in a split


def layouts_at(world: LayoutSource, seeds: Iterable[int]) -> list[Layout]:
    """What a reset with each seed gives."""
    return list(map(world.layout_maker(), seeds))


def split_note(world: LayoutSource, split: Split) -> str:
    """What a reader must know of scores on a split that the world cannot fill."""
    only_one = len({layout.id for layout in draw_layouts(world, split, PROBES_FOR_A_SECOND, rng_for("note"))}) == 1
    return (
        f"{world.env_id} has too few layouts to keep {split} layouts apart from training. "
        "Scores show how well known layouts are recalled, not how well new ones are mapped."
    ) + (" With one layout to choose from, recognition means nothing here and is not scored." if only_one else "")


def splits_for(world: LayoutSource, split: Split) -> frozenset[Split]:
    """An empty split borrows the training layouts, or all of them if there are none; see `split_note`."""
    filled = world.filled_splits
    return filled & {split} or filled & {"train"} or filled


def endless_layouts(
    world: LayoutSource, split: Split, rng: np.random.Generator, rule: SplitRule = "layout"
) -> Iterator[Layout]:
    """Endless layouts of one split, each as often as the world's own generator makes it."""
    layout_at = world.layout_maker()
    wanted = splits_for(world, split)
    for seed in world.draw_seeds(rng):
        if rule == "seed" and choose_split(seed) != split:
            continue
        if rule != "seed" and world.split_at(seed) not in (None, *wanted):
            continue
        layout = layout_at(seed)
        if rule == "seed" or layout.split in wanted:
            yield layout


def draw_layouts(
    world: LayoutSource, split: Split, count: int, rng: np.random.Generator, rule: SplitRule = "layout"
) -> list[Layout]:
    """The first `count` of `endless_layouts`."""
    return list(islice(endless_layouts(world, split, rng, rule), count))


def find_palette(*worlds: LayoutSource) -> list[tuple[int, int, int]]:
    """The codes that can occur in any of these worlds."""
    return [tuple(code) for code in CODES[np.unique(np.concatenate([world.palette for world in worlds]))].tolist()]
