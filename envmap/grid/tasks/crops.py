"""Cutting a square out of a walk in a large layout."""

from dataclasses import replace

import numpy as np

from envmap.errors import require
from envmap.grid.data.walks import Walk, jumps


def cropped(walk: Walk, side: int, rng: np.random.Generator) -> Walk:
    """A square around one of its poses, mirrored and turned at random, with the poses that lie in it."""
    require(not len(walk.changes), "Walks that change their world cannot be cropped. Set crop to none.")
    corner = walk.poses[rng.integers(len(walk.poses)), :2] - rng.integers(side, size=2)
    low = corner.clip(min=0)
    part = walk.layout.grid[low[0] : corner[0] + side, low[1] : corner[1] + side]
    before = low - corner
    grid = np.pad(part, [*zip(before, side - before - part.shape[:2], strict=True), (0, 0)])
    places = walk.poses[:, :2] - corner
    inside = ((places >= 0) & (places < side)).all(axis=1)
    for axis in np.flatnonzero(rng.random(2) < 0.5).tolist():
        grid = np.flip(grid, axis)
        places[:, axis] = side - 1 - places[:, axis]
    if rng.random() < 0.5:
        grid = grid.swapaxes(0, 1)
        places = places[:, ::-1]
    poses = np.column_stack([places, walk.poses[:, 2]])[inside]
    return jumps(replace(walk.layout, grid=np.ascontiguousarray(grid)), poses, walk.views.shape[1])
