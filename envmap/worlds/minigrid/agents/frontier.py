"""An explorer that plans on what it has seen, opens doors and fetches keys."""

from collections.abc import Iterator

import numpy as np

from envmap.core.seeding import rng_for
from envmap.grid.data.walks import Policy
from envmap.grid.mapping.runner import Runner
from envmap.grid.rl.agents import Agent
from envmap.grid.world.actions import DROP, FORWARD, LEFT, PICK_UP, RIGHT, STOP, TOGGLE
from envmap.grid.world.batch import Batch
from envmap.grid.world.cells import (
    COLOUR,
    EMPTY,
    ENDS_WALK,
    IS_BOX,
    IS_DOOR,
    IS_KEY,
    IS_LOCKED,
    PORTABLE,
    SAFE,
    SHUT_DOOR,
    UNSEEN,
    WALL,
    unlocks,
)
from envmap.grid.world.intents import NO_PLACES, Intent
from envmap.grid.world.jit import compiled
from envmap.grid.world.paths import FORWARD_FIRST, UNREACHABLE, is_out_of_the_way, search_poses
from envmap.grid.world.sight import HEADINGS
from envmap.worlds.minigrid.agents.base import MiniGridAgent
from envmap.worlds.minigrid.agents.scan_explorers import ScanExplorer
from envmap.worlds.minigrid.policy.memory import Memory

_WORTH_FACING = (np.arange(len(SAFE)) == UNSEEN) | SHUT_DOOR


class FrontierAgent(MiniGridAgent):
    """Takes the fewest actions to face the nearest unseen cell, and stops when it can see no more.

    Lava and the goal are obstacles to it. Ties are broken at random, so two walks from one reset differ.
    """

    name = "frontier"
    needs_env = False
    keeps_map = True

    def with_mapper(self, runner: Runner) -> Agent:
        """With a scanner, the agent goes by the scans and not by MiniGrid's view."""
        return ScanExplorer(self.name, runner, predicts=False) if runner.sensor.scan_cell else self

    def for_training(self) -> Agent:
        return FinishingFrontier()

    def start(self, batch: Batch, rng: np.random.Generator) -> Policy:
        memory = Memory(len(batch.poses), batch.size)
        explore = _explore(memory, rng)

        def act(views: np.ndarray, poses: np.ndarray) -> np.ndarray:
            actions = explore(views, poses)
            batch.note_intents(lambda env: Intent(_route(memory, env, poses[env], actions[env])))
            return actions

        return act


class FinishingFrontier(FrontierAgent):
    """A frontier agent that ends on the goal or lava, so that a mapper learns what lies under an agent."""

    LATEST_TURN = 300  # the step at which it turns to that is drawn evenly up to this

    def start(self, batch: Batch, rng: np.random.Generator) -> Policy:
        envs = len(batch.poses)
        memory = Memory(envs, batch.size)
        turn = rng.integers(self.LATEST_TURN, size=envs)
        explore = _explore(memory, rng)
        moves = np.tile(FORWARD_FIRST, (envs, 1))

        def act(views: np.ndarray, poses: np.ndarray) -> np.ndarray:
            actions = explore(views, poses)
            due = np.flatnonzero((batch.steps >= turn) | (actions == STOP))
            known = memory.known(due)
            finish, _ = _approach(SAFE[known], ENDS_WALK[known], FORWARD, poses[due], moves[due])
            actions[due] = np.where(finish == STOP, actions[due], finish)
            return actions

        return act


def _explore(memory: Memory, rng: np.random.Generator) -> Policy:
    envs = np.arange(len(memory.held))
    actions = np.zeros(len(memory.held), np.int64)

    def act(views: np.ndarray, poses: np.ndarray) -> np.ndarray:
        going = envs[actions != STOP]
        memory.observe(envs, views, poses)
        actions[going] = choose_actions(memory.known(going), poses[going], memory.held[going, None, None], rng)
        return actions.copy()

    return act


