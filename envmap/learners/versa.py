"""VERSA (ML-PIP, section 3): a network turns each class's mean features into a Gaussian over its weights."""

import math
from typing import ClassVar

import torch
from torch import Tensor
from torch.nn.functional import pad

from envmap.core.encoders import Encoder
from envmap.core.layers import mlp
from envmap.core.placement import Parts
from envmap.core.tasks import Task, Views
from envmap.learners.pooling import PoolingLearner

LOCAL_HIDDEN = 16
GLOBAL_HIDDEN = 128
INITIAL_LOG_VARIANCE = -4.0  # so that sampling does not drown the first gradients


def kl_from_unit(mean: Tensor, variance: Tensor) -> Tensor:
    """KL(N(mean, variance) || N(0, 1)), summed."""
    return 0.5 * (mean.square() + variance - variance.log() - 1).sum()


class Versa(PoolingLearner):
    """The classifier is linear in a query's features, with weights and a bias for each cell and for the whole."""

    samples: ClassVar[int] = 10

    def __init__(self, encoder: Encoder) -> None:
        super().__init__(encoder)
        local, global_ = self.state_channels()
        self.local_net = mlp(local, LOCAL_HIDDEN, 2 * local).requires_grad_(encoder.placed)
        self.global_net = mlp(global_, GLOBAL_HIDDEN, 2 * global_)

    def weights(self, state: Parts) -> tuple[Parts, Parts]:
        """The mean and the variance of every class's weights (eq 9)."""
        summary = self.summary(state)
        outputs = Parts(self.local_net(summary.local), self.global_net(summary.global_))
        mean = outputs.map(lambda both: both.chunk(2, dim=-1)[0])
        return mean, outputs.map(lambda both: (both.chunk(2, dim=-1)[1] + INITIAL_LOG_VARIANCE).exp())

    def logit_moments(self, state: Parts, views: Views) -> tuple[Tensor, Tensor]:
        """Local reparameterisation: under Gaussian weights each logit is Gaussian. Both [views, ways]."""
        encoding = self.encoder(views)
        mean, variance = self.weights(state)
        scaled = Parts(encoding.mean.local, encoding.mean.global_ / math.sqrt(self.encoder.global_channels))
        features = scaled.map(lambda part: pad(part, (0, 1), value=1.0))
        placement = encoding.placement

        def dot(weights: Parts, inputs: Parts) -> Tensor:
            per_cell = (placement.read(weights.local) * inputs.local[..., None]).sum(dim=1)
            return placement.total(per_cell) + inputs.global_ @ weights.global_.T

        return dot(mean, features), dot(variance, features.map(torch.square))

    def sampled_log_probabilities(self, state: Parts, views: Views) -> Tensor:
        """[samples, views, ways]."""
        mean, variance = self.logit_moments(state, views)
        if self.training:
            noise = torch.randn(self.samples, *mean.shape, device=mean.device)
        else:  # fixed, and shared by the queries, so that a query's answer is its own
            noise = torch.randn(self.samples, 1, mean.shape[1], generator=torch.Generator().manual_seed(0)).to(mean)
        return (mean + variance.sqrt() * noise).log_softmax(dim=2)

    def predict(self, posterior: Parts, queries: Views) -> Tensor:
        """The log of the Monte Carlo predictive, whose cross-entropy is eq 4."""
        return self.sampled_log_probabilities(posterior, queries).logsumexp(dim=0) - math.log(self.samples)

    def score(self, state: Parts, queries: Views) -> Tensor:
        """The logits' means, which no softmax has normalised."""
        return self.logit_moments(state, queries)[0]


class PointVersa(Versa):
    """The point-estimate form: the weights' means alone."""

    def predict(self, posterior: Parts, queries: Views) -> Tensor:
        return self.score(posterior, queries)


class VariationalVersa(Versa):
    """Trained on the evidence lower bound (eq 5), which knows no split into support and queries."""

    def loss(self, posterior: Parts, task: Task) -> Tensor:
        support = task.support
        everything = posterior.map(torch.add, self.pool(task.queries, task.labels, support.ways))
        likelihood = sum(
            self.sampled_log_probabilities(everything, views).mean(dim=0).gather(1, labels[:, None]).sum()
            for views, labels in ((support.views, support.item), (task.queries, task.labels))
        )
        mean, variance = self.weights(everything)
        divergence = mean.map(kl_from_unit, variance)
        return (divergence.local + divergence.global_ - likelihood) / (len(support.views) + len(task.queries))
