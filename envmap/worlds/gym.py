"""The Gymnasium env of a `World`, as a world."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, get_args

import gymnasium as gym
import numpy as np

from envmap.arguments import convert
from envmap.config import (
    AgentConfig,
    AgentInput,
    BonusName,
    Count,
    EvalConfig,
    PolicyInput,
    Role,
    RouteInput,
    Split,
)
from envmap.core.seeding import rng_for, seeded_generators
from envmap.errors import naming, require
from envmap.grid.data.recordings import EpisodeParser
from envmap.grid.data.seen_layouts import SeenLayouts
from envmap.grid.mapping.runner import Runner
from envmap.grid.model.network import MapNetwork
from envmap.grid.rl.inputs import MapInput
from envmap.grid.sensors.base import Sensor
from envmap.grid.world.actions import UNKNOWN_ACTION
from envmap.grid.world.batch import Batch, EnvBatch
from envmap.grid.world.cells import CODES
from envmap.grid.world.description import World
from envmap.grid.world.gym_api import reset_checked
from envmap.grid.world.layouts import Layout, choose_split
from envmap.grid.world.legend import Legend
from envmap.grid.world.spec import WorldSpec
from envmap.grid.world.splits import layouts_at
from envmap.training.code import code_digest
from envmap.worlds.described import CHECKED_STEPS, DescribedAdapter, describe_world, find_facts, parse_world_size
from envmap.worlds.gym_batch import GymBatch, parse_task
from envmap.worlds.routes.frontier import count_first_entries
from envmap.worlds.routes.inputs import WorldInput
from envmap.worlds.routes.movement import Movement, learn_movement
from envmap.worlds.scripted import WORLD_AGENTS, KeepCourse

CAMERA_TASKS = 20  # fewer are scored where each must be rendered
COMPARED_WALKS = 48  # among which a layout that repeats is looked for
MANY_REPEATS = 7  # fewer may be walks that saw little, and agree by chance
MOVEMENT_WALKS = 32


class GymAdapter(DescribedAdapter):
    """A world whose layouts are an env's resets. If nobody can see those, they are split by their seeds."""

    envs_at_once = 1
    most_envs = 16
    validated_episodes = 100
    roamer = "random"

    def __init__(self, spec: WorldSpec, world: World, idle_envs: Sequence[gym.Env] = ()) -> None:
        super().__init__(spec)
        self.world = world
        self.idle_envs = list(idle_envs)
        self.parser = EpisodeParser(self.facts, parse_world_size(world.size))
        self.agents = WORLD_AGENTS
        self.agents_need_mapper = not self.parser.sensor.gives_kinds
        self._entries: dict[str | None, np.ndarray] = {}
        if self.parser.sensor.has_free_poses:
            self.eval_config = EvalConfig(CAMERA_TASKS)

    @classmethod
    def load(cls, world: World, name: str, arguments: dict[str, Any]) -> "GymAdapter":
        """Make the env and reset it, and without layouts walk it a few times to find its size."""
        require(hasattr(world, "sensor"), f"{name} has no `sensor`. See docs/own-world.md.")
        steps = convert("steps", world.steps, Count)
        with naming(name), seeded_generators("world", 0):
            env = _make_env(world)
            reading = world.reading(env, reset_checked(env, 0)[0])
            layout = world.layout(env)
            legend = Legend.from_classes(world.classes, world.passable) if hasattr(world, "classes") else None
            facts = find_facts(legend, world.sensor, reading, has_layouts=layout is not None)
            size = parse_world_size(world.size) if layout is None else EpisodeParser(facts).parse_layout(layout).shape
        loaded = cls(describe_world(name, arguments, size or (3, 3), steps, facts), world, [env])
        if size:
            return loaded
        size = tuple(np.max([walk.layout.size for walk in loaded.samples], axis=0).tolist())
        sized = cls(replace(loaded.spec, size=size), world, loaded.idle_envs)
        sized.filled_splits = loaded.filled_splits
        return sized

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"idle_envs": []}

    @cached_property
    def digest(self) -> str | None:  # type: ignore[override]
        return code_digest(self.world)

    def take_env(self) -> gym.Env:
        """An env that nobody else is using. Put it back among the `idle_envs` afterwards."""
        return self.idle_envs.pop() if self.idle_envs else _make_env(self.world)

    @cached_property
    def action_space(self) -> gym.Space:
        self.idle_envs.append(env := self.take_env())
        return env.action_space

    @cached_property
    def task_size(self) -> int:  # type: ignore[override]
        self.idle_envs.append(env := self.take_env())
        return parse_task(self.world.task(env, reset_checked(env, 0)[0])).size

    @property
    def is_discrete(self) -> bool:
        space = self.action_space
        return isinstance(space, gym.spaces.Discrete) and bool(space.start == 0 and space.n <= UNKNOWN_ACTION)

    def require_discrete(self, what: str) -> None:
        require(
            self.is_discrete,
            f"{what} needs discrete actions from 0. {self.env_id} has {self.action_space}, which is not supported.",
        )

    @property
    def action_count(self) -> int:  # type: ignore[override]
        self.require_discrete("An agent")
        return int(self.action_space.n)  # type: ignore[attr-defined]

    def walker(self, sensor: Sensor | None = None, is_scored: bool = False) -> str:
        """A random walk stays near its start, so it is only for worlds that `frontier` cannot walk."""
        return "frontier" if self.is_discrete else "random"

    @property
    def explorers(self) -> list[str]:
        return ["random", "frontier"][: 1 + self.is_discrete]

    @cached_property
    def movement(self) -> Movement:
        return learn_movement(self.draw_walks(MOVEMENT_WALKS, CHECKED_STEPS), self.action_count)

    def first_entries(self, runner: Runner | None) -> np.ndarray:
        """What an agent knows of each class before its own first step. In pictures, that depends on its mapper."""
        runner = runner if self.agents_need_mapper else None
        key = runner.fingerprint if runner else None
        if key not in self._entries:
            self._entries[key] = count_first_entries(self, runner)
        return self._entries[key]

    def route_input(self, runner: Runner | None, entries: np.ndarray) -> WorldInput:
        """The routes of a scripted agent."""
        return WorldInput("routes", 1, runner.network if runner else None, self.facts, 0, self.movement, entries)

    def policy_input(
        self, observation: PolicyInput, window: int, network: MapNetwork | None, route_actions: bool = False
    ) -> MapInput:
        is_blind = self.agents_need_mapper and not network
        require(
            observation == "view" or not is_blind, f"Only a mapper can tell the classes in {self.env_id}. Give one."
        )
        shown = WorldInput(observation, window, network, self.facts, self.task_size)
        if observation not in get_args(RouteInput):
            require(not route_actions, "route_actions go with the observation routes. Ask for that.")
            return shown
        entries = self.first_entries(Runner(network) if network else None).copy()
        return replace(shown, movement=self.movement, entries=entries, route_actions=route_actions)

    def agent_recipe(
        self, role: Role, bonus: BonusName | None, shown: AgentInput | None, mix: Sequence[Any]
    ) -> AgentConfig:
        require(len(mix) == 1, "An agent learns in one World. Give one, whose resets make the mix.")
        self.require_discrete("Training an agent")
        return replace(AgentConfig.for_world(role, bonus), reads_pictures=self.agents_need_mapper)

    def split_at(self, seed: int) -> Split | None:
        return None if self.facts.has_layouts else choose_split(seed)

    @cached_property
    def filled_splits(self) -> frozenset[Split]:
        """Seeds keep nothing apart if unknown layouts repeat, as they do in a world of a few levels."""
        if self.facts.has_layouts:
            return super().filled_splits
        if self.facts.has_only_steps:  # pictures cannot show a repeat
            return frozenset(get_args(Split))
        earlier = SeenLayouts()
        repeats = 0
        for walk in KeepCourse().walk(self, layouts_at(self, range(COMPARED_WALKS)), rng_for("repeats"), CHECKED_STEPS):
            repeats += bool(earlier.split_of(walk.layout))
            earlier.add(walk.layout)
        return frozenset(["train"] if repeats >= MANY_REPEATS else get_args(Split))

    def layout_maker(self) -> Callable[[int], Layout]:
        return self._layout_at

    def _layout_at(self, seed: int) -> Layout:
        if not self.facts.has_layouts:
            return self.parser.blank_layout(seed, self.size)
        with naming(f"{self.env_id}, in the episode of seed {seed}"), seeded_generators("world", seed):
            return Layout(seed, CODES[self.parser.parse_layout(self.classes_at(seed))], (0, 0, 0))

    def classes_at(self, seed: int) -> Any:
        """The class numbers [x, y] after a reset with this seed."""
        self.idle_envs.append(env := self.take_env())
        reset_checked(env, seed)
        return self.world.layout(env)

    def make_batch(self, bank: Sequence[Layout], count: int, needs_envs: bool) -> Batch:
        return GymBatch(self, bank, count)

    def follow(self, env: Any) -> EnvBatch:
        """A batch that follows the user's env. Of the true layout, it reads the size alone."""
        layout = None if self.parser.size else self.world.layout(env)
        size = self.parser.size or self.size if layout is None else np.shape(layout)
        batch = GymBatch(self, [self.parser.blank_layout(0, size)], 1)
        batch.grows &= layout is None
        batch.envs[0] = env
        return batch


def _make_env(world: World) -> gym.Env:
    env = world.make_env()
    require(isinstance(env, gym.Env), f"make_env() must return a Gymnasium env, not {type(env).__name__}.")
    require(isinstance(getattr(env, "action_space", None), gym.Space), "The env has no action_space. Give it one.")
    return env
