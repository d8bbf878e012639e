"""The walks that a mapper trains and validates on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from envmap.agents.pairs import AgentPair
from envmap.config import EvalConfig
from envmap.grid.adapter import WorldAdapter
from envmap.grid.data.walks import WalkPair
from envmap.grid.model.manifest import MapperManifest
from envmap.grid.tasks.buffer import EpisodeBuffer, choose_collection, round_layouts, round_rng, whose_turn
from envmap.grid.tasks.eval_tasks import EvalTask

Episodes = Callable[[int], Sequence[WalkPair]]
"""From a training step to the episodes that it may draw on."""


@dataclass(frozen=True)
class TrainingWalks:
    """The walks that a mapper trains on. It holds the means to load its agents, since a loaded one may not pickle."""

    plan: MapperManifest
    worlds: list[WorldAdapter]
    load_agents: Callable[[], AgentPair]
    stored: Sequence[WalkPair] | None = None  # in place of walks that stream in

    def episodes(self, rank: int = 0) -> Episodes:
        """The worlds take turns. Each rank collects walks of its own."""
        if stored := self.stored:
            return lambda step: stored
        agents = self.load_agents()
        pools = [_pool(self.plan, agents.moved_to(world), rank) for world in self.worlds]

        def at(step: int) -> Sequence[WalkPair]:
            world, turn = whose_turn(self.plan, step)
            return pools[world](turn)

        return at

    def validation(self, *worlds: WorldAdapter) -> list[EvalTask]:
        """The validation tasks, shared evenly among these worlds."""
        config = self.plan.config
        agents = self.load_agents()
        per_world = EvalConfig(max(1, config.validation_tasks // len(worlds)))
        pairs = [agents.moved_to(world) for world in worlds]
        return [task for pair in pairs for task in pair.eval_tasks(per_world, "valid", config.split)]


def _pool(plan: MapperManifest, agents: AgentPair, rank: int) -> Episodes:
    """The episodes of one world."""
    config = plan.config
    world = agents.world
    wandering = agents.wandering(config.stream.wander)

    def collect(number: int) -> list[WalkPair]:
        rng = round_rng(plan, "walks", number, rank)
        return wandering.episodes(round_layouts(plan, world, number, rank), rng, config.stream.longest_walk)

    buffer = EpisodeBuffer(collect, choose_collection(plan, world))
    return lambda step: world.task_episodes(
        partial(buffer.at, step), config.tasks.crop, round_rng(plan, "size", step, rank)
    )
