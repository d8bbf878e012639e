"""The part of an episode that one training task takes. A walk may be long, and its map large."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from envmap.config import TaskConfig
from envmap.errors import require
from envmap.grid.data.walks import Walk, WalkPair, jump_along

FROM_THE_START = 0.5  # the share of excerpts that begin where their walk does
Excerpt = Callable[[WalkPair, bool, TaskConfig, np.random.Generator], WalkPair]
"""The second argument says whether the episode's query walk will be the support."""


def take_stretch(episode: WalkPair, is_swapped: bool, config: TaskConfig, rng: np.random.Generator) -> WalkPair:
    """The excerpt of a lone walk. The query is a stretch of it, perhaps cropped, and the support part of that."""
    walk = episode.support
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
    support = stretch.take(np.sort(rng.choice(end, config.longest_support, replace=False)))
    return WalkPair(support, support if is_swapped else stretch.stopped_after(end - 1))


def _crop(walk: Walk, corner: np.ndarray, box: np.ndarray) -> Walk:
    """The walk within a box that holds all its poses."""
    if tuple(box) == walk.layout.size:
        return walk
    walk = walk.moved(-corner)
    is_inside = ((walk.changes[:, 1:3] >= 0) & (walk.changes[:, 1:3] < box)).all(axis=1)
    grid = walk.layout.grid[*map(slice, corner, corner + box)]
    return replace(walk, layout=replace(walk.layout, grid=grid), changes=walk.changes[is_inside])


def crop_episode(episode: WalkPair, is_swapped: bool, config: TaskConfig, rng: np.random.Generator) -> WalkPair:
    """The excerpt of walks whose readings are simulated: all of both, or with `crop` a square of the support."""
    if not config.crop:
        return episode
    walk = crop_walk(episode.support, config.crop, rng)
    return WalkPair(walk, walk)


def crop_walk(walk: Walk, side: int, rng: np.random.Generator) -> Walk:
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
    return jump_along(replace(walk.layout, grid=np.ascontiguousarray(grid)), poses, walk.views.shape[1])
