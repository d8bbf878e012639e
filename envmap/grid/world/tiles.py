"""Pictures of grids and views in MiniGrid's own tiles. Grids are [x, y]; pictures are [y, x, RGB]."""

import copy
from functools import cache

import numpy as np
from minigrid.core.constants import COLORS, IDX_TO_COLOR
from minigrid.core.grid import Grid
from minigrid.core.world_object import WorldObj

from envmap.grid.world.cells import AGENT, CODES, EMPTY, IS_WALL, LAVA, OWN_TYPES, STAND_IN, UNSEEN, to_kinds
from envmap.grid.world.legend import Legend
from envmap.grid.world.sight import own_cell

FACING_UP = 3
VIEW_TILE = 8  # pixels, as in MiniGrid's RGB wrapper


SMALLEST_TILE = 10
DIMMED = 0.65  # the brightness of a legend's colours, in cells that are not lit
FLAT = np.array([COLORS[IDX_TO_COLOR[colour]] for colour in CODES[:, 1].tolist()], np.uint8)  # by kind
FLAT[IS_WALL] = 0
FLAT[[UNSEEN, EMPTY, AGENT, LAVA]] = (70, 72, 80), (245, 245, 240), (230, 40, 40), (255, 128, 0)
TINTED = FLAT.copy()
TINTED[IS_WALL] = 25, 60, 130
TINTED[EMPTY] = 160, 190, 230

_OWN_OBJECTS: dict[int, WorldObj] = {}  # by kind


def note_own_objects(grid: Grid) -> None:
    """Keep one of each of the user's own objects in `grid`, since only they know how they look."""
    for thing in grid.grid:
        if thing and thing.encode()[0] in OWN_TYPES:
            kind = int(to_kinds(np.array(thing.encode())))
            if type(_OWN_OBJECTS.get(kind)) is not type(thing):
                _OWN_OBJECTS[kind] = copy.copy(thing)
                tile.cache_clear()


@cache
def tile(kind: int, pixels: int, lit: bool = False, agent_direction: int | None = None) -> np.ndarray:
    """uint8 [y, x, RGB] of one cell, perhaps with the agent on it."""
    thing = _OWN_OBJECTS.get(kind) or WorldObj.decode(*CODES[STAND_IN[kind]].tolist())
    return Grid.render_tile(thing, agent_direction, lit, pixels).astype(np.uint8)


def draw_grid(
    kinds: np.ndarray, pixels: int, lit: np.ndarray | None = None, pose: tuple[int, int, int] | None = None
) -> np.ndarray:
    """Kinds [x, y] -> uint8 [y * pixels, x * pixels, RGB], with the cells `lit` [x, y] highlighted."""
    lit = np.zeros(kinds.shape, bool) if lit is None else lit
    used, which = np.unique(2 * kinds.astype(int) + lit, return_inverse=True)
    tiles = np.stack([tile(int(key // 2), pixels, bool(key % 2)) for key in used])[which.reshape(kinds.shape)]
    if pose is not None:
        x, y, direction = pose
        tiles[x, y] = tile(int(kinds[x, y]), pixels, bool(lit[x, y]), int(direction))
    return tiles.transpose(1, 2, 0, 3, 4).reshape(kinds.shape[1] * pixels, kinds.shape[0] * pixels, 3)


def draw_map(
    kinds: np.ndarray,
    pixels: int,
    lit: np.ndarray | None = None,
    pose: tuple[int, int, int] | None = None,
    legend: Legend | None = None,
) -> np.ndarray:
    """In tiles if there is room, and otherwise flat and without the agent. With a `legend`, in its colours."""
    if legend:
        brightness = 1 if lit is None else np.where(lit, 1, DIMMED)[..., None]
        return _enlarge((legend.rgb[kinds] * brightness).astype(np.uint8), pixels)
    return draw_grid(kinds, pixels, lit, pose) if pixels >= SMALLEST_TILE else draw_flat(kinds, pixels, lit)


def draw_flat(kinds: np.ndarray, pixels: int, lit: np.ndarray | None) -> np.ndarray:
    """As a floor plan, for cells that are too small for tiles. Those not `lit` are tinted, unless it is None."""
    colours = FLAT[kinds] if lit is None else np.where(lit[..., None], FLAT[kinds], TINTED[kinds])
    return _enlarge(colours, pixels)


def _enlarge(colours: np.ndarray, pixels: int) -> np.ndarray:
    return colours.swapaxes(0, 1).repeat(pixels, axis=0).repeat(pixels, axis=1)


def draw_views(views: np.ndarray, pixels: int = VIEW_TILE) -> np.ndarray:
    """Symbolic views [n, side, side, 3] -> stock MiniGrid's RGB ones [n, y, x, RGB]."""
    count, side = views.shape[:2]
    looks = to_kinds(views).astype(int)
    looks[:, *own_cell(side)] += len(CODES)  # with the agent on it
    tiles = np.zeros((2 * len(CODES), pixels, pixels, 3), np.uint8)
    for look in np.flatnonzero(np.bincount(looks.ravel())).tolist():
        with_agent, kind = divmod(look, len(CODES))
        tiles[look] = tile(kind, pixels, kind != UNSEEN, FACING_UP if with_agent else None)
    return tiles[looks].transpose(0, 2, 3, 1, 4, 5).reshape(count, side * pixels, side * pixels, 3)


def view_tiles(kinds: np.ndarray) -> np.ndarray:
    """[kinds, y, x, RGB]: how each looks in the RGB view of an empty-handed agent."""
    return np.stack([tile(k, VIEW_TILE, k != UNSEEN, FACING_UP if k == AGENT else None) for k in kinds.tolist()])
