"""The interface that trained and scripted agents share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any, Protocol

import numpy as np

from envmap.core.seeding import seeded_generators
from envmap.errors import EnvmapError
from envmap.grid.data.walks import Policy, Recorder, Walk
from envmap.grid.mapping.runner import DecodedMaps, Runner
from envmap.grid.world.batch import Batch
from envmap.grid.world.intents import Intent
from envmap.grid.world.layouts import Layout
from envmap.grid.world.source import LayoutSource
from envmap.grid.world.spec import WorldSpec

Report = Callable[[np.ndarray], None]
"""Takes an agent's features [envs, n], once it has seen each env's latest view."""


class Player(Protocol):
    """An agent in one episode, which reads observations alone."""

    maps: DecodedMaps

    def __call__(self, observation: Any, /) -> int:
        """The next action."""


class Agent(ABC):
    """Anything that walks. It acts for a whole batch of envs at once."""

    name: str
    digest: str | None = None  # of the user's code or weights behind that name, which may change
    slip = 0.0  # the chance that one of its actions does nothing
    reads_envs = False  # whether it reads real envs, so that a batched simulator will not do
    reads_poses = True
    takes_actions = True  # if not, it is put down at each pose
    needs_env = True  # if not, it can act on observations alone, with its poses in a frame of its own
    gains_by_batches = False  # whether acting in many envs costs little more than in one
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

    def for_training(self) -> "Agent":
        """The agent whose walks a mapper trains on in this one's place."""
        return self

    @abstractmethod
    def start(self, batch: Batch, rng: np.random.Generator) -> Policy:
        """A policy for one walk in each env of a fresh batch. All memory lives in the policy."""

    def play(self, rng: np.random.Generator) -> "Player | None":
        """One episode of an agent that needs no batch, since it finds its own pose."""
        return None

    def start_probed(self, batch: Batch, rng: np.random.Generator, report: Report) -> Policy:
        """As `start`, with a policy that reports its features whenever it acts."""
        raise EnvmapError(
            f"{self.name} has no features to probe. Give a trained agent, an SB3 zip, or a class with features()."
        )

    def walk(
        self,
        world: LayoutSource,
        layouts: Sequence[Layout],
        rng: np.random.Generator,
        limit: int | None = None,
        intents: list[Intent] | None = None,
    ) -> list[Walk]:
        """One walk in each layout, of at most `limit` steps. It adds to `intents` what it meant to do at each step."""
        walks = []
        at_once = (world.most_envs if self.gains_by_batches else world.envs_at_once) or len(layouts)
        for first in range(0, len(layouts), at_once):
            batch = world.start_batch(layouts[first : first + at_once], needs_envs=self.reads_envs)
            batch.intents = intents
            with closing(batch), seeded_generators("steps", layouts[first].seed):  # an env may use the global ones
                walks += Recorder(batch, self.slip, rng).follow(self.start(batch, rng), limit)
        return walks


class WrappedAgent(Agent):
    """Acts as `agent` does, though its actions may `slip`."""

    def __init__(self, agent: Agent, slip: float = 0.0) -> None:
        self.name = agent.name
        self.reads_envs = agent.reads_envs
        self.reads_poses = agent.reads_poses
        self.agent = agent
        self.slip = slip

    def check_fits(self, world: WorldSpec) -> None:
        self.agent.check_fits(world)

    def start(self, batch: Batch, rng: np.random.Generator) -> Policy:
        return self.agent.start(batch, rng)


def env_by_env(policies: Sequence[Callable[[np.ndarray], int]]) -> Policy:
    """A batch's policy, from a function for each env that takes its pose and gives its action."""
    return lambda readings, poses: np.array([act(pose) for act, pose in zip(policies, poses, strict=True)])
