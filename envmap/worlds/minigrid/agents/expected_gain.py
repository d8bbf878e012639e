"""Planning on an uncertain map: which route is expected to reveal the most per step.

`chances` [x, y, 3] holds each cell's probability of having the three `PROPERTIES`. Cells count as independent.

An unseen cell may be walked on with its chance of being free, and blocks sight with its chance of being opaque. A shut
door costs one more step. A route's gain is the entropy of the cells that its views are expected to show, each counted
once.
"""

import heapq

import numpy as np

from envmap.config import PlannerConfig
from envmap.grid.world.actions import FORWARD, LEFT, RIGHT, STOP
from envmap.grid.world.cells import OPAQUE, SAFE, SHUT_DOOR
from envmap.grid.world.jit import compiled
from envmap.grid.world.sight import HEADINGS, Window

PROPERTIES = np.column_stack([SAFE | SHUT_DOOR, ~OPAQUE, SHUT_DOOR]).astype(np.float32)
PASSABLE, CLEAR, SHUT = range(3)

LEAST_CHANCE = 0.02  # of a route being open, for it to be followed further
DETOUR_PER_NAT = 10.0  # the steps that a route may be longer, to be e times as likely to be open
MOST_POSES = 4096  # the nearest, so that planning costs no more in a huge world
LEAST_GAIN = 1e-5

# A row of `routes`: a pose, the row and the move that lead to it, the steps there, and the chance of getting there.
ROUTE = np.dtype([("pose", "i8", 3), ("parent", "i8"), ("move", "i8"), ("steps", "f8"), ("chance", "f8")])


def best_move(chances: np.ndarray, worth: np.ndarray, pose: np.ndarray, view_size: int, config: PlannerConfig) -> int:
    """The first move of the best route, where seeing a cell gains its `worth` [x, y]. `STOP` if none gains anything."""
    routes = np.empty(MOST_POSES, ROUTE)
    steps = Window.ahead(view_size).offsets
    routes = routes[: _search(routes, chances, pose)]
    return _choose(routes, chances, worth, steps, config.patience, config.shortlist)


@compiled
def _search(routes: np.ndarray, chances: np.ndarray, start: np.ndarray) -> int:
    """Dijkstra's search over poses. Fills `routes`, nearest first, and returns how many rows that took."""
    width, height, _ = chances.shape
    count = 0
    done = np.zeros((width, height, 4), np.bool_)
    heap = [(0.0, 0.0, 1.0, start[0], start[1], start[2], -1, STOP)]
    while heap and count < len(routes):
        cost, steps, chance, x, y, direction, parent, move = heapq.heappop(heap)
        if done[x, y, direction]:
            continue
        done[x, y, direction] = True
        row = routes[count]
        row.pose[0] = x
        row.pose[1] = y
        row.pose[2] = direction
        row.parent = parent
        row.move = move
        row.steps = steps
        row.chance = chance
        for turned, turn in (((direction + 3) % 4, LEFT), ((direction + 1) % 4, RIGHT)):
            if not done[x, y, turned]:
                heapq.heappush(heap, (cost + 1, steps + 1, chance, x, y, turned, count, turn))
        i = x + HEADINGS[direction, 0]
        j = y + HEADINGS[direction, 1]
        if 0 <= i < width and 0 <= j < height and chance * chances[i, j, PASSABLE] > LEAST_CHANCE:
            passable = np.float64(chances[i, j, PASSABLE])
            taken = 1.0 + chances[i, j, SHUT]
            cost += taken - DETOUR_PER_NAT * np.log(passable)
            heapq.heappush(heap, (cost, steps + taken, chance * passable, i, j, direction, count, FORWARD))
        count += 1
    return count


@compiled
def _choose(
    routes: np.ndarray, chances: np.ndarray, worth: np.ndarray, steps: np.ndarray, patience: float, shortlist: int
) -> int:
    """Routes are ranked by their last view alone, and the `shortlist` best again by all the views along them."""
    light = np.empty(steps.shape[1:3], np.float32)
    rates = np.zeros(len(routes) - 1)
    for n, end in enumerate(routes[1:]):
        rates[n] = end.chance * _reveal(chances, worth, end.pose, steps, light, False) / (end.steps + patience)
    best = LEAST_GAIN
    move = STOP
    for last in 1 + np.argsort(-rates)[:shortlist]:
        path = [last]
        left = worth.copy()
        gain = 0.0
        while routes[path[-1]].parent:
            path.append(routes[path[-1]].parent)
        for row in path[::-1]:
            gain += routes[row].chance * _reveal(chances, left, routes[row].pose, steps, light, True)
        rate = gain / (routes[last].steps + patience)
        if rate > best:
            best = rate
            move = routes[path[-1]].move
    return move


@compiled
def _reveal(
    chances: np.ndarray, worth: np.ndarray, pose: np.ndarray, steps: np.ndarray, light: np.ndarray, spend: bool
) -> float:
    """The worth that a view is expected to show, which with `spend` is taken out of `worth`.

    Light spreads as in `sight`, but a cell dims it by its chance of being opaque, and the brightest way in counts.
    """
    side = len(light)
    width, height = worth.shape
    places = steps[pose[2]]
    gain = 0.0
    light[:] = 0
    light[side // 2, side - 1] = 1
    for j in range(side - 1, -1, -1):
        for first, last, step in ((0, side - 1, 1), (side - 1, 0, -1)):
            for i in range(first, last, step):
                x = pose[0] + places[i, j, 0]
                y = pose[1] + places[i, j, 1]
                if light[i, j] and 0 <= x < width and 0 <= y < height:
                    through = light[i, j] if x == pose[0] and y == pose[1] else light[i, j] * chances[x, y, CLEAR]
                    light[i + step, j] = max(light[i + step, j], through)
                    if j > 0:
                        light[i, j - 1] = max(light[i, j - 1], through)
                        light[i + step, j - 1] = max(light[i + step, j - 1], through)
        for i in range(side):
            x = pose[0] + places[i, j, 0]
            y = pose[1] + places[i, j, 1]
            if light[i, j] and 0 <= x < width and 0 <= y < height:
                gain += light[i, j] * worth[x, y]
                if spend:
                    worth[x, y] *= 1 - light[i, j]
    return gain
