"""Where might learned precision earn its keep? Wrong cells a map under hard readings, by learner, over seeds.

python3 scripts/run.py python scripts/results/hard_readings.py FOLDER...

Each FOLDER is the output of `envmap compare` with the sensor `noisy` or `camera`.
"""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch

from envmap.agents.pairs import AgentPair
from envmap.config import DEFAULT_ENV, EvalConfig
from envmap.grid.api.loading import Supplied, network_for
from envmap.grid.evaluation.learners import LearnedMethod
from envmap.grid.evaluation.methods import WHOLE_WALK, list_walks
from envmap.grid.evaluation.scoring import score
from envmap.grid.mapping.fusion import merge, update_in_place
from envmap.grid.mapping.knowledge import Knowledge
from envmap.grid.mapping.runner import Runner
from envmap.grid.tasks.eval_tasks import EvalTask
from envmap.grid.world.layouts import stack_grids
from envmap.learners.pooling import PoolingLearner
from envmap.reports.metrics import estimate_mean
from envmap.reports.tables import format_metric, text_table
from envmap.worlds.registry import resolve_world

TASKS = 40
LONG_TASKS = 10


def wrong_cells(run: Path, tasks: list[EvalTask], walked: float = 1, passes: int = 1, **sensor_args: float) -> float:
    """As `envmap eval` with these options."""
    method = LearnedMethod(network_for(run, "cpu", Supplied(sensor_args=sensor_args)))
    scores = score(method, [task.walked(walked, passes) for task in tasks], [WHOLE_WALK])
    return float(scores.rates()["wrong_cells"].mean())


def wrong_after_a_merge(run: Path, tasks: list[EvalTask]) -> float:
    """Two agents take the same walk, and all of the second one's readings are ruined.

    A learner that cannot merge reads the second walk after the first.
    """
    walks = list_walks(tasks)
    size = walks[0].layout.size
    good, bad = (network_for(run, "cpu", Supplied(sensor_args={"ruined": share})) for share in (0, 1))
    runner = Runner(good)
    merges = isinstance(good.learner, PoolingLearner)
    first = Knowledge.prior(good, len(walks), size)
    second = Knowledge.prior(good, len(walks), size) if merges else first
    for network, known in ((good, first), (bad, second)):
        for going, readings in network.read_along(walks).in_step(0, WHOLE_WALK):
            update_in_place(runner, known, going, readings)
    maps = runner.decode(merge(good, first, second) if merges else first, paste=False)
    return float((maps.kinds != stack_grids([walk.layout for walk in walks])).sum(axis=(1, 2)).mean())


TRIALS: dict[str, Callable[[Path, list[EvalTask]], float]] = {
    "the whole walk": wrong_cells,
    "a fifth of it": partial(wrong_cells, walked=0.2),
    "half the readings ruined": partial(wrong_cells, ruined=0.5),
    "merged with a ruined walk": wrong_after_a_merge,
    "20 passes": lambda run, tasks: wrong_cells(run, tasks[:LONG_TASKS], passes=20),
}


@torch.inference_mode()
def main(folders: list[str]) -> None:
    torch.set_num_threads(1)
    agents = AgentPair.named(resolve_world(DEFAULT_ENV))
    tasks = list(agents.eval_tasks(EvalConfig(TASKS), "test"))
    rows = []
    for learner in (each for folder in folders for each in sorted(Path(folder, "learners").iterdir())):
        runs = sorted(learner.glob("seed-*"))
        by_trial = (np.array([trial(run, tasks) for run in runs]) for trial in TRIALS.values())
        cells = [format_metric("wrong_cells", estimate_mean(values, "seeds")) for values in by_trial]
        rows.append([learner.parents[1].name, learner.name, len(runs), *cells])
    print(text_table(["comparison", "learner", "seeds", *TRIALS], rows))


if __name__ == "__main__":
    main(sys.argv[1:])
