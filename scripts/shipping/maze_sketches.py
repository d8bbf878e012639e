"""Memory Maze's layouts in every size, roughly drawn. They cost no MuJoCo, so the mapper's prior can meet thousands."""

import math
from typing import Any

import gymnasium as gym
import numpy as np

from envmap.worlds.gym import GymAdapter
from envmap.worlds.memory_maze import DESIGNS, MemoryMaze, Tour, draw_layout
from examples.ray_maze import cast_rays, draw_walls

SIDE = 64  # pixels
CAMERA_AHEAD = 0.075  # cells
CAMERA_HEIGHT = 0.45
WALL_HEIGHT = 0.75
HORIZON = 0.44  # since the camera looks down a little
TURN_SPREAD = 0.7  # radians, by which it looks aside from its way


def side_at(seed: int) -> int:
    """Half are of the largest size, where a prior matters most."""
    return [*DESIGNS, 15, 15][seed % (len(DESIGNS) + 2)]


class SketchEnv(gym.Env):
    """Each step jumps a cell or two along a tour."""

    observation_space = gym.spaces.Box(0, 255, (SIDE, SIDE, 3), np.uint8)
    action_space = gym.spaces.Discrete(1)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        assert seed is not None
        rng = self.np_random
        self.layout = draw_layout(side_at(seed), seed)
        self.walls = np.pad(self.layout, 1, constant_values=1).astype(bool)
        block = 3 * np.indices(self.walls.shape) // len(self.walls)
        self.colours = rng.uniform(15, 170, (3, 3, 3))[block[0], block[1]]
        self.border = rng.uniform(30, 180, 3)
        self.tour = Tour(self.layout, rng)
        self.cell = tuple(rng.choice(np.argwhere(self.layout == 0)).tolist())
        return self.step(0)[0], {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        rng = self.np_random
        for _ in range(rng.integers(1, 4)):
            self.cell = self.tour.next_cell(*self.cell)
        dx, dy = np.subtract(self.tour.next_cell(*self.cell), self.cell)
        x, y = self.cell + rng.uniform(0.15, 0.85, 2)
        heading = math.atan2(dy, dx) + rng.normal(0, TURN_SPREAD)
        self.pose = (x, y, heading)
        camera = (1 + x + CAMERA_AHEAD * math.cos(heading), 1 + y + CAMERA_AHEAD * math.sin(heading))
        aheads, cells, axes = cast_rays(self.walls, *camera, heading, SIDE)
        colours = self.colours[*cells.T] * (1 - 0.25 * axes[:, None]) * rng.uniform(0.9, 1.1, (SIDE, 1))
        picture = draw_walls(aheads, colours, SIDE, HORIZON, WALL_HEIGHT - CAMERA_HEIGHT, CAMERA_HEIGHT)
        picture[:2] = picture[-2:] = picture[:, :2] = picture[:, -2:] = self.border
        return picture.astype(np.uint8), 0.0, False, False, {}


class SketchAdapter(GymAdapter):
    def classes_at(self, seed: int) -> Any:
        return draw_layout(side_at(seed), seed)


class Sketches(MemoryMaze):
    envmap_adapter: Any = SketchAdapter
    steps = 47

    def make_env(self) -> gym.Env:
        return SketchEnv()
