"""The walks that a mapper trains and validates on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from envmap.agents.pairs import AgentPair
from envmap.config import EvalConfig
from envmap.grid.data.shards import Selection
from envmap.grid.data.walks import WalkPair
from envmap.grid.model.manifest import MapperManifest
from envmap.grid.own.recorded import RecordedSource
from envmap.grid.tasks.buffer import EpisodeBuffer, choose_collection, of_one_size, round_layouts, round_rng, whose_turn
from envmap.grid.tasks.eval_tasks import EvalTask
from envmap.grid.world.splits import splits_for
from envmap.grid.world.worlds import WorldSpec

Episodes = Callable[[int], Sequence[WalkPair]]
"""From a training step to the episodes that it may draw on."""


@dataclass(frozen=True)
class TrainingWalks:
    """It holds the means to load its agents, since a loaded one may not pickle."""

    plan: MapperManifest
    load_agents: Callable[[], AgentPair]
    stored: Sequence[WalkPair] | None = None  # in place of walks that stream in

    def episodes(self, rank: int = 0) -> Episodes:
        """The worlds take turns. Each rank collects walks of its own."""
        if stored := self.stored:
            return lambda step: stored
        agents = self.load_agents()
        pools = [_pool(self.plan, replace(agents, world=world), rank) for world in self.plan.worlds]

        def at(step: int) -> Sequence[WalkPair]:
            world, own_step = whose_turn(self.plan, step)
            return pools[world](own_step)

        return at

    def validation(self, *worlds: WorldSpec) -> list[EvalTask]:
        """Shared evenly among these worlds."""
        config = self.plan.config
        agents = self.load_agents()
        per_world = EvalConfig(max(1, config.validation_tasks // len(worlds)))
        pairs = [replace(agents, world=world) for world in worlds]
        return [task for pair in pairs for task in pair.eval_tasks(per_world, "valid", config.split)]


def _pool(plan: MapperManifest, agents: AgentPair, rank: int) -> Episodes:
    """Of one world. Outside MiniGrid its episodes may differ in size, and a step takes those of one."""
    world = agents.world
    if not world.own:
        return _buffer(plan, agents, rank).at
    config = plan.config
    if isinstance(source := world.source, RecordedSource):
        numbers = np.flatnonzero(np.isin(source.splits, list(splits_for(world, "train"))))
        stored = Selection(source.episodes, numbers)
        stored_sizes = source.episodes.table("sizes")[numbers].clip(min=0 if world.own.has_layouts else world.size)
        return lambda step: of_one_size(stored, stored_sizes, config.tasks.crop, round_rng(plan, "size", step, rank))
    buffer = _buffer(plan, agents, rank)

    def at(step: int) -> Sequence[WalkPair]:
        episodes = buffer.at(step)
        sizes = np.array([episode.support.layout.size for episode in episodes])
        return of_one_size(episodes, sizes, config.tasks.crop, round_rng(plan, "size", step, rank))

    return at


def _buffer(plan: MapperManifest, agents: AgentPair, rank: int) -> EpisodeBuffer:
    config = plan.config
    wandering = agents.wandering(config.stream.wander)

    def collect(number: int) -> list[WalkPair]:
        rng = round_rng(plan, "walks", number, rank)
        return wandering.episodes(round_layouts(plan, agents.world, number, rank), rng, config.stream.longest_walk)

    return EpisodeBuffer(collect, choose_collection(plan, agents.world))
