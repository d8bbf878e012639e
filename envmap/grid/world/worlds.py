"""A world is a MiniGrid env: its id, its arguments, and the facts that follow from them."""

import io
import warnings
from collections.abc import Mapping
from contextlib import redirect_stdout
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import gymnasium as gym
import numpy as np
from minigrid.core.grid import Grid
from minigrid.core.world_object import WorldObj
from minigrid.minigrid_env import MiniGridEnv

from envmap.config import LARGEST_GRID, LARGEST_VIEW, LONGEST_EPISODE
from envmap.errors import EnvmapError, did_you_mean, require
from envmap.imports import import_module

Pose = tuple[int, int, int]

# What an env must inherit unchanged for the batched simulator to stand in for it.
_RULES = ("reset", "step", "gen_obs", "gen_obs_grid", "get_view_exts", "front_pos", "dir_vec", "_reward")
_RESETS_INSPECTED = 32


@dataclass(frozen=True)
class World:
    env_id: str  # perhaps `my_package:MyMaze-v0`
    env_args: dict[str, Any] = field(hash=False)
    size: tuple[int, int]
    view_size: int
    see_through: bool
    max_steps: int

    def __post_init__(self) -> None:
        check_grid_size(self.size)
        require(
            is_view_size(self.view_size),
            f"A view's side is odd, from 3 to {LARGEST_VIEW}, not {self.view_size}. Change agent_view_size.",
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


def check_grid_size(size: tuple[int, int]) -> None:
    require(
        min(size) >= 3 and max(size) <= LARGEST_GRID,
        f"Each side of a grid must be from 3 to {LARGEST_GRID} cells, not {size[0]}x{size[1]}. "
        "Use a world within that limit, or map it in parts.",
    )


def is_view_size(side: int) -> bool:
    return 3 <= side <= LARGEST_VIEW and side % 2 == 1


def register(env_id: str) -> None:
    """Import the package of `my_package:MyMaze-v0`. Only for ids that the user typed, never one from a file."""
    if package := env_id.rpartition(":")[0]:
        import_module(package)


def make_env(env_id: str, env_args: Mapping[str, Any]) -> MiniGridEnv:
    # gym.make would import the package, and ids also come from files.
    package, _, name = env_id.rpartition(":")
    if name not in gym.registry:
        advice = did_you_mean(name, gym.registry) or " Give a MiniGrid id, or my_package:MyMaze-v0."
        if package:
            advice = f" envmap imports {package} only when you give --env {env_id}, and it must then register that id."
        raise EnvmapError(f"Unknown env id '{name}'.{advice}")
    _check_sizes(name, env_args)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*out of date")  # in MiniGrid, v0 and v1 are different worlds
            env = gym.make(name, disable_env_checker=True, **env_args)
    except (TypeError, ValueError, AssertionError, ImportError, gym.error.Error) as error:
        cause = str(error).partition("\n")[0] or type(error).__name__
        raise EnvmapError(f"Cannot make {env_id}: {cause}. Check the id and its arguments.") from error
    return minigrid_of(env)


def _check_sizes(registered: str, env_args: Mapping[str, Any]) -> None:
    """Before stock MiniGrid allocates a grid of whatever size it is told."""
    if not str(gym.registry[registered].entry_point).startswith("minigrid."):
        return
    numbers = {name: abs(value) for name, value in env_args.items() if isinstance(value, int | float)}
    for name, value in numbers.items():
        most = LONGEST_EPISODE if name == "max_steps" else LARGEST_GRID
        require(value <= most, f"The env argument {name} is {value}, beyond envmap's limit. Use at most {most}.")
    side = (numbers.get("room_size", 3) - 1) * max(numbers.get("num_rows", 1), numbers.get("num_cols", 1)) + 1
    require(side <= LARGEST_GRID, f"These rooms span {side} cells, beyond the limit of {LARGEST_GRID}. Use fewer.")


def minigrid_of(env: gym.Env) -> MiniGridEnv:
    inner = getattr(env, "unwrapped", env)
    require(
        isinstance(inner, MiniGridEnv),
        f"{type(inner).__name__} is not a MiniGrid env. Use a MiniGrid or BabyAI id, or a subclass of MiniGridEnv.",
    )
    return inner


def reset(env: MiniGridEnv, seed: int) -> np.ndarray:
    """Reset and return the first view. BabyAI prints every layout that it rejects, which nobody wants to read."""
    try:
        with redirect_stdout(io.StringIO()):
            return env.reset(seed=int(seed))[0]["image"]
    except (OSError, ImportError, gym.error.DependencyNotInstalled) as error:
        raise EnvmapError(f"Stock MiniGrid cannot reset this env: {error}. Choose another.") from error


@cache
def keeps_basic_rules(world: World) -> bool:
    """Whether MiniGrid's own step and objects are all there is to the world, and the grid shows all of it."""
    env = world.make()
    if any(getattr(type(env), rule) is not getattr(MiniGridEnv, rule) for rule in _RULES):
        return False
    for seed in range(_RESETS_INSPECTED):
        reset(env, seed)
        things = [thing for thing in env.grid.grid if thing]
        custom = any(type(thing).__module__ != WorldObj.__module__ or thing.contains for thing in things)
        if custom or type(env.grid) is not Grid or env.max_steps != world.max_steps:
            return False
    return True


def pose_of(env: gym.Env) -> Pose:
    """The agent's (x, y, direction) in a MiniGrid env, however it is wrapped."""
    inner = minigrid_of(env)
    require(inner.agent_pos is not None, "The env has no pose yet. Call env.reset() first.")
    return int(inner.agent_pos[0]), int(inner.agent_pos[1]), int(inner.agent_dir)
