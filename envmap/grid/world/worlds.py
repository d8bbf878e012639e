"""A world is the source of layouts: a MiniGrid env or some plans, and the facts that follow from them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import gymnasium as gym
from minigrid.core.grid import Grid
from minigrid.core.world_object import WorldObj
from minigrid.minigrid_env import MiniGridEnv

from envmap.config import LARGEST_GRID, LARGEST_VIEW
from envmap.errors import require
from envmap.grid.world.envs import is_view_size, make_env, minigrid_of, reset, rule_wrappers
from envmap.grid.world.plans.env import ArrayGrid, SourceEnv
from envmap.grid.world.plans.registry import is_plan_name, plan_source
from envmap.grid.world.plans.sources import PlanSource

# What an env must inherit unchanged for the batched simulator to stand in for it.
_RULES = ("reset", "step", "gen_obs", "gen_obs_grid", "get_view_exts", "front_pos", "dir_vec", "_reward")
_RESETS_INSPECTED = 32


@dataclass(frozen=True)
class World:
    """Plain data, as files hold it."""

    env_id: str  # perhaps `my_package:MyMaze-v0`, `offices`, or the path of plans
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

    @staticmethod
    def named(env_id: str, env_args: Mapping[str, Any] | None = None) -> "World":
        """The world of plans, or of an id that is registered already."""
        args = dict(env_args or {})
        if is_plan_name(env_id):
            plans = plan_source(env_id, args, afresh=True)
            return World(env_id, args, plans.size, plans.arguments.agent_view_size, False, plans.max_steps)
        env = minigrid_of(make_env(env_id, args))
        reset(env, seed=0)  # some envs settle their step limit only here
        return replace(World.of(env), env_id=env_id, env_args=args)

    @staticmethod
    def of(env: MiniGridEnv) -> "World":
        """The facts of an env that somebody else made, perhaps with arguments that we do not know."""
        name = env.spec.id if env.spec else type(env).__name__
        size = (int(env.width), int(env.height))
        return World(name, {}, size, int(env.agent_view_size), bool(env.see_through_walls), int(env.max_steps))

    @property
    def plans(self) -> PlanSource | None:
        """None for a MiniGrid id."""
        return plan_source(self.env_id, self.env_args) if is_plan_name(self.env_id) else None

    @property
    def cell_metres(self) -> float | None:
        """None unless its layouts are of buildings."""
        return plans.cell if (plans := self.plans) else None

    def make(self) -> MiniGridEnv:
        """A new env, without wrappers."""
        return minigrid_of(self._make_wrapped())

    def make_with_rules(self) -> gym.Env:
        """A new env to reset and step. It keeps its wrappers only if one may change the rules, as a time limit does."""
        env = self._make_wrapped()
        return env if rule_wrappers(env) else minigrid_of(env)

    def _make_wrapped(self) -> gym.Env:
        return SourceEnv(plans) if (plans := self.plans) else make_env(self.env_id, self.env_args)


@dataclass(frozen=True)
class ObjectWorld(World):
    """A world that no id describes. Files keep its facts, but cannot make it again."""

    maker: Callable[[], gym.Env]

    def _make_wrapped(self) -> gym.Env:
        return self.maker()


def check_grid_size(size: tuple[int, int]) -> None:
    """Fail unless (width, height) is within envmap's limits."""
    require(
        min(size) >= 3 and max(size) <= LARGEST_GRID,
        f"Each side of a grid must be from 3 to {LARGEST_GRID} cells, not {size[0]}x{size[1]}. "
        "Use a world within that limit, or map it in parts.",
    )


@cache
def keeps_basic_rules(world: World) -> bool:
    """Whether MiniGrid's own step and objects are all there is to the world, and the grid shows all of it."""
    if world.plans:
        return True
    env: MiniGridEnv = world.make_with_rules()
    if isinstance(env, gym.Wrapper):
        return False
    if any(getattr(type(env), rule) is not getattr(MiniGridEnv, rule) for rule in _RULES):
        return False
    for seed in range(_RESETS_INSPECTED):
        reset(env, seed)
        things = [thing for thing in env.grid.grid if thing]
        custom = any(type(thing).__module__ != WorldObj.__module__ or thing.contains for thing in things)
        if custom or type(env.grid) not in (Grid, ArrayGrid) or env.max_steps != world.max_steps:
            return False
    return True
