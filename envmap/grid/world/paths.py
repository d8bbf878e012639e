"""Shortest paths over poses, for the agents that plan and for scoring."""

import numpy as np
from scipy.ndimage import label

from envmap.grid.world.actions import FORWARD, LEFT, RIGHT
from envmap.grid.world.cells import IS_DOOR, IS_GOAL, PORTABLE, SAFE, SHUT_DOOR, UNSEEN, WALL
from envmap.grid.world.jit import compiled
from envmap.grid.world.sight import HEADINGS

UNREACHABLE = 2**30
ENTERING = (SAFE + 2 * SHUT_DOOR).astype(np.uint8)  # by kind: the actions that it takes, or 0 if it cannot be done
GIVES_WAY = (SAFE | IS_DOOR | PORTABLE).astype(np.uint8)
FORWARD_FIRST = np.array([FORWARD, LEFT, RIGHT])
# The eight cells around one, in order, starting with a side.
RING = ((1, 0), (1, 1), (0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1))
_BACKWARD = -HEADINGS
Arrival = tuple[int, int, int, int, int]
"""A pose, the actions that it takes to get there, and the first of them."""


def actions_to_goal(grids: np.ndarray) -> np.ndarray:
    """[n, x, y, direction]: the fewest actions, turns included, to a goal of `grids` (kinds [n, x, y])."""
    return _distances(SAFE[grids].view(np.uint8), IS_GOAL[grids])


def actions_through_doors(grids: np.ndarray) -> np.ndarray:
    """As `actions_to_goal`, where a shut door that is not locked takes one action more."""
    return _distances(ENTERING[grids], IS_GOAL[grids])


def leads_to_goal(grids: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """bool [n]: whether a goal can be reached from `starts` [n, 3], once doors and objects give way."""
    return _distances(GIVES_WAY[grids], IS_GOAL[grids])[np.arange(len(grids)), *starts.T] < UNREACHABLE


def reachable_cells(grids: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """[n, x, y]: where an agent from `starts` [n, 3] can stand and walk on, once doors and objects give way."""
    origins = np.zeros(grids.shape, bool)
    origins[np.arange(len(grids)), starts[:, 0], starts[:, 1]] = True
    return _distances(GIVES_WAY[grids], origins)[..., 0] < UNREACHABLE


@compiled
def search_poses(
    entering: np.ndarray, queue: list[Arrival], moves: np.ndarray, wanted: np.ndarray, headings: np.ndarray
) -> tuple[np.ndarray, int]:
    """Breadth first from the poses in `queue`, to which each pose is added whenever a shorter way to it is found.

    `entering` [x, y] is as `ENTERING`, and the order of `moves` breaks ties. It stops at the first pose that faces one
    of the cells `wanted` [x, y]. Returns the fewest actions [x, y, direction], and that pose's place in `queue` or -1.
    """
    width, height = entering.shape
    fewest = np.full((width, height, 4), UNREACHABLE, np.int32)
    for x, y, direction, steps, _ in queue:
        fewest[x, y, direction] = steps
    head = 0
    while head < len(queue):
        x, y, direction, steps, first = queue[head]
        i = x + headings[direction, 0]
        j = y + headings[direction, 1]
        inside = 0 <= i < width and 0 <= j < height
        if inside and wanted[i, j]:
            return fewest, head
        for move in moves:
            if move != FORWARD:
                after = (x, y, (direction + (1 if move == RIGHT else 3)) % 4, steps + 1, first if steps else move)
            elif inside and entering[i, j]:
                after = (i, j, direction, steps + entering[i, j], first if steps else move)
            else:
                continue
            if after[3] < fewest[after[:3]]:
                fewest[after[:3]] = after[3]
                queue.append(after)
        head += 1
    return fewest, -1


@compiled
def _distances(entering: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """[n, x, y, direction], by searching backward from the cells `targets` [n, x, y]."""
    distances = np.empty((*entering.shape, 4), np.int32)
    nowhere = np.zeros_like(targets[0])
    for n in range(len(targets)):
        queue = [(x, y, direction, 0, 0) for x, y in np.argwhere(targets[n]) for direction in range(4)]
        distances[n], _ = search_poses(entering[n], queue, FORWARD_FIRST, nowhere, _BACKWARD)
        for x, y in np.argwhere((entering[n] > 1) & ~targets[n]):  # going backward, it paid for the door it stands in
            distances[n, x, y] -= (entering[n, x, y] - 1) * (distances[n, x, y] < UNREACHABLE)
    return distances


@compiled
def is_beside_a_door(cells: np.ndarray, x: int, y: int) -> bool:
    for dx, dy in RING[::2]:  # noqa: SIM110  # numba has no generators
        if IS_DOOR[_kind_at(cells, x + dx, y + dy)]:
            return True
    return False


@compiled
def is_out_of_the_way(cells: np.ndarray, x: int, y: int) -> bool:
    """Whether it is not beside a door, and the free cells around it would stay joined without it."""
    arcs = 0
    was_free = False
    for n in range(-1, len(RING)):
        kind = _kind_at(cells, x + RING[n][0], y + RING[n][1])
        is_free = SAFE[kind] or kind == UNSEEN
        arcs += n >= 0 and is_free and not was_free
        was_free = is_free
    return arcs <= 1 and not is_beside_a_door(cells, x, y)


@compiled
def _kind_at(cells: np.ndarray, x: int, y: int) -> int:
    return cells[x, y] if 0 <= x < cells.shape[0] and 0 <= y < cells.shape[1] else WALL


def largest_part(mask: np.ndarray) -> np.ndarray:
    """bool [x, y], in and out: its largest connected part."""
    parts, _ = label(mask)
    areas = np.bincount(parts.ravel(), minlength=2)[1:]
    return parts == 1 + areas.argmax()


def largest_floor(kinds: np.ndarray) -> np.ndarray:
    """bool [x, y]: where an agent can stand in the largest connected part. Doors do not divide it."""
    return largest_part((SAFE | IS_DOOR)[kinds]) & SAFE[kinds]


def known_box(kinds: np.ndarray, margin: int = 0) -> tuple[slice, slice]:
    """The box around all cells that are not unknown, of which there must be one."""
    x, y = (np.flatnonzero(kinds.any(axis=axis)) for axis in (1, 0))
    return slice(max(x[0] - margin, 0), x[-1] + 1 + margin), slice(max(y[0] - margin, 0), y[-1] + 1 + margin)
