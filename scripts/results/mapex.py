"""MapEx's exploration protocol (Ho et al., ICRA 2025), on its 10 maps and 40 starts.

    python3 scripts/run.py python scripts/results/mapex.py MAPS.npz [ROW...]
    python3 scripts/run.py python scripts/results/mapex.py FOLDER [ROW...]

MAPS.npz holds its `kth_test_maps` as ID__occ_map and ID__valid_space. A FOLDER of plans, with a random start in each,
is for choosing settings. This differs from MapEx's own code in four ways:

- A scan shows only the cells that its rays cross.
- The nearest frontier never returns to a goal that it has reached.
- Every row's map is completed by `buildings`, at 0.2 m.
- A cell is a wall if that is likeliest. MapEx counts any output above zero, so the IoUs are not strictly alike.
"""

import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

import envmap
from envmap.config import BUILDINGS_MAPPER, CELL_METRES, ScanPlannerConfig
from envmap.core.seeding import rng_for
from envmap.grid.evaluation.scoring import overlap
from envmap.grid.mapping.loading import open_network
from envmap.grid.model.network import MapNetwork
from envmap.grid.sensors.range import Range
from envmap.grid.world.cells import EMPTY, UNSEEN, WALL, to_kinds
from envmap.grid.world.jit import compiled
from envmap.progress import progress
from envmap.reports.metrics import estimate_mean
from envmap.reports.tables import format_metric, text_table
from envmap.worlds.buildings.completion import Completion
from envmap.worlds.buildings.plans.env import random_start
from envmap.worlds.buildings.plans.scaling import rescale
from envmap.worlds.minigrid.agents.scan_explorers import Navigator, Place

CELL = 0.1
SCANNER = Range(rays=2500, range=20.0, cell=CELL)
CELLS_PER_STEP = 3
SCORED_STEPS = range(0, 951, 50)
SHOWN_STEPS = (250, 500, 950)
PADDING = 500  # cells, which MapEx's starts include
THEIRS = ScanPlannerConfig(frontiers=(1.0,), arrival=1.0, clearance=0.1, berth=1.0, unseen_cost=0)
OURS = replace(ScanPlannerConfig(), clearance=THEIRS.clearance, berth=THEIRS.berth)
ROWS = {
    "nearest": (THEIRS, False),
    "frontier": (OURS, False),
    "all-open": (OURS, True),
    "information-gain": (OURS, True),
}
STARTS = {  # rows and columns, from MapEx's scripts/topological.py
    "50010535_PLAN1": ((515, 515), (773, 1512), (768, 551), (515, 1472)),
    "50010535_PLAN2": ((515, 515), (768, 551), (515, 1517), (773, 1512)),
    "50010536_PLAN3": ((515, 515), (768, 515), (515, 1515), (768, 1515)),
    "50037765_PLAN3": ((540, 535), (700, 525), (515, 1815), (615, 1780)),
    **dict.fromkeys(("50052749", "50052750"), ((515, 515), (513, 880), (800, 583), (802, 913))),
    **dict.fromkeys(("50052751", "50052752", "50052753"), ((515, 515), (515, 880), (615, 515), (615, 880))),
    "50052754": ((515, 515), (515, 880), (615, 540), (615, 880)),
}


class Run(NamedTuple):
    """Its arrays are [x, y]."""

    walls: np.ndarray
    rooms: np.ndarray
    start: tuple[int, int]


def mapex_runs(path: Path) -> Iterator[Run]:
    with np.load(path) as maps:
        for name, starts in STARTS.items():
            masks = (maps[f"{name}__occ_map"] == 0, maps[f"{name}__valid_space"] > 0)
            walls, rooms = (rescale(mask.T.astype(np.uint8), 2) > 0 for mask in masks)
            yield from (Run(walls, rooms, (column - PADDING, row - PADDING)) for row, column in starts)


def folder_runs(folder: Path) -> Iterator[Run]:
    for file in sorted(folder.glob("*.yaml")):
        kinds = to_kinds(envmap.read_plan(file).grid)
        yield Run(kinds == WALL, kinds == EMPTY, random_start(kinds, rng_for(file.name))[:2])


