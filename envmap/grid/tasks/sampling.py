"""Cutting training tasks from episodes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from torch import Tensor

from envmap.config import TaskConfig
from envmap.core.tasks import Task
from envmap.grid.data.buffer import sample_distinct
from envmap.grid.data.walks import Walk, WalkPair
from envmap.grid.model.inputs import Inputs
from envmap.grid.sensors.evidence import EvidenceRule
from envmap.grid.sensors.symbolic import patches_of
from envmap.grid.tasks.supports import support_of
from envmap.grid.world.cells import kinds_of


class Way(NamedTuple):
    """One episode's share of a task."""

    support: Walk
    cuts: np.ndarray  # [stages]: how many of its views have been seen after each stage
    query: Walk
    asked: np.ndarray  # [queries]: the numbers of the query views


def sample_task(
    episodes: Sequence[WalkPair], config: TaskConfig, inputs: Inputs, rule: EvidenceRule, rng: np.random.Generator
) -> tuple[Task, Tensor]:
    """A task, and the true kinds [ways, stages, x, y] after each stage of each support walk.

    `rule` changes no random draw, so every learner meets the same tasks.
    """
    chosen = sample_distinct(episodes, config.ways, rng)
    swapped = int(config.swapped * len(chosen))
    ways = [_cut(episode, number < swapped, config, rng) for number, episode in enumerate(chosen)]

    supports = [way.support for way in ways]
    cuts = np.array([way.cuts for way in ways])
    if any(len(walk.changes) for walk in supports):  # evidence is taken out as well as added, so stages cannot add up
        cuts = rng.permuted(cuts, axis=1)[:, :1]
    queries = inputs.sized(supports[0].layout.size).views(
        patches_of(np.concatenate([way.query.views[way.asked] for way in ways])),
        np.concatenate([way.query.poses[way.asked] for way in ways]),
    )
    labels = np.repeat(np.arange(len(ways)), config.queries_per_way)
    task = Task(support_of(supports, cuts, inputs, rule), queries, inputs.tensor(labels))

    grids = [[walk.grid_at(cut - 1) for cut in stages] for walk, stages in zip(supports, cuts.tolist(), strict=True)]
    return task, inputs.tensor(kinds_of(np.array(grids)).astype(np.int64))


def unvisited(query: Walk, support: Walk, support_views: int | None = None) -> np.ndarray:
    """The numbers of `query`'s views at poses outside the first `support_views` of `support`."""
    visited = np.zeros(support.layout.grid[..., 0].size * 4, bool)
    visited[support.pose_numbers[:support_views]] = True
    return np.flatnonzero(~visited[query.pose_numbers])


def _cut(episode: WalkPair, swapped: bool, config: TaskConfig, rng: np.random.Generator) -> Way:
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
