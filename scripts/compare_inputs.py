"""The env steps that PPO needs to reach 95% success, by what its policy is given.

    python3 scripts/run.py python scripts/compare_inputs.py [--mapper crossing] [--arms belief,memory,view,recurrent]

The world is the mapper's. `recurrent` is sb3-contrib's RecurrentPPO on the `view` input, and needs the `bench` extra.
All arms have the optimal agent's recipe. Walks are on validation layouts, with sampled actions. `arrives` is success
within the env's step limit, and `quickly` within twice the fewest actions. `last` has both rates at the run's end.
"""

import argparse
import json
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
import torch
from stable_baselines3 import PPO

import envmap
from envmap.agents.ppo.inputs import PolicyInputs
from envmap.agents.ppo.training import BetweenRollouts, ppo_settings
from envmap.agents.ppo.vec_env import RoleVecEnv
from envmap.config import AgentConfig, Split, override
from envmap.core.seeding import borrowed_generators, rng_for
from envmap.grid.data.walks import record_walks
from envmap.grid.mapping.mapper import network_of
from envmap.grid.world.layouts import Bank, Layout, draw_layouts
from envmap.grid.world.paths import actions_to_goal
from envmap.grid.world.simulator import start_batch
from envmap.grid.world.worlds import World

TARGET = 0.95
VALIDATION_LAYOUTS = 200
ROLLOUTS_PER_CHECK = 2
WORTH_CHECKING = 0.85  # a check costs more than its rollouts while walks fail, so training must first do this well


@cache
def layouts(env: str, split: Split, count: int) -> list[Layout]:
    return draw_layouts(World.named(env), split, count, rng_for(split, "inputs"))


def success(model: Any, world: World, config: AgentConfig, mapper: envmap.Mapper | None) -> dict[str, float]:
    valid = layouts(world.env_id, "valid", VALIDATION_LAYOUTS)
    state = None
    envs = np.arange(len(valid))
    bank = Bank.of(valid)
    batch = start_batch(world, bank)
    policy_inputs = PolicyInputs(config, batch, mapper)

    def act(views: np.ndarray, poses: np.ndarray) -> np.ndarray:
        nonlocal state
        actions, state = model.predict(policy_inputs.observe(envs)[0], state)
        return actions

    with borrowed_generators():
        walks = record_walks(batch, valid, act)
    fewest = actions_to_goal(bank.grids)[envs, *bank.starts.T]
    arrived, steps = np.array([(walk.rewards[-1] > 0, len(walk.actions)) for walk in walks]).T
    return {"arrives": arrived.mean(), "quickly": (arrived & (steps <= 2 * fewest)).mean()}


def run(own: envmap.Mapper, arm: str, seed: int, window: int, budget: int) -> dict[str, Any]:
    world = network_of(own).manifest.world
    mapper = own if arm == "belief" else None
    config = override(AgentConfig(seed=seed, window=window), input="view" if arm == "recurrent" else arm)
    bank = Bank.of(layouts(world.env_id, "train", config.layouts))
    envs = RoleVecEnv(world, bank, config, mapper)
    settings = ppo_settings(config)
    if arm == "recurrent":
        from sb3_contrib import RecurrentPPO

        settings["policy_kwargs"]["lstm_hidden_size"] = config.hidden
        model = RecurrentPPO("MlpLstmPolicy", envs, device="cpu", **settings)
    else:
        model = PPO("MlpPolicy", envs, device="cpu", **settings)
    reached: dict[str, int] = {}

    def check() -> None:
        step = model.num_timesteps
        trained = np.mean(model.ep_success_buffer or [0])
        if step % (ROLLOUTS_PER_CHECK * config.envs * config.rollout_steps) == 0 and trained >= WORTH_CHECKING:
            for name, share in success(model, world, config, mapper).items():
                if share >= TARGET:
                    reached.setdefault(name, step)
        if step >= budget or "quickly" in reached:
            raise StopIteration

    with suppress(StopIteration):
        model.learn(config.steps, BetweenRollouts(check))  # the rate decays over the recipe's steps in every arm
    last = success(model, world, config, mapper)
    return {"arm": arm, "window": window, "seed": seed} | {name: reached.get(name) for name in last} | {"last": last}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--mapper", default="crossing")
    parser.add_argument("--arms", default="belief,memory,view,recurrent")
    parser.add_argument("--seeds", default="0,1,2")
    parser.add_argument("--budget", type=int, default=500_000, help="env steps after which a run gives up")
    parser.add_argument("--window", type=int, default=AgentConfig.window, help="of belief and memory")
    options = parser.parse_args()
    torch.set_num_threads(1)
    own = envmap.load(options.mapper, "cpu")
    for arm in options.arms.split(","):
        for seed in options.seeds.split(","):
            print(json.dumps(run(own, arm, int(seed), options.window, options.budget)), flush=True)
