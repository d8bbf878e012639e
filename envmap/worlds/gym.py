"""The Gymnasium env of a `World`, as a world."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cached_property
from typing import Any, get_args

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import Autoreset

from envmap.arguments import convert
from envmap.config import (
    LARGEST_GRID,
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
from envmap.core.arrays import as_array, to_numbers
from envmap.core.seeding import rng_for, seeded_generators
from envmap.errors import EnvmapError, naming, require
from envmap.grid.data.recordings import EpisodeParser
from envmap.grid.data.seen_layouts import SeenLayouts
from envmap.grid.data.walks import Policy, Walk
from envmap.grid.mapping.runner import Runner
from envmap.grid.model.network import MapNetwork
from envmap.grid.rl.agents import Agent, env_by_env
from envmap.grid.rl.inputs import MapInput
from envmap.grid.sensors.base import Sensor
from envmap.grid.sensors.readings import Readings
from envmap.grid.world.actions import UNKNOWN_ACTION
from envmap.grid.world.batch import Batch, EnvBatch, Outcome, real_batch
from envmap.grid.world.cells import CODES, UNSEEN
from envmap.grid.world.description import World
from envmap.grid.world.gym_api import iter_wrappers, reset_checked, step_checked
from envmap.grid.world.layouts import Layout, choose_split
from envmap.grid.world.legend import Legend
from envmap.grid.world.spec import WorldSpec
from envmap.grid.world.splits import layouts_at
from envmap.training.code import code_digest
from envmap.worlds.described import CHECKED_STEPS, DescribedAdapter, describe_world, find_facts, parse_world_size
from envmap.worlds.routes.frontier import Frontier, count_first_entries
from envmap.worlds.routes.inputs import WorldInput
from envmap.worlds.routes.movement import Movement, learn_movement

CHANGE_OF_COURSE = 0.15  # its chance at each step of the random walker
HELD_UP = 0.7  # of its stride: a shorter move means that something is in the way
CAMERA_TASKS = 20  # fewer are scored where each must be rendered
COMPARED_WALKS = 48  # among which a layout that repeats is looked for
MANY_REPEATS = 4  # fewer may be walks that saw little, and agree by chance
MOVEMENT_WALKS = 32
TWO_LAYOUTS = "One seed made two layouts. Draw them from self.np_random, after super().reset(seed=seed)."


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
        for attribute in ("classes", "sensor"):
            require(hasattr(world, attribute), f"{name} has no `{attribute}`. See docs/own-world.md.")
        steps = convert("steps", world.steps, Count)
        with naming(name), seeded_generators("world", 0):
            env = _make_env(world)
            reading = world.reading(env, reset_checked(env, 0)[0])
            layout = world.layout(env)
            legend = Legend.from_classes(world.classes, world.passable)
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
        return _parse_task(self.world.task(env, reset_checked(env, 0)[0])).size

    @property
    def is_discrete(self) -> bool:
        space = self.action_space
        return isinstance(space, gym.spaces.Discrete) and bool(space.start == 0 and space.n <= UNKNOWN_ACTION)

    def require_discrete(self, what: str) -> None:
        require(
            self.is_discrete,
            f"{what} needs discrete actions, numbered from 0. {self.env_id} has {self.action_space}, which is not supported.",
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


class GymBatch(EnvBatch):
    """Envs of a `World`. All that is read is checked and copied, since an env may reuse its arrays."""

    world: GymAdapter

    def __init__(self, world: GymAdapter, bank: Sequence[Layout], count: int) -> None:
        super().__init__(world, bank, count)
        self.parser = world.parser
        self.readings = np.zeros((count, *world.facts.reading.shape), world.facts.reading.dtype)
        self.poses = np.zeros((count, 3), np.float32 if self.parser.sensor.has_free_poses else np.int64)
        self.grows = not (bank[0].is_whole or self.parser.size)  # whether nobody has said how large a map is
        self.observations: dict[int, Any] = {}
        self.classes: dict[int, Any] = {}  # each env's layout, as it last gave it
        self.endings = np.zeros((count, 2), bool)  # whether each env's latest step terminated, and did the task
        self.restarts_next = False

    @property
    def action_space(self) -> gym.Space:  # type: ignore[override]
        return self.envs[0].action_space

    def reset(self, envs: np.ndarray, numbers: np.ndarray) -> None:
        super().reset(envs, numbers)
        self.endings[envs] = False
        for n, number in zip(envs.tolist(), numbers, strict=True):
            seed = self.bank[number].seed
            self.classes[n] = None
            with self._naming(n), seeded_generators("world", seed):
                self.envs[n] = self.envs.get(n) or self.world.take_env()
                self.read(n, reset_checked(self.envs[n], seed)[0])
                require(np.array_equal(self.grids[n], self.bank_grids[number]), TWO_LAYOUTS)

    def step(self, actions: np.ndarray, active: np.ndarray | bool = True) -> Outcome:
        self._unparsed: dict[int, tuple[Any, Any]] = {}
        outcome = super().step(actions, active)
        try:  # checking all at once is several times faster
            self._parse(self._unparsed)
        except EnvmapError:
            for env, raw in self._unparsed.items():
                with self._naming(env):
                    self._parse({env: raw})
        self.ended |= self.steps >= self.world.max_steps
        return outcome

    def step_env(self, env: int, action: Any) -> tuple[float, bool, bool]:
        try:
            observation, reward, terminated, truncated, _ = step_checked(self.envs[env], action)
            self._unparsed[env] = self._gather(env, observation, reads_pose=True)
        except EnvmapError:
            with self._naming(env):
                raise
        reward = np.asarray(reward).item()
        if terminated or truncated or self.steps[env] >= self.world.max_steps:
            self._judge(env, reward, terminated)
        return reward, terminated, truncated

    def note_ending(self, reward: Any, terminated: bool, truncated: bool) -> None:
        if terminated or truncated:
            self._judge(0, np.asarray(reward).item(), terminated)

    def _judge(self, env: int, reward: float, terminated: bool) -> None:
        success = self.world.world.success(self.envs[env], reward)
        self.endings[env] = terminated, (terminated and reward > 0) if success is None else bool(success)

    def has_won(self, outcome: Outcome) -> np.ndarray:
        return self.endings[:, 1]

    def read_tasks(self, envs: np.ndarray) -> np.ndarray:
        """float32 [envs, n]: the world's `task` in each."""
        tasks = _parse_task([self.world.world.task(self.envs[env], self.observations[env]) for env in envs.tolist()])
        require(tasks.size == len(envs) * self.world.task_size, "task() must give as many numbers at each step.")
        return tasks.reshape(len(envs), -1).astype(np.float32)

    def follow(self, action: int, observation: Any, reads_pose: bool = True) -> None:
        super().follow(action, observation, reads_pose)
        self.restarts_next = any(isinstance(each, Autoreset) and each.autoreset for each in iter_wrappers(self.envs[0]))

    def has_restarted(self) -> bool:
        return self.restarts_next

    def read(self, env: int, observation: Any, reads_pose: bool = True) -> None:
        self._parse({env: self._gather(env, observation, reads_pose)})

    def _gather(self, env: int, observation: Any, reads_pose: bool) -> tuple[np.ndarray, np.ndarray | None]:
        """One env's reading and pose, as it gives them."""
        world = self.world.world
        layout = self.bank[self.chosen[env]]
        self.observations[env] = observation
        reading = as_array(world.reading(self.envs[env], observation), "The readings").copy()
        if layout.is_whole:
            self._read_layout(env, layout.size)
        pose = as_array(world.pose(self.envs[env]), "The poses").copy() if reads_pose else None
        if pose is not None and pose.shape not in ((2,), (3,)):
            raise EnvmapError(f"pose() must return (x, y) or (x, y, heading), not {pose.tolist()}.")
        return reading, pose

    def _parse(self, gathered: dict[int, tuple[Any, Any]]) -> None:
        if not gathered:
            return
        envs = list(gathered)
        readings, poses = zip(*gathered.values(), strict=True)
        self.readings[envs] = self.parser.parse_readings(readings)
        if poses[0] is None:
            return
        sizes = zip(*(self.bank[number].size for number in self.chosen[envs].tolist()), strict=True)
        width, height = self.parser.largest_size if self.grows else map(min, sizes)
        self.poses[envs] = self.parser.sensor.parse_poses(to_numbers(poses, "The poses"), (width, height))
        if self.grows:
            self._grow(self.parser.sensor.to_readings(self.readings[envs], self.poses[envs]))

    def _read_layout(self, env: int, size: tuple[int, int]) -> None:
        classes = self.world.world.layout(self.envs[env])
        if not np.array_equal(classes, self.classes[env]):
            kinds = self.parser.parse_layout(classes)
            require(
                kinds.shape == size, "The layout changes its size. Keep it fixed." if self.steps[env] else TWO_LAYOUTS
            )
            self.classes[env] = np.array(classes)
            self.grids = self.grids.copy()
            self.grids[env, : size[0], : size[1]] = kinds

    def _grow(self, read: Readings) -> None:
        """Make the map hold all that was read."""
        cells = read.poses[:, None, None, :2] + read.window.offsets[read.poses[:, 2]]
        last = np.vstack([cells[read.patches != UNSEEN], read.poses[:, :2]]).max(axis=0)
        width, height = np.maximum(last + 1, self.size).clip(max=LARGEST_GRID).tolist()
        self.size = (width, height)

    def _naming(self, env: int) -> AbstractContextManager[None]:
        return naming(f"{self.world.env_id}, in the episode of seed {self.bank[self.chosen[env]].seed}")

    def observations_of(self, env: int, model: Any = None) -> Callable[[], Any]:
        return lambda: self.observations[env]

    def to_stored(self, walk: Walk) -> Walk:
        layout = walk.layout if walk.layout.is_whole else self.parser.blank_layout(walk.layout.seed, self.world.size)
        return self.parser.to_stored(replace(walk, layout=layout))

    def close(self) -> None:
        self.world.idle_envs += self.envs.values()
        self.envs.clear()


