"""A batch of envs as a stable-baselines3 VecEnv, paying the POEM paper's two rewards."""

from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvStepReturn

from envmap.agents.base import keep_walking
from envmap.agents.memory import Memory, feature_count
from envmap.agents.trained import action_count
from envmap.config import AgentConfig
from envmap.grid.layouts import Bank
from envmap.grid.simulator import start_batch
from envmap.grid.worlds import World

GOAL_REWARD, STEP_REWARD = 1.0, -0.01


class MemoryVecEnv(VecEnv):
    """Observations are the agents' memories. An env that ends starts again on a random layout of the bank."""

    render_mode = None

    def __init__(self, world: World, bank: Bank, config: AgentConfig, rng: np.random.Generator) -> None:
        self.config, self.rng, self.explores = config, rng, config.role == "explorer"
        self.all = np.arange(config.envs)
        self.batch = start_batch(world, bank, np.zeros_like(self.all))
        self.memory = Memory(config.envs, world.size)
        self.returns = np.zeros(config.envs)
        features = spaces.Box(0, 1, (feature_count(config),), np.float32)
        super().__init__(config.envs, features, spaces.Discrete(action_count(config)))

    def reset(self) -> np.ndarray:
        return self._restart(self.all)

    def step_async(self, actions: np.ndarray) -> None:
        self.actions = keep_walking(actions, self.batch.views) if self.explores else actions

    def step_wait(self) -> VecEnvStepReturn:
        batch = self.batch
        outcome = batch.step(self.actions)
        visits = self.memory.observe(self.all, batch.views, batch.poses)
        observations = self.memory.features(self.all, batch.poses, self.config)
        rewards = 1 / visits if self.explores else self._goal_rewards(outcome.rewards > 0, outcome.terminated)
        self.returns += rewards

        done = outcome.terminated | outcome.truncated
        infos: list[dict[str, Any]] = [{} for _ in self.all]
        ended = np.flatnonzero(done)
        for n in ended:
            infos[n] = {
                "terminal_observation": observations[n].copy(),
                "TimeLimit.truncated": not outcome.terminated[n],
                "episode": {"r": self.returns[n], "l": batch.steps[n]},
            }
        if len(ended):
            observations[ended] = self._restart(ended)
        return observations, (rewards * self.config.reward_scale).astype(np.float32), done, infos

    def _goal_rewards(self, at_goal: np.ndarray, terminated: np.ndarray) -> np.ndarray:
        # Failing costs what walking for ever would, or lava would be the cheapest way to stop paying.
        rewards = np.where(terminated, STEP_REWARD / (1 - self.config.gamma), STEP_REWARD)
        return np.where(at_goal, GOAL_REWARD, rewards)

    def _restart(self, envs: np.ndarray) -> np.ndarray:
        batch = self.batch
        batch.reset(envs, self.rng.integers(len(batch.bank.grids), size=len(envs)))
        self.returns[envs] = 0
        self.memory.forget(envs)
        self.memory.observe(envs, batch.views[envs], batch.poses[envs])
        return self.memory.features(envs, batch.poses[envs], self.config)

    def close(self) -> None:
        """There is nothing to release."""

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [getattr(self, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        raise NotImplementedError("These envs are rows of arrays and have no attributes of their own.")

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> list[Any]:
        raise NotImplementedError("These envs are rows of arrays and have no methods of their own.")

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]
