"""The conv nets that read MiniGrid patches (kinds [views, side, side])."""

from itertools import pairwise
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding

from envmap.core.devices import backbone_precision
from envmap.core.layers import mlp
from envmap.core.pixels import find_distinct
from envmap.core.tasks import Views
from envmap.errors import require
from envmap.grid.model.conv_decoder import Position
from envmap.grid.model.inputs import Inputs
from envmap.grid.world.cells import AGENT
from envmap.grid.world.tiles import VIEW_TILE, view_tiles

CELL_HIDDEN = 32
PLACE_FEATURES = 8
READING_GAIN = 0.3  # a sensor's features are dense, where codes are sparse
HEADINGS = 4  # at the end of the pose features: one-hot, or a free pose's bearing
PLACE_GAIN = 3.0  # each cell's weights get few gradients, so each must count for more


class ReadingFeatures(nn.Module):
    """What a sensor's own layers make of each placed cell, beside a learned term for its place in the window."""

    def __init__(self, inputs: Inputs) -> None:
        super().__init__()
        example = inputs.example
        self.exact = inputs.sensor.exact
        self.has_free_poses = inputs.sensor.has_free_poses
        options = [inputs.camera_layers] * self.has_free_poses
        self.layers = inputs.sensor.layers(example.patches if example.values is None else example.values, *options)
        self.by_place = nn.Parameter(0.5 * torch.randn(example.patches[0].size, PLACE_FEATURES))
        self.features = cast(int, self.layers.features) + PLACE_FEATURES

    def forward(self, views: Views) -> Tensor:
        """[placed, features]."""
        placement = views.placement
        place = placement.source % len(self.by_place)
        readings = views.patches if views.readings is None else views.readings
        bearings = [views.poses[:, -HEADINGS:]] if self.has_free_poses else []
        features = self.layers(readings, placement.view, place, *bearings)
        if self.exact:  # the agent's own cell shows what it carries, which is no news of the world
            features = features * (views.patches.flatten().index_select(0, placement.source) != AGENT)[:, None]
        return torch.cat([features, self.by_place.index_select(0, place)], dim=1)


class CellStem(nn.Module):
    """A 1x1 conv net over a sensor's features. Over exact codes and scans it runs once per kind of cell."""

    codes: Tensor

    def __init__(self, local_outputs: int, features: int, inputs: Inputs) -> None:
        super().__init__()
        self.splits = (local_outputs, features)
        codes = torch.from_numpy(inputs.legend.one_hot(inputs.kinds))
        self.register_buffer("codes", codes, persistent=False)
        self.reader = ReadingFeatures(inputs) if inputs.sensor.needs_layers else None
        first = nn.Linear(self.reader.features if self.reader else self.codes.shape[1], CELL_HIDDEN)
        nn.init.normal_(first.weight, std=READING_GAIN if self.reader else 1.0)  # kinds should start well apart
        self.layers = nn.Sequential(first, nn.SiLU(), nn.Linear(CELL_HIDDEN, sum(self.splits)))

    def forward(self, views: Views) -> tuple[Tensor, Tensor]:
        """The local experts' outputs [placed, local_outputs], and features [placed, features]."""
        if self.reader:
            outputs = self.layers(self.reader(views))
        else:
            kinds = views.patches.flatten().index_select(0, views.placement.source)
            outputs = self.layers(self.codes).index_select(0, kinds)
        local, features = outputs.split(self.splits, dim=1)
        return local, features


class PlacedCellStem(CellStem):
    """The stem for one grid and view size. Two learned terms tell the local expert where it is.

    By place in the grid: a wall on the border says nothing about which maze this is, and one in the middle
    says much. By place in the view, for each heading.
    """

    def __init__(self, local_outputs: int, features: int, inputs: Inputs) -> None:
        super().__init__(local_outputs, features, inputs)
        self.by_place = nn.Parameter(torch.zeros(inputs.cells, local_outputs, features))
        self.by_sight = nn.Parameter(torch.zeros(HEADINGS, inputs.example.patches[0].size * local_outputs))

    def forward(self, views: Views) -> tuple[Tensor, Tensor]:
        local, features = super().forward(views)
        by_place = (self.by_place.index_select(0, views.placement.cell) @ features[:, :, None]).flatten(1)
        by_sight = (views.poses[:, -HEADINGS:] @ self.by_sight).view(-1, self.splits[0])
        return local.add(by_place + by_sight.index_select(0, views.placement.source), alpha=PLACE_GAIN), features


