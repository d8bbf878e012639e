import numpy as np
import pytest
import torch
from scipy.integrate import quad

from envmap.learners.poem_beta import Counts, log_expectation, to_counts


@pytest.mark.parametrize("seed", range(5))
def test_the_product_and_the_score_equal_numerical_integration(seed):
    rng = np.random.default_rng(seed)
    ones, zeros = to_counts(torch.tensor(rng.normal(size=4)), torch.tensor(rng.uniform(0.1, 6, 4)))

    def integral(experts):
        return quad(lambda z: np.prod([z ** ones[n].item() * (1 - z) ** zeros[n].item() for n in experts]), 0, 1)[0]

    found = log_expectation(Counts(ones[:3].sum(), zeros[:3].sum()), Counts(ones[3], zeros[3]))
    assert found.exp().item() == pytest.approx(integral(range(4)) / integral(range(3)), rel=1e-4)


def test_an_expert_of_no_weight_says_nothing():
    belief = Counts(torch.tensor(3.0), torch.tensor(0.5))
    assert log_expectation(belief, to_counts(torch.tensor(2.0), torch.tensor(0.0))) == 0
