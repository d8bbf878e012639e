"""The speed of training, and of starting."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest.mock import patch

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from envmap.agents.ppo.training import QuickPPO, ppo_settings
from envmap.agents.ppo.vec_env import RoleVecEnv
from envmap.config import DEFAULT_ENV, AgentConfig, CollectionConfig
from envmap.core.seeding import rng_for
from envmap.grid.tasks.buffer import EpisodeBuffer
from envmap.grid.tasks.sampling import sample_task
from envmap.grid.world.splits import layouts_at
from envmap.training.checkpoints import BOARD
from envmap.workflows.maps import training as map_training
from envmap.worlds.registry import resolve_world

from .steps import make_descent, make_training
from .timing import Figures, Job, in_turns, make_job, seconds

PAPERS_RECOGNITION = 0.811


def ppo() -> Figures:
    """Only the envs differ: the peer's view is padded to our input's length, and its update is ours."""
    world: Any = resolve_world(DEFAULT_ENV)
    config = AgentConfig()
    ours = RoleVecEnv(world, list(layouts_at(world, range(1024))), config)

    def padded(obs: Any) -> np.ndarray:
        inputs = np.zeros(ours.observation_space.shape or (), np.float32)
        inputs[: obs["image"].size] = obs["image"].ravel() / 10
        return inputs

    def stock() -> gym.Env:
        env = world.make()
        env.action_space = ours.action_space
        return gym.wrappers.TransformObservation(env, padded, ours.observation_space)

    def learning(envs: VecEnv) -> Job:
        settings: dict[str, Any] = ppo_settings(config) | {"learning_rate": config.learning_rate}
        model = QuickPPO("MlpPolicy", envs, device="cpu", **settings)
        return make_job(lambda: model.learn(steps, reset_num_timesteps=False), steps)

    steps = 2 * config.envs * config.rollout_steps

    def stepping() -> int:
        for actions in rng_for(0).integers(3, size=(steps // config.envs, config.envs)):
            ours.step(actions)
        return steps

    batched, dummy, env = in_turns(learning(ours), learning(DummyVecEnv([stock] * config.envs)), stepping, rounds=21)
    return {
        "steps_per_second": 1 / batched,
        "stock_steps_per_second": 1 / dummy,
        "times_stock": dummy / batched,
        "times_stock_if_envs_cost_nothing": dummy / (batched - env),
    }


def to_the_papers_score() -> Figures:
    """From starting `envmap train` with its defaults to the first validation that reaches it, for three seeds."""
    found = [_first_success(seed) for seed in range(3)]
    return {"seconds": [taken for taken, _ in found], "steps": [step for _, step in found]}


def _first_success(seed: int) -> tuple[float, int]:
    with tempfile.TemporaryDirectory() as out:
        started = time.time()
        board = Path(out, BOARD)
        command = [sys.executable, "-m", "envmap", "train", "--device", "cpu", "--seed", str(seed), "--out", out]
        with subprocess.Popen(command) as run:
            while run.poll() is None:
                time.sleep(1)
                events = EventAccumulator(str(board)).Reload() if board.is_dir() else None
                logged = (
                    events.Scalars(tag) if events and (tag := "valid/recognition") in events.Tags()["scalars"] else []
                )
                if good := [event for event in logged if event.value >= PAPERS_RECOGNITION]:
                    run.kill()
                    return good[0].wall_time - started, good[0].step
    raise RuntimeError("Training ended below the paper's score.")


def map_step() -> Figures:
    """Outside the network is cutting the task and making its tensors. Collection comes once in a round of steps."""
    descent = make_descent(make_training())
    per_round = CollectionConfig.steps_per_round
    spent = {"cutting": 0.0, "collecting": 0.0}

    def timed(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def with_clock(*arguments: Any) -> Any:
            started = time.perf_counter()
            result = function(*arguments)
            spent[name] += time.perf_counter() - started
            return result

        return with_clock

    def one_round(first: int) -> tuple[float, float, float]:
        spent.update(cutting=0, collecting=0)
        whole = seconds(lambda: [descent.take(step) for step in range(first, first + per_round)])
        return whole - spent["collecting"], spent["cutting"], spent["collecting"]

    with (
        patch.object(map_training, "sample_task", timed("cutting", sample_task)),
        patch.object(EpisodeBuffer, "at", timed("collecting", EpisodeBuffer.at)),
    ):
        rounds = [one_round(first) for first in range(0, 6 * per_round, per_round)]
    steps, cuts, collection = np.array(rounds[1:]).T
    return {
        "milliseconds": 1e3 * steps / per_round,
        "percent_outside": 100 * cuts / steps,
        "percent_outside_with_collection": 100 * (cuts + collection) / (steps + collection),
    }


def start() -> Figures:
    def running(*arguments: str) -> Job:
        return make_job(lambda: subprocess.run([sys.executable, *arguments], capture_output=True, check=True), 1)

    with tempfile.TemporaryDirectory() as out:
        jobs = running("-m", "envmap", "--help"), running("-m", "envmap", "demo", "--out", f"{out}/map.gif")
        helped, demo, imported = in_turns(*jobs, running("-c", "import torch"), rounds=5)
    return {"import_torch_seconds": imported, "help_share": helped / imported, "demo_times_import": demo / imported}


ROWS = [ppo, to_the_papers_score, map_step, start]
