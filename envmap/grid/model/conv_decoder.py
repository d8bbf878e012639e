"""The decoder's convolutional form, which serves any grid size.

In its residual blocks a cell also hears the strongest signals in its row, its column and the whole map, and knows its
distance from each edge, if the map has a frame. With `habits` it hears the mean of the seen cells too. In training each
cell's evidence is multiplied by a random factor, so that it still decodes after wider views and longer walks.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from envmap.config import NetworkConfig
from envmap.core.layers import mlp
from envmap.core.placement import Parts
from envmap.grid.model.decoders import GAIN, Decoder

CELL_HIDDEN = 48
DILATIONS = (1, 2, 1)
UNSEEN_IN_A_MEAN = 8.0  # as if so many more cells said nothing, so that a few seen ones make no habit
FARTHEST = 12  # cells from an edge; those further in share one position term, and its parity


class Position(nn.Module):
    """A learned term for each line along one axis, by its distance from either edge."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.terms = nn.Parameter(0.3 * torch.randn(2, FARTHEST + 2, channels))

    def forward(self, lines: int) -> Tensor:
        """[lines, channels]."""
        distance = torch.arange(lines, device=self.terms.device)
        row = torch.minimum(distance, FARTHEST + (distance - FARTHEST) % 2)
        return self.terms[0, row] + self.terms[1, row.flip(0)]


class Block(nn.Module):
    """Each cell hears from its neighbours, and from the strongest signals in its column, its row and the map."""

    def __init__(self, channels: int, dilation: int, habits: bool) -> None:
        super().__init__()
        self.near = nn.Conv2d(channels, channels, 3, padding=dilation, dilation=dilation)
        self.column, self.row, self.whole = (nn.Linear(channels, channels, bias=False) for _ in range(3))
        self.out = nn.Linear(channels, channels)
        self.usual = nn.Linear(channels, channels, bias=False) if habits else None
        if self.usual:
            nn.init.zeros_(self.usual.weight)

    def forward(self, canvas: Tensor, shares: Tensor) -> Tensor:
        """[maps, x, y, channels], in and out. `shares` [maps, 1, cells] are the cells' weights in the mean."""
        columns, rows = (_strongest(canvas, window) for window in ((1, canvas.shape[2]), (canvas.shape[1], 1)))
        along = self.column(columns) + self.whole(columns.amax(dim=1, keepdim=True))
        if self.usual:
            along = along + GAIN * self.usual(shares @ canvas.flatten(1, 2))[:, None]
        near = self.near(canvas.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        return canvas + self.out(silu(near + along + self.row(rows)))


def _strongest(canvas: Tensor, window: tuple[int, int]) -> Tensor:
    """As `amax` over one axis, whose gradient is several times slower."""
    return nn.functional.max_pool2d(canvas.permute(0, 3, 1, 2), window).permute(0, 2, 3, 1)


class ConvDecoder(Decoder):
    """A covered cell is drawn from its own local part, the others by a conv net over the canvas."""

    def __init__(self, summary: Parts, size: tuple[int, int], palette: int, config: NetworkConfig) -> None:
        super().__init__()
        width = config.conv_width
        self.per_cell = mlp(summary.local.shape[2], CELL_HIDDEN, 2 * width)
        self.of_global = nn.Linear(summary.global_.shape[1], 1)  # narrow, for the reason that LineDecoder gives
        self.spread = nn.Linear(1, width)
        self.x = Position(width)
        self.y = Position(width)
        self.blocks = nn.ModuleList(Block(width, dilation, config.habits) for dilation in DILATIONS)
        self.to_palette = nn.Linear(width, palette)

    def forward(self, summary: Parts, covered: Tensor, is_framed: bool = True) -> Tensor:
        # Uncovered cells all hold the prior, and in a large world they are most of the map. But listing the others
        # would make a GPU wait for the host.
        hidden = (self.sparsely if covered.is_cpu else self.densely)(summary, covered, is_framed)
        return self.to_palette(hidden).unflatten(0, (len(covered), -1)).transpose(1, 2)

    def sparsely(self, summary: Parts, covered: Tensor, is_framed: bool = True) -> Tensor:
        """Features [maps * x * y, channels], with the per-cell net run on covered cells only."""
        cells = covered.flatten().nonzero()[:, 0]
        direct, features = self.per_cell(summary.local.flatten(0, 1).index_select(0, cells)).chunk(2, dim=1)
        canvas = features.new_zeros(covered.numel(), features.shape[1]).index_copy(0, cells, features)
        return self._guess(canvas, summary.global_, covered, is_framed).index_copy(0, cells, GAIN * direct)

    def densely(self, summary: Parts, covered: Tensor, is_framed: bool = True) -> Tensor:
        """The same features, with no shape that depends on the data."""
        mask = covered.reshape(-1, 1)
        direct, features = self.per_cell(summary.local.flatten(0, 1)).chunk(2, dim=1)
        return torch.where(mask, GAIN * direct, self._guess(features * mask, summary.global_, covered, is_framed))

    def _guess(self, canvas: Tensor, global_: Tensor, covered: Tensor, is_framed: bool) -> Tensor:
        """[maps * x * y, channels], in and out."""
        shape = covered.shape
        weights = covered.flatten(1)[:, None].to(canvas.dtype)
        shares = weights / (weights.sum(dim=2, keepdim=True) + UNSEEN_IN_A_MEAN)
        context = self.spread(self.of_global(global_))[:, None, None]
        canvas = canvas.view(*shape, -1)
        canvas = canvas + (context + self.x(shape[1])[:, None]) + self.y(shape[2]) if is_framed else canvas + context
        for block in self.blocks:
            canvas = block(canvas, shares)
        return canvas.flatten(0, 2)

    def without_frame(self, summary: Parts, covered: Tensor) -> Tensor:
        return self(summary, covered, is_framed=False)

    def loss(self, outputs: Tensor, targets: Tensor, rare_weight: float = 1.0) -> Tensor:
        return super().loss(
            outputs.transpose(1, 2).flatten(0, 1), targets.flatten(), rare_weight
        )  # as they lie in memory


class FusingDecoder(ConvDecoder):
    """The decoder of inexact sensors: a covered cell may have been misread, so it too hears from the conv net."""

    def forward(self, summary: Parts, covered: Tensor, is_framed: bool = True) -> Tensor:
        direct, features = (self.per_cell(summary.local.flatten(0, 1)) * covered.reshape(-1, 1)).chunk(2, dim=1)
        hidden = direct + self._guess(features, summary.global_, covered, is_framed)
        return self.to_palette(hidden).unflatten(0, (len(covered), -1)).transpose(1, 2)
