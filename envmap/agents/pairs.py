"""The two agents that walk each layout: one to build the belief, and one to make the queries.

A survey, and a world that `walks_once`, train on the first walk alone, and score each map as a task of its own.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from envmap.agents.registry import AgentLike, choose_agent
from envmap.agents.wrappers import Wandering
from envmap.config import EvalConfig, Split, SplitRule
from envmap.core.seeding import rng_for
from envmap.grid.adapter import WorldAdapter
from envmap.grid.data.walks import WalkPair
from envmap.grid.rl.agents import Agent, WrappedAgent
from envmap.grid.tasks.eval_tasks import EvalTask, draw_eval_task, layout_groups
from envmap.grid.world.layouts import Layout
from envmap.grid.world.splits import endless_layouts, splits_for

TASKS_PER_ROUND = 25
SECOND_WALK = 100  # steps, where it only makes queries


@dataclass(frozen=True)
class AgentPair:
    """A support and a query agent that both fit the world."""

    world: WorldAdapter
    support: Agent
    query: Agent

    def __post_init__(self) -> None:
        self.support.check_fits(self.world)
        self.query.check_fits(self.world)

    @staticmethod
    def named(
        world: WorldAdapter, support: AgentLike = None, query: AgentLike = None, allow_pickle: bool = False
    ) -> "AgentPair":
        """An agent that is not given is the world's default one."""
        return AgentPair(
            world,
            choose_agent(support, world, "optimal", allow_pickle),
            choose_agent(query, world, "explorer", allow_pickle),
        )

    @property
    def walks_once(self) -> bool:
        return self.world.walks_once or not self.support.takes_actions

    def count_tasks(self, config: EvalConfig, split: Split) -> int:
        """Recorded episodes are scored once each."""
        return min(config.tasks, self.world.count_in(splits_for(self.world, split)) or config.tasks)

    def wandering(self, most: float) -> "AgentPair":
        """The pair with a support agent that strays, so that a mapper trained on its walks suits other agents too."""
        roaming = choose_agent("random", self.world, "explorer") if most else None
        return replace(self, support=Wandering(self.support.for_training(), roaming, most)) if roaming else self

    def moved_to(self, world: WorldAdapter) -> "AgentPair":
        """The agents in another world of a mix, where that one's walker takes the place of this one's."""
        agents = (self.support, self.query)
        walker = world.agents.get(world.walker())
        return AgentPair(world, *(walker if walker and each.name == self.world.walker() else each for each in agents))

    def slipping(self, slip: float) -> "AgentPair":
        """The pair with a support agent that may slip. It is told its pose, so all trackers meet one walk."""
        return replace(self, support=WrappedAgent(self.support, slip)) if slip else self

    def eval_tasks(self, config: EvalConfig, split: Split, rule: SplitRule = "layout") -> Iterator[EvalTask]:
        """The protocol's tasks, made as they are needed. They depend on the arguments alone."""
        if self.walks_once:
            config = replace(config, ways=1, queries=config.queries // config.ways)
        layouts = endless_layouts(self.world, split, rng_for(config.seed, split, "layouts"), rule)
        groups = islice(layout_groups(layouts, config.ways), self.count_tasks(config, split))
        rng = rng_for(config.seed, split, "walks")
        while batch := list(islice(groups, TASKS_PER_ROUND)):
            episodes = iter(self.episodes([layout for group in batch for layout in group], rng))
            for group in batch:
                yield self._task(list(islice(episodes, len(group))), config, rng)

    def _task(self, episodes: list[WalkPair], config: EvalConfig, rng: np.random.Generator) -> EvalTask:
        task = draw_eval_task(episodes, 1 if self.walks_once else config.queries, rng)
        if not (self.world.walks_once and self.world.can_be_walked):
            return task
        support = episodes[0].support
        rng = rng_for(config.seed, "second walk", support.layout.seed)
        (query,) = self.query.walk(self.world, [support.layout], rng, SECOND_WALK)
        size = np.maximum(support.layout.size, query.layout.size)
        asked = draw_eval_task([WalkPair(support.padded(size), query.padded(size))], config.queries, rng)
        return replace(task, queries=asked.queries, labels=asked.labels, is_walked_again=True)

    def episodes(self, layouts: Sequence[Layout], rng: np.random.Generator, limit: int | None = None) -> list[WalkPair]:
        """Each layout walked by both, for at most `limit` steps."""
        supports = self.support.walk(self.world, layouts, rng, limit)
        queries = supports if self.walks_once else self.query.walk(self.world, layouts, rng, limit)
        return list(map(WalkPair, supports, queries))
