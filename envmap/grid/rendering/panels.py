"""The panels that the GIFs and the gallery are made of."""

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from envmap.grid.mapping.drawing import PANEL_SIDE, map_picture
from envmap.grid.mapping.estimate import Estimate
from envmap.grid.sensors.base import Sensor
from envmap.grid.sensors.patches import footprints
from envmap.grid.world.cells import kinds_of
from envmap.grid.world.tiles import draw_grid

TRAIL = (80, 190, 255)
WRONG = (255, 70, 200)


def world_panel(grid: np.ndarray, poses: np.ndarray, patch: np.ndarray | None, pixels: int) -> Image.Image:
    """The true grid with the trail through `poses`, and the footprint of the last one's `patch` lit."""
    lit = np.zeros(grid[..., 0].size + 1, bool)
    if patch is not None:
        lit[footprints(patch[None], poses[-1:], grid.shape[:2])] = True
    x, y, direction = poses[-1].tolist()
    image = Image.fromarray(draw_grid(kinds_of(grid), pixels, lit[:-1].reshape(grid.shape[:2]), (x, y, direction)))
    box = (x * pixels, y * pixels, (x + 1) * pixels, (y + 1) * pixels)
    agent = image.crop(box)
    centres = [tuple(centre) for centre in ((poses[:, :2] + 0.5) * pixels).tolist()]
    ImageDraw.Draw(image).line(centres, TRAIL, width=max(1, pixels // 8), joint="curve")
    image.paste(agent, box)
    return image


def reading_panel(sensor: Sensor, reading: np.ndarray, height: int) -> Image.Image:
    """A reading as its sensor draws it, at most `height` pixels high and wide."""
    picture = Image.fromarray(sensor.picture(reading))
    side = min(height, PANEL_SIDE)
    smaller = max(picture.size) < side
    return ImageOps.contain(picture, (side, side), Image.Resampling.NEAREST if smaller else Image.Resampling.BOX)


def map_panel(estimate: Estimate, truth: np.ndarray, pixels: int) -> Image.Image:
    """The predicted map. Seen cells are lit, and wrong ones crossed."""
    image = map_picture(estimate.grid, estimate.seen, pixels)
    draw = ImageDraw.Draw(image)
    low = 0.25 * pixels
    high = 0.75 * pixels
    for left, top in np.argwhere(wrong_cells(estimate, truth)) * pixels:
        for start, end in ((low, high), (high, low)):
            draw.line((left + start, top + low, left + end, top + high), WRONG, width=max(2, pixels // 8))
    return image


def wrong_cells(estimate: Estimate, truth: np.ndarray) -> np.ndarray:
    """bool [x, y]: where type, colour or state differs from `truth`."""
    return (estimate.grid != truth).any(axis=-1)


def wrong_caption(estimate: Estimate, truth: np.ndarray) -> str:
    """Such as "2 wrong cells", or "exact"."""
    wrong = int(wrong_cells(estimate, truth).sum())
    return f"{wrong} wrong cell{'s' * (wrong != 1)}" if wrong else "exact"
