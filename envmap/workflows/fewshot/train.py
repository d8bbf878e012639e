"""`envmap fewshot train`."""

from functools import partial
from pathlib import Path
from typing import Any

import torch

from envmap.config import override
from envmap.core.devices import cpu_threads, resolve_device
from envmap.core.seeding import rng_for
from envmap.images.data.datasets import ImageSet, open_images
from envmap.images.evaluation import EvalEpisodes, predictor_of
from envmap.images.model.network import FewShotManifest, ImageNetwork
from envmap.images.tasks.samplers import sample_episode
from envmap.images.tasks.views import TaskMaker
from envmap.images.transforms.distortions import distorted
from envmap.learners.base import Learner
from envmap.learners.poem import precision_spread
from envmap.learners.registry import find_learner, stored_learner
from envmap.progress import say
from envmap.training.descent import Objective
from envmap.training.loop import fit, skip_fitting
from envmap.training.ranks import ALONE, Ranks, joined
from envmap.training.runs import Summary, check_output, is_finished, stored_plan, summarised
from envmap.workflows.fewshot.settings import Settings

KIND = "fewshot"


def train(
    settings: Settings,
    out: Path,
    learner: str | None = None,
    seed: int | None = None,
    threads: int | None = None,
    device: str = "auto",
    resume: bool = False,
    force: bool = False,
) -> dict[str, Any]:
    check_output(out, KIND, resume, force)
    resolve_device(device)
    earlier = stored_plan(out, KIND, FewShotManifest) if resume else None
    config = override(settings.config(earlier.config if earlier else None), learner=learner, seed=seed, threads=threads)
    learner_class = stored_learner(earlier.config.learner, learner, out) if earlier else find_learner(config.learner)
    images = open_images(config.data, config.episodes, ("train", "valid", "test"))
    if images.note:
        say(images.note)
    plan = settings.plan(config, images, earlier)
    with joined(resolve_device(device)) as ranks:
        summary = run_training(plan, learner_class, images, out, device, resume, force, ranks)
    return {
        "out": str(out),
        "source": config.data.source,
        "task": config.episodes.task,
        "learner": config.learner,
        "steps": summary.steps,
        "seconds": summary.seconds,
        "parameters": summary.parameters,
        "split": "valid",
        **summary.metrics,
    }


def run_training(
    plan: FewShotManifest,
    learner: type[Learner],
    images: ImageSet,
    folder: Path,
    device: str,
    resume: bool,
    force: bool,
    ranks: Ranks = ALONE,
) -> Summary:
    # Built before the folder is touched, so that a bad backbone leaves nothing behind.
    network = ImageNetwork(plan, learner, resolve_device(device), fresh=force or not is_finished(folder, KIND))
    with cpu_threads(plan.config.threads):
        return summarised(folder, KIND, plan, partial(_train, network, images, folder, ranks), resume, force, ranks)


def objective_of(network: ImageNetwork, images: ImageSet, maker: TaskMaker, rank: int = 0) -> Objective:
    config, learner = network.manifest.config, network.learner

    def objective(step: int) -> dict[str, torch.Tensor]:
        rng = rng_for(config.seed, "task", step, rank)
        task = maker(sample_episode(images.pools["train"], config.episodes, rng), rng)
        if not (config.episodes.partial or config.network.pretrained):
            task = distorted(task, config.data.source == "omniglot", rng)
        return {"recognition": learner.loss(learner.infer(task.support), task)}

    return objective


def _train(network: ImageNetwork, images: ImageSet, folder: Path, ranks: Ranks) -> Summary:
    config, learner, maker = network.manifest.config, network.learner, network.task_maker(images)
    exam = EvalEpisodes(images.pools["valid"], config.episodes, "valid", config.validation_episodes)

    def validate() -> dict[str, float]:
        accuracy = exam.score(predictor_of(learner), maker).arrays["accuracy"].mean()
        return {"accuracy": float(accuracy)} | precision_spread(learner, [next(exam.tasks(maker))[1].support.views])

    if learner.meta_trained:
        objective, label = objective_of(network, images, maker, ranks.rank), f"{config.learner}, seed {config.seed}"
        position = fit(network, objective, validate, config.schedule, config.seed, folder, label, ranks)
    else:
        position = skip_fitting(network, folder, ranks)
    return Summary.of(network, position, exam.score(predictor_of(learner.eval()), maker).metrics())
