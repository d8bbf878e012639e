"""Generated layouts in many styles, from which the general mapper learns how little one world says of the next.

Each style draws walls into a bool array [x, y], and lists the cells where a wall may be opened.
"""

from itertools import pairwise, product

import gymnasium as gym
import numpy as np
from minigrid.core.constants import COLOR_NAMES
from minigrid.core.grid import Grid
from minigrid.core.mission import MissionSpace
from minigrid.core.world_object import Ball, Box, Door, Floor, Goal, Key, Lava, Wall, WorldObj
from minigrid.minigrid_env import MiniGridEnv
from scipy.ndimage import gaussian_filter, label

SIZES = [
    *((side, side) for side in (8, 9, 11, 13, 16, 17, 19, 22, 25)),
    *((11, 6), (16, 8), (10, 13), (21, 15)),
]
SEE_THROUGH = ("Assorted-8x8-v0", "Assorted-10x13-v0")
Openings = list[tuple[int, int]]


def _lines(length: int, rng: np.random.Generator) -> list[int]:
    """Where evenly spaced walls stand along one side, both ends included. Mostly the rooms fit exactly."""
    fitting = [step for step in range(3, 11) if (length - 1) % step == 0 and step < length - 1]
    step = rng.choice(fitting) if fitting and rng.random() < 0.85 else rng.integers(3, 11)
    return [*range(0, length - 2, step), length - 1]


def lattice(walls: np.ndarray, rng: np.random.Generator) -> Openings:
    """Rooms in rows and columns."""
    width, height = walls.shape
    xs = _lines(width, rng)
    ys = xs if width == height and rng.random() < 0.8 else _lines(height, rng)
    walls[xs] = walls[:, ys] = True
    openings = [(x, int(rng.integers(top + 1, end))) for x, (top, end) in product(xs[1:-1], pairwise(ys))]
    openings += [(int(rng.integers(left + 1, end)), y) for y, (left, end) in product(ys[1:-1], pairwise(xs))]
    share = rng.uniform(0.4, 1.3)
    return [opening for opening in openings if rng.random() < share]


def divided(walls: np.ndarray, rng: np.random.Generator) -> Openings:
    """A room that is cut in two, and so on."""
    smallest = rng.integers(2, 7)
    rooms = [np.array([(0, 0), np.subtract(walls.shape, 1)])]  # two corners, on the walls
    openings = []
    while rooms:
        low, high = rooms.pop()
        axis = int(np.argmax((high - low) * rng.uniform(0.6, 1, 2)))
        if high[axis] - low[axis] < 2 * smallest or rng.random() < 0.1:
            continue
        first_end, second_start = np.array([high, low])
        first_end[axis] = second_start[axis] = rng.integers(low[axis] + smallest, high[axis] - smallest + 1)
        walls[second_start[0] : first_end[0] + 1, second_start[1] : first_end[1] + 1] = True
        opening = rng.integers(low + 1, high)
        opening[axis] = first_end[axis]
        openings.append((int(opening[0]), int(opening[1])))
        rooms += [np.array([low, first_end]), np.array([second_start, high])]
    return openings


def caves(walls: np.ndarray, rng: np.random.Generator) -> Openings:
    """Rock in blobs, from single cells to large ones."""
    rock = gaussian_filter(rng.random(walls.shape), rng.uniform(0, 2))
    walls |= rock < np.quantile(rock, rng.uniform(0.03, 0.4))
    return []


