"""The scores that need MiniGrid's rules: of walks against the shortest, and of whole maps by their ways to the goal."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from envmap.grid.adapter import task_scores
from envmap.grid.data.walks import Walk
from envmap.grid.evaluation.whole_maps import Verdicts
from envmap.grid.mapping.whole_maps import WholeMaps
from envmap.grid.world.cells import ENDS_WALK
from envmap.grid.world.layouts import NO_TARGET, stack_grids
from envmap.grid.world.paths import UNREACHABLE, actions_through_doors, leads_to_goal, reachable_cells
from envmap.grid.world.source import LayoutSource
from envmap.worlds.minigrid.references.bayes import all_layouts, is_crossing
from envmap.worlds.minigrid.simulator import find_boxed
from envmap.worlds.minigrid.solver import solve


def score_walks(walks: Sequence[Walk]) -> list[dict[str, float]]:
    """`success`, `return`, `path_ratio` and `coverage` of each walk. The ratio is NaN for one that does not arrive."""
    grids = stack_grids([walk.layout for walk in walks])
    reachables = reachable_cells(grids, np.array([walk.layout.start for walk in walks]))
    scores = []
    for walk, grid, distances, reachable in zip(walks, grids, actions_through_doors(grids), reachables, strict=True):
        layout = walk.layout
        fewest = distances[layout.start]
        if walk.succeeded and (fewest == UNREACHABLE or layout.target != NO_TARGET):
            solution = solve(grid, find_boxed(layout, grid.shape), layout.target, layout.start)
            fewest = solution.steps if solution else UNREACHABLE
        x, y, _ = walk.poses[walk.first_visits].T
        coverage = (reachable & ~ENDS_WALK[grid])[x, y].sum() / (4 * reachable.sum())
        path_ratio = len(walk.actions) / fewest if walk.succeeded and fewest < UNREACHABLE else np.nan
        scores.append(task_scores(walk) | {"path_ratio": path_ratio, "coverage": coverage})
    return scores


def judge_routes(maps: WholeMaps, truth: np.ndarray, walks: Sequence[Walk], world: LayoutSource) -> Verdicts:
    """Whether whole maps have a way to the goal, and in Crossing whether the generator could have made them."""
    starts = np.array([walk.layout.start for walk in walks])
    has_a_route = leads_to_goal(truth, starts)
    verdicts = {
        "route_exists": (leads_to_goal(maps.likeliest, starts), has_a_route),
        "sample_route_exists": (leads_to_goal(maps.sample, starts), has_a_route),
    }
    if possible := _possible_mazes(world):
        for name, grids in maps._asdict().items():
            is_possible = np.array([grid.tobytes() in possible for grid in grids])
            verdicts[f"{name}_possible"] = (is_possible, np.ones(len(walks), bool))
    return verdicts


@cache
def _possible_mazes(world: LayoutSource) -> frozenset[bytes]:
    """Every layout of a Crossing world. None are known elsewhere."""
    return frozenset(grid.tobytes() for grid in all_layouts(world)[0]) if is_crossing(world) else frozenset()
