"""The POEM paper's augmentations, for a batch of crops [n, 3, side, side] in [0, 1], each with its own draw.

torchvision's transforms draw once for a whole batch, and a loop over crops would take longer than the network.
Draws come from numpy, so that an episode is the same on every device.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from envmap.core.devices import upload

P_JITTER = 0.3
P_GREY = 0.2
P_FLIP = 0.5
P_BLUR = 0.2
STRENGTHS = np.array([0.8, 0.8, 0.8, 0.2])
BRIGHTNESS, CONTRAST, SATURATION, HUE = range(4)


def augment(crops: Tensor, enlargement: float, rng: np.random.Generator) -> Tensor:
    """Changes `crops` in place. The paper blurs after enlarging them, so sigma is divided by its `enlargement`."""
    jittered, greyed, flipped, blurred = (
        upload(np.flatnonzero(rng.random(len(crops)) < p), crops.device) for p in (P_JITTER, P_GREY, P_FLIP, P_BLUR)
    )
    changes = rng.uniform(-STRENGTHS, STRENGTHS, (len(jittered), 4))
    order = rng.permuted(np.tile(np.arange(4), (len(jittered), 1)), axis=1)
    crops[jittered] = jitter(crops[jittered], changes, order)
    crops[greyed] = grey(crops[greyed])
    crops[flipped] = crops[flipped].flip(3)
    crops[blurred] = blur(crops[blurred], _each(rng.uniform(1, 2, len(blurred)) / enlargement, crops))
    return crops


def grey(crops: Tensor) -> Tensor:
    """[n, 1, side, side]."""
    red, green, blue = crops.split(1, dim=1)
    return 0.2989 * red + 0.587 * green + 0.114 * blue


def jitter(crops: Tensor, changes: np.ndarray, order: np.ndarray) -> Tensor:
    """Crop i goes through the four operations in `order[i]`, each by `changes[i, operation]`, where 0 is none.

    Hue is the costly one, so all crops meet it together: the others fill up to three turns before and after it.
    """
    rows = np.arange(len(order))
    hue_turn = (order == HUE).argmax(axis=1)
    for offset in range(-3, 4):
        turn = hue_turn + offset
        operation = order[rows, turn.clip(0, 3)]
        change = np.where((turn >= 0) & (turn <= 3), changes[rows, operation], 0)
        if offset == 0:
            crops = _turn_hue(crops, _each(change, crops))
            continue
        # Each of the others moves a crop away from something: black, its mean grey, or its grey.
        by_mean, by_grey = (_each(change * (operation == which), crops) for which in (CONTRAST, SATURATION))
        greys = grey(crops)
        away_from = by_mean * greys.mean(dim=(2, 3), keepdim=True) + by_grey * greys
        crops = torch.addcmul(-away_from, crops, _each(1 + change, crops)).clamp_(0, 1)
    return crops


def _turn_hue(crops: Tensor, turns: Tensor) -> Tensor:
    red, green, blue = crops.split(1, dim=1)
    value = crops.amax(dim=1, keepdim=True)
    chroma = value - crops.amin(dim=1, keepdim=True)
    sextant = torch.where(value == green, 2 * chroma + blue - red, 4 * chroma + red - green)
    hue = torch.where(value == red, green - blue, sextant) / chroma.clamp(min=1e-8) + 6 * turns
    k = torch.cat([hue + 5, hue + 3, hue + 1], dim=1)
    k = k - 6 * (k / 6).floor()
    return value - chroma * torch.minimum(k, 4 - k).clamp_(0, 1)


def blur(crops: Tensor, sigma: Tensor) -> Tensor:
    """A 3x3 Gaussian, with `sigma` [n, 1, 1, 1]."""
    if not len(crops):
        return crops
    side = (-0.5 / sigma.square()).exp()
    padded = pad(crops, (1, 1, 1, 1), mode="reflect")
    across = padded[..., 1:-1] + side * (padded[..., :-2] + padded[..., 2:])
    return (across[:, :, 1:-1] + side * (across[:, :, :-2] + across[:, :, 2:])) / (1 + 2 * side).square()


def _each(values: np.ndarray, like: Tensor) -> Tensor:
    return upload(values.astype(np.float32).reshape(-1, 1, 1, 1), like.device)
