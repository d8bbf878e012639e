"""Agents that are told no rules, beside PPO and RecurrentPPO on the window, and two scripted ones.

    python3 scripts/run.py python scripts/results/world_agents.py [--tasks NAME,...] [--methods NAME,...] [--seeds 3]

All that learn have the recipe, bonus and budget of `envmap agent train`. Scores are on test episodes, under the env's
own rewards and limit of steps. It prints a line for each run, and keeps those that have finished. MiniHack needs its
extra.
"""

import argparse
import json
import time
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import torch
from sb3_contrib import RecurrentPPO

import envmap
from envmap import storage
from envmap.agents.ppo.training import BetweenRollouts, ppo_settings
from envmap.agents.ppo.vec_env import RoleVecEnv
from envmap.agents.registry import open_agent
from envmap.core.seeding import rng_for
from envmap.grid.mapping.loading import open_runner
from envmap.grid.rl.agents import Agent
from envmap.grid.world.splits import draw_layouts
from envmap.workflows.common.settings import Choices
from envmap.workflows.common.training import RunOptions
from envmap.workflows.maps.agents import AGENT_SETTINGS, plan_agent, score_agent, train_planned_agent
from envmap.worlds.registry import resolve_world

OUT = Path("runs/results/world-agents")
PLAIN = "examples.plain_minigrid:PlainMiniGrid"
TASKS: dict[str, tuple[str, dict[str, str], int]] = {
    "maze": ("minihack-MazeWalk-45x19", {}, 150_000),
    "corridor": ("minihack-Corridor-R5", {}, 200_000),
    "key-room": ("minihack-KeyRoom-S15", {}, 150_000),
    "multi-room": (PLAIN, {"name": "MultiRoom-N6"}, 150_000),
    "door-key": (PLAIN, {"name": "DoorKey-16x16"}, 75_000),
    "rays": ("examples.ray_maze:RayGoal", {}, 50_000),
}
INPUTS = {"routes": "routes", "predicted": "predicted-routes", "window": "view", "recurrent": "view"}
SCRIPTED = ("frontier", "frontier-to-goal")
EPISODES = 200
CONTROL_EPISODES = 50  # theirs mostly last to the limit


@cache
def load(task: str) -> Any:
    return resolve_world(*TASKS[task][:2])


def mapper_for(task: str) -> Path | None:
    if not load(task).agents_need_mapper:
        return None
    return Path(envmap.train(TASKS[task][0], OUT / f"{task}-mapper", settler_steps=0, resume=True)["out"])


def make_agent(task: str, method: str, seed: int) -> Agent:
    world = load(task)
    mapper = mapper_for(task) if INPUTS.get(method) != "view" else None
    if method in SCRIPTED:
        return world.agents[method].with_mapper(open_runner(mapper)) if mapper else world.agents[method]
    run = RunOptions(OUT / task / f"{method}-{seed}", torch.device("cpu"), resume=True)
    options = {"steps": TASKS[task][2], "seed": seed, "input": INPUTS[method], "mapper": mapper}
    plan, runner = plan_agent(Choices.gather(AGENT_SETTINGS, [], options), [world], run)
    if method != "recurrent":
        train_planned_agent(plan, runner, run)
        return open_agent(run.out)
    config = replace(plan.config, masks=False)
    envs = RoleVecEnv(world, draw_layouts(world, "train", config.layouts, rng_for(seed, "bank")), config)
    settings = ppo_settings(config)
    settings["policy_kwargs"] |= {"lstm_hidden_size": config.hidden, "shared_lstm": True, "enable_critic_lstm": False}
    model = RecurrentPPO("MlpLstmPolicy", envs, device="cpu", **settings)
    model.learn(config.steps, BetweenRollouts(lambda: setattr(envs, "progress", model.num_timesteps / config.steps)))
    envs.close()
    return open_agent(model)


def measure(task: str, method: str, seed: int) -> dict[str, Any]:
    path = OUT / task / f"{method}-{seed}.json"
    if not path.exists():
        began = time.process_time()
        agent = make_agent(task, method, seed)
        seconds = round(time.process_time() - began)
        is_a_control = method in SCRIPTED or INPUTS[method] == "view"
        scores = score_agent(agent, load(task), CONTROL_EPISODES if is_a_control else EPISODES, "test", 0)
        kept = {name: scores[name] for name in ("split", "success", "steps_walked")}
        storage.write_json(path, {"task": task, "method": method, "seed": seed, "seconds": seconds} | kept)
    return json.loads(path.read_text())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tasks", default=",".join(TASKS))
    parser.add_argument("--methods", default=",".join(["routes", "window", "recurrent", *SCRIPTED]))
    parser.add_argument("--seeds", type=int, default=3)
    chosen = parser.parse_args()
    torch.set_num_threads(1)
    for name in chosen.tasks.split(","):
        for each in chosen.methods.split(","):
            for number in range(1 if each in SCRIPTED else chosen.seeds):
                print(json.dumps(measure(name, each, number)), flush=True)
