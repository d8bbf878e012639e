"""A world is a stock MiniGrid env: its id, its arguments, and the facts that follow from them."""

import sys
from collections.abc import Mapping
from contextlib import redirect_stdout
from dataclasses import dataclass, field, replace
from typing import Any

import gymnasium as gym
import numpy as np
from minigrid.minigrid_env import MiniGridEnv

from envmap.errors import EnvmapError, did_you_mean, require

Pose = tuple[int, int, int]


@dataclass(frozen=True)
class World:
    env_id: str
    env_args: dict[str, Any] = field(hash=False)
    size: tuple[int, int]
    view_size: int
    see_through: bool
    max_steps: int

    def __post_init__(self) -> None:
        require(min(self.size) >= 3, f"A grid is at least 3x3, not {self.size}.")
        require(
            self.view_size >= 3 and self.view_size % 2, f"A view's side is odd and 3 or more, not {self.view_size}."
        )

    @classmethod
    def named(cls, env_id: str, env_args: Mapping[str, Any] | None = None) -> "World":
        args = dict(env_args or {})
        env = make_env(env_id, args)
        reset(env, seed=0)  # some envs settle their step limit only here
        return replace(cls.of(env), env_id=env_id, env_args=args)

    @classmethod
    def of(cls, env: MiniGridEnv) -> "World":
        """The facts of an env that somebody else made, perhaps with arguments that we do not know."""
        name, size = env.spec.id if env.spec else type(env).__name__, (int(env.width), int(env.height))
        return cls(name, {}, size, int(env.agent_view_size), bool(env.see_through_walls), int(env.max_steps))

    def make(self) -> MiniGridEnv:
        return make_env(self.env_id, self.env_args)


def make_env(env_id: str, env_args: Mapping[str, Any]) -> MiniGridEnv:
    # Checked first because gym.make would import the module in "module:id", and ids also come from files.
    if env_id not in gym.registry:
        known = [name for name in gym.registry if name.startswith(("MiniGrid", "BabyAI"))]
        raise EnvmapError(f"Unknown env id '{env_id}'.{did_you_mean(env_id, known) or ' Give a MiniGrid id.'}")
    try:
        env = gym.make(env_id, disable_env_checker=True, **env_args)
    except (TypeError, ValueError, AssertionError, ImportError, gym.error.Error) as error:
        cause = str(error).partition("\n")[0] or type(error).__name__
        raise EnvmapError(f"Cannot make {env_id}: {cause}. Check the id and its arguments.") from error
    return minigrid_of(env)


def minigrid_of(env: gym.Env) -> MiniGridEnv:
    inner = getattr(env, "unwrapped", env)
    require(isinstance(inner, MiniGridEnv), f"{type(inner).__name__} is not a MiniGrid env. Use one that is.")
    return inner


def reset(env: MiniGridEnv, seed: int) -> np.ndarray:
    """Reset and return the first view. Some envs print here, which must not spoil `--json`."""
    try:
        with redirect_stdout(sys.stderr):
            return env.reset(seed=int(seed))[0]["image"]
    except (OSError, ImportError, gym.error.DependencyNotInstalled) as error:
        raise EnvmapError(f"Stock MiniGrid cannot reset this env: {error}. Choose another.") from error


def pose_of(env: gym.Env) -> Pose:
    """The agent's (x, y, direction) in a MiniGrid env, however it is wrapped."""
    inner = minigrid_of(env)
    require(inner.agent_pos is not None, "The env has no pose yet. Call env.reset() first.")
    return int(inner.agent_pos[0]), int(inner.agent_pos[1]), int(inner.agent_dir)
