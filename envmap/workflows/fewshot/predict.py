"""`envmap fewshot predict`: labels for the user's own pictures."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

from envmap import storage
from envmap.arguments import checked
from envmap.config import check_count
from envmap.core.devices import Device, resolve_device
from envmap.core.seeding import borrowed_generators
from envmap.errors import require
from envmap.images.config import CROP, LARGEST_SIDE, PRETRAINED_BACKBONE, SMALL_BACKBONE
from envmap.images.data.datasets import decoded
from envmap.images.data.decoding import Decoding
from envmap.images.data.folders import class_folders, pictures_in, split_folders, tidy
from envmap.images.data.sources import Picture
from envmap.images.evaluation import nearest_mean
from envmap.images.model.backbones import BackboneChoice, Pretrained
from envmap.images.tasks.views import task_of, whole_views
from envmap.reports.tables import csv_table, text_table
from envmap.workflows.common.results import Result


@checked
def predict(
    support: storage.PathLike,
    query: storage.PathLike,
    *,
    backbone: storage.PathLike = PRETRAINED_BACKBONE,
    input_size: int | None = None,
    device: Device = "auto",
) -> Result:
    """Label pictures by the nearest class mean of a frozen backbone's features, as `envmap fewshot predict` does."""
    support, query = Path(support), Path(query)
    where = resolve_device(device)
    choice = BackboneChoice.of(str(backbone))
    require(backbone != SMALL_BACKBONE, f"predict needs a pretrained backbone, such as {PRETRAINED_BACKBONE}.")
    if input_size is not None:
        check_count("input size", input_size, least=CROP, most=LARGEST_SIDE)
    require(not split_folders(support), f"The folders in {support} look like splits, not classes. Give one of them.")
    classes = class_folders(support)
    require(len(classes) > 1, f"{support} has one class folder. Give it a folder for each of two or more classes.")
    for name, paths in classes.items():
        require(paths, f"The class '{name}' in {support} has no pictures. Add one, or remove its folder.")
    queries = [query] if query.is_file() else pictures_in(query)
    require(queries, f"{query} holds no pictures. Give a folder of JPEG, PNG or WebP files.")

    with borrowed_generators():
        network = Pretrained(choice.name, input_size, True, choice).to(where)

    def features(paths: list[Path]) -> torch.Tensor:
        batches = decoded(list(map(Picture, paths)), Decoding(network.side))
        return torch.from_numpy(np.concatenate(list(network.features_of(batches))))

    known = features([path for paths in classes.values() for path in paths])
    asked = features(queries)
    labels = torch.tensor([way for way, paths in enumerate(classes.values()) for _ in paths])
    probabilities = nearest_mean(task_of(whole_views(known), whole_views(asked), labels, len(classes))).softmax(dim=1)
    names = list(classes)
    base = query.parent if query.is_file() else query
    predictions = [
        {
            "file": tidy(path.relative_to(base).as_posix()),
            "label": names[int(np.argmax(row))],
            "probability": max(row),
            "probabilities": dict(zip(names, row, strict=True)),
        }
        for path, row in zip(queries, probabilities.tolist(), strict=True)
    ]
    return {"backbone": choice.name, "classes": names, "predictions": predictions}


def table_lines(result: dict[str, Any]) -> Iterator[str]:
    """Each picture's label and its probability."""
    rows = [[p["file"], p["label"], f"{p['probability']:.1%}"] for p in result["predictions"]]
    yield text_table(["file", "label", "probability"], rows)


def csv_lines(result: dict[str, Any]) -> Iterator[str]:
    """As `table_lines`, with every class's probability too."""
    rows = [
        {key: p[key] for key in ("file", "label", "probability")}
        | {f"p({n})": q for n, q in p["probabilities"].items()}
        for p in result["predictions"]
    ]
    yield csv_table(rows).removesuffix("\n")
