"""A Conditional Neural Process (Garnelo et al., 2018): an MLP reads a class's mean embedding and the query."""

from torch import Tensor, nn
from torch.nn.functional import silu

from envmap.core.encoders import Encoder
from envmap.core.placement import Parts
from envmap.core.tasks import Views
from envmap.learners.pooling import PoolingLearner

LOCAL_HIDDEN = 8
GLOBAL_HIDDEN = 128


class PairMlp(nn.Module):
    """An MLP on a (summary, query) pair. Its first layer is split, so that each half runs once per input."""

    def __init__(self, channels: int, hidden: int) -> None:
        super().__init__()
        self.of_summary = nn.Linear(channels + 1, hidden)
        self.of_query = nn.Linear(channels, hidden, bias=False)
        self.output = nn.Linear(hidden, 1, bias=False)

    def forward(self, of_summary: Tensor, queries: Tensor) -> Tensor:
        """[n or 1, ways, hidden] and [n, channels] -> [n, ways]."""
        return self.output(silu(of_summary + self.of_query(queries)[:, None]))[..., 0]


class Cnp(PoolingLearner):
    """A logit is the sum of one MLP over the query's cells and another on the global part."""

    def __init__(self, encoder: Encoder) -> None:
        super().__init__(encoder)
        self.local = PairMlp(encoder.local_channels, LOCAL_HIDDEN).requires_grad_(encoder.placed)
        self.global_ = PairMlp(encoder.global_channels, GLOBAL_HIDDEN)

    def predict(self, posterior: Parts, queries: Views) -> Tensor:
        summary = self.summary(posterior)
        query = self.encoder(queries)
        under_query = query.placement.read(self.local.of_summary(summary.local)).transpose(1, 2)
        local = query.placement.total(self.local(under_query, query.mean.local))
        return local + self.global_(self.global_.of_summary(summary.global_)[None], query.mean.global_)
