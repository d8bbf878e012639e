"""Episodes on disk: a manifest, and shards that are memory-mapped."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from envmap import storage
from envmap.config import DEFAULT_SENSOR, Config, Count, LargeSize, Seed
from envmap.errors import EnvmapError
from envmap.grid.data.walks import Walk, WalkPair
from envmap.grid.world.cells import to_kinds
from envmap.grid.world.layouts import Layout, choose_split, layout_id
from envmap.grid.world.splits import splits_for
from envmap.grid.world.worlds import WorldSpec
from envmap.progress import progress
from envmap.reports.metrics import Metric, estimate_mean
from envmap.training.runs import finished_manifest

OPEN_SHARDS = 8
# Arrays with a varying number of rows per walk, and the column of `counts` that holds that number.
_RAGGED = {"views": 0, "poses": 0, "actions": 1, "rewards": 1, "changes": 2}


@dataclass(frozen=True)
class EpisodeManifest(Config):
    """What a folder of episodes holds, and how they were made."""

    world: WorldSpec
    episodes: Count
    seed: Seed
    support: str  # the agents that walked
    query: str
    episodes_per_shard: LargeSize = 256
    sensor: str = DEFAULT_SENSOR  # the one to read them with, unless another is asked for
    sensor_args: dict[str, Any] = field(default_factory=dict)

    @property
    def shards(self) -> int:
        """How many files that takes."""
        return -(-self.episodes // self.episodes_per_shard)

    def episodes_in(self, shard: int) -> int:
        """The last shard may hold fewer than the others."""
        return min(self.episodes_per_shard, self.episodes - shard * self.episodes_per_shard)


def shard_path(folder: Path, number: int) -> Path:
    return folder / f"shard-{number:05d}.safetensors"


def write_shard(path: Path, episodes: Sequence[WalkPair]) -> None:
    """Walks 2n and 2n + 1 are the support and the query of episode n."""
    walks = [walk for episode in episodes for walk in (episode.support, episode.query)]
    arrays = {name: np.concatenate([getattr(walk, name) for walk in walks]) for name in _RAGGED} | {
        "counts": np.array([(len(w.views), len(w.actions), len(w.changes)) for w in walks], np.int64),
        "endings": np.array([(walk.terminated, walk.truncated) for walk in walks], bool),
        "seeds": np.array([episode.support.layout.seed for episode in episodes], np.uint64),
        "grids": np.stack([episode.support.layout.grid for episode in episodes]),
    }
    storage.write_tensors(path, "shard", arrays)


class Shard:
    """Checked in full when made; after that, only the rows asked for are read."""

    def __init__(self, path: Path, world: WorldSpec, episodes: int) -> None:
        arrays, _ = storage.read_tensors(path, "shard")
        if fault := _fault(arrays, world, episodes):
            raise storage.damaged(path, fault)
        self.path = path
        self.seeds = arrays["seeds"]
        self.endings = arrays["endings"]
        self.splits = np.array([choose_split(int(layout_id(grid), 16)) for grid in arrays["grids"]])
        self.offsets = np.pad(arrays["counts"].cumsum(axis=0), ((1, 0), (0, 0)))
        rewards = np.split(arrays["rewards"], self.offsets[1:-1, 1])
        self.returns = np.array([own.sum() for own in rewards])  # by walk
        self.successes = self.endings[:, 0] & np.array([own[-1:].sum() > 0 for own in rewards])
        self.no_rows = {name: np.empty_like(arrays[name][:0]) for name in _RAGGED}

    def episode(self, file: Any, number: int) -> WalkPair:
        """`file` is this shard's, opened."""
        grid = file.get_slice("grids")[number : number + 1][0]
        return WalkPair(*(self._walk(file, 2 * number + role, int(self.seeds[number]), grid) for role in (0, 1)))

    def _walk(self, file: Any, number: int, seed: int, grid: np.ndarray) -> Walk:
        rows: dict[str, Any] = {}
        for name, column in _RAGGED.items():
            first, end = self.offsets[number : number + 2, column].tolist()
            rows[name] = file.get_slice(name)[first:end] if end > first else self.no_rows[name]
        terminated, truncated = self.endings[number].tolist()
        layout = Layout(seed, grid, tuple(rows["poses"][0].tolist()))
        return Walk(layout, terminated=terminated, truncated=truncated, **rows)


