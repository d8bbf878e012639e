"""What turns a user's pictures into features: a pretrained backbone, or the encoder of a run."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from envmap.config import check_count
from envmap.core.devices import Device, resolve_device
from envmap.core.seeding import borrowed_generators
from envmap.errors import require
from envmap.images.config import CROP, LARGEST_SIDE, OWN_BACKBONES, PRETRAINED_BACKBONE
from envmap.images.data.datasets import DECODING_THREADS, decoding_for
from envmap.images.data.decoding import Decoding
from envmap.images.data.user_pictures import decode_picture, each_picture
from envmap.images.model.backbones import IMAGES_AT_ONCE, BackboneChoice, Pretrained
from envmap.images.tasks.views import whole_views
from envmap.learners.registry import LearnerName
from envmap.progress import progress
from envmap.workflows.fewshot.evaluate import open_run

FEWEST_WITH_PROGRESS = 200


@dataclass(frozen=True)
class Origin:
    """What a saved classifier needs in order to read pictures again."""

    backbone: str | None = None
    model: str | None = None
    input_size: int | None = None


@dataclass(frozen=True)
class Reader:
    """Call it on pictures for their features [n, d], at unit length."""

    origin: Origin
    name: str
    decoding: Decoding
    encode: Callable[[Tensor], Tensor]  # from bytes [n, side, side, 3], on the CPU

    def __call__(self, pictures: object) -> Tensor:
        given = list(each_picture(pictures))
        require(given, "There are no pictures here. Give JPEG, PNG or WebP files, PIL images or arrays.")
        features = []
        label = "reading pictures" if len(given) >= FEWEST_WITH_PROGRESS else None
        with ThreadPoolExecutor(DECODING_THREADS) as threads, progress(label, len(given)) as report, torch.no_grad():
            for first in range(0, len(given), IMAGES_AT_ONCE):
                batch = given[first : first + IMAGES_AT_ONCE]
                decode = threads.map if all(isinstance(each, Path) for each in batch) else map  # PIL images may repeat
                pixels = np.stack(list(decode(partial(decode_picture, self.decoding), range(first, len(given)), batch)))
                features.append(self.encode(torch.from_numpy(pixels)).float().cpu())
                report(first + len(batch), "")
        return normalize(torch.cat(features), dim=1)

    def signature(self) -> Tensor:
        """The features of a fixed picture, by which other weights are told apart on any device."""
        y, x = np.mgrid[:64, :64]
        return self(np.stack([x * 4, y * 4, x * y], axis=2).astype(np.uint8))[0]


def open_reader(origin: Origin, device: Device, learner: LearnerName | None) -> Reader:
    if origin.model is None:
        return _backbone_reader(origin.backbone or PRETRAINED_BACKBONE, origin.input_size, resolve_device(device))
    require(origin == Origin(model=origin.model), "A model brings its backbone and input size. Leave those out.")
    network = open_run(Path(origin.model), device, learner).eval()
    config = network.manifest.config
    require(not config.episodes.partial, f"{origin.model} reads crops. Give a run made with --task standard.")

    def encode(pixels: Tensor) -> Tensor:
        views = whole_views(pixels.to(network.device))
        views = whole_views(network.extractor(views.patches)) if network.extractor else views
        return network.learner.encoder(views).mean.global_

    decoding = decoding_for(config.data.source, config.episodes)
    return Reader(Origin(model=str(Path(origin.model).resolve())), config.network.backbone, decoding, encode)


def _backbone_reader(backbone: str, side: int | None, device: torch.device) -> Reader:
    require(backbone not in OWN_BACKBONES, f"This needs a pretrained backbone, such as {PRETRAINED_BACKBONE}.")
    if side is not None:
        check_count("input size", side, least=CROP, most=LARGEST_SIDE)
    choice = BackboneChoice.parse(backbone)
    with borrowed_generators():
        network = Pretrained(choice.name, side, True, choice).to(device)
    origin = Origin(str(choice.file.absolute()) if choice.file else choice.name, input_size=network.side)
    return Reader(
        origin, choice.name, Decoding(network.side), lambda pixels: network(pixels.to(device).permute(0, 3, 1, 2))
    )