def strokes(walls: np.ndarray, rng: np.random.Generator) -> Openings:
    """An open room with a few loose walls."""
    for _ in range(rng.integers(walls.size // 40 + 1)):
        x, y = rng.integers(walls.shape)
        along, across = rng.permutation([1, rng.integers(2, max(walls.shape))])
        walls[x : x + along, y : y + across] = True
    return []


STYLES = {lattice: 0.45, divided: 0.3, caves: 0.1, strokes: 0.15}


class Assorted(MiniGridEnv):
    """Each reset draws a style, and how common doors, locks and loose things are in it."""

    def __init__(self, width: int = 16, height: int = 16, max_steps: int = 256, **kwargs: object) -> None:
        super().__init__(MissionSpace(lambda: "look around"), None, width, height, max_steps, **kwargs)

    def _gen_grid(self, width: int, height: int) -> None:
        rng = self.np_random
        self.grid = Grid(width, height)
        self.mission = "look around"
        walls, openings = self._walls(width, height)
        wall = Wall()
        for x, y in np.argwhere(walls).tolist():
            self.grid.set(x, y, wall)
        doors, locks = rng.choice([0, 0.5, 1], p=[0.25, 0.1, 0.65]), rng.choice([0, 0.3, 0.8], p=[0.5, 0.35, 0.15])
        for x, y in openings:
            door = Door(self._rand_elem(COLOR_NAMES), is_locked=rng.random() < locks)
            self.grid.set(x, y, door if rng.random() < doors else None)
        self._furnish(~walls)

    def _walls(self, width: int, height: int) -> tuple[np.ndarray, Openings]:
        """Now and then the building fills only a part of the grid."""
        rng = self.np_random
        size = np.array([width, height])
        built = size if rng.random() < 0.8 else rng.integers(np.maximum(size // 2, 5), size + 1)
        left, top = rng.integers(size - built + 1).tolist()
        inner = np.pad(np.zeros(built - 2, bool), 1, constant_values=True)
        openings = list(STYLES)[rng.choice(len(STYLES), p=list(STYLES.values()))](inner, rng)
        inner[1:3, 1] &= inner.sum() < inner.size - 2  # room for the agent
        walls = np.full((width, height), rng.random() < 0.3)
        walls[left : left + built[0], top : top + built[1]] = inner
        return walls, [(left + x, top + y) for x, y in openings]

    def _furnish(self, floor: np.ndarray) -> None:
        rng = self.np_random
        parts = label(floor)[0]
        outside = np.concatenate([parts[0], parts[-1], parts[:, 0], parts[:, -1]])
        start, *free = rng.permutation(np.argwhere(floor & ~np.isin(parts, outside))).tolist()
        self.agent_pos = tuple(start)
        self.agent_dir = int(rng.integers(4))
        things: list[WorldObj] = [Goal()] if rng.random() < 0.4 else []
        count = rng.binomial(len(free), np.exp(rng.uniform(np.log(0.003), np.log(0.15))))
        kinds = [lambda colour: Lava()] if rng.random() < 0.1 else [Ball, Box, Key]
        things += [self._rand_elem(kinds)(self._rand_elem(COLOR_NAMES)) for _ in range(count)]
        for (x, y), thing in zip(free, things, strict=False):
            self.grid.set(x, y, thing)


class Jumble(MiniGridEnv):
    """Anything anywhere, in the outer wall too, so that a seen cell is drawn as it is, however odd its place."""

    def __init__(self, width: int = 8, height: int = 8, max_steps: int = 30, **kwargs: object) -> None:
        mission = MissionSpace(lambda: "look around")
        super().__init__(mission, None, width, height, max_steps, see_through_walls=True, **kwargs)

    def _gen_grid(self, width: int, height: int) -> None:
        self.grid = Grid(width, height)
        self.mission = "look around"
        self.grid.wall_rect(0, 0, width, height)
        self.place_agent()
        for x, y in product(range(width), range(height)):
            if (x, y) != tuple(self.agent_pos) and self._rand_float(0, 1) < 0.4:
                colour = self._rand_elem(COLOR_NAMES)
                doors = [Door(colour), Door(colour, is_open=True), Door(colour, is_locked=True)]
                others = [thing(colour) for thing in (Ball, Box, Floor, Goal, Key, Wall, Wall)]
                self.grid.set(x, y, self._rand_elem([*doors, *others, Lava()]))


JUMBLES = {f"Jumble-{side}x{side}-v0": side for side in (5, 8, 11, 14)}
for _id, _side in JUMBLES.items():
    gym.register(_id, Jumble, kwargs={"width": _side, "height": _side})
IDS = [f"Assorted-{width}x{height}-v0" for width, height in SIZES]
for _id, (_width, _height) in zip(IDS, SIZES, strict=True):
    gym.register(_id, Assorted, kwargs={"width": _width, "height": _height, "see_through_walls": _id in SEE_THROUGH})
