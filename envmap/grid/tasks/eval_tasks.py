"""The tasks that methods are scored on, as walks and views and not yet as tensors."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice

import numpy as np

from envmap.core.seeding import rng_for
from envmap.grid.data.trodden import find_trodden
from envmap.grid.data.walk_readings import sense_walks
from envmap.grid.data.walks import Walk, WalkPair
from envmap.grid.sensors.base import Sensor
from envmap.grid.tasks.sampling import unvisited
from envmap.grid.world.cells import CODES, UNSEEN
from envmap.grid.world.layouts import Layout

PROBES_PER_WAY = 10


@dataclass(frozen=True)
class EvalTask:
    """A support walk in each of several distinct layouts, and views to assign to them."""

    walks: list[Walk]
    queries: list[Walk]  # of the views to assign
    labels: np.ndarray  # [those views]: the layout of each
    is_walked_again: bool = False  # for a task of one layout: whether its queries are of a second walk

    @staticmethod
    def joined(tasks: Sequence["EvalTask"]) -> "EvalTask":
        """One task from several of one layout each, on a grid that holds them all."""
        size = np.max([walk.layout.size for task in tasks for walk in (*task.walks, *task.queries)], axis=0)
        labels = np.repeat(np.arange(len(tasks)), [len(task.labels) for task in tasks])
        walks = [task.walks[0].padded(size) for task in tasks]
        return EvalTask(walks, [query.padded(size) for task in tasks for query in task.queries], labels)

    @property
    def poses(self) -> np.ndarray:
        """[queries, 3]."""
        return np.concatenate([walk.sensor_poses for walk in self.queries])

    def walked(self, share: float, passes: int) -> "EvalTask":
        """The task with every support walk stopped after this share of its steps, and taken so many times over."""
        walks = [walk.stopped_after(int(share * len(walk.actions))).repeated(passes) for walk in self.walks]
        return replace(self, walks=walks)

    def sense_queries(self, sensor: Sensor) -> np.ndarray:
        """The reading [queries, ...] at each. They are the same at every call."""
        return sense_walks(sensor, self.queries, rng_for("query readings", *(walk.layout.seed for walk in self.walks)))


def layout_groups(layouts: Iterator[Layout], ways: int) -> Iterator[list[Layout]]:
    """Endless groups of `ways` distinct layouts, or of as many as there are."""
    sample = list(islice(layouts, PROBES_PER_WAY * ways))
    ways = min(ways, len({layout.id for layout in sample}))
    group: dict[str, Layout] = {}
    for layout in chain(sample, layouts):
        group.setdefault(layout.id, layout)
        if len(group) == ways:
            yield list(group.values())
            group = {}


def draw_eval_task(episodes: Sequence[WalkPair], queries: int, rng: np.random.Generator) -> EvalTask:
    """Queries are drawn evenly over all steps of the query walks whose pose is not in their own support."""
    steps = [(way, view) for way, e in enumerate(episodes) for view in unvisited(e.query, e.support).tolist()]
    # In a tiny world both walks may have been everywhere.
    steps = steps or [(way, view) for way, e in enumerate(episodes) for view in range(len(e.query.poses))]
    labels, views = np.array(steps)[np.sort(rng.choice(len(steps), queries, replace=len(steps) < queries))].T
    asked = [episodes[way].query.take(views[labels == way]) for way in np.unique(labels)]
    return EvalTask([_leave_a_future(episode.support) for episode in episodes], asked, labels.copy())


def _leave_a_future(walk: Walk) -> Walk:
    """Without a true layout, a map is drawn halfway, and scored on what the walk saw in all.

    Pictures tell no classes, so their map is scored on the cells that the walk went on to try.
    """
    if walk.layout.is_whole:
        return walk
    half = walk.stopped_after(len(walk.actions) // 2)
    if np.asarray(walk.readings[:1]).ndim < 4:
        return half
    tried = find_trodden(half.sensor_poses, half.actions, walk.layout.size) != UNSEEN
    return replace(half, layout=replace(walk.layout, grid=np.where(tried[..., None], CODES[UNSEEN], walk.layout.grid)))
