"""Pictures of grids and views in MiniGrid's own tiles. Grids are [x, y]; pictures are [y, x, RGB]."""

import copy
from collections.abc import Sequence
from functools import cache

import numpy as np
from minigrid.core.constants import COLORS, IDX_TO_COLOR, OBJECT_TO_IDX
from minigrid.core.grid import Grid
from minigrid.core.world_object import WorldObj
from PIL import Image, ImageDraw

from envmap.config import LARGEST_STOCK_GRID
from envmap.grid.world.cells import (
    AGENT,
    CODES,
    CUSTOM_TYPES,
    EMPTY,
    FIELD_SIZES,
    IS_CUSTOM,
    IS_WALL,
    LAVA,
    STAND_IN,
    UNSEEN,
    WALKABLE,
    to_kinds,
)
from envmap.grid.world.legend import AGENT_COLOUR, AGENT_RADIUS, Legend, enlarge, to_pixels
from envmap.grid.world.sight import agent_cell

FACING_UP = 3
VIEW_TILE = 8  # pixels, as in MiniGrid's RGB wrapper


SMALLEST_TILE = 10
PLAN_GROWTH = 2.2  # of a panel that shows a plan
TRAIL = (80, 190, 255)
PREDICTED_WALL = (10, 70, 170)
PREDICTED_FLOOR = (14, 26, 66)
TINTED_SHARE = 0.65  # of a tile's own colours, that is added to those
DART = np.array([0.38, -0.38 + 0.31j, -0.38 - 0.31j])  # MiniGrid's agent, facing east
IN_VIEW = (255, 232, 150)  # on a plan
FLAT = np.array([COLORS[IDX_TO_COLOR[colour]] for colour in CODES[:, 1].tolist()], np.uint8)  # by kind
FLAT[IS_WALL] = 0
FLAT[[UNSEEN, EMPTY, AGENT, LAVA]] = (70, 72, 80), (245, 245, 240), (230, 40, 40), (255, 128, 0)
TINTED = FLAT.copy()
TINTED[IS_WALL] = 25, 60, 130
TINTED[EMPTY] = 160, 190, 230

_CUSTOM_OBJECTS: dict[int, WorldObj] = {}  # by kind


def note_custom_objects(grid: Grid) -> None:
    """Keep one of each of the user's own objects in `grid`, since only they know how they look."""
    for thing in grid.grid:
        if thing and thing.encode()[0] in CUSTOM_TYPES:
            kind = int(to_kinds(np.array(thing.encode())))
            if type(_CUSTOM_OBJECTS.get(kind)) is not type(thing):
                _CUSTOM_OBJECTS[kind] = copy.copy(thing)
                tile.cache_clear()


@cache
def tile(kind: int, pixels: int, lit: bool = False, agent_direction: int | None = None) -> np.ndarray:
    """uint8 [y, x, RGB] of one cell, perhaps with the agent on it."""
    thing = _CUSTOM_OBJECTS.get(kind) or WorldObj.decode(*CODES[STAND_IN[kind]].tolist())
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


def draw_flat(kinds: np.ndarray, pixels: int, lit: np.ndarray | None) -> np.ndarray:
    """As a floor plan, for cells that are too small for tiles. Those not `lit` are tinted, unless it is None."""
    colours = FLAT[kinds] if lit is None else np.where(lit[..., None], FLAT[kinds], TINTED[kinds])
    return enlarge(colours, pixels)


def draw_views(views: np.ndarray, pixels: int = VIEW_TILE) -> np.ndarray:
    """Symbolic views [n, side, side, 3] -> stock MiniGrid's RGB ones [n, y, x, RGB]."""
    count, side = views.shape[:2]
    looks = to_kinds(views).astype(int)
    looks[:, *agent_cell(side)] += len(CODES)  # with the agent on it
    tiles = np.zeros((2 * len(CODES), pixels, pixels, 3), np.uint8)
    for look in np.flatnonzero(np.bincount(looks.ravel())).tolist():
        with_agent, kind = divmod(look, len(CODES))
        tiles[look] = tile(kind, pixels, kind != UNSEEN, FACING_UP if with_agent else None)
    return tiles[looks].transpose(0, 2, 3, 1, 4, 5).reshape(count, side * pixels, side * pixels, 3)


def view_tiles(kinds: np.ndarray) -> np.ndarray:
    """[kinds, y, x, RGB]: how each looks in the RGB view of an empty-handed agent."""
    return np.stack([tile(k, VIEW_TILE, k != UNSEEN, FACING_UP if k == AGENT else None) for k in kinds.tolist()])


