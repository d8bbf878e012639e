"""A Gymnasium wrapper that keeps a live map, and can show it to a policy and pay for improving it."""

import math
import warnings
from numbers import Real
from typing import Any, Literal, SupportsFloat

import gymnasium as gym
import numpy as np
from minigrid.wrappers import ViewSizeWrapper

from envmap.config import AgentConfig, check_choice
from envmap.errors import require
from envmap.grid.mapping.belief import contents_of
from envmap.grid.mapping.estimate import estimate_of
from envmap.grid.mapping.loading import load
from envmap.grid.mapping.mapper import Mapper, network_of, runner_of
from envmap.grid.rl import features
from envmap.grid.sensors.symbolic import carried
from envmap.grid.world.envs import minigrid_of, pose_of, wrappers_of
from envmap.grid.world.worlds import World


def check_options(mapper: Mapper, world: World, information_bonus: float, window: int) -> None:
    """Those that `MapWrapper` and `MapVecEnv` share."""
    require(isinstance(mapper, Mapper), "Expected a mapper. Get one from envmap.load('crossing').")
    network_of(mapper).manifest.check_fits(world)
    require(
        isinstance(information_bonus, Real) and math.isfinite(information_bonus),
        f"information_bonus is the reward per nat, such as 0.01, not {information_bonus!r}.",
    )
    AgentConfig(window=window)


def _warn_of_another_view_size(env: gym.Env) -> None:
    own = minigrid_of(env).agent_view_size
    for wrapper in wrappers_of(env):
        if isinstance(wrapper, ViewSizeWrapper) and (side := wrapper.agent_view_size) != own:
            warnings.warn(
                f"MapWrapper maps from the env's own {own}x{own} view, not from ViewSizeWrapper's {side}x{side}. "
                f"Make the env with agent_view_size={side} instead.",
                stacklevel=3,
            )


class _NamedMapper(str):
    """In the wrapper's spec: its name for JSON, as Minari stores it, and the mapper itself for `gym.make`."""

    mapper: Mapper

    @staticmethod
    def of(mapper: Mapper) -> "_NamedMapper":
        named = _NamedMapper(network_of(mapper).source)
        named.mapper = mapper
        return named


class MapWrapper(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Adds `info["map"]`, the current `Estimate`, to every reset and step. `belief` is the belief behind it.

    Views come from the unwrapped env, so other wrappers may change the observation. `observation="belief"` replaces
    it by the map and its uncertainty in a `window` around the agent. `information_bonus` is added to the reward for
    each nat by which the map's entropy falls.
    """

    def __init__(
        self,
        env: gym.Env,
        mapper: Mapper | str,
        *,
        observation: Literal["belief"] | None = None,
        information_bonus: float = 0.0,
        window: int = AgentConfig.window,
    ) -> None:
        mapper = (
            mapper.mapper if isinstance(mapper, _NamedMapper) else load(mapper) if isinstance(mapper, str) else mapper
        )
        check_options(mapper, World.of(minigrid_of(env)), information_bonus, window)
        options: dict[str, Any] = {"observation": observation, "information_bonus": information_bonus, "window": window}
        gym.utils.RecordConstructorArgs.__init__(
            self, mapper=_NamedMapper.of(mapper), **options, _disable_deepcopy=True
        )
        gym.Wrapper.__init__(self, env)
        _warn_of_another_view_size(env)
        self.mapper = mapper
        self._bonus = information_bonus
        self._window = window if observation else None
        self._objects = network_of(mapper).knows_objects
        self._returns = (0.0, 0.0)
        if observation is not None:
            check_choice("observation", observation, Literal["belief"])
            count = features.feature_count(window**2, self._objects, belief=True)
            self.observation_space = gym.spaces.Box(0, 1, (count,), np.float32)
        self._forget()

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        obs, info = self.env.reset(seed=seed, options=options)
        self._forget()
        return self._look(obs, info)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        obs, reward, terminated, truncated, info = self.env.step(action)
        if minigrid_of(self.env).step_count == 0:  # a wrapper beneath this one has started the next episode
            self._forget()
        before = self._entropy
        obs, info = self._look(obs, info)
        if not self._bonus:
            return obs, reward, terminated, truncated, info
        task = float(reward)
        intrinsic = 0.0 if math.isnan(before) else self._bonus * (before - self._entropy)
        self._returns = self._returns[0] + task, self._returns[1] + intrinsic
        info |= {"task_reward": task, "intrinsic_reward": intrinsic}
        if terminated or truncated:
            info |= {"task_return": self._returns[0], "intrinsic_return": self._returns[1]}
        return obs, task + intrinsic, terminated, truncated, info

    def _forget(self) -> None:
        env = minigrid_of(self.env)
        self.belief = self.mapper.prior((env.width, env.height))
        self._entropy = math.nan  # the first view is not the agent's doing
        self._returns = (0.0, 0.0)

    def _look(self, obs: Any, info: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        env = minigrid_of(self.env)
        view = env.gen_obs()["image"]
        pose = pose_of(env)
        self.belief = self.mapper.update(self.belief, view, pose)

        runner = runner_of(self.mapper)
        palette = runner.network.palette
        state, record = contents_of(self.belief).known
        probabilities = runner.probabilities(state, record.size)
        estimate = estimate_of(probabilities, palette, record.cells[0], paste=True)
        self._entropy = float(estimate.entropy.sum(dtype=np.float64))
        if self._window:
            poses = np.array([pose])
            rows, table = features.belief_cells(probabilities, palette, record, estimate.entropy, self._objects)
            cells = features.window(rows, table, poses, self._window)
            obs = features.with_agent(cells, carried(view[None]), poses, record.size, self._objects)[0]
        return obs, info | {"map": estimate}
