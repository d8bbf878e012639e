"""`envmap minari`: episodes out to Minari, and other people's recordings in."""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from envmap import storage
from envmap.agents.registry import default_agent, open_agent
from envmap.arguments import JsonArgs, parse_json_args
from envmap.config import EXPERT, ExportedWalks
from envmap.core.seeding import rng_for
from envmap.errors import EnvmapError, require
from envmap.grid.adapter import WorldAdapter
from envmap.grid.data.shards import EpisodeManifest, StoredEpisodes
from envmap.grid.data.walks import Recorder, Walk, WalkPair
from envmap.grid.world.splits import layouts_at
from envmap.progress import progress
from envmap.reports.metrics import estimate_mean
from envmap.training.code import digests
from envmap.workflows.common.training import RunOptions
from envmap.workflows.maps.collect import write_shards
from envmap.worlds.minigrid.minari_sets import Dataset, Recording, write_dataset
from envmap.worlds.minigrid.stock_wrappers import KNOWN_WRAPPERS, find_wrappers, observer
from envmap.worlds.registry import reopen_world, resolve_world

_REMEDY = "Give the --env and --env-args that it was recorded with, on the same MiniGrid version."


def export_episodes(
    data: Path,
    out: Path,
    env: str | None = None,
    force: bool = False,
    walks: ExportedWalks = "both",
    successful: bool = False,
) -> dict[str, Any]:
    """Write the episodes in `data` as a Minari dataset, with each walk as one of its episodes."""
    storage.check_writable(out / "data" / "metadata.json")
    if (out / "data").exists():
        require((out / "data/metadata.json").is_file(), f"{out / 'data'} is not Minari's. Choose another --out.")
        require(force, f"{out} holds a Minari dataset. Choose another --out, or replace it with --force.")
    episodes = StoredEpisodes(data)
    home = episodes.manifest.world
    require(not episodes.walks_once, f"Minari's export takes pairs of MiniGrid walks, which {data} does not hold.")
    require(env in (None, home.env_id), f"The episodes in {data} are of {home.env_id}. Name that, or leave --env out.")
    world = resolve_world(env, None, home)
    name = re.sub(r"[^\w-]", "-", out.absolute().name)
    dataset_id = name if re.search(r"-v\d+$", name) else f"{name}-v0"

    roles = np.tile([walks != "query", walks != "support"], len(episodes))
    successes = episodes.table("successes")
    numbers = np.flatnonzero(roles & (successes | (not successful)))
    require(len(numbers), f"None of these walks in {data} did the task. Collect with --support {EXPERT}.")

    def chosen() -> Iterator[Walk]:
        with progress("episodes", len(numbers)) as report:
            for done, number in enumerate(numbers.tolist(), start=1):
                episode = episodes[number // 2]
                yield episode.query if number % 2 else episode.support
                report(done, "")

    manifest = episodes.manifest
    agents = f"{manifest.support} and then {manifest.query}" if walks == "both" else getattr(manifest, walks)
    description = f"The {'successful ' * successful}walks of {agents}, from each reset."
    write_dataset(out, dataset_id, description, replace(manifest, world=world), chosen())
    returns = episodes.table("returns")
    return {
        "out": str(out),
        "dataset_id": dataset_id,
        "env": world.env_id,
        "episodes": len(numbers),
        "success": estimate_mean(successes[numbers], "walks"),
        "return": estimate_mean(returns[numbers], "walks"),
    }


def import_episodes(
    dataset: str,
    out: Path,
    *,
    env: str | None = None,
    query: str | None = None,
    seed: int = 0,
    env_args: JsonArgs = None,
    allow_pickle: bool = False,
    resume: bool = False,
    force: bool = False,
) -> dict[str, Any]:
    """Each recording becomes a support walk, and `query` walks its layout again. Our own exports hold both walks."""
    run = RunOptions.from_arguments(out, "cpu", resume, force, "episodes")
    recorded = Dataset(dataset)
    world = _world(recorded, env, parse_json_args(env_args, "--env-args"))
    agent = open_agent(query or default_agent(world, "explorer"), allow_pickle)
    ours = recorded.manifest
    paired = ours is not None and not query and recorded.count == 2 * ours.episodes
    plan = (
        replace(ours, world=world)
        if ours and paired
        else EpisodeManifest(world, recorded.count, seed, dataset, agent.name)
    )

    def walks_in(shard: int) -> list[Walk]:
        first = shard * plan.episodes_per_shard
        each = 1 + paired
        return _replay(recorded, world, range(each * first, each * (first + plan.episodes_in(shard))))

    def episodes_in(shard: int) -> list[WalkPair]:
        walks = walks_in(shard)
        if paired:
            return list(map(WalkPair, walks[::2], walks[1::2]))
        return list(map(WalkPair, walks, agent.walk(world, [w.layout for w in walks], rng_for(seed, "shard", shard))))

    digest = hashlib.sha256()
    with progress("checking shards", plan.shards) as report:
        for shard in range(plan.shards):  # all of it, so that a bad recording leaves no half-written folder
            for walk in walks_in(shard):
                digest.update(walk.layout.id.encode() + walk.actions.tobytes())
            report(shard + 1, "")
    code = digests(env=world.digest, dataset=digest.hexdigest()[:16], query=agent.digest)
    return write_shards(replace(plan, code=code), episodes_in, run)


def _world(dataset: Dataset, env: str | None, env_args: dict[str, Any]) -> WorldAdapter:
    recorded = dataset.env()
    if env is None and recorded is None:
        raise EnvmapError(f"{dataset.name} does not say which env it was recorded in. Give --env.")
    home_id, home_args = recorded or ("", {})
    if env is None:
        return reopen_world(home_id, home_args | env_args)
    same = env.rpartition(":")[2] == home_id.rpartition(":")[2]
    return resolve_world(env, (home_args if same else {}) | env_args)


def _replay(dataset: Dataset, world: WorldAdapter, numbers: range) -> list[Walk]:
    """Stock MiniGrid takes each recording's seed and actions, and must show every one of its observations."""
    recordings = dataset.recordings(numbers)
    layouts = layouts_at(world, [recording.seed for recording in recordings])
    batch: Any = world.start_batch(layouts, needs_envs=True)
    envs = batch.unwrapped()
    stacks = find_wrappers(dataset.space, envs[0])
    require(
        stacks, f"The observations in {dataset.name} are not this env's, plain or under {KNOWN_WRAPPERS}. {_REMEDY}"
    )
    # In a grid as large as the view, two stacks have one shape.
    stack = max(stacks, key=lambda stack: np.array_equal(observer(envs[0], stack)(), recordings[0].images[0]))
    observers = [observer(env, stack) for env in envs]

    def check(n: int, recording: Recording, step: int) -> None:
        require(
            batch.steps[n] == step and np.array_equal(observers[n](), recording.images[step]),
            f"Episode {recording.number} of {dataset.name} cannot be replayed: its seed and actions do not give its "
            f"observation {step} in {world.env_id}. {_REMEDY}",
        )

    def act(views: np.ndarray, poses: np.ndarray) -> np.ndarray:
        actions = np.zeros(len(recordings), np.int64)
        step = int(batch.steps.max())
        for n, recording in enumerate(recordings):
            if step < len(recording.actions):
                check(n, recording, step)
                actions[n] = recording.actions[step]
        return actions

    walks = Recorder(batch).follow(act, np.array([len(recording.actions) for recording in recordings]))
    for n, recording in enumerate(recordings):
        check(n, recording, len(recording.actions))
    return walks
