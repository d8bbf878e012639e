"""A scanner of your own. docs/worlds.md explains it.

envmap train --env offices --sensor examples.fan_scanner:FanScanner --out runs/fan
envmap explore runs/fan --sensor examples.fan_scanner:FanScanner
"""

import numpy as np
from minigrid.core.constants import OBJECT_TO_IDX

import envmap

FLOOR = (OBJECT_TO_IDX["empty"], 0, 0)
WALL = (OBJECT_TO_IDX["wall"], 5, 0)


class FanScanner(envmap.Scanner):
    """The cells to the nearest wall along each ray of a fan that is `degrees` wide, or `reach` + 1 if there is none."""

    def __init__(self, degrees: float = 270, rays: int = 180, reach: int = 15) -> None:
        super().__init__(cell=0.2)
        self.side = 2 * reach + 1
        self.steps = np.arange(reach + 1)
        angles = np.radians(np.linspace(-degrees / 2, degrees / 2, rays))[:, None]
        self.x = reach + np.round(self.steps * np.sin(angles)).astype(int)  # [rays, steps], in the window
        self.y = reach - np.round(self.steps * np.cos(angles)).astype(int)

    def sense(self, truth: envmap.Truth, rng: np.random.Generator) -> np.ndarray:
        is_blocked = truth.cells(self.side, centred=True)[:, self.x, self.y, 0] != OBJECT_TO_IDX["empty"]
        return np.where(is_blocked, self.steps, len(self.steps)).min(axis=2)

    def to_codes(self, readings: np.ndarray) -> np.ndarray:
        codes = np.zeros((len(readings), self.side, self.side, 3), np.uint8)
        for code, cells in ((FLOOR, self.steps < readings[..., None]), (WALL, self.steps == readings[..., None])):
            scan, ray, step = cells.nonzero()
            codes[scan, self.x[ray, step], self.y[ray, step]] = code
        return codes
