"""The record of a few-shot task, for either track."""

from dataclasses import dataclass

from torch import Tensor

from envmap.core.placement import Placement


@dataclass(frozen=True)
class Views:
    """A batch of views, ready for the encoder."""

    patches: Tensor  # [views, ...], in whatever form the encoder's stem reads
    poses: Tensor  # float [views, pose features]
    placement: Placement
    current: Tensor | None = None  # which placed cells still count as local evidence, if not all
    readings: Tensor | None = None  # [views, ...]: a sensor's own numbers, if `patches` only mark its footprint
    size: tuple[int, int] | None = None  # of the canvas, if it is a grid

    def __len__(self) -> int:
        return len(self.patches)


@dataclass(frozen=True)
class Support:
    """The views of all items, item after item, and each item's in the order they were seen.

    Each item's views are cut into `stages` runs, some perhaps empty, so that one pass can also give the
    beliefs part-way through.
    """

    views: Views
    item: Tensor  # [views]
    stage: Tensor  # [views]
    ways: int
    stages: int = 1
    revisits: Tensor | None = None  # bool [views]: if any, the views whose global experts do not count


@dataclass(frozen=True)
class Task:
    """Items to tell apart, and queries with their answers."""

    support: Support
    queries: Views
    labels: Tensor  # [queries]: the item that each query shows
