"""`envmap.load_agent`: any agent, as a policy for the user's own loop."""

from collections.abc import Mapping
from copy import deepcopy
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from minigrid.minigrid_env import MiniGridEnv

from envmap.agents.base import Agent
from envmap.agents.registry import AgentLike, open_agent
from envmap.arguments import checked
from envmap.config import LARGEST_STOCK_GRID, LONGEST_EPISODE, NO_ACTION, Seed
from envmap.core.seeding import rng_for
from envmap.errors import require
from envmap.grid.api.checks import whole_numbers
from envmap.grid.api.estimate import Estimate, to_estimate, to_seen_estimate
from envmap.grid.data.walks import STOP
from envmap.grid.mapping.live_maps import BatchMaps
from envmap.grid.rl.memory import Memory
from envmap.grid.world.cells import CODES, UNSEEN, WALKABLE, to_kinds
from envmap.grid.world.envs import DONE, FORWARD, is_view_size, own_arguments, unwrap_minigrid
from envmap.grid.world.layouts import Bank, Layout
from envmap.grid.world.plans.scaling import known_box
from envmap.grid.world.sight import HEADINGS, faced
from envmap.grid.world.simulator import Batch, StockBatch
from envmap.grid.world.worlds import ObjectWorld, WorldSpec, read_layout

OWN_FRAME = 2 * LARGEST_STOCK_GRID + 1  # cells a side, with the start in the middle


class _UsersEnv(StockBatch):
    """The one env that the user steps. Without it, poses are counted from the actions, in a frame of their own."""

    def __init__(self, world: WorldSpec, env: MiniGridEnv | None, observation: Mapping[str, Any]) -> None:
        self.envs = {0: env} if env else {}
        self.contents = [[]]
        if env:
            layout = read_layout(env, 0, env.grid.encode())
        else:
            start = (OWN_FRAME // 2, OWN_FRAME // 2, 0)
            layout = Layout(0, CODES[np.full(world.size, UNSEEN)], start, mission=str(observation.get("mission", "")))
        Batch.__init__(self, world, Bank.stack([layout]), np.zeros(1, np.int64))

    reset = Batch.reset

    def follow(self, action: int, observation: Mapping[str, Any]) -> None:
        """Take in the observation that came of `action`."""
        self._copy_arrays()
        self.actions[0] = action
        self.steps += action != NO_ACTION
        if self.envs:
            self._read(0, observation)
            return
        if action == FORWARD and WALKABLE[faced(self.views)[0]]:
            self.poses[0, :2] += HEADINGS[self.poses[0, 2]]
        self.poses[0, 2] = observation["direction"]
        self.views[0] = observation["image"]
        is_inside = np.abs(self.poses[0, :2] - OWN_FRAME // 2).max() < LARGEST_STOCK_GRID
        require(is_inside, f"The agent has gone {LARGEST_STOCK_GRID} cells from its start. Pass the env to load_agent.")


class LiveAgent:
    """A policy for one env: call it on each observation, and give the env the action that it returns.

    Get one from `envmap.load_agent`. Call `reset` before each episode.
    """

    def __init__(self, agent: Agent, env: MiniGridEnv | None, seed: int) -> None:
        self._agent = agent
        self._env = env
        self._rng = rng_for(seed, "live agent")
        self.reset()

    def reset(self) -> None:
        """Forget the last episode."""
        self._batch: _UsersEnv | None = None
        self._action = NO_ACTION

    def __call__(self, observation: Mapping[str, Any]) -> int:
        """The action for MiniGrid's own observation. An agent that has nothing left to do gives `done`."""
        observation = self._env.gen_obs() if self._env else _parse_observation(observation)
        is_first = self._batch is None
        batch = self._batch = self._batch or _UsersEnv(self._world(observation), self._env, observation)
        batch.follow(self._action, observation)
        if is_first:
            self._start(batch)
        if self._maps:
            self._maps.look(np.zeros(1, np.int64))
        elif self._memory:
            self._memory.observe(np.zeros(1, np.int64), batch.views, batch.poses)
        action = int(self._policy(batch.views, batch.poses)[0])
        self._action = DONE if action == STOP else action
        return self._action

    @property
    def estimate(self) -> Estimate | None:
        """The map that it acts on, or None if it keeps none. Without the env, that spans just the cells seen."""
        if self._batch and self._maps:
            return to_estimate(self._maps.decoded.take(np.zeros(1, np.int64)), batched=False)
        if not (self._batch and self._memory):
            return None
        known = self._memory.record.last_seen[0]
        return to_seen_estimate(known if self._env else known[known_box(known)])

    def __repr__(self) -> str:
        return f"LiveAgent({self._agent.name})"

    def _world(self, observation: Mapping[str, Any]) -> WorldSpec:
        if self._env:
            facts = WorldSpec.from_env(self._env)
            spec = self._env.spec
            if spec and spec.id in gym.registry and not own_arguments(spec.id, spec.kwargs):
                return facts  # which may have a shipped mapper
            return ObjectWorld(**vars(facts), maker=partial(deepcopy, self._env))
        return WorldSpec("", {}, (OWN_FRAME, OWN_FRAME), len(observation["image"]), False, LONGEST_EPISODE)

    def _start(self, batch: Batch) -> None:
        self._agent.check_fits(batch.world)
        runner = self._agent.find_mapper(batch.world)
        self._maps = BatchMaps(runner, batch) if runner else None
        self._memory = Memory(1, batch.world.size) if self._agent.keeps_map else None
        self._policy = self._agent.start(batch, self._rng)


def _parse_observation(observation: Any) -> dict[str, Any]:
    advice = "Pass MiniGrid's own observation, with its image, direction and mission, or give load_agent the env."
    require(isinstance(observation, Mapping) and {"image", "direction"} <= observation.keys(), advice)
    image = whole_numbers(observation["image"], "image")
    is_a_view = image.ndim == 3 and image.shape[1:] == (len(image), 3) and is_view_size(len(image))
    require(is_a_view and np.shape(observation["direction"]) == (), f"This is not one symbolic view. {advice}")
    to_kinds(image)
    return {**observation, "image": image, "direction": int(observation["direction"]) % 4}


@checked
def load_agent(
    agent: AgentLike, env: gym.Env | None = None, *, seed: Seed = 0, allow_pickle: bool = False
) -> LiveAgent:
    """A shipped or scripted agent by name, a run folder or any other agent, as a policy for your own loop.

    `expert`, other agents on routes and `frontier` read the observation alone. The rest need the `env` that you step,
    and read its true pose, or its grid if they are oracles.
    """
    opened = open_agent(agent, allow_pickle)
    require(
        env is not None or not opened.needs_env,
        f"{opened.name} needs the true pose or grid. Give it the env: envmap.load_agent(name, env).",
    )
    return LiveAgent(opened, None if env is None else unwrap_minigrid(env), seed)
