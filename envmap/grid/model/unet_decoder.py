"""The decoder for buildings, whose rooms span dozens of cells."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, max_pool2d, pad, pixel_shuffle, pixel_unshuffle, silu

from envmap.config import NetworkConfig
from envmap.core.placement import Parts
from envmap.grid.model.decoders import GAIN, Decoder

WIDENING = (1, 1.5, 2, 3)  # of each level's channels. The first has a pixel for 2x2 cells, and each halves that
SEGMENT = 32  # cells of a row or a column. A pixel hears from its own and from the next on each side


class Block(nn.Module):
    """Two residual convs. A pixel also hears the strongest signals some way along its row and its column.

    That way is limited, so that a large map looks as the small ones of training did.
    """

    def __init__(self, channels: int, level: int) -> None:
        super().__init__()
        self.segment = SEGMENT // 2 ** (level + 1)  # in this level's pixels
        self.near = nn.Conv2d(channels, channels, 3, padding=1)
        self.column, self.row = (nn.Conv2d(channels, channels, 1, bias=False) for _ in range(2))
        self.out = nn.Conv2d(channels, channels, 3 if level else 1, padding="same")

    def forward(self, planes: Tensor) -> Tensor:
        """[maps, channels, x, y], in and out."""
        columns = self.column(max_pool2d(max_pool2d(planes, (1, self.segment)), (1, 3), 1, (0, 1)))
        rows = self.row(max_pool2d(max_pool2d(planes, (self.segment, 1)), (3, 1), 1, (1, 0)))
        along = interpolate(columns, planes.shape[2:]) + interpolate(rows, planes.shape[2:])
        return planes + self.out(silu(self.near(planes) + along))


class UnetDecoder(Decoder):
    """A U-Net over the local part, beside a direct path for each cell."""

    def __init__(self, summary: Parts, size: tuple[int, int], palette: int, config: NetworkConfig) -> None:
        super().__init__()
        widths = [round(config.conv_width * factor) for factor in WIDENING]
        self.trains_roughly = config.bfloat16
        self.splits = (palette, config.unet_features)
        self.per_cell = nn.Linear(summary.local.shape[2], sum(self.splits))
        self.first = nn.Conv2d(4 * (config.unet_features + 1), widths[0], 3, padding=1)
        self.shrink = nn.ModuleList(nn.Conv2d(fine, coarse, 2, stride=2) for fine, coarse in pairwise(widths))
        self.grow = nn.ModuleList(nn.Conv2d(coarse, fine, 1) for fine, coarse in pairwise(widths))
        self.down, self.up = (nn.ModuleList(map(Block, widths, range(len(widths)))) for _ in range(2))
        self.last = nn.Conv2d(widths[0], 4 * palette, 1)

    def forward(self, summary: Parts, covered: Tensor) -> Tensor:
        _, width, height = covered.shape
        mask = covered[..., None]
        direct, features = (self.per_cell(summary.local).unflatten(1, (width, height)) * mask).split(self.splits, dim=3)
        planes = torch.cat([GAIN * features.tanh(), mask], dim=3).permute(0, 3, 1, 2)
        planes = pixel_unshuffle(pad(planes, (0, -height % SEGMENT, 0, -width % SEGMENT)), 2)
        with torch.autocast(planes.device.type, torch.bfloat16, enabled=self.trains_roughly and self.training):
            guessed = self._unet(planes.contiguous(memory_format=torch.channels_last))
        logits = pixel_shuffle(guessed.to(direct.dtype), 2)[:, :, :width, :height] + GAIN * direct.permute(0, 3, 1, 2)
        return logits.flatten(2)

    def _unet(self, planes: Tensor) -> Tensor:
        levels = [self.down[0](self.first(planes))]
        for shrink, block in zip(self.shrink, self.down[1:], strict=True):
            levels.append(block(shrink(levels[-1])))
        planes = self.up[-1](levels.pop())
        for level in reversed(range(len(levels))):
            planes = self.up[level](levels[level] + interpolate(self.grow[level](planes), scale_factor=2.0))
        return self.last(planes)
