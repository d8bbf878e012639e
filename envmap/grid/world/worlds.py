"""A world's facts, as files hold them, and the source of its layouts."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from typing import Any

import gymnasium as gym
import numpy as np
from minigrid.core.constants import OBJECT_TO_IDX
from minigrid.core.grid import Grid
from minigrid.core.world_object import WorldObj
from minigrid.envs import BlockedUnlockPickupEnv, KeyCorridorEnv, UnlockEnv, UnlockPickupEnv
from minigrid.envs.obstructedmaze import ObstructedMazeEnv
from minigrid.minigrid_env import MiniGridEnv

from envmap.config import LARGEST_GRID, LARGEST_VIEW, Split
from envmap.errors import EnvmapError, require
from envmap.grid.world.cells import CODES, EMPTY, to_kinds
from envmap.grid.world.envs import is_view_size, make_env, pose_of, reset, rule_wrappers, unwrap_minigrid
from envmap.grid.world.layouts import NO_TARGET, Layout, LayoutSource, find_filled_splits
from envmap.grid.world.legend import Legend
from envmap.grid.world.own import OwnFacts, needs_minigrid
from envmap.grid.world.plans.env import ArrayGrid
from envmap.grid.world.plans.files import is_plan_name, plan_source
from envmap.grid.world.tiles import note_own_objects

# What an env must inherit unchanged for the batched simulator to stand in for it.
_RULES = ("reset", "gen_obs", "gen_obs_grid", "get_view_exts", "front_pos", "dir_vec", "_reward")
# The stock steps that add only this: the task is done when the env's attribute of this name is picked up or opened.
_TARGETS = {
    UnlockEnv.step: "door",
    UnlockPickupEnv.step: "obj",
    BlockedUnlockPickupEnv.step: "obj",
    KeyCorridorEnv.step: "obj",
    ObstructedMazeEnv.step: "obj",
}
_RESETS_INSPECTED = 32


@dataclass(frozen=True)
class WorldSpec:
    """Plain data, as files hold it."""

    env_id: str  # perhaps `my_package:MyMaze-v0`, `offices`, or the path of plans
    env_args: dict[str, Any] = field(hash=False)
    size: tuple[int, int]  # a usual one, if it is the user's own and they differ
    view_size: int
    see_through: bool
    max_steps: int
    own: OwnFacts | None = field(default=None, kw_only=True)  # unless it is MiniGrid's, or plans

    def __post_init__(self) -> None:
        check_grid_size(self.size)
        require(
            is_view_size(self.view_size),
            f"A view's side is odd, from 3 to {LARGEST_VIEW}, not {self.view_size}. Change agent_view_size.",
        )

    @staticmethod
    def named(env_id: str, env_args: Mapping[str, Any] | None = None) -> "WorldSpec":
        """The world of plans, or of an id that is registered already."""
        args = dict(env_args or {})
        if is_plan_name(env_id):
            plans = plan_source(env_id, args, afresh=True)
            return WorldSpec(env_id, args, plans.size, plans.arguments.agent_view_size, False, plans.max_steps)
        env = unwrap_minigrid(make_env(env_id, args))
        reset(env, seed=0)  # some envs settle their step limit only here
        return replace(WorldSpec.from_env(env), env_id=env_id, env_args=args)

    @staticmethod
    def from_env(env: MiniGridEnv) -> "WorldSpec":
        """The facts of an env that somebody else made, perhaps with arguments that we do not know."""
        name = env.spec.id if env.spec else type(env).__name__
        size = (int(env.width), int(env.height))
        return WorldSpec(name, {}, size, int(env.agent_view_size), bool(env.see_through_walls), int(env.max_steps))

    @property
    def source(self) -> LayoutSource:
        if self.own:
            raise EnvmapError(f"{self.env_id} has not been opened. Pass it again as env=, or with --env.")
        return plan_source(self.env_id, self.env_args) if is_plan_name(self.env_id) else _env_source(self)

    @property
    def legend(self) -> Legend | None:
        return self.own.legend if self.own else None

    def require_minigrid(self, what: str) -> None:
        """Fail if it is the user's own. `what` starts the message."""
        if self.own:
            raise needs_minigrid(what, self.env_id)

    @property
    def action_count(self) -> int:
        return int(self.make().action_space.n)

    def make(self) -> MiniGridEnv:
        """A new env, without wrappers."""
        self.require_minigrid("This job")
        return unwrap_minigrid(self.source.make_env())

    def make_with_rules(self) -> gym.Env:
        """A new env to reset and step. It keeps its wrappers only if one may change the rules, as a time limit does."""
        env = self.source.make_env()
        return env if rule_wrappers(env) else unwrap_minigrid(env)

    @property
    def env_maker(self) -> Callable[[], gym.Env]:
        return partial(make_env, self.env_id, self.env_args)


