"""Training a learner on either track, and what every job returns."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any, ClassVar

import torch
from torch import nn

import envmap
from envmap import storage
from envmap.config import Schedule
from envmap.core.devices import Device, cpu_threads, resolve_device
from envmap.errors import EnvmapError, Interrupted, require
from envmap.learners.base import Learner
from envmap.reports.metrics import Metric
from envmap.training.loop import Objective, fit, skip_fitting
from envmap.training.ranks import ALONE, Ranks, joined
from envmap.training.runs import SUMMARY, Summary, check_flags, check_output, claim, is_finished
from envmap.training.weights import check_weights

Result = dict[str, Any]
"""What a command prints under `--json`."""


def versions() -> dict[str, str]:
    """For results to hold."""
    return {"envmap": envmap.__version__, "torch": str(torch.__version__)}


def check_report(files: Sequence[Path], inputs: Iterable[storage.PathLike] = (), has_begun: bool = False) -> None:
    """Of a report's `files`, the first is its result. They are its own if it wrote that, or `has_begun` there."""
    with suppress(EnvmapError):
        result = storage.read_json(files[0])
        has_begun |= isinstance(result, dict) and "envmap" in str(result.get("versions", ""))
    storage.check_outputs(files, inputs, () if has_begun else files)


@dataclass(frozen=True)
class RunOptions:
    """Where and how a run is carried out. None of it is a setting: the result does not depend on it."""

    out: Path
    device: torch.device
    resume: bool = False
    force: bool = False

    @staticmethod
    def from_arguments(out: Any, device: Device, resume: bool, force: bool, run_type: str = "") -> "RunOptions":
        """Fails unless a run of this type, if one is given, may start or go on in `out`."""
        require(out, "This needs a folder to write to. Pass out=...")
        check_flags(resume, force)
        run = RunOptions(Path(out), resolve_device(device), resume, force)
        if run_type:
            check_output(run.out, run_type, resume, force)
        return run


@dataclass(frozen=True)
class Training:
    """What the loop needs of a track."""

    network: nn.Module
    objective: Objective
    schedule: Schedule
    validate: Callable[[], dict[str, float]]  # a point of the learning curve
    final_metrics: Callable[[], dict[str, Metric]]


class TrainingJob(ABC):
    """One planned run. It is light, since `compare` sends it to another process."""

    run_type: ClassVar[str]
    plan: Any  # the manifest
    learner: type[Learner]

    @abstractmethod
    def prepare(self, device: torch.device, rank: int) -> Training:
        """Build the network and its data. Bad input must be found here, before the run's folder is touched."""

    @abstractmethod
    def settings(self) -> dict[str, Any]:
        """As a config file would give them."""

    def sequel(self, folder: Path) -> "tuple[TrainingJob, Path] | None":
        """A further run that builds on this one once it has finished in `folder`, and where that goes."""
        return None

    @property
    def config(self) -> Any:
        """The record that has the learner's name, the seed and the threads."""
        return self.plan.config

    @property
    def label(self) -> str:
        return f"{self.config.learner}, seed {self.config.seed}"


def train_run(job: TrainingJob, run: RunOptions, ranks: Ranks = ALONE) -> Summary:
    """The summary of the run in `run.out`, which is trained unless it has finished."""
    with cpu_threads(job.config.threads):
        prepare = cache(partial(job.prepare, run.device, ranks.rank))
        if run.force or not is_finished(run.out, job.run_type):
            prepare()
        with claim(run.out, job.run_type, job.plan, run.resume, run.force, ranks) as folder:
            if not folder:
                ranks.from_writer(partial(check_weights, run.out))
            else:
                summary = _fit(job, prepare(), folder, ranks)
                ranks.from_writer(lambda: storage.write_record(folder / SUMMARY, "summary", summary))
    return ranks.from_writer(lambda: storage.read_record(run.out / SUMMARY, "summary", Summary))


def train_sequel(job: TrainingJob, run: RunOptions) -> Result:
    """Train the finished job's sequel, if it has one. Returns its steps, seconds and scores, under its type."""
    if not (found := job.sequel(run.out)):
        return {}
    sequel, folder = found
    try:
        summary = train_run(sequel, RunOptions(folder, run.device, resume=True))
    except Interrupted as stop:
        raise Interrupted(str(stop).replace(str(folder), str(run.out))) from stop
    return {sequel.run_type: {"steps": summary.steps, "seconds": summary.seconds, **summary.metrics}}


def train_and_report(job: TrainingJob, run: RunOptions, facts: Result) -> Result:
    """What `train` gives on either track, with the track's own `facts`. Under `torchrun` all ranks share the run."""
    with joined(run.device) as ranks:
        summary = train_run(job, run, ranks)
    sequel = train_sequel(job, run) if ranks.writes else {}  # the others may not have the run's folder
    return {
        "out": str(run.out),
        "split": "valid",
        **facts,
        "learner": job.config.learner,
        "steps": summary.steps,
        "seconds": summary.seconds,
        "parameters": summary.parameters,
        **summary.metrics,
        **sequel,
        "settings": job.settings(),
        "versions": versions(),
    }


def _fit(job: TrainingJob, training: Training, folder: Path, ranks: Ranks) -> Summary:
    network = training.network
    if job.learner.meta_trained:
        seed = job.config.seed
        position = fit(
            network, training.objective, training.validate, training.schedule, seed, folder, job.label, ranks
        )
    else:
        position = skip_fitting(network, folder, ranks)
    network.eval()
    return Summary.from_run(network, position, training.final_metrics())
