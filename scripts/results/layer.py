"""The two examples of `MapMemory`, beside `nn.GRU`. Each memory gets the best of three rates, chosen on another seed.

    python3 scripts/run.py python -m scripts.results.layer

It draws assets/layer.png, and keeps the runs that have finished.
"""

import json
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from envmap import storage
from envmap.reports.metrics import estimate_mean
from envmap.reports.plots import Plot, Series, write_plots
from examples import memory_ppo, world_model

OUT = Path("runs/results/layer")
RATES = (1e-3, 3e-3, 1e-2)
TUNING_SEED = 9
SEEDS = range(3)
NAMES = {"map": "MapMemory", "gru": "nn.GRU"}
STEPS = {"world_model": 1000, "memory_ppo": 100_000}
TEST_FORESTS = range(100, 300)


def run(example: str, memory: str, seed: int, rate: float) -> dict[str, Any]:
    path = OUT / f"{example}-{memory}-{seed}-{rate}.json"
    if not path.exists():
        model, curve = {"world_model": world_model, "memory_ppo": memory_ppo}[example].train(
            memory, STEPS[example], seed, rate
        )
        is_ppo = example == "memory_ppo"
        score = curve[-1] if is_ppo else world_model.error_long_after(model, *world_model.walk_forests(TEST_FORESTS))
        storage.write_json(path, {"curve": curve, "score": score, "weights": sum(map(torch.numel, model.parameters()))})
    return json.loads(path.read_text())


def compare(example: str, sign: int) -> dict[str, Series]:
    series = {}
    for memory, name in NAMES.items():
        tried = partial(run, example, memory)
        rate = max(RATES, key=lambda rate: sign * tried(TUNING_SEED, rate)["curve"][-1])
        runs = [tried(seed, rate) for seed in SEEDS]
        score = estimate_mean([each["score"] for each in runs], "seeds")
        print(
            json.dumps(
                {"example": example, "memory": name, "rate": rate, "weights": runs[0]["weights"], "score": score}
            ),
            flush=True,
        )
        series[name] = Series(np.arange(1, 11) * STEPS[example] // 10, 100 * np.array([each["curve"] for each in runs]))
    return series


if __name__ == "__main__":
    torch.set_num_threads(1)
    plots = [
        Plot("training steps", "world model: cells wrong, 50 steps later (%)", compare("world_model", -1)),
        Plot("env steps", "PPO: cells found (%)", compare("memory_ppo", 1)),
    ]
    write_plots(Path("assets/layer.png"), plots, list(NAMES.values()), [])
