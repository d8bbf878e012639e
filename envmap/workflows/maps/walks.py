"""The walks that a mapper trains and validates on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from envmap.agents.pairs import AgentPair
from envmap.config import EvalConfig
from envmap.grid.data.walks import WalkPair
from envmap.grid.model.manifest import MapperManifest
from envmap.grid.tasks.buffer import EpisodeBuffer, choose_collection, round_layouts, round_rng, whose_turn
from envmap.grid.tasks.eval_tasks import EvalTask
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
        buffers = [_buffer(self.plan, replace(agents, world=world), rank) for world in self.plan.worlds]

        def at(step: int) -> Sequence[WalkPair]:
            world, own_step = whose_turn(self.plan, step)
            return buffers[world].at(own_step)

        return at

    def validation(self, *worlds: WorldSpec) -> list[EvalTask]:
        """Shared evenly among these worlds."""
        config = self.plan.config
        agents = self.load_agents()
        per_world = EvalConfig(max(1, config.validation_tasks // len(worlds)))
        pairs = [replace(agents, world=world) for world in worlds]
        return [task for pair in pairs for task in pair.eval_tasks(per_world, "valid", config.split)]


def _buffer(plan: MapperManifest, agents: AgentPair, rank: int) -> EpisodeBuffer:
    config = plan.config
    wandering = agents.wandering(config.stream.wander)

    def collect(number: int) -> list[WalkPair]:
        rng = round_rng(plan, "walks", number, rank)
        return wandering.episodes(round_layouts(plan, agents.world, number, rank), rng, config.stream.longest_walk)

    return EpisodeBuffer(collect, choose_collection(plan, agents.world))
