"""Cutting training tasks from episodes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from torch import Tensor

from envmap.config import TaskConfig
from envmap.core.tasks import Task
from envmap.grid.buffer import sample_distinct
from envmap.grid.cells import kinds_of
from envmap.grid.episodes import Episode, Walk
from envmap.grid.inputs import Inputs, patches_of


class Way(NamedTuple):
    """One episode's share of a task."""

    support: Walk
    cuts: np.ndarray  # [stages]: how many of its views have been seen after each stage
    query: Walk
    asked: np.ndarray  # [queries]: the numbers of the query views


def sample_task(
    episodes: Sequence[Episode], config: TaskConfig, inputs: Inputs, drop_repeats: bool, rng: np.random.Generator
) -> tuple[Task, Tensor]:
    """A task, and the true kinds [ways, stages, cells] after each stage of each support walk.

    `drop_repeats` changes no random draw, so every learner meets the same tasks.
    """
    chosen = sample_distinct(episodes, config.ways, rng)
    swapped = int(config.swapped * len(chosen))
    ways = [_cut(episode, number < swapped, config, rng) for number, episode in enumerate(chosen)]

    kept = [_kept(way.support, way.cuts[-1], drop_repeats) for way in ways]
    stage = np.concatenate([way.cuts.searchsorted(views, side="right") for way, views in zip(ways, kept, strict=True)])
    walks = [(way.support.views[views], way.support.poses[views]) for way, views in zip(ways, kept, strict=True)]
    queries = inputs.views(
        patches_of(np.concatenate([way.query.views[way.asked] for way in ways])),
        np.concatenate([way.query.poses[way.asked] for way in ways]),
    )
    labels = np.repeat(np.arange(len(ways)), config.queries_per_way)
    task = Task(inputs.support(walks, stage, config.stages), queries, inputs.tensor(labels))

    grids = kinds_of(np.array([[way.support.grid_at(cut - 1) for cut in way.cuts.tolist()] for way in ways]))
    return task, inputs.tensor(grids.reshape(len(ways), config.stages, -1).astype(np.int64))


def unvisited(query: Walk, support: Walk, support_views: int | None = None) -> np.ndarray:
    """The numbers of `query`'s views at poses outside the first `support_views` of `support`."""
    visited = np.zeros(support.layout.grid[..., 0].size * 4, bool)
    visited[support.pose_numbers[:support_views]] = True
    return np.flatnonzero(~visited[query.pose_numbers])


def _cut(episode: Episode, swapped: bool, config: TaskConfig, rng: np.random.Generator) -> Way:
    support = episode.query if swapped else episode.support
    length = min(len(support.poses), config.longest_support)
    share, narrow, spread, *prefixes = rng.random(2 + config.stages)
    if swapped:
        length = int(share * length) + 1
    # The power favours short prefixes, where the map changes fastest, and includes the empty one.
    cuts = np.array([*sorted(int(prefix**1.5 * length + 0.8) for prefix in prefixes), length]).clip(max=length)

    candidates = unvisited(episode.query, support, length)
    if not len(candidates):
        candidates = np.arange(len(episode.query.poses))
    if narrow < config.narrowed:
        candidates = candidates[: int(spread * len(candidates)) + 1]
    return Way(support, cuts, episode.query, candidates[rng.integers(len(candidates), size=config.queries_per_way)])


def _kept(walk: Walk, length: int, drop_repeats: bool) -> np.ndarray:
    return walk.first_visits[: walk.first_visits.searchsorted(length)] if drop_repeats else np.arange(length)
