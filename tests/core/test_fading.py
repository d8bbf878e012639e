"""The bounded sum, against its definition look by look."""

import math

import pytest
import torch

from envmap.core import fading

BOUND = torch.tensor(5.0)


def one_by_one(evidence, mass):
    total = torch.zeros(2)
    for value, own in zip(evidence.tolist(), mass.tolist(), strict=True):
        stays = math.exp(-own / 5)
        total = stays * total + (1 - stays) * 5 * torch.tensor([value / own, 1])
    return total


def at_once(evidence, mass, group, groups):
    looks = torch.stack([evidence, mass], dim=1)
    shares = fading.kept(mass[:, None], group, groups, BOUND)
    return torch.zeros(groups, 2).index_add(0, group, fading.bounded(looks, mass[:, None], BOUND) * shares)


@pytest.mark.parametrize("seed", range(3))
def test_all_at_once_equals_one_by_one_and_any_split_joins_up(seed):
    torch.manual_seed(seed)
    mass = torch.rand(3000) ** 4 * 3 + 1e-3
    evidence = mass * torch.randn(3000)
    group = torch.randint(40, (3000,))
    whole = at_once(evidence, mass, group, 40)
    expected = torch.stack([one_by_one(evidence[group == n], mass[group == n]) for n in range(40)])
    torch.testing.assert_close(whole, expected, rtol=1e-3, atol=1e-3)
    assert whole[:, 1].max() <= BOUND + 1e-3

    earlier, later = (at_once(evidence[part], mass[part], group[part], 40) for part in (slice(2800), slice(2800, None)))
    torch.testing.assert_close(fading.after(earlier, later, later[:, 1:], BOUND), whole, rtol=1e-3, atol=1e-3)


def test_far_under_the_bound_it_is_the_plain_sum():
    mass = torch.full((4,), 0.001)
    total = at_once(mass * torch.tensor([1.0, 2, 3, 4]), mass, torch.zeros(4, dtype=torch.long), 1)
    torch.testing.assert_close(total, torch.tensor([[0.01, 0.004]]), rtol=1e-3, atol=0)
