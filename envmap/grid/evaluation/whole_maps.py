"""Scoring whole maps: whether they are exact, whether they could be true, and whether they have a way to the goal."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from envmap.core.seeding import rng_for
from envmap.grid.data.walks import Walk
from envmap.grid.evaluation.methods import WHOLE_WALK, Method
from envmap.grid.evaluation.references.bayes import all_layouts, is_crossing
from envmap.grid.mapping.whole_maps import WholeMaps
from envmap.grid.tasks.eval_tasks import EvalTask
from envmap.grid.world.cells import to_kinds
from envmap.grid.world.paths import leads_to_goal
from envmap.grid.world.worlds import WorldSpec
from envmap.reports.metrics import Scores

SUFFIXES = {WHOLE_WALK: "", 1: "_1_view", 5: "_5_views"}  # of the metrics, by horizon
CELLS_PER_TASK = 1210  # a whole map takes many passes, so a task of larger grids has fewer of its walks scored
EARLY_SHARE = 0.2  # of those, for the early horizons, at which it takes the most


def score_whole_maps(method: Method, tasks: Sequence[EvalTask], world: WorldSpec) -> Scores:
    """Arrays with a row per task. There are none if the method draws no whole maps."""
    rng = rng_for("whole maps", tasks[0].walks[0].layout.seed)
    arrays = {}
    for horizon, suffix in SUFFIXES.items():
        cells = CELLS_PER_TASK * (1 if horizon == WHOLE_WALK else EARLY_SHARE)
        chosen = [task.walks[: max(1, round(cells / np.prod(world.size)))] for task in tasks]
        walks = [walk.stopped_after(horizon - 1) for own in chosen for walk in own]
        maps = method.whole_maps(walks, rng)
        if maps is None:
            break
        task_of_walk = np.repeat(np.arange(len(tasks)), [len(own) for own in chosen])
        for name, (passed, counted) in _verdicts(maps, walks, world).items():
            passes, counts = (np.bincount(task_of_walk, weights) for weights in (passed & counted, counted))
            arrays[name + suffix] = passes / np.where(counts, counts, np.nan)
    return Scores(arrays)


def _verdicts(maps: WholeMaps, walks: Sequence[Walk], world: WorldSpec) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """For each metric, bool [walks] twice: whether the map passes, and whether it counts."""
    truth = to_kinds(np.stack([walk.grid_at(len(walk.actions)) for walk in walks]))
    starts = np.array([walk.layout.start for walk in walks])
    every = np.ones(len(walks), bool)
    has_a_route = leads_to_goal(truth, starts)
    verdicts = {
        "likeliest_exact": ((maps.likeliest == truth).all(axis=(1, 2)), every),
        "route_exists": (leads_to_goal(maps.likeliest, starts), has_a_route),
        "sample_route_exists": (leads_to_goal(maps.sample, starts), has_a_route),
    }
    if possible := _possible_mazes(world):
        for name, grids in maps._asdict().items():
            verdicts[f"{name}_possible"] = (np.array([grid.tobytes() in possible for grid in grids]), every)
    return verdicts


@cache
def _possible_mazes(world: WorldSpec) -> frozenset[bytes]:
    """None are known outside Crossing."""
    return frozenset(grid.tobytes() for grid in all_layouts(world)[0]) if is_crossing(world) else frozenset()
