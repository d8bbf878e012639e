"""The LSTM meta-learner (Ravi and Larochelle, 2017), which ML-PIP counts among its instances.

A classifier's weights are an LSTM's cell state: w <- forget * w - input * gradient. A recurrent net, shared among the
weights, sets both gates from each weight's gradient and the loss.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot, pad

from envmap.core.devices import on_host, upload
from envmap.core.encoders import Encoder, Encoding
from envmap.core.placement import Parts
from envmap.core.tasks import Support, Views
from envmap.errors import require
from envmap.learners.adaptation import canvas_features
from envmap.learners.base import Learner

SMALLEST_LOG = 10.0  # of Andrychowicz et al. (2016), who give the gates each input's log and sign


def log_and_sign(values: Tensor) -> Tensor:
    """[...] -> [..., 2], both within about -1 and 1."""
    log = (values.abs().log() / SMALLEST_LOG).clamp(min=-1)
    return torch.stack([log, (values * torch.e**SMALLEST_LOG).clamp(-1, 1)], dim=-1)


def _own_weights(encoding: Encoding, support: Support) -> Tensor:
    """The places, in the flattened classifier [ways, features], of each way's covered cells and global part."""
    placement = encoding.placement
    local, global_ = (part.shape[1] for part in encoding.mean)
    covered = torch.zeros(support.ways, placement.cells, local, dtype=torch.bool)
    covered[on_host(support.item)[on_host(placement.view)], on_host(placement.cell)] = True
    return pad(covered.flatten(1), (0, global_), value=True).flatten().nonzero()[:, 0]


class LstmMeta(Learner):
    """Each way has a linear classifier's weights for the global part, and for the cells that its own views cover."""

    def __init__(self, encoder: Encoder, steps: int = 2, hidden: int = 4) -> None:
        super().__init__(encoder)
        require(steps > 0 and hidden > 0, "learner.steps and learner.hidden must be 1 or more.")
        self.steps = steps
        self.lstm = nn.LSTMCell(4, hidden)
        self.gates = nn.Linear(hidden + 1, 2)
        with torch.no_grad():  # it starts as gradient descent
            self.gates.weight.mul_(0.1)
            self.gates.bias.copy_(torch.tensor([4.0, 0.0]))
        self.log_rate = nn.Parameter(torch.tensor(0.0))

    def infer(self, support: Support) -> Parts:
        encoding = self.encoder(support.views)
        features = canvas_features(encoding)
        targets = one_hot(support.item, support.ways).to(features)
        share = targets / targets.sum(dim=0).clamp(min=1)  # a long walk counts no more than a short one
        class_weights = upload(_own_weights(encoding, support), features.device)
        weights = features.new_zeros(len(class_weights))
        memory = None

        def classifier() -> Tensor:
            return (
                features.new_zeros(support.ways * features.shape[1])
                .index_copy(0, class_weights, weights)
                .view(support.ways, -1)
            )

        for _ in range(self.steps):
            log_chances = (features @ classifier().T).log_softmax(dim=1)
            loss = -(share * log_chances).sum() / support.ways
            errors = (log_chances.exp() - targets) * share.sum(dim=1, keepdim=True)
            gradient = (errors.T @ features).flatten().index_select(0, class_weights)
            told = torch.cat(
                [log_and_sign(gradient.detach()), log_and_sign(loss.detach()).expand(len(class_weights), -1)], dim=1
            )
            memory = self.lstm(told, memory)
            forget, input_ = self.gates(torch.cat([memory[0], weights[:, None]], dim=1)).sigmoid().unbind(dim=1)
            weights = forget * weights - self.log_rate.exp() * input_ * gradient

        local, global_ = classifier().split(
            [features.shape[1] - self.encoder.global_channels, self.encoder.global_channels], dim=1
        )
        cells = self.encoder.canvas_cells(support.views.placement.cells)
        return Parts(local.reshape(support.ways, cells, self.encoder.local_channels), global_)

    def predict(self, posterior: Parts, queries: Views) -> Tensor:
        return (
            canvas_features(self.encoder(queries)) @ torch.cat([posterior.local.flatten(1), posterior.global_], dim=1).T
        )
