"""`envmap eval`: scoring a trained run or a reference, on tasks that `compare` also uses."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

from annotated_types import Interval

from envmap import storage
from envmap.agents.pairs import AgentPair
from envmap.agents.registry import AgentLike, default_agent
from envmap.arguments import JsonArgs, by_name, checked, parse_json_args, to_list
from envmap.config import (
    MOST_PASSES,
    EvalConfig,
    PoseConfig,
    PoseSource,
    ScoredEpisodes,
    Share,
    Split,
    SplitRule,
    TrainConfig,
    override,
)
from envmap.core.devices import Device, cpu_threads, resolve_device
from envmap.errors import require
from envmap.grid.adapter import WorldAdapter
from envmap.grid.api.loading import ModelLike, Supplied, network_for
from envmap.grid.evaluation.learners import LearnedMethod
from envmap.grid.evaluation.methods import Method, list_walks
from envmap.grid.evaluation.scoring import MapScores, score
from envmap.grid.evaluation.tracking import with_pose_source
from envmap.grid.evaluation.whole_maps import score_whole_maps
from envmap.grid.model.network import MapNetwork
from envmap.grid.sensors.base import Sensor
from envmap.grid.sensors.registry import SensorLike, make_sensor, sensor_name, sensor_of
from envmap.grid.tasks.buffer import trained_on
from envmap.grid.tasks.eval_tasks import EvalTask
from envmap.imports import is_object_name
from envmap.learners.registry import LearnerName
from envmap.progress import progress
from envmap.workflows.common.training import Result, versions
from envmap.workflows.maps.training import MAPPER_SETTINGS
from envmap.workflows.maps.worlds import env_or_data, say_split_note
from envmap.worlds.minigrid.references.registry import REFERENCES
from envmap.worlds.minigrid.task_files import read_task_file
from envmap.worlds.registry import EnvLike, resolve_world

TASKS_AT_ONCE = 100


class EvalSet:
    """Tasks that are made as they are needed, and can be gone through once. `facts` is whole after that."""

    def __init__(self, world: WorldAdapter, tasks: Iterator[EvalTask], count: int, source: Mapping[str, Any]) -> None:
        self.tasks = tasks
        self.count = count
        self.source = {"env": world.env_id, **source}
        self.ways = 0
        self.layout_ids: Counter[str] = Counter()

    @staticmethod
    def drawn(
        agents: AgentPair, config: EvalConfig, split: Split, rule: SplitRule, network: MapNetwork | None = None
    ) -> "EvalSet":
        """Fresh tasks from a split, for scoring `network` if that is known."""
        source: Result = say_split_note(agents.world, split, network)
        source |= {"seed": config.seed, "support": agents.support.name, "query": agents.query.name}
        return EvalSet(agents.world, agents.eval_tasks(config, split, rule), agents.count_tasks(config, split), source)

    @staticmethod
    def read(path: storage.PathLike, world: WorldAdapter, count: int | None, slip: float = 0.0) -> "EvalSet":
        """The first `count` tasks of a file, or all."""
        require(not slip, "The walks of a task file are fixed, so they cannot slip. Leave --slip or --tasks out.")
        tasks = read_task_file(Path(path), world)[:count]
        return EvalSet(world, iter(tasks), len(tasks), {"task_file": str(path)})

    @property
    def facts(self) -> dict[str, Any]:
        return self.source | {"tasks": self.count, "ways": self.ways, "layouts": len(self.layout_ids)}

    def batches(self, label: str) -> Iterator[list[EvalTask]]:
        """Shows progress under `label`."""
        done = 0
        with progress(label, self.count) as report:
            while batch := list(islice(self.tasks, TASKS_AT_ONCE)):
                self.ways = max(self.ways, *(len(task.walks) for task in batch))
                self.layout_ids.update(walk.layout.id for walk in list_walks(batch))
                yield batch
                done += len(batch)
                report(done, "")


@checked
def evaluate(
    model: ModelLike,
    env: EnvLike | None = None,
    *,
    data: storage.PathLike | None = None,
    tasks: storage.PathLike | None = None,
    episodes: ScoredEpisodes | None = None,
    seed: int = EvalConfig.seed,
    split: Split = "test",
    paste: bool = False,
    whole_maps: bool = True,
    walked: Share = 1.0,
    passes: Annotated[int, Interval(ge=1, le=MOST_PASSES)] = 1,
    against: ModelLike | tuple[ModelLike, ...] | list[ModelLike] = (),
    support: AgentLike = None,
    query: AgentLike = None,
    allow_pickle: bool = False,
    learner: LearnerName | None = None,
    env_args: JsonArgs = None,
    sensor: SensorLike | None = None,
    sensor_args: JsonArgs = None,
    pose: PoseSource = PoseConfig.pose,
    slip: float = PoseConfig.slip,
    particles: int = PoseConfig.particles,
    device: Device = "auto",
) -> Result:
    """Score recognition, maps and calibration, as `envmap eval` does. A model may be a loaded mapper.

    The metrics are at the top level of the result. Those of each of `against` are under `against.NAME`, with the
    model's paired lead in `difference`. Maps are the decoder's alone, unless `paste` is true.

    `data` is a folder of a `World`'s episodes, in place of `env`. Those of the `split` are scored, once each.
    """
    resolve_device(device)
    pose_config = PoseConfig(pose, slip, particles)
    require(passes == 1 or pose == "true", "Between --passes the agent is put back, which needs --pose true.")
    network = _network(model, device, Supplied(learner, sensor, sensor_args))
    world = resolve_world(env_or_data(env, data), env_args, network.manifest.world if network else None)
    config = override(world.eval_config, seed=seed, tasks=episodes)
    trained = (
        network.manifest.config
        if network
        else TrainConfig(sensor=world.facts.sensor, sensor_args=world.facts.sensor_args)
    )
    name = trained.sensor if sensor is None else sensor_name(sensor)
    arguments = (trained.sensor_args if name == trained.sensor else {}) | parse_json_args(sensor_args, "--sensor-args")
    reader = network.sensor if network else sensor_of(world.facts).replaced_by(make_sensor(sensor or name, arguments))
    method = _method(model, network, world, reader, pose_config)
    others = to_list(against)
    rivals = {name: _rival(other, device, world, reader, pose_config) for name, other in by_name(others, str).items()}
    rule = trained.split
    support = support or default_agent(world, "optimal", reader, is_scored=True)
    agents = AgentPair.named(world, support, query, allow_pickle)
    require(
        pose == "true" or agents.support.takes_actions, "A survey jumps from scan to scan, which needs --pose true."
    )
    agents = agents.slipping(slip)

    with cpu_threads(1):
        eval_set = (
            EvalSet.drawn(agents, config, split, rule, network)
            if tasks is None
            else EvalSet.read(tasks, world, episodes, slip)
        )
        by_batch = []
        for batch in eval_set.batches(f"scoring {model}"):
            cut = [task.walked(walked, passes) for task in batch]
            by_batch.append([_scores(each, cut, world, paste, whole_maps) for each in (method, *rivals.values())])
    scores, *rival_scores = map(MapScores.joined, zip(*by_batch, strict=True))

    result = {"model": str(model), **eval_set.facts, "sensor": name, "sensor_args": arguments}
    result |= {"walked": walked, "passes": passes, "paste": paste, **pose_config.facts, **scores.metrics()}
    if by_class := scores.by_class(world.legend):
        result["classes"] = by_class
    if network and rule == "seed":
        worlds = [
            world if each.env_id == world.env_id and is_object_name(each.env_id) else resolve_world(None, None, each)
            for each in network.manifest.worlds
        ]
        result["test_layouts_trained_on"] = trained_on(network, eval_set.layout_ids.elements(), worlds)
    for name, theirs in zip(rivals, rival_scores, strict=True):
        result.setdefault("against", {})[name] = theirs.metrics() | {"difference": scores.minus(theirs)}
    if network:
        result["settings"] = MAPPER_SETTINGS.export_settings(network.manifest)
    return result | {"versions": versions()}


def _scores(method: Method, tasks: list[EvalTask], world: WorldAdapter, paste: bool, whole_maps: bool) -> MapScores:
    whole = score_whole_maps(method, tasks, world.judge_whole_maps).arrays if whole_maps else {}
    kinds = world.legend.kinds if world.walks_once else ()
    return MapScores(score(method, tasks, paste=paste, scored_kinds=kinds).arrays | whole)


def _network(model: ModelLike, device: Device, supplied: Supplied) -> MapNetwork | None:
    """The method's network, or None for a reference."""
    return None if model in REFERENCES else network_for(model, device, supplied)


def _rival(model: ModelLike, device: Device, world: WorldAdapter, sensor: Sensor, pose_config: PoseConfig) -> Method:
    """The method to compare with. It meets the model's readings if it can take them, and else those of its sensor."""
    network = _network(model, device, Supplied())
    if network and (type(sensor) is type(network.sensor) or (sensor.gives_codes and network.sensor.gives_codes)):
        network = network.reading_with(sensor)
    return _method(model, network, world, sensor, pose_config)


def _method(
    model: object, network: MapNetwork | None, world: WorldAdapter, sensor: Sensor, pose_config: PoseConfig
) -> Method:
    if network is None:
        return with_pose_source(pose_config, world.make_reference(str(model), sensor), world, model)
    network.manifest.check_fits(world)
    return with_pose_source(pose_config, LearnedMethod(network), world, model)
