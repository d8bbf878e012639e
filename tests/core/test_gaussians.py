"""The POEM paper's equations against numerical integration, and at extremes against exact arithmetic."""

import math
from fractions import Fraction

import numpy as np
import pytest
import torch
from scipy.integrate import simpson
from scipy.stats import norm

from envmap.core import gaussians as g
from envmap.core.gaussians import Gaussian
from envmap.core.layers import soft_maximum

Z = np.linspace(-15, 15, 60001)


def gaussian(mean, precision, dtype=torch.float64):
    return Gaussian(*(torch.tensor(np.asarray(x, float), dtype=dtype)[..., None] for x in (mean, precision)))


def density(means, precisions):
    return np.prod([norm.pdf(Z, m, t**-0.5) for m, t in zip(means, precisions, strict=True)], axis=0)


def product(experts):
    return g.from_natural(g.natural(experts).sum(dim=0))


@pytest.fixture(params=range(5))
def experts(request):
    rng = np.random.default_rng(request.param)
    count = 1 + request.param
    return rng.normal(size=count), np.exp(rng.uniform(-1, 2, count)), rng.normal(), np.exp(rng.uniform(-1, 2))


def test_a_case_worked_on_paper():
    fused = product(gaussian([0, 4], [1, 3]))
    assert (fused.mean.item(), fused.precision.item()) == (3, 4)
    # 1/t + 1/T = 1/2, and the means are 2 apart: -(4 / (1/2) + log 2) / 2.
    assert g.agreement(fused, gaussian(1, 4)).item() == pytest.approx(-4 - math.log(2) / 2)


@pytest.mark.parametrize("prior", [0.0, 1.0])
def test_the_product_has_the_moments_of_the_integral(experts, prior):
    means, precisions, *_ = experts
    curve = density(means, precisions) * (norm.pdf(Z) if prior else 1)
    curve /= simpson(curve, x=Z)
    fused = g.from_natural(g.natural(gaussian(means, precisions)).sum(dim=0), prior)
    mean = simpson(Z * curve, x=Z)
    assert fused.mean.item() == pytest.approx(mean)
    assert fused.precision.item() == pytest.approx(1 / simpson((Z - mean) ** 2 * curve, x=Z))


@pytest.mark.parametrize("prior", [0.0, 1.0, 3.0])
def test_the_predictive_is_the_ratio_of_equations_5_and_6(experts, prior):
    means, precisions, q, t = experts
    support = density(means, precisions)
    ratio = simpson(support * density([q], [t]), x=Z) / simpson(support * (density([0], [prior]) if prior else 1), x=Z)
    found = g.log_predictive(product(gaussian(means, precisions)), gaussian(q, t), prior)
    assert found.item() == pytest.approx(math.log(ratio), abs=1e-8)


def test_agreement_is_the_overlap_less_a_term_in_the_query_precision(experts):
    means, precisions, q, t = experts
    belief = density(means, precisions) * norm.pdf(Z)
    overlap = simpson(belief * density([q], [t]), x=Z) / simpson(belief, x=Z)
    fused = g.from_natural(g.natural(gaussian(means, precisions)).sum(dim=0), 1.0)
    assert g.agreement(fused, gaussian(q, t)).item() == pytest.approx(math.log(overlap / math.sqrt(t / 2 / math.pi)))


def test_a_dimension_that_the_query_does_not_see_adds_nothing():
    assert g.agreement(gaussian(5, 100), gaussian(-3, 0)).item() == 0


@pytest.mark.parametrize("belief_precision", [1e-8, 1.0, 1e12])
@pytest.mark.parametrize("query_precision", [1e-8, 1.0, 1e12])
def test_scores_keep_their_digits_at_extreme_precisions(belief_precision, query_precision):
    belief, query = (
        gaussian(2, belief_precision, torch.float32),
        gaussian(2.5, query_precision, torch.float32),
    )
    query.mean.requires_grad_(), query.precision.requires_grad_()
    spread = math.sqrt(1 / belief_precision + 1 / query_precision)
    exact = norm.logpdf(2.5, 2, spread)
    assert g.log_predictive(belief, query).item() == pytest.approx(exact, rel=1e-5)
    score = g.agreement(belief, query)
    assert score.item() == pytest.approx(exact - math.log(query_precision / 2 / math.pi) / 2, rel=1e-5, abs=1e-6)
    assert all(gradient.isfinite() for gradient in torch.autograd.grad(score, list(query)))


def test_ten_thousand_sharp_views_in_float32():
    rng = np.random.default_rng(0)
    means = (50 + 0.01 * rng.normal(size=10_000)).astype(np.float32)
    precisions = np.exp(rng.uniform(-10, 12, 10_000)).astype(np.float32)
    pairs = [(Fraction(float(m)), Fraction(float(t))) for m, t in zip(means, precisions, strict=True)]
    total, weighted = sum(t for _, t in pairs), sum(t * m for m, t in pairs)

    experts = gaussian(means, precisions, torch.float32)
    assert product(experts).mean.item() == pytest.approx(float(weighted / total), rel=1e-6)


def test_precisions_are_bounded():
    raw = torch.tensor([-1e30, 0.0, 0.1, 1e30])
    assert g.bounded_precision(raw, 6).log().tolist() == pytest.approx([-6, 0, 0.1, 6], abs=1e-4)


def test_the_soft_maximum_is_logaddexp_also_at_ties_and_far_apart():
    pairs = torch.tensor([[0.3, 2.0, -500.0, 500.0], [-1.2, 2.0, 500.0, -500.0]], requires_grad=True)
    ours, torchs = soft_maximum(*pairs), torch.logaddexp(*pairs)
    torch.testing.assert_close(ours, torchs)
    torch.testing.assert_close(*(torch.autograd.grad(each.sum(), pairs) for each in (ours, torchs)))
