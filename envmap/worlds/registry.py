"""The one resolver: from what the user gave as an env, or what a file says, to a loaded world."""

import inspect
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym

from envmap import storage
from envmap.arguments import JsonArgs, parse_json_args
from envmap.config import DEFAULT_ENV
from envmap.errors import EnvmapError, did_you_mean, first_line, require
from envmap.grid.adapter import WorldAdapter
from envmap.grid.data.shards import EpisodeManifest, StoredEpisodes
from envmap.grid.sensors.registry import sensor_of
from envmap.grid.world.description import World
from envmap.grid.world.legend import Legend
from envmap.grid.world.spec import WorldSpec
from envmap.imports import import_module, import_object, is_code_name, is_object_name, object_name
from envmap.training.runs import finished_manifest
from envmap.worlds.buildings.plans.files import is_plan_name, load_plans
from envmap.worlds.crafter import Crafter
from envmap.worlds.gym import GymAdapter
from envmap.worlds.memory_maze.layouts import CLASSES, DESIGNS, TARGETS
from envmap.worlds.memory_maze.world import MemoryMaze, MemoryMazeGame, WallsOnly
from envmap.worlds.minigrid.user_envs import load_id, load_object, load_running
from envmap.worlds.minihack import MiniHack
from envmap.worlds.recorded import RecordedAdapter, holds_episodes

SHIPPED_WORLDS: dict[str, Callable[..., World]] = {
    "crafter": Crafter,
    **{f"memory-maze-{side}x{side}": partial(MemoryMaze, side) for side in (9, 15)},
    **{f"MemoryMaze-{side}x{side}-v0": partial(MemoryMazeGame, side) for side in DESIGNS},
}
MAZES_GYM_IDS = {f"memory_maze:{name}": name for name in SHIPPED_WORLDS if name.startswith("MemoryMaze")}
MINIHACK = "minihack-"  # before the name of one of its tasks

EnvLike = str | Path | World | gym.Env | Callable[[], gym.Env]
"""An id, the path of plans or of episodes, a `World`, an env, or a function that makes one."""


def resolve_world(env: EnvLike | None, env_args: JsonArgs = None, home: WorldSpec | None = None) -> WorldAdapter:
    """The world that the user gave, else the `home` of their model or run, else the default. It may import code."""
    env = str(env) if isinstance(env, Path) else env
    env = MAZES_GYM_IDS.get(env, env) if isinstance(env, str) else env
    arguments = parse_json_args(env_args, "--env-args")
    if home and env in (None, home.env_id):
        arguments = home.env_args | arguments
    if env is None:
        name = home.env_id if home else DEFAULT_ENV
        is_gone = home and home.described and not (is_shipped(name) or holds_episodes(name) or _is_code(name))
        require(not is_gone, f"This was made from the episodes in {name}, which are not there. Give --data or --env.")
        return reopen_world(name, arguments)
    _refuse_foreign_id(env)
    thing: Any = import_object(env) if isinstance(env, str) and _names_a_class(env) else env
    if isinstance(thing, World) or (isinstance(thing, type) and issubclass(thing, World)):
        name, kept = (env, arguments) if isinstance(env, str) else (object_name(env), {})
        return _load_described(_make(thing, arguments), name, kept)
    if isinstance(env, str):
        world = reopen_world(env, arguments, is_typed=True)
        has_spare_targets = home and (home.legend.names, world.legend.names) == ((*CLASSES,), (*CLASSES, *TARGETS))
        return WallsOnly(env) if has_spare_targets and not world.can_be_walked else world
    require(not arguments, "env_args go with an env's id. Give them to gym.make, or pass the id.")
    return load_object(thing)


def reopen_world(name: str, arguments: dict[str, Any], is_typed: bool = False) -> WorldAdapter:
    """The world of a name. Names also come from files, so nothing of the user's is imported unless it `is_typed`."""
    if is_shipped(name):
        return _load_described(load_world(name, **arguments), name, arguments)
    if holds_episodes(name):
        require(not arguments, "Recorded episodes take no --env-args. Leave them out.")
        return RecordedAdapter(name)
    if is_plan_name(name):
        return load_plans(name, arguments)
    require(
        not is_object_name(name),
        f"This was made with the env object {name}, which a file cannot hold. Pass it again as env=, in Python.",
    )
    require(is_typed or not _is_code(name), f"envmap runs the code of {name} only when you name it. Add --env {name}.")
    return load_id(name, arguments, is_typed)


