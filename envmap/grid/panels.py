"""The panels that the GIFs and the gallery are made of."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from matplotlib import colormaps
from PIL import Image, ImageDraw, ImageFont

from envmap.grid.cells import kinds_of
from envmap.grid.estimate import Estimate
from envmap.grid.inputs import patches_of
from envmap.grid.sight import footprints
from envmap.grid.tiles import draw_grid, draw_view

PAPER, INK, FAINT = (18, 18, 22), (240, 240, 240), (165, 165, 175)
TRAIL, WRONG = (80, 190, 255), (255, 70, 200)
GAP, LINE = 14, 24  # pixels between panels, and per line of text
PANEL_SIDE = 242  # about; tiles are whole pixels
HEAT_LEGEND = "black: sure; yellow: a coin toss"
HEAT = (colormaps["inferno"](np.linspace(0, 0.9, 32))[:, :3] * 255).astype(np.uint8)


def tile_pixels(size: Sequence[int], side: int = PANEL_SIDE) -> int:
    return max(side // max(size), 10)


def world_panel(grid: np.ndarray, poses: np.ndarray, view: np.ndarray | None, pixels: int) -> Image.Image:
    """The true grid with the trail through `poses`, and the cells in `view` lit."""
    lit = np.zeros(grid[..., 0].size + 1, bool)
    if view is not None:
        lit[footprints(patches_of(view[None]), poses[-1:], grid.shape[:2])] = True
    x, y, direction = poses[-1].tolist()
    image = Image.fromarray(draw_grid(kinds_of(grid), pixels, lit[:-1].reshape(grid.shape[:2]), (x, y, direction)))
    box = (x * pixels, y * pixels, (x + 1) * pixels, (y + 1) * pixels)
    agent = image.crop(box)
    centres = [tuple(centre) for centre in ((poses[:, :2] + 0.5) * pixels).tolist()]
    ImageDraw.Draw(image).line(centres, TRAIL, width=max(1, pixels // 8), joint="curve")
    image.paste(agent, box)
    return image


def view_panel(view: np.ndarray, height: int) -> Image.Image:
    side = min(height, PANEL_SIDE)
    return Image.fromarray(draw_view(view, side // len(view) + 1)).resize((side, side), Image.Resampling.BOX)


def map_panel(estimate: Estimate, truth: np.ndarray | None, pixels: int) -> Image.Image:
    """The predicted map. Seen cells are lit, and wrong ones crossed if the truth is given."""
    image = Image.fromarray(draw_grid(kinds_of(estimate.grid), pixels, estimate.seen))
    if truth is None:
        return image
    draw, low, high = ImageDraw.Draw(image), 0.25 * pixels, 0.75 * pixels
    for left, top in np.argwhere(wrong_cells(estimate, truth)) * pixels:
        for start, end in ((low, high), (high, low)):
            draw.line((left + start, top + low, left + end, top + high), WRONG, width=max(2, pixels // 8))
    return image


def wrong_cells(estimate: Estimate, truth: np.ndarray) -> np.ndarray:
    return (estimate.grid != truth).any(axis=-1)


def wrong_caption(estimate: Estimate, truth: np.ndarray) -> str:
    wrong = int(wrong_cells(estimate, truth).sum())
    return f"{wrong} wrong cell{'s' * (wrong != 1)}" if wrong else "exact"


def uncertainty_panel(estimate: Estimate, pixels: int) -> Image.Image:
    """Entropy, from none (black) to a coin toss or more (yellow)."""
    levels = (np.minimum(estimate.entropy.T / np.log(2), 1) * (len(HEAT) - 1)).round().astype(int)
    picture = HEAT[levels].repeat(pixels, axis=0).repeat(pixels, axis=1)
    picture[::pixels] = picture[:, ::pixels] = 50
    return Image.fromarray(picture)


def estimate_picture(estimate: Estimate) -> Image.Image:
    """One estimate, where no truth is at hand."""
    pixels = tile_pixels(estimate.seen.shape)
    drawn = labelled(map_panel(estimate, None, pixels), "Predicted map", "seen cells are lit")
    return row([drawn, labelled(uncertainty_panel(estimate, pixels), "Uncertainty", HEAT_LEGEND)])


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


def text(words: str, size: int = 16, colour: tuple[int, int, int] = INK) -> Image.Image:
    image = Image.new("RGB", (int(_font(size).getlength(words)) + 1, LINE), PAPER)
    ImageDraw.Draw(image).text((0, 2), words, colour, _font(size))
    return image


def labelled(panel: Image.Image, title: str, caption: str = "") -> Image.Image:
    """Its width follows the panel and the title only, so that changing captions move nothing."""
    top = stack([text(title), panel], gap=0)
    return stack([top, text(caption, 13, FAINT).crop((0, 0, min(top.width, text(caption, 13).width), LINE))], gap=2)


def row(images: Sequence[Image.Image], gap: int = GAP) -> Image.Image:
    return _join(images, 0, gap)


def stack(images: Sequence[Image.Image], gap: int = GAP) -> Image.Image:
    return _join(images, 1, gap)


def page(heading: str, body: Image.Image, corner: str = "") -> Image.Image:
    """`body` under a heading, inside a margin, with `corner` at the top right."""
    title, note = text(heading, 15, FAINT), text(corner)
    width = max(body.width, title.width + (6 * LINE if corner else 0))
    image = Image.new("RGB", (width + 2 * GAP, body.height + LINE + 2 * GAP), PAPER)
    image.paste(title, (GAP, GAP // 2 + 2))
    image.paste(note, (GAP + width - note.width, GAP // 2 + 2))
    image.paste(body, (GAP, LINE + GAP + 4))
    return image


def with_footer(picture: Image.Image, words: str) -> Image.Image:
    return stack([picture, row([text(""), text(words, 13)], GAP - 1)], gap=0)


def _join(images: Sequence[Image.Image], axis: int, gap: int) -> Image.Image:
    along = sum(image.size[axis] + gap for image in images) - gap
    across = max(image.size[1 - axis] for image in images)
    joined, offset = Image.new("RGB", (across, along) if axis else (along, across), PAPER), 0
    for image in images:
        joined.paste(image, (0, offset) if axis else (offset, 0))
        offset += image.size[axis] + gap
    return joined
