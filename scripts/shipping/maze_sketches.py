"""Memory Maze's layouts in every size, roughly drawn. They cost no MuJoCo, so the mapper's prior can meet thousands."""

import math
from typing import Any

import gymnasium as gym
import numpy as np
from PIL import ImageColor

from envmap.worlds.gym import GymAdapter
from envmap.worlds.memory_maze.layouts import CLASSES, DESIGNS, TARGETS, draw_layout
from envmap.worlds.memory_maze.walker import Tour
from envmap.worlds.memory_maze.world import MazeAdapter, MemoryMaze, MemoryMazeGame
from examples.ray_maze import DEGREES, cast_rays, draw_walls

SIDE = 64  # pixels
CAMERA_AHEAD = 0.075  # cells
CAMERA_HEIGHT = 0.45
WALL_HEIGHT = 0.75
HORIZON = 0.44  # since the camera looks down a little
FOCAL_LENGTH = SIDE / 2 / math.tan(math.radians(DEGREES / 2))
BALL_RADIUS = 0.3
BALL_SHADE = 0.9
BALL_COLOURS = np.array(list(map(ImageColor.getrgb, TARGETS.values())))
TURN_SPREAD = 0.7  # radians, by which it looks aside from its way


def side_at(seed: int) -> int:
    """Half are of the largest size, where a prior matters most."""
    return [*DESIGNS, 15, 15][seed % (len(DESIGNS) + 2)]


class SketchEnv(gym.Env):
    """Each step jumps a cell or two along a tour."""

    observation_space = gym.spaces.Box(0, 255, (SIDE, SIDE, 3), np.uint8)
    action_space = gym.spaces.Box(0, 1, (1,))  # so that no motion is learnt from its jumps

    def __init__(self, has_targets: bool) -> None:
        self.has_targets = has_targets

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        assert seed is not None
        rng = self.np_random
        self.layout = draw_layout(side_at(seed), seed, self.has_targets)
        self.walls = np.pad(self.layout == 1, 1, constant_values=True)
        block = 3 * np.indices(self.walls.shape) // len(self.walls)
        self.colours = rng.uniform(15, 170, (3, 3, 3))[block[0], block[1]]
        self.border = rng.uniform(30, 180, 3)
        self.tour = Tour(self.layout == 1, rng)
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
        self._draw_targets(picture, complex(*camera) - (1 + 1j), heading, aheads)
        picture[:2] = picture[-2:] = picture[:, :2] = picture[:, -2:] = self.border
        return picture.astype(np.uint8), 0.0, False, False, {}

    def _draw_targets(self, picture: np.ndarray, camera: complex, heading: float, walls_ahead: np.ndarray) -> None:
        """Half-sunk balls, the farthest first."""
        cells = np.argwhere(self.layout >= len(CLASSES))
        places = ((cells + 0.5) @ (1, 1j) - camera) * np.exp(-1j * heading)
        rows, columns = np.indices((SIDE, SIDE)) + 0.5
        for number in np.argsort(-places.real):
            ahead, right = places[number].real, places[number].imag
            if ahead > BALL_RADIUS / 2:
                across = ((columns - SIDE / 2) * ahead / FOCAL_LENGTH - right) / BALL_RADIUS
                up = (CAMERA_HEIGHT - (rows - HORIZON * SIDE) * ahead / FOCAL_LENGTH) / BALL_RADIUS
                spread = across**2 + np.where(up > 0, up, up * math.hypot(ahead / CAMERA_HEIGHT, 1)) ** 2
                is_ball = (spread < 1) & (ahead < walls_ahead)
                colour = BALL_COLOURS[self.layout[*cells[number]] - len(CLASSES)]
                picture[is_ball] = colour * (BALL_SHADE - 0.25 * spread[is_ball, None])


class SketchAdapter(MazeAdapter):
    most_envs = GymAdapter.most_envs
    roamer = "random"

    def walker(self, sensor: Any = None, is_scored: bool = False) -> str:
        return "random"

    def classes_at(self, seed: int) -> Any:
        return draw_layout(side_at(seed), seed, self.world.has_targets)


class Sketches(MemoryMaze):
    envmap_adapter: Any = SketchAdapter
    steps = 47

    def __init__(self) -> None:
        super().__init__(max(DESIGNS))

    def make_env(self) -> gym.Env:
        return SketchEnv(self.has_targets)


class TargetSketches(Sketches):
    classes = MemoryMazeGame.classes
    passable = MemoryMazeGame.passable
    has_targets = True
