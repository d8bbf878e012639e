"""MiniGrid described as any other world, so that an agent is told none of its rules.

envmap agent train --env examples.plain_minigrid:PlainMiniGrid --env-args '{"name": "DoorKey-16x16"}' --out runs/plain
"""

from typing import Any

import gymnasium as gym
import minigrid  # noqa: F401
import numpy as np
from minigrid.core.constants import OBJECT_TO_IDX

import envmap

CLASSES = {
    "empty": "#202020",
    "wall": "#808080",
    "key": "#ffe119",
    "goal": "#2fbf4f",
    "open door": "#e0c9a0",
    "closed door": "#c07830",
    "locked door": "#a01d3c",
}
HIDDEN = -1
NUMBERS = np.full((len(OBJECT_TO_IDX), 3), HIDDEN)  # by MiniGrid's type and state
NUMBERS[[OBJECT_TO_IDX[name] for name in ("empty", "wall", "key", "goal")]] = np.arange(4)[:, None]
NUMBERS[OBJECT_TO_IDX["door"]] = (4, 5, 6)


class PlainMiniGrid(envmap.World):
    classes = CLASSES
    sensor = envmap.WindowSensor(7, agent=(3, 6), turns=True, hidden=HIDDEN)

    def __init__(self, name: str = "MultiRoom-N6") -> None:
        self.name = name
        env: Any = self.make_env().unwrapped
        self.steps = env.max_steps
        self.size = (env.width, env.height)

    def make_env(self) -> gym.Env:
        return gym.make(f"MiniGrid-{self.name}-v0")

    def pose(self, env: Any) -> Any:
        return envmap.pose_of(env)

    def reading(self, env: Any, obs: Any) -> Any:
        window = NUMBERS[obs["image"][..., 0], obs["image"][..., 2]]
        window[3, 6] = HIDDEN  # it shows what the agent carries
        return window

    def task(self, env: Any, obs: Any) -> Any:
        return [obs["image"][3, 6, 0] == OBJECT_TO_IDX["key"]]
