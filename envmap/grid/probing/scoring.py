"""Scoring drawn maps apart by how long ago each cell was in view."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from envmap.grid.mapping.live import decode_along
from envmap.grid.mapping.runner import Runner
from envmap.grid.probing.samples import NEVER, Moments, Trace
from envmap.reports.intervals import mean_of

OLDEST = 2**30
AGES = {"1": (1, 1), "2": (2, 2), "3-4": (3, 4), "5-8": (5, 8), "9-16": (9, 16), "17-32": (17, 32), "33+": (33, OLDEST)}
GROUPS = {"in_view_accuracy": (0, 0), "remembered_accuracy": (1, OLDEST), "unseen_accuracy": (NEVER, NEVER)}


def accuracies(drawn: np.ndarray, moments: Moments, ages: tuple[int, int]) -> np.ndarray:
    """[walks]: the share of the kinds `drawn` [moments, cells] that are right, among cells of these ages; else NaN."""
    among = (moments.ages >= ages[0]) & (moments.ages <= ages[1])
    right, asked = (np.bincount(moments.walk, each.sum(axis=1)) for each in (among & (drawn == moments.truth), among))
    return np.divide(right, asked, out=np.full(len(asked), np.nan), where=asked > 0)


def probe_scores(drawn: np.ndarray, by_view: np.ndarray, moments: Moments) -> dict[str, Any]:
    """`by_view` is what the probe of the latest view drew: whatever beats that is memory."""
    scores: dict[str, Any] = {
        name: mean_of(accuracies(drawn, moments, ages), "episodes") for name, ages in GROUPS.items()
    }
    own, views = (accuracies(maps, moments, GROUPS["remembered_accuracy"]) for maps in (drawn, by_view))
    by_age = {name: mean_of(accuracies(drawn, moments, ages), "episodes") for name, ages in AGES.items()}
    return scores | {"remembered_above_view": mean_of(own - views, "episodes"), "remembered_by_age": by_age}


def drawn_by(runner: Runner, traces: Sequence[Trace]) -> np.ndarray:
    """Kinds [moments, cells], as a user of the mapper gets them along the same walks."""
    walks = [walk.stopped_after(len(features) - 1) for walk, features in traces]
    by_step = np.stack([maps.kinds.reshape(len(walks), -1).copy() for _, maps in decode_along(runner, walks)])
    return np.concatenate([by_step[: len(walk.poses), n] for n, walk in enumerate(walks)])
