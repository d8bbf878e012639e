"""Bringing images to the side and range that a network reads."""

import torch
from torch import Tensor
from torch.nn.functional import interpolate

WHOLE_IMAGE_SIDE = 32  # what the small conv net reads


def as_floats(images: Tensor, side: int) -> Tensor:
    """In [0, 1], at this side."""
    if images.dtype == torch.uint8 and images.is_cpu and images.shape[3] > side:  # bytes shrink several times faster
        images = interpolate(images, (side, side), mode="bilinear", antialias=True)
    images = images / 255 if images.dtype == torch.uint8 else images
    shrinks = images.shape[3] > side
    return images if images.shape[3] == side else interpolate(images, (side, side), mode="bilinear", antialias=shrinks)
