"""What the core's encoders need in order to read crops and pretrained features."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, normalize, pad

from envmap.core.encoders import AppendedEncoder, Encoding
from envmap.core.layers import mlp
from envmap.core.tasks import Views
from envmap.images.config import CROP
from envmap.images.model.backbones import Pretrained, SmallConv
from envmap.images.transforms.augmentations import blur, grey

POSE_FEATURES = 4
GRAINS = 4
FAINTEST_GRAIN = 1 / 255


def flip_proof(maps: Tensor) -> Tensor:
    """[n, c, h, w] -> [n, 2c, h, w], equal for a map and its mirror image, since crops are flipped at random."""
    mirrored = maps.flip(3)
    return torch.cat([torch.minimum(maps, mirrored), torch.maximum(maps, mirrored)], dim=1)


def grain(crops: Tensor) -> tuple[Tensor, Tensor]:
    """The fine detail of crops [n, GRAINS, h, w], and the log of its strength [n, 1, h, w].

    First and second differences of the grey crop, down and across, at even contrast, which changes of colour leave
    much the same. Adding the mirror image's makes them immune to flips: one of the two lies the right way round.
    """
    padded = pad(grey(crops), (1, 1, 1, 1), mode="replicate")
    centre = padded[..., 1:-1, 1:-1]
    above, below = (padded[..., :-2, 1:-1], padded[..., 2:, 1:-1])
    left, right = padded[..., 1:-1, :-2], padded[..., 1:-1, 2:]
    details = torch.cat([above + below - 2 * centre, left + right - 2 * centre, below - centre, right - left], dim=1)
    energy = blur(details.square(), details.new_ones(())) + FAINTEST_GRAIN**2
    even = details * energy.rsqrt()
    mirrored = torch.cat([even[:, :-1], -even[:, -1:]], dim=1).flip(3)  # right less left changes sign
    return (even + mirrored) / 2, energy[:, :1].log() / 4 + 2


class PixelStem(nn.Module):
    """A local expert for each pixel of a crop: its grain, and what a small conv net adds from that and the colours.

    A pretrained backbone's feature map joins the net's input.
    """

    CHANNELS = GRAINS
    FROM_BACKBONE = 4

    def __init__(self, backbone: SmallConv | Pretrained, width: int, precisions: bool) -> None:
        super().__init__()
        self.backbone = backbone
        maps = 4
        if isinstance(backbone, Pretrained):
            narrow = nn.Conv2d(backbone.grid_features, self.FROM_BACKBONE, 1)
            self.narrow = nn.Sequential(nn.GroupNorm(1, backbone.grid_features), narrow)
            maps += self.FROM_BACKBONE
        self.conv = nn.Conv2d(GRAINS + 2 * maps, width, 3, padding=1)
        self.outputs = nn.Linear(width + GRAINS, (1 + precisions) * GRAINS)
        with torch.no_grad():  # the means start as the grain
            self.outputs.weight.mul_(0.3)[:GRAINS, width:] = torch.eye(GRAINS)

    def forward(self, views: Views) -> tuple[Tensor, Tensor]:
        """The local outputs [views * pixels, outputs], and features [views, features]."""
        details, strength = grain(views.patches)
        maps = [2 * views.patches - 1, strength]
        if isinstance(self.backbone, Pretrained):
            grid, features = self.backbone.grid_and_pooled(views.patches)
            maps.append(interpolate(self.narrow(grid), (CROP, CROP), mode="bilinear"))
        else:
            features = self.backbone(views.patches)
        inputs = torch.cat([details, flip_proof(torch.cat(maps, dim=1))], dim=1)
        hidden = self.conv(inputs.contiguous(memory_format=torch.channels_last)).relu()
        by_pixel = torch.cat([hidden.permute(0, 2, 3, 1), details.permute(0, 2, 3, 1)], dim=3).flatten(0, 2)
        return self.outputs(by_pixel), features


class SurroundingsStem(nn.Module):
    """For crops that never overlap: a local expert for the crop's own grid cell and for each cell around it."""

    PATCH = 3
    CHANNELS = 16

    def __init__(self, backbone: SmallConv | Pretrained, hidden: int, precisions: bool) -> None:
        super().__init__()
        self.backbone = backbone
        self.outputs = (1 + precisions) * self.CHANNELS
        self.layers = mlp(backbone.features + POSE_FEATURES, hidden, self.outputs)
        self.by_place = nn.Parameter(torch.zeros(self.PATCH**2, self.outputs))

    def forward(self, views: Views) -> tuple[Tensor, Tensor]:
        """The local outputs [views * 9, outputs], and features [views, features]."""
        features = self.backbone(views.patches)
        local = self.layers(torch.cat([features, views.poses], dim=1))[:, None] + self.by_place
        return local.flatten(0, 1), features


