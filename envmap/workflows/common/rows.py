"""A row of the table: one learner's runs, or one reference."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from envmap.reports.metrics import Metric, Scores, estimate_mean
from envmap.training.runs import Summary
from envmap.workflows.common.training import TrainingJob

BASELINE = "poem"


@dataclass(frozen=True)
class Run:
    """One seed of a learner, or a reference."""

    scores: Scores
    summary: Summary | None = None  # a reference has no training
    folder: Path | None = None


@dataclass
class Row:
    """Each of its dicts is by seed. A reference has no jobs, and one run."""

    jobs: dict[int, TrainingJob] = field(default_factory=dict)
    swept: dict[str, Any] = field(default_factory=dict)  # the settings that the sweep gave it, by key
    runs: dict[int, Run] = field(default_factory=dict)
    failures: dict[int, str] = field(default_factory=dict)

    @property
    def is_reference(self) -> bool:
        return not self.jobs

    @property
    def job(self) -> TrainingJob:
        """The first seed's."""
        return next(iter(self.jobs.values()))

    @property
    def folder(self) -> Path | None:
        """Of the first run that was trained, if any was."""
        return next((run.folder for run in self.runs.values()), None)

    @property
    def is_poem(self) -> bool:
        return not self.is_reference and self.job.plan.config.learner == BASELINE

    @property
    def summaries(self) -> list[Summary]:
        return [run.summary for run in self.runs.values() if run.summary]

    def averaged(self) -> Scores:
        """Each task's scores, averaged over seeds."""
        runs = [run.scores for run in self.runs.values()]
        return type(runs[0])({name: np.mean([run.arrays[name] for run in runs], axis=0) for name in runs[0].arrays})

    def result(self) -> dict[str, Any]:
        """As the JSON has it, less the differences."""
        status = "ok" if not self.failures else "partly failed" if self.runs else "failed"
        result: dict[str, Any] = {"status": status, "reference": self.is_reference}
        if self.swept:
            result["swept"] = self.swept
        if self.failures:
            result["failures"] = {str(seed): reason for seed, reason in self.failures.items()}
        if not self.runs:
            return result
        by_seed = {str(seed): run.scores.metrics() for seed, run in self.runs.items()}
        result |= _over_seeds(list(by_seed.values()))
        if summaries := self.summaries:
            seconds = round(float(np.mean([summary.seconds for summary in summaries])), 1)
            result |= {"parameters": summaries[0].parameters, "seconds": seconds, "seeds": by_seed}
        return result

    def minus(self, poem: "Row") -> dict[str, Any]:
        """The paired differences over tasks and, where several seeds pair up, over seeds."""
        differences = {"difference_from_poem": self.averaged().minus(poem.averaged())}
        by_seed = [
            self.runs[0 if self.is_reference else seed].scores.minus(run.scores)
            for seed, run in poem.runs.items()
            if self.is_reference or seed in self.runs
        ]
        if len(by_seed) > 1:
            differences["difference_from_poem_over_seeds"] = _over_seeds(by_seed)
        return differences


def gather_results(rows: Mapping[str, Row]) -> dict[str, dict[str, Any]]:
    """In a sweep, a rival is paired with POEM at its own settings, and all other rows with POEM's first."""
    poems = [name for name, row in rows.items() if row.is_poem and row.runs]
    results = {}
    for name, row in rows.items():
        results[name] = row.result()
        alike = [poem for poem in poems if poem != name and rows[poem].swept == row.swept]
        baseline = next(iter(alike + poems), name)
        if row.runs and baseline != name:
            results[name] |= {"baseline": baseline, **row.minus(rows[baseline])}
    return results


def _over_seeds(runs: list[dict[str, Metric]]) -> dict[str, Metric]:
    """The spread between runs where there are several; else the one run's spread over tasks."""
    if len(runs) == 1:
        return runs[0]
    return {name: estimate_mean(np.array([run[name]["mean"] for run in runs], float), "seeds") for name in runs[0]}