class EdgeCellStem(CellStem):
    """The stem for any grid. A cell's precisions depend on its distances to the four edges, and so on the size too.

    That two walks agree on a wall says much in the middle of a small maze, and nothing where every layout has one.
    """

    def __init__(self, local_outputs: int, features: int, inputs: Inputs) -> None:
        super().__init__(local_outputs, features, inputs)
        self.x, self.y = (Position(CELL_HIDDEN) for _ in range(2))
        self.by_place = mlp(CELL_HIDDEN, CELL_HIDDEN, local_outputs // 2 * (features + 1))
        for weights in self.by_place[-1].parameters():
            nn.init.zeros_(weights)

    def forward(self, views: Views) -> tuple[Tensor, Tensor]:
        local, features = super().forward(views)
        assert views.size
        cell = views.placement.cell
        width, height = views.size
        if len(cell) < width * height:
            weights = self.by_place(self.x(width)[cell // height] + self.y(height)[cell % height])
        else:
            weights = self.by_place((self.x(width)[:, None] + self.y(height)).flatten(0, 1)).index_select(0, cell)
        with_bias = nn.functional.pad(features.tanh(), (0, 1), value=1.0)
        shifts = (weights.unflatten(1, (-1, with_bias.shape[1])) * with_bias[:, None]).sum(dim=2)
        return local + nn.functional.pad(shifts, (local.shape[1] - shifts.shape[1], 0)), features


class SymbolBackbone(nn.Module):
    """The backbone of `appended`: a 1x1 and a strided 3x3 conv over the view as the agent sees it."""

    codes: Tensor

    def __init__(self, inputs: Inputs, channels: int) -> None:
        super().__init__()
        self.features = channels * (inputs.window // 2) ** 2
        self.register_buffer("codes", torch.from_numpy(inputs.legend.one_hot(inputs.kinds)), persistent=False)
        self.cells = nn.Linear(self.codes.shape[1], 4)
        nn.init.normal_(self.cells.weight, std=0.5)
        self.layers = nn.Sequential(nn.Conv2d(4, channels, 3, stride=2), nn.SiLU(), nn.Flatten())

    def forward(self, patches: Tensor) -> Tensor:
        """Kinds [views, side, side] -> [views, features]."""
        return self.layers(embedding(patches, self.cells(self.codes)).permute(0, 3, 1, 2))


class PixelBackbone(nn.Module):
    """The paper's: five blocks of 3x3 conv, instance norm, ELU and 2x2 max-pool over the RGB view."""

    BLOCKS = 5
    tiles: Tensor

    def __init__(self, inputs: Inputs, channels: int) -> None:
        super().__init__()
        side = inputs.window * (VIEW_TILE if inputs.example.values is None else inputs.example.values.shape[3])
        require(side >= 2**self.BLOCKS, "--preset paper pools five times and needs a view of 32 pixels or more.")
        self.features = channels * (side // 2**self.BLOCKS) ** 2
        self.register_buffer("tiles", torch.from_numpy(view_tiles(inputs.kinds)), persistent=False)
        self.layers = nn.Sequential()
        for taken, given in pairwise([3] + [channels] * self.BLOCKS):
            # ELU rises, so pooling first gives the same numbers for a quarter of the work.
            conv = nn.Conv2d(taken, given, 3, padding=1)
            self.layers.extend([conv, nn.GroupNorm(given, given), nn.MaxPool2d(2), nn.ELU()])

    def pixels(self, patches: Tensor) -> Tensor:
        """[views, RGB, y, x] in [0, 1]. Kinds are drawn as MiniGrid draws them."""
        tiles = self.tiles[patches] if patches.dim() == 3 else patches
        return tiles.permute(0, 5, 2, 3, 1, 4).flatten(4, 5).flatten(2, 3) / 255

    def forward(self, patches: Tensor) -> Tensor:
        """Kinds [views, side, side] or tiles [views, side, side, y, x, RGB] -> [views, features]."""
        # Many views of a maze look alike. Finding them would make a GPU wait for the host.
        distinct, which = find_distinct(patches) if patches.is_cpu else (patches, slice(None))
        pixels = self.pixels(distinct).to(next(self.parameters()).dtype).contiguous(memory_format=torch.channels_last)
        with backbone_precision(pixels.device):
            return self.layers(pixels).flatten(1)[which].to(pixels.dtype)
