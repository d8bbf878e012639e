"""Pictures of a map and of its uncertainty, where no truth is at hand."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from envmap.config import LARGEST_STOCK_GRID
from envmap.grid.world.tiles import SMALLEST_TILE, draw_map
from envmap.reports.layout import HEAT, add_label, row

PANEL_SIDE = 242  # about; tiles are whole pixels
HEAT_LEGEND = "black: sure; yellow: a coin toss"
PLAN_GROWTH = 2.2  # of a panel that shows a plan
GRID_LINE = 50  # its grey


def tile_pixels(size: Sequence[int], side: int = PANEL_SIDE, is_a_building: bool = False) -> int:
    """The side of a cell, in a panel of about `side` pixels. A building, or a very large grid, is drawn as a plan."""
    if is_a_building or max(size) > LARGEST_STOCK_GRID:
        return min(max(round(PLAN_GROWTH * side / max(size)), 1), SMALLEST_TILE - 1)
    return max(side // max(size), SMALLEST_TILE)


def map_picture(kinds: np.ndarray, seen: np.ndarray, pixels: int) -> Image.Image:
    """Of kinds [x, y], with the `seen` cells lit."""
    return Image.fromarray(draw_map(kinds, pixels, seen))


def entropy_picture(entropy: np.ndarray, pixels: int) -> Image.Image:
    """Of nats [x, y], from none (black) to a coin toss or more (yellow)."""
    levels = (np.minimum(entropy.T / np.log(2), 1) * (len(HEAT) - 1)).round().astype(int)
    picture = HEAT[levels].repeat(pixels, axis=0).repeat(pixels, axis=1)
    if pixels >= SMALLEST_TILE:
        picture[::pixels] = picture[:, ::pixels] = GRID_LINE
    return Image.fromarray(picture)


def estimate_picture(kinds: np.ndarray, seen: np.ndarray, entropy: np.ndarray) -> Image.Image:
    """A map beside its uncertainty."""
    pixels = tile_pixels(seen.shape)
    drawn = add_label(map_picture(kinds, seen, pixels), "Predicted map", "seen cells are lit")
    return row([drawn, add_label(entropy_picture(entropy, pixels), "Uncertainty", HEAT_LEGEND)])
