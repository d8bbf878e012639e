"""What MAML and Finetune share: a linear classifier on the encoder, fitted to the support by gradient steps."""

from contextlib import nullcontext
from typing import ClassVar

import torch
from torch import Tensor
from torch.func import functional_call
from torch.nn.functional import cross_entropy

from envmap.core.devices import adapting_backbones
from envmap.core.encoders import Encoding
from envmap.core.tasks import Support, Views
from envmap.learners.base import Learner

HEAD = "classifier"  # its key among the encoder's weights
LOGIT_SCALE = 10.0  # features have unit length, as in the POEM authors' baselines

Weights = dict[str, Tensor]


class AdaptingLearner(Learner):
    """The posterior is a point estimate of the classifier's weights, and of the encoder's if they adapt."""

    adapts_encoder: ClassVar[bool] = True
    draws_maps = False
    why_no_map = "its posterior is a classifier over several mazes, not a summary of one walk"

    def initial_weights(self, support: Support) -> Weights:
        """A classifier of zeros [ways, features], and the encoder's weights if they adapt."""
        encoder = self.encoder
        features = (
            encoder.canvas_cells(support.views.placement.cells) * encoder.local_channels + encoder.global_channels
        )
        weights: Weights = {k: w for k, w in encoder.named_parameters() if self.adapts_encoder and w.requires_grad}
        return weights | {HEAD: next(encoder.parameters()).new_zeros(support.ways, features)}

    def features(self, weights: Weights, views: Views) -> Tensor:
        """`canvas_features`, under these weights of the encoder."""
        with adapting_backbones() if self.adapts_encoder else nullcontext():
            encoding = functional_call(self.encoder, {k: w for k, w in weights.items() if k != HEAD}, (views,))
        return canvas_features(encoding)

    def predict(self, posterior: Weights, queries: Views) -> Tensor:
        return self.features(posterior, queries) @ posterior[HEAD].T


def canvas_features(encoding: Encoding) -> Tensor:
    """[views, features], at one length: the local part where it lies on the canvas, then the global part."""
    local, global_ = encoding.mean
    placement = encoding.placement
    # Scaled before painting, since a canvas is far larger than a view.
    squares = placement.total(local.square()).sum(dim=1, keepdim=True) + global_.square().sum(dim=1, keepdim=True)
    scale = LOGIT_SCALE * squares.clamp(min=1e-24).rsqrt()
    return torch.cat([placement.paint(local * scale[placement.view]).flatten(1), global_ * scale], dim=1)


def balanced_loss(logits: Tensor, support: Support) -> Tensor:
    """Cross-entropy on the support, in which a long walk counts no more than a short one."""
    views_of_way = logits.new_zeros(support.ways).index_add(0, support.item, torch.ones_like(logits[:, 0]))
    return (cross_entropy(logits, support.item, reduction="none") / views_of_way[support.item]).sum() / support.ways
