"""The record of a few-shot task, for either track."""

from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from envmap.core.devices import on_host, upload
from envmap.core.placement import Placement


@dataclass(frozen=True)
class Views:
    """A batch of views, ready for the encoder."""

    patches: Tensor  # of maps, a whole number for each cell's kind, [views, side, side]; of images, the crops' pixels
    poses: Tensor  # float [views, features]: where each view was taken, as the encoder reads it
    placement: Placement  # the cells that each view covers; see `Encoding`
    current: Tensor | None = None  # which placed cells still count as local evidence, if not all
    readings: Tensor | None = None  # [views, ...]: a sensor's own numbers, if `patches` only mark its footprint
    size: tuple[int, int] | None = None  # of the canvas, if it is a grid
    actions: Tensor | None = None  # [views], for a learner that `uses_actions`: the one that led to each, or -1

    def __len__(self) -> int:
        return len(self.patches)


def views_where(views: Views, kept: Tensor) -> Views:
    """Those for which `kept` [views], which is on the host, is true."""
    old = views.placement
    sent = partial(upload, device=views.patches.device)
    old_view, source, cell = map(on_host, (old.view, old.source, old.cell))
    rows = kept[old_view]
    view = (kept.cumsum(dim=0) - 1)[old_view[rows]]
    window = views.patches[0].numel() if views.size else len(old.view) // len(views)  # a crop is placed whole
    source = view * window + source[rows] % max(window, 1)
    new = Placement(sent(view), sent(source), sent(cell[rows]), int(kept.sum()), old.cells)
    current = views.current
    if current is not None:
        current = sent(torch.zeros_like(rows).index_fill(0, on_host(current), True)[rows].nonzero()[:, 0])
    chosen = sent(kept.nonzero()[:, 0])
    readings, actions = (None if each is None else each[chosen] for each in (views.readings, views.actions))
    return Views(views.patches[chosen], views.poses[chosen], new, current, readings, views.size, actions)


@dataclass(frozen=True)
class Support:
    """The views of all items, item after item, and each item's in the order they were seen.

    Each item's views are cut into `stages` runs, some perhaps empty, so that one pass can also give the
    beliefs part-way through.
    """

    views: Views  # of all items
    item: Tensor  # [views]: the number of each view's item, rising
    stage: Tensor  # [views]: the number of its run
    ways: int  # the number of items
    stages: int = 1  # and of runs in each
    revisits: Tensor | None = None  # bool [views]: if any, the views whose global experts do not count


def support_until(support: Support, stage: int) -> Support:
    """As one stage: each item's views up to the end of `stage`, and at least its first."""
    sent = partial(upload, device=support.item.device)
    item = on_host(support.item)
    is_first = torch.cat([torch.ones_like(item[:1]), item.diff()]) > 0
    kept = (on_host(support.stage) <= stage) | is_first
    revisits = None if support.revisits is None else sent(on_host(support.revisits)[kept])
    return Support(views_where(support.views, kept), sent(item[kept]), sent(0 * item[kept]), support.ways, 1, revisits)


@dataclass(frozen=True)
class Task:
    """Items to tell apart, and queries with their answers."""

    support: Support  # the views that describe the items
    queries: Views  # to be assigned to them
    labels: Tensor  # [queries]: the item that each query shows
