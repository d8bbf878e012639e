"""The comparison's JSON, CSV and Markdown."""

import platform
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from envmap import storage
from envmap.grid.trials import Trial
from envmap.reports.tables import METRIC_FIELDS, csv_table, format_metric, is_metric, markdown_table
from envmap.workflows.comparison.figures import write_figures, write_film
from envmap.workflows.comparison.rows import BASELINE, Row
from envmap.workflows.parallel import usable_cores

COLUMNS = {
    "recognition": "recognition",
    "cell_accuracy": "cells",
    "seen_accuracy": "seen",
    "unseen_accuracy": "unseen",
    "exact_maps": "exact maps",
    "calibration_error": "calibration error",
}
DIFFERENCES = {"difference_from_poem": "tasks", "difference_from_poem_over_seeds": "seeds"}
COMPARED = ("recognition", "unseen_accuracy", "exact_maps")
FILM = "side-by-side.gif"

Results = Mapping[str, Mapping[str, Any]]


def write_report(
    out: Path, rows: Mapping[str, Row], facts: dict[str, Any], trials: Sequence[Trial], horizons: Sequence[int]
) -> dict[str, Any]:
    results = {name: row.result(rows.get(BASELINE)) for name, row in rows.items()}
    result = facts | {"report": str(out / "report.md"), "learners": results}
    storage.write_json(out / "results.json", result)
    storage.write_bytes(out / "results.csv", csv_table([_flat(*item) for item in results.items()]).encode())

    captions = write_figures(out / "figures", rows, horizons)
    if write_film(out / "figures" / FILM, rows, trials[0].walks[0], facts["env"], facts["paste"]):
        captions[FILM] = "The first seed of each learner, mapping the first test maze."
    sections = [f"# Learners on {facts['env']}", _method(facts), main_table(results), _legend(facts)]
    if any(key in row for row in results.values() for key in DIFFERENCES):
        sections += ["## Paired differences from POEM", _differences(results), _DIFFERENCE_LEGEND]
    if failures := [
        f"- {n}, seed {s}: {why}" for n, row in results.items() for s, why in row.get("failures", {}).items()
    ]:
        sections += ["## Failed runs", "\n".join(failures)]
    sections += [
        "## Figures",
        "Bands span the seeds.",
        *(f"{text}\n\n![](figures/{name})" for name, text in captions.items()),
    ]
    storage.write_bytes(out / "report.md", ("\n\n".join(sections) + "\n").encode())
    return result


def main_table(results: Results) -> str:
    rows = []
    for name, row in results.items():
        cells = ["failed" if row["status"] == "failed" else format_metric(key, row.get(key)) for key in COLUMNS]
        failed = f" ({len(row['failures'])} failed)" if row["status"] == "partly failed" else ""
        cost = (f"{row['parameters']:,}", f"{row['seconds']:.0f}") if "parameters" in row else ("-", "-")
        rows.append([name + failed, *cells, *cost])
    return markdown_table(["learner", *COLUMNS.values(), "parameters", "seconds"], rows)


_DIFFERENCE_LEGEND = (
    "Each row less POEM, in points. Over tasks, each task's scores are first averaged over seeds, so the interval "
    "shows the luck of the test tasks. Over seeds, runs of one seed are paired, so it shows the luck of training. "
    "Trust a difference when neither interval includes zero."
)


def _differences(results: Results) -> str:
    columns = [(key, kind) for key in COMPARED for kind in DIFFERENCES if any(kind in row for row in results.values())]
    rows = [
        [name, *(format_metric(key, row.get(kind, {}).get(key), signed=True) for key, kind in columns)]
        for name, row in results.items()
        if "difference_from_poem" in row
    ]
    return markdown_table(["learner", *(f"{COLUMNS[key]}, over {DIFFERENCES[kind]}" for key, kind in columns)], rows)


def _method(facts: Mapping[str, Any]) -> str:
    network = f"the `{facts['encoder']}` encoder" + (" under the paper preset" if facts["preset"] else "")
    source = f"`{facts['task_file']}`" if "task_file" in facts else f"`{facts['support']}` and `{facts['query']}`"
    return (
        f"Every learner had {network} at width {facts['width']}, {facts['steps']} steps and, for each of the seeds "
        f"{facts['seeds']}, the same training tasks. All met the same {facts['tasks']} test tasks from {source}: "
        f"{facts['ways']} ways, {facts['layouts']} distinct layouts, split by {facts['split_by']}. "
        f"{facts.get('note', '')}"
    ).strip()


def _legend(facts: Mapping[str, Any]) -> str:
    over = "seeds for trained learners, and over tasks for references" if len(facts["seeds"]) > 1 else "tasks"
    maps = "have seen cells pasted in" if facts["paste"] else "are the decoder's alone"
    return (
        f"Intervals are 95% (Student's t), over {over}. Maps {maps}. Parameters include the decoder. Seconds are one "
        f"run's training, with collection and validation, on a {usable_cores()}-core {platform.machine()} machine."
    )


def _flat(name: str, row: Mapping[str, Any]) -> dict[str, object]:
    metrics = {key: value for key, value in row.items() if is_metric(value)}
    metrics |= {f"{key}_{kind}": metric for kind in DIFFERENCES for key, metric in row.get(kind, {}).items()}
    flat = {"learner": name} | {key: row.get(key) for key in ("status", "parameters", "seconds")}
    for key, metric in metrics.items():
        flat |= {key if part == "mean" else f"{key}_{part}": metric[part] for part in METRIC_FIELDS}
    return flat
