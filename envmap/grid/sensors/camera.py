"""A first-person camera, and the layers that read its pictures."""

import math
from typing import Annotated

import numpy as np
import torch
from annotated_types import Interval
from scipy.special import ndtr
from torch import Tensor, nn
from torch.nn.functional import silu

from envmap.arguments import checked
from envmap.config import LARGEST_VIEW, Share
from envmap.grid.sensors.base import Sensor
from envmap.grid.sensors.camera_rays import cast, find_reached, paths
from envmap.grid.sensors.readings import Readings
from envmap.grid.sensors.truth import Truth
from envmap.grid.world.cells import EMPTY, to_kinds
from envmap.grid.world.sight import Window

COLUMN_CHANNELS = 32
DEPTH_CHANNELS = 4
COLUMNS_PER_CELL = 4


class GridCamera(Sensor):
    """A colour picture, ray-cast from the centre of the agent's cell, with Gaussian `noise` on a scale of 0 to 1.

    It sees `depth` cells ahead, within `degrees` from left to right. A share `ruined` of its pictures are static.
    """

    reading_title = "Camera reading"

    @checked
    def __init__(
        self,
        width: Annotated[int, Interval(ge=4, le=256)] = 32,
        height: Annotated[int, Interval(ge=2, le=256)] = 16,
        degrees: Annotated[float, Interval(ge=1, le=170)] = 90.0,
        depth: Annotated[int, Interval(ge=1, le=LARGEST_VIEW // 2)] = 9,
        noise: Share = 0.05,
        ruined: Share = 0.0,
    ) -> None:
        self.height = height
        self.noise = noise
        self.ruined = ruined
        self.side = 2 * depth + 1
        self.focal_length = width / 2 / math.tan(math.radians(degrees / 2))
        self.rays = paths(tuple((np.arange(width) + 0.5 - width / 2) / self.focal_length), self.side)
        self.field_of_view = find_reached(np.full((1, self.side, self.side), EMPTY), self.rays)

    def sense(self, truth: Truth, rng: np.random.Generator) -> np.ndarray:
        windows = to_kinds(truth.cells(self.side)).reshape(-1, self.side**2)
        pictures = cast(windows, self.rays, self.height, self.focal_length)
        draws = rng.standard_normal((len(pictures), 1 + pictures[0].size), np.float32)
        noise = draws[:, 1:].reshape(pictures.shape)
        pictures += self.noise * noise
        is_ruined = ndtr(draws[:, 0]) < self.ruined
        pictures[is_ruined] = ndtr(noise[is_ruined])
        return (255 * pictures.clip(0, 1) + 0.5).astype(np.uint8)

    def footprint(self, readings: np.ndarray) -> np.ndarray:
        """The camera's whole field of view. Which of that a wall hides is for the network to learn."""
        return self.field_of_view.repeat(len(readings), axis=0)

    def true_sight(self, truth: Truth) -> Readings:
        in_sight = find_reached(to_kinds(truth.cells(self.side)), self.rays)
        return Readings.from_footprints(in_sight, Window.ahead(self.side), truth.poses)

    def layers(self, examples: np.ndarray) -> nn.Module:
        return ColumnLayers(examples.shape[1], self.rays, self.side)

    def picture(self, reading: np.ndarray) -> np.ndarray:
        return reading


class ColumnLayers(nn.Module):
    """Convolutions along a picture give features for each column and depth. A cell gathers those that cross it."""

    features = COLUMNS_PER_CELL * DEPTH_CHANNELS
    gathered: Tensor

    def __init__(self, rows: int, rays: np.ndarray, side: int) -> None:
        super().__init__()
        self.depths = side // 2 + 1
        self.column = nn.Linear(3 * rows, COLUMN_CHANNELS)
        self.across = nn.Conv2d(COLUMN_CHANNELS, COLUMN_CHANNELS, (1, 3), padding=(0, 1))
        self.by_depth = nn.Linear(COLUMN_CHANNELS, self.depths * DEPTH_CHANNELS)
        self.register_buffer("gathered", torch.from_numpy(self._gathered(rays, side)), persistent=False)

    def _gathered(self, rays: np.ndarray, side: int) -> np.ndarray:
        """[places, COLUMNS_PER_CELL]: each cell's rows of a picture's features [columns * depths]."""
        gathered = np.zeros((side**2, COLUMNS_PER_CELL), np.int64)
        for place in np.unique(rays["place"][rays["place"] >= 0]):
            columns = np.flatnonzero((rays["place"] == place).any(axis=1))
            spread = ((np.arange(COLUMNS_PER_CELL) + 0.5) / COLUMNS_PER_CELL * len(columns)).astype(int)
            gathered[place] = columns[spread] * self.depths + side - 1 - place % side
        return gathered

    def forward(self, pictures: Tensor, view: Tensor, place: Tensor) -> Tensor:
        """Bytes [n, rows, columns, RGB] -> [placed, features]."""
        columns = pictures.transpose(1, 2).flatten(2).float() / 64 - 1
        hidden = silu(self.column(columns))
        hidden = hidden + silu(self.across(hidden[:, None].permute(0, 3, 1, 2))).permute(0, 2, 3, 1)[:, 0]
        features = self.by_depth(hidden).view(-1, DEPTH_CHANNELS)
        rows = view[:, None] * (columns.shape[1] * self.depths) + self.gathered.index_select(0, place)
        return features.index_select(0, rows.flatten()).view(len(view), self.features)
