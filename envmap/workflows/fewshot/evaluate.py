"""`envmap fewshot eval`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from envmap import storage
from envmap.arguments import checked
from envmap.config import MOST_SCORED_EPISODES, Split, check_count
from envmap.core.devices import Device, cpu_threads, resolve_device
from envmap.errors import require
from envmap.images.config import TEST_EPISODES, Crops, FewShotConfig, SourceName
from envmap.images.data.datasets import ImageSet, open_images
from envmap.images.data.pools import check_pool
from envmap.images.evaluation import EvalEpisodes, predictor_of
from envmap.images.model.network import FewShotManifest, ImageNetwork
from envmap.images.rendering import episode_picture
from envmap.learners.registry import LearnerName, stored_learner
from envmap.progress import say
from envmap.reports.layout import write_png
from envmap.training.runs import finished_manifest
from envmap.training.weights import rebuilt
from envmap.workflows.common.results import Result, versions
from envmap.workflows.common.settings import Choices
from envmap.workflows.fewshot.training import FEWSHOT_SETTINGS


def open_run(folder: Path, device: Device, learner: LearnerName | None = None) -> ImageNetwork:
    """A run holds all its weights, a pretrained backbone's too, so this downloads nothing."""
    require(folder.is_dir(), f"There is no folder {folder}. Give one that `envmap fewshot train` made.")
    manifest = storage.read_record(finished_manifest(folder, "fewshot"), "fewshot", FewShotManifest)
    learner_class = stored_learner(manifest.config.learner, learner, folder)
    return rebuilt(lambda: ImageNetwork(manifest, learner_class, resolve_device(device), fresh=False), folder)


@checked
def evaluate(
    model: storage.PathLike,
    data: storage.PathLike | None = None,
    *,
    source: SourceName | None = None,
    splits: storage.PathLike | None = None,
    crops: Crops | None = None,
    ways: int | None = None,
    shots: int | None = None,
    episodes: int = TEST_EPISODES,
    split: Split = "test",
    seed: int = 0,
    picture: storage.PathLike | None = None,
    learner: LearnerName | None = None,
    device: Device = "auto",
) -> Result:
    """Score a run, as `envmap fewshot eval` does. The images and episodes default to its own."""
    check_count("episodes", episodes, most=MOST_SCORED_EPISODES)
    check_count("seed", seed, least=0)
    if picture:
        require(Path(picture).suffix.lower() == ".png", f"Cannot draw {picture}. End it in .png.")
        storage.check_writable(Path(picture))
    network = open_run(Path(model), device, learner)
    own = network.manifest.config
    same_source = source in (None, own.data.source)
    options = {"data": data, "source": source, "splits": splits, "crops": crops, "ways": ways, "shots": shots}
    config = Choices.of(FEWSHOT_SETTINGS, [] if same_source else [{"splits": None}], options).applied_to(own)
    images = open_images(config.data, config.episodes, [split])
    pool = images.pools[split]
    if same_source and split != "train" and (known := pool.classes.keys() & set(network.manifest.trained_on)):
        say(f"Leaving out {len(known)} {split} classes that this run was trained on.")
        pool = replace(pool, classes={name: rows for name, rows in pool.classes.items() if name not in known})
        check_pool(pool, config.episodes, f"the rest of the {split} split")

    scored = EvalEpisodes(pool, config.episodes, split, episodes, seed)
    result = {"model": str(model), "learner": config.learner, **episode_facts(config, scored, images)}
    with cpu_threads(config.threads):
        result |= scored.score(predictor_of(network.learner), network.task_maker(images), str(model)).metrics()
        if picture:
            draw_first_episode(network, scored, images, Path(picture), config)
            result["picture"] = str(picture)
    return result | {"settings": FEWSHOT_SETTINGS.settings_of(network.manifest), "versions": versions()}


def episode_facts(config: FewShotConfig, scored: EvalEpisodes, images: ImageSet) -> dict[str, Any]:
    """What a result states about the episodes that it was scored on."""
    episodes = config.episodes
    facts: dict[str, Any] = {"source": config.data.source, "task": episodes.task, "size": episodes.side}
    facts |= {"crops": episodes.crops} if episodes.partial else {"ways": episodes.ways, "shots": episodes.shots}
    facts |= {
        "split": scored.split,
        "seed": scored.seed,
        "episodes": scored.episodes,
        "classes": len(scored.pool.classes),
    }
    return facts | ({"note": images.note} if images.note else {})


def draw_first_episode(
    network: ImageNetwork, scored: EvalEpisodes, images: ImageSet, path: Path, config: FewShotConfig
) -> None:
    """As a PNG at `path`."""
    episode, task = next(scored.tasks(network.task_maker(images)))
    heading = f"{config.data.source}, {config.episodes.task} task   |   {network.manifest.config.learner}"
    write_png(path, episode_picture(network, episode, task, images.pixels, heading))
