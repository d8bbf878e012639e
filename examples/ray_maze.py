"""A 3D world of your own, with a first-person camera. It needs no renderer but the one in this file.

envmap train --env examples.ray_maze:RayMaze --out runs/rays
envmap render runs/rays --env examples.ray_maze:RayMaze --pose tracked --out rays.gif
"""

import math
from typing import Any

import gymnasium as gym
import numpy as np
from scipy.ndimage import label

import envmap

DEGREES = 80
FORWARD, LEFT, RIGHT = range(3)
SKY = (70, 110, 160)
FLOOR = (45, 55, 68)
GOAL = (0, 255, 0)


def cast_rays(walls: np.ndarray, x: float, y: float, heading: float, columns: int) -> tuple[np.ndarray, ...]:
    """For each column of a picture: how far ahead it meets a wall, that cell [2], and the axis that it crosses there.

    `walls` [x, y] has an outer wall, and the camera is inside that.
    """
    sideways = math.tan(math.radians(DEGREES / 2)) * (2 * (np.arange(columns) + 0.5) / columns - 1)
    rays = np.exp(1j * heading) * (1 + 1j * sideways)
    rays = np.stack([rays.real, rays.imag], axis=1) + 1e-9  # [columns, axis]
    lines = np.arange(max(walls.shape) + 1)
    aheads = ((lines[:, None] - (x, y)) / rays[:, None]).reshape(columns, -1)  # to each grid line, on each axis
    cells = ((x, y) + (aheads[..., None] + 1e-6) * rays[:, None]).clip(0, np.subtract(walls.shape, 1)).astype(int)
    hit = np.where((aheads > 0) & walls[cells[..., 0], cells[..., 1]], aheads, np.inf).argmin(axis=1)
    return aheads[np.arange(columns), hit], cells[np.arange(columns), hit], hit % 2


def draw_walls(
    aheads: np.ndarray, colours: np.ndarray, rows: int, horizon: float, above: float, below: float
) -> np.ndarray:
    """[rows, columns, RGB] of walls that reach `above` and `below` the camera. `horizon` is a share of the rows."""
    focal_length = len(aheads) / 2 / math.tan(math.radians(DEGREES / 2))
    row = np.arange(rows)[:, None] - horizon * rows
    cover = (np.minimum(row + 1, below * focal_length / aheads) - np.maximum(row, -above * focal_length / aheads)).clip(
        0
    )
    background = np.where(row[..., None] < 0, SKY, FLOOR)
    return background + cover[..., None] * (colours - background)


class RayMazeEnv(gym.Env):
    """Scattered walls. The agent turns or moves a little at each step, and never quite as much as it means to."""

    observation_space = gym.spaces.Box(0, 255, (16, 32, 3), np.uint8)
    action_space = gym.spaces.Discrete(3)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.walls = np.pad(self.np_random.random((6, 6)) < 0.25, 1, constant_values=True)
        self.colours = self.np_random.uniform(120, 255, (*self.walls.shape, 3))
        self.place = self.np_random.choice(np.argwhere(~self.walls)) + 0.5
        self.heading = self.np_random.uniform(-math.pi, math.pi)
        return self.look(), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        effort = self.np_random.normal(1, 0.1)
        self.heading += (0, -0.5, 0.5)[action] * effort
        move = 0.3 * effort * (action == FORWARD) * np.array([math.cos(self.heading), math.sin(self.heading)])
        for along in np.diag(move):  # it slides along a wall
            if not self.walls[*(self.place + along + 0.2 * np.sign(along)).astype(int)]:
                self.place = self.place + along
        return self.look(), 0.0, False, False, {}

    @property
    def opaque(self) -> np.ndarray:
        return self.walls

    def look(self) -> np.ndarray:
        aheads, cells, axes = cast_rays(self.opaque, self.place[0], self.place[1], self.heading, columns=32)
        colours = self.colours[*cells.T] * (1 - 0.3 * axes[:, None])
        return draw_walls(aheads, colours, rows=16, horizon=0.5, above=0.3, below=0.3).astype(np.uint8)


class RayMaze(envmap.World):
    classes = {"floor": "#e8e4d8", "wall": "#4a6fa5"}  # noqa: RUF012
    sensor = envmap.CameraSensor(DEGREES, depth=5)
    steps = 100

    def make_env(self) -> gym.Env:
        return RayMazeEnv()

    def pose(self, env: Any) -> Any:
        return (*env.place, env.heading)

    def layout(self, env: Any) -> Any:
        return env.walls


class BlindRayMaze(envmap.World):
    """The same maze, as if nobody knew its layouts. A mapper learns its walls from the moves that they stop."""

    sensor = RayMaze.sensor
    steps = RayMaze.steps
    size = (8, 8)
    make_env = RayMaze.make_env
    pose = RayMaze.pose


class RayGoalEnv(RayMazeEnv):
    """The same maze, with a task: walk into the green block."""

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        self.goal = np.zeros((8, 8), bool)
        super().reset(seed=seed)
        rooms, _ = label(~self.walls)
        room = np.argwhere(rooms == np.bincount(rooms[rooms > 0]).argmax())
        start, goal = self.np_random.choice(room, 2, replace=False)
        self.place = start + 0.5
        self.goal[*goal] = True
        self.colours[*goal] = GOAL
        return self.look(), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        picture = super().step(action)[0]
        has_arrived = bool(self.goal[*self.place.astype(int)])
        return picture, float(has_arrived), has_arrived, False, {}

    @property
    def opaque(self) -> np.ndarray:
        return self.walls | self.goal


class RayGoal(RayMaze):
    classes = RayMaze.classes | {"goal": "#2fbf4f"}
    steps = 200

    def make_env(self) -> gym.Env:
        return RayGoalEnv()

    def layout(self, env: Any) -> Any:
        return env.walls + 2 * env.goal
