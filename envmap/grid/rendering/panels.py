"""The panels that films and galleries are made of."""

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from envmap.grid.localisation.pose_source import Tracked
from envmap.grid.map_pictures import PANEL_SIDE, map_picture
from envmap.grid.rendering.moments import find_wrong
from envmap.grid.sensors.base import Sensor
from envmap.grid.sensors.readings import Readings
from envmap.grid.world.cells import EMPTY
from envmap.grid.world.legend import Legend
from envmap.grid.world.sight import HEADINGS
from envmap.grid.world.tiles import SMALLEST_TILE, draw_flat, draw_grid, draw_map
from envmap.reports.layout import Panel

TRAIL = (80, 190, 255)
PARTICLE = (255, 200, 40)
AGENT_COLOUR = (230, 40, 40)  # on a plan
IN_VIEW = (255, 232, 150)  # on a plan
AGENT_RADIUS = 4
WRONG = (255, 70, 200)


def world_panel(
    kinds: np.ndarray, poses: np.ndarray, reading: Readings | None, pixels: int, legend: Legend | None = None
) -> Image.Image:
    """The true grid with the trail through `poses`, and the footprint of the `reading` at the last lit."""
    lit = np.zeros(kinds.size + 1, bool)
    if reading:
        lit[reading.place(kinds.shape)] = True
    shown = None if reading is None else lit[:-1].reshape(kinds.shape)
    if legend:
        return _with_trail(Image.fromarray(draw_map(kinds, pixels, shown, legend=legend)), poses, pixels)
    x, y, direction = poses[-1].tolist()
    is_a_plan = pixels < SMALLEST_TILE
    picture = draw_flat(kinds, pixels, None) if is_a_plan else draw_grid(kinds, pixels, shown, (x, y, direction))
    if is_a_plan and shown is not None:
        picture[(shown & (kinds == EMPTY)).T.repeat(pixels, axis=0).repeat(pixels, axis=1)] = IN_VIEW
    image = Image.fromarray(picture)
    box = (x * pixels, y * pixels, (x + 1) * pixels, (y + 1) * pixels)
    agent = image.crop(box)
    centres = [tuple(centre) for centre in ((poses[:, :2] + 0.5) * pixels).tolist()]
    ImageDraw.Draw(image).line(centres, AGENT_COLOUR if is_a_plan else TRAIL, width=max(1, pixels // 8), joint="curve")
    image.paste(agent, box)
    if is_a_plan:
        ImageDraw.Draw(image).circle(centres[-1], AGENT_RADIUS, AGENT_COLOUR)
    return image


def _with_trail(image: Image.Image, poses: np.ndarray, pixels: int) -> Image.Image:
    """A free pose also shows its heading."""
    is_free = poses.dtype.kind == "f"
    centres = [tuple(centre) for centre in ((poses[:, :2] + 0.5 * (not is_free)) * pixels).tolist()]
    draw = ImageDraw.Draw(image)
    draw.line(centres, AGENT_COLOUR, width=1 + pixels // 16, joint="curve")
    if is_free:
        nose = centres[-1] + 3 * AGENT_RADIUS * np.array([np.cos(poses[-1, 2]), np.sin(poses[-1, 2])])
        draw.line([centres[-1], tuple(nose)], "white", width=3)
    draw.circle(centres[-1], max(AGENT_RADIUS, pixels // 4), AGENT_COLOUR, "white")
    return image


def reading_panel(sensor: Sensor, reading: np.ndarray, height: int, legend: Legend | None = None) -> Image.Image:
    """A reading as its sensor draws it, at most `height` pixels high and wide."""
    if legend and sensor.gives_kinds:
        (kinds,) = sensor.to_readings(reading[None], np.zeros((1, 3), int)).patches
        picture = Image.fromarray(draw_map(kinds, 1, legend=legend))
    else:
        picture = Image.fromarray(sensor.picture(reading))
    side = min(height, PANEL_SIDE)
    smaller = max(picture.size) < side
    return ImageOps.contain(picture, (side, side), Image.Resampling.NEAREST if smaller else Image.Resampling.BOX)


def map_panel(
    kinds: np.ndarray, seen: np.ndarray, truth: np.ndarray, pixels: int, title: str, legend: Legend | None = None
) -> Panel:
    """A predicted map. Seen cells are lit, and wrong ones counted and, if there is room, crossed."""
    image = map_picture(kinds, seen, pixels, legend)
    draw = ImageDraw.Draw(image)
    low = 0.25 * pixels
    high = 0.75 * pixels
    wrong = np.argwhere(find_wrong(kinds, truth, legend))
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
