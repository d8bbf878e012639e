"""MAML (Finn, Abbeel and Levine, 2017): the posterior is a few gradient steps away (ML-PIP's equation 6)."""

from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.func import grad

from envmap.core.encoders import Encoder
from envmap.core.tasks import Support
from envmap.learners.adaptation import HEAD, AdaptingLearner, Weights, balanced_loss


class Maml(AdaptingLearner):
    """Second order, with learned inner rates. The classifier starts at zero, so it fits any number of ways."""

    inner_steps: ClassVar[int] = 2  # the first cannot reach the encoder through a classifier of zeros
    second_order: ClassVar[bool] = True

    def __init__(self, encoder: Encoder) -> None:
        super().__init__(encoder)
        # Without a local part, views' features start out nearly parallel, and long steps would diverge.
        head_rate = 3.0 if encoder.placed else 0.3
        self.log_rates = nn.Parameter(torch.tensor([head_rate, 0.01]).log())  # of the classifier, of the encoder

    def infer(self, support: Support) -> Weights:
        weights = self.initial_weights(support)
        head_rate, encoder_rate = self.log_rates.exp()

        # The first step moves the classifier alone, so it needs no pass back through the encoder.
        features = self.features(weights, support.views)
        with torch.set_grad_enabled(self.second_order and torch.is_grad_enabled()):
            gradient = grad(lambda head: balanced_loss(features @ head.T, support))(weights[HEAD])
        weights[HEAD] = -head_rate * gradient

        def loss(at: Weights) -> Tensor:
            logits = self.predict(at, support.views) if self.adapts_encoder else features @ at[HEAD].T
            return balanced_loss(logits, support)

        for _ in range(self.inner_steps - 1):
            with torch.set_grad_enabled(self.second_order and torch.is_grad_enabled()):
                gradients = grad(loss)(weights)
            weights = {k: w - (head_rate if k == HEAD else encoder_rate) * gradients[k] for k, w in weights.items()}
        return weights


class FirstOrderMaml(Maml):
    """Treats the inner gradients as constants."""

    second_order = False


class HeadMaml(Maml):
    """Adapts the classifier alone (Raghu et al., 2020), which is far cheaper with a large encoder."""

    adapts_encoder = False
    inner_steps = 3
