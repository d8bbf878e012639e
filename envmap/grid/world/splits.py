"""Drawing layouts from one split of a world, and the palette: the kinds of cell in its training layouts."""

from collections.abc import Iterable, Iterator
from functools import cache
from itertools import islice

import numpy as np

from envmap.config import Split, SplitRule
from envmap.core.seeding import rng_for
from envmap.grid.world.cells import CODES, COLOUR, EMPTY, FIELD_SIZES, IS_BOX, IS_DOOR, IS_OWN, OUTSIDE, PORTABLE, WALL
from envmap.grid.world.layouts import Bank, Layout, choose_split
from envmap.grid.world.worlds import WorldSpec

PROBES_FOR_A_SECOND = 50  # layout in a split
LAYOUTS_READ = 256
_TYPE_AND_COLOUR = CODES[:, 0].astype(int) * FIELD_SIZES[1] + COLOUR


def layouts_at(world: WorldSpec, seeds: Iterable[int]) -> list[Layout]:
    """What a reset with each seed gives."""
    return list(map(world.source.layout_maker(), seeds))


def split_note(world: WorldSpec, split: Split) -> str | None:
    """A warning if scores on this split would not be scores on new layouts."""
    if {split, "train"} <= world.source.filled_splits:
        return None
    only_one = len({layout.id for layout in draw_layouts(world, split, PROBES_FOR_A_SECOND, rng_for("note"))}) == 1
    return (
        f"{world.env_id} has too few layouts to keep {split} layouts apart from training. "
        "Scores show how well known layouts are recalled, not how well new ones are mapped."
    ) + (" With one layout to choose from, recognition means nothing here and is not scored." if only_one else "")


def splits_for(world: WorldSpec, split: Split) -> frozenset[Split]:
    """An empty split borrows the training layouts, or all of them if there are none; see `split_note`."""
    filled = world.source.filled_splits
    return filled & {split} or filled & {"train"} or filled


def endless_layouts(
    world: WorldSpec, split: Split, rng: np.random.Generator, rule: SplitRule = "layout"
) -> Iterator[Layout]:
    """Endless layouts of one split, each as often as the world's own generator makes it."""
    source = world.source
    layout_at = source.layout_maker()
    wanted = splits_for(world, split)
    for seed in source.draw_seeds(rng):
        if rule == "seed" and choose_split(seed) != split:
            continue
        if rule != "seed" and source.split_at(seed) not in (None, *wanted):
            continue
        layout = layout_at(seed)
        if rule == "seed" or layout.split in wanted:
            yield layout


def draw_layouts(
    world: WorldSpec, split: Split, count: int, rng: np.random.Generator, rule: SplitRule = "layout"
) -> list[Layout]:
    """The first `count` of `endless_layouts`."""
    return list(islice(endless_layouts(world, split, rng, rule), count))


def find_palette(*worlds: WorldSpec) -> list[tuple[int, int, int]]:
    """The codes that can occur in any of these worlds."""
    return [tuple(code) for code in CODES[np.any([_kinds_in(world) for world in worlds], axis=0)].tolist()]


@cache
def _kinds_in(world: WorldSpec) -> np.ndarray:
    """Those in training layouts, with every state of their doors and own objects, and whatever their boxes may hold."""
    present = np.zeros(len(CODES), bool)
    if world.legend:
        present[world.legend.kinds] = True
        return present
    if world.source.cell_metres:
        present[[OUTSIDE, EMPTY, WALL]] = True
        return present
    present[EMPTY] = present[Bank.stack(draw_layouts(world, "train", LAYOUTS_READ, rng_for("palette"))).grids] = True
    doors = IS_DOOR & np.isin(COLOUR, COLOUR[present & IS_DOOR])
    own = IS_OWN & np.isin(_TYPE_AND_COLOUR, _TYPE_AND_COLOUR[present])
    return present | doors | own | (PORTABLE & (present & IS_BOX).any())
