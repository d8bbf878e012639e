"""`look_next` and `complete` on maps that real robots saved, each in a folder of its own, and on HouseExpo's plans.

    python3 scripts/run.py python -m scripts.results.robots MAPS HOUSES [--choosing] [--mapper MODEL] [--no-exploring]

Every second map and house, by name, is for choosing settings, and the others are scored. Taken as a world at 0.1 m, a
map is explored for 100 m from each of four starts, with a scan to 10 m every 0.5 m and a new goal every 3 m.
"""

import argparse
import json
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.ndimage import distance_transform_edt, label

import envmap
from envmap.config import CELL_METRES, NEAR_METRES, ROBOTS_MAPPER, GoalConfig
from envmap.core.seeding import rng_for
from envmap.grid.sensors.range import Range
from envmap.grid.world.cells import CODES, EMPTY, UNSEEN, WALL, to_kinds
from envmap.grid.world.paths import known_box, largest_floor, largest_part
from envmap.reports.metrics import estimate_mean
from envmap.worlds.buildings.driving import find_safe
from envmap.worlds.buildings.goals import Goal, find_goals
from envmap.worlds.buildings.plans.plan import to_metres, to_pixels
from envmap.worlds.buildings.plans.scaling import add_outer_walls, rescale
from envmap.worlds.minigrid.agents.scan_frontiers import frontier_cells
from scripts.results.mapex import reveal

PIXEL = 0.1
SCANNER = Range(rays=1000, range=10.0, cell=PIXEL)
HOUSE_PIXEL = 0.01
STARTS = 4
METRES = 100
SCAN_EVERY = 0.5
CHOOSE_EVERY = 3.0
SMALLEST_WORLD = 150  # square metres of floor. A smaller one is seen whole by any explorer
EXPLORERS = ("nearest", "all-open", "predicted")
CONTROL = GoalConfig(patience=3.0)  # its best on the maps for choosing


def count_unreachable(plan: envmap.Plan, mapper: envmap.Mapper) -> tuple[int, int]:
    """Of the goals for the map as it was saved: how many are not on safe floor that joins the robot's, and all."""
    assert plan.resolution
    kinds = to_kinds(plan.grid)
    parts, _ = label((kinds == EMPTY) & (distance_transform_edt(kinds != WALL) * plan.resolution >= 0.1999))
    goals = envmap.look_next(plan, mapper=mapper)
    on_the_way = [parts[*to_pixels(plan, goal.path).round().astype(int).T] for goal in goals]
    return sum(not (own[0] and (own == own[0]).all()) for own in on_the_way), len(goals)


def to_world(plan: envmap.Plan) -> np.ndarray:
    """Kinds [x, y], with a wall wherever the robot's floor met the unknown."""
    assert plan.resolution
    kinds = rescale(to_kinds(plan.grid), PIXEL / plan.resolution)
    kinds[distance_transform_edt(kinds != EMPTY) > 2] = UNSEEN  # a house's outside is drawn as wall
    return add_outer_walls(np.pad(kinds[known_box(kinds)], 20))[0]


def choose(explorer: str, plan: envmap.Plan, place: np.ndarray, mapper: envmap.Mapper) -> Goal | None:
    if explorer == "predicted":
        return next(iter(envmap.look_next(plan, tuple(place), count=1, mapper=mapper)), None)
    if explorer == "all-open":
        return next(iter(find_goals(plan, place, 1, CELL_METRES, np.ones_like, CONTROL)), None)
    # With the same places to choose from, and so little sight that all of them show nothing, the first is the nearest.
    return next(iter(find_goals(plan, place, 1, CELL_METRES, np.ones_like, GoalConfig(sight=0.01))), None)


def explore(explorer: str, world: np.ndarray, start: np.ndarray, mapper: envmap.Mapper) -> Iterator[np.ndarray]:
    """The known kinds after each scan. An explorer that has finished stays put."""
    known = np.full(world.shape, UNSEEN, np.uint8)
    walls = world != EMPTY
    pixel = start
    ahead: list[np.ndarray] = []
    has_finished = False
    for _ in range(round(METRES / SCAN_EVERY)):
        reveal(known, walls, (int(pixel[0]), int(pixel[1])), SCANNER.paths)
        yield known
        if not (ahead or has_finished):
            plan = envmap.Plan(CODES[known], PIXEL)
            goal = choose(explorer, plan, to_metres(plan, pixel), mapper)
            has_finished = goal is None
            if goal:
                along = np.append(0, np.hypot(*np.diff(goal.path, axis=0).T).cumsum())
                stops = np.searchsorted(
                    along, np.arange(SCAN_EVERY, min(along[-1], CHOOSE_EVERY) + SCAN_EVERY, SCAN_EVERY)
                )
                ahead = list(to_pixels(plan, goal.path[stops.clip(max=len(along) - 1)]).round().astype(int))
        pixel = ahead.pop(0) if ahead else pixel


