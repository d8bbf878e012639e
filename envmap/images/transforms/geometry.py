"""Resizing images, and distorting whole ones so that a net trained from nothing cannot learn them by heart."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import affine_grid, grid_sample, interpolate

from envmap.core.devices import upload
from envmap.core.tasks import Task, Views
from envmap.images.config import PracticeConfig

WHOLE_IMAGE_SIDE = 32  # what the small conv net reads
WARP_KNOTS = 5  # a side
QUARTER_TURN = np.array([[0, -1], [1, 0]])


def as_floats(images: Tensor, side: int) -> Tensor:
    """In [0, 1], at this side."""
    if images.dtype == torch.uint8 and images.is_cpu and images.shape[3] > side:  # bytes shrink several times faster
        images = interpolate(images, (side, side), mode="bilinear", antialias=True)
    images = images / 255 if images.dtype == torch.uint8 else images
    shrinks = images.shape[3] > side
    return images if images.shape[3] == side else interpolate(images, (side, side), mode="bilinear", antialias=shrinks)


def distort(task: Task, turn: bool, config: PracticeConfig, rng: np.random.Generator) -> Task:
    """Each image is shifted, sheared and warped on its own. All are perhaps mirrored and, with `turn`, turned alike.

    A turned alphabet is a new alphabet. Turning its characters separately would make them easier to tell apart.
    """
    shared = np.linalg.matrix_power(QUARTER_TURN, int(rng.integers(4)) * turn) * (rng.choice((-1, 1)), 1)

    def moved(views: Views) -> Views:
        images = as_floats(views.patches, WHOLE_IMAGE_SIDE)
        maps = shared @ (np.eye(2, 3) + rng.uniform(-config.shear, config.shear, (len(views), 2, 3)))
        grid = affine_grid(upload(maps.astype(np.float32), images.device), list(images.shape), align_corners=False)
        if config.warp:
            knots = rng.normal(0, config.warp, (len(views), 2, WARP_KNOTS, WARP_KNOTS)).astype(np.float32)
            shifts = interpolate(upload(knots, images.device), grid.shape[1:3], mode="bilinear", align_corners=True)
            grid = grid + shifts.permute(0, 2, 3, 1)
        edge = 1 - 1 / WHOLE_IMAGE_SIDE  # as padding by the border, which Apple's GPUs lack in older torch
        return replace(views, patches=grid_sample(images, grid.clamp(-edge, edge), align_corners=False))

    return Task(replace(task.support, views=moved(task.support.views)), moved(task.queries), task.labels)
