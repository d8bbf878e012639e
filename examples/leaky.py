"""A memory model of your own. docs/learners.md explains it."""

import torch
from torch import Tensor

from envmap import Encoder, Encoding, LiveLearner, Parts, Views


class Leaky(LiveLearner):
    """A memory in which each new view overwrites a learned share of the old ones."""

    order_free = False  # order matters here, so repeated poses are kept

    def __init__(self, encoder: Encoder) -> None:
        super().__init__(encoder)
        self.leak = torch.nn.Parameter(torch.tensor(-1.0))

    def state_channels(self) -> tuple[int, int]:
        return self.encoder.local_channels, self.encoder.global_channels

    def update(self, state: Parts, encoding: Encoding) -> Parts:
        share = self.leak.sigmoid()
        paint = encoding.placement.paint
        local, global_ = encoding.mean
        covered = paint(torch.ones_like(local))  # [items, cells, channels], 1 under the view
        return Parts(
            state.local.lerp(paint(local), share * covered),
            state.global_.lerp(global_, share),
        )

    def predict(self, posterior: Parts, queries: Views) -> Tensor:
        query = self.encoder(queries)
        under_query = query.placement.read(posterior.local)  # [placed, channels, ways]
        local = query.placement.total((under_query * query.mean.local[..., None]).sum(dim=1))
        return local + query.mean.global_ @ posterior.global_.T  # [queries, ways]
