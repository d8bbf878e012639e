"""The kinds of cell that a world's decoder can draw."""

from functools import cache

import numpy as np

from envmap.core.seeding import stream
from envmap.grid.cells import CODES, EMPTY, IS_DOOR
from envmap.grid.layouts import Bank, draw_layouts
from envmap.grid.worlds import World

LAYOUTS_READ = 256


@cache
def palette_of(world: World) -> list[tuple[int, int, int]]:
    """The codes in training layouts, with every state of their doors."""
    present = np.zeros(len(CODES), bool)
    present[EMPTY] = present[Bank.of(draw_layouts(world, "train", LAYOUTS_READ, stream("palette"))).grids] = True
    present |= IS_DOOR & np.isin(CODES[:, 1], CODES[present & IS_DOOR, 1])
    return [tuple(code) for code in CODES[present].tolist()]
