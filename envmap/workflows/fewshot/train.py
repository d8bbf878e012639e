"""`envmap fewshot train`."""

from pathlib import Path
from typing import Any

import torch

from envmap import storage
from envmap.config import override
from envmap.core.devices import cpu_threads, resolve_device
from envmap.core.seeding import stream
from envmap.images.datasets import ImageSet, open_images
from envmap.images.distortions import distorted
from envmap.images.network import FewShotManifest, ImageNetwork
from envmap.images.samplers import sample_episode
from envmap.images.scoring import Exam, answerer
from envmap.learners.base import Learner
from envmap.learners.poem import precision_spread
from envmap.learners.registry import find_learner, stored_learner
from envmap.progress import say
from envmap.training.loop import fit, skip_fitting
from envmap.training.runs import SUMMARY, Summary, check_output, claim, stored_plan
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
    summary = run_training(settings.plan(config, images, earlier), learner_class, images, out, device, resume, force)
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
) -> Summary:
    network = ImageNetwork(plan, learner, resolve_device(device), fresh=True)
    with cpu_threads(plan.config.threads), claim(folder, KIND, plan, resume, force) as work_left:
        if work_left:
            storage.write_record(folder / SUMMARY, "summary", _train(network, images, folder))
    return storage.read_record(folder / SUMMARY, "summary", Summary)


def _train(network: ImageNetwork, images: ImageSet, folder: Path) -> Summary:
    config, learner, maker = network.manifest.config, network.learner, network.task_maker(images)
    exam = Exam(images.pools["valid"], config.episodes, "valid", config.validation_episodes)

    def objective(step: int) -> dict[str, torch.Tensor]:
        rng = stream(config.seed, "task", step)
        task = maker(sample_episode(images.pools["train"], config.episodes, rng), rng)
        if not (config.episodes.partial or config.network.pretrained):
            task = distorted(task, config.data.source == "omniglot", rng)
        return {"recognition": learner.loss(learner.infer(task.support), task)}

    def validate() -> dict[str, float]:
        accuracy = exam.score(answerer(learner), maker).arrays["accuracy"].mean()
        return {"accuracy": float(accuracy)} | precision_spread(learner, [next(exam.tasks(maker))[1].support.views])

    if learner.meta_trained:
        label = f"{config.learner}, seed {config.seed}"
        position = fit(network, objective, validate, config.schedule, config.seed, folder, label)
    else:
        position = skip_fitting(network, folder)
    return Summary.of(network, position, exam.score(answerer(learner.eval()), maker).metrics())
