"""Calls of a user's env, with a plain message where it does not keep to Gymnasium's interface."""

import math
from collections.abc import Iterator
from typing import Any

import gymnasium as gym

from envmap.errors import EnvmapError, first_line, require

RESET = "reset(*, seed, options) must return (obs, info), as in Gymnasium."
STEP = "step() must return (obs, reward, terminated, truncated, info), as in Gymnasium."


def reset_checked(env: gym.Env, seed: int | None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
    try:
        result = env.reset(seed=seed) if options is None else env.reset(seed=seed, options=options)
    except TypeError as error:
        require("unexpected keyword argument 'seed'" not in str(error), f"{RESET} This one says: {first_line(error)}.")
        raise
    require(isinstance(result, tuple) and len(result) == 2, RESET)
    return result


def step_checked(env: gym.Env, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
    try:
        result = env.step(action)
    except ValueError as error:  # a wrapper has met old Gym's four
        require("unpack (expected 5" not in str(error), STEP)
        raise
    require(isinstance(result, tuple | list) and len(result) == 5, STEP)
    reward = result[1]
    try:
        require(math.isfinite(reward.item() if hasattr(reward, "item") else reward), "It is not finite.")
    except (TypeError, ValueError, RuntimeError) as error:
        raise EnvmapError(f"A reward must be one finite number, not {reward!r:.60}.") from error
    return result


def iter_wrappers(env: gym.Env) -> Iterator[gym.Wrapper]:
    """The outermost first."""
    while isinstance(env, gym.Wrapper):
        yield env
        env = env.env
