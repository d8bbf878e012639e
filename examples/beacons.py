"""An object type of your own. docs/worlds.md explains it.

envmap train --env examples.beacons:Beacons-v0 --steps 500 --out runs/beacons
envmap render runs/beacons --env examples.beacons:Beacons-v0 --out beacons.gif
"""

import gymnasium as gym
import numpy as np
from minigrid.core.constants import COLOR_TO_IDX, COLORS
from minigrid.core.world_object import WorldObj
from minigrid.envs import CrossingEnv
from minigrid.utils.rendering import fill_coords, point_in_triangle

BEACON = 11  # types 11 to 18 are yours


class Beacon(WorldObj):
    """A cone of light on the floor, which the agent can walk over."""

    def __init__(self, color: str) -> None:
        super().__init__("floor", color)

    def can_overlap(self) -> bool:
        return True

    def encode(self) -> tuple[int, int, int]:
        return BEACON, COLOR_TO_IDX[self.color], 0

    def render(self, img: np.ndarray) -> None:
        fill_coords(img, point_in_triangle((0.5, 0.15), (0.15, 0.85), (0.85, 0.85)), COLORS[self.color])


class Beacons(CrossingEnv):
    """A small lava maze with two beacons in it."""

    def _gen_grid(self, width: int, height: int) -> None:
        super()._gen_grid(width, height)
        for color in ("yellow", "purple"):
            self.place_obj(Beacon(color))


gym.register("Beacons-v0", Beacons)
