"""Crossing as plain arrays, with and without its layouts, beside the `crossing` mapper on the same test walks.

    python3 scripts/run.py python scripts/results/arrays.py

Nothing tells the mappers that this is MiniGrid, and they train with no flags. Finished work in runs/results is kept.
"""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import envmap
from envmap.agents.pairs import AgentPair
from envmap.config import DEFAULT_ENV, CollectionConfig, EvalConfig
from envmap.core.seeding import rng_for
from envmap.grid.data.recordings import EpisodeParser
from envmap.grid.data.walks import Walk
from envmap.grid.evaluation.learners import LearnedMethod
from envmap.grid.evaluation.scoring import score
from envmap.grid.mapping.loading import open_network
from envmap.grid.model.network import MapNetwork
from envmap.grid.tasks.eval_tasks import EvalTask
from envmap.grid.world.splits import draw_layouts
from envmap.worlds.registry import resolve_world

OUT = Path("runs/results/arrays")
HIDDEN = -1
CLASS_OF_TYPE = np.array([HIDDEN, 0, 1, HIDDEN, HIDDEN, HIDDEN, HIDDEN, HIDDEN, 2])  # by MiniGrid's number
DESCRIPTION: dict[str, Any] = {
    "classes": ("floor", "wall", "goal"),
    "sensor": envmap.WindowSensor(7, agent=(3, 6), turns=True, hidden=HIDDEN),
    "size": (11, 11),
}
TRAINING_LAYOUTS = 4000
METRICS = ("unseen_accuracy", "calibration_error")


def to_arrays(walk: Walk, with_layout: bool) -> dict[str, Any]:
    layout = {"layout": CLASS_OF_TYPE[walk.layout.grid[..., 0]]} if with_layout else {}
    return {"readings": CLASS_OF_TYPE[walk.views[..., 0]], "poses": walk.poses} | layout


def as_recorded(task: EvalTask, network: MapNetwork) -> EvalTask:
    """`eval --data` would score each walk alone. This pools a task's ten, as `crossing`'s figure does."""
    assert network.manifest.world.described
    parser = EpisodeParser(replace(network.manifest.world.described, has_layouts=True))
    walks, queries = ([parser.parse(to_arrays(walk, True), 0) for walk in own] for own in (task.walks, task.queries))
    return EvalTask(walks, queries, task.labels)


if __name__ == "__main__":
    agents = AgentPair.named(resolve_world(DEFAULT_ENV))
    rng = rng_for("arrays")
    layouts = draw_layouts(agents.world, "train", TRAINING_LAYOUTS, rng)
    pairs = agents.wandering(CollectionConfig.wander).episodes(layouts, rng, limit=100)
    training = [walk for pair in pairs for walk in (pair.support, pair.query)]
    tasks = list(agents.eval_tasks(EvalConfig(), "test"))
    results = {"crossing": score(LearnedMethod(open_network("crossing", "cpu")), tasks).metrics()}
    for name, with_layouts in {"with layouts": True, "without": False}.items():
        data = OUT / f"episodes {name}"
        if not data.exists():
            envmap.write_episodes(data, (to_arrays(walk, with_layouts) for walk in training), **DESCRIPTION)
        envmap.train(out=OUT / name, data=data, device="cpu", resume=True)
        network = open_network(OUT / name, "cpu")
        results[name] = score(LearnedMethod(network), [as_recorded(task, network) for task in tasks]).metrics()
    print(json.dumps({name: {key: result[key] for key in METRICS} for name, result in results.items()}))
