"""Finding agents by name, and the pair of them that walks each episode."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from envmap import storage
from envmap.agents.base import Agent
from envmap.agents.scripted import RandomAgent, ShortestPathAgent, Wandering
from envmap.agents.trained import AgentManifest, TrainedAgent
from envmap.bundled import locate, shipped
from envmap.config import EvalConfig, Role, Split, SplitRule
from envmap.core.seeding import stream
from envmap.grid.episodes import Episode
from envmap.grid.layouts import Layout, layout_stream
from envmap.grid.trials import Trial, layout_groups, trial_of
from envmap.grid.worlds import World
from envmap.progress import progress

TRIALS_PER_ROUND = 25

SCRIPTED: dict[str, Agent] = {agent.name: agent for agent in (ShortestPathAgent(), RandomAgent())}
_FALLBACKS: dict[Role, str] = {"optimal": ShortestPathAgent.name, "explorer": RandomAgent.name}


def load_agent(name: storage.PathLike) -> Agent:
    """A scripted agent, a shipped one, or a folder made by `agent train`."""
    if isinstance(name, str) and name in SCRIPTED:
        return SCRIPTED[name]
    return TrainedAgent(str(name), locate("agent", name, also=tuple(SCRIPTED)))


def default_agent(world: World, role: Role) -> str:
    """The shipped agent of this role for this world, else a scripted one."""
    for name, folder in shipped("agent").items():
        manifest = storage.read_record(folder / "agent.json", "agent", AgentManifest)
        if manifest.world.env_id == world.env_id and manifest.config.role == role:
            return name
    return _FALLBACKS[role]


@dataclass(frozen=True)
class Team:
    world: World
    support: Agent
    query: Agent

    @classmethod
    def named(
        cls, world: World, support: storage.PathLike | None = None, query: storage.PathLike | None = None
    ) -> "Team":
        return cls(
            world,
            load_agent(support or default_agent(world, "optimal")),
            load_agent(query or default_agent(world, "explorer")),
        )

    def wandering(self, most: float) -> "Team":
        """With a support agent that strays, so that a mapper trained on its walks suits other agents too."""
        return replace(self, support=Wandering(self.support, most)) if most else self

    def trials(self, config: EvalConfig, split: Split, rule: SplitRule = "layout") -> list[Trial]:
        """The protocol's tasks. They depend on nothing but the arguments, so every learner meets the same."""
        layouts = layout_stream(self.world, split, stream(config.seed, split, "layouts"), rule)
        groups, rng = layout_groups(layouts, config.ways), stream(config.seed, split, "walks")
        trials: list[Trial] = []
        with progress(f"{split} tasks", config.tasks) as report:
            while batch := list(islice(groups, min(TRIALS_PER_ROUND, config.tasks - len(trials)))):
                episodes = iter(self.episodes([layout for group in batch for layout in group], rng))
                trials += [trial_of(list(islice(episodes, len(group))), config.queries, rng) for group in batch]
                report(len(trials), "")
        return trials

    def episodes(self, layouts: Sequence[Layout], rng: np.random.Generator, limit: int | None = None) -> list[Episode]:
        supports, queries = (agent.walk(self.world, layouts, rng, limit) for agent in (self.support, self.query))
        return list(map(Episode, supports, queries))
