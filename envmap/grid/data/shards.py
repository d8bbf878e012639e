"""Episodes on disk: a manifest, and shards that are memory-mapped."""

import hashlib
import math
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, get_args

import numpy as np

from envmap import storage
from envmap.config import DEFAULT_SENSOR, Config, Count, LargeSize, Seed, Split
from envmap.errors import EnvmapError
from envmap.grid.data.walks import Walk, WalkPair
from envmap.grid.sensors.registry import sensor_of
from envmap.grid.world.cells import to_kinds
from envmap.grid.world.layouts import Layout
from envmap.grid.world.source import LayoutSource
from envmap.grid.world.spec import WorldSpec
from envmap.grid.world.splits import splits_for
from envmap.progress import progress
from envmap.reports.metrics import Metric, estimate_mean
from envmap.training.runs import finished_manifest

OPEN_SHARDS = 8
UNPADDED_VERSION = 3  # rows are read from the file itself, which no migration reaches
# Arrays with a varying number of rows per walk, and the column of `counts` that holds that number.
_RAGGED = {"views": 0, "poses": 0, "actions": 1, "rewards": 1, "changes": 2, "readings": 0, "free_poses": 0}
_GIVEN_SPLITS = (None, *get_args(Split))  # by number in `splits`. None if it follows from the layout
SHARD_BYTES = 2**24  # of readings, about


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
    split: Split | None = "train"  # of the layouts that were walked; None for any
    steps: Count | None = None  # at which walks were stopped
    shard_episodes: list[Count] = field(default_factory=list)  # in each, if they were filled by their bytes
    code: dict[str, str] = field(default_factory=dict)  # digests of what made them, which `--resume` checks

    @property
    def shards(self) -> int:
        """How many files that takes."""
        return len(self.shard_episodes) or -(-self.episodes // self.episodes_per_shard)

    def episodes_in(self, shard: int) -> int:
        """The last shard may hold fewer than the others."""
        if self.shard_episodes:
            return self.shard_episodes[shard]
        return min(self.episodes_per_shard, self.episodes - shard * self.episodes_per_shard)


def shard_path(folder: Path, number: int) -> Path:
    return folder / f"shard-{number:05d}.safetensors"


def write_shard(path: Path, episodes: Sequence[WalkPair]) -> None:
    """Store episodes. In MiniGrid, walks 2n and 2n + 1 are episode n's support and query. A `World` has one each."""
    each = 2 if episodes[0].support.readings is None else 1
    walks = [walk for episode in episodes for walk in (episode.support, episode.query)[:each]]
    layouts = [episode.support.layout for episode in episodes]
    present = [name for name in _RAGGED if getattr(walks[0], name) is not None]
    arrays = {name: np.concatenate([getattr(walk, name) for walk in walks]) for name in present} | {
        "counts": np.array([(len(w.views), len(w.actions), len(w.changes)) for w in walks], np.int64),
        "endings": np.array([(walk.terminated, walk.truncated) for walk in walks], bool),
        "seeds": np.array([layout.seed for layout in layouts], np.uint64),
        "grids": np.concatenate([layout.grid.reshape(-1, 3) for layout in layouts]),
        "sizes": np.array([layout.size for layout in layouts], np.int16),
        "splits": np.array([_GIVEN_SPLITS.index(layout.given_split) for layout in layouts], np.uint8),
    }
    storage.write_tensors(path, "shard", arrays)


@dataclass(frozen=True)
class StoredRows:
    """Some rows of a shard's readings. To index them reads nothing, and `np.asarray` reads those that are left."""

    read: Callable[[int, int], np.ndarray]  # from a first row and an end
    rows: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: np.ndarray | slice) -> "StoredRows":
        return StoredRows(self.read, self.rows[which])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if not len(self.rows):
            return self.read(0, 1)[:0]
        runs = np.split(self.rows, np.flatnonzero(np.diff(self.rows) != 1) + 1)
        return np.concatenate([self.read(int(run[0]), int(run[-1]) + 1) for run in runs])


