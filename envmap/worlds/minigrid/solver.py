"""Solving a task on the true grid, for the oracle and for path ratios.

A plan is a list of errands: walk to a pose, and act there. Each walk is a shortest one. The order of the errands, and
where things are put down, come from a beam search. So with things to move, a plan may be a few steps over the shortest.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from envmap.grid.world.actions import DROP, FORWARD, LEFT, PICK_UP, RIGHT, TOGGLE
from envmap.grid.world.cells import EMPTY, IS_BOX, IS_GOAL, IS_LOCKED, PORTABLE, SHUT_DOOR, STOOD_ON, unlocks
from envmap.grid.world.jit import compiled
from envmap.grid.world.layouts import NO_TARGET
from envmap.grid.world.paths import (
    ENTERING,
    FORWARD_FIRST,
    UNREACHABLE,
    is_beside_a_door,
    is_out_of_the_way,
    search_poses,
)
from envmap.grid.world.sight import HEADINGS, Pose

BEAM = 4  # states kept for each set of errands done
PLACES_TO_DROP = 4  # tried for each thing that the hands must be free for
# By kind: the cost of going through it, if all obstacles but walls gave way. It finds which of them matter.
_RELAXED = np.select([ENTERING > 0, IS_LOCKED, PORTABLE], [ENTERING.astype(int), 14, 7]).astype(np.uint8)
Cell = tuple[int, int]


class Errand(NamedTuple):
    pose: Pose
    action: int


class State(NamedTuple):
    """The world after some errands."""

    steps: int
    grid: np.ndarray  # kinds [x, y]
    pose: Pose
    held: int
    done: frozenset[tuple[Cell, int]]  # the cells that it has acted on, with the action
    errands: tuple[Errand, ...]


def solve(grid: np.ndarray, boxed: np.ndarray, target: Cell, pose: Pose, held: int = EMPTY) -> State | None:
    """The state in which the task is done, or None if no way is found. `grid` and `boxed` are kinds [x, y]."""
    ends = [target] if target != NO_TARGET else [(x, y) for x, y in np.argwhere(IS_GOAL[grid]).tolist()]
    start = State(0, grid, pose, held, frozenset(), ())
    solutions = [_search(start, boxed, end, things) for end in ends for things in _obstacles(start, boxed, end)]
    return min(filter(None, solutions), key=lambda state: state.steps, default=None)


def first_move(grid: np.ndarray, pose: Pose, goal: Pose) -> int | None:
    """The first move of a shortest way between two poses, through shut doors too. None if there is none."""
    way = _trace(_distances_from(ENTERING[grid], pose), goal)
    if len(way) < 2:
        return None
    turn = (way[1][2] - pose[2]) % 4
    return LEFT if turn == 3 else RIGHT if turn else TOGGLE if SHUT_DOOR[grid[way[1][:2]]] else FORWARD


def cell_ahead(pose: Pose) -> Cell:
    dx, dy = HEADINGS[pose[2]].tolist()
    return pose[0] + dx, pose[1] + dy


def _obstacles(start: State, boxed: np.ndarray, end: Cell) -> Iterator[set[Cell]]:
    """The things to handle on the way to `end`. Then the same for the way that avoids its last locked door."""
    costs = _RELAXED[start.grid]
    for _ in range(2):
        fewest = _distances_from(costs, start.pose)
        things: set[Cell] = set()
        doors = []
        waiting = [end]
        for cell in waiting:
            facing = _poses_facing(fewest, cell)[:1]
            for place in [*(pose[:2] for goal in facing for pose in _trace(fewest, goal)), cell]:
                kind = start.grid[place]
                if place not in things and (PORTABLE[kind] or IS_LOCKED[kind]):
                    things.add(place)
                    if IS_LOCKED[kind]:
                        doors.append(place)
                        keys = np.argwhere(unlocks(start.grid, kind) | unlocks(boxed, kind)).tolist()
                        waiting += [(x, y) for x, y in keys]
        yield things
        if not doors:
            return
        costs[doors[-1]] = 0


def _search(start: State, boxed: np.ndarray, end: Cell, things: set[Cell]) -> State | None:
    best = None
    states = [start]
    while states:
        by_errands = defaultdict(list)
        for state in states:
            for after in _successors(state, boxed, end, things):
                if best and after.steps >= best.steps:
                    continue
                if any(cell == end for cell, _ in after.done):
                    best = after
                else:
                    by_errands[after.done, after.held].append(after)
        states = [state for alike in by_errands.values() for state in sorted(alike, key=lambda s: s.steps)[:BEAM]]
    return best


def _successors(state: State, boxed: np.ndarray, end: Cell, things: set[Cell]) -> Iterator[State]:
    fewest = _distances_from(ENTERING[state.grid], state.pose)
    doors = [cell for cell in things if IS_LOCKED[state.grid[cell]] and _poses_facing(fewest, cell)]
    keys = {(x, y) for door in doors for x, y in np.argwhere(unlocks(state.grid, state.grid[door])).tolist()}
    for cell in sorted(things | keys | {end}):  # a key may have been put down, to clear the way to its door
        kind = state.grid[cell]
        holds_its_key = IS_LOCKED[kind] and unlocks(np.array(state.held), kind)
        is_to_open = IS_BOX[kind] and cell != end and (cell, TOGGLE) not in state.done
        if IS_GOAL[kind]:
            yield from _act(state, fewest, cell, FORWARD, kind)
        elif holds_its_key or (SHUT_DOOR[kind] and cell == end):
            yield from _act(state, fewest, cell, TOGGLE, STOOD_ON[kind])
        elif is_to_open:
            yield from _act(state, fewest, cell, TOGGLE, boxed[cell])
        elif PORTABLE[kind] and (cell, PICK_UP) not in state.done:
            yield from _pick_up(state, fewest, cell)


def _pick_up(state: State, fewest: np.ndarray, cell: Cell) -> Iterator[State]:
    """What it holds is first put down along the way there, or beside that."""
    if state.held == EMPTY:
        yield from _act(state, fewest, cell, PICK_UP, EMPTY)
        return
    way = [pose for goal in _poses_facing(fewest, cell)[:1] for pose in _trace(fewest, goal)]
    walked = {pose[:2] for pose in way}
    poses = dict.fromkeys((x, y, (facing + turn) % 4) for turn in (0, 1, 3, 2) for x, y, facing in way)
    free = [pose for pose in poses if state.grid[cell_ahead(pose)] == EMPTY]
    places = [
        pose for pose in free if not (cell_ahead(pose) in walked or is_beside_a_door(state.grid, *cell_ahead(pose)))
    ]
    places = places or free[::-1]  # in a corridor, behind itself
    places.sort(key=lambda pose: not is_out_of_the_way(state.grid, *cell_ahead(pose)))
    for pose in dict.fromkeys([*(pose for pose in places if pose in way)][:2] + places[:PLACES_TO_DROP]):
        dropped = _do(state, fewest, Errand(pose, DROP), state.held)._replace(done=state.done)
        yield from _pick_up(dropped, _distances_from(ENTERING[dropped.grid], pose), cell)


def _act(state: State, fewest: np.ndarray, cell: Cell, action: int, becomes: int) -> Iterator[State]:
    return (_do(state, fewest, Errand(pose, action), becomes) for pose in _poses_facing(fewest, cell)[:2])


def _do(state: State, fewest: np.ndarray, errand: Errand, becomes: int) -> State:
    grid = state.grid.copy()
    if SHUT_DOOR[grid].any():
        for x, y, _ in _trace(fewest, errand.pose):
            grid[x, y] = STOOD_ON[grid[x, y]]
    cell = cell_ahead(errand.pose)
    held = grid[cell] if errand.action in (PICK_UP, DROP) else state.held
    grid[cell] = becomes
    steps = state.steps + int(fewest[errand.pose]) + 1
    return State(steps, grid, errand.pose, held, state.done | {(cell, errand.action)}, (*state.errands, errand))


def _poses_facing(fewest: np.ndarray, cell: Cell) -> list[Pose]:
    """The poses that face these cells and can be reached, the nearest first."""
    poses = [(cell[0] - dx, cell[1] - dy, direction) for direction, (dx, dy) in enumerate(HEADINGS.tolist())]
    inside = [pose for pose in poses if 0 <= pose[0] < fewest.shape[0] and 0 <= pose[1] < fewest.shape[1]]
    return sorted((pose for pose in inside if fewest[pose] < UNREACHABLE), key=lambda pose: fewest[pose])


@compiled
def _distances_from(entering: np.ndarray, start: Pose) -> np.ndarray:
    """[x, y, direction]: the fewest actions from `start`."""
    nowhere = np.zeros(entering.shape, np.bool_)
    return search_poses(entering, [(start[0], start[1], start[2], 0, 0)], FORWARD_FIRST, nowhere, HEADINGS)[0]


@compiled
def _trace(fewest: np.ndarray, goal: Pose) -> list[Pose]:
    """The poses of a shortest way to `goal`, from the start. Just `goal` if there is none."""
    way = [goal]
    while 0 < fewest[way[-1]] < UNREACHABLE:
        x, y, direction = way[-1]
        steps = fewest[x, y, direction]
        if fewest[x, y, (direction + 1) % 4] == steps - 1:
            way.append((x, y, (direction + 1) % 4))
        elif fewest[x, y, (direction + 3) % 4] == steps - 1:
            way.append((x, y, (direction + 3) % 4))
        else:
            way.append((x - HEADINGS[direction, 0], y - HEADINGS[direction, 1], direction))
    return way[::-1]
