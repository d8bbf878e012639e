"""A mapper's settler, which draws its whole maps. It is a run of its own, so that beliefs do not depend on it.

Its network says what the open cells of a map are, given the mapper's chances and the cells settled so far.
In each block a map's rows and columns attend to each other, and a cell hears from its row, its column, its neighbours
and the four quadrants around it. A census counts the cells of each kind that the mapper expects and are still missing,
so that a lone goal ends up somewhere.
"""

from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.functional import max_pool2d, scaled_dot_product_attention, silu

from envmap import storage
from envmap.config import SETTLER_HEADS, SettlerConfig
from envmap.core.seeding import seeded_generators
from envmap.grid.model.conv_decoder import Position
from envmap.training.runs import SETTLER, is_finished, manifest_path
from envmap.training.weights import rebuild

GAIN = 3.0  # on signals that would otherwise start too faint to be learnt quickly
LEAST_CHANCE = 1e-6
QUADRANT_CHANNELS = 4


class LineAttention(nn.Module):
    """A transformer layer whose tokens are a map's columns and rows."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.projections = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.out = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.SiLU(), nn.Linear(2 * width, width)
        )

    def forward(self, lines: Tensor) -> Tensor:
        """[maps, x + y, width], in and out."""
        heads = self.projections(lines).unflatten(2, (3, SETTLER_HEADS, -1)).permute(2, 0, 3, 1, 4)
        lines = lines + self.out(scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2))
        return lines + self.mlp(lines)


class Quadrants(nn.Module):
    """Tells each cell what lies anywhere to its north-west, north-east, south-west and south-east."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.marks = nn.Linear(width, 4 * QUADRANT_CHANNELS)
        self.out = nn.Linear(4 * QUADRANT_CHANNELS, width, bias=False)
        nn.init.constant_(self.marks.bias, -3)  # few cells are marked at first, or every sum would saturate

    def forward(self, cells: Tensor) -> Tensor:
        """[maps, x, y, width], in and out."""
        marks = (2 * self.marks(cells)).sigmoid().permute(0, 3, 1, 2).unflatten(1, (4, -1))
        west, north = (cells.new_ones(side, side).tril(-1) for side in cells.shape[1:3])
        along_x = torch.stack([west, west, west.T, west.T])[:, None]
        along_y = torch.stack([north, north.T, north, north.T])[:, None]
        return 2 * self.out((along_x @ marks @ along_y).tanh().flatten(1, 2).permute(0, 2, 3, 1))


class Block(nn.Module):
    """Lines read their cells and each other. Then each cell hears from its lines, its neighbours and its quadrants."""

    def __init__(self, width: int, line_width: int) -> None:
        super().__init__()
        self.read = nn.Linear(2 * width, line_width)
        self.attention = LineAttention(line_width)
        self.write = nn.Linear(line_width, width)
        self.near = nn.Conv2d(width, width, 3, padding=1)
        self.quadrants = Quadrants(width)
        self.out = nn.Linear(width, width)

    def forward(self, cells: Tensor, lines: Tensor) -> tuple[Tensor, Tensor]:
        """[maps, x, y, width] and [maps, x + y, line_width], in and out."""
        width, height = cells.shape[1:3]
        planes = cells.permute(0, 3, 1, 2)
        means = torch.cat([cells.mean(dim=2), cells.mean(dim=1)], dim=1)
        peaks = torch.cat([max_pool2d(planes, line).flatten(2) for line in ((1, height), (width, 1))], dim=2)
        lines = self.attention(lines + self.read(torch.cat([GAIN * means, peaks.transpose(1, 2)], dim=2)))
        columns, rows = self.write(lines).split([width, height], dim=1)
        heard = self.near(planes).permute(0, 2, 3, 1) + self.quadrants(cells) + columns[:, :, None] + rows[:, None]
        return cells + self.out(silu(heard)), lines


class Shortfall(nn.Module):
    """Shifts each kind's logits by how many more of it the mapper expects, over how many it has in open cells.

    So a lone goal grows likelier in the cells that are left, until it is settled in one.
    """

    FEWEST = 0.003

    def __init__(self, palette: int) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.zeros(2, palette))

    def forward(self, chances: Tensor, kinds: Tensor, settled: Tensor) -> Tensor:
        """As `SettlerNet.forward`, but [maps, 1, 1, palette]."""
        is_settled = settled.flatten(1).to(chances.dtype)
        found = torch.zeros_like(chances[:, 0, 0]).scatter_add(1, kinds.flatten(1), is_settled)
        missing = (chances.sum(dim=(1, 2)) - found).clamp(min=0)
        still_open = ((1 - is_settled)[:, None] @ chances.flatten(1, 2))[:, 0]
        by_shortfall, by_found = (2 * GAIN * self.weights).unbind()
        shortfall = ((missing + self.FEWEST) / (still_open + self.FEWEST)).log()
        return (by_shortfall * shortfall + by_found * found.clamp(max=1))[:, None, None]


class SettlerNet(nn.Module):
    """Corrects the mapper's chances on a grid of any size, and so draws cells independently until it is trained."""

    def __init__(self, palette: int, config: SettlerConfig) -> None:
        super().__init__()
        self.of_chances, self.of_settled = (nn.Parameter(0.7 * torch.randn(palette, config.width)) for _ in range(2))
        self.x, self.y = (Position(config.width) for _ in range(2))
        self.columns, self.rows = (Position(config.line_width) for _ in range(2))
        self.blocks = nn.ModuleList(Block(config.width, config.line_width) for _ in range(config.blocks))
        self.correction = nn.Parameter(torch.zeros(config.width, palette))
        self.shortfall = Shortfall(palette) if config.census else None

    def forward(self, chances: Tensor, kinds: Tensor, settled: Tensor) -> Tensor:
        """Logits shaped as `chances` [maps, x, y, palette]. `kinds` [maps, x, y] are read only where `settled`."""
        width, height = settled.shape[1:]
        known = nn.functional.embedding(kinds, self.of_settled)
        cells = torch.where(settled[..., None], known, chances @ self.of_chances)
        cells = cells + (self.x(width)[:, None] + self.y(height))
        lines = torch.cat([self.columns(width), self.rows(height)])
        for block in self.blocks:
            cells, lines = block(cells, lines)
        logits = (chances + LEAST_CHANCE).log() + cells @ (GAIN * self.correction)
        return logits + self.shortfall(chances, kinds, settled) if self.shortfall else logits


@dataclass(frozen=True)
class SettlerManifest:
    """With the mapper's manifest, all that is needed to rebuild a settler and to repeat its training."""

    config: SettlerConfig
    start_from: str | None = None  # the mapper whose settler's weights it started with


@dataclass(frozen=True)
class Settler:
    """A mapper's settler. It is not a module, since its weights are no part of the mapper's."""

    manifest: SettlerManifest
    net: SettlerNet

    @staticmethod
    def new(manifest: SettlerManifest, palette: int, seed: int) -> "Settler":
        """An untrained settler, on the CPU."""
        with seeded_generators(seed, "settler"):
            return Settler(manifest, SettlerNet(palette, manifest.config))

    @staticmethod
    def open(folder: Path, palette: int, device: torch.device) -> "Settler | None":
        """The settler of the mapper in `folder`, if it has a finished one."""
        settler_folder = folder / SETTLER
        if not is_finished(settler_folder, "settler"):
            return None
        manifest = storage.read_record(manifest_path(settler_folder, "settler"), "settler", SettlerManifest)
        return Settler(manifest, rebuild(lambda: Settler.new(manifest, palette, 0).net, settler_folder).to(device))