class Shard:
    """One file of episodes. It is checked in full when opened; after that, only the rows asked for are read."""

    def __init__(self, path: Path, world: WorldSpec, episodes: int) -> None:
        arrays, _ = storage.read_tensors(path, "shard")
        if fault := _fault(arrays, world, episodes):
            raise storage.damaged(path, fault)
        self.path = path
        self.world = world
        self.seeds = arrays["seeds"]
        self.endings = arrays["endings"]
        self.sizes = arrays["sizes"]
        self.given_splits = arrays["splits"]
        self.first_cells = np.append(0, self.sizes.prod(axis=1, dtype=np.int64).cumsum())
        grids = np.split(arrays["grids"], self.first_cells[1:-1])
        self.splits = np.array([self._layout(n, cells).split for n, cells in enumerate(grids)])
        _, header, version = storage.open_tensors(path, "shard")
        self.is_padded = version < UNPADDED_VERSION
        self.checksum = str(header.get(storage.CHECKSUM) or zlib.crc32(arrays["poses"].tobytes()))
        self.offsets = np.pad(arrays["counts"].cumsum(axis=0), ((1, 0), (0, 0)))
        rewards = np.split(arrays["rewards"], self.offsets[1:-1, 1])
        self.returns = np.array([paid.sum() for paid in rewards])  # by walk
        self.successes = self.endings[:, 0] & np.array([paid[-1:].sum() > 0 for paid in rewards])
        self.no_rows = {name: np.empty_like(arrays[name][:0]) for name in _RAGGED.keys() & arrays.keys()}

    def episode(self, opened: Callable[[Path], Any], number: int) -> WalkPair:
        """`opened` gives a shard's file."""

        def read(name: str, first: int, end: int) -> np.ndarray:
            return opened(self.path).get_slice(name)[first:end]

        if self.is_padded:
            width, height = self.sizes[number]
            cells = read("grids", number, number + 1)[0, :width, :height]
        else:
            cells = read("grids", *self.first_cells[number : number + 2].tolist())
        layout = self._layout(number, cells)
        if self.world.described:
            walk = self._walk(read, number, layout if layout.is_whole else layout.padded(self.world.size))
            return WalkPair(walk, walk)
        return WalkPair(*(self._walk(read, 2 * number + role, layout) for role in (0, 1)))

    def _layout(self, number: int, cells: np.ndarray) -> Layout:
        grid = cells.reshape(*self.sizes[number], 3)
        is_whole = self.world.facts.has_layouts
        split = _GIVEN_SPLITS[self.given_splits[number]]
        return Layout(int(self.seeds[number]), grid, (0, 0, 0), split, is_whole=is_whole)

    def _walk(self, read: Callable[..., np.ndarray], number: int, layout: Layout) -> Walk:
        rows: dict[str, Any] = {}
        for name, no_rows in self.no_rows.items():
            first, end = self.offsets[number : number + 2, _RAGGED[name]].tolist()
            if name == "readings":
                rows[name] = StoredRows(partial(read, name), np.arange(first, end))
            elif end > first and math.prod(no_rows.shape[1:]):
                rows[name] = read(name, first, end)
            else:
                rows[name] = np.zeros((end - first, *no_rows.shape[1:]), no_rows.dtype)
        terminated, truncated = self.endings[number].tolist()
        layout = replace(layout, start=tuple(rows["poses"][0].tolist()))
        return Walk(layout, terminated=terminated, truncated=truncated, **rows)


def _fault(arrays: dict[str, np.ndarray], world: WorldSpec, episodes: int) -> str | None:
    counts = arrays.get("counts", np.empty(0))
    each = 1 if world.described else 2
    is_a_table = counts.shape == (each * episodes, 3) and counts.dtype == np.int64
    if not (is_a_table and ((counts >= 0) & (counts < 2**31)).all() and (counts[:, 0] == counts[:, 1] + 1).all()):
        return "its table of walks does not fit the manifest"
    sizes = arrays.get("sizes", np.empty(0))
    cells = int(sizes.prod(axis=1, dtype=np.int64).sum()) if sizes.ndim == 2 else 0
    if {name: (a.shape, a.dtype.name) for name, a in arrays.items()} != _expected(world, episodes, counts, cells):
        return "its arrays do not fit the manifest"
    if (sizes < 3 if world.described else sizes != world.size).any() or (arrays["splits"] > 3).any():
        return "a layout has an impossible size or split"
    for places, column in ((arrays["poses"][:, :2], 0), (arrays["changes"][:, 1:3], 2)):
        if ((places < 0) | (places >= sizes.repeat(each, axis=0).repeat(counts[:, column], axis=0))).any():
            return "a position lies outside the grid"
    if ((arrays["poses"][:, 2] < 0) | (arrays["poses"][:, 2] > 3)).any():
        return "a direction is not 0 to 3"
    try:
        for codes in (arrays["views"], arrays["grids"], arrays["changes"][:, 3:]):
            to_kinds(codes)
    except EnvmapError:
        return "unknown cell codes"
    return None


