"""The picture of a completed plan."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from envmap.grid.map_pictures import HEAT_LEGEND
from envmap.grid.world.plans.scaling import known_box
from envmap.grid.world.tiles import draw_flat
from envmap.reports.layout import HEAT, labelled, page, row, stack

LONGEST_SIDE = 900  # pixels
MARK = (230, 40, 40)
MARK_RADIUS = 11


def completed_picture(
    kinds: np.ndarray, known: np.ndarray, confidence: np.ndarray, places: np.ndarray, heading: str
) -> Image.Image:
    """The map, with the `places` [n, 2] to look from numbered, beside its doubt. The other arrays are [x, y]."""
    box = known_box(kinds, margin=max(kinds.shape) // 100)
    levels = (np.minimum(2 * (1 - confidence[box].T), 1) * (len(HEAT) - 1)).round().astype(np.uint8)
    scale = min(LONGEST_SIDE / max(levels.shape), 32)
    size = [max(round(scale * side), 1) for side in levels.shape[::-1]]
    resampling = Image.Resampling.NEAREST if scale >= 1 else Image.Resampling.BOX
    arrays = (draw_flat(kinds[box], 1, known[box]), HEAT[levels])
    drawn, doubt = (Image.fromarray(array).resize(size, resampling) for array in arrays)
    draw = ImageDraw.Draw(drawn)
    for number, place in enumerate(scale * (places + 0.5 - (box[0].start, box[1].start)), start=1):
        draw.circle(tuple(place), MARK_RADIUS, MARK)
        draw.text(tuple(place), str(number), "white", ImageFont.load_default(15), "mm")
    panels = [
        labelled(drawn, "Completed map", "white and black: known; blue: predicted; red: where to look next"),
        labelled(doubt, "Uncertainty", HEAT_LEGEND),
    ]
    return page(heading, stack(panels) if size[0] > 1.3 * size[1] else row(panels))
