"""What the agents that know MiniGrid's rules share."""

from envmap.grid.rl.agents import Agent
from envmap.grid.world.spec import WorldSpec
from envmap.worlds.minigrid.envs import require_minigrid


class MiniGridAgent(Agent):
    """An agent that reads MiniGrid's views and takes its actions."""

    def check_fits(self, world: WorldSpec) -> None:
        require_minigrid(self.name, world)
