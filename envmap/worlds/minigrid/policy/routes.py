"""A policy's input for hard tasks: the shortest known way to each sort of thing, and what lies right around it.

Colours appear only as relations, such as "my key opens this". Nothing says which sort to go for.
"""

from typing import Any

import numpy as np

from envmap.grid.mapping.runner import DecodedMaps
from envmap.grid.world.actions import ALL_ACTIONS, DONE, DROP, FORWARD, PICK_UP, RIGHT, TOGGLE
from envmap.grid.world.cells import (
    COLOUR,
    EMPTY,
    ENDS_WALK,
    GOAL,
    IS_BOX,
    IS_CUSTOM,
    IS_DOOR,
    IS_GOAL,
    IS_KEY,
    IS_LAVA,
    IS_LOCKED,
    IS_WALL,
    PORTABLE,
    SAFE,
    SHUT_DOOR,
    UNSEEN,
    WALKABLE,
    unlocks,
)
from envmap.grid.world.jit import compiled
from envmap.grid.world.paths import FORWARD_FIRST, is_beside_a_door, is_out_of_the_way, search_poses
from envmap.grid.world.sight import HEADINGS, Window, carried, faced
from envmap.worlds.minigrid.policy.memory import TaskMemory

ROUTES = (
    "an unseen cell",
    "the goal, or what the mission asks for",
    "a shut door that it has not opened",
    "a shut door that it has opened before",
    "a locked door",
    "a locked door that its key opens",
    "a key that it has not moved",
    "a key to a known locked door",
    "a box",
    "a ball that it has not moved",
    "a thing beside a door",
    "an empty cell that is in nobody's way",
)
PER_ROUTE = 5  # its first action, as left, right, forward or none, and 4 / (4 + its length)
TERRAIN = np.column_stack([SAFE, ~WALKABLE & ~PORTABLE & ~IS_DOOR, IS_LAVA, PORTABLE]).astype(np.float32)
TERRAIN[UNSEEN] = 0
PER_CELL = TERRAIN.shape[1] + len(ROUTES) - 1
HELD = 4  # nothing, a key to a known locked door, another key, or something else
_COLOUR_BITS = 1 << COLOUR.astype(np.int64)
_ARRIVED = 3  # in place of a first action


def route_features(
    memory: TaskMemory, envs: np.ndarray, poses: np.ndarray, wanted: np.ndarray, side: int, maps: DecodedMaps | None
) -> tuple[np.ndarray, np.ndarray]:
    """The routes [envs, n], and then the window of this `side` with what is held [envs, m].

    With a mapper's `maps` of these envs, a second set of routes leads through the cells that it predicts.
    """
    known = memory.known(envs)
    agents = (memory.touched[envs], memory.held[envs].astype(np.uint8), wanted, poses, Window.around(side).offsets)
    routes, around = _describe(known, known == UNSEEN, *agents)
    if maps is None:
        return routes, around
    unseen = (known == UNSEEN) & ~IS_WALL[maps.kinds]
    predicted = np.where(known == UNSEEN, maps.kinds, known).reshape(len(envs), -1)
    goal_chances = maps.probabilities[:, IS_GOAL[maps.palette]].sum(axis=1) * unseen.reshape(len(envs), -1)
    lacks_a_goal = ~IS_GOAL[predicted].any(axis=1) & goal_chances.any(axis=1)
    predicted[lacks_a_goal, goal_chances.argmax(axis=1)[lacks_a_goal]] = GOAL
    return np.hstack([routes, _describe(predicted.reshape(known.shape), unseen, *agents)[0]]), around


