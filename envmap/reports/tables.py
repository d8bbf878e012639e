"""Metrics as text. Imports nothing heavy, since the command line prints with it."""

import csv
import io
import re
import shutil
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from rich.cells import cell_len, set_cell_size

TableStyle = Callable[[Sequence[str], Sequence[Sequence[object]]], str]
"""`text_table` or `markdown_table`."""

METRIC_FIELDS = ("mean", "ci95", "n", "over")
_DIGITS = {
    "floor_iou": 3,
    "wall_iou": 3,
    "calibration": 3,
    "path_ratio": 3,
    "return": 3,
    "map_error": 3,
    "wrong_cells": 2,
    "expected_errors": 2,
    "objects_error": 2,
    "steps_": 1,
}


def is_metric(value: object) -> bool:
    """Whether a part of a result is a mean with its interval."""
    return isinstance(value, dict) and value.keys() == set(METRIC_FIELDS)


def format_metric(name: str, metric: Mapping[str, Any] | None, signed: bool = False) -> str:
    """Rates as percentages; ratios, calibration errors and counts as they are."""
    if metric is None or metric["mean"] is None:
        return "-"
    digits = next((digits for start, digits in _DIGITS.items() if name.startswith(start)), None)
    scale, digits, unit = (100, 2, "%") if digits is None else (1, digits, "")
    mean = f"{scale * metric['mean']:{'+' if signed else ''}.{digits}f}{'' if signed else unit}"
    return mean if metric["ci95"] is None else f"{mean} ± {scale * metric['ci95']:.{digits}f}"


def text_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """For a terminal: every cell as it is, in columns that allow for wide letters."""
    cells = [[" ".join(str(cell).split()) for cell in row] for row in (header, *rows)]
    widths = [max(cell_len(row[column]) for row in cells) for column in range(len(header))]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(set_cell_size, row, widths)) + " |" for row in cells)


def terminal_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """As `text_table`, without the last columns if the terminal has no room for them."""
    tables = (text_table(header[:count], [row[:count] for row in rows]) for count in range(len(header), 1, -1))
    for table in tables:
        if cell_len(table.partition("\n")[0]) <= shutil.get_terminal_size().columns:
            break
    return table


def markdown_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """As `text_table`, with every cell escaped."""
    return text_table(list(map(as_text, header)), [[as_text(str(cell)) for cell in row] for row in rows])


def csv_table(rows: Sequence[Mapping[str, object]]) -> str:
    """A column for every key of any row. Text is quoted, and never taken for a formula."""
    text = io.StringIO()
    keys = list(dict.fromkeys(key for row in rows for key in row))
    lines: list[Sequence[object]] = [keys, *([row.get(key) for key in keys] for row in rows)]
    csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC).writerows(map(_inert, line) for line in lines)
    return text.getvalue()


def _inert(cell: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def as_text(name: str) -> str:
    """Escapes all that Markdown would take for markup. An underscore inside a word is none."""
    return re.sub(r"[\\<>\[\]*`|~&$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(name.split()))
