"""`envmap compare`."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import torch
from annotated_types import Interval

from envmap import storage
from envmap.agents.registry import AgentLike
from envmap.arguments import JsonArgs, checked
from envmap.config import (
    COMPARED_SEEDS,
    COMPARED_STEPS,
    DEFAULT_LEARNERS,
    MOST_COMPARED_TASKS,
    Count,
    EncoderName,
    Form,
    PoseConfig,
    PoseSource,
    Preset,
    SplitRule,
    TrainConfig,
    override,
)
from envmap.core.devices import Device
from envmap.errors import require
from envmap.grid.evaluation.learners import LearnedMethod
from envmap.grid.evaluation.scoring import RATES, MapScores, score
from envmap.grid.evaluation.tracking import with_pose_source
from envmap.grid.mapping.loading import open_network
from envmap.grid.sensors.registry import SensorLike
from envmap.grid.tasks.eval_tasks import EvalTask
from envmap.imports import is_importable, is_object_name
from envmap.learners.base import LiveLearner
from envmap.learners.registry import LearnerName
from envmap.workflows.common.comparison import CompareConfig, Comparison, compared_learners, run_comparison
from envmap.workflows.common.report import Description
from envmap.workflows.common.rows import Row
from envmap.workflows.common.settings import Choices, Settings, read_config
from envmap.workflows.common.training import Result, RunOptions, TrainingJob
from envmap.workflows.maps.compare_report import FILM, HORIZONS, describe_maps, table_for
from envmap.workflows.maps.evaluate import EvalSet
from envmap.workflows.maps.suite import TEST_TASKS, run_suite, table
from envmap.workflows.maps.training import MAPPER_SETTINGS, MapTraining, agent_loader, chosen_sensor, plan_training
from envmap.workflows.maps.worlds import world_of_run
from envmap.worlds.minigrid.references.registry import REFERENCES
from envmap.worlds.registry import EnvLike


class MapComparison(Comparison):
    """The test tasks are those of the file `tasks`, or else the first `episodes` of the test split."""

    schema = MAPPER_SETTINGS
    scores_type = MapScores
    fixed = ("split",)
    reference_names = REFERENCES
    figures = ("learning.png", "walking.png", "reliability.png", "precisions.png", FILM)
    tasks: list[EvalTask]
    facts: dict[str, Any]  # about them

    def __init__(
        self,
        choices: Choices,
        tasks: storage.PathLike | None,
        episodes: int | None,
        paste: bool,
        pose_config: PoseConfig,
        allow_pickle: bool,
    ) -> None:
        require(not choices.get("data"), "compare takes no data. Give a folder of a World's episodes as --env.")
        self.world = world_of_run(choices)
        self.sensor, self.sensor_settings = chosen_sensor(choices, self.world)
        self.load_agents = agent_loader(choices, [self.world], self.sensor, allow_pickle)
        self.split_rule = choices.get("split", TrainConfig.split)
        self.task_file = tasks
        self.episodes = episodes
        self.config = override(self.world.eval_config, tasks=episodes)
        self.paste = paste
        self.pose_config = pose_config
        self.allow_pickle = allow_pickle

    def job(self, choices: Choices) -> TrainingJob:
        steps = choices.get("schedule.steps", COMPARED_STEPS)
        job = plan_training(choices.also({"schedule.steps": steps}), self.allow_pickle, [self.world])
        require(
            self.pose_config.pose == "true" or issubclass(job.learner, LiveLearner),
            f"{job.config.learner} keeps no live belief, and so needs the true pose. Leave it out.",
        )
        return job

    def objects(self) -> list[str]:
        agents = self.load_agents()
        objects = list(filter(is_object_name, (self.world.env_id, agents.support.name, agents.query.name)))
        return objects if is_importable(type(self.sensor)) else [*objects, self.sensor_settings["sensor"]]

    def inputs(self) -> list[storage.PathLike]:
        return [*self.world.files, *filter(None, [self.task_file])]

    def draw_tasks(self) -> None:
        if self.task_file is None:
            eval_set = EvalSet.drawn(
                self.load_agents().slipping(self.pose_config.slip), self.config, "test", self.split_rule
            )
        else:
            eval_set = EvalSet.read(self.task_file, self.world, self.episodes, self.pose_config.slip)
        self.tasks = [task for batch in eval_set.batches("test tasks") for task in batch]
        self.facts = eval_set.facts

    def references(self) -> list[str]:
        return self.world.references(self.sensor, self.pose_config.pose == "true")

    def digest(self) -> str:
        digest = hashlib.sha256(repr((self.paste, HORIZONS, RATES)).encode())
        if self.pose_config != PoseConfig():
            digest.update(repr(self.pose_config).encode())
        for task in self.tasks:
            digest.update(task.poses.tobytes() + task.labels.tobytes())
            for walk in task.walks:
                digest.update(walk.layout.grid.tobytes() + walk.actions.tobytes())
        return digest.hexdigest()

    def score_run(self, job: MapTraining, folder: Path, device: torch.device) -> MapScores:
        method = LearnedMethod(open_network(folder, device, job.learner, job.sensor))
        return score(
            with_pose_source(self.pose_config, method, self.world, job.label),
            self.tasks,
            HORIZONS,
            self.paste,
            label=job.label,
        )

    def score_reference(self, name: str) -> MapScores:
        reference = self.world.make_reference(name, self.sensor)
        return score(with_pose_source(self.pose_config, reference, self.world, name), self.tasks, HORIZONS)

    def describe(self, rows: Mapping[str, Row], seeds: list[int], figures: Path) -> Description:
        config = next((row.job.plan.config for row in rows.values() if row.jobs), TrainConfig())
        facts = self.facts | {
            **self.sensor_settings,
            "encoder": config.network.encoder,
            "form": config.network.form,
            "preset": config.network.preset,
            "width": config.network.width,
            "steps": config.schedule.steps,
            "seeds": seeds,
            "split_by": self.split_rule,
            "paste": self.paste,
            **self.pose_config.facts,
        }
        return describe_maps(rows, facts, self.tasks[0].walks[0], self.sensor, self.pose_config, figures)


@checked
def compare(
    env: EnvLike | None = None,
    out: storage.PathLike | None = None,
    *,
    learners: LearnerName | list[LearnerName] | None = None,
    seeds: Count = COMPARED_SEEDS,
    sweep: Settings | None = None,
    jobs: Count | None = 1,
    config: storage.PathLike | None = None,
    settings: Settings | None = None,
    seed: int | None = None,
    steps: int | None = None,
    learning_rate: float | None = None,
    width: int | None = None,
    encoder: EncoderName | None = None,
    form: Form | None = None,
    preset: Preset | None = None,
    split: SplitRule | None = None,
    tasks: storage.PathLike | None = None,
    episodes: Annotated[int, Interval(ge=1, le=MOST_COMPARED_TASKS)] | None = None,
    paste: bool = False,
    env_args: JsonArgs = None,
    sensor: SensorLike | None = None,
    sensor_args: JsonArgs = None,
    pose: PoseSource = PoseConfig.pose,
    slip: float = PoseConfig.slip,
    particles: int = PoseConfig.particles,
    support: AgentLike = None,
    query: AgentLike = None,
    allow_pickle: bool = False,
    device: Device = "auto",
    resume: bool = False,
    force: bool = False,
    suite: bool = False,
) -> Result:
    """Train learners by seeds on the same tasks and write a report, as `envmap compare` does.

    `sweep` gives a list of values for each of some settings. `jobs=None` runs one process per core.
    With `suite`, it runs the six fixed tasks of the benchmark suite.

    Under `learners.NAME` the result has the metrics, `status`, `parameters`, `seconds`, `seeds`, `difference_from_poem`
    (over tasks), `difference_from_poem_over_seeds`, the `baseline` row of those, and any `swept` settings. A rival is
    paired with POEM at the same swept values, and all other rows with POEM's first. Settings that choose the test tasks
    cannot be swept.

    `out` gets `report.md` with its `figures`, `results.json`, `results.csv`, `seeds.csv` with each run's scores and
    settings, and the runs themselves as `learners/NAME/seed-N`. With `jobs` above 1, a script must call this under `if
    __name__ == "__main__":`.
    """
    options = MAPPER_SETTINGS.among(locals())
    run = RunOptions.from_arguments(out, device, resume, force)
    choices = Choices.gather(MAPPER_SETTINGS, [read_config(config, MAPPER_SETTINGS)], options, settings)
    runs = CompareConfig(compared_learners(learners, choices, DEFAULT_LEARNERS), seeds, sweep or {}, jobs)
    pose_config = PoseConfig(pose, slip, particles)
    if suite:
        fixed = (tasks, episodes, paste, pose_config) == (None, None, False, PoseConfig())
        require(fixed, "The suite fixes its test tasks and poses. Leave those options out, or leave --suite out.")
        trained = [each for each in runs.learners if each not in REFERENCES]
        return run_suite(
            partial(_compare_suite_task, runs, run),
            choices,
            trained,
            list(map(MAPPER_SETTINGS.key, runs.sweep)),
            run.out,
        )
    comparison = MapComparison(choices, tasks, episodes, paste, pose_config, allow_pickle)
    for name in set(REFERENCES) - set(comparison.references()):
        require(
            name not in runs.learners,
            f"{name} cannot score {comparison.world.env_id} under this sensor and pose. Leave it out.",
        )
    return run_comparison(comparison, choices, runs, run)


def _compare_suite_task(
    runs: CompareConfig,
    run: RunOptions,
    choices: Choices,
    learners: Sequence[LearnerName],
    pose_config: PoseConfig,
    out: Path,
) -> Result:
    comparison = MapComparison(choices, None, TEST_TASKS, paste=False, pose_config=pose_config, allow_pickle=False)
    return run_comparison(comparison, choices, replace(runs, learners=learners), replace(run, out=out))


def lines(result: Result) -> Iterator[str]:
    """The summary for the terminal."""
    if "suite" in result:
        return iter((table(result), "", f"Report: {result['report']}"))
    return table_for(result).lines(result)
