"""A classifier of the user's own pictures, which learns from each example as it is added."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from envmap import storage
from envmap.arguments import checked
from envmap.core.devices import Device
from envmap.errors import require
from envmap.images.class_beliefs import ClassBeliefs, left_out_logits
from envmap.images.config import ClassifierConstants
from envmap.images.data.folders import class_folders, split_folders
from envmap.learners.registry import LearnerName
from envmap.workflows.fewshot.reader import Origin, open_reader

SAME_FEATURES = 0.995  # the cosine above which two signatures are of one network


@dataclass(frozen=True, eq=False)
class Prediction:
    """What `Classifier.predict` says of n pictures."""

    labels: list[str]
    """The likeliest class of each."""
    probabilities: np.ndarray
    """[n, classes], in the order of `Classifier.classes`, given that the picture is of one of them."""
    unknown: np.ndarray
    """[n]: the chance that it is of none, if one picture in five is."""


@dataclass(frozen=True)
class _Header:
    classes: list[str]
    origin: Origin


class Classifier:
    """A Gaussian belief for each class, over a frozen network's features. Nothing is trained.

    The network is `backbone`, a timm name or a weights file, or else `model`, a folder from `fewshot train`.
    """

    @checked
    def __init__(
        self,
        backbone: storage.PathLike | None = None,
        *,
        model: storage.PathLike | None = None,
        input_size: int | None = None,
        learner: LearnerName | None = None,
        device: Device = "auto",
    ) -> None:
        self._read = open_reader(Origin(_named(backbone), _named(model), input_size), device, learner)
        self._examples: dict[str, Tensor] = {}
        self._beliefs: ClassBeliefs | None = None

    @classmethod
    def from_folder(
        cls, path: storage.PathLike, backbone: storage.PathLike | None = None, **options: Any
    ) -> "Classifier":
        """With a class for each folder of pictures in `path`. The other arguments are the constructor's."""
        classes = example_files(Path(path))
        classifier = cls(backbone, **options)
        for name, files in classes.items():
            classifier.add(name, files)
        return classifier

    @property
    def classes(self) -> list[str]:
        """In the order in which they were first added."""
        return list(self._examples)

    def add(self, label: str, pictures: Any) -> None:
        """Take one example or many: paths, a folder, PIL images or arrays. If any is unreadable, none is added."""
        require(
            isinstance(label, str | int | np.integer), f"A label is a name, not {type(label).__name__}. It comes first."
        )
        features = self._read(pictures)
        self._examples[str(label)] = torch.cat([self._examples.get(str(label), features[:0]), features])
        self._beliefs = None

    def predict(self, pictures: Any) -> Prediction:
        """For one picture or many, given as to `add`."""
        require(len(self._examples) > 1, "A classifier needs examples of two classes or more. Add some.")
        self._beliefs = self._beliefs or ClassBeliefs.fit(*self._stack(), ClassifierConstants())
        answers = self._beliefs.answer(self._read(pictures).double())
        classes = self.classes
        labels = [classes[number] for number in answers.logits.argmax(dim=1).tolist()]
        return Prediction(labels, answers.logits.softmax(dim=1).numpy(), answers.unknown(ClassifierConstants()).numpy())

    @checked
    def save(self, path: storage.PathLike) -> None:
        """Write one safetensors file, with the examples' features and the network's name but not its weights."""
        arrays = {str(number): examples.numpy() for number, examples in enumerate(self._examples.values())}
        header = storage.plain(_Header(self.classes, self._read.origin))
        storage.write_tensors(
            Path(path), "classifier", arrays | {"signature": self._read.signature().numpy()}, **header
        )

    @classmethod
    def load(
        cls,
        path: storage.PathLike,
        backbone: storage.PathLike | None = None,
        *,
        model: storage.PathLike | None = None,
        learner: LearnerName | None = None,
        device: Device = "auto",
    ) -> "Classifier":
        """What `save` wrote. Give `backbone` or `model` only if that has moved."""
        arrays, stored = storage.read_tensors(Path(path), "classifier")
        header = storage.parse(_Header, stored, path)
        origin = (
            replace(header.origin, backbone=_named(backbone), model=_named(model))
            if backbone or model
            else header.origin
        )
        classifier = cls(
            origin.backbone, model=origin.model, input_size=origin.input_size, learner=learner, device=device
        )
        signature = classifier._read.signature().numpy()
        require(
            arrays["signature"].shape == signature.shape and arrays["signature"] @ signature > SAME_FEATURES,
            f"{path} was made with other weights than those of {origin.model or origin.backbone}. Name the right ones.",
        )
        classifier._examples = {name: torch.tensor(arrays[str(number)]) for number, name in enumerate(header.classes)}
        return classifier

    def __repr__(self) -> str:
        examples = sum(map(len, self._examples.values()))
        return f"Classifier({self._read.name}, classes={len(self._examples)}, examples={examples})"

    def _stack(self) -> tuple[Tensor, Tensor]:
        counts = torch.tensor([len(examples) for examples in self._examples.values()])
        return torch.cat(list(self._examples.values())).double(), torch.arange(len(counts)).repeat_interleave(counts)


def example_files(folder: Path) -> dict[str, list[Path]]:
    """By class."""
    require(not split_folders(folder), f"The folders in {folder} look like splits, not classes. Give one of them.")
    classes = class_folders(folder)
    for name, paths in classes.items():
        require(paths, f"The class '{name}' in {folder} has no pictures. Add one, or remove its folder.")
    return classes


def left_out_probabilities(classifier: Classifier) -> np.ndarray:
    """[examples, classes], class after class: each example as the others judge it. No part of the public class."""
    return left_out_logits(*classifier._stack(), ClassifierConstants()).softmax(dim=1).numpy()  # noqa: SLF001


def backbone_name(classifier: Classifier) -> str:
    return classifier._read.name  # noqa: SLF001


def _named(path: storage.PathLike | None) -> str | None:
    return None if path is None else os.fspath(path)
