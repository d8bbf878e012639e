"""`envmap fewshot eval` over several sources, as Meta-Dataset's leaderboard shows it."""

from collections.abc import Iterator
from typing import Any

from envmap.cli.output import outline
from envmap.reports.tables import format_metric, text_table

# Percent, after training on all sources. From the README of google-research/meta-dataset at 1676095.
PUBLISHED_METHODS = ("published ProtoNet", "published TSA")
PUBLISHED = {
    "ilsvrc": (44.50, 57.35),
    "omniglot": (79.56, 94.96),
    "aircraft": (71.14, 89.33),
    "birds": (67.01, 81.42),
    "textures": (65.18, 76.74),
    "quickdraw": (64.88, 82.01),
    "fungi": (40.26, 67.40),
    "flowers": (86.85, 92.18),
    "traffic-signs": (46.48, 83.55),
    "mscoco": (39.87, 55.75),
}


def lines(result: dict[str, Any]) -> Iterator[str]:
    """Published figures are shown only beside the episodes that they were measured on."""
    if "sources" not in result:
        yield from outline(result)
        return
    comparable = (result["task"], result.get("ways"), result.get("shots"), result["split"]) == (
        "standard",
        None,
        None,
        "test",
    )
    methods = PUBLISHED_METHODS if comparable else ()
    rows = [
        [name, "seen" if row["seen"] else "unseen", row["classes"], format_metric("", row["accuracy"])]
        + [f"{score:.2f}%" for score in PUBLISHED[name][: len(methods)]]
        for name, row in result["sources"].items()
    ]
    mean = ["mean", "", "", f"{result['accuracy']['mean']:.2%}", *[""] * len(methods)]
    yield text_table(["source", "in training", "classes", result["learner"], *methods], [*rows, mean])
    yield from (f"{name}: {row['note']}" for name, row in result["sources"].items() if row["note"])
    yield from (f"{name} was passed over. {reason}." for name, reason in result["passed_over"].items())
