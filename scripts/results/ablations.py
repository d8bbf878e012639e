"""What earns the gain on hard tasks: the recipe with one part out at a time, and RecurrentPPO on the view.

    python3 scripts/run.py python scripts/results/ablations.py [--seeds 3]

Success is on validation layouts, with sampled actions and no idle cuts. It writes assets/ablations.png.
Finished curves in runs/results are kept.
"""

import argparse
import json
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sb3_contrib import MaskablePPO, RecurrentPPO
from stable_baselines3 import PPO

from envmap import storage
from envmap.agents.ppo.training import BetweenRollouts, ppo_settings
from envmap.agents.ppo.vec_env import RoleVecEnv
from envmap.config import AgentConfig, Split
from envmap.core.seeding import rng_for
from envmap.grid.adapter import WorldAdapter
from envmap.grid.world.layouts import Layout
from envmap.grid.world.splits import draw_layouts
from envmap.reports.metrics import estimate_mean
from envmap.reports.plots import Plot, Series, write_plots
from envmap.worlds.registry import resolve_world

OUT = Path("runs/results/ablations")
LOCKED_DOORS = {"KeyCorridorS6R3-v0": 1, "ObstructedMaze-2Dlhb-v1": 2}
RECURRENT = "RecurrentPPO: view, count bonus"
COUNT = {"bonus": "count", "bonus_weight": 0.005}
ARMS: dict[str, dict[str, Any]] = {
    "the whole recipe": {},
    "a map window for the routes": {"shows_routes": False, "window": 11},
    "a count bonus for discovery": COUNT,
    "no masks": {"masks": False},
    "no idle cuts": {"idle_steps": None},
    RECURRENT: COUNT | {"input": "view", "masks": False, "idle_steps": None},
}
POINTS = 8
VALIDATION_WALKS = 64
LONGEST_WALK = 400


@cache
def bank(world: WorldAdapter, split: Split, count: int) -> list[Layout]:
    return list(draw_layouts(world, split, count, rng_for(split, "ablations")))


def success(model: Any, world: WorldAdapter, config: AgentConfig) -> float:
    """Of each env's first episode."""
    envs = RoleVecEnv(world, bank(world, "valid", 256), replace(config, envs=VALIDATION_WALKS, idle_steps=None))
    observations: Any = envs.reset()
    state = None
    outcomes: dict[int, bool] = {}
    for _ in range(LONGEST_WALK):
        masks = {"action_masks": envs.action_masks()} if config.masks else {}
        actions, state = model.predict(observations, state, **masks)
        observations, _, done, infos = envs.step(actions)
        outcomes = {n: infos[n]["is_success"] for n in np.flatnonzero(done).tolist()} | outcomes
    return sum(outcomes.values()) / VALIDATION_WALKS


def learning_curve(task: str, arm: str, seed: int) -> list[float]:
    """Success after each of `POINTS` even parts of the task's budget."""
    world = resolve_world(f"MiniGrid-{task}")
    config = replace(AgentConfig.for_routes(LOCKED_DOORS[task]), seed=seed, handles_objects=True, **ARMS[arm])
    envs = RoleVecEnv(world, bank(world, "train", config.layouts), config)
    settings = ppo_settings(config)
    if arm == RECURRENT:
        settings["policy_kwargs"] |= {
            "lstm_hidden_size": config.hidden,
            "shared_lstm": True,
            "enable_critic_lstm": False,
        }
        model: Any = RecurrentPPO("MlpLstmPolicy", envs, device="cpu", **settings)
    else:
        model = (MaskablePPO if config.masks else PPO)("MlpPolicy", envs, device="cpu", **settings)
    curve: list[float] = []

    def validate() -> None:
        if model.num_timesteps >= (len(curve) + 1) * config.steps / POINTS:
            curve.append(success(model, world, config))

    model.learn(config.steps, BetweenRollouts(validate))
    validate()
    return curve


def kept_curve(task: str, arm: str, seed: int) -> list[float]:
    file = OUT / f"{task}-{list(ARMS).index(arm)}-{seed}.json"
    if not file.exists():
        storage.write_json(file, {"success": learning_curve(task, arm, seed)})
    return json.loads(file.read_text())["success"]


def plot_task(task: str, seeds: range) -> Plot:
    thousands = np.linspace(0, AgentConfig.for_routes(LOCKED_DOORS[task]).steps / 1000, POINTS + 1)[1:]
    series = {}
    for arm in ARMS:
        curves = np.array([kept_curve(task, arm, seed) for seed in seeds])
        series[arm] = Series(thousands, curves)
        last = {"last": curves[:, -1].tolist(), "mean_over_training": estimate_mean(curves.mean(axis=1), "seeds")}
        print(json.dumps({"task": task, "arm": arm} | last), flush=True)
    return Plot(f"thousands of steps in {task}", "success", series, y_limits=(-0.02, 1.02))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", type=int, default=3)
    torch.set_num_threads(1)
    plots = [plot_task(task, range(parser.parse_args().seeds)) for task in LOCKED_DOORS]
    write_plots(Path("assets/ablations.png"), plots, list(ARMS), [])
