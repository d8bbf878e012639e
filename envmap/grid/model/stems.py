"""The conv nets that read MiniGrid patches (kinds [views, side, side])."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import embedding

from envmap.core.devices import backbone_precision
from envmap.core.tasks import Views
from envmap.grid.world.cells import CODES, FIELD_SIZES
from envmap.grid.world.tiles import VIEW_TILE, view_tiles

CELL_HIDDEN = 32
HEADINGS = 4  # one-hot, at the end of the pose features
PLACE_GAIN = 3.0  # each cell's weights get few gradients, so each must count for more


def one_hot_codes() -> Tensor:
    """[kind, 20]: type, colour and state, each one-hot."""
    fields = [np.eye(size, dtype=np.float32)[CODES[:, field]] for field, size in enumerate(FIELD_SIZES)]
    return torch.from_numpy(np.concatenate(fields, axis=1))


class KindStem(nn.Module):
    """A 1x1 conv net over one-hot cells, run once per kind of cell and then looked up."""

    codes: Tensor

    def __init__(self, local_outputs: int, features: int) -> None:
        super().__init__()
        self.splits = (local_outputs, features)
        self.register_buffer("codes", one_hot_codes(), persistent=False)
        first = nn.Linear(sum(FIELD_SIZES), CELL_HIDDEN)
        nn.init.normal_(first.weight)  # inputs are sparse, and kinds should start well apart
        self.layers = nn.Sequential(first, nn.SiLU(), nn.Linear(CELL_HIDDEN, sum(self.splits)))

    def forward(self, views: Views) -> tuple[Tensor, Tensor]:
        """The local experts' outputs [placed, local_outputs], and features [placed, features]."""
        kinds = views.patches.flatten().index_select(0, views.placement.source)
        local, features = self.layers(self.codes).index_select(0, kinds).split(self.splits, dim=1)
        return local, features


class CellStem(KindStem):
    """For one grid and view size. Two learned terms tell the local expert where it is.

    By place in the grid: a wall on the border says nothing about which maze this is, and one in the middle
    says much. By place in the view, for each heading.
    """

    def __init__(self, local_outputs: int, features: int, cells: int, view_size: int) -> None:
        super().__init__(local_outputs, features)
        self.by_place = nn.Parameter(torch.zeros(cells, local_outputs, features))
        self.by_sight = nn.Parameter(torch.zeros(HEADINGS, view_size**2 * local_outputs))

    def forward(self, views: Views) -> tuple[Tensor, Tensor]:
        local, features = super().forward(views)
        by_place = (self.by_place.index_select(0, views.placement.cell) @ features[:, :, None]).flatten(1)
        by_sight = (views.poses[:, -HEADINGS:] @ self.by_sight).view(-1, self.splits[0])
        return local.add(by_place + by_sight.index_select(0, views.placement.source), alpha=PLACE_GAIN), features


class SymbolBackbone(nn.Module):
    """For `appended`: a 1x1 and a strided 3x3 conv over the view as the agent sees it."""

    codes: Tensor

    def __init__(self, view_size: int, channels: int) -> None:
        super().__init__()
        self.features = channels * (view_size // 2) ** 2
        self.register_buffer("codes", one_hot_codes(), persistent=False)
        self.cells = nn.Linear(sum(FIELD_SIZES), 4)
        nn.init.normal_(self.cells.weight, std=0.5)
        self.layers = nn.Sequential(nn.Conv2d(4, channels, 3, stride=2), nn.SiLU(), nn.Flatten())

    def forward(self, patches: Tensor) -> Tensor:
        """Kinds [views, side, side] -> [views, features]."""
        return self.layers(embedding(patches, self.cells(self.codes)).permute(0, 3, 1, 2))


class PixelBackbone(nn.Module):
    """The paper's: five blocks of 3x3 conv, instance norm, ELU and 2x2 max-pool over the RGB view."""

    BLOCKS = 5
    tiles: Tensor

    def __init__(self, view_size: int, channels: int) -> None:
        super().__init__()
        self.features = channels * (view_size * VIEW_TILE // 2**self.BLOCKS) ** 2
        self.register_buffer("tiles", torch.from_numpy(view_tiles()).permute(0, 3, 1, 2) / 255, persistent=False)
        self.layers = nn.Sequential()
        for inputs, outputs in pairwise([3] + [channels] * self.BLOCKS):
            # ELU rises, so pooling first gives the same numbers for a quarter of the work.
            conv = nn.Conv2d(inputs, outputs, 3, padding=1)
            self.layers.extend([conv, nn.GroupNorm(outputs, outputs), nn.MaxPool2d(2), nn.ELU()])

    def pixels(self, patches: Tensor) -> Tensor:
        """[views, RGB, y, x] in [0, 1]."""
        return self.tiles[patches].permute(0, 3, 2, 4, 1, 5).flatten(4, 5).flatten(2, 3)

    def forward(self, patches: Tensor) -> Tensor:
        """Kinds [views, side, side] -> [views, features]."""
        # Many views of a maze look alike. Finding them would make a GPU wait for the host.
        distinct, which = patches.unique(dim=0, return_inverse=True) if patches.is_cpu else (patches, slice(None))
        pixels = self.pixels(distinct).contiguous(memory_format=torch.channels_last)
        with backbone_precision(pixels.device):
            return self.layers(pixels).flatten(1)[which].to(pixels.dtype)
