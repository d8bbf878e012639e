"""`envmap compare`."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from envmap import storage
from envmap.agents.registry import AgentPair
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
from envmap.grid.evaluation.learned import LearnedMethod
from envmap.grid.evaluation.methods import WHOLE_WALK
from envmap.grid.evaluation.references.registry import REFERENCES, references_for
from envmap.grid.evaluation.scoring import MapScores, score
from envmap.grid.mapping.loading import choose_world, open_network
from envmap.grid.model.network import MapperManifest
from envmap.grid.tasks.eval_tasks import EvalTask
from envmap.grid.world.worlds import World, register
from envmap.learners.registry import find_learner
from envmap.training.ranks import joined
from envmap.training.runs import check_plan, locked
from envmap.workflows.common.comparing import attempt, gather, kept_scores, run_folder
from envmap.workflows.common.rows import Run
from envmap.workflows.maps.compare_report import write_report
from envmap.workflows.maps.evaluate import set_exam
from envmap.workflows.maps.training_job import plan_training, run_training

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
    agents = AgentPair.named(choose_world(env, env_args), support, query, allow_pickle)
    references = list(dict.fromkeys(references_for(agents.world) + [name for name in learners if name in REFERENCES]))
    require(references == references_for(agents.world), f"bayes cannot score {agents.world.env_id}. Leave it out.")
    learners = [name for name in learners if name not in REFERENCES]
    config = override(TrainConfig.for_preset(preset).changed(encoder, form, width, steps, learning_rate), split=split)
    config = config if form else config.suited_to([agents.world.size])

    plans = {}
    for name in learners:
        find_learner(name)
        for run_seed in range(seed, seed + seeds):
            plans[name, run_seed] = plan_training(replace(config, learner=name, seed=run_seed), agents)
            if not force:
                check_plan(run_folder(out, name, run_seed), "mapper", plans[name, run_seed])
    with cpu_threads(1):
        exam = set_exam(agents, tasks, episodes, 0, "test", config.split)

    # A recurrent learner is the slowest, and starting it last would leave the other cores idle.
    plans = dict(sorted(plans.items(), key=lambda item: find_learner(item[0][0]).order_free))
    work: dict[tuple[str, int], Callable[[], Run | str]] = {
        key: partial(_run, plan, run_folder(out, *key), exam.trials, paste, device, force, allow_pickle)
        for key, plan in plans.items()
    }
    work |= {(name, 0): partial(_reference, name, agents.world, exam.trials) for name in references}
    with joined(resolve_device(device)) as ranks, locked(out, ranks):
        rows = gather(work, learners, references, jobs, ranks)
        if not ranks.writes:
            return {}
        settings: dict[str, Any] = {
            "encoder": config.network.encoder,
            "form": config.network.form,
            "preset": preset,
            "width": config.network.width,
            "steps": steps,
        }
        settings |= {"seeds": list(range(seed, seed + seeds)), "split_by": config.split, "paste": paste}
        return write_report(out, rows, exam.facts | settings, exam.trials[0].walks[0], HORIZONS)


def _reference(name: str, world: World, trials: list[EvalTask]) -> Run:
    register(world.env_id)
    return Run(score(REFERENCES[name](world), trials, HORIZONS))


def _run(
    plan: MapperManifest,
    folder: Path,
    trials: list[EvalTask],
    paste: bool,
    device: str,
    force: bool,
    allow_pickle: bool,
) -> Run | str:
    learner = plan.config.learner

    def train() -> None:
        register(plan.world.env_id)  # in this worker too; the plan is the user's own, not a file's
        agents = AgentPair.named(plan.world, plan.support, plan.query, allow_pickle)
        run_training(plan, find_learner(learner), agents, folder, device, resume=not force, force=force)

    def predict() -> MapScores:
        return score(LearnedMethod(open_network(folder, device, learner)), trials, HORIZONS, paste, label=learner)

    scores = partial(kept_scores, folder, _digest(trials, paste), MapScores, predict)
    return attempt(f"{learner}, seed {plan.config.seed}", folder, "mapper", force, train, scores)


def _digest(trials: list[EvalTask], paste: bool) -> str:
    digest = hashlib.sha256(repr((paste, HORIZONS)).encode())
    for task in trials:
        digest.update(task.poses.tobytes() + task.labels.tobytes())
        for walk in task.walks:
            digest.update(walk.layout.grid.tobytes() + walk.actions.tobytes())
    return digest.hexdigest()
