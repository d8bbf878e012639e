"""Generated floors: up to three wings, at right angles or slanted, at any rotation. Lengths are metres."""

from collections.abc import Callable

import numpy as np
from PIL import Image, ImageDraw
from scipy.ndimage import binary_dilation

from envmap.grid.world.cells import EMPTY, OUTSIDE, WALL
from envmap.grid.world.paths import known_box
from envmap.worlds.buildings.plans.scaling import add_outer_walls, rescale
from envmap.worlds.buildings.plans.wings import OPENING, ROOM, Box, Look, Style, Wing

LARGEST_SIDE = 64.0
PIXEL = 0.1  # floors are drawn finer than their cells, so that walls vary in thickness as real plans' do


def place_boxes(boxes: list[Box], origin: np.ndarray, angle: float) -> np.ndarray:
    """[boxes, 4, 2]: their corners in the floor's frame."""
    corners = np.array(boxes)[:, [[0, 1], [2, 1], [2, 3], [0, 3]]]
    return origin + corners @ np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])


def _building(rng: np.random.Generator, style: Style) -> tuple[np.ndarray, list[Look]]:
    """The corners [shapes, 4, 2] of all that is drawn, in order, and how each is. Later wings lie beneath."""
    turn = rng.uniform(0, 2 * np.pi) if rng.random() < style.turned else 0.0
    origin = np.zeros(2)
    wings = []
    links = []
    for number in range(1 + rng.choice(3, p=[0.4, 0.4, 0.2])):
        wing = Wing(style, rng, rng.uniform(10, 60 - 12 * number), 1.4 + rng.exponential(0.7))
        wing.build()
        wings.append((wing.shapes(), origin, turn))
        bend = rng.choice([0, np.pi / 2, np.pi / 2, rng.uniform(0.3, 1.1)]) * rng.choice([-1, 1])
        along = wing.length - 1 if abs(bend) < 1.5 or rng.random() < 0.6 else rng.uniform(1, wing.length)
        origin = origin + along * np.array([np.cos(turn), np.sin(turn)])
        turn += bend
        reach = abs(wing.sides[int(bend > 0)]) if abs(bend) > 1.5 else 2
        passage = [((wing.corridor / 2, -0.9, reach + 1, 0.9), ROOM), ((0, -0.7, reach + 1.5, 0.7), OPENING)]
        links.append((passage, origin, turn))
    drawn = [*wings[::-1], *links[:-1]]
    corners = [place_boxes([box for box, _ in shapes], at, angle) for shapes, at, angle in drawn]
    return np.concatenate(corners), [how for shapes, _, _ in drawn for _, how in shapes]


def rasterise(corners: np.ndarray, looks: list[Look], rng: np.random.Generator, cell: float) -> np.ndarray:
    """Kinds [x, y] on cells of so many metres, from the `corners` [shapes, 4, 2] of shapes that are drawn in order."""
    pixels = (corners - corners.min(axis=(0, 1)) + rng.uniform(0, cell, 2)) / PIXEL
    picture = Image.new("L", (pixels.max(axis=(0, 1)).astype(int) + 2).tolist(), OUTSIDE)
    draw = ImageDraw.Draw(picture)
    for polygon, (inside, outline) in zip(pixels.reshape(-1, 8).astype(int).tolist(), looks, strict=True):
        draw.polygon(polygon, inside, outline)
    kinds = rescale(np.asarray(picture), cell / PIXEL)
    return _with_gaps_filled(kinds[known_box(kinds)])


def draw_offices(rng: np.random.Generator, cell: float, style: Callable[..., Style] = Style.drawn) -> np.ndarray:
    """Kinds [x, y], at most `LARGEST_SIDE` a side."""
    corners, looks = _building(rng, style(rng))
    while np.ptp(corners, axis=(0, 1)).max() > LARGEST_SIDE - 1 - 4 * cell:
        corners, looks = _building(rng, style(rng))
    return rasterise(corners, looks, rng, cell)


def office_floor(rng: np.random.Generator, cell: float) -> np.ndarray:
    """Kinds [x, y] on cells of so many metres."""
    kinds = draw_offices(rng, cell)
    if rng.random() < 0.12:  # as a robot draws them
        kinds[binary_dilation(kinds == WALL) & (kinds != EMPTY) & (rng.random(kinds.shape) < 0.3)] = WALL
    return np.rot90(add_outer_walls(kinds)[0], int(rng.integers(4)))


def _with_gaps_filled(kinds: np.ndarray) -> np.ndarray:
    """The inside of a thick wall is wall."""
    walls = np.pad(kinds == WALL, 1)
    between = (walls[:-2, 1:-1] & walls[2:, 1:-1]) | (walls[1:-1, :-2] & walls[1:-1, 2:])
    return np.where(between & (kinds == OUTSIDE), np.uint8(WALL), kinds)
