"""`envmap fewshot compare`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from envmap import storage
from envmap.config import COMPARED_SEEDS, check_count
from envmap.core.devices import cpu_threads, resolve_device
from envmap.errors import require
from envmap.images.config import TEST_EPISODES, FewShotConfig
from envmap.images.data.cache import digest
from envmap.images.data.datasets import ImageSet, open_images
from envmap.images.evaluation import REFERENCES, EpisodeScores, EvalEpisodes, predictor_of
from envmap.images.model.network import FewShotManifest, ImageNetwork
from envmap.learners.poem import Poem
from envmap.learners.registry import find_learner
from envmap.progress import say
from envmap.reports.plots import Plot
from envmap.training.ranks import joined
from envmap.training.runs import check_plan, locked
from envmap.workflows.common.comparing import attempt, gather, kept_scores, run_folder
from envmap.workflows.common.figures import curves, precision_figure, write_figures
from envmap.workflows.common.report import Report, machine
from envmap.workflows.common.rows import BASELINE, Row, Run
from envmap.workflows.fewshot.evaluate import draw_first_episode, exam_facts, open_run
from envmap.workflows.fewshot.settings import Settings
from envmap.workflows.fewshot.train import KIND, run_training

REPORT = Report({"accuracy": "accuracy"}, ("accuracy",), "episodes")


def compare(
    settings: Settings,
    out: Path,
    learners: Sequence[str],
    seeds: int = COMPARED_SEEDS,
    seed: int = 0,
    episodes: int = TEST_EPISODES,
    jobs: int | None = None,
    device: str = "auto",
    force: bool = False,
) -> dict[str, Any]:
    """Runs that `out` already holds are kept or continued, so a comparison can grow by learners and seeds."""
    for name, count in (("seeds", seeds), ("episodes", episodes), ("jobs", 1 if jobs is None else jobs)):
        check_count(name, count)
    learners = [name for name in learners if name not in REFERENCES]
    require(learners, "--learners is empty. Name some, such as poem,protonet.")
    for name in learners:
        find_learner(name)
    storage.check_writable(out / "report.md")
    config = replace(settings.config(), seed=seed)
    images = open_images(config.data, config.episodes, ("train", "valid", "test"))
    if images.note:
        say(images.note)
    exam = EvalEpisodes(images.pools["test"], config.episodes, "test", episodes)

    work: dict[tuple[str, int], Callable[[], Run | str]] = {}
    for name in learners:
        for run_seed in range(seed, seed + seeds):
            plan = settings.plan(replace(config, learner=name, seed=run_seed), images)
            if not force:
                check_plan(run_folder(out, name, run_seed), KIND, plan)
            work[name, run_seed] = partial(_run, plan, run_folder(out, name, run_seed), images, exam, device, force)
    # This finds a bad backbone now, and makes its frozen features once for all runs.
    untrained = ImageNetwork(settings.plan(config, images), Poem, resolve_device(device), fresh=True)
    maker = untrained.task_maker(images)
    references = list(REFERENCES) if untrained.extractor else ["chance"]

    with joined(resolve_device(device)) as ranks, locked(out, ranks):
        rows = gather(work, learners, [], jobs, ranks)
        if not ranks.writes:
            return {}
        with cpu_threads(1):
            rows |= {n: Row({0: Run(exam.score(REFERENCES[n], maker))}, is_reference=True) for n in references}
            captions = _figures(out / "figures", rows, exam, images, config)
        facts = exam_facts(config, exam, images) | {
            "encoder": config.network.encoder,
            "backbone": config.network.backbone,
            "frozen": config.network.frozen,
            "preset": config.network.preset,
            "steps": config.schedule.steps,
            "seeds": list(range(seed, seed + seeds)),
        }
        return REPORT.write(out, rows, facts, f"{config.data.source}, {config.episodes.task}", *_words(facts), captions)


def _run(
    plan: FewShotManifest, folder: Path, images: ImageSet, exam: EvalEpisodes, device: str, force: bool
) -> Run | str:
    learner = plan.config.learner

    def train() -> None:
        run_training(plan, find_learner(learner), images, folder, device, resume=not force, force=force)

    def score() -> EpisodeScores:
        network = open_run(folder, device, learner)
        return exam.score(predictor_of(network.learner), network.task_maker(images), learner)

    asked = digest(images.state, list(exam.pool.classes), exam.config, exam.episodes)
    scores = partial(kept_scores, folder, asked, EpisodeScores, score)
    return attempt(f"{learner}, seed {plan.config.seed}", folder, KIND, force, train, scores)


def _figures(
    folder: Path, rows: Mapping[str, Row], exam: EvalEpisodes, images: ImageSet, config: FewShotConfig
) -> dict[str, str]:
    learning = Plot("training steps", "accuracy (%)", curves(rows, "accuracy", 100), log_x=True)
    figures = {"learning.png": ("Learning curves, on validation episodes.", [learning])} | precision_figure(rows)
    captions = write_figures(folder, rows, figures)
    for name in sorted(rows, key=lambda name: name != BASELINE):
        if trained := next((run.folder for run in rows[name].runs.values()), None):
            draw_first_episode(open_run(trained, "cpu", name), exam, images, folder / "episode.png", config)
            return captions | {"episode.png": f"The first test episode, as {name} answered it."}
    return captions


def _words(facts: Mapping[str, Any]) -> tuple[str, str]:
    """The method, and the table's legend."""
    backbone = f"the {'frozen ' * facts['frozen']}`{facts['backbone']}` backbone"
    crops = f", with {facts['crops']} crops and the `{facts['encoder']}` encoder" if "crops" in facts else ""
    over = "seeds for trained learners, and over episodes for references" if len(facts["seeds"]) > 1 else "episodes"
    return (
        f"Every learner had {backbone}, {facts['steps']} steps and, for each of the seeds {facts['seeds']}, the same "
        f"training episodes. All met the same {facts['episodes']} test episodes from {facts['classes']} classes at "
        f"{facts['size']} px{crops}. {facts.get('note', '')}".strip(),
        f"Intervals are 95% (Student's t), over {over}. Parameters are those that train. Seconds are one run's "
        f"training, with validation, on {machine()}.",
    )
