"""Evaluation tasks, called trials here to tell them from the tensors that a learner is given."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from envmap.errors import require
from envmap.grid.episodes import Episode, Walk
from envmap.grid.layouts import Layout
from envmap.grid.sampling import unvisited

# A split with fewer layouts than ways gives as many as this many draws per way can find.
DRAWS_PER_WAY = 8


@dataclass(frozen=True)
class Trial:
    """A support walk in each of several distinct layouts, and views to assign to them."""

    walks: list[Walk]
    views: np.ndarray  # [queries, side, side, 3]
    poses: np.ndarray  # [queries, 3]
    labels: np.ndarray  # [queries]


def distinct_layouts(layouts: Iterator[Layout], ways: int) -> list[Layout]:
    found: dict[str, Layout] = {}
    for layout in islice(layouts, DRAWS_PER_WAY * ways):
        found.setdefault(layout.id, layout)
        if len(found) == ways:
            break
    return list(found.values())


def trial_of(episodes: Sequence[Episode], queries: int, rng: np.random.Generator) -> Trial:
    """Queries are drawn evenly over all steps of the query walks whose pose is not in their own support."""
    steps = [(way, view) for way, e in enumerate(episodes) for view in unvisited(e.query, e.support).tolist()]
    require(steps, "The query agent went nowhere that the support agent had not. Choose another --query agent.")
    drawn = [steps[n] for n in np.sort(rng.choice(len(steps), queries, replace=len(steps) < queries))]
    return Trial(
        walks=[episode.support for episode in episodes],
        views=np.stack([episodes[way].query.views[view] for way, view in drawn]),
        poses=np.stack([episodes[way].query.poses[view] for way, view in drawn]),
        labels=np.array([way for way, _ in drawn]),
    )
