"""Finetune: no meta-training, only ordinary training on each task's support."""

from typing import ClassVar

import torch

from envmap.core.tasks import Support
from envmap.learners.adaptation import HEAD, AdaptingLearner, Weights, balanced_loss


class Finetune(AdaptingLearner):
    """Fits a classifier to the encoder's features. Those are random, unless its backbone is pretrained."""

    meta_trained = False
    adapts_encoder = False
    inner_steps: ClassVar[int] = 30
    inner_rate: ClassVar[float] = 0.03

    def infer(self, support: Support) -> Weights:
        weights = self.initial_weights(support)
        features = self.features(weights, support.views).detach()
        head = weights[HEAD].requires_grad_()
        optimizer = torch.optim.Adam([head], lr=self.inner_rate)
        with torch.enable_grad():
            for _ in range(self.inner_steps):
                optimizer.zero_grad()
                balanced_loss(features @ head.T, support).backward()
                optimizer.step()
        return {HEAD: head.detach()}
