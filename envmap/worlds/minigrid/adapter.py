"""A MiniGrid env as a world."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from types import MappingProxyType
from typing import Any, get_args

import gymnasium as gym
import numpy as np
from minigrid.core.grid import Grid
from minigrid.core.world_object import WorldObj
from minigrid.minigrid_env import MiniGridEnv

from envmap.config import (
    COLLECTED_EPISODES,
    DEFAULT_ENV,
    EXPERT,
    OBSTRUCTED_MAZE,
    TYPICAL_MAZE_SEED,
    TYPICAL_SEED,
    AgentConfig,
    AgentInput,
    BonusName,
    PolicyInput,
    Preset,
    Role,
    RouteInput,
    TrainConfig,
)
from envmap.core.seeding import rng_for
from envmap.errors import require
from envmap.grid.adapter import WorldAdapter
from envmap.grid.data.shards import EpisodeManifest
from envmap.grid.data.walks import Walk, WalkPair
from envmap.grid.evaluation.methods import Method
from envmap.grid.evaluation.whole_maps import Verdicts
from envmap.grid.mapping.whole_maps import WholeMaps
from envmap.grid.model.network import MapNetwork
from envmap.grid.rl.agents import Agent
from envmap.grid.rl.inputs import MapInput
from envmap.grid.sensors.base import Sensor
from envmap.grid.sensors.registry import example_readings
from envmap.grid.sensors.truth import unwrap_minigrid
from envmap.grid.tasks.excerpts import crop_episode
from envmap.grid.world.actions import DONE, DROP, FORWARD, LEFT, PICK_UP, RIGHT, TOGGLE
from envmap.grid.world.batch import Batch, EnvBatch
from envmap.grid.world.cells import (
    CODES,
    COLOUR,
    EMPTY,
    FIELD_SIZES,
    IS_BOX,
    IS_CUSTOM,
    IS_DOOR,
    IS_LOCKED,
    PORTABLE,
    to_kinds,
)
from envmap.grid.world.layouts import NO_TARGET, Layout, stack_grids
from envmap.grid.world.spec import ReadingSpec, WorldSpec
from envmap.grid.world.splits import draw_layouts, layouts_at
from envmap.grid.world.tiles import note_custom_objects
from envmap.training.code import code_digest
from envmap.worlds.minigrid import scores
from envmap.worlds.minigrid.envs import (
    TARGETS,
    encode_grid,
    find_target,
    read_layout,
    register,
    require_minigrid,
    reset,
    rule_wrappers,
)
from envmap.worlds.minigrid.followed import FollowedEnv, motion_beneath
from envmap.worlds.minigrid.policy.inputs import MiniGridInput
from envmap.worlds.minigrid.references.registry import make_reference, references_for
from envmap.worlds.minigrid.simulator import Simulator, StockBatch

# What an env must inherit unchanged for the batched simulator to stand in for it.
_RULES = ("reset", "gen_obs", "gen_obs_grid", "get_view_exts", "front_pos", "dir_vec", "_reward")
RESETS_INSPECTED = 32
LAYOUTS_READ = 256  # for the palette
HARD_TASK_FILM = {"agent": EXPERT, "steps": 1000}
TYPICAL_SEEDS = {DEFAULT_ENV: TYPICAL_SEED, OBSTRUCTED_MAZE: TYPICAL_MAZE_SEED}
_TYPE_AND_COLOUR = CODES[:, 0].astype(int) * FIELD_SIZES[1] + COLOUR


class MiniGridAdapter(WorldAdapter):
    """A world whose layouts are the resets of the envs that `make_env` makes."""

    agents: Mapping[str, Agent] = MappingProxyType({})  # MiniGrid's are those of the registry
    walks_once = False
    excerpt = staticmethod(crop_episode)
    keys = MappingProxyType(
        {"left": LEFT, "right": RIGHT, "up": FORWARD, "p": PICK_UP, "d": DROP, "t": TOGGLE, "return": DONE}
    )
    keys_help = "arrows: turn and move    P: pick up    D: drop    T: toggle    Enter: done"

    def __init__(self, spec: WorldSpec, make_env: Callable[[], gym.Env], typed_id: str = "") -> None:
        """`typed_id` is its id if the user gave that, so that a worker may import its package too."""
        super().__init__(spec)
        self.make_env = make_env
        self.typed_id = typed_id

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        register(self.typed_id)

    def make(self) -> MiniGridEnv:
        """A new env, without wrappers."""
        return unwrap_minigrid(self.make_env())

    def make_with_rules(self) -> gym.Env:
        """A new env to reset and step. It keeps its wrappers only if one may change the rules, as a time limit does."""
        env = self.make_env()
        return env if rule_wrappers(env) else unwrap_minigrid(env)

    @cached_property
    def action_count(self) -> int:  # type: ignore[override]
        return int(self.make().action_space.n)

    @cached_property
    def digest(self) -> str | None:  # type: ignore[override]
        return code_digest(self.make())

    @cached_property
    def has_targets(self) -> bool:
        """Whether its layouts have a `target`."""
        return type(self.make()).step in TARGETS

    @cached_property
    def is_quick(self) -> bool:  # type: ignore[override]
        return self.keeps_basic_rules and not self.has_targets

    @cached_property
    def keeps_basic_rules(self) -> bool:
        """Whether MiniGrid's own step, its objects and a target are all there is to it, as in the simulator."""
        env: MiniGridEnv = self.make_with_rules()
        if isinstance(env, gym.Wrapper) or type(env).step not in (MiniGridEnv.step, *TARGETS):
            return False
        if any(getattr(type(env), rule) is not getattr(MiniGridEnv, rule) for rule in _RULES):
            return False
        for seed in range(RESETS_INSPECTED):
            reset(env, seed)
            things = [thing for thing in env.grid.grid if thing]
            boxed = [thing.contains for thing in things if thing.contains]
            is_custom = any(type(thing).__module__ != WorldObj.__module__ for thing in things + boxed)
            has_a_plain_grid = type(env.grid) is Grid or type(env.grid).__module__.startswith("envmap.")
            if is_custom or not has_a_plain_grid or env.max_steps != self.max_steps:
                return False
            if any(thing.contains for thing in boxed) or (self.has_targets and find_target(env) == NO_TARGET):
                return False
        return True

    def layout_maker(self) -> Callable[[int], Layout]:
        # Some BabyAI levels remember their last layout, so that only a new env makes a seed's own.
        shared = self.make() if self.keeps_basic_rules else None
        if shared:
            shared.gen_obs = lambda: {"image": None}  # the first view is half of a reset's cost

        def layout_at(seed: int) -> Layout:
            env = shared or self.make_with_rules()
            reset(env, seed)
            grid = encode_grid(shared.grid) if shared else unwrap_minigrid(env).grid.encode()
            if not shared:
                note_custom_objects(unwrap_minigrid(env).grid)
            require(
                grid.shape[:2] == self.size,
                f"{self.env_id} changes size between resets. Fix its size, or use MapWrapper with minigrid.",
            )
            return read_layout(unwrap_minigrid(env), int(seed), grid)

        return layout_at

    def make_batch(self, bank: Sequence[Layout], count: int, needs_envs: bool) -> Batch:
        return (Simulator if self.keeps_basic_rules and not needs_envs else StockBatch)(self, bank, count)

    def follow(self, env: Any) -> EnvBatch:
        return FollowedEnv(self, env)

    def motion_in(self, env: Any) -> np.ndarray | None:
        return motion_beneath(env)

    @cached_property
    def palette(self) -> np.ndarray:
        """The kinds in training layouts, with every state of doors and custom objects, and all that boxes may hold."""
        present = np.zeros(len(CODES), bool)
        present[EMPTY] = present[stack_grids(draw_layouts(self, "train", LAYOUTS_READ, rng_for("palette")))] = True
        doors = IS_DOOR & np.isin(COLOUR, COLOUR[present & IS_DOOR])
        custom = IS_CUSTOM & np.isin(_TYPE_AND_COLOUR, _TYPE_AND_COLOUR[present])
        return np.flatnonzero(present | doors | custom | (PORTABLE & (present & IS_BOX).any()))

    def walker(self, sensor: Sensor | None = None, is_scored: bool = False) -> str:
        return "frontier"

    @property
    def explorers(self) -> list[str]:
        return ["random", "frontier", "information-gain"]

    def recipe(self, sizes: list[tuple[int, int]], sensor: Sensor, preset: Preset | None) -> TrainConfig:
        return TrainConfig.for_scans() if sensor.scan_cell else TrainConfig.for_preset(preset, sensor.exact)

    def check_readings(self, sensor: Sensor, config: TrainConfig | None = None) -> ReadingSpec:
        return ReadingSpec.from_examples(example_readings(sensor, self.palette, self.view_size))

    def task_episodes(self, collect: Callable[[], Sequence[WalkPair]], crop: int | None, rng: Any) -> Any:
        return collect()

    def episode_plan(self, steps: int | None) -> EpisodeManifest:
        return EpisodeManifest(self, COLLECTED_EPISODES, 0, "", "")

    def references(self, sensor: Sensor, told_poses: bool = True) -> list[str]:
        return references_for(self, sensor, told_poses)

    def make_reference(self, name: str, sensor: Sensor) -> Method:
        return make_reference(name, self, sensor)

    def judge_whole_maps(self, maps: WholeMaps, truth: np.ndarray, walks: Sequence[Walk]) -> Verdicts:
        return super().judge_whole_maps(maps, truth, walks) | scores.judge_routes(maps, truth, walks, self)

    def score_walks(self, walks: Sequence[Walk]) -> list[dict[str, float]]:
        return scores.score_walks(walks)

    @property
    def demo(self) -> dict[str, Any]:
        return super().demo | {"seed": TYPICAL_SEEDS.get(self.env_id, 0)} | (HARD_TASK_FILM if self.has_targets else {})

    def policy_input(
        self, observation: PolicyInput, window: int, network: MapNetwork | None, route_actions: bool = False
    ) -> MapInput:
        require(
            not route_actions, "MiniGrid's routes are no actions. Leave route_actions out, or describe it as a World."
        )
        objects = not network or network.knows_objects
        # Under rules of an env's own, an action that changes nothing in view may still matter.
        return MiniGridInput(observation, window, network, self.view_size, objects, masks=self.keeps_basic_rules)

    def agent_recipe(
        self, role: Role, bonus: BonusName | None, shown: AgentInput | None, mix: Sequence[Any]
    ) -> AgentConfig:
        for world in mix:
            require_minigrid("A mix of envs", world)
            is_mixable = len(mix) == 1 or world.keeps_basic_rules
            require(is_mixable, f"{world.env_id} has rules of its own, so no mix can have it. Train an agent apart.")
        require(len({(world.view_size, world.see_through) for world in mix}) == 1, "A mix needs envs with one view.")
        has_objects = any((IS_DOOR | PORTABLE)[world.palette].any() and world.action_count > TOGGLE for world in mix)
        on_routes = shown in get_args(RouteInput) if shown else bonus in (None, "discovery")
        if role == "explorer" or not on_routes:
            recipe = replace(AgentConfig.for_role(role, bonus), handles_objects=has_objects)
            return replace(recipe, bonus_weight=1.0) if bonus == "discovery" else recipe
        locked_doors = sum(IS_LOCKED[to_kinds(layouts_at(world, [0])[0].grid)].sum() for world in mix)
        recipe = AgentConfig.for_routes(int(locked_doors), bonus or "discovery")
        return replace(recipe, handles_objects=has_objects, masks=self.keeps_basic_rules)
