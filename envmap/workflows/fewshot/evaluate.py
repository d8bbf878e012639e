"""`envmap fewshot eval`."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from envmap import storage
from envmap.arguments import checked, to_list
from envmap.config import ScoredEpisodes, Seed, Split
from envmap.core.devices import Device, cpu_threads, resolve_device
from envmap.errors import require
from envmap.images.config import ALL_SOURCES, TEST_EPISODES, Crops, FewShotConfig, SourceName, source_names
from envmap.images.data.datasets import ImageSet, Sources, open_sources
from envmap.images.data.pictures import Pool, check_pool
from envmap.images.evaluation import EpisodeScores, EvalEpisodes, make_predictor
from envmap.images.model.network import FewShotManifest, ImageNetwork
from envmap.images.rendering import episode_picture
from envmap.learners.registry import LearnerName, stored_learner
from envmap.progress import say
from envmap.reports.layout import is_drawn, write_png
from envmap.reports.metrics import estimate_mean
from envmap.training.runs import finished_manifest
from envmap.training.weights import rebuild
from envmap.workflows.common.settings import Choices
from envmap.workflows.common.training import Result, versions
from envmap.workflows.fewshot.train import FEWSHOT_SETTINGS


def open_run(folder: Path, device: Device, learner: LearnerName | None = None) -> ImageNetwork:
    """A run holds all its weights, a pretrained backbone's too, so this downloads nothing."""
    require(folder.is_dir(), f"There is no folder {folder}. Give one that `envmap fewshot train` made.")
    manifest = storage.read_record(finished_manifest(folder, "fewshot"), "fewshot", FewShotManifest)
    learner_class = stored_learner(manifest.config.learner, learner, folder)
    return rebuild(lambda: ImageNetwork(manifest, learner_class, resolve_device(device), fresh=False), folder)


@checked
def evaluate(
    model: storage.PathLike,
    data: storage.PathLike | None = None,
    *,
    source: str | list[str] | None = None,
    splits: storage.PathLike | None = None,
    crops: Crops | None = None,
    ways: int | None = None,
    shots: int | None = None,
    episodes: ScoredEpisodes = TEST_EPISODES,
    split: Split = "test",
    seed: Seed = 0,
    picture: storage.PathLike | None = None,
    learner: LearnerName | None = None,
    device: Device = "auto",
) -> Result:
    """Score a run, as `envmap fewshot eval` does. The images and episodes default to its own.

    A run with several sources is scored on all that are there, unless `source` names some.
    """
    if picture:
        require(Path(picture).suffix.lower() == ".png", f"Cannot draw {picture}. End it in .png.")
    network = open_run(Path(model), device, learner)
    manifest = network.manifest
    trained_with = manifest.config
    source = ",".join(to_list(source)) or (ALL_SOURCES if len(trained_with.data.sources) > 1 else None)
    is_foreign = source and not set(source_names(source)) & set(trained_with.data.sources)
    forgotten = [{"splits": None}] if is_foreign else []
    options = {"data": data, "source": source, "splits": splits, "crops": crops, "ways": ways, "shots": shots}
    config = Choices.gather(FEWSHOT_SETTINGS, forgotten, options).applied_to(trained_with)
    if picture:  # the classes lie in the data's subfolders
        is_among_them = Path(config.data.data).resolve() in Path(picture).resolve().parents[1:]
        storage.check_outputs([Path(picture)], [picture] if is_among_them and not is_drawn(Path(picture)) else [])
    sources, passed_over = open_sources(config.data, config.episodes, [split])
    scored = {}
    for name, images in sources.items():
        pool = _without(images.pools[split], manifest.list_classes(name) if split != "train" else set(), split)
        check_pool(pool, config.episodes, f"the rest of the {split} split")
        scored[name] = EvalEpisodes(pool, config.episodes, split, episodes, seed)

    result = {"model": str(model), "learner": config.learner, **episode_facts(config, scored, sources)}
    with cpu_threads(config.threads):
        answer = make_predictor(network.learner)
        scores = {name: each.score(answer, network.task_maker(sources[name]), name) for name, each in scored.items()}
        result |= EpisodeScores.joined(list(scores.values())).metrics()
        if picture:
            draw_first_episode(network, scored, sources, Path(picture), config)
            result["picture"] = str(picture)
    if len(config.data.sources) > 1:
        rows = {
            name: scores[name].metrics() | _source_facts(manifest, name, scored[name], images)
            for name, images in sources.items()
        }
        result |= {"sources": rows, "passed_over": passed_over}
        result["accuracy"] = estimate_mean([each.arrays["accuracy"].mean() for each in scores.values()], "sources")
    return result | {"settings": FEWSHOT_SETTINGS.export_settings(manifest), "versions": versions()}


def _without(pool: Pool, trained_on: set[str], split: Split) -> Pool:
    if known := pool.classes.keys() & trained_on:
        say(f"Leaving out {len(known)} {split} classes that this run was trained on.")
    return replace(pool, classes={name: rows for name, rows in pool.classes.items() if name not in known})


def _source_facts(
    manifest: FewShotManifest, name: SourceName, scored: EvalEpisodes, images: ImageSet
) -> dict[str, Any]:
    leaks = name == "ilsvrc" and manifest.config.network.pretrained
    notes = [images.note, "The pretrained backbone has probably seen these classes." * leaks]
    return {
        "seen": name in manifest.config.data.sources,
        "classes": len(scored.pool.classes),
        "note": " ".join(filter(None, notes)) or None,
    }


def episode_facts(config: FewShotConfig, scored: Mapping[SourceName, EvalEpisodes], sources: Sources) -> dict[str, Any]:
    """What a result states about the episodes that it was scored on."""
    episodes = config.episodes
    first = next(iter(scored.values()))
    facts: dict[str, Any] = {"source": ",".join(sources), "task": episodes.task, "size": episodes.side}
    facts |= {"crops": episodes.crops} if episodes.partial else {"ways": episodes.ways, "shots": episodes.shots}
    facts |= {
        "split": first.split,
        "seed": first.seed,
        "episodes": first.episodes * len(scored),
        "classes": sum(len(each.pool.classes) for each in scored.values()),
    }
    note = " ".join(images.note for images in sources.values() if images.note)
    return facts | ({"note": note} if note else {})


def draw_first_episode(
    network: ImageNetwork,
    scored: Mapping[SourceName, EvalEpisodes],
    sources: Sources,
    path: Path,
    config: FewShotConfig,
) -> None:
    """Of the first source, as a PNG at `path`."""
    name, images = next(iter(sources.items()))
    episode, task = next(scored[name].tasks(network.task_maker(images)))
    heading = f"{name}, {config.episodes.task} task   |   {network.manifest.config.learner}"
    write_png(path, episode_picture(network, episode, task, images.pixels, heading))
