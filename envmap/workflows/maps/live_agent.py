"""`envmap.load_agent`: any agent, as a policy for the user's own loop."""

from typing import Any

import gymnasium as gym

from envmap.agents.registry import AgentLike, open_agent
from envmap.arguments import checked
from envmap.config import NO_ACTION, Seed
from envmap.core.seeding import rng_for
from envmap.errors import require
from envmap.grid.adapter import WorldAdapter
from envmap.grid.api.estimate import Estimate, to_estimate
from envmap.grid.mapping.live_maps import BatchMaps
from envmap.grid.mapping.runner import DecodedMaps
from envmap.grid.rl.agents import Agent
from envmap.grid.world.actions import DONE, STOP
from envmap.grid.world.batch import FIRST_ENV, Batch, EnvBatch
from envmap.grid.world.paths import known_box
from envmap.worlds.agent_inputs import start_memory
from envmap.worlds.minigrid.followed import ReckonedWalk
from envmap.worlds.registry import resolve_running
from envmap.worlds.scripted import WORLD_AGENTS


class LiveAgent:
    """A policy for one env: call it on each observation, and give the env the action that it returns.

    Get one from `envmap.load_agent`. Call `reset` before each episode.
    """

    def __init__(self, agent: Agent, env: gym.Env | None, world: WorldAdapter | None, seed: int) -> None:
        self._agent = agent
        self._env = env
        self._world = world
        self._rng = rng_for(seed, "live agent")
        self.reset()

    def reset(self) -> None:
        """Forget the last episode."""
        self._batch: EnvBatch | None = None
        self._action = NO_ACTION
        self._player = self._agent.play(self._rng)

    def __call__(self, observation: Any) -> Any:
        """The action for the env's own observation. In MiniGrid, an agent that has nothing left to do gives `done`."""
        if self._player:
            self._action = self._player(observation)
            return self._action
        is_first = self._batch is None
        batch = self._batch = self._batch or self._follow(observation)
        batch.shows_view = False
        batch.follow(self._action, observation)
        if is_first:
            self._start(batch)
        if self._maps:
            self._maps.look(FIRST_ENV)
        elif self._memory:
            self._memory.remember(FIRST_ENV, batch.readings, batch.poses)
        action = int(self._policy(batch.readings, batch.poses)[0])
        self._action = DONE if action == STOP else action
        return batch.unnumber(0, self._action)

    @property
    def estimate(self) -> Estimate | None:
        """The map that it acts on, or None if it keeps none. Without the env, that spans just the cells seen."""
        if self._player and self._action != NO_ACTION:
            return to_estimate(self._player.maps, batched=False)
        if self._batch and self._maps:
            return to_estimate(self._maps.decoded.take(FIRST_ENV), batched=False)
        if not (self._batch and self._memory):
            return None
        known = self._memory.seen_kinds(FIRST_ENV)
        known = known if self._env else known[:, *known_box(known[0])]
        return to_estimate(DecodedMaps.from_seen(known, self._batch.world.legend, self._memory.origin), batched=False)

    def __repr__(self) -> str:
        return f"LiveAgent({self._agent.name})"

    def _follow(self, observation: Any) -> EnvBatch:
        return self._world.follow(self._env) if self._world else ReckonedWalk(observation)

    def _start(self, batch: Batch) -> None:
        self._agent.check_fits(batch.world)
        runner = self._agent.find_mapper(batch.world)
        self._maps = BatchMaps(runner, batch) if runner else None
        self._memory = start_memory(batch) if self._agent.keeps_map else None
        self._policy = self._agent.start(batch, self._rng)


@checked
def load_agent(
    agent: AgentLike, env: gym.Env | None = None, *, world: Any = None, seed: Seed = 0, allow_pickle: bool = False
) -> LiveAgent:
    """A shipped or scripted agent by name, a run folder or any other agent, as a policy for your own loop.

    `expert`, `memory-maze`, and in MiniGrid `frontier` and all agents on routes, read the observation alone. The rest
    need the `env` that you step, and read its true pose, or its grid if they are oracles. Outside MiniGrid they also
    need its `world`, unless that is shipped.
    """
    opened = (world and isinstance(agent, str) and WORLD_AGENTS.get(agent)) or open_agent(agent, allow_pickle)
    require(
        env is not None or not opened.needs_env,
        f"{opened.name} needs the true pose or grid. Give it the env: envmap.load_agent(name, env).",
    )
    if env is None or opened.play(rng_for(seed)):
        return LiveAgent(opened, None, None, seed)
    running = resolve_running(env, world, opened.home)
    running.check_agent(opened)
    return LiveAgent(opened, env, running, seed)
