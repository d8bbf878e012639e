"""How far the share of walls among 256 samples is from `probability("wall")`, over the unseen cells of test mazes.

python3 scripts/run.py python scripts/results/sample_means.py
"""

import numpy as np
import torch
from minigrid.core.constants import OBJECT_TO_IDX

import envmap
from envmap.agents.registry import open_agent
from envmap.config import DEFAULT_ENV
from envmap.core.seeding import rng_for
from envmap.grid.data.walks import Walk
from envmap.grid.world.splits import draw_layouts
from envmap.reports.metrics import estimate_mean
from envmap.worlds.registry import resolve_world

MAZES = 20
SAMPLES = 256
STEPS = {"1 view": 0, "5 views": 4, "the walk": 1000}


def gap(mapper: envmap.Mapper, walk: Walk) -> float:
    belief = mapper.prior()
    for view, pose in zip(walk.views, walk.poses, strict=True):
        belief = mapper.update(belief, view, pose)
    estimate = mapper.decode(belief)
    walls = mapper.sample(belief, SAMPLES)[..., 0] == OBJECT_TO_IDX["wall"]
    return np.abs(walls.mean(axis=0) - estimate.probability("wall"))[~estimate.seen].mean()


if __name__ == "__main__":
    torch.set_num_threads(1)
    crossing = envmap.load("crossing")
    world = resolve_world(DEFAULT_ENV)
    rng = rng_for("sample means")
    walks = open_agent("crossing-optimal").walk(world, draw_layouts(world, "test", MAZES, rng), rng)
    for name, steps in STEPS.items():
        metric = estimate_mean([gap(crossing, walk.stopped_after(steps)) for walk in walks], "mazes")
        print(f"after {name}: {metric['mean']:.3f} ± {metric['ci95']:.3f}")
