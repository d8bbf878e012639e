"""A figure for a paper: a table of panels on white, whose words stay text."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from envmap import storage
from envmap.reports.layout import Panel

SHEET_SUFFIXES = (".pdf", ".svg")
PANEL_INCHES = 1.45
_STYLE: Any = {"font.size": 8, "text.parse_math": False, "svg.fonttype": "none", "pdf.fonttype": 42, "svg.hashsalt": ""}


def write_sheet(path: Path, columns: Mapping[str, Sequence[Panel]]) -> None:
    """Each column under its name. The first one's titles name the rows."""
    first = next(iter(columns.values()))
    heights = [PANEL_INCHES * min(1, panel.picture.height / panel.picture.width) + 0.2 for panel in first]
    with rc_context(_STYLE), storage.replacing(path) as file:
        figure = Figure((PANEL_INCHES * len(columns) + 0.3, sum(heights) + 0.2), layout="constrained")
        table = figure.subplots(len(first), len(columns), squeeze=False, height_ratios=heights)
        for column, (name, panels) in zip(table.T, columns.items(), strict=True):
            column[0].set_title(name)
            for axes, panel in zip(column, panels, strict=True):
                axes.imshow(np.asarray(panel.picture), interpolation="none")
                axes.set(xticks=[], yticks=[], xlabel=panel.figure, frame_on=False)
        for axes, panel in zip(table[:, 0], first, strict=True):
            axes.set_ylabel(panel.title)
        figure.savefig(file, format=path.suffix[1:].lower())
