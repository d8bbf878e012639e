"""The one search and the one steering routine: the shortest known way to the unseen and to each class."""

from typing import NamedTuple

import numpy as np

from envmap.grid.world.cells import CODES, FIRST_CLASS, READ, UNSEEN
from envmap.grid.world.jit import compiled
from envmap.worlds.routes.memory import LOOKED_AT, MOST_STRIKES, STOOD_ON, Ground
from envmap.worlds.routes.movement import Motion

TO_THE_UNSEEN = 0  # its route's number. Class n has route n + 1
NO_ROUTE = -1
NOT_REACHED, START = -1, -2  # in place of the step by which a cell is reached
UNLIKELY = 8  # steps that are added to the way into an unseen cell which the mapper takes for an obstacle
NO_GUESSES = np.zeros((0, 0, 0), np.uint8)


class Rules(NamedTuple):
    """By kind."""

    route: np.ndarray  # that ends in it
    passable: np.ndarray
    lets_in: np.ndarray

    @staticmethod
    def for_classes(passable: np.ndarray, lets_in: np.ndarray, walks_blind: bool) -> "Rules":
        """From bool [classes]. An agent that `walks_blind` takes any cell that a picture has shown for floor."""
        rules = Rules(np.full(len(CODES), TO_THE_UNSEEN), *np.zeros((2, len(CODES)), bool))
        classes = slice(FIRST_CLASS, FIRST_CLASS + len(passable))
        rules.route[classes] = 1 + np.arange(len(passable))
        rules.passable[classes] = passable
        rules.lets_in[classes] = lets_in
        rules.route[READ] = NO_ROUTE if walks_blind else TO_THE_UNSEEN
        rules.passable[READ] = walks_blind
        return rules


@compiled
def find_routes(
    ground: Ground, guesses: np.ndarray, envs: np.ndarray, poses: np.ndarray, rules: Rules, motion: Motion, count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each route's length in cells, or 0 if there is none, and its next action. Both are [n, count].

    Also what `trace` needs: the step by which each cell is reached [n, x, y], and each route's end [n, count, 3].

    With a mapper's `guesses`, kinds [n, x, y], routes also lead through the unseen cells.
    """
    lengths = np.zeros((len(envs), count), np.int64)
    actions = np.zeros((len(envs), count), np.int64)
    arrivals = np.full((len(envs), *ground.cells.shape[1:]), NOT_REACHED, np.int8)
    ends = np.zeros((len(envs), count, 3), np.int64)
    steps = motion.steps[:, 0] + 1j * motion.steps[:, 1]
    for n, env in enumerate(envs):
        place = complex(poses[n, 0], poses[n, 1])
        heading = poses[n, 2] * motion.is_relative
        # Of equal ways, the search finds that which goes straight on for longest.
        order = np.argsort(np.abs(steps) + 0.01 * np.abs(np.angle(steps * np.exp(-1j * heading))))
        guessed = guesses[n] if len(guesses) else np.zeros((0, 0), np.uint8)
        start = (int(place.real), int(place.imag))
        _search(ground, env, guessed, start, rules, motion.steps, order, lengths[n], arrivals[n], ends[n])
        for route in np.flatnonzero(lengths[n]):
            x, y = trace(arrivals[n], ends[n, route], motion.steps)[-2]
            actions[n, route] = steer(complex(x + 0.5, y + 0.5) - place, heading, motion)
    return lengths, actions, arrivals, ends


@compiled
def trace(arrivals: np.ndarray, end: np.ndarray, steps: np.ndarray) -> list[tuple[int, int]]:
    """A route's cells, backward. Its `end` is the cell before its last, and the step from there."""
    x, y, step = end
    cells = [(x + steps[step, 0], y + steps[step, 1]), (x, y)]
    while arrivals[x, y] != START:
        x, y = x - steps[arrivals[x, y], 0], y - steps[arrivals[x, y], 1]
        cells.append((x, y))
    return cells


@compiled
def _search(
    ground: Ground,
    env: int,
    guesses: np.ndarray,
    start: tuple[int, int],
    rules: Rules,
    steps: np.ndarray,
    order: np.ndarray,
    lengths: np.ndarray,
    arrivals: np.ndarray,
    ends: np.ndarray,
) -> None:
    """Breadth first. Fills the last three, as `find_routes` returns them.

    The last step may be into a class that stops the agent, so that it faces a tree or tries a door. That is head-on.
    """
    cells, marks, strikes = ground.cells[env], ground.marks[env], ground.strikes[env]
    arrivals[start] = START
    queue = [(start[0], start[1], 0)]
    for x, y, length in queue:
        for step in order:
            i = x + steps[step, 0]
            j = y + steps[step, 1]
            if not (0 <= i < cells.shape[0] and 0 <= j < cells.shape[1]) or arrivals[i, j] != NOT_REACHED:
                continue
            kind = cells[i, j]
            is_open = strikes[x, y, step] < MOST_STRIKES
            if rules.route[kind] == TO_THE_UNSEEN and not marks[i, j] & STOOD_ON:
                if not is_open or (kind == UNSEEN and marks[i, j] & LOOKED_AT):
                    continue
                is_guessed = i < guesses.shape[0] and j < guesses.shape[1]
                kind = guesses[i, j] if is_guessed else kind
                detour = UNLIKELY if is_guessed and not rules.lets_in[kind] else 0
                _offer(lengths, ends, TO_THE_UNSEEN, length + 1 + detour, (x, y, step))
            is_head_on = steps[step, 0] == 0 or steps[step, 1] == 0
            if rules.route[kind] > TO_THE_UNSEEN and (is_head_on or (is_open and rules.lets_in[kind])):
                _offer(lengths, ends, rules.route[kind], length + 1, (x, y, step))
            if is_open and (rules.passable[kind] or marks[i, j] & STOOD_ON):
                arrivals[i, j] = step
                queue.append((i, j, length + 1))


@compiled
def _offer(lengths: np.ndarray, ends: np.ndarray, route: int, length: int, end: tuple[int, int, int]) -> None:
    if not 0 < lengths[route] <= length:
        lengths[route] = length
        ends[route] = end


@compiled
def steer(way: complex, heading: float, motion: Motion) -> int:
    """The action that leaves least of the `way` to go, plus the radians by which its best move then misses that."""
    way *= np.exp(-1j * heading)
    best, least = 0, np.inf
    for action in range(len(motion.moves)):
        if motion.moves[action] == 0 and motion.turns[action] == 0:
            continue
        bearing = way * np.exp(-1j * motion.turns[action])
        miss = np.pi
        for move in motion.moves:
            miss = min(miss, abs(np.angle(bearing / move))) if move != 0 else miss
        if abs(way - motion.moves[action]) + miss < least:
            best, least = action, abs(way - motion.moves[action]) + miss
    return best
