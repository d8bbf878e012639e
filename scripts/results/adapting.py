"""Score against training time in a new world: from the general mapper, and from nothing.

    python3 scripts/run.py python scripts/results/adapting.py

Each point is a whole run, since the learning rate falls to zero over a run's length.
"""

from pathlib import Path

import numpy as np

import envmap
from envmap.config import GENERAL_MAPPER
from envmap.reports.plots import Plot, Series, write_plots
from envmap.reports.tables import format_metric, text_table

ROOT = Path(__file__).resolve().parents[2]
WORLD = "MiniGrid-Playground-v0"
ARMS = {f"from {GENERAL_MAPPER}": (GENERAL_MAPPER, (10, 30, 100, 300)), "from nothing": (None, (30, 100, 300, 1000))}
SCORES = {"unseen_accuracy": "unseen cells right (%)", "cell_accuracy": "all cells right (%)"}
NO_EXTRAS = {"validations": 0, "validation_tasks": 1, "settler_steps": 0, "episodes_per_round": 64, "form": "conv"}


def point(start: str | None, steps: int) -> dict:
    out = ROOT / f"runs/results/adapting/{start}-{steps}"
    trained = envmap.train(WORLD, out, start_from=start, steps=steps, settings=NO_EXTRAS, resume=True)
    return envmap.evaluate(out, episodes=25, walked=0.25) | {"steps": steps, "seconds": trained["seconds"]}


def series(points: list[dict], score: str) -> Series:
    band = [[each[score]["mean"] + side * each[score]["ci95"] for each in points] for side in (-1, 1)]
    return Series([each["seconds"] for each in points], 100 * np.array(band))


if __name__ == "__main__":
    arms = {name: [point(start, steps) for steps in lengths] for name, (start, lengths) in ARMS.items()}
    rows = [
        [name, each["steps"], each["seconds"], *(format_metric(score, each[score]) for score in SCORES)]
        for name, points in arms.items()
        for each in points
    ]
    print(text_table(["start", "steps", "seconds", *SCORES.values()], rows))
    plots = [
        Plot("training seconds", label, {name: series(points, score) for name, points in arms.items()}, log_x=True)
        for score, label in SCORES.items()
    ]
    write_plots(ROOT / "assets/adapting.png", plots, list(arms), [])
