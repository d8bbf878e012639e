"""A comparison's JSON, CSV and Markdown, for either track."""

import platform
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from envmap import storage
from envmap.reports.tables import METRIC_FIELDS, as_text, csv_table, format_metric, is_metric, markdown_table
from envmap.workflows.common.parallel import usable_cores
from envmap.workflows.common.rows import BASELINE, Row

DIFFERENCES = ("difference_from_poem", "difference_from_poem_over_seeds")
_DIFFERENCE_LEGEND = (
    "Each row less POEM, in points. Over {0}, scores are first averaged over seeds, so the interval shows the luck "
    "of the test {0}. Over seeds, runs of one seed are paired, so it shows the luck of training. Trust a difference "
    "when neither interval includes zero."
)

Results = Mapping[str, Mapping[str, Any]]


@dataclass(frozen=True)
class Report:
    columns: Mapping[str, str]  # each metric's heading
    compared: tuple[str, ...]  # the metrics whose differences from POEM are shown
    unit: str  # what the track calls its tasks

    def write(
        self,
        out: Path,
        rows: Mapping[str, Row],
        facts: dict[str, Any],
        subject: str,
        method: str,
        legend: str,
        captions: Mapping[str, str],
    ) -> dict[str, Any]:
        """`captions` are of the files in `figures`. Returns what the JSON holds."""
        results = {name: row.result(rows.get(BASELINE)) for name, row in rows.items()}
        result = facts | {"report": str(out / "report.md"), "learners": results}
        storage.write_json(out / "results.json", result)
        storage.write_bytes(out / "results.csv", csv_table([_flat(*item) for item in results.items()]).encode())

        sections = [f"# Learners on {subject}", method, self._table(results), legend]
        if any(key in row for row in results.values() for key in DIFFERENCES):
            differences = self._differences(results)
            sections += ["## Paired differences from POEM", differences, _DIFFERENCE_LEGEND.format(self.unit)]
        if failures := [
            f"- {n}, seed {s}: {as_text(why)}" for n, row in rows.items() for s, why in row.failures.items()
        ]:
            sections += ["## Failed runs", "\n".join(failures)]
        sections += ["## Figures", "Bands span the seeds."]
        sections += [f"{text}\n\n![](figures/{name})" for name, text in captions.items()]
        storage.write_bytes(out / "report.md", ("\n\n".join(sections) + "\n").encode())
        return result

    def lines(self, result: dict[str, Any]) -> Iterator[str]:
        """For the terminal."""
        yield from (self._table(result["learners"]), "", f"Report: {result['report']}")

    def _table(self, results: Results) -> str:
        rows = []
        for name, row in results.items():
            cells = [
                "failed" if row["status"] == "failed" else format_metric(key, row.get(key)) for key in self.columns
            ]
            failed = f" ({len(row['failures'])} failed)" if row["status"] == "partly failed" else ""
            cost = (f"{row['parameters']:,}", f"{row['seconds']:.0f}") if "parameters" in row else ("-", "-")
            rows.append([name + failed, *cells, *cost])
        return markdown_table(["learner", *self.columns.values(), "parameters", "seconds"], rows)

    def _differences(self, results: Results) -> str:
        over = dict(zip(DIFFERENCES, (self.unit, "seeds"), strict=True))
        columns = [
            (key, pairing)
            for key in self.compared
            for pairing in over
            if any(pairing in row for row in results.values())
        ]
        rows = [
            [name, *(format_metric(key, row.get(pairing, {}).get(key), signed=True) for key, pairing in columns)]
            for name, row in results.items()
            if DIFFERENCES[0] in row
        ]
        return markdown_table(
            ["learner", *(f"{self.columns[key]}, over {over[pairing]}" for key, pairing in columns)], rows
        )


def machine() -> str:
    return f"a {usable_cores()}-core {platform.machine()} machine"


def _flat(name: str, row: Mapping[str, Any]) -> dict[str, object]:
    metrics = {key: value for key, value in row.items() if is_metric(value)}
    metrics |= {f"{key}_{pairing}": metric for pairing in DIFFERENCES for key, metric in row.get(pairing, {}).items()}
    flat = {"learner": name} | {key: row.get(key) for key in ("status", "parameters", "seconds")}
    for key, metric in metrics.items():
        flat |= {key if part == "mean" else f"{key}_{part}": metric[part] for part in METRIC_FIELDS}
    return flat
