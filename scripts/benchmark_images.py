"""The share of a training step spent making episodes, and memory on a large folder. Run it on a quiet machine.

python3 scripts/run.py python scripts/benchmark_images.py [IMAGES]

It makes IMAGES (100,000) small pictures of noise in a temporary folder, and needs 5 GB of disk for their cache.
"""

import os
import resource
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from envmap.core.seeding import stream
from envmap.images.datasets import DECODED_AT_ONCE, open_images
from envmap.images.network import ImageNetwork
from envmap.images.samplers import sample_episode
from envmap.learners.poem import Poem
from envmap.workflows.fewshot.settings import Settings
from envmap.workflows.fewshot.train import train

PER_CLASS, STEPS = 100, 100


def make_folder(root: Path, images: int) -> None:
    """Classes are links to one folder, which saves time here and none in decoding."""
    (first := root / "0").mkdir(parents=True)
    for number in range(PER_CLASS):
        Image.fromarray(stream(number).integers(256, size=(24, 24, 3), dtype=np.uint8)).save(first / f"{number}.bmp")
    for way in range(1, images // PER_CLASS):
        (root / str(way)).symlink_to(first)


def episode_share(root: Path, **options: Any) -> float:
    settings = Settings("folder", str(root), **options)
    config = settings.config()
    images = open_images(config.data, config.episodes, ["train"])
    network = ImageNetwork(settings.plan(config, images), Poem, torch.device("cpu"), fresh=True)
    learner, maker, seconds = network.learner, network.task_maker(images), np.zeros(2)
    optimizer = torch.optim.AdamW(learner.parameters(), fused=True)
    for step in range(STEPS):
        started, rng = time.perf_counter(), stream(step)
        task = maker(sample_episode(images.pools["train"], config.episodes, rng), rng)
        made = time.perf_counter()
        optimizer.zero_grad()
        learner.loss(learner.infer(task.support), task).backward()
        optimizer.step()
        seconds += made - started, time.perf_counter() - started
    return seconds[0] / seconds[1]


def main(images: int) -> None:
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as name:
        small, large, os.environ["ENVMAP_CACHE"] = Path(name, "small"), Path(name, "large"), name
        make_folder(small, 20 * PER_CLASS)
        for crops in ("random", "disjoint"):
            print(f"making {crops} episodes: {episode_share(small, crops=crops):.0%} of a step")

        make_folder(large, images)
        settings = Settings("folder", str(large), task="standard", steps=10)
        train(settings, Path(name, "run"))
        pixels = open_images(settings.config().data, settings.config().episodes, []).pixels
        for rows in np.array_split(stream(0).permutation(len(pixels)), len(pixels) // DECODED_AT_ONCE):
            pixels[rows]  # as a long run would in the end
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024  # Linux counts kB
        print(f"{len(pixels):,} images, {pixels.array.nbytes / 1e9:.1f} GB decoded: {peak / 1e9:.1f} GB at the peak")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100_000)
