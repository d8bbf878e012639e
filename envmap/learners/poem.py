"""POEM: a belief is the product of the views' Gaussian experts."""

from collections.abc import Sequence
from typing import ClassVar

import torch
from torch import Tensor, nn

from envmap.core.encoders import Encoder, Encoding
from envmap.core.gaussians import Gaussian, agreement, from_natural, log_predictive, natural
from envmap.core.placement import Parts
from envmap.core.tasks import Views
from envmap.learners.base import Learner
from envmap.learners.pooling import PoolingLearner

# Stands in for a flat prior, whose belief has no mean before the first view.
_ALMOST_FLAT = 1e-8


class Poem(PoolingLearner):
    """The state is the sum of the experts' natural parameters; the prior joins when it is read."""

    uses_precisions = True
    prior_precision: ClassVar[float] = 1.0

    def state_channels(self) -> tuple[int, int]:
        return 2 * self.encoder.local_channels, 2 * self.encoder.global_channels

    def evidence(self, encoding: Encoding) -> Parts:
        """Each expert's natural parameters."""
        return encoding.mean.map(lambda mean, precision: natural(Gaussian(mean, precision)), encoding.precision)

    def mass(self, evidence: Tensor) -> Tensor:
        """Each dimension's precision, for both of its natural parameters."""
        precision, _ = evidence.chunk(2, dim=-1)
        return torch.cat([precision, precision], dim=-1)

    def summary(self, state: Parts) -> Parts:
        """The belief's means, then its log-precisions."""

        def mean_and_log_precision(total: Tensor) -> Tensor:
            belief = from_natural(total, self.prior_precision)
            return torch.cat([belief.mean, belief.precision.log()], dim=-1)

        return state.map(mean_and_log_precision)

    def predict(self, posterior: Parts, queries: Views) -> Tensor:
        """[queries, ways]: the `agreement` of each query's expert with each belief."""
        return torch.add(*self.agreements(posterior, queries))

    def agreements(self, posterior: Parts, queries: Views) -> Parts:
        """The local and the global part's shares of the logits, each [queries, ways]."""
        query = self.encoder(queries)
        placement = query.placement
        per_cell = agreement(
            Gaussian(*map(placement.read, from_natural(posterior.local, self.prior_precision))),
            Gaussian(query.mean.local[..., None], query.precision.local[..., None]),
        )  # [placed, channels, ways]
        per_dimension = agreement(
            from_natural(posterior.global_, self.prior_precision),
            Gaussian(query.mean.global_[:, None], query.precision.global_[:, None]),
        )  # [queries, ways, channels]
        return Parts(placement.total(per_cell.sum(dim=1)), per_dimension.sum(dim=2))


class TemperedPoem(Poem):
    """With a learned weight on each part. Pixels and pretrained features are many, and far from independent."""

    first_local_weight: ClassVar[float] = 0.2

    def __init__(self, encoder: Encoder) -> None:
        super().__init__(encoder)
        self.log_weights = nn.Parameter(
            torch.tensor([self.first_local_weight, 2 * encoder.global_channels**-0.5]).log()
        )

    def predict(self, posterior: Parts, queries: Views) -> Tensor:
        return torch.stack(self.agreements(posterior, queries), dim=2) @ self.log_weights.exp()


class AnyGridPoem(TemperedPoem):
    """Without position terms, a small weight lets precisions be high: one conflict then outweighs much overlap."""

    first_local_weight = 0.03


class PaperPoem(Poem):
    """As the paper's experiments: a global part only, no prior term, and a decoder that reads the mean."""

    def summary(self, state: Parts) -> Parts:
        return state.map(lambda total: from_natural(total, _ALMOST_FLAT).mean)

    def predict(self, posterior: Parts, queries: Views) -> Tensor:
        """[queries, ways]: equation 4, without a prior."""
        query = self.encoder(queries)
        expert = Gaussian(query.mean.global_[:, None], query.precision.global_[:, None])
        return log_predictive(from_natural(posterior.global_, _ALMOST_FLAT), expert).sum(dim=2)


@torch.no_grad()
def precision_spread(learner: Learner, batches: Sequence[Views]) -> dict[str, float]:
    """The paper's appendix A.6: the variance of the global precisions over that of the means, if there is one."""
    if not learner.uses_precisions:
        return {}
    experts = [learner.encoder(views) for views in batches]
    precisions = torch.cat([e.precision.global_ for e in experts])
    means = torch.cat([e.mean.global_ for e in experts])
    ratio = precisions.var() / means.var()
    return {"precision_variance_ratio": ratio.item()} if ratio.isfinite() else {}
