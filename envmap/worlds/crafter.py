"""Crafter (Hafner, 2022), mapped from its own pixels."""

from typing import Any

import gymnasium as gym
import numpy as np

from envmap.errors import require_extra
from envmap.grid.sensors.base import Sensor
from envmap.grid.sensors.windows import WindowSensor
from envmap.grid.world.description import World
from envmap.worlds.gym import GymAdapter

WINDOW_PIXELS = (slice(49), slice(63))  # of an observation. Beneath them is the inventory


class CrafterEnv(gym.Env):
    """`crafter.Env`, with Gymnasium's interface."""

    def __init__(self) -> None:
        require_extra("crafter", "crafter")
        import crafter

        self.game: Any = crafter.Env()
        self.observation_space = gym.spaces.Box(0, 255, self.game.observation_space.shape, np.uint8)
        self.action_space = gym.spaces.Discrete(self.game.action_space.n)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.game._seed = int(self.np_random.integers(2**31)) if seed is None else seed
        self.game._episode = 0
        return self.game.reset(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, reward, is_over, info = self.game.step(action)
        has_died = not info["discount"]
        return observation, reward, has_died, bool(is_over) and not has_died, info


class CrafterAdapter(GymAdapter):
    """The shipped mapper knows random walks. With no map, `frontier` would walk into lava."""

    def walker(self, sensor: Sensor | None = None, is_scored: bool = False) -> str:
        return "random"


class Crafter(World):
    """Crafter, whose classes are the ground's materials. Creatures and the player hide the cells that they stand on."""

    envmap_adapter = CrafterAdapter
    classes = {  # noqa: RUF012
        "water": "#3f76e4",
        "grass": "#59b04f",
        "stone": "#7d7d7d",
        "path": "#c2b29a",
        "sand": "#eadb7a",
        "tree": "#1c5a22",
        "lava": "#f2571d",
        "coal": "#2a2a2a",
        "iron": "#c98552",
        "diamond": "#7ff5f0",
        "table": "#8a4b14",
        "furnace": "#a01d3c",
    }
    sensor = WindowSensor((9, 7))
    steps = 300  # a day and a night

    def make_env(self) -> gym.Env:
        return CrafterEnv()

    def pose(self, env: Any) -> Any:
        return env.unwrapped.game._player.pos

    def layout(self, env: Any) -> Any:
        return env.unwrapped.game._world._mat_map - 1  # Crafter's 0 is no material

    def reading(self, env: Any, obs: Any) -> Any:
        return obs[WINDOW_PIXELS]
