"""Training an agent with stable-baselines3's PPO."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger, TensorBoardOutputFormat
from torch import nn

from envmap.agents.vec_env import RoleVecEnv
from envmap.config import AgentConfig
from envmap.core.devices import cpu_threads
from envmap.core.seeding import borrowed_generators
from envmap.progress import progress
from envmap.training.checkpoints import Checkpointer, Position
from envmap.training.weights import save_weights

ROLLOUTS_PER_LOG = 10


def train_ppo(env: RoleVecEnv, config: AgentConfig, folder: Path, device: torch.device) -> Position:
    """Train from the folder's checkpoint, if it has one, and leave the actor's weights there."""
    with borrowed_generators(accelerators=True), cpu_threads(1):
        model = PPO("MlpPolicy", env, device=device, **ppo_settings(config))
        with Checkpointer(folder, model.policy, model.policy.optimizer) as checkpoints:
            position = checkpoints.restore()
            model.num_timesteps = position.step
            model.set_logger(Logger(None, [TensorBoardOutputFormat(str(folder / "tensorboard"))]))
            try:
                with progress(f"{config.role} agent", config.steps, position.step) as report:

                    def between_rollouts() -> None:
                        position.step = model.num_timesteps
                        checkpoints.offer(position)
                        report(position.step, _log_returns(model))

                    remaining = config.steps - position.step
                    model.learn(
                        remaining, BetweenRollouts(between_rollouts), ROLLOUTS_PER_LOG, reset_num_timesteps=False
                    )
            finally:
                model.logger.close()
            position.step = model.num_timesteps
            checkpoints.stamp(position)
    save_weights(nn.Sequential(*model.policy.mlp_extractor.policy_net, model.policy.action_net), folder)
    return position


def ppo_settings(config: AgentConfig) -> dict[str, Any]:
    return {
        "learning_rate": lambda remaining: config.learning_rate * max(remaining, 0.0),
        "n_steps": config.rollout_steps,
        "batch_size": config.batch_size,
        "n_epochs": config.epochs,
        "gamma": config.gamma,
        "ent_coef": config.entropy_bonus,
        "policy_kwargs": {"net_arch": [config.hidden] * 2, "optimizer_kwargs": {"eps": 1e-5, "fused": True}},
        "seed": config.seed,
    }


def _log_returns(model: PPO) -> str:
    """The task's and the bonus's, apart. Returns a note for the progress bar."""
    if not model.ep_info_buffer:
        return ""
    task, intrinsic = np.mean([(episode["r"], episode["intrinsic_return"]) for episode in model.ep_info_buffer], axis=0)
    model.logger.record("rollout/task_return", task)
    model.logger.record("rollout/intrinsic_return", intrinsic)
    return f"return {task:.2f}, bonus {intrinsic:.2f}"


class BetweenRollouts(BaseCallback):
    def __init__(self, between_rollouts: Callable[[], None]) -> None:
        super().__init__()
        self.between_rollouts = between_rollouts

    def _on_rollout_start(self) -> None:
        self.between_rollouts()

    def _on_step(self) -> bool:
        return True
