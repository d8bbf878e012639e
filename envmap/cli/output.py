"""Printing results, for people or as JSON."""

import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from typing import Any

from envmap.errors import EnvmapError
from envmap.progress import is_silent_rank, printable, say
from envmap.reports.tables import format_metric, is_metric, terminal_table, text_table
from envmap.signals import interrupt_once, on_stop

STOPPED = 130
JSON_ONLY = ("settings", "versions")
EXPLAINED = {
    "layouts": "different ones that were walked",
    "coverage": "of the places that it can reach, the share that it visits",
    "path_ratio": "its actions over the fewest possible",
    "objects_error": "squared distance, in cells",
}
SCORE_COLUMNS = {  # those that matter most are first
    "pose_accuracy": "pose",
    "second_half_accuracy": "walls",
    "unseen_accuracy": "unseen cells",
    "wrong_cells": "wrong cells",
    "recognition": "recognition",
    "calibration_error": "calibration",
    "seen_accuracy": "seen cells",
    "exact_maps": "exact maps",
}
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


def show(
    job: Callable[[], dict[str, Any]],
    as_json: bool,
    lines: Callable[[dict[str, Any]], Iterator[str]],
) -> None:
    """Run `job` and print its result. Whatever it prints itself goes to standard error."""
    try:
        with redirect_stdout(sys.stderr), on_stop(interrupt_once):
            result = job()
    except KeyboardInterrupt as stop:
        say(str(stop) or "Stopped.")
        sys.exit(STOPPED)
    if not is_silent_rank():
        write_out(json.dumps(result, indent=2) if as_json else "\n".join(lines(result)))


def write_out(text: str) -> None:
    """To standard output, whose encoding may lack some of the user's letters."""
    encoding = sys.stdout.encoding or "utf-8"
    try:
        print(printable(text).encode(encoding, "backslashreplace").decode(encoding), flush=True)
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python would try again as it exits
        if not isinstance(error, BrokenPipeError):  # a reader such as `head` has all that it wants
            raise EnvmapError(f"Cannot write the result: {error.strerror}. Send it to another place.") from error


def outline(result: dict[str, Any], indent: str = "", parent: str = "") -> Iterator[str]:
    """A line for each key, with nested results indented."""
    result = {key: value for key, value in result.items() if key not in JSON_ONLY and not _is_empty(value)}
    width = max(map(len, result), default=0)
    for key, value in result.items():
        explanation = f"  {EXPLAINED[key]}" if key in EXPLAINED else ""
        if is_metric(value):
            figure = format_metric(parent if parent == "return" else key, value)
            yield f"{indent}{key:<{width}}  {figure}  ({value['over']}: {value['n']}){explanation}"
        elif isinstance(value, dict):
            yield f"{indent}{key}"
            yield from outline(value, indent + "  ", key)
        else:
            words = ", ".join(map(str, value)) if isinstance(value, list) else value
            yield f"{indent}{key:<{width}}  {words}{explanation}"


def _is_empty(value: Any) -> bool:
    return value["mean"] is None if is_metric(value) else value in (None, {}, [])


def score_lines(result: dict[str, Any]) -> Iterator[str]:
    """For `eval`. Beside other methods it is one table, in which a lead is paired by task."""
    if rivals := result.get("against"):
        leads = {f"lead over {name}": row["difference"] for name, row in rivals.items()}
        rows = {result["model"]: result, **rivals, **leads}
        columns = {title: key for key, title in SCORE_COLUMNS.items() if not _is_empty(result.get(key))}
        cells = [
            [name, *(format_metric(key, row.get(key), name in leads) for key in columns.values())]
            for name, row in rows.items()
        ]
        yield "{tasks} tasks on {layouts} different {split} layouts of {env}:".format(**result)
        yield terminal_table(["method", *columns], cells)
        yield "Intervals are 95%, and --json has every score."
    else:
        yield from outline({key: value for key, value in result.items() if key != "classes"})
    if classes := result.get("classes"):
        shares = [[name, *(format_metric("", share) for share in row.values())] for name, row in classes.items()]
        yield text_table(["class", "its cells that are found", "drawn ones that are right"], shares)


def catalogue_lines(catalogue: dict[str, Any]) -> Iterator[str]:
    """`envmap list`, with each entry on one line."""

    def abilities(learner: dict[str, bool]) -> str:
        if not learner["maps"]:
            return "maps from whole walks" if learner["decodes"] else "recognition only"
        return "maps live and merges" if learner["merges"] else "maps live"

    return outline(
        {
            "mappers": {
                name: f"{m['learner']} for {m['env'] or 'any env'}, {m['sensor']} sensor"
                for name, m in catalogue["mappers"].items()
            },
            "agents": {name: f"{a['role']} for {a['env'] or 'any env'}" for name, a in catalogue["agents"].items()},
            "learners": {name: abilities(learner) for name, learner in catalogue["learners"].items()},
            "sensors": catalogue["sensors"],
            "references": catalogue["references"],
        }
    )


def leaderboard_lines(result: dict[str, Any]) -> Iterator[str]:
    """For `fewshot eval`. Published figures stand only beside the episodes that they were measured on."""
    if "sources" not in result:
        yield from outline(result)
        return
    is_their_task = result["task"] == "standard" and not (result.get("ways") or result.get("shots"))
    comparable = is_their_task and result["split"] == "test"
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
