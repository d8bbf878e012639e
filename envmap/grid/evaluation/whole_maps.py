"""Scoring whole maps: whether they are exact, whether they could be true, and whether they have a way to the goal."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import product

import numpy as np

from envmap.core.seeding import rng_for
from envmap.grid.data.walks import Walk
from envmap.grid.evaluation.methods import WHOLE_WALK, Method, runs_of
from envmap.grid.mapping.whole_maps import WholeMaps
from envmap.grid.tasks.eval_tasks import EvalTask
from envmap.grid.world.cells import to_kinds
from envmap.reports.metrics import Scores

SUFFIXES = {WHOLE_WALK: "", 1: "_1_view", 5: "_5_views"}  # of the metrics, by horizon
CELLS_PER_TASK = 1210  # a whole map takes many passes, so a task of larger grids has fewer of its walks scored
EARLY_SHARE = 0.2  # of those, for the early horizons, at which it takes the most


Verdicts = dict[str, tuple[np.ndarray, np.ndarray]]
"""For each metric, bool [walks] twice: whether the walk's map passes, and whether it counts."""
Judge = Callable[[WholeMaps, np.ndarray, Sequence[Walk]], Verdicts]
"""Its second argument is the true kinds [walks, x, y]."""


def score_whole_maps(method: Method, tasks: Sequence[EvalTask], judge: Judge) -> Scores:
    """Arrays with a row per task. There are none if the method draws no whole maps."""
    rng = rng_for("whole maps", tasks[0].walks[0].layout.seed)
    rows = defaultdict(list)
    for (horizon, suffix), (size, alike) in product(
        SUFFIXES.items(), runs_of(tasks, lambda task: task.walks[0].layout.size)
    ):
        cells = CELLS_PER_TASK * (1 if horizon == WHOLE_WALK else EARLY_SHARE)
        chosen = [task.walks[: max(1, round(cells / np.prod(size)))] for task in alike]
        walks = [walk.stopped_after(horizon - 1) for some in chosen for walk in some]
        maps = method.whole_maps(walks, rng)
        if maps is None:
            break
        truth = to_kinds(np.stack([walk.grid_at(len(walk.actions)) for walk in walks]))
        task_of_walk = np.repeat(np.arange(len(alike)), list(map(len, chosen)))
        for name, (passed, counted) in judge(maps, truth, walks).items():
            passes, counts = (np.bincount(task_of_walk, weights) for weights in (passed & counted, counted))
            rows[name + suffix].append(passes / np.where(counts, counts, np.nan))
    return Scores({name: np.concatenate(parts) for name, parts in rows.items()})
