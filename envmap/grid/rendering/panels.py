"""The panels that films and galleries are made of."""

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from envmap.grid.localisation.pose_source import Tracked
from envmap.grid.map_pictures import PANEL_SIDE
from envmap.grid.sensors.base import Sensor
from envmap.grid.sensors.readings import Readings
from envmap.grid.world.legend import Legend
from envmap.grid.world.sight import HEADINGS
from envmap.grid.world.tiles import SMALLEST_TILE
from envmap.reports.layout import Panel

PARTICLE = (255, 200, 40)
WRONG = (255, 70, 200)


def world_panel(
    kinds: np.ndarray, poses: np.ndarray, reading: Readings | None, pixels: int, legend: Legend
) -> Image.Image:
    """The true grid with the trail through `poses`, and the footprint of the `reading` at the last lit."""
    lit = np.zeros(kinds.size + 1, bool)
    if reading:
        lit[reading.place(kinds.shape)] = True
    return legend.draw_walk(kinds, pixels, None if reading is None else lit[:-1].reshape(kinds.shape), poses)


def reading_panel(sensor: Sensor, reading: np.ndarray, height: int, legend: Legend) -> Image.Image:
    """A reading as its sensor draws it, at most `height` pixels high and wide."""
    picture = Image.fromarray(sensor.draw_reading(reading, legend))
    side = min(height, PANEL_SIDE)
    smaller = max(picture.size) < side
    return ImageOps.contain(picture, (side, side), Image.Resampling.NEAREST if smaller else Image.Resampling.BOX)


def map_panel(kinds: np.ndarray, seen: np.ndarray, truth: np.ndarray, pixels: int, title: str, legend: Legend) -> Panel:
    """A predicted map. Seen cells are lit, and wrong ones counted and, if there is room, crossed."""
    image = Image.fromarray(legend.draw(kinds, pixels, seen))
    draw = ImageDraw.Draw(image)
    low = 0.25 * pixels
    high = 0.75 * pixels
    wrong = np.argwhere((kinds != truth) & legend.is_known(truth))
    for left, top in wrong * pixels if pixels >= SMALLEST_TILE else ():
        for start, end in ((low, high), (high, low)):
            draw.line((left + start, top + low, left + end, top + high), WRONG, width=max(2, pixels // 8))
    return Panel(image, title, describe_wrong(len(wrong)))


def describe_wrong(cells: int) -> str:
    return f"{cells or 'no'} wrong cell{'s' * (cells != 1)}"


def with_particles(image: Image.Image, tracked: Tracked, pixels: int) -> Image.Image:
    """A dart at each pose that has particles, larger the likelier it is, and a ring around the likeliest."""
    draw = ImageDraw.Draw(image)
    _, poses, chances = tracked.particles
    if poses.dtype.kind == "f":  # free poses are too close together for darts
        for place in (pixels * poses[:, :2]).tolist():
            draw.circle(place, 1, PARTICLE)
        draw.circle((pixels * tracked.pose[:2]).tolist(), pixels / 2, outline=PARTICLE, width=2)
        return image
    distinct, which = np.unique(poses, axis=0, return_inverse=True)
    for (x, y, direction), chance in zip(distinct, np.bincount(which.ravel(), chances), strict=True):
        ahead = HEADINGS[direction]
        across = HEADINGS[(direction + 1) % 4]
        dart = np.array([ahead, 0.7 * across - 0.7 * ahead, -0.7 * across - 0.7 * ahead]) * (0.12 + 0.2 * chance**0.5)
        draw.polygon((pixels * (np.array([x, y]) + 0.5 + 0.15 * ahead + dart)).ravel().tolist(), PARTICLE)
    x, y, _ = tracked.pose.tolist()
    draw.ellipse((x * pixels, y * pixels, (x + 1) * pixels, (y + 1) * pixels), outline=PARTICLE, width=1 + pixels // 16)
    return image