def scan_half(world: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The known kinds after scans from random frontiers, until half of the largest floor is seen."""
    known = np.full(world.shape, UNSEEN, np.uint8)
    floor = places = largest_floor(world)
    while places.any() and (known == EMPTY)[floor].mean() < 0.5:
        reveal(known, world != EMPTY, tuple(rng.choice(np.argwhere(places)).tolist()), SCANNER.paths)
        places = frontier_cells(known)
    return known


def near_wrong(known: np.ndarray, world: np.ndarray, mapper: envmap.Mapper) -> list[float]:
    """Of the unseen pixels within 2 m of a seen one, the share wrong about floor. Then a sample's, and `nearest`'s."""
    distances, (x, y) = distance_transform_edt(known == UNSEEN, return_indices=True)
    near = (known == UNSEEN) & (PIXEL * distances <= NEAR_METRES)
    plans = [envmap.complete(envmap.Plan(CODES[known], PIXEL), mapper, sample=seed, sure=0) for seed in (None, 0)]
    guesses = [*(to_kinds(plan.grid) for plan in plans), known[x, y]]
    return [float(((each == EMPTY) != (world == EMPTY))[near].mean()) for each in guesses]


def added_floor(plan: envmap.Plan, mapper: envmap.Mapper) -> float:
    """What is predicted around a map, over the map's own floor."""
    roomy = replace(plan, grid=np.pad(plan.grid, [(100, 100), (100, 100), (0, 0)]))
    floors = [(to_kinds(each.grid) == EMPTY).sum() for each in (envmap.complete(roomy, mapper), plan)]
    return float(floors[0] / floors[1] - 1)


def score_predictions(worlds: dict[str, np.ndarray], starts: int, mapper: envmap.Mapper) -> dict[str, Any]:
    halves = [(scan_half(world, rng_for(name, n)), world) for name, world in worlds.items() for n in range(starts)]
    ours, sampled, nearest = np.array([near_wrong(known, world, mapper) for known, world in halves]).T
    invented = [added_floor(envmap.Plan(CODES[world], PIXEL), mapper) for world in worlds.values()]
    return {
        "near_wrong": estimate_mean(ours, "scans"),
        "a sample's": estimate_mean(sampled, "scans"),
        "nearest's": estimate_mean(nearest, "scans"),
        "invented_floor": estimate_mean(invented, "maps"),
        "most_invented": max(invented),
    }


def score_explorers(worlds: dict[str, np.ndarray], mapper: envmap.Mapper) -> dict[str, Any]:
    coverage: dict[str, list[float]] = {explorer: [] for explorer in EXPLORERS}
    large = [name for name, world in worlds.items() if (world == EMPTY).sum() * PIXEL**2 >= SMALLEST_WORLD]
    for name in large:
        world = worlds[name]
        safe = np.argwhere(largest_part(find_safe(world, GoalConfig.radius / PIXEL)))
        floors, _ = label(world == EMPTY)
        floor = floors == floors[*safe[0]]
        for start, explorer in product(rng_for(name).choice(safe, STARTS), EXPLORERS):
            shares = [(known == EMPTY)[floor].mean() for known in explore(explorer, world, start, mapper)]
            coverage[explorer].append(float(np.mean(shares)))
    last = np.array(coverage[EXPLORERS[-1]])
    return {
        "worlds": large,
        "mean_coverage": {name: estimate_mean(own, "runs") for name, own in coverage.items()},
        "lead_over": {name: estimate_mean(last - coverage[name], "runs") for name in EXPLORERS[:-1]},
    }


def report(maps: list[Path], houses: list[Path], mapper: envmap.Mapper, explores: bool) -> Iterator[dict[str, Any]]:
    plans = {file.parent.name: envmap.read_plan(file) for file in maps}
    counts = np.sum([count_unreachable(plan, mapper) for plan in plans.values()], axis=0).tolist()
    added = {name: round(added_floor(plan, mapper), 3) for name, plan in plans.items()}
    yield {"unreachable_goals, all": counts, "floor_added_as_saved": added}
    # A map that was saved with no unknown has lost its outside.
    worlds = {name: to_world(plan) for name, plan in plans.items() if (to_kinds(plan.grid) == UNSEEN).any()}
    yield {"robots": score_predictions(worlds, STARTS, mapper)}
    homes = {file.stem: to_world(replace(envmap.read_plan(file), resolution=HOUSE_PIXEL)) for file in houses}
    yield {"houses": score_predictions(homes, 1, mapper)}
    if explores:
        yield score_explorers(worlds, mapper)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("maps", type=Path)
    parser.add_argument("houses", type=Path)
    parser.add_argument("--no-exploring", action="store_true")
    parser.add_argument("--choosing", action="store_true")
    parser.add_argument("--mapper", default=ROBOTS_MAPPER)
    options = parser.parse_args()
    torch.set_num_threads(1)
    half = slice(not options.choosing, None, 2)
    files = sorted(options.maps.rglob("*.yaml"))[half], sorted(options.houses.glob("*.png"))[half]
    for result in report(*files, envmap.load(options.mapper), not options.no_exploring):
        print(json.dumps(result), flush=True)
