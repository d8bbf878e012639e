"""Placing views on a canvas, and the two-part tensors that come of it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from envmap.core.devices import on_host, upload


class Parts(NamedTuple):
    """A local and a global part.

    Of views, `local` is [placed, channels], a row for each cell that a view covers, and `global_` is
    [views, channels]. Of items, they are [items, cells, channels] and [items, channels].
    """

    local: Tensor  # cell by cell
    global_: Tensor  # of the whole

    def map(self, function: Callable[..., Tensor], *others: "Parts") -> "Parts":
        """`function` applied to the local parts, and to the global parts, of this and `others`."""
        return Parts(*(function(*tensors) for tensors in zip(self, *others, strict=True)))


@dataclass(frozen=True)
class Placement:
    """Where each visible cell of a batch of views lies. Cells not listed have zero precision."""

    view: Tensor  # [placed]: which view, in rising order
    source: Tensor  # [placed]: which cell of all the views' patches, flattened
    cell: Tensor  # [placed]: which cell of the canvas, flattened
    views: int
    cells: int

    def nowhere(self) -> "Placement":
        """The same views on a canvas of no cells, for encoders without a local part."""
        none = upload(torch.zeros(0, dtype=torch.long), self.view.device)
        return Placement(none, none, none, self.views, 0)

    def only(self, rows: Tensor) -> "Placement":
        """The same views, with only these of the placed cells."""
        view, source, cell = (
            upload(on_host(each)[on_host(rows)], each.device) for each in (self.view, self.source, self.cell)
        )
        return Placement(view, source, cell, self.views, self.cells)

    def paint(self, values: Tensor, canvas_of_view: Tensor | None = None, canvases: int | None = None) -> Tensor:
        """[placed, c] -> [canvases, cells, c], summed where views overlap. By default a canvas per view."""
        canvas = self.view if canvas_of_view is None else canvas_of_view[self.view]
        canvases = self.views if canvases is None else canvases
        painted = sum_rows(values, canvas * self.cells + self.cell, canvases * self.cells)
        return painted.view(canvases, self.cells, values.shape[-1])

    def paint_onto(self, canvases: Tensor, values: Tensor) -> Tensor:
        """[views, cells, c] and [placed, c] -> [views, cells, c]: `canvases + paint(values)`, in one pass."""
        rows = (self.view * self.cells + self.cell)[:, None].expand_as(values)
        return canvases.flatten(0, 1).scatter_add(0, rows, values).view_as(canvases)

    def read(self, canvases: Tensor) -> Tensor:
        """[items, cells, c] -> [placed, c, items]: what every item holds under each placed cell."""
        return canvases.permute(1, 2, 0).contiguous().index_select(0, self.cell)

    def total(self, values: Tensor) -> Tensor:
        """[placed, items] -> [views, items]: the sum over each view's footprint."""
        return sum_rows(values, self.view, self.views)


def sum_rows(values: Tensor, group: Tensor, groups: int) -> Tensor:
    """[n, c] -> [groups, c]."""
    return values.new_zeros(groups, values.shape[1]).scatter_add(0, group[:, None].expand_as(values), values)
