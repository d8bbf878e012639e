"""Encoders turn each view into a Gaussian expert. The track supplies the stem that reads its patches."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from envmap.core.gaussians import bounded_precision
from envmap.core.layers import mlp
from envmap.core.placement import Parts, Placement
from envmap.core.tasks import Views

LOG_PRECISION_BOUND = 6.0


@dataclass(frozen=True)
class Encoding:
    """One expert per view. Learners that want plain embeddings use `mean` and get precisions of 1.

    Its `placement` has three methods. `paint` takes [placed, c] to [views, cells, c], zero outside each view. `read`
    takes [items, cells, c] to [placed, c, items], which is what each item holds under each covered cell. `total` sums
    [placed, items] over each view's cells, to [views, items].
    """

    mean: Parts  # of each expert
    precision: Parts  # the inverse of its variance
    placement: Placement  # where the rows of the local part lie
    actions: Tensor | None = None  # as in `Views`

    @staticmethod
    def of(embeddings: Tensor, views: Views) -> "Encoding":
        """From a plain vector [views, channels] for each view, with no local part."""
        mean = Parts(embeddings.new_zeros(0, 1), embeddings)
        return Encoding(mean, mean.map(torch.ones_like), views.placement.nowhere(), views.actions)

    def take(self, views: Tensor) -> "Encoding":
        """Only these views, whose numbers must rise."""
        old = self.placement
        rows = torch.isin(old.view, views)
        new = Placement(
            torch.searchsorted(views, old.view[rows]), old.source[rows], old.cell[rows], len(views), old.cells
        )
        mean, precision = (Parts(parts.local[rows], parts.global_[views]) for parts in (self.mean, self.precision))
        return Encoding(mean, precision, new, None if self.actions is None else self.actions[views])


class Encoder(nn.Module):
    """`forward(views)` gives an `Encoding`, with these numbers of channels in its two parts."""

    placed = False  # whether it has a local part
    global_bound = LOG_PRECISION_BOUND

    def __init__(self, local_channels: int, global_channels: int, precisions: bool) -> None:
        super().__init__()
        self.local_channels = local_channels
        self.global_channels = global_channels
        self.precisions = precisions

    def canvas_cells(self, cells: int) -> int:
        """Of the local part, for views that lie on a canvas of `cells`."""
        return cells if self.placed else 0

    def _expert(self, outputs: Tensor, channels: int, bound: float) -> tuple[Tensor, Tensor]:
        if not self.precisions:
            return outputs, torch.ones_like(outputs)
        mean, raw = outputs.split([channels, channels], dim=1)
        return mean, bounded_precision(raw, bound)

    def _encoding(self, local: Tensor, global_: Tensor, placement: Placement, views: Views) -> Encoding:
        local_expert = self._expert(local, self.local_channels, LOG_PRECISION_BOUND)
        global_expert = self._expert(global_, self.global_channels, self.global_bound)
        means, precisions = zip(local_expert, global_expert, strict=True)
        return Encoding(Parts(*means), Parts(*precisions), placement, views.actions)


class PlacedEncoder(Encoder):
    """A local expert for each covered cell, and a global one for what the view implies about the whole.

    `stem(views)` gives a pair of [placed, ...] tensors: the local expert's outputs, and the features from
    which `global_net(features, views)` makes the global expert's.
    """

    placed = True
    # The local part is useful first. Given room, training would silence the global part for good.
    global_bound = 3.0

    def __init__(
        self, stem: nn.Module, global_net: nn.Module, local_channels: int, global_channels: int, precisions: bool
    ) -> None:
        super().__init__(local_channels, global_channels, precisions)
        self.stem = stem
        self.global_net = global_net

    def forward(self, views: Views) -> Encoding:
        local, features = self.stem(views)
        global_ = self.global_net(features, views)
        placement = views.placement
        if views.current is not None:
            local = local[views.current]
            placement = placement.only(views.current)
        return self._encoding(local, global_, placement, views)

    def local_part(self, views: Views) -> Encoding:
        """The encoding, with a global part of no rows."""
        mean, precision = self._expert(self.stem(views)[0], self.local_channels, LOG_PRECISION_BOUND)
        return Encoding(Parts(mean, mean[:0]), Parts(precision, precision[:0]), views.placement)


class CanvasMlp(nn.Module):
    """The global part's MLP form: it reads the view where it lies on a canvas of one fixed size."""

    def __init__(
        self, cells: int, features: int, pose_features: int, hidden: int, channels: int, precisions: bool
    ) -> None:
        super().__init__()
        self.layers = _global_head(cells * features + pose_features, hidden, channels, precisions)

    def forward(self, features: Tensor, views: Views) -> Tensor:
        """[placed, features] -> [views, outputs]."""
        return self.layers(torch.cat([views.placement.paint(features).flatten(1), views.poses], dim=1))


class PatchConv(nn.Module):
    """The global part's convolutional form: it reads a square patch of any size, as the agent sees it."""

    CHANNELS = 16

    def __init__(self, features: int, pose_features: int, hidden: int, channels: int, precisions: bool) -> None:
        super().__init__()
        self.conv = nn.Conv2d(features, self.CHANNELS, 3, stride=2)
        self.layers = _global_head(self.CHANNELS + pose_features, hidden, channels, precisions)

    def forward(self, features: Tensor, views: Views) -> Tensor:
        """[placed, features] -> [views, outputs]."""
        patches = features.new_zeros(views.patches.numel(), features.shape[1])
        patches = patches.index_copy(0, views.placement.source, features).unflatten(0, views.patches.shape)
        pooled = nn.functional.silu(self.conv(patches.permute(0, 3, 1, 2))).mean(dim=(2, 3))
        return self.layers(torch.cat([pooled, views.poses], dim=1))


class MeanFeatures(nn.Module):
    """The global part's plainest form: it reads the mean of a view's cells, and not its pose."""

    def __init__(self, features: int, hidden: int, channels: int, precisions: bool) -> None:
        super().__init__()
        self.layers = _global_head(features, hidden, channels, precisions)

    def forward(self, features: Tensor, views: Views) -> Tensor:
        """[placed, features] -> [views, outputs]."""
        totals = views.placement.total(nn.functional.pad(features, (0, 1), value=1.0))
        return self.layers(totals[:, :-1] / totals[:, -1:].clamp(min=1))


def _global_head(inputs: int, hidden: int, channels: int, precisions: bool) -> nn.Sequential:
    layers = mlp(inputs, hidden, hidden, (1 + precisions) * channels)
    if precisions:  # they fall early in training, and the means must start wide enough to be heard then
        layers[-1].get_parameter("weight").data[:channels] *= 3
    return layers


class AppendedEncoder(Encoder):
    """The paper's scheme: the pose is appended to the backbone's features, and 3-layer heads follow.

    Its local part has one channel on a canvas of no cells, so that learners need no special case.
    """

    def __init__(self, backbone: nn.Module, inputs: int, hidden: int, global_channels: int, precisions: bool) -> None:
        super().__init__(1, global_channels, precisions)
        self.backbone = backbone
        self.heads = nn.ModuleList(mlp(inputs, hidden, hidden, global_channels) for _ in range(1 + precisions))

    def forward(self, views: Views) -> Encoding:
        features = torch.cat(
            [self.backbone(views.patches if views.readings is None else views.readings), views.poses], dim=1
        )
        outputs = torch.cat([head(features) for head in self.heads], dim=1)
        return self._encoding(outputs.new_zeros(0, len(self.heads)), outputs, views.placement.nowhere(), views)
