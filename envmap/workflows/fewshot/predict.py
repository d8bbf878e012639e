"""`envmap fewshot predict`: labels for the user's own pictures."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from envmap import storage
from envmap.arguments import checked
from envmap.core.devices import Device
from envmap.errors import require
from envmap.images.config import PRETRAINED_BACKBONE
from envmap.images.data.folders import pictures_in, tidy
from envmap.images.rendering import CONTACT_SUFFIXES, NO_CLASS, Labelled, write_contact_sheet
from envmap.learners.registry import LearnerName
from envmap.reports.metrics import estimate_mean
from envmap.reports.tables import csv_table, format_metric, text_table
from envmap.workflows.common.training import Result
from envmap.workflows.fewshot.classifier import Classifier, backbone_name, example_files, left_out_probabilities

SUSPECT = 0.1  # the chance of its own label, under which an example looks mislabelled


@checked
def predict(
    support: storage.PathLike,
    query: storage.PathLike,
    *,
    backbone: storage.PathLike = PRETRAINED_BACKBONE,
    input_size: int | None = None,
    model: storage.PathLike | None = None,
    learner: LearnerName | None = None,
    sheet: storage.PathLike | None = None,
    device: Device = "auto",
) -> Result:
    """Label pictures with a `Classifier` of the folders in `support`, as `envmap fewshot predict` does."""
    support, query = Path(support), Path(query)
    if sheet:
        require(
            Path(sheet).suffix.lower() in CONTACT_SUFFIXES,
            f"Cannot draw {sheet}. End it in one of {', '.join(CONTACT_SUFFIXES)}.",
        )
    classes = example_files(support)
    require(len(classes) > 1, f"{support} has one class folder. Give it a folder for each of two or more classes.")
    queries = [query] if query.is_file() else pictures_in(query)
    require(queries, f"{query} holds no pictures. Give a folder of JPEG, PNG or WebP files.")
    storage.check_outputs([Path(sheet)] if sheet else [], chain(queries, *classes.values()))

    chosen = None if backbone == PRETRAINED_BACKBONE else backbone
    classifier = Classifier(chosen, model=model, input_size=input_size, learner=learner, device=device)
    for name, files in classes.items():
        classifier.add(name, files)
    said = classifier.predict(queries)
    labelled = list(map(Labelled, queries, said.labels, said.probabilities.max(axis=1).tolist(), said.unknown.tolist()))
    base = query.parent if query.is_file() else query
    predictions = [
        {
            "file": tidy(each.path.relative_to(base).as_posix()),
            "label": each.label,
            "probability": each.probability,
            "probabilities": dict(zip(classes, row, strict=True)),
            "unknown": each.unknown,
            "answer": each.answer,
            "confidence": each.confidence,
        }
        for each, row in zip(labelled, said.probabilities.tolist(), strict=True)
    ]
    result: Result = {"backbone": backbone_name(classifier), "classes": list(classes), "predictions": predictions}
    folders = [tidy(path.relative_to(base).parts[0]) if path.parent != base else None for path in queries]
    if set(folders) & set(classes):  # a folder with another name holds pictures of no class
        filed = [(each.answer, folder) for each, folder in zip(labelled, folders, strict=True) if folder]
        right = [answer == (folder if folder in classes else None) for answer, folder in filed]
        result["accuracy"] = estimate_mean(right, "pictures")
    if sheet:
        write_contact_sheet(Path(sheet), labelled)
        result["sheet"] = str(sheet)
    return result | _review(left_out_probabilities(classifier), classes, support)


def _review(chances: np.ndarray, classes: dict[str, list[Path]], support: Path) -> Result:
    """The only example of a class has no others to be judged by."""
    names = list(classes)
    examples = [(way, path) for way, paths in enumerate(classes.values()) for path in paths]
    judged = [
        (way, path, row) for (way, path), row in zip(examples, chances, strict=True) if len(classes[names[way]]) > 1
    ]
    suspects = [
        {
            "file": tidy(path.relative_to(support).as_posix()),
            "label": names[way],
            "looks_like": names[row.argmax()],
            "probability": float(row.max()),
        }
        for way, path, row in sorted(judged, key=lambda each: each[2][each[0]])
        if row[way] < SUSPECT * min(1, 2 * row.max())
    ]
    accuracy = estimate_mean([row.argmax() == way for way, _, row in judged], "examples")
    return {"leave_one_out_accuracy": accuracy, "suspects": suspects}


def table_lines(result: dict[str, Any]) -> Iterator[str]:
    """Each picture's answer and its chance of being right, then what the examples say of each other."""
    rows = [[p["file"], p["answer"] or NO_CLASS, f"{p['confidence']:.1%}", p["label"]] for p in result["predictions"]]
    yield text_table(["file", "answer", "chance", "nearest class"], rows)
    if filed := result.get("accuracy"):
        yield f"Accuracy on the {filed['n']} pictures that lie in folders: {format_metric('', filed)}"
    if (accuracy := result["leave_one_out_accuracy"])["n"]:
        yield f"Leave-one-out accuracy on {accuracy['n']} examples: {format_metric('', accuracy)}"
    for each in result["suspects"]:
        yield f"Mislabelled? {each['file']} looks like {each['looks_like']} ({each['probability']:.0%})."


def csv_lines(result: dict[str, Any]) -> Iterator[str]:
    """As `table_lines`, with every class's probability too."""
    rows = [
        {key: p[key] for key in ("file", "label", "probability")}
        | {f"p({n})": q for n, q in p["probabilities"].items()}
        | {key: p[key] for key in ("unknown", "answer", "confidence")}
        for p in result["predictions"]
    ]
    yield csv_table(rows).removesuffix("\n")
