"""Decoders draw a map from a learner's summary: outputs [maps, palette, cells] over the kinds they know."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, mse_loss

from envmap.config import NetworkConfig
from envmap.core.layers import LineMlp, mlp, soft_maximum
from envmap.core.placement import Parts

NOT_IN_PALETTE = -1
CELL_HIDDEN = 16
LINE_FEATURES = 8
GAIN = 5.0  # on logits that must grow large, which Adam's small steps would take long to do


class Decoder(nn.Module):
    """`forward(summary, covered)`, where `covered` [maps, x, y] marks the cells with any local evidence."""

    def probabilities(self, outputs: Tensor) -> Tensor:
        """[maps, palette, cells], summing to 1 over the palette."""
        return outputs.softmax(dim=1)

    def without_frame(self, summary: Parts, covered: Tensor) -> Tensor:
        """As `forward`, on a canvas whose edges say nothing of the world's."""
        return self(summary, covered)

    def loss(self, outputs: Tensor, targets: Tensor, rare_weight: float = 1.0) -> Tensor:
        """`targets` [maps, cells] are positions in the palette.

        A rare class counts up to `rare_weight` times. Its logit is raised to match, so the chances stay calibrated.
        """
        if rare_weight == 1:
            return cross_entropy(outputs, targets, ignore_index=NOT_IN_PALETTE)
        counts = 1 + (targets.reshape(-1, 1) == torch.arange(outputs.shape[1], device=outputs.device)).sum(dim=0)
        weights = (counts.max() / counts).sqrt().floor().clamp(max=rare_weight)
        raised = (outputs.transpose(1, -1) + weights.log()).transpose(1, -1)
        return cross_entropy(raised, targets, weights, ignore_index=NOT_IN_PALETTE)


class Census(nn.Module):
    """Shifts each kind's logits in uncovered cells by whether any of it was seen, and how many more are guessed.

    So it can learn that a world has one goal, which must lie somewhere until it is seen and nowhere else after.
    """

    SEEN_GAIN = 4.0
    FEWEST = 1e-4

    def __init__(self, palette: int) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.zeros(3, palette, 1))

    def forward(self, logits: Tensor, covered: Tensor) -> Tensor:
        """[maps, palette, cells] and [maps, 1, cells] -> [maps, palette, cells]."""
        chances = logits.softmax(dim=1)
        by_seen, by_guessed, bias = (GAIN * self.weights).unbind()
        uncovered = (~covered).to(logits.dtype)
        seen, guessed = ((chances * cells).sum(dim=2, keepdim=True) for cells in (1 - uncovered, uncovered))
        shift = by_seen * self.SEEN_GAIN * seen.detach().clamp(max=1) + by_guessed * (guessed + self.FEWEST).log()
        return logits + uncovered * (shift + bias)


class LineDecoder(Decoder):
    """The `placed` decoder: a covered cell is drawn from its local part, others by MLPs over rows and columns.

    So a seen cell meets no bottleneck, and a changed one is not outvoted by an older global part. The lines
    share only a few numbers of context: one MLP over the whole map learns which layouts were held out of
    training, and rules them out.
    """

    def __init__(self, summary: Parts, size: tuple[int, int], palette: int, config: NetworkConfig) -> None:
        super().__init__()
        features = config.cell_features
        hidden = config.line_width
        context = config.line_context
        self.size = size
        self.splits = (palette, features)
        self.per_cell = mlp(summary.local.shape[2], CELL_HIDDEN, palette + features)
        axes = (size, size[::-1])  # columns, then rows: how many, and how long
        self.readers = nn.ModuleList(LineMlp(n, cells * features, hidden, LINE_FEATURES, 1) for n, cells in axes)
        self.context = nn.Linear(2 * LINE_FEATURES + summary.global_.shape[1], context)
        self.writers = nn.ModuleList(
            LineMlp(n, LINE_FEATURES + context, hidden, cells * features, 0) for n, cells in axes
        )
        self.to_palette = nn.Parameter(torch.randn(palette, features))
        self.usual_map = nn.Parameter(torch.zeros(palette, size[0] * size[1]))
        self.census = Census(palette) if config.census else None

    def forward(self, summary: Parts, covered: Tensor) -> Tensor:
        direct, features = self.per_cell(summary.local).split(self.splits, dim=2)
        canvas = features.unflatten(1, self.size)
        lines = [read(side) for read, side in zip(self.readers, (canvas, canvas.transpose(1, 2)), strict=True)]
        context = self.context(torch.cat([*(line.mean(dim=1) for line in lines), summary.global_], dim=1))[:, None]
        columns, rows = (
            write(torch.cat([line, context.expand(-1, write.lines, -1)], dim=2)).unflatten(2, (-1, self.splits[1]))
            for write, line in zip(self.writers, lines, strict=True)
        )
        # A soft maximum, since either a column or a row may put a wall in a cell.
        either = soft_maximum(columns.permute(0, 3, 1, 2).contiguous(), rows.permute(0, 3, 2, 1).contiguous())
        drawn = self.to_palette.expand(either.shape[0], -1, -1) @ either.flatten(2)
        covered = covered.flatten(1)[:, None]
        logits = torch.where(covered, GAIN * direct.transpose(1, 2), drawn.add(self.usual_map, alpha=GAIN))
        return self.census(logits, covered) if self.census else logits


class GlobalDecoder(Decoder):
    """The `appended` decoder: a 4-layer MLP on the global part."""

    def __init__(self, summary: Parts, size: tuple[int, int], palette: int, config: NetworkConfig) -> None:
        super().__init__()
        self.shape = (palette, size[0] * size[1])
        self.layers = mlp(summary.global_.shape[1], *[config.decoder_width] * 3, math.prod(self.shape))

    def forward(self, summary: Parts, covered: Tensor) -> Tensor:
        return self.layers(summary.global_).unflatten(1, self.shape)


class PaperDecoder(GlobalDecoder):
    """The paper's, which regresses one-hot cells."""

    def probabilities(self, outputs: Tensor) -> Tensor:
        return nn.functional.normalize(outputs.clamp(min=1e-6), p=1, dim=1)

    def loss(self, outputs: Tensor, targets: Tensor, rare_weight: float = 1.0) -> Tensor:
        one_hot = targets[:, None] == torch.arange(outputs.shape[1], device=outputs.device)[:, None]
        return mse_loss(outputs, one_hot.to(outputs.dtype))
