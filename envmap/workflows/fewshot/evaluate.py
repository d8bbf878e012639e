"""`envmap fewshot eval`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from envmap import storage
from envmap.config import Split, check_count, override
from envmap.core.devices import cpu_threads, resolve_device
from envmap.errors import require
from envmap.images.config import TEST_EPISODES, FewShotConfig
from envmap.images.data.datasets import ImageSet, open_images
from envmap.images.evaluation import EvalEpisodes, predictor_of
from envmap.images.model.network import FewShotManifest, ImageNetwork
from envmap.images.rendering import episode_picture
from envmap.images.tasks.samplers import check_pool
from envmap.learners.registry import stored_learner
from envmap.progress import say
from envmap.reports.layout import write_png
from envmap.training.runs import finished_manifest
from envmap.training.weights import rebuilt
from envmap.workflows.fewshot.settings import Settings
from envmap.workflows.fewshot.train import KIND


def open_run(folder: Path, device: str, learner: str | None = None) -> ImageNetwork:
    """A run holds all its weights, a pretrained backbone's too, so this downloads nothing."""
    require(folder.is_dir(), f"There is no folder {folder}. Give one that `envmap fewshot train` made.")
    manifest = storage.read_record(finished_manifest(folder, KIND), KIND, FewShotManifest)
    learner_class = stored_learner(manifest.config.learner, learner, folder)
    return rebuilt(lambda: ImageNetwork(manifest, learner_class, resolve_device(device), fresh=False), folder)


def evaluate(
    model: Path,
    settings: Settings,
    episodes: int = TEST_EPISODES,
    split: Split = "test",
    seed: int = 0,
    picture: Path | None = None,
    learner: str | None = None,
    device: str = "auto",
) -> dict[str, Any]:
    check_count("episodes", episodes)
    check_count("seed", seed, least=0)
    if picture:
        require(picture.suffix.lower() == ".png", f"Cannot draw {picture}. End it in .png.")
        storage.check_writable(picture)
    network = open_run(model, device, learner)
    own = network.manifest.config
    same_source = settings.source in (None, own.data.source)
    config = settings.config(own if same_source else override(own, data=replace(own.data, splits=None)))
    images = open_images(config.data, config.episodes, [split])
    pool = images.pools[split]
    if same_source and split != "train" and (known := pool.classes.keys() & set(network.manifest.trained_on)):
        say(f"Leaving out {len(known)} {split} classes that this run was trained on.")
        pool = replace(pool, classes={name: rows for name, rows in pool.classes.items() if name not in known})
        check_pool(pool, config.episodes, f"the rest of the {split} split")
    if images.note:
        say(images.note)

    exam = EvalEpisodes(pool, config.episodes, split, episodes, seed)
    result = {"model": str(model), "learner": config.learner, **exam_facts(config, exam, images)}
    with cpu_threads(config.threads):
        result |= exam.score(predictor_of(network.learner), network.task_maker(images), str(model)).metrics()
        if picture:
            draw_first_episode(network, exam, images, picture, config)
            result["picture"] = str(picture)
    return result


def exam_facts(config: FewShotConfig, exam: EvalEpisodes, images: ImageSet) -> dict[str, Any]:
    episodes = config.episodes
    facts: dict[str, Any] = {"source": config.data.source, "task": episodes.task, "size": episodes.side}
    facts |= {"crops": episodes.crops} if episodes.partial else {"ways": episodes.ways, "shots": episodes.shots}
    facts |= {"split": exam.split, "seed": exam.seed, "episodes": exam.episodes, "classes": len(exam.pool.classes)}
    return facts | ({"note": images.note} if images.note else {})


def draw_first_episode(
    network: ImageNetwork, exam: EvalEpisodes, images: ImageSet, path: Path, config: FewShotConfig
) -> None:
    episode, task = next(exam.tasks(network.task_maker(images)))
    heading = f"{config.data.source}, {config.episodes.task} task   |   {network.manifest.config.learner}"
    write_png(path, episode_picture(network, episode, task, images.pixels, heading))