class SeamStem(nn.Module):
    """For crops that never overlap, on a grid of half crops: experts for a crop's sides, corners and middle.

    Neighbours share a side, and each says from its own last pixels what lies on that seam. A crop may have been
    flipped, so its top is read both ways, and its left and right sides say the same.
    """

    PATCH = 3
    CHANNELS = 32
    SIDE_FEATURES = 5 * CROP + 1

    def __init__(self, backbone: SmallConv | Pretrained, hidden: int, precisions: bool) -> None:
        super().__init__()
        self.backbone = backbone
        self.outputs = (1 + precisions) * self.CHANNELS
        self.whole = mlp(backbone.features + POSE_FEATURES, hidden, self.outputs)
        self.level, self.upright = (mlp(self.SIDE_FEATURES, hidden, hidden, self.outputs) for _ in range(2))

    def forward(self, views: Views) -> tuple[Tensor, Tensor]:
        """The local outputs [views * 9, outputs], and features [views, features]."""
        crops = views.patches
        features = self.backbone(crops)
        whole = self.whole(torch.cat([features, views.poses], dim=1))
        rows = torch.stack([crops[:, :, :2], crops[:, :, -2:].flip(2)])
        columns = torch.stack([crops[..., :2], crops[..., -2:].flip(3)]).transpose(3, 4)
        top, bottom = self.level(seam_features(torch.stack([rows, rows.flip(4)]))).sum(dim=0)
        side = self.upright(seam_features(columns)).sum(dim=0)
        return torch.stack([whole, top, whole, side, whole, side, whole, bottom, whole], dim=1).flatten(0, 1), features


def seam_features(strips: Tensor) -> Tensor:
    """[..., RGB, 2, CROP], outer line first -> [..., SIDE_FEATURES]: the colours at the seam, and their pattern."""
    outer, inner = strips.unbind(dim=-2)
    seam = 1.5 * outer - 0.5 * inner
    shade = seam.mean(dim=-2)
    contrast = shade.std(dim=-1, keepdim=True) + 4 * FAINTEST_GRAIN
    pattern = (shade - shade.mean(dim=-1, keepdim=True)) / contrast
    slope = (outer - inner).mean(dim=-2).abs() / contrast
    return torch.cat([4 * seam.flatten(-2) - 2, pattern, slope, contrast.log() + 3], dim=-1)


class PoseMlp(nn.Module):
    """The global part of a crop, from its features and its pose."""

    def __init__(self, features: int, hidden: int, outputs: int) -> None:
        super().__init__()
        self.layers = mlp(features + POSE_FEATURES, hidden, hidden, outputs)

    def forward(self, features: Tensor, views: Views) -> Tensor:
        """[views, features] -> [views, outputs]."""
        return self.layers(torch.cat([features, views.poses], dim=1))


class ResidualEncoder(AppendedEncoder):
    """For a pretrained backbone. As in the paper, the mean is its features plus a head's output.

    The heads start at zero, so training starts from what the backbone already knows.
    """

    def __init__(self, backbone: nn.Module, features: int, poses: int, hidden: int, precisions: bool) -> None:
        super().__init__(backbone, features + poses, hidden, features, precisions)
        for head in self.heads.children():
            for parameter in list(head.children())[-1].parameters():
                nn.init.zeros_(parameter)

    def forward(self, views: Views) -> Encoding:
        features = math.sqrt(self.global_channels) * normalize(self.backbone(views.patches), dim=1)
        mean, *precision = (head(torch.cat([features, views.poses], dim=1)) for head in self.heads)
        outputs = torch.cat([features + mean, *precision], dim=1)
        return self._encoding(outputs.new_zeros(0, len(self.heads)), outputs, views.placement.nowhere(), views)
