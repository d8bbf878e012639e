"""The user's own agents, which act on an env's own observations, one env at a time."""

import operator
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
import torch
from minigrid.minigrid_env import MiniGridEnv

from envmap.agents.base import Agent, Report
from envmap.core.seeding import seeded_generators
from envmap.errors import EnvmapError, require
from envmap.grid.data.walks import Policy
from envmap.grid.own.source import OpenWorld, OwnPolicy, PolicyMaker
from envmap.grid.world.envs import ALL_ACTIONS
from envmap.grid.world.simulator import Batch, StockBatch, real_batch
from envmap.training.code import code_digest


class EnvPolicy(NamedTuple):
    """Of one walk."""

    act: Callable[[], Any]  # gives the next action
    features: Callable[[], Any] | None  # gives its state after that


class Observed:
    """In place of a MiniGrid env, for a policy that needs only the latest observation."""

    observation: Any

    def gen_obs(self) -> Any:
        return self.observation


class ExternalAgent(Agent):
    """Acts env by env: `policy_for(env)` is called once for each walk."""

    needs_stock = True

    def __init__(self, name: str, policy_for: Callable[[MiniGridEnv], EnvPolicy], digest: str | None) -> None:
        self.digest = digest
        self.name = name
        self.policy_for = policy_for

    def start(self, batch: Batch, rng: np.random.Generator, report: Report | None = None) -> Policy:
        batch = real_batch(batch)
        assert isinstance(batch, StockBatch)
        with seeded_generators("policies", *batch.bank.seeds):
            policies = [self.policy_for(env) for env in batch.unwrapped()]
        features: list[np.ndarray] = [np.empty(0)] * len(policies)

        def act(views: np.ndarray, poses: np.ndarray) -> np.ndarray:
            actions = np.zeros(len(policies), np.int64)
            with seeded_generators(int(rng.integers(2**31))):  # policies draw from the global ones
                for n in np.flatnonzero(~batch.ended):
                    actions[n] = self._checked(policies[n].act())
                    if report:
                        features[n] = self._features(policies[n])
            if report:
                require(len(set(map(len, features))) == 1, f"The features of {self.name} vary in length. Fix it.")
                report(np.stack(features))
            return actions

        return act

    start_probed = start

    def own_policy(self, world: OpenWorld, report: Report | None = None) -> PolicyMaker:
        def make_policy(env: gym.Env, rng: np.random.Generator) -> OwnPolicy:
            observed = Observed()
            policy = self.policy_for(observed)

            def act(observation: Any) -> Any:
                observed.observation = observation
                action = policy.act()
                if isinstance(space := env.action_space, gym.spaces.Discrete):
                    action = self._checked(action, range(space.start, space.start + space.n))
                if report:
                    report(self._features(policy))
                return action

            return act

        return make_policy

    def _features(self, policy: EnvPolicy) -> np.ndarray:
        if policy.features is None:
            raise EnvmapError(f"{self.name} has no features to probe. Give a class with __call__(obs) and features().")
        return as_features(policy.features(), f"The features of {self.name}").ravel()

    def _checked(self, action: Any, known: range = range(ALL_ACTIONS)) -> int:
        with suppress(TypeError):
            if operator.index(action) in known:
                return operator.index(action)
        raise EnvmapError(
            f"{self.name} returned {action!r}. A policy must return an action, {known[0]} to {known[-1]}."
        )


def as_features(given: Any, subject: str) -> np.ndarray:
    """A float32 copy of an array, a list or a tensor. `subject` starts the message if it is none."""
    try:
        features = np.array(given.float().numpy(force=True) if torch.is_tensor(given) else given, np.float32)
    except (TypeError, ValueError, RuntimeError) as error:
        raise EnvmapError(
            f"{subject} are not one array of numbers. Join their parts, as np.concatenate does."
        ) from error
    require(features.size and np.isfinite(features).all(), f"{subject} are empty or not finite. Check the agent.")
    return features


def python_agent(name: str, policy: Any) -> ExternalAgent:
    """`policy` is a function from observation to action, or a class of such callables."""
    require(callable(policy), f"{name} cannot be called. Name a function from an observation to an action.")
    return ExternalAgent(name, partial(_python_policy, name, policy), code_digest(policy))


def _python_policy(name: str, policy: Any, env: MiniGridEnv) -> EnvPolicy:
    own = policy() if isinstance(policy, type) else policy

    def refuse() -> None:
        raise EnvmapError(f"{name} is one object, whose memory all walks would share. Give its class.")

    features = getattr(own, "features", None)
    return EnvPolicy(lambda: own(env.gen_obs()), refuse if features and own is policy else features)