class KeepCourse(Agent):
    """Repeats a random action for a while, as long as that moves it freely."""

    name = "random"
    reads_poses = False  # but for whether it has moved

    def start(self, batch: Batch, rng: np.random.Generator) -> Policy:
        return env_by_env([self._policy(real_batch(batch), env, rng) for env in range(len(batch.poses))])

    def _policy(self, batch: GymBatch, env: int, rng: np.random.Generator) -> Callable[[np.ndarray], int]:
        space = batch.envs[env].action_space
        space.seed(int(rng.integers(2**31)))
        action = place = None
        stride = 0.0  # its longest so far, up to a cell

        def act(pose: np.ndarray) -> int:
            nonlocal action, place, stride
            before, place = place, pose[:2].tolist()
            moved = math.dist(before or place, place)
            stride = max(stride, min(moved, 1))
            if moved <= HELD_UP * stride or rng.random() < CHANGE_OF_COURSE:
                action = space.sample()
            return batch.number(env, action)

        return act


WORLD_AGENTS: Mapping[str, Agent] = {
    agent.name: agent for agent in (Frontier(), Frontier("frontier-to-goal", seeks_goal=True), KeepCourse())
}


def _make_env(world: World) -> gym.Env:
    env = world.make_env()
    require(isinstance(env, gym.Env), f"make_env() must return a Gymnasium env, not {type(env).__name__}.")
    require(isinstance(getattr(env, "action_space", None), gym.Space), "The env has no action_space. Give it one.")
    return env


def _parse_task(given: Any) -> np.ndarray:
    return to_numbers(() if given is None else given, "The numbers of task()").ravel()
