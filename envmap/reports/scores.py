"""A method's scores, kept task by task so that two methods can be compared in pairs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from envmap.reports.intervals import Metric, mean_of


@dataclass(frozen=True)
class Scores:
    """Arrays with a row per task."""

    over: ClassVar[str] = "tasks"
    arrays: dict[str, np.ndarray]

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """The scores on all of these parts' tasks."""
        return cls({name: np.concatenate([part.arrays[name] for part in parts]) for name in parts[0].arrays})

    def rates(self) -> dict[str, np.ndarray]:
        """The arrays whose means are metrics, by the metric's name."""
        return self.arrays

    def metrics(self) -> dict[str, Metric]:
        """Each rate's mean over the tasks."""
        return {name: mean_of(values, self.over) for name, values in self.rates().items()}

    def minus(self, other: "Scores") -> dict[str, Metric]:
        """Paired differences in the rates that both have."""
        theirs = other.rates()
        return {name: mean_of(ours - theirs[name], self.over) for name, ours in self.rates().items() if name in theirs}


def share_right(scores: np.ndarray, labels: np.ndarray) -> float:
    """Of queries, given their `scores` [queries, ways]. Ties count as a fair draw; a NaN row as wrong."""
    # Equal beliefs may round differently in a batch, and rounding must not break their tie.
    best = np.isclose(scores, scores.max(axis=1, keepdims=True), rtol=1e-6, atol=0)
    return float(np.mean(best[np.arange(len(labels)), labels] / np.maximum(best.sum(axis=1), 1)))
