"""A comparison's JSON, CSV, Markdown and shared plots, for either track."""

import json
import platform
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from envmap import storage
from envmap.reports.plots import Plot, Series, write_plots
from envmap.reports.tables import (
    METRIC_FIELDS,
    TableStyle,
    as_text,
    csv_table,
    format_metric,
    is_metric,
    markdown_table,
    terminal_table,
)
from envmap.workflows.common.parallel import usable_cores
from envmap.workflows.common.rows import Row, gather_results
from envmap.workflows.common.settings import flatten_settings
from envmap.workflows.common.training import Result, versions

DIFFERENCES = ("difference_from_poem", "difference_from_poem_over_seeds")
REPORT_FILES = ("results.json", "report.md", "results.csv", "seeds.csv")
_DIFFERENCE_LEGEND = (
    "Each row less POEM, in points. Over {0}, scores are first averaged over seeds, so the interval shows the luck "
    "of the test {0}. Over seeds, runs of one seed are paired, so it shows the luck of training. Trust a difference "
    "when neither interval includes zero."
)

Results = Mapping[str, Mapping[str, Any]]
Figures = dict[str, tuple[str, list[Plot]]]
"""By file name, a caption and the plots."""


@dataclass(frozen=True)
class Table:
    """How a track shows its results."""

    columns: Mapping[str, str]  # each metric's heading
    compared: tuple[str, ...]  # the metrics whose differences from POEM are shown
    unit: str  # what the track calls its tasks

    def lines(self, result: Result) -> Iterator[str]:
        """For the terminal."""
        first = {key: self.columns[key] for key in ("pose_accuracy", *self.compared) if key in self.columns}
        shown = replace(self, columns=first | dict(self.columns))
        yield from (shown.scores(result["learners"], terminal_table), "", f"Report: {result['report']}")
        yield "Beside it: results.json, results.csv, seeds.csv, figures and learners"

    def scores(self, results: Results, style: TableStyle) -> str:
        """A row for each learner and reference."""
        rows = []
        for name, row in results.items():
            cells = [
                "failed" if row["status"] == "failed" else format_metric(key, row.get(key)) for key in self.columns
            ]
            failed = f" ({len(row['failures'])} failed)" if row["status"] == "partly failed" else ""
            cost = (f"{row['parameters']:,}", f"{row['seconds']:.0f}") if "parameters" in row else ("-", "-")
            rows.append([name + failed, *cells, *cost])
        return style(["learner", *self.columns.values(), "parameters", "seconds"], rows)

    def differences(self, results: Results) -> str:
        """A row for each that is paired with POEM."""
        paired = {name: row for name, row in results.items() if "baseline" in row}
        units = zip(DIFFERENCES, (self.unit, "seeds"), strict=True)
        over = {pairing: unit for pairing, unit in units if any(pairing in row for row in paired.values())}
        columns = list(product(self.compared, over))
        rows = [
            [name, row["baseline"], *(format_metric(key, row.get(by, {}).get(key), signed=True) for key, by in columns)]
            for name, row in paired.items()
        ]
        return markdown_table(
            ["learner", "less", *(f"{self.columns[key]}, over {over[by]}" for key, by in columns)], rows
        )


@dataclass(frozen=True)
class Description:
    """A track's part of the report."""

    table: Table
    facts: dict[str, Any]  # the top-level keys of the JSON
    subject: str  # of the title
    method: str
    legend: str
    captions: Mapping[str, str]  # of the files in `figures`


def write_report(out: Path, rows: Mapping[str, Row], description: Description) -> Result:
    """Returns what `results.json` holds."""
    results = gather_results(rows)
    result = description.facts | {"report": str(out / "report.md"), "learners": results}
    files = [*(out / name for name in REPORT_FILES), *(out / "figures" / name for name in description.captions)]
    result |= {"files": list(map(str, files)), "settings": _shared_settings(rows), "versions": versions()}
    storage.write_json(out / "results.json", result)
    by_learner = [{"learner": name} | _flat(row) for name, row in results.items()]
    storage.write_bytes(out / "results.csv", csv_table(by_learner).encode())
    storage.write_bytes(out / "seeds.csv", csv_table(list(_by_seed(rows))).encode())
    storage.write_bytes(out / "report.md", _markdown(rows, results, description).encode())
    return result


