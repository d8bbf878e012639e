"""Pictures of a map and of its uncertainty, where no truth is at hand."""

import numpy as np
from PIL import Image, ImageOps

from envmap.grid.mapping.runner import DecodedMaps
from envmap.grid.world.legend import Legend
from envmap.grid.world.tiles import SMALLEST_TILE
from envmap.reports.layout import GAP, HEAT, PAPER, add_label, row, stack, text

PANEL_SIDE = 242  # about; tiles are whole pixels
HEAT_LEGEND = "black: sure; yellow: a coin toss"
GRID_LINE = 50  # its grey
SWATCH = 14  # pixels
LONGEST_NAME = 40  # letters of a class in a picture


def entropy_picture(entropy: np.ndarray, pixels: int, legend: Legend) -> Image.Image:
    """Nats [x, y] as a picture, from none (black) to a toss among some of the classes (yellow)."""
    levels = (np.minimum(entropy.T / np.log(legend.tossed), 1) * (len(HEAT) - 1)).round().astype(int)
    picture = HEAT[levels].repeat(pixels, axis=0).repeat(pixels, axis=1)
    if pixels >= SMALLEST_TILE:
        picture[::pixels] = picture[:, ::pixels] = GRID_LINE
    return Image.fromarray(picture)


def heat_legend(legend: Legend) -> str:
    return HEAT_LEGEND if legend.tossed == 2 else f"black: sure; yellow: any of {legend.tossed}"


def with_legend(picture: Image.Image, legend: Legend) -> Image.Image:
    """The picture with each class's colour and name beneath, in as many lines as they need."""
    lines: list[list[Image.Image]] = [[]]
    for name, colour in legend.key.items():
        swatch = ImageOps.expand(Image.new("RGB", (SWATCH, SWATCH), colour), (0, 3, 0, 0), PAPER)
        entry = row([swatch, text(" ".join(name.split())[:LONGEST_NAME], 13)], gap=5)
        if lines[-1] and sum(each.width + GAP for each in lines[-1]) + entry.width > picture.width:
            lines.append([])
        lines[-1].append(entry)
    return stack([picture, *map(row, lines)], gap=0) if legend.key else picture


def estimate_picture(kinds: np.ndarray, seen: np.ndarray, entropy: np.ndarray, legend: Legend) -> Image.Image:
    """A map beside its uncertainty."""
    pixels = legend.cell_pixels(seen.shape, PANEL_SIDE)
    drawn = add_label(Image.fromarray(legend.draw(kinds, pixels, seen)), "Predicted map", legend.caption)
    doubt = add_label(entropy_picture(entropy, pixels, legend), "Uncertainty", heat_legend(legend))
    return with_legend(row([drawn, doubt]), legend)


def live_picture(
    scene: np.ndarray, maps: DecodedMaps, pose: np.ndarray, route: np.ndarray, side: int = PANEL_SIDE
) -> np.ndarray:
    """uint8 [y, x, RGB]: a picture of the world, the map with the agent and its route, and the uncertainty.

    All frames have one even size, as a video needs, also of a map that grows.
    """
    legend = maps.legend
    (kinds,), (seen,), (entropy,) = maps.kinds, maps.seen, maps.entropy
    pixels = legend.cell_pixels(seen.shape, side)
    place = (pose - (*maps.origin, 0)).astype(pose.dtype)
    drawn = legend.with_agent(Image.fromarray(legend.draw(kinds, pixels, seen)), pixels, place, route - maps.origin)
    panels = [
        add_label(_in_a_square(Image.fromarray(scene), side), "World"),
        add_label(_in_a_square(drawn, side), "Map", legend.caption),
        add_label(_in_a_square(entropy_picture(entropy, pixels, legend), side), "Uncertainty", heat_legend(legend)),
    ]
    frame = with_legend(row(panels), legend)
    margins = (GAP // 2, 0, GAP // 2 + frame.width % 2, frame.height % 2)
    return np.array(ImageOps.expand(frame, margins, PAPER))


def _in_a_square(picture: Image.Image, side: int) -> Image.Image:
    method = Image.Resampling.NEAREST if 2 * max(picture.size) < side else Image.Resampling.BOX
    return ImageOps.pad(picture.convert("RGB"), (side, side), method, PAPER)
