"""A real first-person camera, at any position and heading. All that follows it is in whole cells."""

import math
from typing import Annotated, Any

import numpy as np
import torch
from annotated_types import Interval
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool2d, silu

from envmap.arguments import checked
from envmap.config import LARGEST_VIEW, NetworkConfig
from envmap.core.pixels import find_distinct
from envmap.errors import require
from envmap.grid.sensors.readings import Readings
from envmap.grid.sensors.recorded import NORTH, RecordedSensor, check_on_map, parse_pictures
from envmap.grid.world.sight import Window

LARGEST_HEADING = 1e5  # radians, beyond which 32 bits lose the direction
SMALLEST_PICTURE = 8  # pixels a side
READ_PICTURE = 64  # a larger side is shrunk to this
COLUMN_CHANNELS = 64
DEPTH_BINS = 24
DEPTH_CHANNELS = 6
# Of a cell, from its centre: the places at which it reads the picture's features.
SAMPLED = 0.4 * np.array([(0, 0), (-1, -1), (-1, 1), (1, -1), (1, 1)], np.float32)
NEAREST = 0.05  # cells ahead


class CameraSensor(RecordedSensor):
    """Reads a first-person picture [y, x, RGB], `degrees` wide, which tells of cells up to `depth` away.

    A pose is (x, y, heading). Cell i spans i to i + 1, and the heading is in radians from +x towards +y. With y running
    down the map, the picture's right is at greater headings.
    """

    name = "first-person"
    has_free_poses = True

    @checked
    def __init__(
        self,
        degrees: Annotated[float, Interval(ge=5, le=170)],
        depth: Annotated[float, Interval(ge=1, le=LARGEST_VIEW // 2)],
    ) -> None:
        self.degrees = degrees
        self.depth = depth
        self.window = Window.around(2 * math.ceil(depth) + 1)
        self.arguments = {"degrees": degrees, "depth": depth}

    def __repr__(self) -> str:
        return f"CameraSensor({self.degrees:g}, {self.depth:g})"

    def parse_readings(self, raw: np.ndarray) -> np.ndarray:
        pictures = parse_pictures(raw)
        require(
            min(pictures.shape[1:3]) >= SMALLEST_PICTURE, f"A picture has {SMALLEST_PICTURE} pixels a side or more."
        )
        return pictures

    def parse_poses(self, poses: np.ndarray, size: tuple[int, int] | None) -> np.ndarray:
        require(poses.shape[1] == 3, "A camera's pose is (x, y, heading). Give the heading, in radians.")
        check_on_map(poses, size, includes_edge=True)
        require(np.abs(poses[:, 2]).max() < LARGEST_HEADING, "A heading is huge. Give it in radians.")
        last = np.nextafter(np.array(size or (np.inf, np.inf), np.float32), 0)  # the far edge belongs to the last cell
        return np.minimum(poses.astype(np.float32), [*last, np.inf], dtype=np.float32)

    def to_readings(self, raw: np.ndarray, poses: np.ndarray, actions: np.ndarray | None = None) -> Readings:
        """There may be several poses in a row for each picture, which is then encoded only once."""
        # A north-up window around the pose's cell. Which of its cells a wall hides is for the network to learn.
        cells, within = np.divmod(poses[:, :2], 1)
        bearings = np.column_stack([within, np.cos(poses[:, 2]), np.sin(poses[:, 2])]).astype(np.float32)
        footprints = self.covers(self.window.offsets[NORTH].astype(np.float32), bearings[:, None, None])
        places = np.column_stack([cells, np.full(len(poses), NORTH)]).astype(np.int64)
        patches = Readings.from_footprints(footprints, self.window, places).patches
        return Readings(patches, self.window, places, raw, actions, bearings)

    def covers(self, offsets: Any, bearings: Any) -> Any:
        """Whether the cells at `offsets` [..., 2] overlap the view from `bearings` [..., 4]. Both may be tensors."""
        ahead, right = to_camera(offsets, bearings)
        half = math.radians(self.degrees) / 2
        is_between_its_edges = (ahead * math.sin(half) - abs(right) * math.cos(half) > -0.5) & (ahead > -0.5)
        return is_between_its_edges & (ahead**2 + right**2 <= self.depth**2)

    def layers(self, examples: np.ndarray, across: int = NetworkConfig.camera_layers) -> nn.Module:
        return DepthLayers(examples.shape[1:3], self, across)

    def picture(self, reading: np.ndarray) -> np.ndarray:
        return reading


def to_camera(offsets: Any, bearings: Any) -> tuple[Any, Any]:
    """How far ahead and to the right lie the centres of the cells at `offsets` [..., 2], from `bearings` [..., 4]."""
    x = offsets[..., 0] + 0.5 - bearings[..., 0]
    y = offsets[..., 1] + 0.5 - bearings[..., 1]
    return x * bearings[..., 2] + y * bearings[..., 3], y * bearings[..., 2] - x * bearings[..., 3]


class DepthLayers(nn.Module):
    """Convolutions give features for each column of a picture and each depth. A cell reads those where it lies.

    Depths are spaced by their square root, so that near walls are placed more finely than far ones.
    """

    features = len(SAMPLED) * DEPTH_CHANNELS + 2
    offsets: Tensor

    def __init__(self, shape: tuple[int, ...], camera: CameraSensor, across: int) -> None:
        super().__init__()
        self.shape = [min(side, READ_PICTURE) for side in shape]
        self.depth = camera.depth
        self.spread = math.tan(math.radians(camera.degrees) / 2)
        self.fine = nn.Conv2d(3, 16, 4, stride=2, padding=1)
        self.coarse = nn.Conv2d(16, 24, (4, 3), stride=(2, 1), padding=1)
        self.column = nn.Sequential(
            nn.Linear(24 * (self.shape[0] // 4), COLUMN_CHANNELS), nn.LayerNorm(COLUMN_CHANNELS)
        )
        self.by_column = nn.Parameter(0.3 * torch.randn(self.shape[1] // 2, COLUMN_CHANNELS))
        self.across = nn.ModuleList(
            nn.Conv2d(COLUMN_CHANNELS, COLUMN_CHANNELS, (1, 3), 1, (0, 2**n), 2**n) for n in range(across)
        )
        self.by_depth = nn.Linear(COLUMN_CHANNELS, DEPTH_BINS * DEPTH_CHANNELS)
        offsets = camera.window.offsets[NORTH].reshape(-1, 1, 2).astype(np.float32) + SAMPLED
        self.register_buffer("offsets", torch.from_numpy(offsets), persistent=False)

    def forward(self, pictures: Tensor, view: Tensor, place: Tensor, bearings: Tensor) -> Tensor:
        """Bytes [n, y, x, RGB] and [views, 4] -> [placed, features]. A picture serves views // n views in a row."""
        which = view // (len(bearings) // len(pictures))
        if pictures.is_cpu and pictures.dtype == torch.uint8:  # walks repeat. Finding that would make a GPU wait
            pictures, distinct = find_distinct(pictures)
            which = distinct[which]
        ahead, right = to_camera(self.offsets.index_select(0, place), bearings.index_select(0, view)[:, None])
        across = right / (ahead.clamp(min=NEAREST) * self.spread)
        along = (ahead.clamp(min=0) / self.depth).sqrt()
        tables = pictures if pictures.shape[3] == DEPTH_CHANNELS else self.encode(pictures)
        read = _read_between(tables, which, (across + 1) / 2, along)
        in_view = (across.abs() <= 1) & (ahead > 0)
        centre = torch.stack([2 * along[:, 0] - 1, across[:, 0].abs().clamp(max=2) - 1], dim=1)
        return torch.cat([(read * in_view[..., None]).flatten(1), centre], dim=1)

    def encode(self, pictures: Tensor) -> Tensor:
        """[n, columns, depths, channels]. `forward` takes these in place of pictures that it would read again."""
        pixels = pictures.permute(0, 3, 1, 2).to(self.by_column.dtype) / 48 - 1.5
        if list(pixels.shape[2:]) != self.shape:
            pixels = adaptive_avg_pool2d(pixels, (self.shape[0], self.shape[1]))
        planes = silu(self.coarse(silu(self.fine(pixels))))
        hidden = silu(self.column(planes.permute(0, 3, 2, 1).flatten(2)) + self.by_column)
        for conv in self.across:
            hidden = hidden + silu(conv(hidden[:, None].permute(0, 3, 1, 2))).permute(0, 2, 3, 1)[:, 0]
        return self.by_depth(hidden).unflatten(2, (DEPTH_BINS, DEPTH_CHANNELS))


def _read_between(tables: Tensor, table: Tensor, across: Tensor, along: Tensor) -> Tensor:
    """Bilinear: [n, columns, depths, c], [placed], and places from 0 to 1 [placed, points] -> [placed, points, c]."""
    _, columns, depths, channels = tables.shape
    column = (across * columns - 0.5).clamp(0, columns - 1.001)
    depth = (along * (depths - 1)).clamp(0, depths - 1.001)
    first = (table[:, None] * columns + column.long()) * depths + depth.long()
    rows = torch.stack([first, first + 1, first + depths, first + depths + 1], dim=2)
    u = column.frac()
    v = depth.frac()
    weights = torch.stack([(1 - u) * (1 - v), (1 - u) * v, u * (1 - v), u * v], dim=2)
    corners = tables.reshape(-1, channels).index_select(0, rows.flatten()).view(*rows.shape, channels)
    return (corners * weights[..., None]).sum(dim=2)
