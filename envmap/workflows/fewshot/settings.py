"""From what the user typed, and any earlier run, to a configuration."""

from dataclasses import dataclass
from typing import Any

from envmap.config import EncoderName, Preset, override
from envmap.errors import require
from envmap.images.config import (
    Crops,
    DataConfig,
    EpisodeConfig,
    FewShotConfig,
    ImageNetworkConfig,
    SourceName,
    TaskName,
    usual_schedule,
)
from envmap.images.data.datasets import ImageSet
from envmap.images.model.backbones import BackboneChoice
from envmap.images.model.network import FewShotManifest


@dataclass(frozen=True)
class Settings:
    """The options that `train` and `compare` share. None means the earlier run's, else the default."""

    source: SourceName | None = None
    data: str | None = None
    splits: str | None = None
    split_seed: int | None = None
    task: TaskName | None = None
    crops: Crops | None = None
    ways: int | None = None
    shots: int | None = None
    size: int | None = None
    encoder: EncoderName | None = None
    backbone: str | None = None
    frozen: bool | None = None
    input_size: int | None = None
    preset: Preset | None = None
    width: int | None = None
    steps: int | None = None
    learning_rate: float | None = None

    def config(self, earlier: FewShotConfig | None = None) -> FewShotConfig:
        source: Any = self.source or (earlier and earlier.data.source)
        folder = self.data or (earlier.data.data if earlier else "")
        require(source and folder, "Say which images to use. Give --source and --data.")
        data = earlier.data if earlier else DataConfig(source, folder)
        data = override(data, source=source, data=folder, splits=self.splits, split_seed=self.split_seed)

        task: Any = self.task or (earlier.episodes.task if earlier else "partial")
        episodes = earlier.episodes if earlier else EpisodeConfig(task, EpisodeConfig.usual_side(task, source))
        episodes = override(episodes, task=task, side=self.size, crops=self.crops, ways=self.ways, shots=self.shots)

        network = override(
            earlier.network if earlier else ImageNetworkConfig.for_preset(self.preset),
            encoder=self.encoder,
            backbone=self.backbone and BackboneChoice.of(self.backbone).name,
            frozen=self.frozen,
            input_side=self.input_size,
            preset=self.preset,
            width=self.width,
        )
        schedule = earlier.schedule if earlier else usual_schedule(episodes, network)
        schedule = override(schedule, steps=self.steps, learning_rate=self.learning_rate)
        parts: dict[str, Any] = {"data": data, "episodes": episodes, "network": network, "schedule": schedule}
        return override(earlier, **parts) if earlier else FewShotConfig(**parts)

    def plan(self, config: FewShotConfig, images: ImageSet, earlier: FewShotManifest | None = None) -> FewShotManifest:
        file = BackboneChoice.of(self.backbone).file if self.backbone else earlier and earlier.weights
        return FewShotManifest(config, list(images.pools["train"].classes), str(file) if file else None)