@compiled
def _describe(
    known: np.ndarray,
    unseen: np.ndarray,
    touched: np.ndarray,
    held: np.ndarray,
    wanted: np.ndarray,
    poses: np.ndarray,
    window: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    count, width, height = known.shape
    side = window.shape[1]
    routes = np.zeros((count, len(ROUTES), PER_ROUTE), np.float32)
    around = np.zeros((count, side * side * PER_CELL + HELD), np.float32)
    nowhere = np.zeros((width, height), np.bool_)
    for n, (agent_x, agent_y, facing) in enumerate(poses):
        cells = known[n]
        passable = np.empty((width, height), np.uint8)
        locked_colours = 0
        for x, y in np.ndindex(width, height):
            passable[x, y] = SAFE[cells[x, y]]
            locked_colours |= _COLOUR_BITS[cells[x, y]] * IS_LOCKED[cells[x, y]]
        agent = (held[n], wanted[n], locked_colours)

        queue = [(agent_x, agent_y, facing, 0, _ARRIVED)]
        search_poses(passable, queue, FORWARD_FIRST, nowhere, HEADINGS)
        found = 0
        was_faced = nowhere.copy()
        for x, y, direction, steps, first in queue:
            i = x + HEADINGS[direction, 0]
            j = y + HEADINGS[direction, 1]
            if 0 <= i < width and 0 <= j < height and not was_faced[i, j]:
                was_faced[i, j] = True
                sorts = _sorts(cells, i, j, unseen[n, i, j], touched[n, i, j], agent, found) & ~found
                found |= sorts
                for route in range(len(ROUTES) if sorts else 0):
                    if sorts >> route & 1:
                        routes[n, route, first] = 1
                        routes[n, route, -1] = 4 / (4 + steps)

        for place, (column, row) in enumerate(np.ndindex(side, side)):
            i = agent_x + window[facing, column, row, 0]
            j = agent_y + window[facing, column, row, 1]
            is_inside = 0 <= i < width and 0 <= j < height
            if is_inside and cells[i, j] != UNSEEN:
                sorts = _sorts(cells, i, j, False, touched[n, i, j], agent, 0)
                for route in range(1, len(ROUTES)):
                    around[n, place * PER_CELL + route - 1] = sorts >> route & 1
                for k in range(TERRAIN.shape[1]):
                    around[n, (place + 1) * PER_CELL - 1 - k] = TERRAIN[cells[i, j], k]
        is_useful = _COLOUR_BITS[held[n]] & locked_colours
        around[n, -HELD + (0 if held[n] == EMPTY else 3 if not IS_KEY[held[n]] else 1 if is_useful else 2)] = 1
    return routes.reshape(count, -1), around


@compiled
def _sorts(cells: np.ndarray, x: int, y: int, unseen: bool, touched: bool, agent: Any, found: int) -> int:
    """A bit for each of `ROUTES` that this cell is. The last is not worked out if it is among those `found`."""
    held, wanted, locked_colours = agent
    kind = cells[x, y]
    if kind == EMPTY:
        is_wanted = held != EMPTY and not found >> 11
        return unseen | (is_wanted and is_out_of_the_way(cells, x, y)) << 11
    is_a_ball = PORTABLE[kind] and not (IS_KEY[kind] or IS_BOX[kind])
    is_the_target = IS_GOAL[kind] or kind == wanted
    return (
        unseen
        | is_the_target << 1
        | (SHUT_DOOR[kind] and not touched) << 2
        | (SHUT_DOOR[kind] and touched) << 3
        | IS_LOCKED[kind] << 4
        | (IS_LOCKED[kind] and IS_KEY[held] and _COLOUR_BITS[held] == _COLOUR_BITS[kind]) << 5
        | (IS_KEY[kind] and not touched) << 6
        | (IS_KEY[kind] and _COLOUR_BITS[kind] & locked_colours != 0) << 7
        | (IS_BOX[kind] and not is_the_target) << 8
        | (is_a_ball and not (touched or is_the_target)) << 9
        | (PORTABLE[kind] and is_beside_a_door(cells, x, y)) << 10
    )


def action_masks(views: np.ndarray) -> np.ndarray:
    """bool [n, 7]: false for the actions that these views show would do nothing, by MiniGrid's basic rules."""
    ahead = faced(views)
    held = carried(views)
    masks = np.ones((len(views), ALL_ACTIONS), bool)
    masks[:, FORWARD] = WALKABLE[ahead] | IS_CUSTOM[ahead]
    masks[:, PICK_UP] = (PORTABLE[ahead] | IS_CUSTOM[ahead]) & (held == EMPTY)
    masks[:, DROP] = (ahead == EMPTY) & (held != EMPTY)
    masks[:, TOGGLE] = IS_BOX[ahead] | IS_CUSTOM[ahead] | (IS_DOOR[ahead] & (~IS_LOCKED[ahead] | unlocks(held, ahead)))
    masks[:, DONE] = False
    return masks


def keep_walking(actions: np.ndarray, views: np.ndarray) -> np.ndarray:
    """Turn where an action would step onto lava or the goal: to an explorer both are obstacles."""
    return np.where((actions == FORWARD) & ENDS_WALK[faced(views)], RIGHT, actions)
