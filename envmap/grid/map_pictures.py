"""Pictures of a map and of its uncertainty, where no truth is at hand."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageOps

from envmap.config import LARGEST_STOCK_GRID
from envmap.grid.world.legend import Legend
from envmap.grid.world.tiles import SMALLEST_TILE, draw_map
from envmap.reports.layout import GAP, HEAT, PAPER, add_label, row, stack, text

PANEL_SIDE = 242  # about; tiles are whole pixels
HEAT_LEGEND = "black: sure; yellow: a coin toss"
PLAN_GROWTH = 2.2  # of a panel that shows a plan
GRID_LINE = 50  # its grey
SWATCH = 14  # pixels
LONGEST_NAME = 40  # letters of a class in a picture
MOST_TOSSED = 6


def tile_pixels(
    size: Sequence[int], side: int = PANEL_SIDE, is_a_building: bool = False, legend: Legend | None = None
) -> int:
    """The side of a cell, in a panel of about `side` pixels. A building, or a very large grid, is drawn as a plan."""
    if legend:  # its colours need no room
        return -(-side // max(size))
    if is_a_building or max(size) > LARGEST_STOCK_GRID:
        return min(max(round(PLAN_GROWTH * side / max(size)), 1), SMALLEST_TILE - 1)
    return max(side // max(size), SMALLEST_TILE)


def map_picture(kinds: np.ndarray, seen: np.ndarray, pixels: int, legend: Legend | None = None) -> Image.Image:
    """Of kinds [x, y], with the `seen` cells lit."""
    return Image.fromarray(draw_map(kinds, pixels, seen, legend=legend))


def entropy_picture(entropy: np.ndarray, pixels: int, legend: Legend | None = None) -> Image.Image:
    """Of nats [x, y], from none (black) to a coin toss or more (yellow). With a `legend`, to a toss among several."""
    levels = (np.minimum(entropy.T / np.log(_tossed(legend)), 1) * (len(HEAT) - 1)).round().astype(int)
    picture = HEAT[levels].repeat(pixels, axis=0).repeat(pixels, axis=1)
    if pixels >= SMALLEST_TILE:
        picture[::pixels] = picture[:, ::pixels] = GRID_LINE
    return Image.fromarray(picture)


def heat_legend(legend: Legend | None) -> str:
    return HEAT_LEGEND if _tossed(legend) == 2 else f"black: sure; yellow: any of {_tossed(legend)}"


def _tossed(legend: Legend | None) -> int:
    return min(len(legend.names), MOST_TOSSED) if legend else 2


def with_legend(picture: Image.Image, legend: Legend | None) -> Image.Image:
    """With each class's colour and name beneath, in as many lines as they need."""
    lines: list[list[Image.Image]] = [[]]
    for name, colour in zip(legend.names, legend.colours, strict=True) if legend else ():
        swatch = ImageOps.expand(Image.new("RGB", (SWATCH, SWATCH), colour), (0, 3, 0, 0), PAPER)
        entry = row([swatch, text(" ".join(name.split())[:LONGEST_NAME], 13)], gap=5)
        if lines[-1] and sum(each.width + GAP for each in lines[-1]) + entry.width > picture.width:
            lines.append([])
        lines[-1].append(entry)
    return stack([picture, *map(row, lines)], gap=0) if legend else picture


def estimate_picture(
    kinds: np.ndarray, seen: np.ndarray, entropy: np.ndarray, legend: Legend | None = None
) -> Image.Image:
    """A map beside its uncertainty."""
    pixels = tile_pixels(seen.shape, legend=legend)
    drawn = add_label(map_picture(kinds, seen, pixels, legend), "Predicted map", "seen cells are lit")
    doubt = add_label(entropy_picture(entropy, pixels, legend), "Uncertainty", heat_legend(legend))
    return with_legend(row([drawn, doubt]), legend)
