"""Training an agent with stable-baselines3's PPO."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn

from envmap.agents.ppo.agent import first_layer, keeping_learnt
from envmap.agents.ppo.filming import Filming
from envmap.agents.ppo.vec_env import RoleVecEnv
from envmap.config import AgentConfig
from envmap.core.devices import cpu_threads
from envmap.core.seeding import borrowed_generators
from envmap.errors import EnvmapError
from envmap.progress import progress, say
from envmap.training.checkpoints import Checkpointer, Position, board

IN_WORDS = {"task_return": "the env's return", "intrinsic_return": "bonus", "success": "success"}
NEVER_LEARNT = 0.2  # a rate of success in the latest episodes


class _QuickUpdates:
    """Lets the update's matrix products round as bfloat16 may, which opens faster kernels to torch."""

    def train(self) -> None:
        before = torch.get_float32_matmul_precision()
        torch.set_float32_matmul_precision("medium")
        try:
            super().train()  # type: ignore[misc]
        finally:
            torch.set_float32_matmul_precision(before)


class QuickPPO(_QuickUpdates, PPO):
    pass


class QuickMaskablePPO(_QuickUpdates, MaskablePPO):
    pass


class FirstLayer(BaseFeaturesExtractor):
    """The layer that the actor and the critic share, under `layer_norm`."""

    def __init__(self, space: Any, config: AgentConfig) -> None:
        super().__init__(space, config.hidden)
        self.layers = nn.Sequential(*first_layer(config, space.shape[0]))

    def forward(self, observations: torch.Tensor) -> torch.Tensor:
        return self.layers(observations)


def train_ppo(env: RoleVecEnv, config: AgentConfig, folder: Path, device: torch.device) -> Position:
    """Train from the folder's checkpoint, if it has one, and leave the actor's weights there."""
    with borrowed_generators(accelerators=True), cpu_threads(1):
        model = _new_model(env, config, device)
        policy = keeping_learnt(model.policy, env.shown)
        checkpoints = Checkpointer(folder, policy, policy.optimizer)
        position = checkpoints.position
        rollout = config.envs * config.rollout_steps
        each = -(-config.steps // rollout) * rollout
        with checkpoints.guarding():
            for attempt in range(min(position.step // each, config.attempts - 1), config.attempts):
                _learn(model, config, checkpoints, first_step=attempt * each)
                if attempt + 1 == config.attempts or _returns(model).get("success", 1) >= NEVER_LEARNT:
                    break
                say(f"Attempt {attempt + 1} of {config.attempts} has not learnt the task, so another begins.")
                fresh = _new_model(env, replace(config, seed=(config.seed + (attempt + 1) * 2**20) % 2**32), device)
                policy.load_state_dict(fresh.policy.state_dict(), strict=False)
                policy.optimizer.state.clear()
            shared = policy.features_extractor.layers if config.layer_norm else ()
            actor = nn.Sequential(*shared, *policy.mlp_extractor.policy_net, policy.action_net)
            checkpoints.finish(keeping_learnt(actor, env.shown))
    return position


def _new_model(env: RoleVecEnv, config: AgentConfig, device: torch.device) -> Any:
    model = (QuickMaskablePPO if config.masks else QuickPPO)("MlpPolicy", env, device=device, **ppo_settings(config))
    model.set_logger(Logger(None, []))
    return model


def _learn(model: Any, config: AgentConfig, checkpoints: Checkpointer, first_step: int) -> None:
    """The rest of the attempt that began at the run's `first_step`."""
    position = checkpoints.position
    model.num_timesteps = position.step - first_step
    with (
        board(checkpoints.folder, position.step) as log,
        progress(f"{config.role} agent", config.steps, model.num_timesteps) as report,
    ):

        def between_rollouts() -> None:
            position.step = first_step + model.num_timesteps
            model.env.progress = model.num_timesteps / config.steps
            returns = _returns(model)
            checkpoints.offer()
            log({f"rollout/{name}": mean for name, mean in returns.items()}, position.step)
            log(model.logger.name_to_value, position.step)  # the last update's losses
            report(model.num_timesteps, ", ".join(f"{IN_WORDS[name]} {mean:.2f}" for name, mean in returns.items()))

        try:
            remaining = config.steps - model.num_timesteps
            filming = Filming(model.env, lambda film: log({"episode": film}, first_step + model.num_timesteps))
            model.learn(remaining, [BetweenRollouts(between_rollouts), filming], reset_num_timesteps=False)
        except ValueError as error:  # torch refuses logits that are not finite
            if not isinstance(error, EnvmapError):
                checkpoints.check_finite()
            raise
    position.step = first_step + model.num_timesteps


def ppo_settings(config: AgentConfig) -> dict[str, Any]:
    """The keywords of SB3's `PPO`. The rate falls to zero by the last step."""
    policy: dict[str, Any] = {"net_arch": [config.hidden] * 2, "optimizer_kwargs": {"eps": 1e-5, "fused": True}}
    if config.layer_norm:
        policy |= {"features_extractor_class": FirstLayer, "features_extractor_kwargs": {"config": config}}
        policy["net_arch"] = [config.hidden]
    return {
        "learning_rate": lambda remaining: config.learning_rate * min(max(remaining, 0.0) / config.decay_share, 1.0),
        "gae_lambda": config.gae_lambda,
        "n_steps": config.rollout_steps,
        "batch_size": config.batch_size,
        "n_epochs": config.epochs,
        "gamma": config.gamma,
        "ent_coef": config.entropy_bonus,
        "policy_kwargs": policy,
        "seed": config.seed,
    }


def _returns(model: PPO) -> dict[str, float]:
    """The mean returns of the latest episodes: the task's and the bonus's apart, and any success rate."""
    episodes = list(model.ep_info_buffer or ())
    columns = {
        "task_return": [episode["r"] for episode in episodes],
        "intrinsic_return": [episode["intrinsic_return"] for episode in episodes],
        "success": list(model.ep_success_buffer or ()),
    }
    return {name: float(np.mean(values)) for name, values in columns.items() if values}


class BetweenRollouts(BaseCallback):
    """Calls `call` before each rollout, when the last update is whole."""

    def __init__(self, call: Callable[[], None]) -> None:
        super().__init__()
        self.call = call

    def _on_rollout_start(self) -> None:
        self.call()

    def _on_step(self) -> bool:
        return True
