import gymnasium as gym
from minigrid.core.constants import COLOR_NAMES
from minigrid.core.grid import Grid
from minigrid.core.mission import MissionSpace
from minigrid.core.world_object import Ball, Box, Door, Floor, Goal, Key, Lava, Wall
from minigrid.minigrid_env import MiniGridEnv


class Clutter(MiniGridEnv):
    """A room strewn with every kind of thing, in every colour."""

    def __init__(self, width: int = 12, height: int = 9, max_steps: int = 100, **kwargs: object) -> None:
        super().__init__(MissionSpace(lambda: "look around"), None, width, height, max_steps, **kwargs)

    def _gen_grid(self, width: int, height: int) -> None:
        self.grid = Grid(width, height)
        self.mission = "look around"
        self.grid.wall_rect(0, 0, width, height)
        for _ in range((width - 2) * (height - 2) // 3):
            colour = self._rand_elem(COLOR_NAMES)
            doors = [Door(colour), Door(colour, is_open=True), Door(colour, is_locked=True)]
            others = [thing(colour) for thing in (Ball, Box, Floor, Goal, Key, Wall)]
            self.place_obj(self._rand_elem([*doors, *others, Lava()]))
        self.place_agent()


gym.register("Clutter-v0", Clutter)
