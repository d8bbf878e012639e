"""The plots that both tracks' comparisons share."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from envmap.reports.plots import Plot, Series, write_plots
from envmap.workflows.common.rows import Row

Figures = dict[str, tuple[str, list[Plot]]]
"""By file name, a caption and the plots."""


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
