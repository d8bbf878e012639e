"""Carrying out a comparison's runs, on either track."""

import re
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from envmap import storage
from envmap.core.devices import cpu_threads
from envmap.progress import say
from envmap.reports.scores import Scores
from envmap.training.ranks import Ranks
from envmap.training.runs import SCORES, SUMMARY, Summary, is_finished
from envmap.workflows.common.parallel import run_jobs
from envmap.workflows.common.rows import Row, Run

Work = Mapping[tuple[str, int], Callable[[], Run | str]]
"""By name and seed, a job that gives the run, or why it failed."""


def run_folder(out: Path, learner: str, seed: int) -> Path:
    return out / "learners" / re.sub(r"[^\w.-]", "-", learner) / f"seed-{seed}"


def gather(
    work: Work, learners: Sequence[str], references: Sequence[str], jobs: int | None, ranks: Ranks
) -> dict[str, Row]:
    """The jobs are dealt out among the ranks in turn. Under `torchrun` a rank runs one at a time by default."""
    own = dict(list(work.items())[ranks.rank :: ranks.count])
    outcomes = ChainMap(*ranks.gather(run_jobs(own, jobs or (1 if ranks.count > 1 else None))))
    rows = {name: Row(is_reference=name in references) for name in (*learners, *references)}
    for name, seed in work:
        outcome = outcomes[name, seed]
        if isinstance(outcome, str):
            rows[name].failures[seed] = outcome
        else:
            rows[name].runs[seed] = outcome
    return rows


def attempt(
    label: str, folder: Path, kind: str, force: bool, train: Callable[[], None], score: Callable[[], Scores]
) -> Run | str:
    try:
        if is_finished(folder, kind) and not force:
            say(f"{label}: already trained")
        else:
            train()
            say(f"{label}: trained")
        return Run(score(), storage.read_record(folder / SUMMARY, "summary", Summary), folder)
    except Exception as error:  # a user's learner can fail in any way, and the other runs must go on
        reason = f"{type(error).__name__}: {error}".partition("\n")[0]
        say(f"{label} failed. {reason}")
        return reason


def kept_scores(folder: Path, exam: str, kind: type[Scores], score: Callable[[], Scores]) -> Scores:
    """Kept beside the weights, under `exam`, a digest of what was asked."""
    if (folder / SCORES).exists():
        arrays, header = storage.read_tensors(folder / SCORES, "scores")
        if header.get("exam") == exam:
            return kind(arrays)
    with cpu_threads(1):
        scores = score()
    storage.write_tensors(folder / SCORES, "scores", scores.arrays, exam=exam)
    return scores
