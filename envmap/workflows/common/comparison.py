"""Comparing learners by seeds on the same tasks, on either track."""

import math
import re
import time
from abc import ABC, abstractmethod
from collections import ChainMap
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, ClassVar

import torch

from envmap import storage
from envmap.arguments import to_list
from envmap.config import MOST_COMPARED_RUNS, check_count
from envmap.core.devices import cpu_threads
from envmap.errors import EnvmapError, did_you_mean, require
from envmap.imports import is_importable
from envmap.learners.registry import PREFIX, LearnerName, find_learner, get_name, list_options
from envmap.progress import say
from envmap.reports.metrics import Scores
from envmap.training.ranks import Ranks, joined
from envmap.training.runs import SCORES, check_plan, is_finished, locked
from envmap.workflows.common.parallel import run_jobs, workers_for
from envmap.workflows.common.report import REPORT_FILES, Description, write_report
from envmap.workflows.common.rows import Row, Run
from envmap.workflows.common.settings import Choices, Schema
from envmap.workflows.common.training import Result, RunOptions, TrainingJob, check_report, train_run

Work = dict[tuple[str, int], Callable[[], Run | str]]
"""By row and seed, a job that gives the run, or why it failed."""


@dataclass(frozen=True)
class CompareConfig:
    """Which runs a comparison has, and how many go at once."""

    learners: Sequence[LearnerName]  # references may be among them
    seeds: int
    sweep: Mapping[str, Any]  # by setting, the values that it takes in turn
    jobs: int | None  # None for the device's default

    def __post_init__(self) -> None:
        runs = len(self.learners) * self.seeds * math.prod(len(to_list(values)) for values in self.sweep.values())
        check_count("learners times seeds times swept values", runs, least=0, most=MOST_COMPARED_RUNS)
        require(self.learners, "--learners is empty. Name some, such as poem,protonet.")


class Comparison(ABC):
    """What a track brings to a comparison. It is sent to each worker."""

    schema: ClassVar[Schema]
    scores_type: ClassVar[type[Scores]]
    fixed: ClassVar[tuple[str, ...]]  # the starts of the keys that choose the test tasks, and so cannot be swept
    reference_names: ClassVar[Collection[str]]
    figures: ClassVar[tuple[str, ...]]  # the names of all that it may draw

    @abstractmethod
    def job(self, choices: Choices) -> TrainingJob:
        """The run that these settings describe."""

    @abstractmethod
    def draw_tasks(self) -> None:
        """The slow part of setting up, which waits until every run is known to be possible."""

    @abstractmethod
    def references(self) -> list[str]:
        """Those that can score these tasks."""

    @abstractmethod
    def digest(self) -> str:
        """Equal for equal test tasks."""

    @abstractmethod
    def score_run(self, job: Any, folder: Path, device: torch.device) -> Scores:
        """Of the run that `job` left in `folder`, on the test tasks."""

    @abstractmethod
    def score_reference(self, name: str) -> Scores:
        """On the test tasks."""

    @abstractmethod
    def describe(self, rows: Mapping[str, Row], seeds: list[int], figures: Path) -> Description:
        """Draw the `figures`, and say the rest of what the report needs."""

    def objects(self) -> list[str]:
        """The names of the user's envs and agents that exist only in this process."""
        return []

    def inputs(self) -> list[storage.PathLike]:
        """The user's files that it reads."""
        return []


def compared_learners(learners: object, choices: Choices, default: str) -> list[LearnerName]:
    """Those that were listed, else the one that the settings name, else the track's `default` ones."""
    if learners is None and "learner" in choices:
        return [choices.learner(default)]
    return to_list(default if learners is None else learners)


def run_comparison(comparison: Comparison, choices: Choices, config: CompareConfig, run: RunOptions) -> Result:
    """Runs that `run.out` already holds are kept or continued, so a comparison can grow by learners and seeds."""
    files = [run.out / name for name in (*REPORT_FILES, *(f"figures/{name}" for name in comparison.figures))]
    check_report(files, comparison.inputs(), has_begun=any(run.out.glob("learners/*/seed-*")))
    first_seed = choices.get("seed", 0)
    seeds = list(range(first_seed, first_seed + config.seeds))
    rows = _planned_rows(comparison, choices, config, seeds)
    planned = [(name, seed, job) for name, row in rows.items() for seed, job in row.jobs.items()]
    workers = _workers(comparison, rows, config.jobs or default_jobs(run.device))
    if not run.force:
        for name, seed, job in planned:
            check_plan(run_folder(run.out, name, seed), job.run_type, job.plan)
    with cpu_threads(1):
        comparison.draw_tasks()

    work: Work = {}
    # A recurrent learner is the slowest, and starting it last would leave the other cores idle.
    for name, seed, job in sorted(planned, key=lambda each: each[2].learner.order_free):
        row_run = replace(run, out=run_folder(run.out, name, seed), resume=not run.force)
        work[name, seed] = partial(_train_and_score, comparison, job, row_run, f"{name}, seed {seed}")
    for name in comparison.references():
        rows[name] = Row()
        work[name, 0] = partial(_score_reference, comparison, name)

    with joined(run.device) as ranks, locked(run.out, ranks):
        _fill(rows, work, workers, ranks)
        if not ranks.writes:
            return {}
        with cpu_threads(1):
            description = comparison.describe(rows, seeds, run.out / "figures")
        return write_report(run.out, rows, description)