@compiled
def reveal(known: np.ndarray, walls: np.ndarray, place: tuple[int, int], paths: np.ndarray) -> None:
    """Write into the kinds `known` [x, y] what a scan without noise shows from `place`, among the true `walls`."""
    width, height = walls.shape
    for ray in paths:
        for step in ray:
            x = place[0] + step.ahead
            y = place[1] + step.right
            if step.far == np.inf or not (0 <= x < width and 0 <= y < height):
                break
            known[x, y] = WALL if walls[x, y] else EMPTY
            if walls[x, y]:
                break


def floor_chances(completion: Completion, kinds: np.ndarray) -> np.ndarray:
    """The chance that each of the plan's pixels is floor."""
    return completion.spread(
        completion.chances[completion.palette == EMPTY][0], kinds, (kinds == EMPTY).astype(np.float32)
    )


class ClearNavigator(Navigator):
    """Also drops a path that has come nearer to a wall than its clearance."""

    def is_blocked(self, known: np.ndarray) -> bool:
        clearance = round(self.config.clearance / self.cell)
        around = np.array(self.path)[:, None] + np.argwhere(np.ones((2 * clearance + 1,) * 2)) - clearance
        return bool(known[*around.clip(0, np.subtract(known.shape, 1)).T].max() > EMPTY)


class MapExNavigator(ClearNavigator):
    """Keeps its goal when all around it has been seen, and measures the way to a frontier as the crow flies."""

    def is_stale(self, known: np.ndarray, goal: Place) -> bool:
        return False

    def candidates(self, known: np.ndarray, corner: np.ndarray, start: np.ndarray) -> Iterator[np.ndarray]:
        if self.path:
            yield np.array(self.path[:1]) - corner
        yield from super().candidates(known, corner, start)

    def worth(self, known: np.ndarray, floor: Any, goals: np.ndarray, steps: np.ndarray, start: np.ndarray) -> Any:
        return -np.hypot(*(goals - start).T)


def explored(run: Run, network: MapNetwork, name: str) -> tuple[list[float], float]:
    """The coverage at each of the scored steps, and the completed map's wall IoU after the last."""
    known = np.full(run.walls.shape, UNSEEN, np.uint8)

    def completion() -> Completion:
        return Completion.predict(network, known, CELL_METRES / CELL)

    def predict() -> np.ndarray:
        """The control takes all that is not a known wall for floor."""
        return (known != WALL).astype(np.float32) if name == "all-open" else floor_chances(completion(), known)

    config, predicts = ROWS[name]
    navigator_class = MapExNavigator if config is THEIRS else ClearNavigator
    navigator = navigator_class(CELL, config, predict if predicts else None)
    here = run.start
    coverage = []
    finished = False
    for step in range(SCORED_STEPS[-1] + 1):
        if not finished:
            reveal(known, run.walls, here, SCANNER.paths)
            for _ in range(CELLS_PER_STEP):
                place = navigator.next_place(known, here)
                finished = place is None or bool(run.walls[place])
                if place is None or finished:
                    break
                here = place
        if step in SCORED_STEPS:
            coverage.append((known != UNSEEN)[run.rooms].mean())
    return coverage, overlap(completion().over(known)[0] == WALL, run.walls)


def row(name: str, runs: list[Run], network: MapNetwork) -> list[str]:
    results = []
    with progress(name, len(runs)) as report:
        for run in runs:
            results.append(explored(run, network, name))
            report(len(results), "")
    curves = np.array([coverage for coverage, _ in results])
    columns = [*(curves[:, SCORED_STEPS.index(step)] for step in SHOWN_STEPS), curves.mean(axis=1)]
    iou = format_metric("wall_iou", estimate_mean([iou for _, iou in results], "runs"))
    return [name, *(format_metric("coverage", estimate_mean(column, "runs")) for column in columns), iou]


if __name__ == "__main__":
    torch.set_num_threads(1)
    source = Path(sys.argv[1])
    all_runs = list(folder_runs(source) if source.is_dir() else mapex_runs(source))
    buildings = open_network(BUILDINGS_MAPPER, "cpu")
    header = ["explorer", *(f"coverage at {step}" for step in SHOWN_STEPS), "its mean", "wall IoU at the end"]
    print(text_table(header, [row(name, all_runs, buildings) for name in sys.argv[2:] or ROWS]))
