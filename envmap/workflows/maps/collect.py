"""`envmap collect`, and reading what it stored."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Annotated, overload

import numpy as np
from annotated_types import Interval

from envmap import storage
from envmap.agents.pairs import AgentPair
from envmap.agents.registry import AgentLike, check_stored_agent
from envmap.arguments import JsonArgs, checked
from envmap.config import COLLECTED_EPISODES, MOST_COLLECTED_EPISODES, override
from envmap.core.devices import Device, cpu_threads
from envmap.core.seeding import rng_for
from envmap.errors import EnvmapError, Interrupted
from envmap.grid.data.shards import EpisodeManifest, Shard, StoredEpisodes, shard_path, write_shard
from envmap.grid.data.walk_readings import sense_walk
from envmap.grid.data.walks import Walk, WalkPair
from envmap.grid.sensors.base import Sensor
from envmap.grid.sensors.registry import SensorLike, example_readings
from envmap.grid.world.cells import WALL
from envmap.grid.world.splits import draw_layouts
from envmap.grid.world.user_envs import EnvLike, choose_world
from envmap.progress import progress, say
from envmap.training.runs import claim, stored_plan
from envmap.workflows.common.settings import Choices
from envmap.workflows.common.training import Result, RunOptions
from envmap.workflows.maps.training import MAPPER_SETTINGS, chosen_sensor


@dataclass(frozen=True, eq=False)
class Episode:
    """The support agent's walk from one reset. `query` is the other agent's from the same reset."""

    seed: int  # for `env.reset`
    grid: np.ndarray  # uint8 [x, y, 3]: the true grid after the reset
    views: np.ndarray  # uint8 [steps + 1, side, side, 3]
    poses: np.ndarray  # int16 [steps + 1, 3]
    actions: np.ndarray  # uint8 [steps]
    rewards: np.ndarray  # float32 [steps]
    terminated: bool
    truncated: bool
    query: "Episode | None"
    _sense: Callable[[], np.ndarray]

    @cached_property
    def readings(self) -> np.ndarray:
        """[steps + 1, ...]: what the folder's sensor reads at each pose."""
        return self._sense()

    def __repr__(self) -> str:
        return f"Episode(seed={self.seed}, steps={len(self.actions)})"


def _episode(walk: Walk, sensor: Sensor, query: Episode | None = None) -> Episode:
    arrays = (walk.views, walk.poses, walk.actions, walk.rewards)
    return Episode(
        walk.layout.seed,
        walk.layout.grid,
        *arrays,
        walk.terminated,
        walk.truncated,
        query,
        partial(sense_walk, sensor, walk),
    )


class EpisodeReader(Sequence[Episode]):
    """A folder's episodes, by number."""

    def __init__(self, pairs: Sequence[WalkPair], sensor: Sensor) -> None:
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
        return _episode(pair.support, self._sensor, _episode(pair.query, self._sensor))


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
) -> Result:
    """Store resets of training layouts, each walked to its end by both agents, as `envmap collect` does."""
    run = RunOptions.from_arguments(
        out, device, resume, force, "episodes"
    )  # agents act on the CPU, whatever the device
    earlier = stored_plan(run.out, "episodes", EpisodeManifest) if resume else None
    world = choose_world(env, env_args, earlier.world if earlier else None)
    if earlier:
        support = support or check_stored_agent(earlier.support, "support")
        query = query or check_stored_agent(earlier.query, "query")
    agents = AgentPair.named(world, support, query, allow_pickle)
    plan = override(earlier or EpisodeManifest(world, COLLECTED_EPISODES, 0, "", ""), episodes=episodes, seed=seed)
    stored = [{"sensor": plan.sensor, "sensor_args": plan.sensor_args}]
    chosen, settings = chosen_sensor(
        Choices.gather(MAPPER_SETTINGS, stored, {"sensor": sensor, "sensor_args": sensor_args})
    )
    example_readings(chosen, np.array([WALL]), world.view_size)
    plan = replace(plan, world=world, support=agents.support.name, query=agents.query.name, **settings)

    def episodes_in(shard: int) -> list[WalkPair]:
        rng = rng_for(plan.seed, "shard", shard)
        return agents.episodes(draw_layouts(world, "train", plan.episodes_in(shard), rng), rng)

    return write_episodes(plan, episodes_in, run)


@checked
def read_episodes(
    folder: storage.PathLike, *, sensor: SensorLike | None = None, sensor_args: JsonArgs = None
) -> Sequence[Episode]:
    """The episodes that `collect` or `minari import` stored. Each is read from disk when it is asked for.

    Their `readings` are those of `sensor`, or else of the one that they were collected with.

    Each has its reset's `seed` and true `grid`, and the support walk's `views`, `readings`, `poses`, `actions`,
    `rewards`, `terminated` and `truncated`. Its `query` has the same of the second walk.
    """
    episodes = StoredEpisodes(Path(folder))
    stored = [{"sensor": episodes.manifest.sensor, "sensor_args": episodes.manifest.sensor_args}]
    chosen, _ = chosen_sensor(Choices.gather(MAPPER_SETTINGS, stored, {"sensor": sensor, "sensor_args": sensor_args}))
    return EpisodeReader(episodes, chosen)


def write_episodes(plan: EpisodeManifest, episodes_in: Callable[[int], list[WalkPair]], run: RunOptions) -> Result:
    """Write the shards that are missing or damaged. `episodes_in(shard)` must depend on the shard's number alone."""
    out = run.out
    with claim(out, "episodes", plan, run.resume, run.force), cpu_threads(1), progress("shards", plan.shards) as report:
        for number in range(plan.shards):
            try:
                if not _is_whole(out, plan, number):
                    write_shard(shard_path(out, number), episodes_in(number))
            except KeyboardInterrupt:
                raise Interrupted(f"Stopped after {number} shards. Add --resume to continue {out}.") from None
            report(number + 1, "")
    scores = StoredEpisodes(out).task_scores()
    if (success := scores["success"]["support"]["mean"] or 0) < 1:
        say(f"{plan.support} did the task in {int(100 * success)}% of its walks. The others are stored too.")
    return {
        "out": str(out),
        "sensor": plan.sensor,
        "env": plan.world.env_id,
        "episodes": plan.episodes,
        "support": plan.support,
        "query": plan.query,
        **scores,
    }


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
