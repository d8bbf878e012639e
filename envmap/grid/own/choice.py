"""From what the user gave as an env to a world, which need not be MiniGrid's."""

import inspect
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from envmap.arguments import JsonArgs, parse_json_args
from envmap.errors import EnvmapError, did_you_mean, first_line, require
from envmap.grid.own.live import open_world
from envmap.grid.own.recorded import open_recorded
from envmap.grid.world.own import SHIPPED_WORLDS, World, holds_episodes, names_own_world
from envmap.grid.world.user_envs import EnvLike, choose_world
from envmap.grid.world.worlds import WorldSpec
from envmap.imports import import_object, is_code_name, is_object_name, object_name


def choose_any_world(env: EnvLike | None, env_args: JsonArgs = None, own: WorldSpec | None = None) -> WorldSpec:
    """The world that the user gave, else the model's `own`, else the default."""
    arguments = parse_json_args(env_args, "--env-args")
    if env is None and own and own.own:
        return name_own_world(own.env_id, own.env_args | arguments)
    if not names_own_world(env):
        return choose_world(env, env_args, own)
    if isinstance(env, str | Path) and (env in SHIPPED_WORLDS or holds_episodes(env)):
        return name_own_world(str(env), (own.env_args if own and own.env_id == env else {}) | arguments)
    if isinstance(env, str):
        arguments = (own.env_args if own and own.env_id == env else {}) | arguments
        return open_world(_make(import_object(env), arguments), env, arguments)
    return open_world(_make(env, arguments), object_name(env), {})


def name_any_world(name: str, arguments: dict[str, Any]) -> WorldSpec:
    """From a file's settings, which do not say whether it is MiniGrid's."""
    is_own = name in SHIPPED_WORLDS or holds_episodes(name)
    return name_own_world(name, arguments) if is_own else WorldSpec.named(name, arguments)


def name_own_world(name: str, arguments: dict[str, Any]) -> WorldSpec:
    """A shipped world or a folder of episodes. It imports nothing of the user's, since names also come from files."""
    if name in SHIPPED_WORLDS:
        return open_world(load_world(name, **arguments), name, arguments)
    if holds_episodes(name):
        require(not arguments, "Recorded episodes take no --env-args. Leave them out.")
        return open_recorded(name)
    require(
        not is_object_name(name), f"This was made with the world {name}, which a file cannot hold. Pass it as env=."
    )
    require(not is_code_name(name), f"envmap runs the code of {name} only when you name it. Add --env {name}.")
    raise EnvmapError(f"This was made from the episodes in {name}, which are not there. Give --data or --env.")


def load_world(name: str, **arguments: Any) -> World:
    """A shipped `World`: `crafter`, `memory-maze-9x9` or `memory-maze-15x15`. Its `make_env` gives a Gymnasium env."""
    require(
        isinstance(name, str) and name in SHIPPED_WORLDS,
        f"Unknown world {name!r}.{did_you_mean(str(name), SHIPPED_WORLDS)} Use one of {', '.join(SHIPPED_WORLDS)}.",
    )
    return _make(resolve_name(SHIPPED_WORLDS[name]), arguments)


def _make(given: Any, arguments: dict[str, Any]) -> World:
    if isinstance(given, World):
        require(not arguments, "env_args go with a world's name or class. Give them when you make it.")
        return given
    try:
        inspect.signature(given).bind(**arguments)
    except TypeError as error:
        raise EnvmapError(f"Cannot make {given.__name__}: {first_line(error)}. Check --env-args.") from error
    return given(**arguments)
