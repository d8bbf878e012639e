"""A world of your own, from its class to a trained mapper and a GIF.

envmap train --env examples.forest:Forest --out runs/forest
envmap render runs/forest --env examples.forest:Forest --out forest.gif
envmap agent train --env examples.forest:Camp --out runs/camper
"""

from typing import Any

import gymnasium as gym
import numpy as np
from scipy.ndimage import label

import envmap

GRASS, WATER, TREE, TENT = range(4)
OUTSIDE = -1
MOVES = np.array([(1, 0), (0, 1), (-1, 0), (0, -1)])


class ForestEnv(gym.Env):
    """Round lakes and groves, in a field whose size varies. The agent sees 7x5 cells, and cannot pass a tree."""

    observation_space = gym.spaces.Box(OUTSIDE, TREE, (7, 5), np.int64)
    action_space = gym.spaces.Discrete(len(MOVES))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        size = self.np_random.choice([20, 24], 2).tolist()
        x, y = np.indices(size)
        self.terrain = np.full(size, GRASS)
        for kind in [WATER, TREE] * 3:
            centre_x, centre_y = self.np_random.uniform(0, size)
            self.terrain[np.hypot(x - centre_x, y - centre_y) < self.np_random.uniform(2, 5)] = kind
        self.position = self.np_random.choice(np.argwhere(self.terrain == GRASS))
        return self.look(), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        ahead = (self.position + MOVES[action]).clip(0, np.subtract(self.terrain.shape, 1))
        if self.terrain[*ahead] != TREE:
            self.position = ahead
        return self.look(), 0.0, False, False, {}

    def look(self) -> np.ndarray:
        x, y = self.position
        return np.pad(self.terrain, [(3, 3), (2, 2)], constant_values=OUTSIDE)[x : x + 7, y : y + 5]


class Forest(envmap.World):
    classes = {"grass": "#9ccc65", "water": "#42a5f5", "tree": "#2e6b30"}  # noqa: RUF012
    sensor = envmap.WindowSensor((7, 5), hidden=OUTSIDE)
    steps = 100

    def make_env(self) -> gym.Env:
        return ForestEnv()

    def pose(self, env: Any) -> Any:
        return env.position

    def layout(self, env: Any) -> Any:
        return env.terrain


class CampEnv(ForestEnv):
    """The same forest, with a task: find the tent, and stay out of the water."""

    observation_space = gym.spaces.Box(OUTSIDE, TENT, (7, 5), np.int64)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        meadows, _ = label(self.terrain == GRASS)
        places = np.argwhere(meadows == meadows[*self.position])
        self.terrain[*self.np_random.choice(places[(places != self.position).any(axis=1) | (len(places) == 1)])] = TENT
        return self.look(), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        observation = super().step(action)[0]
        ground = self.terrain[*self.position]
        return observation, float(ground == TENT), ground in (WATER, TENT), False, {}


class Camp(Forest):
    classes = Forest.classes | {"tent": "#ff7043"}
    steps = 200

    def make_env(self) -> gym.Env:
        return CampEnv()
