"""The loss of a map with no true layouts. A walk tries only some cells, so one that it never trod may be free.

A cell beside the trodden ones is trodden with the chance p * t, where p is its chance of being free and t that of
trying a free cell. It is run into with the chance (1 - p) * b. Both rates are learnt, so the decoder gives p alone, as
in learning from positive and unlabelled examples (Elkan and Noto, 2008).

Walks do not try cells at random, though: few go into a room's corners. So the decoder learns mostly from what came of
the cells that were tried, and the others serve to find the rates.
"""

import numpy as np
import torch
from scipy.ndimage import binary_dilation, distance_transform_cdt
from torch import Tensor, nn
from torch.nn.functional import pad

DISTANCES = 5  # in cells from the views so far, for which the rates are apart. The last is for all further ones
OUT_OF_REACH = -1
BESIDE = np.array([[0, 1, 0], [1, 0, 1], [0, 1, 0]], bool)
UNTRIED_WEIGHT = 0.03  # in the decoder's gradient
RATE_GAIN = 5.0  # so that they settle before the decoder does


def find_distances(trodden: np.ndarray, stood: np.ndarray) -> np.ndarray:
    """[x, y]: each cell's distance from those `stood` in [n, 2], or `OUT_OF_REACH` if no `trodden` one is beside it."""
    is_elsewhere = np.ones(trodden.shape, bool)
    is_elsewhere[*stood.T] = False
    distances = distance_transform_cdt(is_elsewhere, "taxicab") if len(stood) else DISTANCES
    return np.where(binary_dilation(trodden, BESIDE), np.minimum(distances, DISTANCES - 1), OUT_OF_REACH)


class Trials(nn.Module):
    """The rates at which walks try free cells and blocked ones."""

    def __init__(self) -> None:
        super().__init__()
        self.logits = nn.Parameter(torch.zeros(DISTANCES, 2))

    def loss(self, outputs: Tensor, targets: Tensor, distances: Tensor) -> Tensor:
        """Of logits [maps, 2, cells]. `targets` [maps, cells] are 0 if trodden, 1 if run into, and else -1."""
        rates = (RATE_GAIN * self.logits).sigmoid()[distances]
        logits = outputs.transpose(1, 2)
        tried = logits.detach().lerp(logits, UNTRIED_WEIGHT).softmax(dim=2) * rates
        outcomes = torch.cat([1 - tried.sum(dim=2, keepdim=True), tried], dim=2).clamp(min=1e-7).log()
        if_tried = pad((logits + rates.detach().log()).log_softmax(dim=2), (1, 0))
        logs = (outcomes + if_tried).gather(2, targets[..., None] + 1)[..., 0]
        counts = distances != OUT_OF_REACH
        return -(logs * counts).sum() / counts.sum().clamp(min=1)
