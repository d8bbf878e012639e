"""`envmap compare --suite`: fixed tasks with room between a baseline and the best, in one table and one plot."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from envmap import storage
from envmap.config import DEFAULT_ENV, PoseConfig
from envmap.errors import require
from envmap.grid.evaluation.learners import step_cost
from envmap.grid.mapping.loading import open_network
from envmap.learners.base import LiveLearner
from envmap.learners.registry import PREFIX, LearnerName, find_learner, get_name
from envmap.reports.plots import Plot, Series, write_plots
from envmap.reports.tables import TableStyle, format_metric, markdown_table, text_table
from envmap.workflows.common.comparison import run_folder
from envmap.workflows.common.report import machine
from envmap.workflows.common.settings import Choices
from envmap.workflows.common.training import Result, check_report, versions

VERSION = 1  # raise it with any change to the tasks or their budget
METRIC = "wrong_cells"
TEST_TASKS = 50
BUDGET = {"schedule.steps": 500, "schedule.validations": 0, "validation_tasks": 2, "settler_steps": 0}
BOUNDS = ("baseline", "ceiling")
METHOD_SETTINGS = (PREFIX, "learner", "seed", "threads", "network.", "schedule.learning_rate", "schedule.weight_decay")


@dataclass(frozen=True)
class SuiteTask:
    """A world, a sensor and a source of poses, with the references that bound it."""

    settings: dict[str, Any]
    baseline: str
    ceiling: str | None = None
    pose_config: PoseConfig = field(default_factory=PoseConfig)


TASKS = {
    "crossing": SuiteTask({"env": DEFAULT_ENV}, "occupancy", "bayes"),
    "keyhole-pixels": SuiteTask(
        {
            "env": "MiniGrid-LavaCrossingS11N5-v0",
            "env_args": {"agent_view_size": 3},
            "sensor": "pixels",
            "support": "shortest-path",
        },
        "occupancy",
        "bayes",
    ),
    "camera": SuiteTask({"env": DEFAULT_ENV, "sensor": "camera", "tasks.ways": 10}, "constant"),
    "camera-doors": SuiteTask({"env": "MiniGrid-KeyCorridorS3R3-v0", "sensor": "camera", "tasks.ways": 6}, "constant"),
    "noisy-four-rooms": SuiteTask(
        {
            "env": "MiniGrid-FourRooms-v0",
            "env_args": {"max_steps": 200},
            "sensor": "noisy",
            "sensor_args": {"base": 0.3, "slope": 0.03},
            "tasks.ways": 6,
            "tasks.stages": 2,
        },
        "log-odds",
    ),
    "noisy-tracked": SuiteTask(
        {"env": DEFAULT_ENV, "sensor": "noisy"}, "log-odds", pose_config=PoseConfig("tracked", 0.2, 8)
    ),
}

CompareTask = Callable[[Choices, Sequence[LearnerName], PoseConfig, Path], Result]
"""Runs one task's comparison, with these settings and learners, in this folder."""


def run_suite(
    compare: CompareTask, choices: Choices, learners: Sequence[LearnerName], swept: list[str], out: Path
) -> Result:
    """Compare on every task. Each keeps a full report in a folder of `out`."""
    for key in (*choices.stored, *choices.typed, *swept):
        require(key.startswith(METHOD_SETTINGS), f"The suite fixes {key}. Leave it out, or leave --suite out.")
    files = [out / f"suite.{suffix}" for suffix in ("json", "md", "png")]
    check_report(files)
    tasks = {}
    for name, task in TASKS.items():
        able = [
            each for each in learners if task.pose_config.pose == "true" or issubclass(find_learner(each), LiveLearner)
        ]
        rows = (
            compare(choices.also(BUDGET | task.settings), able, task.pose_config, out / name)["learners"]
            if able
            else {}
        )
        tasks[name] = {
            "baseline": task.baseline,
            "ceiling": task.ceiling,
            **task.settings,
            **task.pose_config.facts,
            "learners": rows,
        }

    first, first_task = next(iter(tasks.items()))
    costs = {}
    stock = gym.make(DEFAULT_ENV).unwrapped
    stock.reset(seed=0)
    for name, row in first_task["learners"].items():
        if row.get("seeds"):
            learner = next(each for each in learners if name.partition(" ")[0] == get_name(each))
            network = open_network(run_folder(out / first, name, int(next(iter(row["seeds"])))), "cpu", learner)
            costs[name] = step_cost(network, partial(stock.step, 0))
    result = {"suite": VERSION, "metric": METRIC, "tasks": tasks, "costs": costs, "report": str(out / "suite.md")}
    result |= {"files": list(map(str, files)), "versions": versions()}
    storage.write_json(out / "suite.json", result)
    write_plots(out / "suite.png", list(_plots(result)), list(costs), list(BOUNDS))
    storage.write_bytes(out / "suite.md", _markdown(result).encode())
    return result


def table(result: Result, style: TableStyle = text_table) -> str:
    """A row for the baseline, each learner and the ceiling."""
    tasks = result["tasks"]

    def scores(name: str) -> list[str]:
        rows = [task["learners"].get(task[name] if name in BOUNDS else name, {}) for task in tasks.values()]
        return ["failed" if row.get("status") == "failed" else format_metric(METRIC, row.get(METRIC)) for row in rows]

    def costs(name: str) -> list[str]:
        cost = result["costs"].get(name)
        return (
            [f"{cost['stock_steps']:.0f}", f"{cost['state_numbers']:,}{' and growing' * cost['grows']}"]
            if cost
            else ["-", "-"]
        )

    learners = [name for name, row in next(iter(tasks.values()))["learners"].items() if not row["reference"]]
    rows = [[name, *scores(name), *costs(name)] for name in ("baseline", *learners, "ceiling")]
    return style(["wrong cells", *tasks, "step", "state"], rows)


def _markdown(result: Result) -> str:
    reports = ", ".join(f"[{name}]({name}/report.md)" for name, task in result["tasks"].items() if task["learners"])
    legend = (
        f"Wrong cells in the decoder's map after a walk, on {TEST_TASKS} tasks of ten test layouts, after "
        f"{BUDGET['schedule.steps']} training steps. Intervals are 95%, over seeds if there are several and else "
        "over tasks. `step` is the time to take in one view and redraw the map, in plain torch and in stock MiniGrid "
        f"steps, on {machine()}. `state` counts the numbers kept for a walk. Both are of the first task. "
        f"A learner that takes whole walks cannot be tracked. Each task's report: {reports}."
    )
    return (
        "\n\n".join([f"# The envmap suite, version {VERSION}", table(result, markdown_table), legend, "![](suite.png)"])
        + "\n"
    )


def _plots(result: Result) -> Iterator[Plot]:
    costs = {name: cost["stock_steps"] for name, cost in result["costs"].items()}
    span = [0, 1.1 * max(costs.values(), default=1)]
    for name, task in result["tasks"].items():
        means: Mapping[str, float] = {
            row: learner_scores[METRIC]["mean"]
            for row, learner_scores in task["learners"].items()
            if METRIC in learner_scores
        }
        series = {row: Series([cost], np.array([[means[row]]])) for row, cost in costs.items() if row in means}
        bounds = {bound: means[task[bound]] for bound in BOUNDS if task[bound] in means}
        series |= {bound: Series(span, np.full((1, 2), mean)) for bound, mean in bounds.items()}
        yield Plot("cost of a step, in stock steps", f"{name}: wrong cells", series, y_limits=(0, None))