def run_folder(out: Path, row: str, seed: int) -> Path:
    """Its name keeps only the characters of `row` that any file system takes."""
    return out / "learners" / re.sub(r"[^\w.-]", "-", row) / f"seed-{seed}"


def _planned_rows(comparison: Comparison, choices: Choices, config: CompareConfig, seeds: list[int]) -> dict[str, Row]:
    learners = [learner for learner in config.learners if learner not in comparison.reference_names]
    rows = {}
    points = _sweep_points(comparison, config.sweep)
    known = {name for learner in learners for name in list_options(find_learner(learner))}
    for name in choices.also(points[0]).learner_options:
        require(
            name in known, f"None of these learners has an option '{name}'.{did_you_mean(name, known)} Leave it out."
        )
    for learner, point in product(learners, points):
        accepted = list_options(find_learner(learner))
        swept = {
            key: value for key, value in point.items() if not key.startswith(PREFIX) or key[len(PREFIX) :] in accepted
        }
        chosen = choices.also(swept | {"learner": learner}).without_options_unknown_to(find_learner(learner))
        name = " ".join([get_name(learner), *(f"{key.rpartition('.')[2]}={value}" for key, value in swept.items())])
        jobs = {seed: comparison.job(chosen.also({"seed": seed})) for seed in seeds}
        rows[name] = Row(jobs, swept)
    return rows


def _sweep_points(comparison: Comparison, sweep: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Every combination of the values, by full key. Without a sweep, one point that changes nothing."""
    schema = comparison.schema
    values = {}
    for name, given in sweep.items():
        key = schema.key(name)
        require(
            key not in schema.inputs and not key.startswith(("seed", *comparison.fixed)),
            f"{key} cannot be swept: all rows share their seeds and test tasks, and --learners names the learners. "
            "Run one comparison for each value.",
        )
        values[key] = to_list([schema.parse({key: value})[key] for value in to_list(given)])
        require(values[key], f"The sweep of {name} has no values. Write it as {name}=A,B.")
    return [dict(zip(values, point, strict=True)) for point in product(*values.values())]


def _workers(comparison: Comparison, rows: Mapping[str, Row], jobs: int | None) -> int | None:
    local_learners = [name for name, row in rows.items() if not is_importable(row.job.learner)]
    return workers_for(jobs, [*comparison.objects(), *local_learners])


def _fill(rows: Mapping[str, Row], work: Work, workers: int | None, ranks: Ranks) -> None:
    """The jobs are dealt out among the ranks in turn. Under `torchrun` a rank runs one at a time by default."""
    share = dict(list(work.items())[ranks.rank :: ranks.count])
    trained = [key for key in share if not rows[key[0]].is_reference]
    started = time.monotonic()

    def estimate_time(done: Collection[tuple[str, int]]) -> None:
        count = sum(key in done for key in trained)
        if 0 < count < len(trained):
            minutes = (time.monotonic() - started) / 60 * (len(trained) - count) / count
            say(f"{count} of {len(trained)} runs done; about {math.ceil(minutes)} min left")

    outcomes = ChainMap(*ranks.gather(run_jobs(share, workers or (1 if ranks.count > 1 else None), estimate_time)))
    for name, seed in work:
        outcome = outcomes[name, seed]
        if isinstance(outcome, str):
            rows[name].failures[seed] = outcome
        else:
            rows[name].runs[seed] = outcome


def _score_reference(comparison: Comparison, name: str) -> Run:
    with cpu_threads(1):
        return Run(comparison.score_reference(name))


def _train_and_score(comparison: Comparison, job: TrainingJob, run: RunOptions, label: str) -> Run | str:
    try:
        was_trained = is_finished(run.out, job.run_type) and not run.force
        summary = train_run(job, run)
        say(f"{label}: {'already trained' if was_trained else 'trained'}")
        score = partial(comparison.score_run, job, run.out, run.device)
        return Run(kept_scores(run.out, comparison.digest(), comparison.scores_type, score), summary, run.out)
    except Exception as error:  # a user's learner can fail in any way, and the other runs must go on
        reason = f"{type(error).__name__}: {error}".partition("\n")[0]
        say(f"{label} failed. {reason}")
        return reason


def kept_scores(folder: Path, digest: str, scores_type: type[Scores], score: Callable[[], Scores]) -> Scores:
    """Kept beside the weights, under a `digest` of the test tasks. The file's key for that is `exam`."""
    with suppress(EnvmapError):  # missing or damaged, so they are made again
        arrays, header = storage.read_tensors(folder / SCORES, "scores")
        if header.get("exam") == digest:
            return scores_type(arrays)
    with cpu_threads(1):
        scores = score()
    storage.write_tensors(folder / SCORES, "scores", scores.arrays, exam=digest)
    return scores


def default_jobs(device: torch.device) -> int | None:
    """None, for one per core, unless each job would take its own share of a GPU's memory."""
    return None if device.type == "cpu" else 1
