"""Making, resetting and reading stock MiniGrid envs."""

import io
import json
import re
import traceback
import warnings
from collections.abc import Mapping
from contextlib import redirect_stdout
from functools import lru_cache, partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker
from minigrid.core.constants import COLOR_TO_IDX, OBJECT_TO_IDX
from minigrid.core.grid import Grid
from minigrid.envs import BlockedUnlockPickupEnv, KeyCorridorEnv, UnlockEnv, UnlockPickupEnv
from minigrid.envs.obstructedmaze import ObstructedMazeEnv
from minigrid.minigrid_env import MiniGridEnv

from envmap.config import LARGEST_STOCK_GRID, LARGEST_VIEW, LONGEST_EPISODE
from envmap.errors import EnvmapError, did_you_mean, first_line, require
from envmap.grid.sensors.truth import pose_of, unwrap_minigrid
from envmap.grid.world.cells import CODES, EMPTY, GOAL, to_kinds
from envmap.grid.world.gym_api import iter_wrappers
from envmap.grid.world.layouts import NO_TARGET, Layout
from envmap.grid.world.sight import is_view_size
from envmap.grid.world.spec import WorldSpec
from envmap.imports import import_module

STEP_LIMITS = ("max_steps", "max_episode_steps")
_REFUSALS = (TypeError, ValueError, LookupError, AssertionError, RecursionError, ImportError, gym.error.Error)
_KEEP_THE_RULES = (OrderEnforcing, PassiveEnvChecker, gym.ObservationWrapper)
_FETCHING = re.compile(r"(?:go |you must )?(?:pick up|get|fetch) (?:the|a) (\w+) (key|ball|box)")
_PLAIN_TASKS = re.compile(r".*\b(goal|goal square)|open the door|")

# The stock steps that add only this: the task is done when the env's attribute of this name is picked up or opened.
TARGETS = {
    UnlockEnv.step: "door",
    UnlockPickupEnv.step: "obj",
    BlockedUnlockPickupEnv.step: "obj",
    KeyCorridorEnv.step: "obj",
    ObstructedMazeEnv.step: "obj",
}


def register(env_id: str) -> None:
    """Import the package of `my_package:MyMaze-v0`. Only for ids that the user typed, never one from a file."""
    if package := env_id.rpartition(":")[0]:
        import_module(package)


def make_env(env_id: str, env_args: Mapping[str, Any]) -> gym.Env:
    """As `gym.make`, but it imports no package, since ids also come from files."""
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


def _cause(error: Exception) -> str:
    """MiniGrid checks its arguments with bare asserts, so only the line that failed tells what is wrong."""
    line = traceback.extract_tb(error.__traceback__)[-1].line or ""
    return (
        f"it requires {line.removeprefix('assert ')}"
        if not str(error) and line.startswith("assert ")
        else first_line(error)
    )


def _check_sizes(registered: str, env_args: Mapping[str, Any]) -> None:
    """Refuse huge sizes, before stock MiniGrid allocates a grid of whatever size it is told."""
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


def changed_arguments(env_id: str, kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """A spec's `kwargs` that shape the world and are not the id's defaults."""
    defaults = gym.registry[env_id].kwargs if env_id in gym.registry else {}
    as_text = partial(json.dumps, default=repr)  # a stored spec has lists where the registry has tuples
    changed = {name: value for name, value in kwargs.items() if as_text(value) != as_text(defaults.get(name))}
    changed.pop("render_mode", None)
    return changed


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


@lru_cache(1024)
def read_mission(mission: str) -> int:
    """The kind of thing that it asks to pick up, or else the goal."""
    asked = _FETCHING.search(mission)
    if not (asked and asked[1] in COLOR_TO_IDX):
        return GOAL
    return int(to_kinds(np.array([OBJECT_TO_IDX[asked[2]], COLOR_TO_IDX[asked[1]], 0])))


def is_plain_mission(mission: str) -> bool:
    """Whether all that it asks is to reach the goal, to open the only door or to pick one thing up."""
    return bool(_PLAIN_TASKS.fullmatch(mission) or (read_mission(mission) != GOAL and _FETCHING.fullmatch(mission)))


def read_layout(env: MiniGridEnv, seed: int, grid: np.ndarray) -> Layout:
    """The env as it is now, whose encoded `grid` is at hand."""
    boxes = [(x, y, env.grid.get(x, y).contains) for x, y in np.argwhere(grid[..., 0] == OBJECT_TO_IDX["box"]).tolist()]
    boxed = tuple((x, y, int(to_kinds(np.array(inside.encode())))) for x, y, inside in boxes if inside)
    return Layout(seed, grid, pose_of(env), mission=str(env.mission), boxed=boxed, target=find_target(env))


def find_target(env: MiniGridEnv) -> tuple[int, int]:
    """Where the thing is that ends the task, in the envs that have one."""
    thing = getattr(env, TARGETS.get(type(env).step, ""), None)
    if thing is None or thing not in env.grid.grid:
        return NO_TARGET
    y, x = divmod(env.grid.grid.index(thing), env.grid.width)
    return x, y


def encode_grid(grid: Grid) -> np.ndarray:
    """As `grid.encode()`, several times faster."""
    empty = CODES[EMPTY].tobytes()
    rows = b"".join([bytes(thing.encode()) if thing else empty for thing in grid.grid])
    return np.frombuffer(rows, np.uint8).reshape(grid.height, grid.width, 3).swapaxes(0, 1).copy()


def read_spec(env: MiniGridEnv) -> WorldSpec:
    """The facts of an env that somebody else made, perhaps with arguments that we do not know."""
    name = env.spec.id if env.spec else type(env).__name__
    size = (int(env.width), int(env.height))
    return WorldSpec(name, {}, size, int(env.agent_view_size), bool(env.see_through_walls), int(env.max_steps))


def require_minigrid(what: str, world: WorldSpec) -> None:
    """Fail in any other world. `what` starts the message."""
    require(not world.described, f"{what} needs MiniGrid's rules, which {world.env_id} does not follow.")
