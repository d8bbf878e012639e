"""Making, resetting and reading stock MiniGrid envs."""

import io
import json
import traceback
import warnings
from collections.abc import Iterator, Mapping
from contextlib import redirect_stdout
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker
from minigrid.core.actions import Actions
from minigrid.minigrid_env import MiniGridEnv

from envmap.config import LARGEST_STOCK_GRID, LARGEST_VIEW, LONGEST_EPISODE
from envmap.errors import EnvmapError, did_you_mean, first_line, require
from envmap.imports import import_module, is_object_name

Pose = tuple[int, int, int]
LEFT, RIGHT, FORWARD, PICK_UP, DROP, TOGGLE, DONE = map(int, Actions)
NAVIGATION_ACTIONS = 3
ALL_ACTIONS = len(Actions)

STEP_LIMITS = ("max_steps", "max_episode_steps")
_REFUSALS = (TypeError, ValueError, LookupError, AssertionError, RecursionError, ImportError, gym.error.Error)
_KEEP_THE_RULES = (OrderEnforcing, PassiveEnvChecker, gym.ObservationWrapper)


def register(env_id: str) -> None:
    """Import the package of `my_package:MyMaze-v0`. Only for ids that the user typed, never one from a file."""
    if package := env_id.rpartition(":")[0]:
        import_module(package)


def make_env(env_id: str, env_args: Mapping[str, Any]) -> gym.Env:
    """As `gym.make`, but it imports no package, since ids also come from files."""
    require(
        not is_object_name(env_id),
        f"This was made with the env object {env_id}, which a file cannot hold. Pass it again as env=, in Python.",
    )
    package, _, name = env_id.rpartition(":")
    if name not in gym.registry:
        advice = did_you_mean(name, gym.registry) or " Give a MiniGrid id, my_package:MyMaze-v0, or a plan."
        if package:
            advice = f" envmap imports {package} only when you give --env {env_id}, and it must then have that world."
        raise EnvmapError(f"Unknown env id '{name}'.{advice}")
    _check_sizes(name, env_args)
    side = env_args.get("agent_view_size", 3)
    require(
        isinstance(side, int) and is_view_size(side),
        f"Cannot make {env_id}: a view's side must be odd, from 3 to {LARGEST_VIEW}, not {side!r}. "
        "Change agent_view_size.",
    )
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*out of date")  # in MiniGrid, v0 and v1 are different worlds
            return gym.make(name, disable_env_checker=True, **env_args)
    except _REFUSALS as error:
        raise EnvmapError(f"Cannot make {env_id}: {_cause(error)}. Check the id and its arguments.") from error


def is_view_size(side: int) -> bool:
    """Whether MiniGrid and envmap both take views of this side."""
    return 3 <= side <= LARGEST_VIEW and side % 2 == 1


def _cause(error: Exception) -> str:
    """MiniGrid checks its arguments with bare asserts, so only the line that failed tells what is wrong."""
    line = traceback.extract_tb(error.__traceback__)[-1].line or ""
    return (
        f"it requires {line.removeprefix('assert ')}"
        if not str(error) and line.startswith("assert ")
        else first_line(error)
    )


def _check_sizes(registered: str, env_args: Mapping[str, Any]) -> None:
    """Before stock MiniGrid allocates a grid of whatever size it is told."""
    for name in STEP_LIMITS:
        limit = env_args.get(name)
        require(
            limit is None or (isinstance(limit, int | float) and limit >= 1),
            f"The env argument {name} is {limit!r}, so no step could be taken. Use 1 or more.",
        )
    if not str(gym.registry[registered].entry_point).startswith("minigrid."):
        return
    numbers = {name: abs(value) for name, value in env_args.items() if isinstance(value, int | float)}
    for name, value in numbers.items():
        most = LONGEST_EPISODE if name in STEP_LIMITS else LARGEST_STOCK_GRID
        require(value <= most, f"The env argument {name} is {value}, beyond envmap's limit. Use at most {most}.")
    side = (numbers.get("room_size", 3) - 1) * max(numbers.get("num_rows", 1), numbers.get("num_cols", 1)) + 1
    require(
        side <= LARGEST_STOCK_GRID,
        f"These rooms span {side} cells, beyond the limit of {LARGEST_STOCK_GRID}. Use fewer.",
    )


def own_arguments(env_id: str, kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a spec's `kwargs` that shape the world and are not the id's defaults."""
    defaults = gym.registry[env_id].kwargs if env_id in gym.registry else {}
    as_text = partial(json.dumps, default=repr)  # a stored spec has lists where the registry has tuples
    changed = {name: value for name, value in kwargs.items() if as_text(value) != as_text(defaults.get(name))}
    changed.pop("render_mode", None)
    return changed


def unwrap_minigrid(env: gym.Env) -> MiniGridEnv:
    """The env beneath all wrappers."""
    inner = getattr(env, "unwrapped", env)
    require(
        isinstance(inner, MiniGridEnv),
        f"{type(inner).__name__} is not a MiniGrid env. Describe it with an envmap.World; see docs/own-world.md.",
    )
    return inner


def iter_wrappers(env: gym.Env) -> Iterator[gym.Wrapper]:
    """The outermost first."""
    while isinstance(env, gym.Wrapper):
        yield env
        env = env.env


def rule_wrappers(env: gym.Env) -> list[gym.Wrapper]:
    """The wrappers that may change what an action does, or when an episode ends."""
    return [wrapper for wrapper in iter_wrappers(env) if not isinstance(wrapper, _KEEP_THE_RULES)]


def reset(env: gym.Env, seed: int) -> Any:
    """The first observation. BabyAI prints every layout that it rejects, which nobody wants to read."""
    try:
        with redirect_stdout(io.StringIO()):
            return env.reset(seed=int(seed))[0]
    except (OSError, *_REFUSALS) as error:
        raise EnvmapError(
            f"Stock MiniGrid cannot reset this env: {_cause(error)}. Check its arguments, or choose another."
        ) from error


def symbolic_view(env: gym.Env, observation: Any) -> np.ndarray:
    """The view [side, side, 3] behind the `observation` that `env` has just given."""
    return (unwrap_minigrid(env).gen_obs() if isinstance(env, gym.Wrapper) else observation)["image"]


def pose_of(env: gym.Env) -> Pose:
    """The agent's (x, y, direction) in a MiniGrid env, however it is wrapped."""
    inner = unwrap_minigrid(env)
    require(inner.agent_pos is not None, "The env has no pose yet. Call env.reset() first.")
    return int(inner.agent_pos[0]), int(inner.agent_pos[1]), int(inner.agent_dir)
