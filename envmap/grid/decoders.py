"""Decoders draw a map from a learner's summary: outputs [maps, palette, cells] over the kinds they know."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, mse_loss

from envmap.core.layers import mlp
from envmap.core.placement import Parts

NOT_IN_PALETTE = -1
CELL_HIDDEN = 12


class Decoder(nn.Module):
    """`forward(summary, covered)`, where `covered` [maps, cells] marks the cells with any local evidence."""

    def probabilities(self, outputs: Tensor) -> Tensor:
        return outputs.softmax(dim=1)

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """`targets` [maps, cells] are positions in the palette."""
        return cross_entropy(outputs, targets, ignore_index=NOT_IN_PALETTE)


class MlpDecoder(Decoder):
    """A covered cell is drawn from its own local part; the others by an MLP over the whole summary.

    So a seen cell meets no bottleneck, and a changed one is not outvoted by an older global part.
    """

    def __init__(self, summary: Parts, cells: int, palette: int, width: int, features: int) -> None:
        super().__init__()
        _, local_cells, local_channels = summary.local.shape
        self.cells, self.splits = cells, (palette, features)
        self.per_cell = nn.Sequential(
            nn.Linear(local_channels, CELL_HIDDEN), nn.SiLU(), nn.Linear(CELL_HIDDEN, palette + features)
        ).requires_grad_(local_cells > 0)
        # A few numbers per cell, then one shared map to the palette: size stays flat as kinds are added.
        self.whole = mlp(local_cells * features + summary.global_.shape[1], width, width, cells * features)
        self.to_palette = nn.Parameter(torch.randn(palette, features))

    def forward(self, summary: Parts, covered: Tensor) -> Tensor:
        direct, features = self.per_cell(summary.local).split(self.splits, dim=2)
        drawn = self.whole(torch.cat([features.flatten(1), summary.global_], dim=1))
        logits = self.to_palette @ drawn.view(len(drawn), -1, self.cells)
        return torch.where(covered[:, None], direct.transpose(1, 2), logits) if covered.shape[1] else logits


class PaperDecoder(Decoder):
    """The paper's: a 4-layer MLP on the global part, which regresses one-hot cells."""

    def __init__(self, summary: Parts, cells: int, palette: int, width: int) -> None:
        super().__init__()
        self.cells = cells
        self.layers = mlp(summary.global_.shape[1], width, width, width, cells * palette)

    def forward(self, summary: Parts, covered: Tensor) -> Tensor:
        return self.layers(summary.global_).unflatten(1, (-1, self.cells))

    def probabilities(self, outputs: Tensor) -> Tensor:
        return nn.functional.normalize(outputs.clamp(min=1e-6), p=1, dim=1)

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        one_hot = targets[:, None] == torch.arange(outputs.shape[1], device=outputs.device)[:, None]
        return mse_loss(outputs, one_hot.to(outputs.dtype))