def _route(memory: Memory, env: int, pose: np.ndarray, action: int) -> np.ndarray:
    """The places [n, 2] that it will pass after this `action`, unless it sees something new on the way."""
    known = memory.known(np.array([env]))
    x, y, direction = pose.tolist()
    places = [(x, y)]
    while action in (LEFT, RIGHT, FORWARD) and len(places) <= 4 * known.size:
        x, y = (x, y) + HEADINGS[direction] * (action == FORWARD)
        direction = (direction + (action == RIGHT) - (action == LEFT)) % 4
        places.append((x, y))
        (action,) = choose_actions(
            known, np.array([(x, y, direction)]), memory.held[[env], None, None], rng_for("route")
        )
    return np.array([*places, (x, y) + HEADINGS[direction]]) + 0.5 if action != STOP else NO_PLACES


def choose_actions(known: np.ndarray, poses: np.ndarray, held: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """`known` holds kinds [envs, x, y] as last seen, and `held` [envs, 1, 1] the kinds that the agents carry."""
    passable = SAFE[known]
    moves = rng.permuted(np.tile((LEFT, RIGHT, FORWARD), (len(poses), 1)), axis=1)
    wanted = _WORTH_FACING[known] | (IS_LOCKED[known] & unlocks(held, known))
    actions, reached = _approach(passable, wanted, TOGGLE, poses, moves)
    if len(stuck := np.flatnonzero(actions == STOP)):
        can_be_faced = np.asarray(_sides(reached[stuck], False).any(axis=0))
        for wanted, action in _errands(known[stuck], can_be_faced, held[stuck]):
            errand, _ = _approach(passable[stuck], wanted, action, poses[stuck], moves[stuck])
            actions[stuck] = np.where(actions[stuck] == STOP, errand, actions[stuck])
    return actions


def _errands(known: np.ndarray, reachable: np.ndarray, held: np.ndarray) -> Iterator[tuple[np.ndarray, int]]:
    """What may open up more of the world, the most urgent first: the cells to face, and what to do there."""
    sides_reachable = _sides(reachable, False)
    sides = _sides(known, WALL)
    locked = IS_LOCKED[known] & reachable
    locked_colours = np.bitwise_or.reduce(locked << COLOUR[known], axis=(1, 2), keepdims=True)  # a bit each
    keys = IS_KEY[known] & ((locked_colours >> COLOUR[known]) % 2 == 1)
    hides_more = ~sides_reachable & ((sides == UNSEEN) | IS_DOOR[sides] | SAFE[sides])
    in_the_way = PORTABLE[known] & hides_more.any(axis=0)
    spots = _places_to_drop(known)
    for things in (keys, in_the_way):
        yield things & (held == EMPTY), PICK_UP
        yield spots & (held != EMPTY) & (things & reachable).any(axis=(1, 2), keepdims=True), DROP
    yield IS_BOX[known] & (locked_colours > 0), TOGGLE  # a key may be inside


@compiled
def _places_to_drop(known: np.ndarray) -> np.ndarray:
    places = known == EMPTY
    for n, x, y in np.argwhere(places):
        places[n, x, y] = is_out_of_the_way(known[n], x, y)
    return places


def _sides(cells: np.ndarray, outside: int) -> np.ndarray:
    """[envs, x, y] -> [4, envs, x, y]: each cell's neighbours."""
    _, width, height = cells.shape
    padded = np.pad(cells, ((0, 0), (1, 1), (1, 1)), constant_values=outside)
    return np.stack([padded[:, 1 + dx : 1 + dx + width, 1 + dy : 1 + dy + height] for dx, dy in HEADINGS])


@compiled
def _approach(
    passable: np.ndarray, wanted: np.ndarray, action: int, poses: np.ndarray, moves: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Per env: `action` if it faces a wanted cell, else the first move toward facing the nearest, else `STOP`.

    Also, after `STOP`, the cells that it can stand on.
    """
    actions = np.full(len(poses), STOP)
    reached = np.zeros(passable.shape, np.bool_)
    for n, (x, y, direction) in enumerate(poses):
        queue = [(x, y, direction, 0, action)]
        fewest, found = search_poses(passable[n].view(np.uint8), queue, moves[n], wanted[n], HEADINGS)
        if found < 0:
            reached[n] = fewest[:, :, 0] < UNREACHABLE
        else:
            actions[n] = queue[found][4]
    return actions, reached