@dataclass(frozen=True)
class ObjectWorld(WorldSpec):
    """A world that no id describes. Files keep its facts, but cannot make it again."""

    maker: Callable[[], gym.Env]

    @property
    def env_maker(self) -> Callable[[], gym.Env]:
        return self.maker


def check_grid_size(size: tuple[int, int]) -> None:
    """Fail unless (width, height) is within envmap's limits."""
    require(
        min(size) >= 3 and max(size) <= LARGEST_GRID,
        f"Each side of a grid must be from 3 to {LARGEST_GRID} cells, not {size[0]}x{size[1]}. "
        "Use a world within that limit, or map it in parts.",
    )


class EnvSource(LayoutSource):
    """Its layouts are a MiniGrid env's resets."""

    def __init__(self, world: WorldSpec) -> None:
        self.world = world

    @cached_property
    def has_targets(self) -> bool:
        return type(self.world.make()).step in _TARGETS

    @cached_property
    def filled_splits(self) -> frozenset[Split]:
        return find_filled_splits(self)

    @cached_property
    def keeps_basic_rules(self) -> bool:
        env: MiniGridEnv = self.world.make_with_rules()
        if isinstance(env, gym.Wrapper) or type(env).step not in (MiniGridEnv.step, *_TARGETS):
            return False
        if any(getattr(type(env), rule) is not getattr(MiniGridEnv, rule) for rule in _RULES):
            return False
        for seed in range(_RESETS_INSPECTED):
            reset(env, seed)
            things = [thing for thing in env.grid.grid if thing]
            boxed = [thing.contains for thing in things if thing.contains]
            custom = any(type(thing).__module__ != WorldObj.__module__ for thing in things + boxed)
            if custom or type(env.grid) not in (Grid, ArrayGrid) or env.max_steps != self.world.max_steps:
                return False
            if any(thing.contains for thing in boxed) or (self.has_targets and find_target(env) == NO_TARGET):
                return False
        return True

    def layout_maker(self) -> Callable[[int], Layout]:
        world = self.world
        # Some BabyAI levels remember their last layout, so that only a new env makes a seed's own.
        shared = world.make() if self.keeps_basic_rules else None
        if shared:
            shared.gen_obs = lambda: {"image": None}  # the first view is half of a reset's cost

        def layout_at(seed: int) -> Layout:
            env = shared or world.make_with_rules()
            reset(env, seed)
            grid = _encode(shared.grid) if shared else unwrap_minigrid(env).grid.encode()
            if not shared:
                note_own_objects(unwrap_minigrid(env).grid)
            require(
                grid.shape[:2] == world.size,
                f"{world.env_id} changes size between resets. Fix its size, or use MapWrapper with minigrid.",
            )
            return read_layout(unwrap_minigrid(env), int(seed), grid)

        return layout_at

    def make_env(self) -> gym.Env:
        return self.world.env_maker()


_env_source = cache(EnvSource)


def read_layout(env: MiniGridEnv, seed: int, grid: np.ndarray) -> Layout:
    """The env as it is now, whose encoded `grid` is at hand."""
    boxes = [(x, y, env.grid.get(x, y).contains) for x, y in np.argwhere(grid[..., 0] == OBJECT_TO_IDX["box"]).tolist()]
    boxed = tuple((x, y, int(to_kinds(np.array(inside.encode())))) for x, y, inside in boxes if inside)
    return Layout(seed, grid, pose_of(env), mission=str(env.mission), boxed=boxed, target=find_target(env))


def find_target(env: MiniGridEnv) -> tuple[int, int]:
    """Where the thing is that ends the task, in the envs that have one."""
    thing = getattr(env, _TARGETS.get(type(env).step, ""), None)
    if thing is None or thing not in env.grid.grid:
        return NO_TARGET
    y, x = divmod(env.grid.grid.index(thing), env.grid.width)
    return x, y


def _encode(grid: Grid) -> np.ndarray:
    """As `grid.encode()`, several times faster."""
    empty = CODES[EMPTY].tobytes()
    rows = b"".join([bytes(thing.encode()) if thing else empty for thing in grid.grid])
    return np.frombuffer(rows, np.uint8).reshape(grid.height, grid.width, 3).swapaxes(0, 1).copy()
