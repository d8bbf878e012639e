"""`envmap collect`, and reading what it stored."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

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
from envmap.grid.data.episodes import Episode, EpisodeReader
from envmap.grid.data.shards import EpisodeManifest, Shard, StoredEpisodes, shard_path, write_shard
from envmap.grid.data.walks import WalkPair
from envmap.grid.sensors.registry import SensorLike, example_readings
from envmap.grid.world.cells import WALL
from envmap.grid.world.splits import draw_layouts
from envmap.grid.world.user_envs import EnvLike, choose_world
from envmap.progress import progress, say
from envmap.training.runs import claim, stored_plan
from envmap.workflows.common.results import Result
from envmap.workflows.common.settings import Choices
from envmap.workflows.common.training import RunOptions
from envmap.workflows.maps.training import MAPPER_SETTINGS, chosen_sensor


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
    run = RunOptions.of(out, device, resume, force)  # the device is only checked: agents act on the CPU
    run.check_output("episodes")
    earlier = stored_plan(run.out, "episodes", EpisodeManifest) if resume else None
    world = choose_world(env, env_args, earlier.world if earlier else None)
    if earlier:
        support = support or check_stored_agent(earlier.support, "support")
        query = query or check_stored_agent(earlier.query, "query")
    agents = AgentPair.named(world, support, query, allow_pickle)
    plan = override(earlier or EpisodeManifest(world, COLLECTED_EPISODES, 0, "", ""), episodes=episodes, seed=seed)
    stored = [{"sensor": plan.sensor, "sensor_args": plan.sensor_args}]
    chosen, settings = chosen_sensor(
        Choices.of(MAPPER_SETTINGS, stored, {"sensor": sensor, "sensor_args": sensor_args})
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
    chosen, _ = chosen_sensor(Choices.of(MAPPER_SETTINGS, stored, {"sensor": sensor, "sensor_args": sensor_args}))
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
    return {
        "out": str(out),
        "sensor": plan.sensor,
        "env": plan.world.env_id,
        "episodes": plan.episodes,
        "support": plan.support,
        "query": plan.query,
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
