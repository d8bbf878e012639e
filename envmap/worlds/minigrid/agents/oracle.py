"""The agent that reads the true grid, and takes the fewest actions that do the task."""

import numpy as np
from minigrid.minigrid_env import MiniGridEnv
from minigrid.utils.baby_ai_bot import BabyAIBot

from envmap.config import NO_ACTION
from envmap.grid.data.walks import Policy
from envmap.grid.world.actions import ALL_ACTIONS, STOP
from envmap.grid.world.batch import Batch, real_batch
from envmap.grid.world.cells import IS_DOOR, PORTABLE
from envmap.grid.world.paths import UNREACHABLE, actions_to_goal
from envmap.grid.world.sight import Pose, carried
from envmap.grid.world.spec import WorldSpec
from envmap.progress import say
from envmap.worlds.minigrid.agents.base import MiniGridAgent
from envmap.worlds.minigrid.agents.simple import RandomAgent, after_each_move
from envmap.worlds.minigrid.simulator import MiniGridBatch, StockBatch
from envmap.worlds.minigrid.solver import Errand, cell_ahead, first_move, solve

MOST_SUBGOALS = 100  # that the bot may set itself for one action
_WARNED: set[str] = set()  # the worlds in which it has said that it found no way


class ShortestPathAgent(MiniGridAgent):
    """Handles keys, doors, boxes and things in the way. In BabyAI it is MiniGrid's own bot. With no plan, it roams."""

    name = "shortest-path"

    def start(self, batch: Batch, rng: np.random.Generator) -> Policy:
        real = real_batch(batch)
        envs = real.unwrapped() if isinstance(real, StockBatch) else []
        roam = RandomAgent().start(batch, rng)
        if envs and hasattr(envs[0], "instrs"):
            bots = [_BabyAi(real, n, env) for n, env in enumerate(envs)]
            return lambda views, poses: np.array([bot.act() for bot in bots])

        distances = actions_to_goal(batch.grids)
        is_plain = ~(IS_DOOR | PORTABLE)[batch.grids].any(axis=(1, 2)) | (real.world.action_count < ALL_ACTIONS)
        solvers = {n: _Solver(real, n) for n in np.flatnonzero(~is_plain).tolist()}
        if (is_plain & (distances[np.arange(len(is_plain)), *real.poses.T] == UNREACHABLE)).any():
            _warn(batch.world)

        def act(views: np.ndarray, poses: np.ndarray) -> np.ndarray:
            after = after_each_move(distances, real.poses)
            best = (after + rng.random(after.shape)).argmin(axis=1)  # the noise breaks ties only
            actions = np.where(after.min(axis=1) < UNREACHABLE, best, roam(views, poses))
            for n, solver in solvers.items():
                if not real.ended[n] and (action := solver.act()) is not None:
                    actions[n] = action
            return actions

        return act


class _Solver:
    """Follows a plan in one env, and plans again if a slip or a moving thing spoils it."""

    def __init__(self, batch: MiniGridBatch, env: int) -> None:
        self.batch = batch
        self.env = env
        self.acted_on: tuple[tuple[int, int], int] | None = None  # a cell, and its kind before the errand
        self.errands = self._plan()
        if not self.errands:
            _warn(batch.world)

    def act(self) -> int | None:
        grid = self.batch.grids[self.env]
        if self.acted_on and grid[self.acted_on[0]] != self.acted_on[1]:
            del self.errands[0]
        self.acted_on = None
        if (action := self._next_action()) is None and self.errands:
            self.errands = self._plan()
            return self._next_action()
        return action

    def _next_action(self) -> int | None:
        if not self.errands:
            return None
        grid = self.batch.grids[self.env]
        pose, action = self.errands[0]
        if self._pose != pose:
            return first_move(grid, self._pose, pose)
        self.acted_on = (cell_ahead(pose), grid[cell_ahead(pose)])
        return action

    @property
    def _pose(self) -> Pose:
        x, y, direction = self.batch.poses[self.env].tolist()
        return x, y, direction

    def _plan(self) -> list[Errand]:
        held = int(carried(self.batch.readings[[self.env]])[0])
        solution = solve(self.batch.grids[self.env], *self.batch.secrets(self.env), self._pose, held)
        return list(solution.errands) if solution else []


class _BoundedStack(list[object]):
    """The bot's subgoals. Where two doors hide each other's keys, it would push them for ever."""

    pushes_left = 0

    def append(self, subgoal: object) -> None:
        self.pushes_left -= 1
        if self.pushes_left < 0:
            raise RecursionError
        super().append(subgoal)


class _BabyAi:
    """MiniGrid's bot in one env. It plans from the mission and the cells that it has seen, so its walks are longer."""

    def __init__(self, batch: Batch, number: int, env: MiniGridEnv) -> None:
        self.batch = batch
        self.number = number
        self.bot = BabyAIBot(env)
        self.bot.stack = _BoundedStack(self.bot.stack)

    def act(self) -> int:
        if self.batch.ended[self.number]:
            return STOP
        taken = self.batch.actions[self.number]
        self.bot.stack.pushes_left = MOST_SUBGOALS
        try:
            return int(self.bot.replan(None if taken == NO_ACTION else taken))
        except Exception:  # it gives up in many ways, such as where a key lies in a box
            _warn(self.batch.world)
            return STOP


def _warn(world: WorldSpec) -> None:
    if world.env_id not in _WARNED:
        _WARNED.add(world.env_id)
        say(f"shortest-path finds no way to do the task in some layouts of {world.env_id}, so those walks may fail.")
