"""Products of diagonal Gaussians and the predictive score: equations 1 to 10 of the POEM paper.

Jelley, Storkey, Antoniou and Devlin, "Contrastive Meta-Learning for Partially Observable Few-Shot
Learning", ICLR 2023. Every function works element by element and broadcasts; sum the scores over
latent dimensions yourself.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

LOG_2PI = math.log(2 * math.pi)


class Gaussian(NamedTuple):
    """Diagonal: both tensors broadcast to one shape."""

    mean: Tensor
    precision: Tensor


def natural(expert: Gaussian) -> Tensor:
    """[..., d] -> [..., 2d]: precision, then precision x mean. A product is the sum of these (eqs 8, 9)."""
    return torch.cat([expert.precision, expert.precision * expert.mean], dim=-1)


def from_natural(total: Tensor, prior_precision: float = 0.0) -> Gaussian:
    """[..., 2d] -> [..., d]: the experts summed in `total`, times a prior centred on zero (eq 1)."""
    precision, weighted_mean = total.chunk(2, dim=-1)
    precision = precision + prior_precision
    return Gaussian(weighted_mean / precision, precision)


def agreement(belief: Gaussian, query: Gaussian) -> Tensor:
    """The log overlap of belief and query, less its term in the query's precision alone.

    That term is the same for every item, so the softmax of eq 7 is unchanged, and a dimension that the
    query does not see (precision 0) adds 0 and not minus infinity.
    """
    ratio = query.precision * belief.precision.reciprocal()
    return -0.5 * ((query.mean - belief.mean).square() * query.precision / (1 + ratio) + ratio.log1p())


def log_predictive(support: Gaussian, query: Gaussian, prior_precision: float = 0.0) -> Tensor:
    """log(lambda / lambda') of eq 4, for `support`, the product of the support's experts without a prior.

    A prior precision of 0 leaves the prior term out, as the paper's appendix A.1 does.
    """
    with_query = _log_overlap(support, query)
    if not prior_precision:
        return with_query
    prior = Gaussian(torch.zeros_like(support.mean), torch.full_like(support.mean, prior_precision))
    return with_query - _log_overlap(support, prior)


def _log_overlap(a: Gaussian, b: Gaussian) -> Tensor:
    """Eq 10 for two Gaussians: the density of one mean under the other, with their variances added."""
    variance = a.precision.reciprocal() + b.precision.reciprocal()
    return -0.5 * ((a.mean - b.mean).square() / variance + variance.log() + LOG_2PI)


def bounded_precision(raw: Tensor, log_bound: float) -> Tensor:
    """About exp(raw), but never beyond exp(+-log_bound)."""
    return (log_bound * (raw / log_bound).tanh()).exp()
