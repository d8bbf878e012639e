"""Training and scoring every run of a comparison."""

import hashlib
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from envmap import storage
from envmap.agents.team import Team
from envmap.config import (
    COMPARED_SEEDS,
    COMPARED_STEPS,
    EncoderName,
    Form,
    Preset,
    SplitRule,
    TrainConfig,
    check_count,
    override,
)
from envmap.core.devices import cpu_threads, resolve_device
from envmap.errors import require
from envmap.grid.answers import WHOLE_WALK
from envmap.grid.contestants import Trained
from envmap.grid.network import MapperManifest
from envmap.grid.references.registry import REFERENCES, references_for
from envmap.grid.scoring import Scores, score
from envmap.grid.trials import Trial
from envmap.grid.worlds import World, register
from envmap.learners.registry import find_learner
from envmap.progress import say
from envmap.training.runs import SCORES, SUMMARY, check_plan, is_finished, locked
from envmap.workflows.comparison.report import write_report
from envmap.workflows.comparison.rows import Row, Run
from envmap.workflows.evaluate import set_exam
from envmap.workflows.fitting import Summary, plan_training, run_training
from envmap.workflows.loading import choose_world, open_network
from envmap.workflows.parallel import run_jobs

HORIZONS = (1, 2, 3, 5, 8, 12, 16, 20, 25, 30, 40, WHOLE_WALK)  # views, for the plot of accuracy against steps


def compare(
    env: str | None,
    out: Path,
    learners: Sequence[str],
    seeds: int = COMPARED_SEEDS,
    *,
    seed: int = 0,
    steps: int = COMPARED_STEPS,
    encoder: EncoderName | None = None,
    form: Form | None = None,
    preset: Preset | None = None,
    width: int | None = None,
    learning_rate: float | None = None,
    split: SplitRule | None = None,
    tasks: Path | None = None,
    episodes: int | None = None,
    paste: bool = False,
    support: str | None = None,
    query: str | None = None,
    allow_pickle: bool = False,
    env_args: Mapping[str, Any] | None = None,
    jobs: int | None = None,
    device: str = "auto",
    force: bool = False,
) -> dict[str, Any]:
    """Runs that `out` already holds are kept or continued, so a comparison can grow by learners and seeds."""
    check_count("seeds", seeds)
    check_count("jobs", 1 if jobs is None else jobs)
    require(learners, "--learners is empty. Name some, such as poem,protonet,gru.")
    resolve_device(device)
    storage.check_writable(out / "report.md")
    team = Team.named(choose_world(env, env_args), support, query, allow_pickle)
    references = list(dict.fromkeys(references_for(team.world) + [name for name in learners if name in REFERENCES]))
    require(references == references_for(team.world), f"bayes cannot score {team.world.env_id}. Leave it out.")
    learners = [name for name in learners if name not in REFERENCES]
    config = override(TrainConfig.for_preset(preset).changed(encoder, form, width, steps, learning_rate), split=split)
    config = config if form else config.suited_to([team.world.size])

    plans = {}
    for name in learners:
        find_learner(name)
        for run_seed in range(seed, seed + seeds):
            plans[name, run_seed] = plan_training(replace(config, learner=name, seed=run_seed), team)
            if not force:
                check_plan(_folder(out, name, run_seed), "mapper", plans[name, run_seed])
    with cpu_threads(1):
        exam = set_exam(team, tasks, episodes, 0, "test", config.split)

    # A recurrent learner is the slowest, and starting it last would leave the other cores idle.
    plans = dict(sorted(plans.items(), key=lambda item: find_learner(item[0][0]).order_free))
    work: dict[tuple[str, int], Callable[[], Run | str]] = {
        key: partial(_run, plan, _folder(out, *key), exam.trials, paste, device, force, allow_pickle)
        for key, plan in plans.items()
    }
    work |= {(name, 0): partial(_reference, name, team.world, exam.trials) for name in references}
    rows = {name: Row(is_reference=name in references) for name in (*learners, *references)}
    with locked(out):
        for (name, run_seed), outcome in run_jobs(work, jobs).items():
            if isinstance(outcome, str):
                rows[name].failures[run_seed] = outcome
            else:
                rows[name].runs[run_seed] = outcome
        settings: dict[str, Any] = {
            "encoder": config.network.encoder,
            "form": config.network.form,
            "preset": preset,
            "width": config.network.width,
            "steps": steps,
        }
        settings |= {"seeds": list(range(seed, seed + seeds)), "split_by": config.split, "paste": paste}
        return write_report(out, rows, exam.facts | settings, exam.trials, HORIZONS)


def _folder(out: Path, learner: str, seed: int) -> Path:
    return out / "learners" / re.sub(r"[^\w.-]", "-", learner) / f"seed-{seed}"


def _reference(name: str, world: World, trials: list[Trial]) -> Run:
    register(world.env_id)
    return Run(score(REFERENCES[name](world), trials, HORIZONS))


def _run(
    plan: MapperManifest, folder: Path, trials: list[Trial], paste: bool, device: str, force: bool, allow_pickle: bool
) -> Run | str:
    """The run's scores, or why it failed."""
    learner, label = plan.config.learner, f"{plan.config.learner}, seed {plan.config.seed}"
    try:
        if is_finished(folder, "mapper") and not force:
            say(f"{label}: already trained")
        else:
            register(plan.world.env_id)  # in this worker too; the plan is the user's own, not a file's
            team = Team.named(plan.world, plan.support, plan.query, allow_pickle)
            run_training(plan, find_learner(learner), team, folder, device, resume=not force, force=force)
            say(f"{label}: trained")
        summary = storage.read_record(folder / SUMMARY, "summary", Summary)
        return Run(_scores(folder, learner, trials, paste, device), summary, folder)
    except Exception as error:  # a user's learner can fail in any way, and the other runs must go on
        reason = f"{type(error).__name__}: {error}".partition("\n")[0]
        say(f"{label} failed. {reason}")
        return reason


def _scores(folder: Path, learner: str, trials: list[Trial], paste: bool, device: str) -> Scores:
    """Kept beside the weights, under a digest of what was asked."""
    digest = hashlib.sha256(repr((paste, HORIZONS)).encode())
    for trial in trials:
        digest.update(trial.poses.tobytes() + trial.labels.tobytes())
        for walk in trial.walks:
            digest.update(walk.layout.grid.tobytes() + walk.actions.tobytes())
    if (folder / SCORES).exists():
        arrays, header = storage.read_tensors(folder / SCORES, "scores")
        if header.get("exam") == digest.hexdigest():
            return Scores(arrays)
    with cpu_threads(1):
        scores = score(Trained(open_network(folder, device, learner)), trials, HORIZONS, paste, label=learner)
    storage.write_tensors(folder / SCORES, "scores", scores.arrays, exam=digest.hexdigest())
    return scores
