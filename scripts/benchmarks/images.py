"""The share of a training step spent making episodes, and memory on a large folder. Needs 5 GB of disk."""

import os
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from envmap.core.seeding import rng_for
from envmap.images.data.datasets import DECODED_AT_ONCE
from envmap.images.model.network import ImageNetwork
from envmap.images.tasks.samplers import sample_episode
from envmap.learners.poem import Poem
from envmap.workflows.common.settings import Choices
from envmap.workflows.fewshot.train import FEWSHOT_SETTINGS, chosen_images, plan_training, train

from .timing import Figures

IMAGES = 100_000
PER_CLASS = 100
STEPS = 100


def make_folder(root: Path, images: int) -> None:
    """Classes are links to one folder, which saves time here and none in decoding."""
    (first := root / "0").mkdir(parents=True)
    for number in range(PER_CLASS):
        Image.fromarray(rng_for(number).integers(256, size=(24, 24, 3), dtype=np.uint8)).save(first / f"{number}.bmp")
    for way in range(1, images // PER_CLASS):
        (root / str(way)).symlink_to(first)


def episode_share(root: Path, **options: Any) -> float:
    choices = Choices.gather(FEWSHOT_SETTINGS, [], {"source": "folder", "data": root}, options)
    sources = chosen_images(choices)
    images = sources["folder"]
    plan = plan_training(choices, sources).plan
    config = plan.config
    network = ImageNetwork(plan, Poem, torch.device("cpu"), fresh=True)
    learner = network.learner
    maker = network.task_maker(images)
    seconds = np.zeros(2)
    optimizer = torch.optim.AdamW(learner.parameters(), fused=True)
    for step in range(STEPS):
        started = time.perf_counter()
        rng = rng_for(step)
        task = maker(sample_episode(images.pools["train"], config.episodes, rng), rng)
        made = time.perf_counter()
        optimizer.zero_grad()
        learner.loss(learner.infer(task.support), task).backward()
        optimizer.step()
        seconds += made - started, time.perf_counter() - started
    return seconds[0] / seconds[1]


def making_episodes() -> Figures:
    with tempfile.TemporaryDirectory() as name:
        root = Path(name, "images")
        os.environ["ENVMAP_CACHE"] = name
        make_folder(root, 20 * PER_CLASS)
        return {f"{crops}_percent": [100 * episode_share(root, crops=crops)] for crops in ("random", "disjoint")}


def many_images() -> Figures:
    with tempfile.TemporaryDirectory() as name:
        root = Path(name, "images")
        os.environ["ENVMAP_CACHE"] = name
        make_folder(root, IMAGES)
        settings = train(root, Path(name, "run"), source="folder", task="standard", steps=10)["settings"]
        pixels = chosen_images(Choices.gather(FEWSHOT_SETTINGS, [settings], {}))["folder"].pixels
        for rows in np.array_split(rng_for(0).permutation(len(pixels)), len(pixels) // DECODED_AT_ONCE):
            pixels[rows]  # as a long run would in the end
        return {"decoded_megabytes": [np.prod(pixels.shape) / 1e6]}


ROWS = [making_episodes, many_images]
