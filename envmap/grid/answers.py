"""What is asked of anything that is scored: a trained learner or a reference."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from envmap.grid.episodes import Walk
from envmap.grid.trials import Trial

WHOLE_WALK = 2**30  # a horizon that no walk reaches


class Maps(NamedTuple):
    kinds: np.ndarray  # [walks, x, y]
    confidence: np.ndarray  # [walks, x, y]


@dataclass(frozen=True)
class Answers:
    scores: list[np.ndarray]  # per trial, [queries, ways]
    maps: dict[int, Maps]  # by horizon, for the walks of all trials in order; empty if no map is drawn


class Contestant(Protocol):
    def answer(self, trials: Sequence[Trial], horizons: Sequence[int], paste: bool) -> Answers:
        """Score the queries after the whole walks, and draw the maps after each horizon's number of views."""


def walks_of(trials: Sequence[Trial]) -> list[Walk]:
    return [walk for trial in trials for walk in trial.walks]


def views_by(walks: Sequence[Walk], horizon: int) -> np.ndarray:
    """How many views each walk has given by `horizon`. One that has ended keeps its last map."""
    return np.minimum([len(walk.poses) for walk in walks], horizon)
