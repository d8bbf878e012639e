"""Agents on MiniGrid's hard tasks, scored on test layouts in stock MiniGrid, through `envmap.load_agent`.

    python3 scripts/run.py python scripts/results/hard_tasks.py recipe|predicted|expert [--seeds 5] [--tasks ID,...]

`recipe` trains with no flag but the env. `predicted` adds routes through a mapper's predicted cells, and gives the
difference in return. `expert` scores the shipped agent, and writes its scores.json. Finished runs are kept.
"""

import argparse
import json
import sys
import time
from functools import cache
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import torch

import envmap
from envmap import storage
from envmap.agents.registry import shipped_agents
from envmap.bundled import shipped
from envmap.config import EXPERT
from envmap.core.seeding import rng_for
from envmap.grid.world.splits import draw_layouts
from envmap.reports.metrics import estimate_mean
from envmap.worlds.registry import resolve_world

OUT = Path("runs/results/hard-tasks")
TASKS = [
    "MultiRoom-N6-v0",
    "FourRooms-v0",
    "KeyCorridorS6R3-v0",
    "BlockedUnlockPickup-v0",
    "ObstructedMaze-2Dlhb-v1",
    "ObstructedMaze-Full-v1",
]
MAPPERS = {"FourRooms-v0": "four-rooms", "MultiRoom-N4-S5-v1": "multi-room"}
EXPERT_TASKS = [
    *TASKS,
    "DoorKey-8x8-v0",
    "DoorKey-16x16-v0",
    "SimpleCrossingS11N5-v0",
    "LavaCrossingS11N5-v0",
    "Unlock-v0",
    "UnlockPickup-v0",
]
EPISODES = 200


@cache
def held_out_seeds(task: str) -> list[int]:
    layouts = draw_layouts(resolve_world(f"MiniGrid-{task}"), "test", EPISODES, rng_for("hard tasks"))
    return [layout.seed for layout in layouts]


def play(agent: str | Path, task: str, is_given_the_env: bool = False) -> np.ndarray:
    """The return of each episode."""
    env = gym.make(f"MiniGrid-{task}")
    policy = envmap.load_agent(agent, env if is_given_the_env else None)
    returns = []
    for seed in held_out_seeds(task):
        observation, _ = env.reset(seed=seed)
        policy.reset()
        is_over = False
        while not is_over:
            observation, reward, terminated, truncated, _ = env.step(policy(observation))
            is_over = terminated or truncated
        returns.append(float(reward))
    return np.array(returns)


def train_and_play(task: str, seed: int, **options: Any) -> dict[str, float]:
    folder = OUT / task / f"{options.get('input', 'routes')}-{seed}"
    scores = folder.with_suffix(".json")
    if not scores.exists():
        began = time.process_time()
        steps = envmap.train_agent(f"MiniGrid-{task}", folder, seed=seed, force=True, **options)["steps"]
        cost = {"steps": steps, "seconds": time.process_time() - began}
        returns = play(folder, task, is_given_the_env="mapper" in options)
        storage.write_json(scores, cost | {"success": np.mean(returns > 0), "return": returns.mean()})
    return json.loads(scores.read_text())


def report_recipe(task: str, seeds: range) -> dict[str, Any]:
    runs = [train_and_play(task, seed) for seed in seeds]
    means = {name: estimate_mean([run[name] for run in runs], "seeds") for name in runs[0]}
    oracle = play("shortest-path", task, is_given_the_env=True)
    return means | {"lowest_success": min(run["success"] for run in runs), "oracle": estimate_mean(oracle, "episodes")}


def report_predicted(task: str, seeds: range) -> dict[str, Any]:
    seen = np.array([train_and_play(task, seed)["return"] for seed in seeds])
    options = {"input": "predicted-routes", "mapper": MAPPERS[task]}
    predicted = np.array([train_and_play(task, seed, **options)["return"] for seed in seeds])
    returns = {"seen": seen, "predicted": predicted, "gain": predicted - seen}
    return {name: estimate_mean(values, "seeds") for name, values in returns.items()}


def score_expert() -> dict[str, Any]:
    manifest = shipped_agents()[EXPERT]
    trained_in = [world.env_id.removeprefix("MiniGrid-") for world in (manifest.world, *manifest.more_worlds)]
    scores = {}
    for task in EXPERT_TASKS:
        returns = play(EXPERT, task)
        means = {"success": estimate_mean(returns > 0, "episodes"), "return": estimate_mean(returns, "episodes")}
        scores[f"MiniGrid-{task}"] = {"trained_in": task in trained_in} | means
    return scores


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("study", choices=["recipe", "predicted", "expert"])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--tasks")
    chosen = parser.parse_args()
    torch.set_num_threads(1)
    if chosen.study == "expert":
        storage.write_json(shipped("agent")[EXPERT] / "scores.json", score_expert())
        sys.exit()
    report, tasks = (report_recipe, TASKS) if chosen.study == "recipe" else (report_predicted, list(MAPPERS))
    for name in chosen.tasks.split(",") if chosen.tasks else tasks:
        print(json.dumps({"task": name} | report(name, range(chosen.seeds))), flush=True)
