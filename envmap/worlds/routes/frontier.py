"""Frontier exploration in any `World` whose actions are discrete."""

from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from envmap.core.seeding import rng_for, seeded_generators
from envmap.grid.data.walks import Policy, Recorder
from envmap.grid.mapping.runner import Runner
from envmap.grid.rl.agents import Agent
from envmap.grid.rl.inputs import BatchInputs
from envmap.grid.world.batch import Batch
from envmap.grid.world.intents import Intent
from envmap.grid.world.spec import WorldSpec
from envmap.grid.world.splits import draw_layouts
from envmap.worlds.routes.movement import TRIED, WON
from envmap.worlds.routes.observers import CIRCLING, RouteObserver
from envmap.worlds.routes.search import NO_ROUTE

FIRST_WALKS = 8
FIRST_STEPS = 400  # of each
WINS = 0.5  # the share of moves into a class that must have won, for it to be a goal


@dataclass(frozen=True, eq=False)
class Frontier(Agent):
    """Tries each class once, and goes to the nearest unseen cell. With none left it goes to a goal, or else roams.

    In pictures it goes by the job's mapper. Without one, it finds obstacles by running into them.
    """

    name: str = "frontier"
    seeks_goal: bool = False  # whether it goes to a goal as soon as it knows a way
    runner: Runner | None = None
    entries: np.ndarray | None = None  # that it goes on counting, in place of a copy of its world's

    keeps_map = True
    gains_by_batches = True

    def check_fits(self, world: Any) -> None:
        world.require_discrete(self.name)

    def with_mapper(self, runner: Runner) -> Agent:
        return self if runner.sensor.gives_kinds else replace(self, runner=runner)

    def find_mapper(self, world: WorldSpec) -> Runner | None:
        return self.runner

    def start(self, batch: Batch, rng: np.random.Generator) -> Policy:
        world: Any = batch.world
        entries = world.first_entries(self.runner).copy() if self.entries is None else self.entries
        inputs = BatchInputs(world.route_input(self.runner, entries), batch, self.runner)
        observer = inputs.observer
        assert isinstance(observer, RouteObserver)
        envs = np.arange(len(batch.poses))

        def act(readings: np.ndarray, poses: np.ndarray) -> np.ndarray:
            stepped = np.flatnonzero(observer.is_fresh | (batch.steps != observer.steps))
            if len(stepped):
                observer.search(stepped, inputs.remember(stepped)[1])
            goals = np.append(False, entries[:, WON] > WINS * entries[:, TRIED])
            untried = np.append(False, entries[:, TRIED] == 0) & (observer.idle < CIRCLING)[:, None]
            is_unseen = np.arange(len(goals)) == 0
            urgency = np.select([goals & self.seeks_goal, untried, is_unseen, goals], [4, 3, 2, 1])
            worth = (urgency + 1 / (1 + observer.lengths)) * (urgency * observer.lengths > 0)
            roaming = rng.integers(observer.actions, size=len(envs))
            observer.followed = np.where(worth.any(axis=1), worth.argmax(axis=1), NO_ROUTE)
            batch.note_intents(lambda env: Intent(observer.route(env)))
            return np.where(worth.any(axis=1), observer.next_actions[envs, observer.followed], roaming)

        return act


def count_first_entries(world: Any, runner: Runner | None) -> np.ndarray:
    """[classes, 4]: what came of a frontier agent's moves in a few training layouts, starting from no knowledge."""
    entries = np.zeros((len(world.legend.names), 4), np.int64)
    rng = rng_for("first entries")
    if runner or not world.agents_need_mapper:
        with (
            closing(world.start_batch(draw_layouts(world, "train", FIRST_WALKS, rng))) as batch,
            seeded_generators("steps"),
        ):
            policy = Frontier(runner=runner, entries=entries).start(batch, rng)
            Recorder(batch).follow(policy, FIRST_STEPS)
            policy(batch.readings, batch.poses)  # so that it learns how the last walks ended
    return entries
