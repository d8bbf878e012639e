"""The motion model: a table [action, action] of what each action may become, and where that leaves an agent."""

import gymnasium as gym
import numpy as np
from minigrid.wrappers import StochasticActionWrapper

from envmap.grid.world.envs import ALL_ACTIONS, DONE, FORWARD, LEFT, RIGHT, wrappers_of

UNFORESEEN = 1e-4  # where anything may go wrong at all, the least chance of each outcome
TURNS = np.array([0, 3, 1, 0])  # of the outcomes: staying, turning left, turning right, and trying to move


def slipping(chance: float) -> np.ndarray:
    """The table of actions that do nothing with this chance."""
    return (1 - chance) * np.eye(ALL_ACTIONS) + chance * np.eye(ALL_ACTIONS)[DONE]


def motion_beneath(env: gym.Env) -> np.ndarray | None:
    """The table of the env's `StochasticActionWrapper`s, or None if it has none."""
    table = None
    for wrapper in wrappers_of(env):
        if isinstance(wrapper, StochasticActionWrapper):
            actions = np.arange(wrapper.action_space.n) if wrapper.random_action is None else [wrapper.random_action]
            own = wrapper.prob * np.eye(ALL_ACTIONS) + (1 - wrapper.prob) * np.eye(ALL_ACTIONS)[actions].mean(axis=0)
            table = own if table is None else table @ own
    return table


def outcomes_of(table: np.ndarray) -> np.ndarray:
    """[action, outcome], in the order of `TURNS`."""
    moves = table[:, [LEFT, RIGHT, FORWARD]]
    outcomes = np.column_stack([(1 - moves.sum(axis=1)).clip(min=0), moves])
    return outcomes if np.array_equal(table, np.eye(ALL_ACTIONS)) else outcomes.clip(min=UNFORESEEN)
