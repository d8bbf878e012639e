"""Scoring explorers: how wrong the map is after each step of their walks."""

from collections import defaultdict
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from envmap.config import Posing
from envmap.grid.data.walks import Walk
from envmap.grid.evaluation.buildings import overlap
from envmap.grid.mapping.live import LiveMaps
from envmap.grid.mapping.mapper import Mapper, network_of
from envmap.grid.sensors.range import Range
from envmap.grid.tracking.following import following
from envmap.grid.world.cells import IS_WALL, kinds_of
from envmap.grid.world.plans.scaling import largest_floor
from envmap.reports.scores import Scores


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


def error_curves(mapper: Mapper, walks: list[Walk], budget: int, posing: Posing) -> dict[str, np.ndarray]:
    """The arrays of `ExplorerScores`, with seen cells pasted. A walk that has ended keeps its last map."""
    steps = np.array([len(walk.actions) for walk in walks])
    if posing.pose != "true" or isinstance(mapper.sensor, Range):
        curves = [_followed_curves(mapper, walk, budget, posing) for walk in walks]
        return {name: np.stack([own[name] for own in curves]) for name in curves[0]} | {"steps": steps}
    truth = np.stack([walk.layout.grid for walk in walks])
    grids = [walk.grids() for walk in walks]
    maps = LiveMaps(mapper, walks[0].layout.size, len(walks))
    wrong, expected = np.zeros((2, len(walks), budget + 1))
    for step, (going, readings) in enumerate(network_of(mapper).read_along(walks).in_step(0, budget + 1)):
        maps.observe(going, readings)
        truth[going] = [next(grids[n]) for n in going]
        wrong[:, step] = (maps.estimate.grid != truth).any(axis=-1).sum(axis=(1, 2))
        expected[:, step] = maps.estimate.expected_errors
    held = np.minimum(np.arange(budget + 1), steps.max())
    return {"wrong": wrong[:, held], "expected": expected[:, held], "steps": steps}


def _followed_curves(mapper: Mapper, walk: Walk, budget: int, posing: Posing) -> dict[str, np.ndarray]:
    """Each [budget + 1]. Some are only for a pose that is not given, and some only for a scanner."""
    curves = defaultdict(list)
    floor = largest_floor(kinds_of(walk.layout.grid))
    for (follower, _), truth, pose in zip(following(mapper, walk, posing), walk.grids(), walk.poses, strict=True):
        estimate = mapper.decode(follower.belief)
        curves["wrong"].append((estimate.grid != truth).any(axis=2).sum())
        curves["expected"].append(estimate.expected_errors)
        if follower.track:
            curves["posed"].append(follower.track.pose == tuple(pose))
        if isinstance(mapper.sensor, Range):
            curves["covered"].append(estimate.seen[floor].mean())
            curves["wall_iou"].append(overlap(IS_WALL[kinds_of(estimate.grid)], IS_WALL[kinds_of(truth)]))
    return {name: np.pad(curve, (0, budget + 1 - len(curve)), "edge") for name, curve in curves.items()}
