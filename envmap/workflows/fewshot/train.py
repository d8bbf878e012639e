"""`envmap fewshot train`: the image track's settings, its episodes and validation."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, get_args

import torch

from envmap import storage
from envmap.arguments import checked
from envmap.config import Split
from envmap.core.devices import Device
from envmap.core.seeding import rng_for
from envmap.errors import require
from envmap.images.config import (
    DEFAULT_TASK,
    SMALL_BACKBONE,
    DataConfig,
    EpisodeConfig,
    FewShotConfig,
    ImageNetworkConfig,
    PracticeConfig,
    SourceName,
    usual_schedule,
)
from envmap.images.data.datasets import Sources, open_sources
from envmap.images.evaluation import EvalEpisodes, make_predictor, score_sources
from envmap.images.model.backbones import BackboneChoice
from envmap.images.model.network import FewShotManifest, ImageNetwork
from envmap.images.tasks.samplers import practice_episode, sample_episode
from envmap.images.tasks.views import TaskMaker
from envmap.images.transforms.geometry import distort
from envmap.learners.base import Learner
from envmap.learners.poem import precision_spread
from envmap.learners.registry import LearnerName, find_learner, get_name
from envmap.training.code import code_digest, digests
from envmap.training.loop import Objective
from envmap.workflows.common.settings import Choices, Schema, Settings, read_config
from envmap.workflows.common.training import Result, RunOptions, Training, TrainingJob, train_and_report

FEWSHOT_SETTINGS = Schema(
    "fewshot",
    FewShotConfig,
    FewShotManifest,
    {"learner": LearnerName, "weights": str | None},
    lambda plan: {"weights": plan.weights},
    aliases={"size": "episodes.side", "input_size": "network.input_side"},
    remarks={"weights": "the file that the backbone starts from, which `--backbone FILE` sets"},
)


@dataclass(frozen=True)
class ImageTraining(TrainingJob):
    """Its `sources` lie on disk, so it stays light."""

    run_type: ClassVar[str] = "fewshot"
    plan: FewShotManifest
    learner: type[Learner]
    sources: Sources

    def settings(self) -> dict[str, Any]:
        return FEWSHOT_SETTINGS.export_settings(self.plan)

    def prepare(self, device: torch.device, rank: int) -> Training:
        config = self.plan.config
        network = ImageNetwork(self.plan, self.learner, device, fresh=True)
        makers = network.task_makers(self.sources)
        each = -(-config.validation_episodes // len(makers))
        episodes = {
            name: EvalEpisodes(images.pools["valid"], config.episodes, "valid", each)
            for name, images in self.sources.items()
        }
        score = partial(score_sources, episodes, make_predictor(network.learner), makers)

        def validate() -> dict[str, float]:
            first_views = [next(source.tasks(makers[name]))[1].support.views for name, source in episodes.items()]
            accuracy = float(score().arrays["accuracy"].mean())
            return {"accuracy": accuracy} | precision_spread(network.learner, first_views)

        objective = _objective(network, self.sources, makers, rank)
        return Training(network, objective, config.schedule, validate, lambda: score().metrics())


def chosen_config(choices: Choices) -> FewShotConfig:
    """Less its learner. The defaults for the size and the schedule follow from the other settings."""
    source = choices.get("data.source")
    folder = choices.get("data.data")
    require(source and folder, "Say which images to use. Give --source and --data.")
    task = choices.get("episodes.task", DEFAULT_TASK)
    network = ImageNetworkConfig.for_preset(choices.get("network.preset"))
    defaults = FewShotConfig(
        DataConfig(source, folder), EpisodeConfig(task, EpisodeConfig.usual_side(task, source)), network
    )
    backbone = BackboneChoice.parse(choices.get("network.backbone", network.backbone))
    resolved = choices.also({"learner": defaults.learner, "network.backbone": backbone.name})
    config = resolved.applied_to(defaults)
    schedule = usual_schedule(config.episodes, config.network)
    return resolved.applied_to(replace(config, schedule=schedule, practice=PracticeConfig.for_backbone(backbone.name)))


def chosen_images(choices: Choices) -> Sources:
    """With all three splits checked."""
    config = chosen_config(choices)
    return open_sources(config.data, config.episodes, get_args(Split))[0]


def plan_training(choices: Choices, sources: Sources) -> ImageTraining:
    """The run that these settings describe."""
    learner = choices.learner(FewShotConfig.learner)
    learner_class = find_learner(learner)
    config = replace(chosen_config(choices.suited_to(learner_class)), learner=get_name(learner))
    config = replace(config, data=replace(config.data, source=",".join(sources)))
    weights = BackboneChoice.parse(choices.get("network.backbone", SMALL_BACKBONE)).file
    if weights is None and "network.backbone" not in choices.typed:
        weights = choices.get("weights")
    code = digests(learner=code_digest(learner_class))
    trained_on = [
        f"{name}:{each}" if len(sources) > 1 else each
        for name, images in sources.items()
        for each in images.pools["train"].classes
    ]
    plan = FewShotManifest(config, trained_on, str(weights) if weights else None, code)
    return ImageTraining(plan, learner_class, sources)


def _objective(network: ImageNetwork, sources: Sources, makers: dict[SourceName, TaskMaker], rank: int) -> Objective:
    config = network.manifest.config

    def objective(step: int) -> dict[str, torch.Tensor]:
        rng = rng_for(config.seed, "task", step, rank)
        source = list(sources)[rng_for(config.seed, "source", step, rank).integers(len(sources))]
        pool = sources[source].pools["train"]
        practises = config.practice.practice_ways and not config.episodes.partial
        episode = (
            practice_episode(pool, config.practice, rng) if practises else sample_episode(pool, config.episodes, rng)
        )
        task = makers[source](episode, rng)
        if not (config.episodes.partial or config.network.pretrained):
            task = distort(task, source == "omniglot", config.practice, rng)
        return {"recognition": network.learner.loss(network.learner.infer(task.support), task)}

    return objective


@checked
def train(
    data: storage.PathLike | None = None,
    out: storage.PathLike | None = None,
    *,
    config: storage.PathLike | None = None,
    settings: Settings | None = None,
    device: Device = "auto",
    resume: bool = False,
    force: bool = False,
    **options: Any,
) -> Result:
    """Train a learner and score it on validation classes, as `envmap fewshot train` does.

    `options` are that command's others, such as `source`, `task`, `learner` and `steps`.
    """
    run = RunOptions.from_arguments(out, device, resume, force, "fewshot")
    files = [FEWSHOT_SETTINGS.earlier(run), read_config(config, FEWSHOT_SETTINGS)]
    choices = Choices.gather(FEWSHOT_SETTINGS, files, options | {"data": data}, settings)
    find_learner(choices.learner(FewShotConfig.learner))  # before the images, which may take long to decode
    job = plan_training(choices, chosen_images(choices))
    return train_and_report(job, run, {"source": job.plan.config.data.source, "task": job.plan.config.episodes.task})
