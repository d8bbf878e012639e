"""Drawing episodes: which images, under which labels. No pixel is touched here."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from envmap.images.config import (
    CROP,
    FEWEST_WAYS,
    IMAGES_PER_CLASS,
    MOST_CLASSES,
    QUERY_CROPS,
    SUPPORT_CROPS,
    EpisodeConfig,
    PracticeConfig,
)
from envmap.images.data.pictures import Pool

# Meta-Dataset's constants (Triantafillou et al., ICLR 2020, section 3.2).
MOST_WAYS = 50
MOST_QUERIES = 10
MOST_SUPPORT = 500
MOST_PER_CLASS = 100


@dataclass(frozen=True)
class ImageEpisode:
    """Views, support first and way by way. A view is an image, or the crop of one at a corner."""

    names: list[str]  # [ways]: the class of each
    images: np.ndarray  # [views]
    labels: np.ndarray  # [views]
    support: int  # how many of the views
    corners: np.ndarray | None = None  # [views, 2]: top and left


def sample_episode(pool: Pool, config: EpisodeConfig, rng: np.random.Generator) -> ImageEpisode:
    """The pool must have passed `check_pool`."""
    return _partial(pool, config, rng) if config.partial else _standard(pool, config, rng)


def _standard(pool: Pool, config: EpisodeConfig, rng: np.random.Generator) -> ImageEpisode:
    groups = [group for group in pool.groups_for(config) if len(group) >= (config.ways or FEWEST_WAYS)]
    group = groups[rng.integers(len(groups))]
    most = min(MOST_WAYS, len(group))
    ways = config.ways or (most if pool.nodes else int(rng.integers(FEWEST_WAYS, most, endpoint=True)))
    names = [group[n] for n in rng.choice(len(group), ways, replace=False)]
    sizes = np.array([len(pool.classes[name]) for name in names])
    if config.shots:
        queries = min(MOST_QUERIES, sizes.min() - config.shots)
        shots = np.full(ways, config.shots)
    else:
        queries = min(MOST_QUERIES, sizes.min() // 2)
        shots = varying_shots(sizes, queries, rng.random(), rng.uniform(math.log(0.5), math.log(2), ways))
    return _drawn(pool, names, shots, queries, rng)


def practice_episode(pool: Pool, config: PracticeConfig, rng: np.random.Generator) -> ImageEpisode:
    """Many ways with few pictures each. They are taken group by group, since alike classes are the hard ones."""
    names: list[str] = []
    for group in (pool.groups[n] for n in rng.permutation(len(pool.groups))):
        names += [group[n] for n in rng.permutation(len(group))]
        if len(names) >= (config.practice_ways or 0):
            break
    names = list(dict.fromkeys(names))[: config.practice_ways]
    sizes = np.array([len(pool.classes[name]) for name in names])
    queries = min(config.practice_queries, sizes.min() // 2)
    return _drawn(pool, names, np.minimum(config.practice_shots, sizes - queries), queries, rng)


def _drawn(pool: Pool, names: list[str], shots: np.ndarray, queries: int, rng: np.random.Generator) -> ImageEpisode:
    ways = len(names)
    drawn = [_some(pool.classes[name], queries + k, rng) for name, k in zip(names, shots, strict=True)]
    images = np.concatenate([*(members[queries:] for members in drawn), *(members[:queries] for members in drawn)])
    labels = np.concatenate([np.arange(ways).repeat(shots), np.arange(ways).repeat(queries)])
    return ImageEpisode(names, images, labels, int(shots.sum()))


def _some(images: Sequence[int], count: int, rng: np.random.Generator) -> np.ndarray:
    return np.array([images[number] for number in rng.choice(len(images), count, replace=False)])


def varying_shots(sizes: np.ndarray, queries: int, share: float, log_weights: np.ndarray) -> np.ndarray:
    """Meta-Dataset's equations 1 to 3: one `share` in [0, 1) sets a budget, which noisy class sizes divide."""
    left = sizes - queries
    budget = min(MOST_SUPPORT, (np.floor(share * np.minimum(MOST_PER_CLASS, left)) + 1).sum())
    weights = sizes * np.exp(log_weights)
    return np.minimum(np.floor(weights / weights.sum() * max(0, budget - len(sizes))).astype(int) + 1, left)


def _partial(pool: Pool, config: EpisodeConfig, rng: np.random.Generator) -> ImageEpisode:
    """The POEM paper's table 3: every image is its own label."""
    classes = list(pool.classes)
    count = rng.integers(1, min(MOST_CLASSES, len(classes)), endpoint=True)
    names = [classes[n] for n in rng.choice(len(classes), count, replace=False)]
    images = np.concatenate([_some(pool.classes[name], IMAGES_PER_CLASS, rng) for name in names])
    ways = len(images)
    crops = SUPPORT_CROPS + QUERY_CROPS
    if config.crops == "random":
        corners = rng.integers(config.side - CROP, size=(ways, crops, 2), endpoint=True)
    else:
        # The same cells in every image, or a query's place alone would rule out those that have a crop there.
        cells = rng.choice((config.side // CROP) ** 2, crops, replace=False)
        corners = np.tile(CROP * np.column_stack(np.divmod(cells, config.side // CROP)), (ways, 1, 1))
    labels = np.concatenate([np.arange(ways).repeat(SUPPORT_CROPS), np.arange(ways).repeat(QUERY_CROPS)])
    corners = np.concatenate([part.reshape(-1, 2) for part in np.split(corners, [SUPPORT_CROPS], axis=1)])
    each = [name for name in names for _ in range(IMAGES_PER_CLASS)]
    return ImageEpisode(each, images[labels], labels, ways * SUPPORT_CROPS, corners)
