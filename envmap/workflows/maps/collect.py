"""`envmap collect`, and reading stored episodes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Annotated, Any, overload

import numpy as np
from annotated_types import Interval

from envmap import storage
from envmap.agents.pairs import AgentPair
from envmap.agents.registry import AgentLike, check_stored_agent
from envmap.arguments import JsonArgs, checked
from envmap.config import (
    MOST_COLLECTED_EPISODES,
    Count,
    Split,
    override,
)
from envmap.core.devices import Device, cpu_threads
from envmap.core.seeding import rng_for
from envmap.errors import EnvmapError, Interrupted
from envmap.grid.data.shards import EpisodeManifest, Shard, StoredEpisodes, shard_path, write_shard
from envmap.grid.data.walk_readings import sense_walk
from envmap.grid.data.walks import Walk, WalkPair
from envmap.grid.sensors.base import Sensor
from envmap.grid.sensors.registry import SensorLike
from envmap.grid.world.cells import to_kinds
from envmap.grid.world.legend import Legend
from envmap.grid.world.splits import draw_layouts, layouts_at
from envmap.imports import is_object_name
from envmap.progress import progress, say
from envmap.training.code import code_digest, digests
from envmap.training.runs import claim, stored_plan
from envmap.workflows.common.parallel import run_jobs, workers_for
from envmap.workflows.common.settings import Choices
from envmap.workflows.common.training import Result, RunOptions
from envmap.workflows.maps.training import MAPPER_SETTINGS, chosen_sensor
from envmap.worlds.registry import EnvLike, resolve_world


@dataclass(frozen=True, eq=False)
class Episode:
    """The support agent's walk from one reset. In MiniGrid, `query` is the other agent's from the same reset."""

    seed: int  # for `env.reset`
    grid: np.ndarray  # uint8 [x, y, 3]: the true grid after the reset
    views: np.ndarray  # uint8 [steps + 1, side, side, 3]
    poses: np.ndarray  # int16 [steps + 1, 3], or a camera's floats
    actions: np.ndarray  # uint8 [steps]
    rewards: np.ndarray  # float32 [steps]
    terminated: bool
    truncated: bool
    query: "Episode | None"
    _sense: Callable[[], np.ndarray]
    layout: np.ndarray | None = None  # uint8 [x, y]: the classes after the reset, if they are known

    @cached_property
    def readings(self) -> np.ndarray:
        """[steps + 1, ...]: what the folder's sensor reads at each pose."""
        return self._sense()

    def __repr__(self) -> str:
        return f"Episode(seed={self.seed}, steps={len(self.actions)})"


def _episode(walk: Walk, sensor: Sensor, legend: Legend, query: Episode | None = None) -> Episode:
    arrays = (walk.views, walk.sensor_poses, walk.actions, walk.rewards)
    return Episode(
        walk.layout.seed,
        walk.layout.grid,
        *arrays,
        walk.terminated,
        walk.truncated,
        query,
        partial(sense_walk, sensor, walk),
        legend.to_classes(to_kinds(walk.layout.grid)) if walk.layout.is_whole else None,
    )


class EpisodeReader(Sequence[Episode]):
    """A folder's episodes, by number."""

    def __init__(self, pairs: StoredEpisodes, sensor: Sensor) -> None:
        self._sensor = sensor
        self._pairs = pairs

    def __len__(self) -> int:
        return len(self._pairs)

    @overload
    def __getitem__(self, index: int) -> Episode: ...
    @overload
    def __getitem__(self, index: slice) -> list[Episode]: ...
    def __getitem__(self, index: int | slice) -> Episode | list[Episode]:
        if isinstance(index, slice):
            return [self[number] for number in range(len(self))[index]]
        pair = self._pairs[index]
        legend = self._pairs.manifest.world.legend
        query = None if pair.query is pair.support else _episode(pair.query, self._sensor, legend)
        return _episode(pair.support, self._sensor, legend, query)


