"""Collecting episodes to disk."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from envmap import storage
from envmap.agents.registry import AgentPair, resumed_agent
from envmap.config import COLLECTED_EPISODES, override
from envmap.core.devices import cpu_threads, resolve_device
from envmap.core.seeding import rng_for
from envmap.errors import Interrupted
from envmap.grid.data.shards import EpisodeManifest, shard_path, write_shard
from envmap.grid.data.walks import WalkPair
from envmap.grid.mapping.loading import choose_world
from envmap.grid.world.layouts import draw_layouts
from envmap.progress import progress
from envmap.training.runs import check_output, claim, stored_plan


def collect(
    env: str | None,
    out: Path,
    episodes: int | None = None,
    support: storage.PathLike | None = None,
    query: storage.PathLike | None = None,
    seed: int | None = None,
    env_args: Mapping[str, Any] | None = None,
    device: str = "auto",
    resume: bool = False,
    force: bool = False,
    allow_pickle: bool = False,
) -> dict[str, Any]:
    """Each episode is a training layout, walked to its end by both agents."""
    resolve_device(device)  # only checked: agents are too small to gain from a GPU
    check_output(out, "episodes", resume, force)
    earlier = stored_plan(out, "episodes", EpisodeManifest) if resume else None
    world = choose_world(env, env_args, earlier.world if earlier else None)
    if earlier:
        support, query = (
            resumed_agent(support, earlier.support, "--support"),
            resumed_agent(query, earlier.query, "--query"),
        )
    agents = AgentPair.named(world, support, query, allow_pickle)
    plan = earlier or EpisodeManifest(world, COLLECTED_EPISODES, 0, agents.support.name, agents.query.name)
    plan = override(
        plan, world=world, episodes=episodes, seed=seed, support=agents.support.name, query=agents.query.name
    )

    def episodes_in(shard: int) -> list[WalkPair]:
        rng = rng_for(plan.seed, "shard", shard)
        return agents.episodes(draw_layouts(world, "train", plan.episodes_in(shard), rng), rng)

    return write_episodes(out, plan, episodes_in, resume, force)


def write_episodes(
    out: Path, plan: EpisodeManifest, episodes_in: Callable[[int], list[WalkPair]], resume: bool, force: bool
) -> dict[str, Any]:
    with claim(out, "episodes", plan, resume, force), cpu_threads(1), progress("shards", plan.shards) as report:
        for number in range(plan.shards):
            try:
                if not shard_path(out, number).exists():
                    write_shard(shard_path(out, number), episodes_in(number))
            except KeyboardInterrupt:
                raise Interrupted(f"Stopped after {number} shards. Add --resume to continue {out}.") from None
            report(number + 1, "")
    return {
        "out": str(out),
        "env": plan.world.env_id,
        "episodes": plan.episodes,
        "support": plan.support,
        "query": plan.query,
    }
