"""The comparison's plots and its GIF."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from envmap.grid import pictures
from envmap.grid.answers import WHOLE_WALK
from envmap.grid.episodes import Walk
from envmap.grid.mapper import Mapper
from envmap.reports.plots import Plot, Series, write_plots
from envmap.workflows.comparison.rows import Row
from envmap.workflows.loading import open_network

FEWEST_CELLS_IN_A_BIN = 50  # a thinner bin shows only noise


def write_figures(folder: Path, rows: Mapping[str, Row], horizons: Sequence[int]) -> dict[str, str]:
    """Returns the caption of each file written."""
    rows = {name: row for name, row in rows.items() if row.runs}
    mapping = {name: row for name, row in rows.items() if row.averaged().per_task("cell_accuracy") is not None}
    figures = {
        "learning.png": (
            "Learning curves, on validation tasks.",
            [
                Plot("training steps", "recognition (%)", _curves(rows, "recognition", 100), log_x=True),
                Plot("training steps", "unseen cells right (%)", _curves(rows, "unseen_accuracy", 100), log_x=True),
            ],
        ),
        "walking.png": (
            "Map accuracy against steps walked. A walk that has ended keeps its last map.",
            [
                Plot("steps walked", "cells right (%)", _by_steps(mapping, "cell_accuracy", horizons)),
                Plot("steps walked", "exact maps (%)", _by_steps(mapping, "exact_maps", horizons)),
            ],
        ),
        "reliability.png": (
            "Reliability on unseen cells after the whole walk. A calibrated map lies on the diagonal.",
            [Plot("confidence", "share right", _reliability(mapping), diagonal=True)],
        ),
        "precisions.png": (
            "The variance of the global experts' precisions over that of their means (the POEM paper's appendix A.6).",
            [Plot("training steps", "variance ratio", _curves(rows, "precision_variance_ratio", 1), True, True)],
        ),
    }
    learners, references = ([name for name, row in rows.items() if row.is_reference == kind] for kind in (False, True))
    captions = {}
    for name, (caption, plots) in figures.items():
        if drawn := [plot for plot in plots if plot.series]:
            write_plots(folder / name, drawn, learners, references)
            captions[name] = caption
    return captions


def write_film(path: Path, rows: Mapping[str, Row], walk: Walk, heading: str, paste: bool) -> bool:
    """Each mapping learner's first run on one walk. Returns whether there was any."""
    estimates = {}
    for name, row in rows.items():
        run = next(iter(row.runs.values()), None)
        if run and run.folder and run.scores.per_task("cell_accuracy") is not None:
            mapper = Mapper(open_network(run.folder, "cpu", name))
            estimates[name.rpartition(":")[2]] = pictures.live_estimates(mapper, walk, paste)
    if estimates:
        pictures.write_gif(path, pictures.side_by_side_frames(walk, estimates, heading))
    return bool(estimates)


def _curves(rows: Mapping[str, Row], key: str, scale: float) -> dict[str, Series]:
    series = {}
    for name, row in rows.items():
        curves = [summary.curve for summary in row.summaries]
        if curves and all(curve and all(key in point for point in curve) for curve in curves):
            values = np.array([[point[key] for point in curve] for curve in curves])
            series[name] = Series([point["step"] for point in curves[0]], scale * values)
    return series


def _by_steps(rows: Mapping[str, Row], key: str, horizons: Sequence[int]) -> dict[str, Series]:
    views = [horizon for horizon in horizons if horizon != WHOLE_WALK]
    return {
        name: Series(
            np.subtract(views, 1),
            100 * np.array([[run.scores.arrays[f"{key}@{n}"].mean() for n in views] for run in row.runs.values()]),
        )
        for name, row in rows.items()
    }


def _reliability(rows: Mapping[str, Row]) -> dict[str, Series]:
    series = {}
    for name, row in rows.items():
        count, confidence, right = row.averaged().arrays[f"bins@{WHOLE_WALK}"].sum(axis=0)
        if (filled := count >= FEWEST_CELLS_IN_A_BIN).any():
            series[name] = Series(confidence[filled] / count[filled], (right[filled] / count[filled])[None])
    return series