def _expected(world: WorldSpec, episodes: int, counts: np.ndarray, cells: int) -> dict[str, Any]:
    """The shape and type of each array."""
    views, steps, changes = counts.sum(axis=0).tolist()
    side = 0 if world.described else world.view_size
    expected = {
        "views": ((views, side, side, 3), "uint8"),
        "poses": ((views, 3), "int16"),
        "actions": ((steps,), "uint8"),
        "rewards": ((steps,), "float32"),
        "changes": ((changes, 6), "int32"),
        "counts": (counts.shape, "int64"),
        "endings": ((len(counts), 2), "bool"),
        "seeds": ((episodes,), "uint64"),
        "grids": ((cells, 3), "uint8"),
        "sizes": ((episodes, 2), "int16"),
        "splits": ((episodes,), "uint8"),
    }
    if facts := world.described:
        expected["readings"] = ((views, *facts.reading.shape), facts.reading.dtype)
        if sensor_of(facts).has_free_poses:
            expected["free_poses"] = ((views, 3), "float32")
    return expected


class StoredEpisodes(Sequence[WalkPair]):
    """A folder made by `collect` or `write_episodes`."""

    def __init__(self, folder: Path) -> None:
        self.manifest = plan = storage.read_record(finished_manifest(folder, "episodes"), "episodes", EpisodeManifest)
        self.walks_once = bool(plan.world.described)
        self.shards: list[Shard] = []
        with progress("checking shards", plan.shards) as report:
            for number in range(plan.shards):
                self.shards.append(Shard(shard_path(folder, number), plan.world, plan.episodes_in(number)))
                report(number + 1, "")
        self.digest = hashlib.sha256("".join(shard.checksum for shard in self.shards).encode()).hexdigest()[:16]
        self.ends = np.cumsum([len(shard.seeds) for shard in self.shards])
        # Every page read from an open file stays in this process, so only a few are open at a time.
        self.opened = lru_cache(OPEN_SHARDS)(lambda path: storage.open_tensors(path, "shard")[0])

    def for_training(self, world: LayoutSource) -> Sequence[WalkPair]:
        """The episodes on the training layouts of their `world`. An imported dataset may hold others."""
        wanted = splits_for(world, "train")
        split_at = world.split_at
        by_id = (each for shard in self.shards for each in zip(shard.seeds.tolist(), shard.splits, strict=True))
        return Selection(self, np.flatnonzero([(split_at(seed) or split) in wanted for seed, split in by_id]))

    def task_scores(self) -> dict[str, dict[str, Metric]]:
        """`success` and `return`, each by role. In a `World` there is one walk, and nobody knows what success is."""
        by_walk = {"success": self.table("successes"), "return": self.table("returns")}
        if self.walks_once:
            return {"return": {"support": estimate_mean(by_walk["return"], "walks")}}
        return {
            name: {role: estimate_mean(values[n::2], "walks") for n, role in enumerate(("support", "query"))}
            for name, values in by_walk.items()
        }

    def table(self, name: str) -> np.ndarray:
        """The shards' arrays of this name, joined."""
        return np.concatenate([getattr(shard, name) for shard in self.shards])

    def __len__(self) -> int:
        return int(self.ends[-1])

    def __getitem__(self, index: int) -> WalkPair:  # type: ignore[override]
        number = range(len(self))[index]
        place = int(np.searchsorted(self.ends, number, side="right"))
        shard = self.shards[place]
        return shard.episode(self.opened, number - int(self.ends[place]) + len(shard.seeds))


@dataclass(frozen=True)
class Selection(Sequence[WalkPair]):
    """Some of other episodes, which are read when they are asked for."""

    episodes: Sequence[WalkPair]
    numbers: np.ndarray

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, index: int) -> WalkPair:  # type: ignore[override]
        return self.episodes[self.numbers[index]]
