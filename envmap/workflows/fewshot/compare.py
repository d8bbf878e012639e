"""`envmap fewshot compare`."""

from collections.abc import Mapping
from itertools import chain
from pathlib import Path
from typing import Any

import torch

from envmap import storage
from envmap.arguments import checked
from envmap.config import COMPARED_SEEDS, Count, ScoredEpisodes
from envmap.core.devices import Device
from envmap.images.config import DEFAULT_LEARNERS, TEST_EPISODES, SourceName
from envmap.images.data.cache import digest
from envmap.images.evaluation import REFERENCES, EpisodeScores, EvalEpisodes, make_predictor, score_sources
from envmap.images.model.network import ImageNetwork
from envmap.images.tasks.views import TaskMaker
from envmap.learners.poem import Poem
from envmap.learners.registry import LearnerName, find_learner
from envmap.reports.plots import Plot
from envmap.reports.tables import as_text
from envmap.workflows.common.comparison import CompareConfig, Comparison, compared_learners, run_comparison
from envmap.workflows.common.report import Description, Table, curves, machine, precision_figure, write_figures
from envmap.workflows.common.rows import BASELINE, Row
from envmap.workflows.common.settings import Choices, Settings, read_config
from envmap.workflows.common.training import Result, RunOptions, TrainingJob
from envmap.workflows.fewshot.evaluate import draw_first_episode, episode_facts, open_run
from envmap.workflows.fewshot.train import FEWSHOT_SETTINGS, ImageTraining, chosen_images, plan_training

TABLE = Table({"accuracy": "accuracy"}, ("accuracy",), "episodes")


class ImageComparison(Comparison):
    """On the first `episodes` of each source's test classes."""

    schema = FEWSHOT_SETTINGS
    scores_type = EpisodeScores
    fixed = ("data.", "episodes.")
    reference_names = REFERENCES
    figures = ("learning.png", "precisions.png", "episode.png")
    makers: dict[SourceName, TaskMaker]  # of the references' tasks
    has_features: bool  # whether its views are frozen features

    def __init__(self, choices: Choices, episodes: int, device: torch.device) -> None:
        self.sources = chosen_images(choices)
        self.poem_plan = plan_training(choices.also({"learner": BASELINE}), self.sources).plan
        self.episodes = {
            name: EvalEpisodes(images.pools["test"], self.poem_plan.config.episodes, "test", episodes)
            for name, images in self.sources.items()
        }
        self.device = device

    def job(self, choices: Choices) -> TrainingJob:
        return plan_training(choices, self.sources)

    def draw_tasks(self) -> None:
        # This finds a bad backbone now, and makes its frozen features once for all runs.
        untrained = ImageNetwork(self.poem_plan, Poem, self.device, fresh=True)
        self.makers = untrained.task_makers(self.sources)
        self.has_features = untrained.extractor is not None

    def references(self) -> list[str]:
        return list(REFERENCES) if self.has_features else ["chance"]

    def digest(self) -> str:
        facts = [
            (self.sources[n].state, list(source.pool.classes), source.config, source.episodes)
            for n, source in self.episodes.items()
        ]
        return digest(*chain.from_iterable(facts))

    def score_run(self, job: ImageTraining, folder: Path, device: torch.device) -> EpisodeScores:
        network = open_run(folder, device, job.learner)
        return score_sources(
            self.episodes, make_predictor(network.learner), network.task_makers(self.sources), job.label
        )

    def score_reference(self, name: str) -> EpisodeScores:
        return score_sources(self.episodes, REFERENCES[name], self.makers)

    def describe(self, rows: Mapping[str, Row], seeds: list[int], figures: Path) -> Description:
        config = next(iter(rows.values())).job.plan.config
        facts = episode_facts(config, self.episodes, self.sources) | {
            "encoder": config.network.encoder,
            "backbone": config.network.backbone,
            "frozen": config.network.frozen,
            "preset": config.network.preset,
            "steps": config.schedule.steps,
            "seeds": seeds,
        }
        subject = f"{config.data.source}, {config.episodes.task}"
        return Description(TABLE, facts, subject, *_words(facts), self._draw(rows, figures))

    def _draw(self, rows: Mapping[str, Row], folder: Path) -> dict[str, str]:
        learning = Plot("training steps", "accuracy (%)", curves(rows, "accuracy", 100), log_x=True)
        figures = {"learning.png": ("Learning curves, on validation episodes.", [learning])} | precision_figure(rows)
        captions = write_figures(folder, rows, figures)
        for name, row in sorted(rows.items(), key=lambda item: not item[1].is_poem):
            if row.folder:
                network = open_run(row.folder, "cpu", row.job.learner)
                draw_first_episode(network, self.episodes, self.sources, folder / "episode.png", self.poem_plan.config)
                return captions | {"episode.png": f"The first test episode, as {as_text(name)} answered it."}
        return captions


@checked
def compare(
    data: storage.PathLike | None = None,
    out: storage.PathLike | None = None,
    *,
    learners: LearnerName | list[LearnerName] | None = None,
    seeds: Count = COMPARED_SEEDS,
    episodes: ScoredEpisodes = TEST_EPISODES,
    sweep: Settings | None = None,
    jobs: Count | None = 1,
    config: storage.PathLike | None = None,
    settings: Settings | None = None,
    device: Device = "auto",
    resume: bool = False,
    force: bool = False,
    **options: Any,
) -> Result:
    """Train learners by seeds on the same episodes and write a report, as `envmap fewshot compare` does.

    `options` are that command's others, such as `source`, `task` and `steps`.
    """
    run = RunOptions.from_arguments(out, device, resume, force)
    choices = Choices.gather(
        FEWSHOT_SETTINGS, [read_config(config, FEWSHOT_SETTINGS)], options | {"data": data}, settings
    )
    trained = [each for each in compared_learners(learners, choices, DEFAULT_LEARNERS) if each not in REFERENCES]
    runs = CompareConfig(trained, seeds, sweep or {}, jobs)
    for learner in trained:  # before the images, which may take long to decode
        find_learner(learner)
    return run_comparison(ImageComparison(choices, episodes, run.device), choices, runs, run)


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