@checked
def collect(
    env: EnvLike | None = None,
    out: storage.PathLike | None = None,
    *,
    episodes: Annotated[int, Interval(ge=1, le=MOST_COLLECTED_EPISODES)] | None = None,
    support: AgentLike = None,
    query: AgentLike = None,
    seed: int | None = None,
    env_args: JsonArgs = None,
    sensor: SensorLike | None = None,
    sensor_args: JsonArgs = None,
    allow_pickle: bool = False,
    device: Device = "auto",
    resume: bool = False,
    force: bool = False,
    split: Split | None = None,
    steps: Count | None = None,
    jobs: Count = 1,
) -> Result:
    """Store walks, as `envmap collect` does. `jobs` processes share the work.

    In MiniGrid both agents walk each reset, on training layouts by default. In a `World` one does, on layouts of any
    split by default, so that one folder serves to train and to score.
    """
    # Agents act on the CPU, whatever the device.
    run = RunOptions.from_arguments(out, device, resume, force, "episodes")
    earlier = stored_plan(run.out, "episodes", EpisodeManifest) if resume else None
    world = resolve_world(env, env_args, earlier.world if earlier else None)
    usual = world.episode_plan(steps)
    if earlier:
        support = support or check_stored_agent(earlier.support, "support")
        query = query or (None if world.walks_once else check_stored_agent(earlier.query, "query"))
    load_agents = partial(AgentPair.named, world, support, query, allow_pickle)
    agents = load_agents()
    plan = override(earlier or usual, episodes=episodes, seed=seed, split=split, steps=steps)
    chosen, settings = _chosen_sensor(plan, sensor, sensor_args)
    world.check_readings(chosen)
    plan = replace(
        plan,
        world=world,
        support=agents.support.name,
        query=(agents.support if world.walks_once else agents.query).name,
        code=digests(
            env=world.digest, sensor=code_digest(chosen), support=agents.support.digest, query=agents.query.digest
        ),
        **settings,
    )
    workers = workers_for(jobs, list(filter(is_object_name, (world.env_id, plan.support, plan.query))))
    return write_shards(plan, partial(_walk_shard, plan, load_agents), run, workers)


def _chosen_sensor(
    plan: EpisodeManifest, sensor: SensorLike | None, arguments: JsonArgs
) -> tuple[Sensor, dict[str, Any]]:
    stored = [{"sensor": plan.sensor, "sensor_args": plan.sensor_args}]
    return chosen_sensor(
        Choices.gather(MAPPER_SETTINGS, stored, {"sensor": sensor, "sensor_args": arguments}), plan.world
    )


def _walk_shard(plan: EpisodeManifest, load_agents: Callable[[], AgentPair], shard: int) -> list[WalkPair]:
    agents = load_agents()
    rng = rng_for(plan.seed, "shard", shard, *([plan.split] if plan.split in ("valid", "test") else []))
    count = plan.episodes_in(shard)
    layouts = (
        draw_layouts(agents.world, plan.split, count, rng)
        if plan.split
        else layouts_at(agents.world, rng.integers(2**31, size=count).tolist())
    )
    return agents.episodes(layouts, rng, plan.steps)


@checked
def read_episodes(
    folder: storage.PathLike, *, sensor: SensorLike | None = None, sensor_args: JsonArgs = None
) -> Sequence[Episode]:
    """The episodes that `collect`, `write_episodes` or an import stored. Each is read from disk when it is asked for.

    Their `readings` are those of `sensor`, or else of the one that they were collected with.

    Each has its reset's `seed` and true `grid`, and the support walk's `views`, `readings`, `poses`, `actions`,
    `rewards`, `terminated` and `truncated`. Its `query` has the same of the second walk. One of a `World` has
    no `views` and no `query`, and has its classes in `layout`.
    """
    episodes = StoredEpisodes(Path(folder))
    chosen, _ = _chosen_sensor(episodes.manifest, sensor, sensor_args)
    return EpisodeReader(episodes, chosen)


def write_shards(
    plan: EpisodeManifest, episodes_in: Callable[[int], list[WalkPair]], run: RunOptions, workers: int | None = 1
) -> Result:
    """Write the shards that are missing or damaged. `episodes_in(shard)` must depend on the shard's number alone."""
    out = run.out
    with claim(out, "episodes", plan, run.resume, run.force) as work, progress("shards", plan.shards) as report:
        folder = work or out  # a finished run's damaged shards are made again
        jobs = {number: partial(_write_shard, folder, plan, episodes_in, number) for number in range(plan.shards)}
        try:
            run_jobs(jobs, workers, lambda done: report(len(done), ""))
        except KeyboardInterrupt:
            done = sum(shard_path(folder, number).exists() for number in jobs)
            raise Interrupted(f"Stopped after {done} shards. Add --resume to continue {out}.") from None
    stored = StoredEpisodes(out)
    scores = stored.task_scores()
    if "success" in scores and (success := scores["success"]["support"]["mean"] or 0) < 1:
        say(f"{plan.support} did the task in {int(100 * success)}% of its walks. The others are stored too.")
    return {
        "out": str(out),
        "sensor": plan.sensor,
        "env": plan.world.env_id,
        "episodes": plan.episodes,
        "support": plan.support,
        **({} if stored.walks_once else {"query": plan.query}),
        **scores,
    }


def _write_shard(folder: Path, plan: EpisodeManifest, episodes_in: Callable[[int], list[WalkPair]], shard: int) -> None:
    if not _is_whole(folder, plan, shard):
        with cpu_threads(1):
            write_shard(shard_path(folder, shard), episodes_in(shard))


def _is_whole(folder: Path, plan: EpisodeManifest, shard: int) -> bool:
    path = shard_path(folder, shard)
    if not path.exists():
        return False
    try:
        Shard(path, plan.world, plan.episodes_in(shard))
    except EnvmapError:
        say(f"{path} is damaged, and is made again.")
        return False
    return True
