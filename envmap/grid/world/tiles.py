"""Pictures of grids and views in MiniGrid's own tiles. Grids are [x, y]; pictures are [y, x, RGB]."""

from functools import cache

import numpy as np
from minigrid.core.grid import Grid
from minigrid.core.world_object import WorldObj

from envmap.grid.world.cells import AGENT, CODES, UNSEEN, kinds_of
from envmap.grid.world.sight import own_cell

FACING_UP = 3
VIEW_TILE = 8  # pixels, as in MiniGrid's RGB wrapper


@cache
def tile(kind: int, pixels: int, lit: bool = False, agent_direction: int | None = None) -> np.ndarray:
    """uint8 [y, x, RGB] of one cell, perhaps with the agent on it."""
    return Grid.render_tile(WorldObj.decode(*CODES[kind].tolist()), agent_direction, lit, pixels).astype(np.uint8)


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


def draw_view(view: np.ndarray, pixels: int = VIEW_TILE) -> np.ndarray:
    """Stock MiniGrid's RGB view, from the symbolic one."""
    kinds = kinds_of(view)
    return draw_grid(kinds, pixels, kinds != UNSEEN, (*own_cell(len(view)), FACING_UP))


def view_tiles() -> np.ndarray:
    """[kind, y, x, RGB]: how each kind looks in the RGB view of an empty-handed agent."""
    return np.stack([tile(k, VIEW_TILE, k != UNSEEN, FACING_UP if k == AGENT else None) for k in range(len(CODES))])
