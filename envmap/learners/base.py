"""The learner contract: infer a posterior from the support, then predict the queries from it.

After Gordon, Bronskill, Bauer, Nowozin and Turner, "Consolidating the Meta-Learning Zoo" (ML-PIP), 2018.
"""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from envmap.core.encoders import Encoder, Encoding
from envmap.core.placement import Parts
from envmap.core.tasks import Support, Task, Views


class Learner(nn.Module, ABC):
    """A few-shot method. It is handed its encoder and keeps no task state on itself.

    Further keywords of `__init__`, with defaults, are its options: `--set learner.width=64` gives `width=64`.
    """

    uses_precisions: ClassVar[bool] = False  # whether the encoder needs a precision head
    order_free: ClassVar[bool] = True  # if so, views from a repeated pose are dropped
    meta_trained: ClassVar[bool] = True  # whether its weights are trained at all
    uses_actions: ClassVar[bool] = False  # whether `Views.actions` and `Encoding.actions` are filled in
    learning_rate: ClassVar[float | None] = None  # its own peak rate, unless the user gives one
    draws_maps: ClassVar[bool] = True  # whether it gets a decoder, if its posterior has a fixed size for each item
    why_no_map: ClassVar[str] = "its posterior is not tensors with a fixed size for each item"  # for errors

    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.encoder = encoder

    @classmethod
    def choose_encoder(cls, usual: Encoder, example: Views) -> Encoder:
        """The encoder that it is handed. Override it to bring your own, for views shaped as in `example`."""
        return usual

    @abstractmethod
    def infer(self, support: Support) -> Any:
        """The posterior over all ways, in any form that `predict` reads."""

    @abstractmethod
    def predict(self, posterior: Any, queries: Views) -> Tensor:
        """Logits [queries, ways]. A query's row must not depend on the other queries."""

    def loss(self, posterior: Any, task: Task) -> Tensor:
        """Minus the held-out log-likelihood: ML-PIP's equation 4, POEM's equation 7."""
        return cross_entropy(self.predict(posterior, task.queries), task.labels)


class LiveLearner(Learner):
    """A learner that can map: each item has a state of fixed size, which takes one view at a time.

    A state is `Parts` of [items, cells, ...] and [items, ...], all zeros before the first view. The
    states of all ways are the posterior.

    Leave a cell's local state at zero until a view covers it. The decoder takes any other value to mean that it was
    seen.
    """

    @abstractmethod
    def state_channels(self) -> tuple[int, int]:
        """Of the state's local and global part."""

    @abstractmethod
    def update(self, state: Parts, encoding: Encoding) -> Parts:
        """The states after one more view each: view i belongs to item i."""

    def unroll(self, support: Support) -> Parts:
        """The states after each stage, [ways, stages, ...]. Override it only to be faster."""
        encoding = self.encoder(support.views)
        ways = support.ways
        counts = torch.bincount(support.item * support.stages + support.stage, minlength=ways * support.stages)
        cuts = counts.view(ways, -1).cumsum(dim=1)
        lengths = cuts[:, -1]
        first_view = lengths.cumsum(dim=0) - lengths
        history = [self.prior(ways, encoding.placement.cells)]
        for time in range(int(lengths.max())):
            going = (lengths > time).nonzero(as_tuple=True)
            views = first_view[going] + time
            before = Parts(*(part[going] for part in history[-1]))
            after = self.update(before, encoding.take(views))
            if support.revisits is not None:
                after = after._replace(
                    global_=torch.where(support.revisits[views, None], before.global_, after.global_)
                )
            history.append(Parts(*(old.index_put(going, new) for old, new in zip(history[-1], after, strict=True))))
        each_way = torch.arange(ways, device=cuts.device)[:, None]
        return Parts(*(torch.stack(states)[cuts, each_way] for states in zip(*history, strict=True)))

    def summary(self, state: Parts) -> Parts:
        """What the map decoder reads."""
        return state

    def score(self, state: Parts, queries: Views) -> Tensor:
        """[queries, items], comparable between calls. Override it if `predict` normalises over the ways."""
        return self.predict(state, queries)

    def prior(self, items: int, cells: int) -> Parts:
        """The states before any view, on a canvas of `cells`."""
        local, global_ = self.state_channels()
        like = next(self.parameters())
        return Parts(like.new_zeros(items, self.encoder.canvas_cells(cells), local), like.new_zeros(items, global_))

    def infer(self, support: Support) -> Parts:
        return self.unroll(support).map(lambda states: states[:, -1])
