"""A learner of your own: an LSTM over a walk's views and actions, with its own encoder and an option.

envmap train --learner examples.own_learner:WalkLstm --set learner.width=64 --out runs/lstm
"""

import torch
from torch import Tensor, nn

import envmap

KINDS = 256  # an upper bound on the numbers in `views.patches`
ACTIONS = 8  # MiniGrid's seven, and none


class FlatEncoder(envmap.Encoder):
    """One vector for each view, from its cells, its pose and the action that led to it."""

    def __init__(self, example: envmap.Views, channels: int = 32) -> None:
        super().__init__(local_channels=1, global_channels=channels, precisions=False)
        self.cells = nn.Embedding(KINDS, 2)
        self.actions = nn.Embedding(ACTIONS, 4)
        inputs = 2 * example.patches[0].numel() + example.poses.shape[1] + 4
        self.layers = nn.Sequential(nn.Linear(inputs, 128), nn.ReLU(), nn.Linear(128, channels))

    def forward(self, views: envmap.Views) -> envmap.Encoding:
        assert views.actions is not None
        parts = [self.cells(views.patches).flatten(1), views.poses, self.actions(views.actions + 1)]
        return envmap.Encoding.of(self.layers(torch.cat(parts, dim=1)), views)


class WalkLstm(envmap.Learner):
    """Its posterior is a tensor [ways, width], so envmap gives it a decoder and scores its maps."""

    order_free = False
    uses_actions = True
    learning_rate = 2e-3

    def __init__(self, encoder: envmap.Encoder, width: int = 32) -> None:
        super().__init__(encoder)
        self.lstm = nn.LSTM(encoder.global_channels, width)
        self.to_key = nn.Linear(encoder.global_channels, width)

    @classmethod
    def choose_encoder(cls, usual: envmap.Encoder, example: envmap.Views) -> envmap.Encoder:
        return FlatEncoder(example)

    def infer(self, support: envmap.Support) -> Tensor:
        lengths = support.item.bincount(minlength=support.ways).tolist()
        walks = self.encoder(support.views).mean.global_.split(lengths)
        _, (hidden, _) = self.lstm(nn.utils.rnn.pack_sequence(walks, enforce_sorted=False))
        return hidden[0]

    def predict(self, posterior: Tensor, queries: envmap.Views) -> Tensor:
        return self.to_key(self.encoder(queries).mean.global_) @ posterior.T
