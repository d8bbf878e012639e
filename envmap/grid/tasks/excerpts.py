"""The part of a `World`'s walk that one training task takes. Such a walk may be long, and its map large."""

from dataclasses import replace

import numpy as np

from envmap.config import TaskConfig
from envmap.grid.data.walks import Walk, WalkPair

FROM_THE_START = 0.5  # the share of excerpts that begin where their walk does


def take_excerpt(walk: Walk, config: TaskConfig, rng: np.random.Generator) -> WalkPair:
    """As the query, a stretch of the walk, perhaps cropped. As the support, as many of its views as one may have."""
    count = len(walk.poses)
    first = 0 if rng.random() < FROM_THE_START else int(rng.integers(max(count - config.stretch, count // 2) + 1))
    views = np.arange(min(first, count - 1), min(first + config.stretch, count))
    box = np.minimum(walk.layout.size, config.crop or walk.layout.size)
    corner = (walk.poses[rng.choice(views), :2] - rng.integers(box // 4, box - box // 4)).clip(
        0, walk.layout.size - box
    )
    places = walk.poses[views, :2] - corner
    stretch = _crop(walk.take(views[((places >= 0) & (places < box)).all(axis=1)]), corner, box)
    if len(stretch.poses) <= config.longest_support:
        return WalkPair(stretch, stretch)
    # Long stretches are rarer than short ones, whose views lie close together.
    end = round(config.longest_support * (len(stretch.poses) / config.longest_support) ** rng.random() ** 0.5)
    return WalkPair(
        stretch.take(np.sort(rng.choice(end, config.longest_support, replace=False))), stretch.stopped_after(end - 1)
    )


def _crop(walk: Walk, corner: np.ndarray, box: np.ndarray) -> Walk:
    """All its poses lie in the box."""
    if tuple(box) == walk.layout.size:
        return walk
    changes = walk.changes - np.pad(corner, (1, 3)).astype(np.int32)
    shift = np.append(corner, 0)
    return replace(
        walk,
        layout=replace(walk.layout, grid=walk.layout.grid[*map(slice, corner, corner + box)]),
        poses=(walk.poses - shift).astype(np.int16),
        changes=changes[((changes[:, 1:3] >= 0) & (changes[:, 1:3] < box)).all(axis=1)],
        free_poses=None if walk.free_poses is None else (walk.free_poses - shift).astype(np.float32),
    )
