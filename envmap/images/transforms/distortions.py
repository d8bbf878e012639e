"""Distorting whole images in training, so that a net trained from nothing cannot learn them by heart."""

from dataclasses import replace

import numpy as np
from torch.nn.functional import affine_grid, grid_sample, interpolate

from envmap.core.devices import upload
from envmap.core.tasks import Task, Views
from envmap.images.config import PracticeConfig
from envmap.images.transforms.resizing import WHOLE_IMAGE_SIDE, as_floats

WARP_KNOTS = 5  # a side
QUARTER_TURN = np.array([[0, -1], [1, 0]])


def distorted(task: Task, turn: bool, config: PracticeConfig, rng: np.random.Generator) -> Task:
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
