"""Cutting training tasks from episodes, and giving walks to the core as its `Support`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from envmap.config import TaskConfig
from envmap.core.tasks import Support
from envmap.grid.data.trodden import FREE
from envmap.grid.data.walk_readings import WalkReadings, sense_walks
from envmap.grid.data.walks import Walk, WalkPair
from envmap.grid.model.inputs import Inputs
from envmap.grid.model.network import MapNetwork, MapTask
from envmap.grid.model.trials import find_distances
from envmap.grid.sensors.evidence import EvidenceRule
from envmap.grid.sensors.readings import Readings
from envmap.grid.tasks.buffer import sample_distinct
from envmap.grid.tasks.excerpts import Excerpt, crop_episode
from envmap.grid.tasks.scan_faults import read_with_faults
from envmap.grid.tasks.tracking import draw_steps, try_poses
from envmap.grid.tasks.unframing import unframe
from envmap.grid.world.cells import to_kinds


class Way(NamedTuple):
    """One episode's share of a task."""

    support: Walk
    cuts: np.ndarray  # [stages]: how many of its views have been seen after each stage
    query: Walk
    asked: np.ndarray  # [queries]: the numbers of the query views


def sample_task(
    episodes: Sequence[WalkPair],
    config: TaskConfig,
    network: MapNetwork,
    rng: np.random.Generator,
    excerpt: Excerpt = crop_episode,
) -> tuple[MapTask, Tensor]:
    """A task, and the true kinds [ways, stages, x, y] after each stage of each support walk.

    The network's sensor may change a random draw but its learner never does, so every learner meets the same tasks.
    """
    if config.tightest_limit is not None:  # recognition is learnt from short walks, and a map's last corners from long
        spread = (config.longest_support / config.tightest_limit) ** rng.random()
        config = replace(config, longest_support=round(config.tightest_limit * spread))
    chosen = sample_distinct(episodes, config.ways, rng)
    swapped = int(config.swapped * len(chosen))
    steps = draw_steps([episode.support for episode in chosen], network, rng) if network.odometer else None
    chosen = [excerpt(episode, number < swapped, config, rng) for number, episode in enumerate(chosen)]
    is_framed = not (config.unframed and network.needs_no_frame and rng.random() < config.unframed)
    chosen = chosen if is_framed else unframe(chosen, network, rng)
    ways = [_cut(episode, number < swapped, config, rng) for number, episode in enumerate(chosen)]
    if not network.sensor.exact:
        for number in range(int(config.repeated * len(ways))):
            ways[-1 - number] = _repeat(ways[-1 - number], int(rng.integers(config.most_passes)) + 1, rng)

    supports = [way.support for way in ways]
    cuts = np.array([way.cuts for way in ways])
    if network.sensor.exact and any(len(walk.changes) for walk in supports):
        cuts = rng.permuted(cuts, axis=1)[:, :1]  # evidence is taken out as well as added, so stages cannot add up
    inputs = network.inputs.sized(supports[0].layout.size)
    if config.scan_faults:
        seen = read_with_faults(network.sensor, supports, cuts[:, -1].tolist(), config.scan_faults, rng)
    else:
        seen = _read(network, supports, [slice(length) for length in cuts[:, -1]], rng)
    asked = _read(network, [way.query for way in ways], [way.asked for way in ways], rng)
    support = build_support(WalkReadings(seen, cuts[:, -1]), cuts, inputs, network.evidence_rule)
    labels = np.repeat(np.arange(len(ways)), config.queries_per_way)

    grids = [[walk.grid_at(cut - 1) for cut in stages] for walk, stages in zip(supports, cuts.tolist(), strict=True)]
    queries = [way.query.take(way.asked) for way in ways] if network.locator else []
    tried = try_poses(queries, support.stages, inputs, rng) if queries else None
    task = MapTask(support, inputs.views(replace(asked, actions=None)), inputs.tensor(labels), is_framed, tried, steps)
    if network.trials:
        by_stage = [
            find_distances(to_kinds(way.support.layout.grid) == FREE, way.support.poses[:cut, :2]).ravel()
            for way in ways
            for cut in way.cuts
        ]
        task = replace(task, distances=inputs.tensor(np.array(by_stage, np.int64)))
    return task, inputs.tensor(to_kinds(np.array(grids)).astype(np.int64))


def _read(network: MapNetwork, walks: list[Walk], numbers: list[Any], rng: np.random.Generator) -> Readings:
    poses = np.concatenate([walk.sensor_poses[steps] for walk, steps in zip(walks, numbers, strict=True)])
    actions = np.concatenate([walk.actions_before[steps] for walk, steps in zip(walks, numbers, strict=True)])
    return network.inputs.sensor.to_readings(sense_walks(network.sensor, walks, rng, numbers), poses, actions)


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


def _repeat(way: Way, passes: int, rng: np.random.Generator) -> Way:
    """Repeat views, so that the decoder meets cells that were read hundreds of times."""
    walk = way.support.stopped_after(way.cuts[-1] - 1).repeated(passes)
    earlier = np.sort(rng.integers(len(walk.views), size=len(way.cuts) - 1))
    return way._replace(support=walk, cuts=np.append(earlier, len(walk.views)))


def build_support(walks: WalkReadings, cuts: np.ndarray, inputs: Inputs, rule: EvidenceRule) -> Support:
    """`cuts` [walks, stages] says how many of each walk's views have been seen after each stage, the last being all.

    A cell's evidence from before its last change is left out of every stage, so give changing walks one stage.
    """
    item = walks.items
    stage = (walks.numbers[:, None] >= cuts[item]).sum(axis=1)

    evidence = rule.weigh(inputs.blank_record(len(cuts), inputs.size), item, walks.readings)
    kept = evidence.counts
    current = None if evidence.cells is None else evidence.cells[kept]
    revisits = ~evidence.whole[kept]
    return Support(
        views=inputs.views(walks.readings[kept], current),
        item=inputs.tensor(item[kept]),
        stage=inputs.tensor(stage[kept]),
        ways=len(cuts),
        stages=cuts.shape[1],
        revisits=inputs.tensor(revisits) if revisits.any() else None,
    )


def whole_support(walks: list[Walk], network: MapNetwork, rule: EvidenceRule | None = None) -> Support:
    """All of each walk, in one stage, by default under the network's own rule."""
    read = network.read_along(walks)
    inputs = network.inputs.sized(walks[0].layout.size)
    return build_support(read, read.lengths[:, None], inputs, rule or network.evidence_rule)
