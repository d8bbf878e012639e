"""Storing episodes that were recorded elsewhere: plain arrays, and Memory Maze's files."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, get_args

import numpy as np

from envmap import storage
from envmap.arguments import checked
from envmap.config import Split
from envmap.core.arrays import to_numbers
from envmap.errors import naming, require
from envmap.grid.data.joined_episodes import check_one_world, check_unbroken
from envmap.grid.data.recordings import EpisodeParser, check_keys
from envmap.grid.data.seen_layouts import SeenLayouts
from envmap.grid.data.shards import SHARD_BYTES, EpisodeManifest, shard_path, write_shard
from envmap.grid.data.walks import Walk, WalkPair
from envmap.grid.world.layouts import Layout
from envmap.grid.world.legend import Legend
from envmap.grid.world.spec import WorldFacts
from envmap.progress import progress
from envmap.training.runs import manifest_path, writing_whole
from envmap.workflows.common.training import Result
from envmap.worlds.described import describe_world, find_facts, parse_world_size
from envmap.worlds.memory_maze.layouts import read_episode
from envmap.worlds.memory_maze.world import MemoryMaze, MemoryMazeGame, split_by_walls
from envmap.worlds.recorded import Replay

RECORDED = "arrays"  # in place of an env's id


@checked
def write_episodes(
    folder: storage.PathLike,
    episodes: Any,
    *,
    classes: Any = None,
    sensor: Any,
    size: Any = None,
    force: bool = False,
) -> Result:
    """Store any iterable of episodes for `train`, `evaluate`, `render` and `probe`. It holds only a few at a time.

    `classes`, `sensor` and `size` are as a `World`'s. An episode is a dict of `readings` [n, ...] and `poses` [n, 2 or
    3]. It may have a `layout` of class numbers [x, y], or [n, x, y] if cells change, and the `actions` and `rewards`
    [n - 1] that follow each reading.

    Episodes are split by their layouts. Without those they go by their numbers, but walks that saw the same ground
    stay together. If one is faulty, nothing is written.
    """
    is_a_stream = isinstance(episodes, Iterable) and not isinstance(episodes, str | Mapping)
    require(is_a_stream, "episodes is a list or a generator, with a dict for each episode.")
    legend = None if classes is None else Legend.from_classes(classes)
    named = ((f"Episode {number}", episode) for number, episode in enumerate(episodes))
    return _store(Path(folder), named, legend, sensor, parse_world_size(size), force)


@checked
def import_memory_maze(files: storage.PathLike, out: storage.PathLike, *, force: bool = False) -> Result:
    """Store the benchmark's NPZ `files`, a folder of them or one, as `envmap import` does. It needs no MuJoCo.

    Episodes are numbered in the order of their files' names. Where those have `targets_pos`, each target is a class.
    """
    paths = (
        sorted(path for path in Path(files).rglob("*") if _is_an_episode(path))
        if Path(files).is_dir()
        else [Path(files)]
    )
    require(paths, f"There are no .npz files in {files}. Check the path.")

    def read() -> Iterator[tuple[str, Any]]:
        with progress("files", len(paths)) as report:
            for done, path in enumerate(paths, start=1):
                yield str(path), read_episode(path)
                report(done, "")

    world = MemoryMazeGame if read_episode(paths[0])["layout"].max() >= len(MemoryMaze.classes) else MemoryMaze
    legend = Legend.from_classes(world.classes, world.passable)
    return _store(Path(out), read(), legend, world.sensor, None, force, split_by_walls)


def _is_an_episode(path: Path) -> bool:
    return path.suffix.lower() == ".npz" and not path.name.startswith(".")


def _store(
    out: Path,
    named: Iterator[tuple[str, Any]],
    legend: Legend | None,
    sensor: Any,
    size: tuple[int, int] | None,
    force: bool,
    with_split: Callable[[Layout], Layout] = lambda layout: layout,
) -> Result:
    with writing_whole(out, "episodes", force) as folder:
        name, first = next(named, ("", dict[str, Any]()))
        require(name, "There are no episodes. A generator gives its own only once.")
        with naming(name):
            facts = _find_facts(first, legend, sensor)
        counts: list[int] = []
        splits: Counter[str] = Counter()
        largest = np.zeros(3, int)
        for walks in _fill_shards(EpisodeParser(facts, size), chain([(name, first)], named)):
            walks = [replace(walk, layout=with_split(walk.layout)) for walk in walks]
            write_shard(shard_path(folder, len(counts)), [WalkPair(walk, walk) for walk in walks])
            counts.append(len(walks))
            splits.update(walk.layout.split for walk in walks)
            largest = np.maximum(largest, np.max([(*walk.layout.size, len(walk.actions)) for walk in walks], axis=0))
        width, height, steps = largest.tolist()
        plan = EpisodeManifest(
            describe_world(RECORDED, {}, (width, height), steps, facts),
            sum(counts),
            seed=0,
            support=Replay.name,
            query=Replay.name,
            sensor=facts.sensor,
            sensor_args=facts.sensor_args,
            split=None,
            shard_episodes=counts,
        )
        storage.write_record(manifest_path(folder, "episodes"), "episodes", plan)
    return {"out": str(out), "episodes": plan.episodes, "splits": {name: splits[name] for name in get_args(Split)}}


def _find_facts(episode: Any, legend: Legend | None, sensor: Any) -> WorldFacts:
    check_keys(episode)
    readings = to_numbers(episode["readings"], "The readings")
    require(readings.ndim and len(readings), "It has no readings.")
    return find_facts(legend, sensor, readings[0], episode.get("layout") is not None)


def _fill_shards(parser: EpisodeParser, named: Iterator[tuple[str, Any]]) -> Iterator[list[Walk]]:
    walks: list[Walk] = []
    room = SHARD_BYTES
    earlier = SeenLayouts()
    for number, (name, episode) in enumerate(named):
        with naming(name):
            walk = parser.parse(episode, number)
            check_one_world(walk, parser.sensor)
            if not parser.sensor.exact:
                check_unbroken(walk)
        if not walk.layout.is_whole:
            walk = replace(
                walk, layout=replace(walk.layout, given_split=earlier.split_of(walk.layout) or walk.layout.split)
            )
            earlier.add(walk.layout)
        walks.append(replace(walk, readings=walk.readings.copy()))  # the user's generator may reuse its arrays
        room -= walk.readings.nbytes + walk.layout.grid.nbytes + walk.changes.nbytes
        if room <= 0 or len(walks) == EpisodeManifest.episodes_per_shard:
            yield walks
            walks = []
            room = SHARD_BYTES
    if walks:
        yield walks
