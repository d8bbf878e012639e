"""What the map track adds to a comparison's report: its words, its plots and its GIF."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from envmap.arguments import by_name
from envmap.config import RENDERED_STEPS, PoseConfig
from envmap.grid.data.walks import Walk
from envmap.grid.evaluation.methods import WHOLE_WALK
from envmap.grid.mapping.compiled_runner import fastest_runner
from envmap.grid.mapping.loading import open_network
from envmap.grid.rendering import pictures
from envmap.grid.sensors.base import Sensor
from envmap.grid.sensors.first_person import CameraSensor
from envmap.grid.sensors.windows import ClassWindow, PictureWindow
from envmap.learners.base import LiveLearner
from envmap.reports.films import write_film
from envmap.reports.plots import Plot, Series
from envmap.reports.tables import as_text
from envmap.workflows.common.report import Description, Figures, Table, curves, machine, precision_figure, write_figures
from envmap.workflows.common.rows import Row
from envmap.workflows.maps.worlds import describe_poses

COLUMNS = {
    "recognition": "recognition",
    "cell_accuracy": "cells",
    "seen_accuracy": "seen",
    "unseen_accuracy": "unseen",
    "exact_maps": "exact maps",
    "wrong_cells": "wrong cells",
    "calibration_error": "calibration error",
}
HORIZONS = (1, 2, 3, 5, 8, 12, 16, 20, 25, 30, 40, WHOLE_WALK)  # views, for the plot of accuracy against steps
TABLE = Table(COLUMNS, ("recognition", "unseen_accuracy", "exact_maps"), "tasks")
_WINDOWS = Table(COLUMNS | {"near_wrong": "near cells wrong"}, ("seen_accuracy", "unseen_accuracy"), "tasks")
TABLES_BY_SENSOR = {  # by sensor
    ClassWindow.name: _WINDOWS,
    PictureWindow.name: _WINDOWS,
    CameraSensor.name: Table(
        {"second_half_accuracy": "walls, second half"} | COLUMNS, ("second_half_accuracy",), "tasks"
    ),
}
FILM = "side-by-side.gif"
FEWEST_CELLS_IN_A_BIN = 50  # a thinner bin shows only noise


def describe_maps(
    rows: Mapping[str, Row], facts: dict[str, Any], walk: Walk, sensor: Sensor, pose_config: PoseConfig, figures: Path
) -> Description:
    """Draws the plots into `figures`, and a GIF of the learners on `walk`."""
    captions = write_figures(figures, rows, _figures(rows))
    if _write_film(figures / FILM, rows, walk, sensor, pose_config, facts["env"], facts["paste"]):
        captions[FILM] = "The first seed of each learner, mapping the first test maze."
    return Description(table_for(facts), facts, facts["env"], _method(facts), _legend(facts), captions)


def table_for(facts: Mapping[str, Any]) -> Table:
    """The table, with the pose among its columns, unless that was given."""
    table = TABLES_BY_SENSOR.get(facts["sensor"], TABLE)
    return table if facts["pose"] == "true" else replace(table, columns={"pose_accuracy": "pose", **table.columns})


def _method(facts: Mapping[str, Any]) -> str:
    network = f"the `{facts['encoder']}` encoder" + (" under the paper preset" if facts["preset"] else "")
    source = facts.get("task_file") or f"{facts['support']} and {facts['query']}"
    return (
        f"Every learner had the {as_text(facts['sensor'])} sensor, {network} at width {facts['width']}, "
        f"{facts['steps']} steps and, for each of the seeds "
        f"{facts['seeds']}, the same training tasks. All met the same {facts['tasks']} test tasks from "
        f"{as_text(source)}: {facts['ways']} ways, {facts['layouts']} distinct layouts, split by {facts['split_by']}. "
        f"{describe_poses(facts)} {as_text(facts.get('note', ''))}"
    ).strip()


def _legend(facts: Mapping[str, Any]) -> str:
    over = "seeds for trained learners, and over tasks for references" if len(facts["seeds"]) > 1 else "tasks"
    maps = "have seen cells pasted in" if facts["paste"] else "are the decoder's alone"
    return (
        f"Intervals are 95% (Student's t), over {over}. Maps {maps}. Parameters include the decoder. Seconds are one "
        f"run's training, with collection and validation, on {machine()}."
    )


def _figures(rows: Mapping[str, Row]) -> Figures:
    mapping = {name: row for name, row in rows.items() if row.runs and "cell_accuracy" in row.averaged().rates()}
    return {
        "learning.png": (
            "Learning curves, on validation tasks.",
            [
                Plot("training steps", "recognition (%)", curves(rows, "recognition", 100), log_x=True),
                Plot("training steps", "unseen cells right (%)", curves(rows, "unseen_accuracy", 100), log_x=True),
            ],
        ),
        "walking.png": (
            "Map accuracy against steps walked. A walk that has ended keeps its last map.",
            [
                Plot("steps walked", "cells right (%)", _by_steps(mapping, "cell_accuracy")),
                Plot("steps walked", "exact maps (%)", _by_steps(mapping, "exact_maps")),
            ],
        ),
        "reliability.png": (
            "Reliability on unseen cells after the whole walk. A calibrated map lies on the diagonal.",
            [Plot("confidence", "share right", _reliability(mapping), diagonal=True)],
        ),
    } | precision_figure(rows)


def _write_film(
    path: Path, rows: Mapping[str, Row], walk: Walk, sensor: Sensor, pose_config: PoseConfig, heading: str, paste: bool
) -> bool:
    """Film each mapping learner's first run on one walk. Returns whether there was any."""
    mappers = {
        name: fastest_runner(open_network(row.folder, "cpu", row.job.learner, sensor))
        for name, row in rows.items()
        if row.folder and issubclass(row.job.learner, LiveLearner)
    }
    titled = {title: mappers[name] for title, name in by_name(mappers, lambda name: name.rpartition(":")[2]).items()}
    if titled:
        walk = walk if walk.readings is None else walk.stopped_after(RENDERED_STEPS)
        write_film(path, pictures.side_by_side_frames(walk, titled, paste, pose_config, heading), len(walk.views))
    return bool(titled)


def _by_steps(rows: Mapping[str, Row], key: str) -> dict[str, Series]:
    views = [horizon for horizon in HORIZONS if horizon != WHOLE_WALK]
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
