"""A folder of a `World`'s episodes, as a world. A layout's seed is its episode's number."""

import os
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from envmap.config import LONGEST_EPISODE, Split
from envmap.errors import EnvmapError, require
from envmap.grid.data.recordings import EpisodeParser
from envmap.grid.data.seen_layouts import SeenLayouts
from envmap.grid.data.shards import EpisodeManifest, Selection, StoredEpisodes
from envmap.grid.data.walks import Policy, Walk, WalkPair
from envmap.grid.rl.agents import Agent
from envmap.grid.tasks.buffer import of_one_size
from envmap.grid.world.actions import STOP, UNKNOWN_ACTION
from envmap.grid.world.batch import Batch, Outcome, real_batch
from envmap.grid.world.cells import to_kinds
from envmap.grid.world.layouts import Layout
from envmap.grid.world.legend import Legend
from envmap.grid.world.splits import splits_for
from envmap.worlds.described import DescribedAdapter

WALKS_PER_ACTION = 4  # that a motion model is fitted to, at least


def holds_episodes(name: str | Path) -> bool:
    """Whether it is a folder of episodes, finished or not."""
    return any(os.path.isfile(Path(name, file)) for file in ("episodes.json", "episodes.plan.json"))  # noqa: PTH113


class RecordedAdapter(DescribedAdapter):
    can_be_walked = False

    def __init__(self, folder: str, legend: Legend | None = None) -> None:
        self.episodes = StoredEpisodes(Path(folder))
        manifest = self.episodes.manifest
        require(
            manifest.world.described,
            f"{folder} holds MiniGrid walks, which only `train --data` reads. Give --env {manifest.world.env_id}.",
        )
        facts = replace(manifest.world.facts, legend=legend or manifest.world.legend)
        super().__init__(replace(manifest.world, env_id=folder, env_args={}, described=facts))
        self.parser = EpisodeParser(self.facts)
        self.agents = {Replay.name: Replay()}
        self.digest = self.episodes.digest
        self.splits = self.episodes.table("splits").astype("U5")
        if not self.facts.has_layouts:
            self._join_repeated_layouts()
        self.filled_splits = frozenset(np.unique(self.splits).tolist())
        self.files = [shard.path for shard in self.episodes.shards]
        self.is_for_training = manifest.split in (None, "train")

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.env_id,)

    def _join_repeated_layouts(self) -> None:
        """A held-out walk that met a training layout joins those. None ever leaves them, since it may be trained on."""
        trained = SeenLayouts()
        for number in np.flatnonzero(self.splits == "train").tolist():
            trained.add(self.episodes[number].support.layout)
        for number in np.flatnonzero(self.splits != "train").tolist():
            if trained.split_of(self.episodes[number].support.layout):
                self.splits[number] = "train"

    def split_at(self, seed: int) -> Split | None:
        return self.splits[seed].item()

    def draw_seeds(self, rng: np.random.Generator) -> Iterator[int]:
        """Each episode once, before any comes again."""
        while True:
            yield from rng.permutation(len(self.splits)).tolist()

    def count_in(self, splits: Collection[Split]) -> int:
        return int(np.isin(self.splits, list(splits)).sum())

    def walk_at(self, number: int) -> Walk:
        walk = self.episodes[number].support
        return replace(walk, layout=replace(walk.layout, seed=number, given_split=self.split_at(number)))

    def layout_maker(self) -> Callable[[int], Layout]:
        return lambda seed: self.walk_at(seed).layout

    def make_batch(self, bank: Sequence[Layout], count: int, needs_envs: bool) -> Batch:
        return ReplayBatch(self, bank, count)

    def check_agent(self, agent: Agent) -> None:
        require(isinstance(agent, Replay), f"The walks in {self.env_id} are recorded, so no agent can walk. Name none.")

    def episode_plan(self, steps: int | None) -> EpisodeManifest:
        raise EnvmapError(f"{self.env_id} holds episodes already. Give an env or a World.")

    @cached_property
    def _training(self) -> tuple[Selection, np.ndarray]:
        """The training episodes, and their sizes [episodes, 2]."""
        numbers = np.flatnonzero(np.isin(self.splits, list(splits_for(self, "train"))))
        sizes = self.episodes.table("sizes")[numbers]
        return Selection(self.episodes, numbers), sizes.clip(min=0 if self.facts.has_layouts else self.size)

    @cached_property
    def samples(self) -> list[Walk]:
        """Some training walks, with a few more for each action that is rare in them."""
        walks = super().samples
        taken = Counter(action for walk in walks for action in set(walk.actions.tolist()))
        for episode in self._training[0] if self.parser.sensor.has_free_poses else ():
            actions = set(episode.support.actions.tolist())
            if any(taken[action] < WALKS_PER_ACTION for action in actions):
                walks.append(episode.support)
                taken.update(actions)
        return walks

    def task_episodes(self, collect: Callable[[], Sequence[WalkPair]], crop: int | None, rng: Any) -> Any:
        return of_one_size(*self._training, crop, rng)


