"""The network that tells a camera's move from the pictures before and after it.

A motion model knows what the actions would do in the open. The pictures show when a wall or a corner has held them up.
A step is (ahead, right, turn), in cells and radians, as seen from the pose before it.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool2d, silu

from envmap.core.gaussians import bounded_precision

SIDE = 32  # pixels, to which pictures are brought
HIDDEN = 96
UNIT = 0.1  # cells or radians: a usual step, and a fresh odometer's error
LOG_ERROR_BOUND = 4.0


class Steps(NamedTuple):
    """What an odometer reads of n steps."""

    before: Tensor  # bytes [n, rows, columns, RGB]
    after: Tensor
    expected: Tensor  # [n, 3], by the motion model


class Odometer(nn.Module):
    """Corrects the expected step, and says how far off that may be."""

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Conv2d(9, 16, 4, stride=2, padding=1)
        self.by_step = nn.Linear(3, 32)
        self.middle = nn.Conv2d(16, 32, 4, stride=2, padding=1)
        self.coarse = nn.Conv2d(32, 32, 4, stride=2, padding=1)
        self.whole = nn.Sequential(nn.Flatten(), nn.Linear(32 * (SIDE // 8) ** 2, HIDDEN), nn.LayerNorm(HIDDEN))
        self.head = nn.Sequential(nn.Linear(HIDDEN + 3, HIDDEN), nn.SiLU(), nn.Linear(HIDDEN, 6))

    def forward(self, steps: Steps) -> tuple[Tensor, Tensor]:
        """Each step [n, 3], and its mean error [n, 3]."""
        before, after = (adaptive_avg_pool2d(each.permute(0, 3, 1, 2).float() / 48, SIDE) for each in steps[:2])
        change = after - before
        expected = steps.expected / UNIT
        planes = silu(self.fine(torch.cat([before - 1.5, change, (8 * change).abs().tanh()], dim=1)))
        planes = silu(self.coarse(silu(self.middle(planes) + self.by_step(expected)[..., None, None])))
        correction, log_error = self.head(torch.cat([silu(self.whole(planes)), expected], dim=1)).chunk(2, dim=1)
        return steps.expected + UNIT * correction, UNIT * bounded_precision(log_error, LOG_ERROR_BOUND)


def odometry_loss(steps: Tensor, errors: Tensor, true: Tensor) -> Tensor:
    """Minus the Laplace log-likelihood, all [n, 3]. It is weighted by the root of each error, or easy steps would rule.

    That is the beta-NLL of Seitzer, Tavakoli, Antic and Martius (2022).
    """
    return (((steps - true).abs() / errors + (errors / UNIT).log()) * (errors.detach() / UNIT).sqrt()).mean()
