"""The two agents that walk each layout: one to build the belief, and one to make the queries.

In a survey, and outside MiniGrid, there is only the first walk. Then maps are scored, and recognition is not.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from envmap.agents.base import Agent
from envmap.agents.registry import AgentLike, choose_agent
from envmap.agents.scripted.frontier import FinishingFrontier, FrontierAgent
from envmap.agents.scripted.survey import Survey
from envmap.agents.scripted.wrappers import Wandering, WrappedAgent
from envmap.config import EvalConfig, Split, SplitRule
from envmap.core.seeding import rng_for
from envmap.errors import require
from envmap.grid.data.walks import WalkPair
from envmap.grid.tasks.eval_tasks import EvalTask, draw_eval_task, layout_groups
from envmap.grid.world.layouts import Layout
from envmap.grid.world.splits import endless_layouts, splits_for
from envmap.grid.world.worlds import WorldSpec

TASKS_PER_ROUND = 25


@dataclass(frozen=True)
class AgentPair:
    """A support and a query agent that both fit the world."""

    world: WorldSpec
    support: Agent
    query: Agent

    def __post_init__(self) -> None:
        self.support.check_fits(self.world)
        self.query.check_fits(self.world)

    @staticmethod
    def named(
        world: WorldSpec, support: AgentLike = None, query: AgentLike = None, allow_pickle: bool = False
    ) -> "AgentPair":
        """An agent that is not given is the world's default one."""
        first = choose_agent(support, world, "optimal", allow_pickle)
        if world.own:
            require(query in (None, first.name), f"In {world.env_id} one agent walks. Give it as --support.")
            return AgentPair(world, first, first)
        return AgentPair(world, first, choose_agent(query, world, "explorer", allow_pickle))

    @property
    def walks_once(self) -> bool:
        return isinstance(self.support, Survey) or bool(self.world.own)

    def count_tasks(self, config: EvalConfig, split: Split) -> int:
        """Recorded episodes are scored once each."""
        return min(config.tasks, self.world.source.count_in(splits_for(self.world, split)) or config.tasks)

    def wandering(self, most: float) -> "AgentPair":
        """With a support agent that strays, so that a mapper trained on its walks suits other agents too."""
        if most:
            self.world.require_minigrid("The setting wander")
        support = FinishingFrontier() if isinstance(self.support, FrontierAgent) else self.support
        return replace(self, support=Wandering(support, most)) if most else self

    def slipping(self, slip: float) -> "AgentPair":
        """With a support agent whose actions may do nothing. It is told its pose, so all trackers meet one walk."""
        if slip:
            self.world.require_minigrid("--slip")
        return replace(self, support=WrappedAgent(self.support, slip)) if slip else self

    def eval_tasks(self, config: EvalConfig, split: Split, rule: SplitRule = "layout") -> Iterator[EvalTask]:
        """The protocol's tasks, made as they are needed. They depend on the arguments alone."""
        if self.walks_once:
            config = replace(config, ways=1, queries=1)
        layouts = endless_layouts(self.world, split, rng_for(config.seed, split, "layouts"), rule)
        groups = islice(layout_groups(layouts, config.ways), self.count_tasks(config, split))
        rng = rng_for(config.seed, split, "walks")
        while batch := list(islice(groups, TASKS_PER_ROUND)):
            episodes = iter(self.episodes([layout for group in batch for layout in group], rng))
            yield from [draw_eval_task(list(islice(episodes, len(group))), config.queries, rng) for group in batch]

    def episodes(self, layouts: Sequence[Layout], rng: np.random.Generator, limit: int | None = None) -> list[WalkPair]:
        """Each layout walked by both, for at most `limit` steps."""
        supports = self.support.walk(self.world, layouts, rng, limit)
        queries = supports if self.walks_once else self.query.walk(self.world, layouts, rng, limit)
        return list(map(WalkPair, supports, queries))
