"""The kinds of cell that a world's decoder can draw."""

from functools import cache

import numpy as np

from envmap.core.seeding import rng_for
from envmap.grid.world.cells import CODES, COLOUR, EMPTY, FIELD_SIZES, IS_BOX, IS_DOOR, IS_OWN, OUTSIDE, PORTABLE, WALL
from envmap.grid.world.layouts import Bank
from envmap.grid.world.splits import draw_layouts
from envmap.grid.world.worlds import World

LAYOUTS_READ = 256
_TYPE_AND_COLOUR = CODES[:, 0].astype(int) * FIELD_SIZES[1] + COLOUR


def palette_of(*worlds: World) -> list[tuple[int, int, int]]:
    """The codes that can occur in any of these worlds."""
    return [tuple(code) for code in CODES[np.any([_kinds_in(world) for world in worlds], axis=0)].tolist()]


@cache
def _kinds_in(world: World) -> np.ndarray:
    """Those in training layouts, with every state of their doors and own objects, and whatever their boxes may hold."""
    present = np.zeros(len(CODES), bool)
    if world.source.cell_metres:
        present[[OUTSIDE, EMPTY, WALL]] = True
        return present
    present[EMPTY] = present[Bank.of(draw_layouts(world, "train", LAYOUTS_READ, rng_for("palette"))).grids] = True
    doors = IS_DOOR & np.isin(COLOUR, COLOUR[present & IS_DOOR])
    own = IS_OWN & np.isin(_TYPE_AND_COLOUR, _TYPE_AND_COLOUR[present])
    return present | doors | own | (PORTABLE & (present & IS_BOX).any())
