"""The sensor whose readings are MiniGrid's RGB view."""

import numpy as np

from envmap.config import check_count
from envmap.grid.sensors.base import Sensor
from envmap.grid.sensors.truth import Truth
from envmap.grid.world.tiles import VIEW_TILE, draw_views

DARKEST_LIT = 30  # MiniGrid brightens every channel of the cells that it shows, and leaves hidden ones black


class Pixels(Sensor):
    """`obs["image"]` under `RGBImgPartialObsWrapper`, byte for byte. The network learns what each tile means."""

    exact = True
    shows_view = True

    def __init__(self, tile_size: int = VIEW_TILE) -> None:
        check_count("The pixel sensor's tile_size", tile_size, least=4, most=32)
        self.tile_size = tile_size

    def sense(self, truth: Truth, rng: np.random.Generator) -> np.ndarray:
        return draw_views(truth.views, self.tile_size)

    def footprint(self, readings: np.ndarray) -> np.ndarray:
        last = slice(self.tile_size - 1, None, self.tile_size)  # of each tile, whose first pixels are grid lines
        return readings[:, last, last].min(axis=3).swapaxes(1, 2) > DARKEST_LIT

    def for_layers(self, readings: np.ndarray) -> np.ndarray:
        """The tiles [n, side, side, y, x, RGB]."""
        side = readings.shape[1] // self.tile_size
        rows = readings.reshape(len(readings), side, self.tile_size, side, self.tile_size, 3)
        return rows.transpose(0, 3, 1, 2, 4, 5)

    def picture(self, reading: np.ndarray) -> np.ndarray:
        return reading
