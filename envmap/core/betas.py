"""Products of Beta experts on a latent in (0, 1), which the POEM paper leaves to future work.

An expert z^a (1 - z)^b is held as its pseudo-counts (a, b). Under a uniform prior the product of experts is
Beta(1 + sum a, 1 + sum b), so counts add as a Gaussian's natural parameters do. All functions broadcast.
"""

from typing import NamedTuple

from torch import Tensor


class Counts(NamedTuple):
    """Of Beta(1 + ones, 1 + zeros)."""

    ones: Tensor
    zeros: Tensor


def counts_of(logit: Tensor, weight: Tensor) -> Counts:
    """The expert whose mode is sigmoid(logit), and whose counts add up to `weight`."""
    return Counts(weight * logit.sigmoid(), weight * (-logit).sigmoid())


def log_normaliser(counts: Counts) -> Tensor:
    """log B(1 + a, 1 + b), the integral of z^a (1 - z)^b."""
    return (counts.ones + 1).lgamma() + (counts.zeros + 1).lgamma() - (counts.ones + counts.zeros + 2).lgamma()


def log_expectation(belief: Counts, query: Counts) -> Tensor:
    """log E[z^a (1 - z)^b] of the query's expert under the belief: the paper's eq 4, less a term in the query alone."""
    return log_normaliser(Counts(belief.ones + query.ones, belief.zeros + query.zeros)) - log_normaliser(belief)