def machine() -> str:
    """In a few words, for a table's legend."""
    return f"a {usable_cores()}-core {platform.machine()} machine"


def _shared_settings(rows: Mapping[str, Row]) -> dict[str, Any]:
    """The first run's, less its learner. A row's `swept` override them."""
    first = next((row.job.settings() for row in rows.values() if row.jobs), {})
    return {key: value for key, value in first.items() if key != "learner"}


def _markdown(rows: Mapping[str, Row], results: Results, description: Description) -> str:
    table = description.table
    sections = [f"# Learners on {as_text(description.subject)}", description.method]
    if any(row.swept for row in rows.values()):
        sections.append("That describes the first row. Each row's name gives the settings that the sweep changed.")
    sections += [table.scores(results, markdown_table), description.legend]
    if any("baseline" in row for row in results.values()):
        sections += [
            "## Paired differences from POEM",
            table.differences(results),
            _DIFFERENCE_LEGEND.format(table.unit),
        ]
    failures = [
        f"- {as_text(name)}, seed {seed}: {as_text(reason)}"
        for name, row in rows.items()
        for seed, reason in row.failures.items()
    ]
    if failures:
        sections += ["## Failed runs", "\n".join(failures)]
    sections += ["## Figures", "Bands span the seeds."]
    sections += [f"{text}\n\n![](figures/{name})" for name, text in description.captions.items()]
    sections.append("Made with envmap {envmap} and torch {torch}.".format(**versions()))
    return "\n\n".join(sections) + "\n"


def _flat(result: Mapping[str, Any]) -> dict[str, object]:
    """A row's result as the cells of a CSV line."""
    metrics = {key: value for key, value in result.items() if is_metric(value)}
    metrics |= {
        f"{key}_{pairing}": metric for pairing in DIFFERENCES for key, metric in result.get(pairing, {}).items()
    }
    flat = {key: result.get(key) for key in ("status", "parameters", "seconds")}
    for key, metric in metrics.items():
        flat |= {key if part == "mean" else f"{key}_{part}": metric[part] for part in METRIC_FIELDS}
    return flat


def _by_seed(rows: Mapping[str, Row]) -> Iterator[dict[str, object]]:
    """A CSV line for each trained run, with its scores, all its settings and the versions."""
    for name, row in rows.items():
        for seed, job in row.jobs.items():
            runs = {seed: row.runs[seed]} if seed in row.runs else {}
            alone = Row({seed: job}, runs=runs, failures={} if runs else row.failures)
            settings = dict(flatten_settings(job.settings()))
            line = {"row": name, "learner": settings["learner"], "seed": seed} | _flat(alone.result())
            line |= {key: json.dumps(value) if isinstance(value, dict) else value for key, value in settings.items()}
            yield line | {f"{package}_version": version for package, version in versions().items()}


def write_figures(folder: Path, rows: Mapping[str, Row], figures: Figures) -> dict[str, str]:
    """Returns the caption of each file written. A plot with nothing in it is left out."""
    learners, references = (
        [name for name, row in rows.items() if row.is_reference == wanted] for wanted in (False, True)
    )
    captions = {}
    for name, (caption, plots) in figures.items():
        if drawn := [plot for plot in plots if plot.series]:
            write_plots(folder / name, drawn, learners, references)
            captions[name] = caption
    return captions


def precision_figure(rows: Mapping[str, Row]) -> Figures:
    """For the learners that have precisions."""
    caption = "The variance of the global experts' precisions over that of their means (the POEM paper's appendix A.6)."
    plot = Plot("training steps", "variance ratio", curves(rows, "precision_variance_ratio", 1), True, True)
    return {"precisions.png": (caption, [plot])}


def curves(rows: Mapping[str, Row], key: str, scale: float) -> dict[str, Series]:
    """The validation score `key` against steps, times `scale`, for the rows that logged it."""
    series = {}
    for name, row in rows.items():
        runs = [summary.curve for summary in row.summaries]
        if runs and all(curve and all(key in point for point in curve) for curve in runs):
            values = np.array([[point[key] for point in curve] for curve in runs])
            series[name] = Series([point["step"] for point in runs[0]], scale * values)
    return series
