"""From what the user gave as an env to a `WorldSpec`."""

import json
from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from functools import partial
from pathlib import Path

import gymnasium as gym
from gymnasium.wrappers import TimeLimit
from minigrid.wrappers import ViewSizeWrapper

from envmap.arguments import JsonArgs, parse_json_args
from envmap.config import DEFAULT_ENV
from envmap.errors import EnvmapError, require
from envmap.grid.world.envs import iter_wrappers, own_arguments, register, reset, rule_wrappers, unwrap_minigrid
from envmap.grid.world.own import World, names_own_world, needs_minigrid
from envmap.grid.world.plans.files import is_plan_name
from envmap.grid.world.splits import layouts_at
from envmap.grid.world.worlds import ObjectWorld, WorldSpec
from envmap.imports import object_name

EnvLike = str | Path | World | gym.Env | Callable[[], gym.Env]
"""An id, the path of plans or of episodes, a `World`, an env, or a function that makes one."""

RESETS_COMPARED = 8


def choose_world(env: EnvLike | None, env_args: JsonArgs = None, own: WorldSpec | None = None) -> WorldSpec:
    """The world that the user gave, else the model's `own`, else the default. It must be MiniGrid's, or plans."""
    if own and env is None:
        own.require_minigrid("This job")
    if isinstance(env, World) or names_own_world(env):
        raise needs_minigrid("This job", env if isinstance(env, str | Path) else object_name(env))
    env = str(env) if isinstance(env, Path) else env
    if not (env is None or isinstance(env, str)):
        require(not env_args, "env_args go with an env's id. Give them to gym.make, or pass the id.")
        return _world_of_object(env)
    if env and not is_plan_name(env):
        register(env)
    if own is not None and env in (None, own.env_id):
        return WorldSpec.named(own.env_id, own.env_args | parse_json_args(env_args, "--env-args"))
    return WorldSpec.named(env or DEFAULT_ENV, parse_json_args(env_args, "--env-args"))


def _world_of_object(given: gym.Env | Callable[[], gym.Env]) -> WorldSpec:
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
    facts = replace(WorldSpec.from_env(inner), env_id=object_name(inner))
    world = ObjectWorld(**vars(facts), maker=maker)
    twin = _named_twin(env)
    return twin if twin and _alike(twin, world) else world


def _to_maker(given: gym.Env | Callable[[], gym.Env]) -> Callable[[], gym.Env]:
    """Each call gives an env that shares nothing with the others, or with the user's own."""
    if not isinstance(given, gym.Env):
        require(callable(given), f"Expected an env, its id or a function that makes one, not {type(given).__name__}.")
        if unwrap_minigrid(given()) is not unwrap_minigrid(given()):
            return given
        given = given()
    try:
        return partial(deepcopy, deepcopy(given))
    except TypeError as error:
        raise EnvmapError(f"This env cannot be copied ({error}). Pass a function that makes a new one.") from error


def _named_twin(env: gym.Env) -> WorldSpec | None:
    """The world that the env's spec describes, if a file can hold all of it."""
    spec = env.spec
    only_timed = all(isinstance(wrapper, TimeLimit) for wrapper in rule_wrappers(env))
    if spec is None or spec.id not in gym.registry or not only_timed:
        return None
    arguments = own_arguments(spec.id, spec.kwargs)
    if spec.max_episode_steps != gym.registry[spec.id].max_episode_steps:
        arguments["max_episode_steps"] = spec.max_episode_steps
    try:
        return WorldSpec.named(spec.id, json.loads(json.dumps(arguments)))
    except (TypeError, EnvmapError):
        return None


def _alike(twin: WorldSpec, world: WorldSpec) -> bool:
    """A spec says how an env was made, but the env may have been changed since."""

    def description(each: WorldSpec) -> tuple[object, ...]:
        layouts = [(layout.id, layout.start) for layout in layouts_at(each, range(RESETS_COMPARED))]
        return each.view_size, each.see_through, each.max_steps, layouts

    return description(twin) == description(world)