def resolve_running(env: gym.Env, world: World | str | None, home: WorldSpec | None) -> WorldAdapter:
    """The world of an env that the user steps, for a model from `home`. A shipped world need not be given."""
    if world is None and not (home and home.described):
        return load_running(env)
    if home is None:
        return resolve_world(world)
    require(home.described, "This is for MiniGrid. Leave world out, or train one: envmap.train(world, out).")
    world = home.env_id if world is None and is_shipped(home.env_id) else world
    world = load_world(world) if isinstance(world, str) else world
    if not isinstance(world, World):
        raise EnvmapError("This is not for MiniGrid. Pass world=, an instance of your World.")
    names = home.legend.names
    is_alike = home.facts.has_only_steps or Legend.from_classes(getattr(world, "classes", None)).names == names
    require(is_alike, f"This is for the classes {list(names)}.")
    require(world.sensor == sensor_of(home.facts), f"This is for {sensor_of(home.facts)!r}, not {world.sensor!r}.")
    has_layouts = home.facts.has_layouts and type(world).layout is not World.layout  # it may have trained elsewhere
    spec = replace(home.spec, described=replace(home.facts, has_layouts=has_layouts))
    return getattr(world, "envmap_adapter", GymAdapter)(spec, world)


def resolve_episodes(folder: Path, envs: list[Any], env_args: JsonArgs) -> tuple[WorldAdapter, StoredEpisodes | None]:
    """The world of the episodes in `folder`, which any of `envs` must name. Also those, if it does not replay them."""
    home = storage.read_record(finished_manifest(folder, "episodes"), "episodes", EpisodeManifest).world
    if home.described:
        require(
            list(map(str, envs)) in ([], [str(folder)]), f"{folder} holds the episodes. Give --env or --data, not both."
        )
        return resolve_world(folder, env_args), None
    world = resolve_world(envs[0] if envs else None, env_args, home)
    is_theirs = (world.env_id, world.env_args, world.size) == (home.env_id, home.env_args, home.size) and len(envs) < 2
    require(is_theirs, f"The episodes in {folder} are of {home.env_id}. Give --env or --data, not both.")
    return world, StoredEpisodes(folder)


def is_shipped(name: str) -> bool:
    return name in SHIPPED_WORLDS or (name.startswith(MINIHACK) and not Path(name).exists())


def load_world(name: str, **arguments: Any) -> World:
    """A shipped `World`, whose `make_env` gives a Gymnasium env.

    They are `crafter`, tasks such as `minihack-Corridor-R5`, and Memory Maze's game from `MemoryMaze-9x9-v0` to
    `MemoryMaze-15x15-v0`. `memory-maze-9x9` and `memory-maze-15x15` are those mazes with their walls alone.
    """
    known = ", ".join([*SHIPPED_WORLDS, f"{MINIHACK}TASK"])
    require(
        isinstance(name, str) and is_shipped(name),
        f"Unknown world {name!r}.{did_you_mean(str(name), SHIPPED_WORLDS)} Use one of {known}.",
    )
    if name in SHIPPED_WORLDS:
        return _make(SHIPPED_WORLDS[name], arguments)
    return _make(MiniHack, {"name": name.removeprefix(MINIHACK)} | arguments)


def _refuse_foreign_id(env: object) -> None:
    """A shipped world's package has Gym ids of its own, such as CrafterReward-v1."""
    found = isinstance(env, str) and re.fullmatch(r"(?:.*:)?((?:MemoryMaze|Crafter|MiniHack)[-\w]*)-v\d", env)
    if found and env not in SHIPPED_WORLDS:
        ours = [name for name in SHIPPED_WORLDS if name[:5] == found[1][:5] or name == found[1][:7].lower()]
        same_size = [name for name in ours if name[:-3] in found[1]]
        name = " or ".join(same_size or ours) or MINIHACK + found[1].partition("-")[2]
        raise EnvmapError(f"envmap makes {env} itself. Give {name}.")


def _make(given: Any, arguments: dict[str, Any]) -> World:
    if isinstance(given, World):
        require(not arguments, "env_args go with a world's name or class. Give them when you make it.")
        return given
    try:
        inspect.signature(given).bind(**arguments)
    except TypeError as error:
        raise EnvmapError(f"Cannot make the world: {first_line(error)}. Check --env-args.") from error
    return given(**arguments)


def _load_described(world: World, name: str, arguments: dict[str, Any]) -> GymAdapter:
    return getattr(world, "envmap_adapter", GymAdapter).load(world, name, arguments)


def _is_code(name: str) -> bool:
    """Whether only the user's code can make the world of this name."""
    return is_object_name(name) or (is_code_name(name) and name.rpartition(":")[2] not in gym.registry)


def _names_a_class(name: str) -> bool:
    """Whether it names an attribute of a module, which this imports, and not an id that the module registers."""
    module, _, attribute = name.rpartition(":")
    return not is_object_name(name) and _is_code(name) and hasattr(import_module(module), attribute)
