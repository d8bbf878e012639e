"""What the order-free live learners share."""

from itertools import accumulate

import torch
from torch import Tensor

from envmap.core import fading
from envmap.core.encoders import Encoder, Encoding
from envmap.core.placement import Parts, sum_rows
from envmap.core.tasks import Support, Views
from envmap.learners.base import LiveLearner


class PoolingLearner(LiveLearner):
    """A live learner whose state is a sum over views, so that order does not matter and states merge.

    Where every look counts, the track gives it a `Fading`, and the sum is then bounded.
    """

    def __init__(self, encoder: Encoder) -> None:
        super().__init__(encoder)
        self.fading: fading.Fading | None = None

    def evidence(self, encoding: Encoding) -> Parts:
        """What each view adds to the state. By default its embedding and a count of 1."""
        return encoding.mean.map(lambda mean: torch.cat([mean, torch.ones_like(mean[:, :1])], dim=1))

    def mass(self, evidence: Tensor) -> Tensor:
        """[..., c] -> [..., c or 1]: how much evidence that is. By default its count."""
        return evidence[..., -1:]

    def state_channels(self) -> tuple[int, int]:
        return self.encoder.local_channels + 1, self.encoder.global_channels + 1

    def summary(self, state: Parts) -> Parts:
        """By default the mean embedding, and 1 where any view contributed to it."""
        return state.map(lambda total: total / total[..., -1:].clamp(min=1))

    def for_decoder(self, state: Parts) -> Parts:
        """The summary. Where looks are inexact, a mean needs their number beside it to say how sure it is."""
        summary = self.summary(state)
        if self.fading is None or self.uses_precisions:
            return summary
        return summary.map(lambda mean, total: torch.cat([mean, self.mass(total).log1p()], dim=-1), state)

    def joined(self, earlier: Parts, later: Parts) -> Parts:
        """The state after the views of both."""
        if self.fading is None:
            return earlier.map(torch.add, later)
        return earlier.map(fading.after, later, later.map(self.mass), self.fading.bounds())

    def pool(self, views: Views, item: Tensor, items: int, revisits: Tensor | None = None) -> Parts:
        """The states of `items` items that have seen only `views`, where view i belongs to `item[i]`."""
        encoding = self.encoder(views)
        placement = encoding.placement
        local, global_ = self.evidence(encoding)
        if self.fading is not None:
            bounds = self.fading.bounds()
            cell_of_item = item[placement.view] * placement.cells + placement.cell
            local = self._fade(local, cell_of_item, items * placement.cells, bounds.local)
            global_ = self._fade(global_, item, items, bounds.global_)
        if revisits is not None:
            global_ = global_ * ~revisits[:, None]
        return Parts(placement.paint(local, item, items), sum_rows(global_, item, items))

    def update(self, state: Parts, encoding: Encoding) -> Parts:
        evidence = self.evidence(encoding)
        if self.fading is None:
            return Parts(encoding.placement.paint_onto(state.local, evidence.local), state.global_ + evidence.global_)
        local, global_ = evidence.map(fading.bounded, evidence.map(self.mass), self.fading.bounds())
        return self.joined(state, Parts(encoding.placement.paint(local), global_))

    def cell_inputs(self, encoding: Encoding) -> Tensor:
        """[placed, c]: what `update_cells` takes."""
        local = self.evidence(encoding).local
        return local if self.fading is None else fading.bounded(local, self.mass(local), self.fading.bounds().local)

    def update_cells(self, cells: Tensor, inputs: Tensor) -> Tensor:
        """The local states [n, c] of n cells, after one more look at each."""
        if self.fading is None:
            return cells + inputs
        return fading.after(cells, inputs, self.mass(inputs), self.fading.bounds().local)

    def unroll(self, support: Support) -> Parts:
        ways = support.ways
        stages = support.stages
        gains = self.pool(support.views, support.item * stages + support.stage, ways * stages, support.revisits)
        gains = gains.map(lambda gain: gain.unflatten(0, (ways, stages)))
        if self.fading is None:
            return gains.map(lambda gain: gain.cumsum(dim=1))
        states = accumulate(map(Parts, gains.local.unbind(1), gains.global_.unbind(1)), self.joined)
        return Parts(*(torch.stack(parts, dim=1) for parts in zip(*states, strict=True)))

    def _fade(self, evidence: Tensor, group: Tensor, groups: int, bound: Tensor) -> Tensor:
        mass = self.mass(evidence)
        return fading.bounded(evidence, mass, bound) * fading.kept(mass, group, groups, bound)
