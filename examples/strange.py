"""Generated layouts that are not rooms, from which the general mapper learns to read a world's habits from its cells.

Each style gives a bool array [x, y] of the cells that are open. Each layout then draws what blocks the others, and
which things lie about.
"""

from collections.abc import Callable

import gymnasium as gym
import numpy as np
from minigrid.core.constants import COLOR_NAMES
from minigrid.core.grid import Grid
from minigrid.core.mission import MissionSpace
from minigrid.core.world_object import Ball, Box, Door, Floor, Goal, Key, Lava, Wall, WorldObj
from minigrid.minigrid_env import MiniGridEnv
from scipy.ndimage import binary_dilation, gaussian_filter, label

SIZES = [
    *((side, side) for side in (*range(7, 20), 21, 25)),
    *((14, 7), (9, 17), (12, 9), (20, 11), (11, 15)),
]
Size = tuple[int, int]


def scattered(size: Size, rng: np.random.Generator) -> np.ndarray:
    """No structure at all. It may be empty."""
    return rng.random(size) > rng.uniform(0.02, 0.36) * (rng.random() < 0.75)


def blobs(size: Size, rng: np.random.Generator) -> np.ndarray:
    """Round or drawn out."""
    rock = gaussian_filter(rng.random(size), rng.uniform(0.3, 2.5, 2))
    return rock > np.quantile(rock, rng.uniform(0.05, 0.55))


def tiled(size: Size, rng: np.random.Generator) -> np.ndarray:
    """One small pattern, repeated with flaws, as pillars and shelves are."""
    tile = rng.random(rng.integers(2, 6, 2)) > rng.uniform(0.1, 0.4)
    return np.tile(tile, size)[: size[0], : size[1]] | (rng.random(size) < rng.uniform(0, 0.3))


def labyrinth(size: Size, rng: np.random.Generator) -> np.ndarray:
    """A spanning tree of passages, perhaps with loops."""
    is_open = np.zeros(size, bool)
    width = rng.choice([1, 1, 2, 3])
    places = [(1, 1)]
    while places:
        x, y = places[-1]
        is_open[x : x + width, y : y + width] = True
        around = (x, y) + (width + 1) * np.array([(1, 0), (0, 1), (-1, 0), (0, -1)])
        fresh = [(i, j) for i, j in around if 0 < i < size[0] - 1 and 0 < j < size[1] - 1 and not is_open[i, j]]
        if not fresh:
            places.pop()
            continue
        i, j = fresh[rng.integers(len(fresh))]
        is_open[min(x, i) : max(x, i) + width, min(y, j) : max(y, j) + width] = True
        places.append((i, j))
    return is_open | (rng.random(size) < rng.choice([0, 0.1]))


def tunnels(size: Size, rng: np.random.Generator) -> np.ndarray:
    """A few chambers, joined by passages."""
    is_open = np.zeros(size, bool)
    x, y = rng.integers(1, np.subtract(size, 1))
    for _ in range(rng.integers(2, 3 + is_open.size // 60)):
        left, up, right, down = rng.integers(3, size=4) * (rng.random() < 0.7)
        is_open[max(x - left, 0) : x + right + 1, max(y - up, 0) : y + down + 1] = True
        i, j = rng.integers(1, np.subtract(size, 1))
        i, j = (i, y) if rng.random() < 0.5 else (x, j)
        is_open[min(x, i) : max(x, i) + 1, min(y, j) : max(y, j) + 1] = True
        x, y = i, j
    return is_open


def chamber(size: Size, rng: np.random.Generator) -> np.ndarray:
    """One room, which mostly lies in the grid's first corner."""
    is_open = np.zeros(size, bool)
    width, height = rng.integers(np.floor_divide(size, 2) - 1, np.subtract(size, 1))
    left, top = 1 + rng.integers(np.subtract(size, (width + 1, height + 1))) * (rng.random() < 0.4)
    is_open[left : left + width, top : top + height] = True
    return is_open


STYLES = {scattered: 0.47, blobs: 0.09, tiled: 0.06, labyrinth: 0.1, tunnels: 0.21, chamber: 0.07}


class Strange(MiniGridEnv):
    """Each reset draws a style, an obstacle, a few sorts of thing, and how common they are."""

    def __init__(self, width: int = 16, height: int = 16, max_steps: int = 256, **kwargs: object) -> None:
        super().__init__(MissionSpace(lambda: "look around"), None, width, height, max_steps, **kwargs)

    def _gen_grid(self, width: int, height: int) -> None:
        rng = self.np_random
        style = list(STYLES)[rng.choice(len(STYLES), p=list(STYLES.values()))]
        inside = np.pad(np.ones((width - 2, height - 2), bool), 1)
        is_open = style((width, height), rng) & inside
        is_open[1, 1] |= not is_open.any()
        parts = label(is_open)[0]
        reached = parts == 1 + np.bincount(parts.ravel())[1:].argmax()
        blocked = ~is_open
        is_built = style in (tunnels, chamber)
        if is_built and rng.random() < 0.95:  # thin walls, with nothing behind them
            blocked &= binary_dilation(is_open, np.ones((3, 3))) | (~inside & (style is tunnels))
        self.grid = Grid(width, height)
        self.mission = "look around"
        wall = Wall()
        obstacle = Lava() if not is_built and rng.random() < 0.15 else wall
        for x, y in np.argwhere(blocked).tolist():
            self.grid.set(x, y, obstacle if inside[x, y] else wall)
        start, *free = rng.permutation(np.argwhere(reached)).tolist()
        self.agent_pos = tuple(start)
        self.agent_dir = int(rng.integers(4))
        things: list[WorldObj] = [Goal()] if rng.random() < 0.5 else []
        crowding = rng.choice([0, 0.05, 0.4], p=[0.35, 0.25, 0.4] if style is scattered else [0.55, 0.35, 0.1])
        draw_thing = self._draw_sorts()
        things += [draw_thing() for _ in range(rng.binomial(len(free), crowding * rng.random()))]
        for (x, y), thing in zip(free, things, strict=False):
            self.grid.set(x, y, thing)

    def _draw_sorts(self) -> Callable[[], WorldObj]:
        """What makes this layout's things, of some types in some colours."""
        rng = self.np_random
        types = [Ball, Box, Key] if rng.random() < 0.7 else [Ball, Box, Key, Floor, Door, lambda colour: Lava()]
        types = self._rand_subset(types, int(rng.integers(1, 4)))
        colours = self._rand_subset(COLOR_NAMES, int(rng.choice([1, 2, 6, 6])))
        return lambda: self._rand_elem(types)(self._rand_elem(colours))


IDS = [f"Strange-{width}x{height}-v0" for width, height in SIZES]
for _id, (_width, _height) in zip(IDS, SIZES, strict=True):
    gym.register(_id, Strange, kwargs={"width": _width, "height": _height, "see_through_walls": _width == 10})
