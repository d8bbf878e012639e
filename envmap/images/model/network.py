"""A learner with an image encoder, built to a manifest."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import nn

from envmap.core.devices import has_fast_bfloat16
from envmap.core.encoders import AppendedEncoder, Encoder, PlacedEncoder
from envmap.core.seeding import borrowed_generators, seed_generators
from envmap.core.tasks import Views
from envmap.images.config import CROP, DEEP_BACKBONE, FewShotConfig, SourceName
from envmap.images.data.cache import AnyRows, StreamedRows, cached_rows, digest
from envmap.images.data.datasets import DECODED_AT_ONCE, ImageSet, Sources
from envmap.images.model.backbones import BackboneChoice, DeepConv, Pretrained, SmallConv
from envmap.images.model.encoders import POSE_FEATURES, PixelStem, PoseMlp, ResidualEncoder, SeamStem, SurroundingsStem
from envmap.images.tasks.views import Canvas, TaskMaker, crop_views, whole_views
from envmap.learners.base import Learner
from envmap.learners.registry import IMAGE_VARIANTS, PAPER_VARIANTS, build_learner
from envmap.progress import progress
from envmap.training.weights import fingerprint

CROP_INPUT_SIDE = 3 * CROP  # for a pretrained backbone, which shrinks its input 14 to 32 times


@dataclass(frozen=True)
class FewShotManifest:
    """Everything needed to rebuild a network, and to repeat its training."""

    config: FewShotConfig
    trained_on: list[str]  # classes, as `SOURCE:CLASS` if it has several sources, so that evaluation can leave them out
    weights: str | None = None  # the file that the backbone started from, if it was not downloaded
    code: dict[str, str] = field(default_factory=dict)  # a digest of the user's own learner

    def list_classes(self, source: SourceName) -> set[str]:
        """Those of this source that it was trained on."""
        if self.config.data.sources == [source]:
            return set(self.trained_on)
        is_mixed = len(self.config.data.sources) > 1
        return {name.partition(":")[2] for name in self.trained_on if is_mixed and name.startswith(f"{source}:")}

    @property
    def backbone(self) -> BackboneChoice:
        """Where the backbone's first weights come from."""
        return BackboneChoice.parse(self.weights or self.config.network.backbone)


class ImageNetwork(nn.Module):
    """With `fresh`, a pretrained backbone gets its published weights; otherwise a run's are to be loaded."""

    def __init__(self, manifest: FewShotManifest, learner: type[Learner], device: torch.device, fresh: bool) -> None:
        super().__init__()
        self.manifest = manifest
        self.device = device
        self.canvas: Canvas | None = None
        network = manifest.config.network
        episodes = manifest.config.episodes
        learner = (PAPER_VARIANTS if network.preset else IMAGE_VARIANTS).get(learner, learner)
        with borrowed_generators():
            seed_generators(torch.device("cpu"), manifest.config.seed, "weights")
            backbone: SmallConv | DeepConv | Pretrained
            if network.pretrained:
                side = network.input_side or (CROP_INPUT_SIDE if episodes.partial else episodes.side)
                backbone = Pretrained(network.backbone, side, network.frozen, manifest.backbone if fresh else None)
            elif network.backbone == DEEP_BACKBONE:
                backbone = DeepConv(network.width, network.bfloat16)
            else:
                backbone = SmallConv(network.width, episodes.partial)
            # Frozen features of whole images never change, so they are made once, outside the learner.
            outside = network.frozen and not episodes.partial
            self.extractor = backbone if outside and isinstance(backbone, Pretrained) else None
            usual = self._encoder(backbone, learner.uses_precisions)
            self.learner = build_learner(learner, usual, self._example(), manifest.config.learner_args)
        self.to(device)

    def _encoder(self, backbone: SmallConv | DeepConv | Pretrained, precisions: bool) -> Encoder:
        network = self.manifest.config.network
        episodes = self.manifest.config.episodes
        hidden = network.head_width
        channels = network.global_channels
        poses = POSE_FEATURES * episodes.partial
        if isinstance(backbone, DeepConv) or not (episodes.partial and network.encoder == "placed"):
            if not isinstance(backbone, SmallConv):
                reader = backbone if self.extractor is None else nn.Identity()
                return ResidualEncoder(reader, backbone.features, poses, hidden, precisions)
            return AppendedEncoder(backbone, backbone.features + poses, hidden, channels, precisions)
        stem: PixelStem | SeamStem | SurroundingsStem
        if episodes.crops == "random":
            stem = PixelStem(backbone, network.width, precisions)
            self.canvas = Canvas(episodes.side)
        elif network.seams:
            stem = SeamStem(backbone, hidden, precisions)
            self.canvas = Canvas(episodes.side, CROP // 2, stem.PATCH)
        else:
            stem = SurroundingsStem(backbone, hidden, precisions)
            self.canvas = Canvas(episodes.side, CROP, stem.PATCH)
        global_net = PoseMlp(backbone.features, hidden, (1 + precisions) * channels)
        return PlacedEncoder(stem, global_net, stem.CHANNELS, channels, precisions)

    def _example(self) -> Views:
        """Two blank views, in the shape that the encoder reads."""
        episodes = self.manifest.config.episodes
        if episodes.partial:
            return crop_views(
                torch.zeros(2, 3, CROP, CROP), torch.zeros(2, POSE_FEATURES), torch.zeros(2, 2).long(), self.canvas
            )
        if self.extractor:
            return whole_views(torch.zeros(2, self.extractor.features))
        return whole_views(torch.zeros(2, episodes.side, episodes.side, 3, dtype=torch.uint8))

    def task_maker(self, images: ImageSet) -> TaskMaker:
        """Gives views in the shape that this network reads. Frozen features are made now, if not cached."""
        rows = images.pixels if self.extractor is None else _cached_features(self.extractor, images)
        return TaskMaker(rows, self.device, self.canvas, raw_poses=self.manifest.config.network.preset is not None)

    def task_makers(self, sources: Sources) -> dict[SourceName, TaskMaker]:
        return {name: self.task_maker(images) for name, images in sources.items()}


def _features_at(backbone: Pretrained, pixels: AnyRows, numbers: np.ndarray) -> Iterator[np.ndarray]:
    for batch in backbone.extract_features(iter([pixels[numbers]] if len(numbers) else [])):
        yield from batch


def _cached_features(backbone: Pretrained, images: ImageSet) -> AnyRows:
    count = len(images.pixels)
    shape = (count, backbone.features)
    if isinstance(images.pixels, StreamedRows):
        return StreamedRows(lambda numbers: _features_at(backbone, images.pixels, numbers), shape)

    def batches() -> Iterator[np.ndarray]:
        with progress("frozen features", count) as report:
            for first in range(0, count, DECODED_AT_ONCE):
                report(first, "")
                yield images.pixels[np.arange(first, min(first + DECODED_AT_ONCE, count))]

    device = backbone.mean.device  # a GPU rounds otherwise, and CPU runs must repeat
    subject = digest(images.subject, fingerprint(backbone), backbone.side, device.type, has_fast_bfloat16(device))
    return cached_rows(subject, images.state, shape, np.float32, lambda: backbone.extract_features(batches()))
