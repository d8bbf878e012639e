"""The network that says how well a picture, taken at some free pose, fits a belief. A tracker weighs particles by it.

It learns to tell a picture's true pose from others nearby, and from far ones. Walls lie on the grid, so even where
nothing is known yet, a picture tells where in its cell the camera is.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from envmap.core.tasks import Views

HIDDEN = 48
NEAR_POSES = 8  # tried for each picture, the true one first. One far pose follows them
SLIPPED_POSES = 2  # the last of those are whole cells off, so that only the belief can tell them from the truth
GAIN = 0.5


class TriedPoses(NamedTuple):
    """Pictures at true and at false poses."""

    views: Views  # [pictures * (NEAR_POSES + 1)]
    beliefs: Tensor  # [len(views)]: the one that each is fitted to, among ways * stages


class Locator(nn.Module):
    """A sum over the cells in view."""

    def __init__(self, features: int, summary: int) -> None:
        super().__init__()
        self.of_reading = nn.Linear(features, HIDDEN)
        self.of_belief = nn.Linear(summary, 2 * HIDDEN)
        self.layers = nn.Sequential(nn.SiLU(), nn.Linear(HIDDEN, HIDDEN // 2), nn.SiLU(), nn.Linear(HIDDEN // 2, 1))

    def forward(self, features: Tensor, summaries: Tensor, views: Views) -> Tensor:
        """What was read [placed, features] and what is believed [placed, summary] -> log odds [views]."""
        read = self.of_reading(features)
        gain, shift = self.of_belief(summaries).chunk(2, dim=1)
        return GAIN * views.placement.total(self.layers(torch.addcmul(read + shift, read, gain.tanh())))[:, 0]


def locating_loss(fits: Tensor) -> Tensor:
    """The loss of fits [pictures * (NEAR_POSES + 1)]. Its last term puts at zero a pose as likely right as lost."""
    near, far = fits.view(-1, NEAR_POSES + 1).split(NEAR_POSES, dim=1)
    return (-near.log_softmax(dim=1)[:, :1] + 0.5 * (softplus(-near[:, :1]) + softplus(far))).mean()
