"""The sensors whose readings are MiniGrid's own view: as codes, as codes with noise, and as a picture."""

from typing import Annotated

import numpy as np
from annotated_types import Interval
from torch import Tensor, nn

from envmap.arguments import checked
from envmap.config import Share
from envmap.grid.sensors.base import Sensor, with_neighbours
from envmap.grid.sensors.readings import Readings
from envmap.grid.sensors.truth import Truth
from envmap.grid.world.cells import CODES, EMPTY, IS_WALL, UNSEEN, WALL, to_kinds
from envmap.grid.world.sight import Window, agent_cell
from envmap.grid.world.tiles import VIEW_TILE, draw_views

PICTURE_SIDE = 242  # about
NOISY_FEATURES = 8

FLIPPED = np.where(IS_WALL, EMPTY, np.arange(len(CODES))).astype(np.uint8)  # by kind
FLIPPED[EMPTY] = WALL
DARKEST_LIT = 30  # MiniGrid brightens every channel of the cells that it shows, and leaves hidden ones black


class Symbolic(Sensor):
    """MiniGrid's `obs["image"]`. The network reads codes as kinds, so it needs no layers of a sensor's."""

    exact = True
    gives_kinds = True
    shows_view = True
    sees_its_footprint = True
    needs_layers = False

    def sense(self, truth: Truth, rng: np.random.Generator) -> np.ndarray:
        return truth.views

    def footprint(self, readings: np.ndarray) -> np.ndarray:
        return readings[..., 0] != CODES[UNSEEN, 0]

    def to_readings(self, raw: np.ndarray, poses: np.ndarray, actions: np.ndarray | None = None) -> Readings:
        return Readings.from_views(raw, poses, actions)

    def picture(self, reading: np.ndarray) -> np.ndarray:
        return draw_views(reading[None], PICTURE_SIDE // len(reading) + 1)[0]


class Noisy(Symbolic):
    """A view in which each wall may read as empty, and each empty cell as a grey wall, afresh at every look.

    The chance is `base` plus `slope` for each cell of distance, up to `most`. In a share `ruined` of the readings it
    is a half everywhere, and nothing marks those.
    """

    exact = False
    reading_title = "Noisy reading"
    needs_layers = True

    @checked
    def __init__(self, base: Share = 0.1, slope: Share = 0.05, most: Share = 0.45, ruined: Share = 0.0) -> None:
        self.base = base
        self.slope = slope
        self.most = most
        self.ruined = ruined

    def sense(self, truth: Truth, rng: np.random.Generator) -> np.ndarray:
        count, side = truth.views.shape[:2]
        draws = rng.random((count, side, side), np.float32)
        is_ruined = draws[:, *agent_cell(side)] < self.ruined  # that cell never flips, so its draw is spare
        flips = draws < np.where(is_ruined[:, None, None], 0.5, self._usual_chances(side))
        flips[:, *agent_cell(side)] = False
        kinds = to_kinds(truth.views)
        return CODES[np.where(flips, FLIPPED[kinds], kinds)]

    def layers(self, examples: np.ndarray) -> nn.Module:
        return KindLayers()

    def flip_chances(self, side: int) -> np.ndarray:
        return (1 - self.ruined) * self._usual_chances(side) + self.ruined / 2

    def _usual_chances(self, side: int) -> np.ndarray:
        return np.minimum(self.base + self.slope * np.linalg.norm(Window.ahead(side).offsets[0], axis=2), self.most)


class KindLayers(nn.Module):
    """Reads patches of kinds. A cell's neighbours matter, since what a view hides tells of walls too."""

    features = NOISY_FEATURES

    def __init__(self) -> None:
        super().__init__()
        self.kinds = nn.Embedding(len(CODES), self.features)
        self.around = nn.Conv2d(self.features, self.features, 3, padding=1)

    def forward(self, patches: Tensor, view: Tensor, place: Tensor) -> Tensor:
        windows = self.kinds.weight.index_select(0, patches.flatten()).view(*patches.shape, -1)
        return with_neighbours(windows, self.around).index_select(0, view * patches.shape[1] ** 2 + place)


class Pixels(Sensor):
    """`obs["image"]` under `RGBImgPartialObsWrapper`, byte for byte. The network learns what each tile means."""

    exact = True
    shows_view = True
    sees_its_footprint = True

    @checked
    def __init__(self, tile_size: Annotated[int, Interval(ge=4, le=32)] = VIEW_TILE) -> None:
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
