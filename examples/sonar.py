"""A sensor of your own. docs/worlds.md explains it.

envmap train --sensor examples.sonar:Sonar --sensor-args '{"noise": 0.5}' --out runs/sonar
envmap render runs/sonar --sensor examples.sonar:Sonar --out sonar.gif
"""

import numpy as np
from minigrid.core.constants import OBJECT_TO_IDX

import envmap


class Sonar(envmap.Sensor):
    """A noisy echo from each cell of a square ahead, 1 for a wall and 0 for anything else. Walls hide nothing."""

    def __init__(self, side: int = 5, noise: float = 0.3) -> None:
        self.side = side
        self.noise = noise

    def sense(self, truth: envmap.Truth, rng: np.random.Generator) -> np.ndarray:
        is_wall = truth.cells(self.side)[..., 0] == OBJECT_TO_IDX["wall"]  # [poses, side, side]
        return rng.normal(is_wall, self.noise)