class TileLegend(Legend):
    """MiniGrid's legend. A class is a type of object, and a kind also has a colour and a state, which tiles show."""

    tossed = 2
    caption = "blue is predicted"

    @property
    def key(self) -> dict[str, str]:
        return {}

    @property
    def numbers(self) -> dict[str, int]:
        return {name: number for name, number in OBJECT_TO_IDX.items() if name not in ("unseen", "agent")}

    def network_kinds(self, palette: np.ndarray) -> np.ndarray:
        return np.union1d(np.flatnonzero(~IS_CUSTOM), palette)

    def one_hot(self, kinds: np.ndarray) -> np.ndarray:
        """[kinds, 20 or more]: type, colour and state, each one-hot."""
        codes = CODES[kinds]
        sizes = (max(FIELD_SIZES[0], codes[:, 0].max() + 1), *FIELD_SIZES[1:])
        return np.hstack([np.eye(size, dtype=np.float32)[codes[:, field]] for field, size in enumerate(sizes)])

    def to_classes(self, kinds: np.ndarray) -> np.ndarray:
        return CODES[kinds, 0]

    def for_users(self, kinds: np.ndarray) -> np.ndarray:
        return CODES[kinds]

    def find_passable(self, stood_on: np.ndarray) -> np.ndarray:
        return WALKABLE

    def cell_pixels(self, size: Sequence[int], side: int, is_a_building: bool = False) -> int:
        if is_a_building or max(size) > LARGEST_STOCK_GRID:
            return min(max(round(PLAN_GROWTH * side / max(size)), 1), SMALLEST_TILE - 1)
        return max(side // max(size), SMALLEST_TILE)

    def draws_a_plan(self, pixels: int) -> bool:
        return pixels < SMALLEST_TILE

    def draw(self, kinds: np.ndarray, pixels: int, lit: np.ndarray | None = None) -> np.ndarray:
        """Cells that are `lit` look as they do in MiniGrid, and the others are blue."""
        if self.draws_a_plan(pixels):
            return draw_flat(kinds, pixels, lit)
        picture = draw_grid(kinds, pixels)
        if lit is None:
            return picture
        tints = np.where(IS_WALL[kinds, None], PREDICTED_WALL, PREDICTED_FLOOR)
        tinted = (enlarge(tints, pixels) + TINTED_SHARE * picture).clip(max=255).astype(np.uint8)
        return np.where(enlarge(lit[..., None], pixels), picture, tinted)

    def draw_agent(self, draw: ImageDraw.ImageDraw, pixels: int, pose: np.ndarray) -> None:
        if self.draws_a_plan(pixels):
            super().draw_agent(draw, pixels, pose)
        else:
            corners = (pose[:2] + 0.5) @ (1, 1j) + DART * 1j ** int(pose[2])
            draw.polygon([(pixels * corner.real, pixels * corner.imag) for corner in corners], AGENT_COLOUR)

    def draw_walk(self, kinds: np.ndarray, pixels: int, lit: np.ndarray | None, poses: np.ndarray) -> Image.Image:
        x, y, direction = poses[-1].tolist()
        is_a_plan = self.draws_a_plan(pixels)
        picture = draw_flat(kinds, pixels, None) if is_a_plan else draw_grid(kinds, pixels, lit, (x, y, direction))
        if is_a_plan and lit is not None:
            picture[enlarge(lit & (kinds == EMPTY), pixels)] = IN_VIEW
        image = Image.fromarray(picture)
        box = (x * pixels, y * pixels, (x + 1) * pixels, (y + 1) * pixels)
        agent = image.crop(box)
        centres = to_pixels(poses, pixels)
        draw = ImageDraw.Draw(image)
        draw.line(centres, AGENT_COLOUR if is_a_plan else TRAIL, width=max(1, pixels // 8), joint="curve")
        image.paste(agent, box)
        if is_a_plan:
            draw.circle(centres[-1], AGENT_RADIUS, AGENT_COLOUR)
        return image


_TYPES = (*sorted(OBJECT_TO_IDX, key=OBJECT_TO_IDX.get)[: FIELD_SIZES[0]], *(f"type {n}" for n in CUSTOM_TYPES))
_USUAL_KINDS = [int((CODES[:, 0] == number).argmax()) for number in range(len(_TYPES))]
TILES = TileLegend(_TYPES, tuple(f"#{FLAT[kind].tobytes().hex()}" for kind in _USUAL_KINDS), ("empty", "floor", "goal"))