def _fault(arrays: dict[str, np.ndarray], world: WorldSpec, episodes: int) -> str | None:
    counts = arrays.get("counts", np.empty(0))
    side = world.view_size
    if counts.shape != (2 * episodes, 3) or counts.dtype != np.int64 or not ((counts >= 0) & (counts < 2**31)).all():
        return "its table of walks does not fit the manifest"
    views, steps, changes = counts.sum(axis=0).tolist()
    expected = {
        "views": ((views, side, side, 3), "uint8"),
        "poses": ((views, 3), "int16"),
        "actions": ((steps,), "uint8"),
        "rewards": ((steps,), "float32"),
        "changes": ((changes, 6), "int32"),
        "counts": (counts.shape, "int64"),
        "endings": ((2 * episodes, 2), "bool"),
        "seeds": ((episodes,), "uint64"),
        "grids": ((episodes, *world.size, 3), "uint8"),
    }
    if {name: (a.shape, a.dtype.name) for name, a in arrays.items()} != expected or (
        counts[:, 0] != counts[:, 1] + 1
    ).any():
        return "its arrays do not fit the manifest"
    for places, limits in ((arrays["poses"], (*world.size, 4)), (arrays["changes"][:, 1:3], world.size)):
        if ((places < 0) | (places >= limits)).any():
            return "a position lies outside the grid"
    try:
        for codes in (arrays["views"], arrays["grids"], arrays["changes"][:, 3:]):
            to_kinds(codes)
    except EnvmapError:
        return "unknown cell codes"
    return None


class StoredEpisodes(Sequence[WalkPair]):
    """A folder made by `collect`."""

    def __init__(self, folder: Path) -> None:
        self.manifest = plan = storage.read_record(finished_manifest(folder, "episodes"), "episodes", EpisodeManifest)
        self.shards: list[Shard] = []
        with progress("checking shards", plan.shards) as report:
            for number in range(plan.shards):
                self.shards.append(Shard(shard_path(folder, number), plan.world, plan.episodes_in(number)))
                report(number + 1, "")
        # Every page read from an open file stays in this process, so only a few are open at a time.
        self.opened = lru_cache(OPEN_SHARDS)(lambda path: storage.open_tensors(path, "shard")[0])

    def for_training(self, world: WorldSpec) -> Sequence[WalkPair]:
        """Those on the training layouts of `world`, which is theirs. An imported dataset may hold others."""
        wanted = splits_for(world, "train")
        split_at = world.source.split_at
        by_id = (each for shard in self.shards for each in zip(shard.seeds.tolist(), shard.splits, strict=True))
        return _Selection(self, np.flatnonzero([(split_at(seed) or split) in wanted for seed, split in by_id]))

    def task_scores(self) -> dict[str, dict[str, Metric]]:
        """`success` and `return`, each by role."""
        by_walk = {
            "success": np.concatenate([shard.successes for shard in self.shards]),
            "return": np.concatenate([shard.returns for shard in self.shards]),
        }
        return {
            name: {role: estimate_mean(values[n::2], "walks") for n, role in enumerate(("support", "query"))}
            for name, values in by_walk.items()
        }

    def __len__(self) -> int:
        return self.manifest.episodes

    def __getitem__(self, index: int) -> WalkPair:  # type: ignore[override]
        shard, number = divmod(range(len(self))[index], self.manifest.episodes_per_shard)
        return self.shards[shard].episode(self.opened(self.shards[shard].path), number)


@dataclass(frozen=True)
class _Selection(Sequence[WalkPair]):
    episodes: StoredEpisodes
    numbers: np.ndarray

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, index: int) -> WalkPair:  # type: ignore[override]
        return self.episodes[self.numbers[index]]
