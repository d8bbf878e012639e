"""Figures: line plots with a band for their spread, and sheets of panels for a paper."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import LogLocator, NullFormatter

from envmap import storage
from envmap.progress import printable
from envmap.reports.layout import Panel
from envmap.reports.metrics import half_width

REFERENCE_STYLES = ("--", ":", "-.", (0, (8, 2, 1, 2, 1, 2)))
PLOTS_IN_A_ROW = 3
SHEET_SUFFIXES = (".pdf", ".svg")
PANEL_INCHES = 1.45
_STYLE: Any = {"font.size": 8, "text.parse_math": False, "svg.fonttype": "none", "pdf.fonttype": 42, "svg.hashsalt": ""}


class Series(NamedTuple):
    """A line through the mean of the runs, in a band from their least to their greatest."""

    x: Sequence[float] | np.ndarray
    runs: np.ndarray  # [seeds, len(x)]

    @classmethod
    def from_samples(cls, samples: np.ndarray) -> "Series":
        """Of [samples, steps]: a line through the means, whose band is their 95% interval."""
        spread = np.array([half_width(column) or 0.0 for column in samples.T.astype(float)])
        return cls(np.arange(samples.shape[1]), samples.mean(axis=0) + np.outer([-1, 1], spread))


@dataclass(frozen=True)
class Plot:
    """One pair of axes, with a line for each name."""

    x_label: str
    y_label: str
    series: Mapping[str, Series]
    log_x: bool = False
    log_y: bool = False
    diagonal: bool = False
    markers: bool = True
    y_limits: tuple[float | None, float | None] = field(default=(None, None))


def write_plots(path: Path, plots: Sequence[Plot], learners: Sequence[str], references: Sequence[str]) -> None:
    """Side by side, under one legend. A name keeps its colour from figure to figure; references are grey."""
    styles = {name: {"color": f"C{n}", "marker": "os"[n // 10 % 2], "markersize": 3} for n, name in enumerate(learners)}
    dashes = cycle(REFERENCE_STYLES)
    styles |= {name: {"color": "0.3", "linestyle": next(dashes)} for name in references}
    legend_inches = max(1.8, 0.7 + 0.085 * max(map(len, styles)))
    columns = min(len(plots), PLOTS_IN_A_ROW)
    rows = -(-len(plots) // columns)
    figure = Figure(figsize=(4.8 * columns + legend_inches, 3.8 * rows), layout="constrained")
    handles = {}
    for axes, plot in zip(figure.subplots(rows, columns, squeeze=False).flat, plots, strict=False):
        if plot.diagonal:
            axes.axline((1, 1), slope=1, color="0.8", linewidth=1)
        for name, (x, runs) in plot.series.items():
            (handles[name],) = axes.plot(x, runs.mean(axis=0), **styles[name], markevery=None if plot.markers else [])
            if len(x) == 1:
                handles[name].set(markersize=8, linestyle="")
            axes.fill_between(
                x, runs.min(axis=0), runs.max(axis=0), color=styles[name]["color"], alpha=0.15, linewidth=0
            )
        axes.set(xlabel=plot.x_label, ylabel=plot.y_label)
        axes.set(xscale="log" if plot.log_x else "linear", yscale="log" if plot.log_y else "linear")
        if plot.log_x:  # over a short range, matplotlib's own labels run into each other
            axes.xaxis.set(
                major_locator=LogLocator(subs=(1, 3)), major_formatter="{x:g}", minor_formatter=NullFormatter()
            )
        axes.set_ylim(*plot.y_limits)
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
    legend = figure.legend(handles.values(), [""] * len(handles), loc="outside right upper", frameon=False)
    for label, name in zip(legend.get_texts(), handles, strict=True):
        label.set(text=name, parse_math=False)  # a name may hold dollars, or start with an underscore
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=110)
    storage.write_bytes(path, picture.getvalue())


def write_sheet(path: Path, columns: Mapping[str, Sequence[Panel]], key: Mapping[str, str] | None = None) -> None:
    """A table of panels on white, whose words stay text. The first column's titles name the rows.

    A `key` from names to colours goes beside it.
    """
    first = next(iter(columns.values()))
    heights = [PANEL_INCHES * min(1, panel.picture.height / panel.picture.width) + 0.2 for panel in first]
    with rc_context(_STYLE), storage.replacing(path) as file:
        figure = Figure((PANEL_INCHES * len(columns) + 0.3, sum(heights) + 0.2), layout="constrained")
        table = figure.subplots(len(first), len(columns), squeeze=False, height_ratios=heights)
        for column, (name, panels) in zip(table.T, columns.items(), strict=True):
            column[0].set_title(printable(name))
            for axes, panel in zip(column, panels, strict=True):
                axes.imshow(np.asarray(panel.picture), interpolation="none")
                axes.set(xticks=[], yticks=[], xlabel=panel.figure, frame_on=False)
        for axes, panel in zip(table[:, 0], first, strict=True):
            axes.set_ylabel(panel.title)
        if key:
            patches = [Patch(color=colour) for colour in key.values()]
            legend = figure.legend(
                patches, [""] * len(key), loc="outside right upper", ncols=-(-len(key) // 24), frameon=False
            )
            for label, name in zip(legend.get_texts(), key, strict=True):
                label.set_text(name)  # given to `legend`, one that starts with an underscore would be dropped
            figure.set_figwidth(figure.get_figwidth() + legend.get_window_extent().width / figure.dpi)
        figure.savefig(file, format=path.suffix[1:].lower())
