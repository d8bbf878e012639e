"""The picture of a completed plan."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from envmap.grid.map_pictures import HEAT_LEGEND
from envmap.grid.world.legend import AGENT_COLOUR, AGENT_RADIUS
from envmap.grid.world.paths import known_box
from envmap.grid.world.tiles import FLAT, TINTED
from envmap.reports.layout import HEAT, add_label, page, row, stack, with_footer
from envmap.worlds.buildings.completion import Completion

LONGEST_SIDE = 900  # pixels
LARGEST_SCALE = 32
MARK_RADIUS = 11
BAR_METRES = (100, 50, 20, 10, 5, 2, 1, 0.5, 0.2, 0.1)
LEGEND = "white and black: known; blue: predicted, darker if likelier a wall; red: where to look next"

Box = tuple[slice, slice]


def shown_box(filled: np.ndarray) -> Box:
    return known_box(filled, margin=max(filled.shape) // 100)


def completed_picture(
    kinds: np.ndarray,
    completion: Completion,
    paths: Sequence[np.ndarray],
    resolution: float | None,
    heading: str,
    box: Box | None = None,
    side: int = LONGEST_SIDE,
) -> Image.Image:
    """The known `kinds` [x, y] with their completion, and numbered `paths` of pixels [n, 2], beside its doubt."""
    filled, confidence = completion.over(kinds)
    box = box or shown_box(filled)
    levels = (np.minimum(2 * (1 - confidence[box].T), 1) * (len(HEAT) - 1)).round().astype(np.uint8)
    scale = min(side / max(levels.shape), LARGEST_SCALE)
    size = [max(round(scale * length), 1) for length in levels.shape[::-1]]
    resampling = Image.Resampling.NEAREST if scale >= 1 else Image.Resampling.BOX
    colours = FLAT[kinds]
    blended = np.tensordot(completion.shown, TINTED[completion.palette], (0, 0)).round().astype(np.uint8)
    for channel in range(3):
        completion.spread(blended[..., channel], kinds, colours[..., channel])
    drawn, doubt = (
        Image.fromarray(each).resize(size, resampling) for each in (colours[box].swapaxes(0, 1), HEAT[levels])
    )
    _draw_paths(drawn, [scale * (path + 0.5 - (box[0].start, box[1].start)) for path in paths])
    if resolution:
        _draw_scale_bar(drawn, scale / resolution)
    panels = [add_label(drawn, "Completed map"), add_label(doubt, "Uncertainty", HEAT_LEGEND)]
    return with_footer(page(heading, stack(panels) if size[0] > 1.3 * size[1] else row(panels)), LEGEND)


def _draw_paths(image: Image.Image, paths: Sequence[np.ndarray]) -> None:
    draw = ImageDraw.Draw(image)
    for path in paths:
        draw.line(path.ravel().tolist(), AGENT_COLOUR, width=2)
        draw.circle(path[0].tolist(), AGENT_RADIUS, AGENT_COLOUR)
    for number, path in enumerate(paths, start=1):
        draw.circle(path[-1].tolist(), MARK_RADIUS, AGENT_COLOUR)
        draw.text(path[-1].tolist(), str(number), "white", ImageFont.load_default(15), "mm")


def _draw_scale_bar(image: Image.Image, pixels_a_metre: float) -> None:
    metres = next((each for each in BAR_METRES if each * pixels_a_metre <= image.width / 4), BAR_METRES[-1])
    draw = ImageDraw.Draw(image)
    bottom = image.height - 10
    draw.rectangle((10, bottom - 5, 10 + metres * pixels_a_metre, bottom), "white", "black")
    draw.text(
        (10, bottom - 8), f"{metres} m", "white", ImageFont.load_default(14), "ls", stroke_width=1, stroke_fill="black"
    )
