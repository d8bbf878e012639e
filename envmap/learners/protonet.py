"""Prototypical Networks (Snell, Swersky and Zemel, 2017): a prototype is the mean of the embeddings."""

import torch
from torch import Tensor, nn

from envmap.core.encoders import Encoder, Encoding
from envmap.core.placement import Parts
from envmap.core.tasks import Views
from envmap.learners.pooling import PoolingLearner


def squared_distances(queries: Tensor, prototypes: Tensor) -> Tensor:
    """[queries, d] and [ways, d] -> [queries, ways]."""
    return (queries[:, None] - prototypes).square().sum(dim=2)


class PrototypeScore(nn.Module):
    """Distances over the query's footprint and the global part, each with a learned temperature.

    A cell that no support view covered has the prototype 0 and a temperature of its own, so that "never
    seen" can cost less than "seen to differ".
    """

    def __init__(self, global_channels: int) -> None:
        super().__init__()
        # The logs of the weights of covered cells, uncovered cells and the global part.
        self.log_weights = nn.Parameter(torch.tensor([0.5, 0.5, global_channels**-0.5]).log())

    def forward(self, prototypes: Parts, query: Encoding) -> Tensor:
        """`prototypes` end in a channel that is 1 where a view contributed. Returns [queries, ways]."""
        covered, uncovered, overall = self.log_weights.exp()
        weights = query.placement.read(torch.lerp(uncovered, covered, prototypes.local[..., -1:].detach()))
        gaps = query.placement.read(prototypes.local[..., :-1]) - query.mean.local[..., None]
        local = query.placement.total(weights[:, 0] * gaps.square().sum(dim=1))
        return -local - overall * squared_distances(query.mean.global_, prototypes.global_[:, :-1])

    def fix_temperatures(self) -> None:
        """All at 1 for good, which leaves the plain squared distance."""
        self.log_weights.requires_grad_(False).zero_()


class ProtoNet(PoolingLearner):
    """Each cell is averaged over the views that cover it."""

    def __init__(self, encoder: Encoder) -> None:
        super().__init__(encoder)
        self.nearness = PrototypeScore(encoder.global_channels)

    def predict(self, posterior: Parts, queries: Views) -> Tensor:
        return self.nearness(self.summary(posterior), self.encoder(queries))


class PaperProtoNet(ProtoNet):
    """As the paper's experiments: the plain squared distance."""

    def __init__(self, encoder: Encoder) -> None:
        super().__init__(encoder)
        self.nearness.fix_temperatures()
