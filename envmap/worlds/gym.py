"""The Gymnasium env of a `World`, as a world."""

import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cached_property
from typing import Any, get_args

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import Autoreset

from envmap.arguments import convert
from envmap.config import LARGEST_GRID, Count, EvalConfig, Split
from envmap.core.arrays import to_numbers
from envmap.core.seeding import rng_for, seeded_generators
from envmap.errors import EnvmapError, naming, require
from envmap.grid.data.recordings import EpisodeParser
from envmap.grid.data.seen_layouts import SeenLayouts
from envmap.grid.data.walks import Policy, Walk
from envmap.grid.rl.agents import Agent, env_by_env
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

CHANGE_OF_COURSE = 0.15  # its chance at each step of the random walker
HELD_UP = 0.7  # of its stride: a shorter move means that something is in the way
CAMERA_TASKS = 20  # fewer are scored where each must be rendered
COMPARED_WALKS = 48  # among which a layout that repeats is looked for
MANY_REPEATS = 4  # fewer may be walks that saw little, and agree by chance
TWO_LAYOUTS = "One seed made two layouts. Draw them from self.np_random, after super().reset(seed=seed)."


class GymAdapter(DescribedAdapter):
    """A world whose layouts are an env's resets. If nobody can see those, they are split by their seeds."""

    envs_at_once = 1

    def __init__(self, spec: WorldSpec, world: World, idle_envs: Sequence[gym.Env] = ()) -> None:
        super().__init__(spec)
        self.world = world
        self.idle_envs = list(idle_envs)
        self.parser = EpisodeParser(self.facts, parse_world_size(world.size))
        self.agents = {KeepCourse.name: KeepCourse()}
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
        self.restarts_next = False

    @property
    def action_space(self) -> gym.Space:  # type: ignore[override]
        return self.envs[0].action_space

    def reset(self, envs: np.ndarray, numbers: np.ndarray) -> None:
        super().reset(envs, numbers)
        for n, number in zip(envs.tolist(), numbers, strict=True):
            seed = self.bank[number].seed
            self.classes[n] = None
            with self._naming(n), seeded_generators("world", seed):
                self.envs[n] = self.envs.get(n) or self.world.take_env()
                self.read(n, reset_checked(self.envs[n], seed)[0])
                require(np.array_equal(self.grids[n], self.bank_grids[number]), TWO_LAYOUTS)

    def step(self, actions: np.ndarray, active: np.ndarray | bool = True) -> Outcome:
        outcome = super().step(actions, active)
        self.ended |= self.steps >= self.world.max_steps
        return outcome

    def step_env(self, env: int, action: Any) -> tuple[float, bool, bool]:
        try:
            observation, reward, terminated, truncated, _ = step_checked(self.envs[env], action)
            self.read(env, observation)
        except EnvmapError:
            with self._naming(env):
                raise
        return np.asarray(reward).item(), terminated, truncated

    def follow(self, action: int, observation: Any, reads_pose: bool = True) -> None:
        super().follow(action, observation, reads_pose)
        self.restarts_next = any(isinstance(each, Autoreset) and each.autoreset for each in iter_wrappers(self.envs[0]))

    def has_restarted(self) -> bool:
        return self.restarts_next

    def read(self, env: int, observation: Any, reads_pose: bool = True) -> None:
        world = self.world.world
        layout = self.bank[self.chosen[env]]
        self.observations[env] = observation
        reading = to_numbers(world.reading(self.envs[env], observation), "The readings")
        self.readings[env] = self.parser.parse_readings(reading[None])[0]
        if layout.is_whole:
            self._read_layout(env, layout.size)
        if reads_pose:
            self._read_pose(env, layout.size)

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

    def _read_pose(self, env: int, size: tuple[int, int]) -> None:
        given = to_numbers(self.world.world.pose(self.envs[env]), "The poses")
        if given.shape not in ((2,), (3,)):
            raise EnvmapError(f"pose() must return (x, y) or (x, y, heading), not {given.tolist()}.")
        sensor: Any = self.parser.sensor
        self.poses[env] = pose = sensor.parse_poses(given[None], self.parser.largest_size if self.grows else size)[0]
        if self.grows and (pose[:2] + sensor.window.reach >= self.size).any():
            read = sensor.to_readings(self.readings[[env]], self.poses[[env]])
            seen = read.poses[0, :2] + read.window.offsets[read.poses[0, 2]][read.patches[0] != UNSEEN]
            width, height = np.vstack([seen + 1, read.poses[:, :2] + 1, self.size]).max(axis=0).clip(max=LARGEST_GRID)
            self.size = (int(width), int(height))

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


def _make_env(world: World) -> gym.Env:
    env = world.make_env()
    require(isinstance(env, gym.Env), f"make_env() must return a Gymnasium env, not {type(env).__name__}.")
    require(isinstance(getattr(env, "action_space", None), gym.Space), "The env has no action_space. Give it one.")
    return env
