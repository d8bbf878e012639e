"""Walking the env of a `World`."""

import math
import operator
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any, get_args

import gymnasium as gym
import numpy as np

from envmap.arguments import convert
from envmap.config import Count, Split
from envmap.core.seeding import seeded_generators
from envmap.errors import require
from envmap.grid.data.recordings import EpisodeParser, find_facts, pad_grid, to_numbers
from envmap.grid.data.walks import UNKNOWN_ACTION, Walk
from envmap.grid.own.source import OpenWorld, OwnPolicy, OwnSource, PolicyMaker, describe_world, naming
from envmap.grid.world.cells import CODES
from envmap.grid.world.layouts import Layout, choose_split, find_filled_splits
from envmap.grid.world.own import World
from envmap.grid.world.worlds import check_grid_size
from envmap.training.code import code_digest

CHANGE_OF_COURSE = 0.15  # its chance at each step of the random walker
HELD_UP = 0.7  # of its stride: a shorter move means that something is in the way


class QuickWorld(World):
    """One of envmap's own, which knows a seed's layout without a reset, and has a walker of its own."""

    def layout_at(self, seed: int) -> np.ndarray:
        raise NotImplementedError

    def make_policy(self, env: Any, rng: np.random.Generator) -> OwnPolicy:
        raise NotImplementedError


def open_world(world: World, name: str, arguments: dict[str, Any]) -> OpenWorld:
    """This makes its env and resets it, and without layouts walks it a few times to find its size."""
    source = LiveSource(world, name)
    spec = describe_world(name, arguments, source.usual_size, source.steps, source.parser.facts)
    opened = OpenWorld(**vars(spec), opened=source)
    if source.parser.facts.has_layouts or world.size:
        return opened
    width, height = np.max([walk.layout.size for walk in opened.samples], axis=0).tolist()
    source.usual_size = (width, height)
    return replace(opened, size=source.usual_size)


def parse_world_size(size: object) -> tuple[int, int] | None:
    """A `World`'s own, or the one given for recorded episodes."""
    sides = convert("size", size, tuple[int, int] | None)
    if sides:
        check_grid_size(sides)
    return sides


class LiveSource(OwnSource):
    """Its layouts are the env's resets. If nobody can see those, they are split by their seeds."""

    def __init__(self, world: World, name: str) -> None:
        for attribute in ("classes", "sensor"):
            require(hasattr(world, attribute), f"{name} has no `{attribute}`. See docs/own-world.md.")
        self.world = world
        self.name = name
        self.walker = "walker" if isinstance(world, QuickWorld) else "random"
        self.digest = code_digest(world)
        self.steps = convert("steps", world.steps, Count)
        with naming(name), seeded_generators("world", 0):
            reading = world.reading(self._env, self._reset(0))
            layout = world.layout(self._env)
            facts = find_facts(world.classes, world.sensor, reading, has_layouts=layout is not None)
            self.parser = EpisodeParser(facts, parse_world_size(world.size))
            shape = self.parser.size or (3, 3) if layout is None else self.parser.parse_layout(layout).shape
        self.usual_size = (shape[0], shape[1])

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_env"}

    @cached_property
    def filled_splits(self) -> frozenset[Split]:
        return find_filled_splits(self) if self.parser.facts.has_layouts else frozenset(get_args(Split))

    def split_at(self, seed: int) -> Split | None:
        return None if self.parser.facts.has_layouts else choose_split(seed)

    def layout_maker(self) -> Callable[[int], Layout]:
        return self._layout_at

    def walk(
        self, layout: Layout, rng: np.random.Generator, limit: int | None, make_policy: PolicyMaker | None = None
    ) -> Walk:
        own_walker = self.world.make_policy if isinstance(self.world, QuickWorld) else self.keep_course
        steps = min(limit or self.steps, self.steps)
        with naming(f"{self.name}, in the episode of seed {layout.seed}"), seeded_generators("world", layout.seed):
            observation = self._reset(layout.seed)
            episode, ending = self._play(observation, (make_policy or own_walker)(self._env, rng), steps)
            walk = replace(self.parser.parse(episode, layout.seed), **ending)
            require(
                walk.layout.id == layout.id,
                "One seed made two layouts. Draw them from self.np_random, after super().reset(seed=seed).",
            )
        if layout.is_whole:
            return walk
        return replace(walk, layout=replace(walk.layout, grid=pad_grid(walk.layout.grid, self.usual_size)))

    def keep_course(self, env: gym.Env, rng: np.random.Generator) -> OwnPolicy:
        """It repeats a random action for a while, as long as that moves it freely."""
        env.action_space.seed(int(rng.integers(2**31)))
        action = place = None
        stride = 0.0  # its longest so far, up to a cell

        def act(observation: Any) -> Any:
            nonlocal action, place, stride
            before, place = place, to_numbers(self.world.pose(env), "The poses").ravel()[:2].tolist()
            moved = math.dist(before or place, place)
            stride = max(stride, min(moved, 1))
            if moved <= HELD_UP * stride or rng.random() < CHANGE_OF_COURSE:
                action = env.action_space.sample()
            return action

        return act

    @cached_property
    def _env(self) -> gym.Env:
        env = self.world.make_env()
        require(isinstance(env, gym.Env), f"make_env() must return a Gymnasium env, not {type(env).__name__}.")
        return env

    def _reset(self, seed: int) -> Any:
        result = self._env.reset(seed=seed)
        require(isinstance(result, tuple) and len(result) == 2, "reset() must return (obs, info), as in Gymnasium.")
        return result[0]

    def _layout_at(self, seed: int) -> Layout:
        if not self.parser.facts.has_layouts:
            return Layout(
                seed, np.zeros((*self.usual_size, 3), np.uint8), (0, 0, 0), self.split_at(seed), is_whole=False
            )
        with naming(f"{self.name}, in the episode of seed {seed}"), seeded_generators("world", seed):
            if isinstance(self.world, QuickWorld):
                classes = self.world.layout_at(seed)
            else:
                self._reset(seed)
                classes = self.world.layout(self._env)
            return Layout(seed, CODES[self.parser.parse_layout(classes)], (0, 0, 0))

    def _play(self, observation: Any, policy: OwnPolicy, steps: int) -> tuple[dict[str, Any], dict[str, Any]]:
        """The episode as `write_episodes` takes one, and how it ended. All is copied, since an env may reuse arrays."""
        world = self.world
        env = self._env
        episode: dict[str, Any] = {"readings": [], "poses": [], "layout": [], "actions": [], "rewards": []}
        layouts = episode["layout"]
        terminated = truncated = False
        while True:
            episode["readings"].append(to_numbers(world.reading(env, observation), "The readings").copy())
            episode["poses"].append(to_numbers(world.pose(env), "The poses").copy())
            if (layout := world.layout(env)) is not None:
                layouts.append(layouts[-1] if layouts and np.array_equal(layout, layouts[-1]) else np.array(layout))
            if terminated or truncated or len(episode["actions"]) == steps:
                return episode | {"layout": layouts or None}, {"terminated": terminated, "truncated": truncated}
            action = policy(observation)
            result = env.step(action)
            require(len(result) == 5, "step() must return (obs, reward, terminated, truncated, info), as in Gymnasium.")
            observation, reward, *ending, _ = result
            terminated, truncated = map(bool, ending)
            episode["actions"].append(number_action(action))
            episode["rewards"].append(float(reward))


def number_action(action: Any) -> int:
    """As a walk keeps it."""
    with suppress(TypeError):
        if 0 <= operator.index(action) < UNKNOWN_ACTION:
            return operator.index(action)
    return UNKNOWN_ACTION
