"""The user's own agents: a Python policy, or a stable-baselines3 zip. They act on stock MiniGrid's observations."""

import operator
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from minigrid.minigrid_env import MiniGridEnv

from envmap.agents.base import Agent
from envmap.core.seeding import borrowed_generators, seed_torch
from envmap.errors import EnvmapError, first_line, require
from envmap.grid.data.walks import Policy
from envmap.grid.sensors.stock_wrappers import KNOWN_WRAPPERS, observer, wrappers_giving
from envmap.grid.world.simulator import ALL_ACTIONS, Batch, StockBatch, real_batch
from envmap.training.code import code_digest
from envmap.training.weights import fingerprint

EnvPolicy = Callable[[], Any]
"""Gives the next action for one env."""


class ExternalAgent(Agent):
    """Acts env by env: `policy_for(env)` is called once for each walk."""

    needs_stock = True

    def __init__(self, name: str, policy_for: Callable[[MiniGridEnv], EnvPolicy], digest: str | None) -> None:
        self.digest = digest
        self.name = name
        self.policy_for = policy_for

    def start(self, batch: Batch, rng: np.random.Generator) -> Policy:
        batch = real_batch(batch)
        assert isinstance(batch, StockBatch)
        policies = [self.policy_for(env) for env in batch.unwrapped()]

        def act(views: np.ndarray, poses: np.ndarray) -> np.ndarray:
            actions = np.zeros(len(policies), np.int64)
            with borrowed_generators():
                seed_torch(torch.device("cpu"), int(rng.integers(2**31)))  # SB3 samples from the global generator
                for n in np.flatnonzero(~batch.ended):
                    actions[n] = self._checked(policies[n]())
            return actions

        return act

    def _checked(self, action: Any) -> int:
        try:
            if 0 <= operator.index(action) < ALL_ACTIONS:
                return operator.index(action)
        except TypeError:
            pass
        raise EnvmapError(f"{self.name} returned {action!r}. A policy must return one of MiniGrid's actions, 0 to 6.")


def python_agent(name: str, policy: Any) -> ExternalAgent:
    """`policy` is a function from observation to action, a class of such callables, or an SB3 model."""
    if hasattr(policy, "predict") and hasattr(policy, "observation_space"):
        return _sb3_agent(name, getattr(policy, "policy", policy), getattr(policy, "_last_obs", None), policy)
    require(callable(policy), f"{name} cannot be called. Name a function from an observation to an action.")

    def policy_for(env: MiniGridEnv) -> EnvPolicy:
        own = policy() if isinstance(policy, type) else policy
        return lambda: own(env.gen_obs())

    return ExternalAgent(name, policy_for, code_digest(policy))


def zip_agent(path: Path, allow_pickle: bool) -> ExternalAgent:
    """The policy in a file that an SB3 model's `save` wrote."""
    require(path.is_file(), f"Cannot read {path}: there is no such file. Check the path.")
    require(
        allow_pickle,
        f"{path} is a stable-baselines3 zip, whose pickles can run any code. If you trust it, add --allow-pickle.",
    )
    from stable_baselines3.common.save_util import load_from_zip_file  # takes a while to load

    try:
        with borrowed_generators():
            # The policy alone, which serves every algorithm and reseeds nothing.
            data: Any
            data, weights, _ = load_from_zip_file(path, device="cpu")
            spaces = data["observation_space"], data["action_space"]
            policy = data["policy_class"](*spaces, lambda progress: 0.0, **data["policy_kwargs"])
            policy.load_state_dict(weights["policy"])
    except Exception as error:  # a pickle can fail in any way
        cause = f"{type(error).__name__}: {first_line(error)}"
        raise EnvmapError(f"Cannot open {path} ({cause}). Give a zip that an SB3 model's save() wrote.") from error
    return _sb3_agent(str(path), policy, data.get("_last_obs"), policy)


def _sb3_agent(name: str, network: object, last_observation: Any, model: Any) -> ExternalAgent:
    """A model's space does not always tell that it was trained on scaled views, but its last observation does."""
    parts = last_observation.values() if isinstance(last_observation, dict) else [last_observation]
    require(
        last_observation is None or all(np.array_equal(part, np.abs(np.round(part))) for part in parts),
        f"{name} was trained on normalised or rescaled observations, as under VecNormalize, and envmap would give it "
        "raw ones. Wrap the model in a my_package.module:policy that scales them.",
    )
    digest = fingerprint(network) if isinstance(network, torch.nn.Module) else code_digest(model)
    return ExternalAgent(name, partial(_sb3_policy, name, model), digest)


def _sb3_policy(name: str, model: Any, env: MiniGridEnv) -> EnvPolicy:
    space = model.observation_space
    described = " ".join(str(space).split())[:80]
    stacks = wrappers_giving(space, env)
    require(
        stacks,
        f"{name} takes observations of shape {space.shape}, in {described}, which this env does not give under "
        f"{KNOWN_WRAPPERS}. Check --env, or wrap the model in a my_package.module:policy.",
    )
    observe = observer(env, stacks[0])
    state = None

    def act() -> Any:
        nonlocal state  # of a recurrent policy
        action, state = model.predict(observe(), state)
        return action

    return act
