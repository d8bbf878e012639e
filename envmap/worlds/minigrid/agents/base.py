"""What the agents that know MiniGrid's rules share."""

import numpy as np

from envmap.grid.rl.agents import Agent
from envmap.grid.world.actions import FORWARD, RIGHT
from envmap.grid.world.cells import ENDS_WALK
from envmap.grid.world.sight import faced
from envmap.grid.world.spec import WorldSpec
from envmap.worlds.minigrid.envs import require_minigrid


class MiniGridAgent(Agent):
    """An agent that reads MiniGrid's views and takes its actions."""

    def check_fits(self, world: WorldSpec) -> None:
        require_minigrid(self.name, world)


def keep_walking(actions: np.ndarray, views: np.ndarray) -> np.ndarray:
    """Turn where an action would step onto lava or the goal: to an explorer both are obstacles."""
    return np.where((actions == FORWARD) & ENDS_WALK[faced(views)], RIGHT, actions)
