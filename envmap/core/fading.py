"""Summing evidence under a bound, for looks that all count.

Evidence has a mass, such as its precision. A look of mass m keeps exp(-m / bound) of the sum before it, so the total
mass stays under the bound, and a look that says nothing forgets nothing. Well under the bound this is the plain sum.
It is associative, as painting with see-through layers is, so a merge equals taking one walk after the other.
"""

import torch
from torch import Tensor, nn

from envmap.core.placement import Parts, sum_rows

LARGEST_BOUND = 64.0


class Fading(nn.Module):
    """A learned bound for the local part, and one for the global part."""

    def __init__(self) -> None:
        super().__init__()
        self.logits = nn.Parameter(torch.zeros(2))

    def bounds(self) -> Parts:
        return Parts(*(1 + (LARGEST_BOUND - 1) * self.logits.sigmoid()))


def bounded(evidence: Tensor, mass: Tensor, bound: Tensor) -> Tensor:
    """A look's evidence [..., c], scaled so that its `mass` [..., c or 1] becomes bound * (1 - exp(-mass / bound))."""
    opacity = mass / bound
    return evidence * (-torch.expm1(-opacity) / opacity)


def after(earlier: Tensor, later: Tensor, later_mass: Tensor, bound: Tensor) -> Tensor:
    """The bounded sum [..., c] of two bounded sums."""
    return later + earlier * (1 - later_mass / bound).clamp(min=0)


def kept(mass: Tensor, group: Tensor, groups: int, bound: Tensor) -> Tensor:
    """[looks, c]: the share of each look, in order of time, that the later ones of its `group` [looks] leave."""
    group, order = group.sort(stable=True)
    opacity = mass.index_select(0, order) / bound
    totals = sum_rows(opacity, group, groups).index_select(0, group)
    is_first = torch.cat([torch.ones_like(group[:1]), group.diff().sign()])[:, None]
    minus_later = (opacity - is_first * totals).cumsum(dim=0)  # back at zero after each group, so no digits are lost
    return torch.empty_like(mass).index_copy(0, order, minus_later.exp())
