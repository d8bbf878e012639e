"""Scoring explorers: how wrong the map is after each step."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, ClassVar

import numpy as np

from envmap.config import PoseConfig
from envmap.grid.data.walk_readings import building_cell
from envmap.grid.data.walks import Walk
from envmap.grid.evaluation.methods import runs_of
from envmap.grid.evaluation.scoring import overlap
from envmap.grid.localisation.free_poses import is_at
from envmap.grid.localisation.pose_source import follow_walk
from envmap.grid.mapping.live_maps import decode_along
from envmap.grid.mapping.runner import DecodedMaps, Runner
from envmap.grid.world.cells import IS_WALL, to_kinds
from envmap.grid.world.layouts import stack_grids
from envmap.grid.world.paths import largest_floor
from envmap.reports.metrics import Scores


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
    alike = runs_of(walks, attrgetter("layout.size") if pose_config.pose == "true" else id)
    curves = [_curves(runner, group, budget, pose_config) for _, group in alike]
    steps = np.array([len(walk.actions) for walk in walks])
    return {name: np.concatenate([part[name] for part in curves]) for name in curves[0]} | {"steps": steps}


def _curves(runner: Runner, walks: list[Walk], budget: int, pose_config: PoseConfig) -> dict[str, Any]:
    """Error curves, each [walks, budget + 1]. The walks have one size, and one without its poses must be alone."""
    grids = [walk.grids() for walk in walks]
    truth = stack_grids([walk.layout for walk in walks])
    floors = list(map(largest_floor, truth)) if building_cell(walks[0].layout, runner.sensor) else []
    is_known = runner.network.legend.is_known
    curves: dict[str, list[Any]] = defaultdict(list)
    steps = (
        decode_along(runner, walks)
        if pose_config.pose == "true"
        else _track(runner, walks[0], pose_config, curves["posed"])
    )
    for going, maps in steps:
        truth[going] = to_kinds(np.stack([next(grids[n]) for n in going]))
        curves["wrong"].append(((maps.kinds != truth) & is_known(truth)).sum(axis=(1, 2)))
        curves["expected"].append(maps.expected_errors)
        curves["covered"].append([seen[floor].mean() for seen, floor in zip(maps.seen, floors, strict=False)])
        curves["wall_iou"].append(list(map(overlap, IS_WALL[maps.kinds[: len(floors)]], IS_WALL[truth[: len(floors)]])))
    held = np.minimum(np.arange(budget + 1), len(curves["wrong"]) - 1)
    return {
        name: np.ascontiguousarray(np.array(curve, float)[held].T) for name, curve in curves.items() if len(curve[0])
    }


def _track(
    runner: Runner, walk: Walk, pose_config: PoseConfig, posed: list[Any]
) -> Iterator[tuple[np.ndarray, DecodedMaps]]:
    """As `decode_along`. It also notes in `posed` whether each pose is right."""
    for (follower, _), pose in zip(follow_walk(runner, walk, pose_config), walk.sensor_poses, strict=True):
        posed.append([follower.tracked and is_at(follower.tracked.pose, pose)])
        yield np.zeros(1, int), runner.decode(follower.belief.fuse())
