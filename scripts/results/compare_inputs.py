"""The env steps that PPO needs to reach a rate of success, by what its policy is given.

    python3 scripts/run.py python scripts/results/compare_inputs.py [--tasks crossing,noisy,...] [--seeds 5]

`recurrent` is sb3-contrib's RecurrentPPO on the `view` input. All arms have the optimal agent's recipe and their pose.
Success is on validation layouts, within 100 steps, with sampled actions. A run that falls short counts as its budget.
MemoryS7 has only four layouts, one for each cue and answer, so it is scored on the three that it is trained on.
"""

import argparse
import json
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from stable_baselines3 import PPO

from envmap.agents.ppo.training import BetweenRollouts, ppo_settings
from envmap.agents.ppo.vec_env import RoleVecEnv
from envmap.agents.sb3 import model_agent
from envmap.config import DEFAULT_ENV, AgentConfig, Split, override
from envmap.core.seeding import rng_for
from envmap.grid.mapping.loading import open_runner
from envmap.grid.world.layouts import Layout
from envmap.grid.world.splits import draw_layouts
from envmap.reports.metrics import estimate_mean
from envmap.worlds.registry import resolve_world


class Task(NamedTuple):
    env: str
    mapper: str
    window: int
    target: float
    budget: int  # env steps
    envs: int = AgentConfig.envs
    scored_on: Split = "valid"


TASKS = {
    "crossing": Task(DEFAULT_ENV, "crossing", 5, 0.9, 300_000),
    "noisy": Task(DEFAULT_ENV, "crossing-noisy", 5, 0.9, 400_000),
    "four-rooms": Task("MiniGrid-FourRooms-v0", "four-rooms", 9, 0.6, 400_000),
    "memory": Task("MiniGrid-MemoryS7-v0", "minigrid", 9, 0.9, 120_000, envs=32, scored_on="train"),
}
TRAINING_LAYOUTS = 2048
VALIDATION_LAYOUTS = 200
LONGEST_WALK = 100
ROLLOUTS_PER_CHECK = 3


@cache
def layouts(env: str, split: Split, count: int) -> list[Layout]:
    return draw_layouts(resolve_world(env), split, count, rng_for(split, "inputs"))


def success(model: Any, task: Task) -> float:
    scored = layouts(task.env, task.scored_on, VALIDATION_LAYOUTS)
    walks = model_agent("policy", model).walk(resolve_world(task.env), scored, rng_for("validation"), LONGEST_WALK)
    return float(np.mean([walk.rewards[-1] > 0 for walk in walks]))


def untrained(task: Task, arm: str, seed: int) -> Any:
    config = AgentConfig(seed=seed, window=task.window, envs=task.envs, handles_objects=task.mapper == "minigrid")
    config = override(config, input="view" if arm == "recurrent" else arm)
    bank = list(layouts(task.env, "train", TRAINING_LAYOUTS))
    envs = RoleVecEnv(resolve_world(task.env), bank, config, open_runner(task.mapper))
    settings = ppo_settings(config)
    if arm != "recurrent":
        return PPO("MlpPolicy", envs, device="cpu", **settings)
    from sb3_contrib import RecurrentPPO

    settings["policy_kwargs"]["lstm_hidden_size"] = config.hidden
    return RecurrentPPO("MlpLstmPolicy", envs, device="cpu", **settings)


def run(task: Task, arm: str, seed: int) -> dict[str, Any]:
    model = untrained(task, arm, seed)

    def check() -> None:
        step = model.num_timesteps
        is_due = step % (ROLLOUTS_PER_CHECK * model.n_envs * model.n_steps) == 0
        is_near = np.mean(model.ep_success_buffer or [0]) >= task.target - 0.05  # a check costs more than a rollout
        if step >= task.budget or (is_due and is_near and success(model, task) >= task.target):
            raise StopIteration

    with suppress(StopIteration):
        model.learn(AgentConfig.steps, BetweenRollouts(check))  # the rate decays over the recipe's steps in every arm
    return {"steps": min(model.num_timesteps, task.budget), "success": success(model, task)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tasks", default=",".join(TASKS))
    parser.add_argument("--arms", default="view,view+belief,recurrent")
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    torch.set_num_threads(1)
    for name in options.tasks.split(","):
        for arm in options.arms.split(","):
            runs = [run(TASKS[name], arm, seed) for seed in range(options.seeds)]
            means = {key: estimate_mean([each[key] for each in runs], "seeds") for key in runs[0]}
            print(json.dumps({"task": name, "arm": arm, "runs": runs} | means), flush=True)
