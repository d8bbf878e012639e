"""Where a robot should look next: places near the unknown that it can reach, by the new floor for the way there."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.ndimage import binary_dilation, label

from envmap.config import GoalConfig
from envmap.errors import EnvmapError
from envmap.grid.world.cells import UNSEEN, WALKABLE, to_kinds
from envmap.grid.world.paths import known_box
from envmap.grid.world.ways import Ways, find_ways
from envmap.worlds.buildings.completion import check_span, to_cells
from envmap.worlds.buildings.driving import find_safe, middle_of_largest, nearest_safe
from envmap.worlds.buildings.plans.plan import Plan, to_metres, to_pixels
from envmap.worlds.minigrid.agents.scan_frontiers import AROUND, expected_floor, frontier_cells

Predictor = Callable[[np.ndarray], np.ndarray]
"""From the kinds [x, y] of the known cells to each cell's chance [x, y] of being floor."""


@dataclass(frozen=True)
class Goal:
    """A place to drive to, in metres and radians in the map's frame."""

    x: float
    """Of a known floor cell's centre."""
    y: float
    """The same."""
    yaw: float
    """The way to face there, towards the unknown."""
    distance: float
    """The length of `path`."""
    new_floor: float
    """The square metres that a scan all round should newly show."""
    path: np.ndarray = field(compare=False, repr=False)
    """[n, 2]: x and y of each cell on the way, from the robot's to the goal's."""


def find_goals(
    plan: Plan,
    place: np.ndarray | None,
    count: int,
    cell: float,
    predict: Predictor,
    config: GoalConfig,
    avoid: Sequence[Sequence[float]] = (),
) -> list[Goal]:
    """Goals, the best first. `place` is the robot's x and y, and `predict` works on cells of `cell` metres."""
    assert plan.resolution
    whole = to_kinds(plan.grid)
    if not WALKABLE[whole].any():
        raise EnvmapError("This map has no known floor, so there is nothing to go on.")
    per_cell = cell / plan.resolution
    check_span(whole, per_cell)
    box = known_box(whole)
    corner = np.array([side.start for side in box])
    kinds = whole[box]
    safe = find_safe(kinds, config.radius / plan.resolution)
    start = _find_start(plan, kinds, safe, corner, place, config)
    if start is None:
        return []
    ways = find_ways(safe, start, diagonal=True)

    margin = round(config.beyond / cell)  # a map is often cropped to what has been seen
    known = np.pad(to_cells(kinds, per_cell), margin, constant_values=UNSEEN)
    stretches = _find_stretches(known, cell, config)
    reach = round((config.radius + config.near_frontier) / cell)
    pixels, cells = _list_viewpoints(ways, binary_dilation(stretches, AROUND, reach), per_cell, margin, cell, config)
    for ruled_out in avoid:
        is_far = np.hypot(*(to_metres(plan, pixels + corner) - ruled_out[:2]).T) > config.avoided
        pixels, cells = pixels[is_far], cells[is_far]
    all_open = np.ones(known.shape)
    close_by = expected_floor(all_open, known, cells, cell, config.radius + config.close_by)
    pixels, cells = (each[close_by >= config.least_unknown] for each in (pixels, cells))
    if not len(pixels):
        return []
    floor = predict(known)
    gains = expected_floor(floor, known, cells, cell, config.sight)
    in_sight = expected_floor(all_open, known, cells, cell, config.sight)
    metres = plan.resolution * ways.lengths[*pixels.T]
    worth = ((1 - config.doubt) * gains + config.doubt * in_sight) / (metres + config.patience)
    x, y = ((start + 0.5) / per_cell).astype(int) + margin
    beside = stretches[max(x - reach, 0) : x + reach + 1, max(y - reach, 0) : y + reach + 1]
    is_spent = ~binary_dilation(np.isin(stretches, [0, *np.unique(beside)], invert=True), AROUND, reach)[*cells.T]

    goals = []
    for best in _best_apart(np.lexsort((metres, -worth, is_spent)), cell * cells, config.apart, count):
        path = to_metres(plan, ways.path_to(pixels[best]) + corner)
        yaw = plan.origin[2] + _facing(floor * (known == UNSEEN), cells[best], margin)
        x, y = path[-1].tolist()
        goals.append(Goal(x, y, math.remainder(yaw, math.tau), float(metres[best]), float(gains[best]), path))
    return goals


def _find_start(
    plan: Plan, kinds: np.ndarray, safe: np.ndarray, corner: np.ndarray, place: np.ndarray | None, config: GoalConfig
) -> np.ndarray | None:
    """Where the drive starts. None if no place was given, and the robot fits nowhere."""
    assert plan.resolution
    if place is None:
        return middle_of_largest(safe) if safe.any() else None
    reach = config.radius + config.misplaced
    start = nearest_safe(kinds, safe, to_pixels(plan, place) - corner, reach / plan.resolution)
    if start is None:
        raise EnvmapError(
            f"The pose ({place[0]:g}, {place[1]:g}) is over {reach:g} m from any floor on which a robot of radius "
            f"{config.radius:g} m fits. Give it in metres in the map's frame, and check the radius."
        )
    return start


def _find_stretches(known: np.ndarray, cell: float, config: GoalConfig) -> np.ndarray:
    """[x, y]: the number of each frontier that is long enough, and 0 elsewhere."""
    stretches, _ = label(frontier_cells(known), AROUND)
    is_long = np.bincount(stretches.ravel()) >= config.shortest_frontier / cell
    return stretches * is_long[stretches]


def _list_viewpoints(
    ways: Ways, near: np.ndarray, per_cell: float, margin: int, cell: float, config: GoalConfig
) -> tuple[np.ndarray, np.ndarray]:
    """Pixels [n, 2] that can be reached and lie `near` a frontier, one in each small square, and their cells [n, 2]."""
    pixels = np.argwhere(np.isfinite(ways.lengths) & (ways.lengths * cell / per_cell >= config.least_move))
    cells = ((pixels + 0.5) / per_cell).astype(int) + margin
    pixels, cells = (each[near[*cells.T]] for each in (pixels, cells))
    squares, within = np.divmod((pixels + 0.5) * (cell / per_cell / config.spacing), 1)
    order = np.argsort(np.square(within - 0.5).sum(axis=1), kind="stable")
    _, first = np.unique((squares @ (len(ways.lengths.T) + 1, 1))[order], return_index=True)
    return pixels[order[first]], cells[order[first]]


def _best_apart(ranked: np.ndarray, places: np.ndarray, apart: float, count: int) -> list[int]:
    chosen: list[int] = []
    for candidate in ranked.tolist():
        if len(chosen) < count and (np.hypot(*(places[chosen] - places[candidate]).T) > apart).all():
            chosen.append(candidate)
    return chosen


def _facing(new_floor: np.ndarray, cell: np.ndarray, margin: int) -> float:
    """The angle from `cell` to the nearby `new_floor` [x, y], on a plan whose y runs down."""
    reach = margin // 4
    x, y = np.mgrid[-reach : reach + 1, -reach : reach + 1]
    pulls = new_floor[cell[0] + x, cell[1] + y] / (1 + x**2 + y**2)
    return math.atan2(-(pulls * y).sum(), (pulls * x).sum())