class ReplayBatch(Batch):
    """A batch in which each step gives an episode's next reading, whatever the action."""

    world: RecordedAdapter
    action_space = gym.spaces.Discrete(UNKNOWN_ACTION + 1)

    def __init__(self, world: RecordedAdapter, bank: Sequence[Layout], count: int) -> None:
        super().__init__(world, bank, count)
        self.walks: dict[int, Walk] = {}
        self.readings = np.zeros((count, *world.facts.reading.shape), world.facts.reading.dtype)
        self.poses = np.zeros((count, 3), world.walk_at(0).sensor_poses.dtype)

    def reset(self, envs: np.ndarray, numbers: np.ndarray) -> None:
        self.walks |= {n: self.world.walk_at(self.bank[number].seed) for n, number in zip(envs, numbers, strict=True)}
        super().reset(envs, numbers)
        self._read(envs)

    def step(self, actions: np.ndarray, active: np.ndarray | bool = True) -> Outcome:
        going = np.flatnonzero(active & ~self.ended).tolist()
        self.actions = actions.astype(np.int64)
        self.steps[going] += 1
        self._read(going)
        rewards = np.zeros(len(actions))
        rewards[going] = [self.walks[n].rewards[self.steps[n] - 1] for n in going]
        endings = np.array([(self.walks[n].terminated, self.walks[n].truncated) for n in range(len(actions))])
        return Outcome(rewards, *(endings.T & self.ended))

    def _read(self, envs: Any) -> None:
        self.readings, self.poses, self.grids = self.readings.copy(), self.poses.copy(), self.grids.copy()
        for n, step in zip(envs, self.steps[envs].tolist(), strict=True):
            walk = self.walks[n]
            self.readings[n] = np.asarray(walk.readings[step : step + 1])[0]
            self.poses[n] = walk.sensor_poses[step]
            self.grids[n, : walk.layout.size[0], : walk.layout.size[1]] = to_kinds(walk.grid_at(step))
            self.ended[n] = step == len(walk.actions)

    def to_stored(self, walk: Walk) -> Walk:
        return self.world.parser.to_stored(walk)


class Replay(Agent):
    """Whoever walked the episodes."""

    name = "recorded"
    reads_poses = False

    def start(self, batch: Batch, rng: np.random.Generator) -> Policy:
        walks = real_batch(batch).walks
        return lambda readings, poses: np.array(
            [STOP if batch.ended[n] else int(walks[n].actions[step]) for n, step in enumerate(batch.steps)]
        )

    def walk(
        self, world: Any, layouts: Sequence[Layout], rng: Any, limit: int | None = None, intents: Any = None
    ) -> list[Walk]:
        """The stored walks as they are, since only the readings that a job uses are then read from disk."""
        return [world.walk_at(layout.seed).stopped_after(limit or LONGEST_EPISODE) for layout in layouts]
