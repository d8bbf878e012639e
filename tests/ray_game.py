"""Memory Maze's game in the ray maze, and a mapper for it. That takes too long to train in a test, so it is stored.

PYTHONPATH=tests python3 scripts/run.py python -c "import ray_game; ray_game.train()"
"""

import math
import shutil
from pathlib import Path

import numpy as np
from PIL import ImageColor
from scipy.ndimage import label

import envmap
from envmap.worlds.memory_maze import env as maze_env
from examples.ray_maze import RayGoalEnv, RayMaze

RAY_MAPPER = Path(__file__).parent / "fixtures/memory-maze/ray-mapper"


class RayGameEnv(RayGoalEnv):
    """Two blocks, of which the border shows the one to touch."""

    def reset(self, *, seed=None, options=None):
        self.wanted = 0
        super().reset(seed=seed)
        rooms, _ = label(~self.walls)
        others = np.argwhere((rooms == rooms[*self.place.astype(int)]) & ~self.goal)
        self.cells = [
            np.argwhere(self.goal)[0],
            max(others, key=lambda cell: math.dist(cell, np.argwhere(self.goal)[0])),
        ]
        for cell, colour in zip(self.cells, ("lime", "red"), strict=True):
            self.goal[*cell] = True
            self.colours[*cell] = ImageColor.getrgb(colour)
        return self.look(), {}

    def step(self, action):
        super().step(action)
        is_touched = math.dist(self.place, self.cells[self.wanted] + 0.5) < 0.45
        self.wanted ^= is_touched
        return self.look(), float(is_touched), False, False, {}

    @property
    def opaque(self):
        opaque = self.walls | self.goal
        opaque[*self.place.astype(int)] = False
        return opaque

    def look(self):
        picture = super().look()
        picture[0] = maze_env.BORDER_SHADE * np.array(ImageColor.getrgb(("lime", "red")[self.wanted]))
        return picture


class RayGame(RayMaze):
    classes = RayMaze.classes | {"green": "lime", "red": "red"}
    passable = ("floor", "green", "red")

    def make_env(self):
        return RayGameEnv()

    def layout(self, env):
        layout = env.walls.astype(int)
        layout[*np.transpose(env.cells)] = 2, 3
        return layout


def train():
    settings = {"validations": 0, "validation_tasks": 1, "longest_support": 12, "ways": 6, "camera_layers": 2}
    envmap.train(RayGame(), "runs/ray-game", steps=1000, settler_steps=0, support="random", settings=settings)
    RAY_MAPPER.mkdir(exist_ok=True)
    for name in ("mapper.json", "weights.safetensors"):
        shutil.copy(f"runs/ray-game/{name}", RAY_MAPPER)
