"""Prototypical Networks (Snell, Swersky and Zemel, 2017): a prototype is the mean of the embeddings."""

from torch import Tensor

from envmap.core.encoders import Encoder
from envmap.core.placement import Parts
from envmap.core.tasks import Views
from envmap.learners.pooling import PoolingLearner
from envmap.learners.prototypes import PrototypeScore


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
