"""POEM with Beta experts on a latent in (0, 1), which the POEM paper leaves to future work.

An expert z^a (1 - z)^b is held as its pseudo-counts (a, b). Under a uniform prior the product of experts is
Beta(1 + sum a, 1 + sum b), so counts add as a Gaussian's natural parameters do. All functions broadcast.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from envmap.core.encoders import Encoder, Encoding
from envmap.core.placement import Parts
from envmap.core.tasks import Views
from envmap.learners.pooling import PoolingLearner


class Counts(NamedTuple):
    """Of Beta(1 + ones, 1 + zeros)."""

    ones: Tensor
    zeros: Tensor


def to_counts(logit: Tensor, weight: Tensor) -> Counts:
    """The expert whose mode is sigmoid(logit), and whose counts add up to `weight`."""
    return Counts(weight * logit.sigmoid(), weight * (-logit).sigmoid())


def log_normaliser(counts: Counts) -> Tensor:
    """log B(1 + a, 1 + b), the integral of z^a (1 - z)^b."""
    return (counts.ones + 1).lgamma() + (counts.zeros + 1).lgamma() - (counts.ones + counts.zeros + 2).lgamma()


def log_expectation(belief: Counts, query: Counts) -> Tensor:
    """log E[z^a (1 - z)^b] of the query's expert under the belief: the paper's eq 4, less a term in the query alone."""
    return log_normaliser(Counts(belief.ones + query.ones, belief.zeros + query.zeros)) - log_normaliser(belief)


class BetaPoem(PoolingLearner):
    """The encoder's mean is the logit of an expert's mode, and its precision the expert's count."""

    uses_precisions = True

    def __init__(self, encoder: Encoder) -> None:
        super().__init__(encoder)
        self.log_weights = nn.Parameter(torch.tensor([0.3, 2 * encoder.global_channels**-0.5]).log())  # of the parts

    def state_channels(self) -> tuple[int, int]:
        return 2 * self.encoder.local_channels, 2 * self.encoder.global_channels

    def evidence(self, encoding: Encoding) -> Parts:
        return encoding.mean.map(lambda logit, count: torch.cat(to_counts(logit, count), dim=-1), encoding.precision)

    def mass(self, evidence: Tensor) -> Tensor:
        """Each dimension's two counts together, for both."""
        count = torch.add(*_counts(evidence))
        return torch.cat([count, count], dim=-1)

    def summary(self, state: Parts) -> Parts:
        """The logits of the belief's means, then the logs of its counts."""

        def logit_and_log_count(total: Tensor) -> Tensor:
            ones, zeros = _counts(total)
            return torch.cat([ones.log1p() - zeros.log1p(), (ones + zeros).log1p()], dim=-1)

        return state.map(logit_and_log_count)

    def predict(self, posterior: Parts, queries: Views) -> Tensor:
        encoding = self.encoder(queries)
        placement = encoding.placement
        local, global_ = self.evidence(encoding)
        per_cell = log_expectation(
            Counts(*map(placement.read, _counts(posterior.local))),
            Counts(*(each[..., None] for each in _counts(local))),
        )  # [placed, channels, ways]
        per_dimension = log_expectation(_counts(posterior.global_), _counts(global_[:, None]))
        parts = torch.stack([placement.total(per_cell.sum(dim=1)), per_dimension.sum(dim=2)], dim=2)
        return parts @ self.log_weights.exp()


def _counts(state: Tensor) -> Counts:
    return Counts(*state.chunk(2, dim=-1))
