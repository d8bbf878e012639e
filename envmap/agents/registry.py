"""Finding agents by name, and the pair of them that walks each episode."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np

from envmap import storage
from envmap.agents.base import Agent
from envmap.agents.external import python_agent, zip_agent
from envmap.agents.ppo.trained import AgentManifest, TrainedAgent
from envmap.agents.scripted.frontier import FinishingFrontier, FrontierAgent
from envmap.agents.scripted.information_gain import InformationGain, Stopping
from envmap.agents.scripted.simple import RandomAgent, ShortestPathAgent, Wandering
from envmap.bundled import locate, shipped
from envmap.config import EvalConfig, Role, Split, SplitRule
from envmap.core.seeding import rng_for
from envmap.errors import require
from envmap.grid.data.walks import WalkPair
from envmap.grid.mapping.mapper import Mapper
from envmap.grid.tasks.eval_tasks import EvalTask, eval_task_of, layout_groups
from envmap.grid.world.layouts import Layout, endless_layouts
from envmap.grid.world.worlds import World
from envmap.progress import progress

TASKS_PER_ROUND = 25

SCRIPTED: dict[str, Agent] = {
    agent.name: agent for agent in (ShortestPathAgent(), RandomAgent(), FrontierAgent(), InformationGain())
}


def load_agent(name: storage.PathLike, allow_pickle: bool = False) -> Agent:
    """A scripted or shipped agent, a folder made by `agent train`, an SB3 zip, or `my_package.module:policy`."""
    if isinstance(name, str) and name in SCRIPTED:
        return SCRIPTED[name]
    if Path(name).suffix.lower() == ".zip":
        return zip_agent(Path(name), allow_pickle)
    if _is_code(str(name)):
        return python_agent(str(name))
    return TrainedAgent(str(name), locate("agent", name, also=tuple(SCRIPTED)))


def walker_for(name: str, world: World, mapper: Mapper, until_errors: float | None, allow_pickle: bool) -> Agent:
    """The agent of this name, planning and stopping by `mapper`."""
    agent = InformationGain(mapper) if name == InformationGain.name else load_agent(name, allow_pickle)
    agent.check_fits(world)
    return agent if until_errors is None else Stopping(agent, mapper, until_errors)


def _is_code(name: str) -> bool:
    module, colon, attribute = name.partition(":")
    return bool(colon) and all(part.isidentifier() for part in (*module.split("."), attribute))


def resumed_agent(given: storage.PathLike | None, stored: str, flag: str) -> storage.PathLike:
    """The agent that the user named, else the one that a run's plan names, unless that would import code."""
    require(
        given or not _is_code(stored),
        f"This run uses the agent {stored}, whose code envmap imports only when you name it. Add {flag} {stored}.",
    )
    return given or stored


def shipped_agents() -> dict[str, AgentManifest]:
    return {
        name: storage.read_record(at / "agent.json", "agent", AgentManifest) for name, at in shipped("agent").items()
    }


def default_agent(world: World, role: Role) -> str:
    """The shipped agent that was paid the paper's reward for this role in this world, else `frontier`."""
    for name, manifest in shipped_agents().items():
        if (manifest.world.env_id, manifest.config.role, manifest.config.needs_mapper) == (world.env_id, role, False):
            return name
    return FrontierAgent.name


def explorers_for(world: World) -> list[str]:
    """The scripted ones, and those shipped for this world."""
    own = [name for name, m in shipped_agents().items() if m.config.role == "explorer" and m.world == world]
    return [RandomAgent.name, FrontierAgent.name, InformationGain.name, *own]


@dataclass(frozen=True)
class AgentPair:
    world: World
    support: Agent
    query: Agent

    def __post_init__(self) -> None:
        self.support.check_fits(self.world)
        self.query.check_fits(self.world)

    @classmethod
    def named(
        cls,
        world: World,
        support: storage.PathLike | None = None,
        query: storage.PathLike | None = None,
        allow_pickle: bool = False,
    ) -> "AgentPair":
        return cls(
            world,
            load_agent(support or default_agent(world, "optimal"), allow_pickle),
            load_agent(query or default_agent(world, "explorer"), allow_pickle),
        )

    def wandering(self, most: float) -> "AgentPair":
        """With a support agent that strays, so that a mapper trained on its walks suits other agents too."""
        support = FinishingFrontier() if isinstance(self.support, FrontierAgent) else self.support
        return replace(self, support=Wandering(support, most)) if most else self

    def eval_tasks(self, config: EvalConfig, split: Split, rule: SplitRule = "layout") -> list[EvalTask]:
        """The protocol's tasks. They depend on nothing but the arguments, so every learner meets the same."""
        layouts = endless_layouts(self.world, split, rng_for(config.seed, split, "layouts"), rule)
        groups, rng = layout_groups(layouts, config.ways), rng_for(config.seed, split, "walks")
        tasks: list[EvalTask] = []
        with progress(f"{split} tasks", config.tasks) as report:
            while batch := list(islice(groups, min(TASKS_PER_ROUND, config.tasks - len(tasks)))):
                episodes = iter(self.episodes([layout for group in batch for layout in group], rng))
                tasks += [eval_task_of(list(islice(episodes, len(group))), config.queries, rng) for group in batch]
                report(len(tasks), "")
        return tasks

    def episodes(self, layouts: Sequence[Layout], rng: np.random.Generator, limit: int | None = None) -> list[WalkPair]:
        supports, queries = (agent.walk(self.world, layouts, rng, limit) for agent in (self.support, self.query))
        return list(map(WalkPair, supports, queries))
