"""Scoring agents: whether their walks arrive, and how wrong the map is after each step."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from envmap.config import PoseConfig
from envmap.grid.data.walk_readings import building_cell
from envmap.grid.data.walks import Walk
from envmap.grid.evaluation.scoring import overlap
from envmap.grid.localisation.pose_source import follow_walk
from envmap.grid.mapping.live_maps import decode_along
from envmap.grid.mapping.runner import DecodedMaps, Runner
from envmap.grid.world.cells import ENDS_WALK, IS_WALL, to_kinds
from envmap.grid.world.layouts import NO_TARGET, Bank
from envmap.grid.world.paths import UNREACHABLE, actions_through_doors, reachable_cells
from envmap.grid.world.plans.scaling import largest_floor
from envmap.grid.world.solver import solve
from envmap.reports.metrics import Metric, Scores, estimate_mean


@dataclass(frozen=True)
class ExplorerScores(Scores):
    """`wrong` and `expected` [layouts, budget + 1] count cells after each view; `steps` [layouts] were walked."""

    over: ClassVar[str] = "layouts"
    until_errors: float | None = None

    def rates(self) -> dict[str, np.ndarray]:
        wrong = self.arrays["wrong"]
        expected = self.arrays["expected"]
        exact = wrong == 0
        budget = wrong.shape[1] - 1
        rates = {
            "map_error": wrong[:, 1:].mean(axis=1),
            "steps_to_exact_map": np.where(exact.any(axis=1), exact.argmax(axis=1), budget),
            "exact_maps": exact[:, -1],
            "wrong_cells": wrong[:, -1],
            "expected_errors": expected[:, -1],
            "steps_walked": self.arrays["steps"],
        }
        if (covered := self.arrays.get("covered")) is not None:
            rates |= {"coverage": covered.mean(axis=1), "final_coverage": covered[:, -1]}
            rates["wall_iou"] = self.arrays["wall_iou"][:, -1]
        if "posed" in self.arrays:
            walked = np.arange(1, budget + 1) <= self.arrays["steps"][:, None]
            rates["pose_accuracy"] = (self.arrays["posed"][:, 1:] * walked).sum(axis=1) / walked.sum(axis=1).clip(min=1)
        if self.until_errors:
            rates["stopped"] = expected[:, -1] < self.until_errors
        return {name: values.astype(float) for name, values in rates.items()}


def error_curves(runner: Runner, walks: list[Walk], budget: int, pose_config: PoseConfig) -> dict[str, np.ndarray]:
    """The arrays of `ExplorerScores`, with seen cells pasted. A walk that has ended keeps its last map."""
    in_a_building = bool(building_cell(walks[0].layout, runner.sensor))
    groups = [[walk] for walk in walks] if in_a_building or pose_config.pose != "true" else [walks]  # mapped together
    curves = [_curves(runner, group, budget, pose_config, in_a_building) for group in groups]
    steps = np.array([len(walk.actions) for walk in walks])
    return {name: np.concatenate([own[name] for own in curves]) for name in curves[0]} | {"steps": steps}


def _curves(
    runner: Runner, walks: list[Walk], budget: int, pose_config: PoseConfig, in_a_building: bool
) -> dict[str, Any]:
    """Each [walks, budget + 1]. A walk in a building, or without its poses, must be alone."""
    grids = [walk.grids() for walk in walks]
    truth = Bank.stack([walk.layout for walk in walks]).grids
    floor = largest_floor(truth[0])
    curves: dict[str, list[Any]] = defaultdict(list)
    steps = (
        decode_along(runner, walks)
        if pose_config.pose == "true"
        else _track(runner, walks[0], pose_config, curves["posed"])
    )
    for going, maps in steps:
        truth[going] = to_kinds(np.stack([next(grids[n]) for n in going]))
        curves["wrong"].append((maps.kinds != truth).sum(axis=(1, 2)))
        curves["expected"].append(maps.expected_errors)
        if in_a_building:
            curves["covered"].append([maps.seen[0, floor].mean()])
            curves["wall_iou"].append([overlap(IS_WALL[maps.kinds], IS_WALL[truth])])
    held = np.minimum(np.arange(budget + 1), len(curves["wrong"]) - 1)
    return {name: np.ascontiguousarray(np.array(curve, float)[held].T) for name, curve in curves.items()}


def _track(
    runner: Runner, walk: Walk, pose_config: PoseConfig, posed: list[Any]
) -> Iterator[tuple[np.ndarray, DecodedMaps]]:
    """As `decode_along`. It also notes in `posed` whether each pose is right."""
    for (follower, _), pose in zip(follow_walk(runner, walk, pose_config), walk.poses, strict=True):
        posed.append([follower.tracked and np.array_equal(follower.tracked.pose, pose)])
        yield np.zeros(1, int), runner.decode(follower.belief.fuse())


def walk_scores(walks: Sequence[Walk]) -> list[dict[str, float]]:
    """`success`, `return`, `path_ratio` and `coverage` of each walk. The ratio is NaN for one that does not arrive."""
    bank = Bank.stack([walk.layout for walk in walks])
    facts = (bank.grids, actions_through_doors(bank.grids), reachable_cells(bank.grids, bank.starts))
    scores = []
    for walk, boxed, grid, distances, reachable in zip(walks, bank.boxed, *facts, strict=True):
        arrived = walk.succeeded
        fewest = distances[walk.layout.start]
        if arrived and (fewest == UNREACHABLE or walk.layout.target != NO_TARGET):
            solution = solve(grid, boxed, walk.layout.target, walk.layout.start)
            fewest = solution.steps if solution else UNREACHABLE
        x, y, _ = walk.poses[walk.first_visits].T
        coverage = (reachable & ~ENDS_WALK[grid])[x, y].sum() / (4 * reachable.sum())
        path_ratio = len(walk.actions) / fewest if arrived and fewest < UNREACHABLE else np.nan
        scores.append(
            {
                "success": arrived,
                "return": walk.rewards.sum(dtype=float),
                "path_ratio": path_ratio,
                "coverage": coverage,
            }
        )
    return scores


def task_scores(walks: Sequence[Walk]) -> dict[str, Metric]:
    """How often they do the task, and MiniGrid's own return."""
    return {
        "success": estimate_mean([walk.succeeded for walk in walks], "walks"),
        "return": estimate_mean([walk.rewards.sum() for walk in walks], "walks"),
    }
