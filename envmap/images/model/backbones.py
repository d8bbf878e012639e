"""Backbones: `forward(images)` gives features [n, `features`] of images [n, 3, side, side], bytes or in [0, 1]."""

import logging
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

import numpy as np
import timm
import torch
from torch import Tensor, nn

from envmap import storage
from envmap.core.devices import backbone_precision
from envmap.errors import EnvmapError, did_you_mean, first_line, require
from envmap.images.config import DEEP_BACKBONE, OWN_BACKBONES, SMALL_BACKBONE
from envmap.images.transforms.geometry import WHOLE_IMAGE_SIDE, as_floats

IMAGES_AT_ONCE = 32


class SmallConv(nn.Module):
    """Three blocks of 3x3 conv that each halve the image, normed within it. It reads crops at their own size."""

    def __init__(self, width: int, crops: bool) -> None:
        super().__init__()
        self.side = None if crops else WHOLE_IMAGE_SIDE
        widths = (3, width, 2 * width, 4 * width)
        self.layers = nn.Sequential()
        for inputs, outputs in pairwise(widths):
            conv = nn.Conv2d(inputs, outputs, 3, stride=2 if crops else 1, padding=1)
            self.layers.extend([conv, nn.Identity() if crops else nn.MaxPool2d(2), nn.GroupNorm(1, outputs), nn.SiLU()])
        # Whole images are roughly aligned, and crops are not.
        self.layers.extend([nn.AdaptiveAvgPool2d(1) if crops else nn.Identity(), nn.Flatten()])
        self.features = widths[-1] * (1 if crops else (WHOLE_IMAGE_SIDE // 8) ** 2)

    def forward(self, images: Tensor) -> Tensor:
        centred = 2 * as_floats(images, self.side or images.shape[3]) - 1
        with backbone_precision(images.device):
            return self.layers(centred.contiguous(memory_format=torch.channels_last)).float()


class DeepConv(nn.Module):
    """For whole images: three stages that each halve the image and end in a residual conv, then a linear layer."""

    GROUPS = 8
    features = 128

    def __init__(self, width: int, trains_roughly: bool) -> None:
        super().__init__()
        self.trains_roughly = trains_roughly
        widths = [self.GROUPS * -(-times * width // self.GROUPS) for times in (2, 4, 8)]
        self.shrinks = nn.ModuleList([self._normed(nn.Conv2d(3, widths[0], 5, stride=2, padding=2))])
        self.shrinks.extend(
            nn.Sequential(nn.MaxPool2d(2), self._normed(nn.Conv2d(inputs, outputs, 3, padding=1)))
            for inputs, outputs in pairwise(widths)
        )
        self.refines = nn.ModuleList(self._normed(nn.Conv2d(each, each, 3, padding=1)) for each in widths)
        self.output = nn.Sequential(nn.AvgPool2d(2), nn.Flatten(), nn.Linear(4 * widths[-1], self.features))

    def _normed(self, conv: nn.Conv2d) -> nn.Module:
        return nn.Sequential(conv, nn.GroupNorm(self.GROUPS, conv.out_channels), nn.ReLU(inplace=True))

    def forward(self, images: Tensor) -> Tensor:
        maps = as_floats(images, WHOLE_IMAGE_SIDE).contiguous(memory_format=torch.channels_last)
        with backbone_precision(images.device, self.trains_roughly and self.training):
            for shrink, refine in zip(self.shrinks, self.refines, strict=True):
                maps = shrink(maps)
                maps = maps + refine(maps)
            return self.output(maps).float()


@dataclass(frozen=True)
class _HubConfig:
    architecture: str = ""
    pretrained_cfg: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class BackboneChoice:
    """What `--backbone` names."""

    name: str  # `conv`, or a timm name
    file: Path | None = None  # its weights, if they are not to be downloaded
    inputs: dict[str, Any] = field(default_factory=dict)  # the mean, std and input size of that file's checkpoint

    @classmethod
    def parse(cls, given: str) -> "BackboneChoice":
        """A file tells its architecture by its name, or by a config.json beside it, as on the Hugging Face Hub."""
        path = Path(given)
        if given in OWN_BACKBONES or (timm.is_model(given) and not path.suffix.endswith(("safetensors", "pth", "pt"))):
            return cls(given)
        path = path / "model.safetensors" if path.is_dir() else path
        require(
            path.is_file(),
            f"The backbone '{given}' is not a timm name or a file.{did_you_mean(given, timm.list_models())} "
            f"Give {SMALL_BACKBONE}, {DEEP_BACKBONE}, a name such as resnet18.a1_in1k, or a .safetensors file.",
        )
        require(
            path.suffix == ".safetensors",
            f"{path} may be a pickle, which envmap never opens. Save its tensors with safetensors.torch.save_file.",
        )
        name, _, tag = path.stem.partition(".")
        beside = path.parent / "config.json"
        about = storage.parse(_HubConfig, storage.read_json(beside), beside) if beside.is_file() else _HubConfig()
        name = name if timm.is_model(name) else about.architecture
        require(timm.is_model(name), f"Cannot tell which timm model {path} is. Name it so, as in resnet18.safetensors.")
        if tag and f"{name}.{tag}" in timm.list_pretrained(f"{name}.*"):
            checkpoint = asdict(timm.get_pretrained_cfg(f"{name}.{tag}"))  # type: ignore[arg-type]
        else:
            checkpoint = about.pretrained_cfg if about.architecture == name else {}
        return cls(name, path, {key: checkpoint[key] for key in ("mean", "std", "input_size") if key in checkpoint})


class Pretrained(nn.Module):
    """A timm model without its classifier. Without `weights` it is left at random, for a run's own to fill."""

    mean: Tensor
    std: Tensor

    def __init__(self, name: str, side: int | None, frozen: bool, weights: BackboneChoice | None) -> None:
        """`side` is what it reads; None for the size that it was trained at."""
        super().__init__()
        self.model, self.side = _create(name, side, weights)
        for key in ("mean", "std"):
            self.register_buffer(key, torch.tensor(self.model.pretrained_cfg[key]).view(3, 1, 1))
        self.model.eval().requires_grad_(not frozen)
        try:
            with torch.no_grad():
                grid, pooled = self.grid_and_pooled(torch.zeros(1, 3, self.side, self.side))
        except (RuntimeError, AssertionError, ValueError) as error:
            raise EnvmapError(f"{name} cannot read images of {self.side} px. Change --input-size.") from error
        self.grid_features = grid.shape[1]
        self.features = pooled.shape[1]

    def train(self, mode: bool = True) -> Self:
        """Batch norm keeps its pretrained statistics, so that no image depends on the others in its batch."""
        return super().train(False)

    def forward(self, images: Tensor) -> Tensor:
        with backbone_precision(images.device):
            return self.model(self._prepare(images)).float()

    def grid_and_pooled(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The last feature map [n, c, h, w], and the features."""
        with backbone_precision(images.device):
            last = self.model.forward_features(self._prepare(images))
            pooled = self.model.forward_head(last, pre_logits=True).float()
        last = last.float()
        if last.dim() == 3:  # a transformer's tokens, of which the last are the patches
            side = int((last.shape[1] - getattr(self.model, "num_prefix_tokens", 0)) ** 0.5)
            return last[:, -(side**2) :].transpose(1, 2).unflatten(2, (side, side)), pooled
        return last.permute(0, 3, 1, 2) if getattr(self.model, "output_fmt", "") == "NHWC" else last, pooled

    def extract_features(self, batches: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
        """From batches of bytes [n, side, side, 3] to batches [m, features]."""
        for batch in batches:
            for images in torch.from_numpy(batch).split(IMAGES_AT_ONCE):
                with torch.no_grad():
                    features = self(images.to(self.mean.device).permute(0, 3, 1, 2))
                yield features.cpu().numpy()

    def _prepare(self, images: Tensor) -> Tensor:
        return (as_floats(images, self.side) - self.mean) / self.std


def _create(name: str, side: int | None, weights: BackboneChoice | None) -> tuple[Any, int]:
    # The name may come from a run's file, and timm would fetch an `hf-hub:` one.
    require(
        timm.is_model(name) and ":" not in name, f"This timm has no model '{name}'. Check the name, or upgrade timm."
    )
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)  # its retries would precede our one line
    try:
        about = timm.get_pretrained_cfg(name)
        inputs = weights.inputs if weights else {}
        side = side or inputs.get("input_size", about.input_size if about else (3, 224))[1]
        options: dict[str, Any] = {"img_size": side} if about and about.fixed_input_size else {}
        if weights and weights.file:
            options["pretrained_cfg_overlay"] = {"file": str(weights.file), "custom_load": False, **inputs}
        return timm.create_model(name, pretrained=weights is not None, num_classes=0, **options), side
    except Exception as error:  # timm, safetensors and the hub's client each have their own
        cause = first_line(error)[:160]
        source = weights.file if weights and weights.file else name
        raise EnvmapError(
            f"Cannot load the backbone {source} ({cause}). Check the name and the connection, or give a weights file."
        ) from error
