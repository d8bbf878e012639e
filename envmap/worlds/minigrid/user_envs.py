"""Loading a MiniGrid world from its id, or from an env object."""

import json
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import replace
from functools import cache, partial
from typing import Any

import gymnasium as gym
from gymnasium.wrappers import TimeLimit
from minigrid.wrappers import ViewSizeWrapper

from envmap.errors import EnvmapError, require
from envmap.grid.sensors.truth import unwrap_minigrid
from envmap.grid.world.gym_api import iter_wrappers
from envmap.grid.world.spec import WorldSpec
from envmap.grid.world.splits import layouts_at
from envmap.imports import object_name
from envmap.worlds.minigrid.adapter import MiniGridAdapter
from envmap.worlds.minigrid.envs import changed_arguments, make_env, read_spec, register, reset, rule_wrappers

RESETS_COMPARED = 8


def load_id(env_id: str, env_args: Mapping[str, Any], is_typed: bool = False) -> MiniGridAdapter:
    """The world of an id, whose package is imported only if the user has typed the id."""
    if is_typed:
        register(env_id)
    env = unwrap_minigrid(make_env(env_id, env_args))
    reset(env, seed=0)  # some envs settle their step limit only here
    return _adapter_of(replace(read_spec(env), env_id=env_id, env_args=dict(env_args)), env_id * is_typed)


@cache
def _adapter_of(spec: WorldSpec, typed_id: str) -> MiniGridAdapter:
    """One for each id, since it takes hundreds of resets to learn its splits and its palette."""
    return MiniGridAdapter(spec, partial(make_env, spec.env_id, spec.env_args), typed_id)


def load_running(env: gym.Env) -> MiniGridAdapter:
    """The world of an env that the user steps. It has an id only if that alone makes it."""
    inner = unwrap_minigrid(env)
    is_stock = inner.spec and inner.spec.id in gym.registry and not changed_arguments(inner.spec.id, inner.spec.kwargs)
    spec = read_spec(inner)
    return MiniGridAdapter(spec if is_stock else replace(spec, env_id=object_name(inner)), partial(deepcopy, inner))


def load_object(given: gym.Env | Callable[[], gym.Env]) -> MiniGridAdapter:
    """The world of an id where one makes the same env, so that its runs open without the object."""
    maker = _to_maker(given)
    env = maker()
    inner = unwrap_minigrid(env)
    require(
        not any(isinstance(wrapper, ViewSizeWrapper) for wrapper in iter_wrappers(env)),
        "envmap reads views beneath ViewSizeWrapper. Make the env with agent_view_size=... instead.",
    )
    reset(env, seed=0)
    require(
        inner.max_steps >= 1, f"This env's max_steps is {inner.max_steps}, so no step could be taken. Use 1 or more."
    )
    world = MiniGridAdapter(replace(read_spec(inner), env_id=object_name(inner)), maker)
    twin = _named_twin(env)
    return twin if twin and _alike(twin, world) else world


def _to_maker(given: gym.Env | Callable[[], gym.Env]) -> Callable[[], gym.Env]:
    """A function whose every env shares nothing with the others, or with the user's own."""
    if not isinstance(given, gym.Env):
        require(callable(given), f"Expected an env, its id or a function that makes one, not {type(given).__name__}.")
        if unwrap_minigrid(given()) is not unwrap_minigrid(given()):
            return given
        given = given()
    try:
        return partial(deepcopy, deepcopy(given))
    except TypeError as error:
        raise EnvmapError(f"This env cannot be copied ({error}). Pass a function that makes a new one.") from error


def _named_twin(env: gym.Env) -> MiniGridAdapter | None:
    """The world that the env's spec describes, if a file can hold all of it."""
    spec = env.spec
    only_timed = all(isinstance(wrapper, TimeLimit) for wrapper in rule_wrappers(env))
    if spec is None or spec.id not in gym.registry or not only_timed:
        return None
    arguments = changed_arguments(spec.id, spec.kwargs)
    if spec.max_episode_steps != gym.registry[spec.id].max_episode_steps:
        arguments["max_episode_steps"] = spec.max_episode_steps
    try:
        return load_id(spec.id, json.loads(json.dumps(arguments)))
    except (TypeError, EnvmapError):
        return None


def _alike(twin: MiniGridAdapter, world: MiniGridAdapter) -> bool:
    """A spec says how an env was made, but the env may have been changed since."""

    def description(each: MiniGridAdapter) -> tuple[object, ...]:
        layouts = [(layout.id, layout.start) for layout in layouts_at(each, range(RESETS_COMPARED))]
        return each.view_size, each.see_through, each.max_steps, layouts

    return description(twin) == description(world)
