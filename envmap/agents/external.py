"""The user's own agents, which act on an env's own observations, one env at a time."""

import operator
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from envmap.core.arrays import to_numbers
from envmap.core.seeding import seeded_generators
from envmap.errors import EnvmapError, require
from envmap.grid.data.walks import Policy
from envmap.grid.rl.agents import Agent, Report
from envmap.grid.world.batch import Batch, EnvBatch, real_batch
from envmap.training.code import code_digest


class EnvPolicy(NamedTuple):
    """A policy for one walk."""

    act: Callable[[], Any]  # gives the next action
    features: Callable[[], Any] | None  # gives its state after that


class ExternalAgent(Agent):
    """Acts env by env: `policy_for(batch, env)` is called once for each walk."""

    reads_envs = True
    reads_poses = False

    def __init__(self, name: str, policy_for: Callable[[EnvBatch, int], EnvPolicy], digest: str | None) -> None:
        self.digest = digest
        self.name = name
        self.policy_for = policy_for

    def start(self, batch: Batch, rng: np.random.Generator, report: Report | None = None) -> Policy:
        envs: EnvBatch = real_batch(batch)
        with seeded_generators("policies", *(layout.seed for layout in batch.layouts)):
            policies = [self.policy_for(envs, n) for n in range(len(batch.poses))]
        features: list[np.ndarray] = [np.empty(0)] * len(policies)

        def act(readings: np.ndarray, poses: np.ndarray) -> np.ndarray:
            actions = np.zeros(len(policies), np.int64)
            with seeded_generators(int(rng.integers(2**31))):  # policies draw from the global ones
                for n in np.flatnonzero(~batch.ended).tolist():
                    actions[n] = envs.number(n, self._checked(policies[n].act(), batch.action_space))
                    if report:
                        features[n] = self._features(policies[n])
            if report:
                require(len(set(map(len, features))) == 1, f"The features of {self.name} vary in length. Fix it.")
                report(np.stack(features))
            return actions

        return act

    start_probed = start

    def _features(self, policy: EnvPolicy) -> np.ndarray:
        if policy.features is None:
            raise EnvmapError(f"{self.name} has no features to probe. Give a class with __call__(obs) and features().")
        return as_features(policy.features(), f"The features of {self.name}").ravel()

    def _checked(self, action: Any, space: gym.Space) -> Any:
        if not isinstance(space, gym.spaces.Discrete):
            return action
        known = range(space.start, space.start + space.n)
        with suppress(TypeError):
            if operator.index(action) in known:
                return operator.index(action)
        raise EnvmapError(
            f"{self.name} returned {action!r}. A policy must return an action, {known[0]} to {known[-1]}."
        )


def as_features(given: Any, subject: str) -> np.ndarray:
    """A float32 copy of an agent's features. `subject` starts the message."""
    features = to_numbers(given, subject).astype(np.float32)
    require(features.size, f"{subject} are empty. Check the agent.")
    return features


def python_agent(name: str, policy: Any) -> ExternalAgent:
    """`policy` is a function from observation to action, or a class of such callables."""
    require(callable(policy), f"{name} cannot be called. Name a function from an observation to an action.")
    return ExternalAgent(name, partial(_python_policy, name, policy), code_digest(policy))


def _python_policy(name: str, policy: Any, batch: EnvBatch, env: int) -> EnvPolicy:
    observe = batch.observations_of(env)
    made = policy() if isinstance(policy, type) else policy

    def refuse() -> None:
        raise EnvmapError(f"{name} is one object, whose memory all walks would share. Give its class.")

    features = getattr(made, "features", None)
    return EnvPolicy(lambda: made(observe()), refuse if features and made is policy else features)
