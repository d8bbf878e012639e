"""A row of the table: one learner's runs, or one reference."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from envmap.reports.intervals import Metric, mean_of
from envmap.reports.scores import Scores
from envmap.training.runs import Summary

BASELINE = "poem"


@dataclass(frozen=True)
class Run:
    scores: Scores
    summary: Summary | None = None  # a reference has no training
    folder: Path | None = None


@dataclass
class Row:
    runs: dict[int, Run] = field(default_factory=dict)  # by seed
    failures: dict[int, str] = field(default_factory=dict)
    is_reference: bool = False

    @property
    def summaries(self) -> list[Summary]:
        return [run.summary for run in self.runs.values() if run.summary]

    def averaged(self) -> Scores:
        """Each task's scores, averaged over seeds."""
        runs = [run.scores for run in self.runs.values()]
        return type(runs[0])({name: np.mean([run.arrays[name] for run in runs], axis=0) for name in runs[0].arrays})

    def result(self, baseline: "Row | None") -> dict[str, Any]:
        status = "ok" if not self.failures else "partly failed" if self.runs else "failed"
        result: dict[str, Any] = {"status": status, "reference": self.is_reference}
        if self.failures:
            result["failures"] = {str(seed): reason for seed, reason in self.failures.items()}
        if not self.runs:
            return result
        by_seed = {str(seed): run.scores.metrics() for seed, run in self.runs.items()}
        result |= _over_seeds(list(by_seed.values()))
        if summaries := self.summaries:
            seconds = round(float(np.mean([summary.seconds for summary in summaries])), 1)
            result |= {"parameters": summaries[0].parameters, "seconds": seconds, "seeds": by_seed}
        if baseline and baseline.runs and baseline is not self:
            result["difference_from_poem"] = self.averaged().minus(baseline.averaged())
            pairs = [
                (self.runs[0 if self.is_reference else seed].scores, run.scores)
                for seed, run in baseline.runs.items()
                if self.is_reference or seed in self.runs
            ]
            if len(pairs) > 1:
                result["difference_from_poem_over_seeds"] = _over_seeds([ours.minus(poem) for ours, poem in pairs])
        return result


def _over_seeds(runs: list[dict[str, Metric]]) -> dict[str, Metric]:
    """The spread between runs where there are several; else the one run's spread over tasks."""
    if len(runs) == 1:
        return runs[0]
    return {name: mean_of(np.array([run[name]["mean"] for run in runs], float), "seeds") for name in runs[0]}
