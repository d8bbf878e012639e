"""The interface that trained and scripted agents share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import numpy as np

from envmap.errors import EnvmapError
from envmap.grid.data.walks import Policy, Walk, record_walks
from envmap.grid.mapping.runner import Runner
from envmap.grid.own.source import OpenWorld, PolicyMaker
from envmap.grid.world.cells import ENDS_WALK
from envmap.grid.world.envs import FORWARD, RIGHT
from envmap.grid.world.layouts import Bank, Layout
from envmap.grid.world.own import needs_minigrid
from envmap.grid.world.sight import faced
from envmap.grid.world.simulator import Batch, start_batch
from envmap.grid.world.worlds import WorldSpec

Report = Callable[[np.ndarray], None]
"""Takes an agent's features [envs, n], once it has seen each env's latest view."""


class Agent(ABC):
    """Anything that walks. It acts for a whole batch of envs at once."""

    name: str
    digest: str | None = None  # of the user's code or weights behind that name, which may change
    slip = 0.0  # the chance that one of its actions does nothing
    needs_stock = False  # whether it reads stock envs, so that the batched simulator will not do
    needs_env = True  # if not, it can act on observations alone, with its poses in a frame of its own
    keeps_map = False  # whether it remembers the cells that it has seen

    @property
    def home(self) -> WorldSpec | None:
        """The world that it was trained in, if that is known."""
        return None

    def check_fits(self, world: WorldSpec) -> None:  # noqa: B027
        """Fail unless it can walk this world."""

    def with_mapper(self, runner: Runner) -> "Agent":
        """The agent that walks in a job with this mapper."""
        return self

    def find_mapper(self, world: WorldSpec) -> Runner | None:
        """The one whose maps it acts on in this world, if any."""
        return None

    @abstractmethod
    def start(self, batch: Batch, rng: np.random.Generator) -> Policy:
        """A policy for one walk in each env of a fresh batch. All memory lives in the policy."""

    def start_probed(self, batch: Batch, rng: np.random.Generator, report: Report) -> Policy:
        """As `start`, with a policy that reports its features whenever it acts."""
        raise EnvmapError(
            f"{self.name} has no features to probe. Give a trained agent, an SB3 zip, or a class with features()."
        )

    def own_policy(self, world: OpenWorld, report: Report | None = None) -> PolicyMaker | None:
        """How it acts in a world that is not MiniGrid. None if it leaves that to the world."""
        raise needs_minigrid(self.name, world.env_id)

    def walk(
        self, world: WorldSpec, layouts: Sequence[Layout], rng: np.random.Generator, limit: int | None = None
    ) -> list[Walk]:
        """One walk in each layout, of at most `limit` steps."""
        if isinstance(world, OpenWorld):
            return [world.source.walk(layout, rng, limit, self.own_policy(world)) for layout in layouts]
        batch = start_batch(world, Bank.stack(layouts), stock=self.needs_stock)
        policy = self.start(batch, rng)
        if not self.slip:
            return record_walks(batch, layouts, policy, limit)
        return record_walks(batch, layouts, policy, limit, lambda: rng.random(len(layouts)) < self.slip)


class OwnWalker(Agent):
    """Whoever walks a `World` by default, or walked its recorded episodes."""

    def __init__(self, name: str) -> None:
        self.name = name

    def start(self, batch: Batch, rng: np.random.Generator) -> Policy:
        raise EnvmapError(f"{self.name} walks its own world only. Name another agent.")

    def own_policy(self, world: OpenWorld, report: Report | None = None) -> PolicyMaker | None:
        return None


def keep_walking(actions: np.ndarray, views: np.ndarray) -> np.ndarray:
    """Turn where an action would step onto lava or the goal: to an explorer both are obstacles."""
    return np.where((actions == FORWARD) & ENDS_WALK[faced(views)], RIGHT, actions)
