"""A folder of a `World`'s episodes, as a world. A layout's seed is its episode's number."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from envmap.config import Split
from envmap.errors import require
from envmap.grid.data.shards import StoredEpisodes
from envmap.grid.data.walks import Walk
from envmap.grid.own.source import OpenWorld, OwnSource, PolicyMaker
from envmap.grid.world.layouts import Layout
from envmap.grid.world.worlds import WorldSpec


def open_recorded(folder: str) -> OpenWorld:
    source = RecordedSource(Path(folder))
    world = source.episodes.manifest.world
    require(
        world.own, f"{folder} holds MiniGrid walks, which only `train --data` reads. Give --env {world.env_id} instead."
    )
    return OpenWorld(**vars(replace(world, env_id=folder, env_args={})), opened=source)


def is_fit_to_train(world: WorldSpec) -> bool:
    """Unless it is a folder of episodes that were collected to be scored on."""
    return not isinstance(world.source, RecordedSource) or world.source.episodes.manifest.split in (None, "train")


class RecordedSource(OwnSource):
    walker = "recorded"

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.episodes = StoredEpisodes(folder)
        self.splits = self.episodes.table("splits")
        self.files = [shard.path for shard in self.episodes.shards]

    def __reduce__(self) -> tuple[Any, ...]:
        return RecordedSource, (self.folder,)

    @property
    def filled_splits(self) -> frozenset[Split]:
        return frozenset(np.unique(self.splits).tolist())

    def split_at(self, seed: int) -> Split | None:
        return self.splits[seed].item()

    def draw_seeds(self, rng: np.random.Generator) -> Iterator[int]:
        """Each once, before any comes again."""
        while True:
            yield from rng.permutation(len(self.splits)).tolist()

    def count_in(self, splits: Collection[Split]) -> int:
        return int(np.isin(self.splits, list(splits)).sum())

    def layout_maker(self) -> Callable[[int], Layout]:
        return lambda seed: self._episode(seed).layout

    def walk(
        self, layout: Layout, rng: np.random.Generator, limit: int | None, make_policy: PolicyMaker | None = None
    ) -> Walk:
        require(make_policy is None, f"The walks in {self.folder} are recorded, so no agent can walk. Name none.")
        walk = self._episode(layout.seed)
        return walk.stopped_after(limit) if limit else walk

    def _episode(self, number: int) -> Walk:
        walk = self.episodes[number].support
        return replace(walk, layout=replace(walk.layout, seed=number, own_split=self.split_at(number)))
