"""`envmap eval`: scoring a trained run, or a reference."""

from typing import Annotated

from annotated_types import Interval

from envmap import storage
from envmap.agents.pairs import AgentPair
from envmap.agents.registry import AgentLike, surveys
from envmap.arguments import JsonArgs, by_name, checked, listed, parse_json_args
from envmap.config import (
    DEFAULT_SENSOR,
    MOST_PASSES,
    SCORED_SURVEY,
    EvalConfig,
    PoseSource,
    Posing,
    ScoredEpisodes,
    Share,
    Split,
    TrainConfig,
    override,
)
from envmap.core.devices import Device, cpu_threads, resolve_device
from envmap.errors import require
from envmap.grid.api.loading import ModelLike, Supplied, network_for
from envmap.grid.evaluation.learners import LearnedMethod
from envmap.grid.evaluation.methods import Method
from envmap.grid.evaluation.references.registry import REFERENCES, make_reference
from envmap.grid.evaluation.scoring import MapScores, score
from envmap.grid.evaluation.tracking import under
from envmap.grid.evaluation.whole_maps import score_whole_maps
from envmap.grid.model.network import MapNetwork
from envmap.grid.sensors.base import Sensor
from envmap.grid.sensors.registry import SensorLike, make_sensor, sensor_name
from envmap.grid.tasks.buffer import trained_on
from envmap.grid.tasks.eval_tasks import EvalTask
from envmap.grid.world.user_envs import EnvLike, choose_world
from envmap.grid.world.worlds import World
from envmap.learners.registry import LearnerName
from envmap.workflows.common.results import Result, versions
from envmap.workflows.maps.eval_sets import EvalSet
from envmap.workflows.maps.training import MAPPER_SETTINGS


@checked
def evaluate(
    model: ModelLike,
    env: EnvLike | None = None,
    *,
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
    pose: PoseSource = Posing.pose,
    slip: float = Posing.slip,
    particles: int = Posing.particles,
    device: Device = "auto",
) -> Result:
    """Score recognition, maps and calibration, as `envmap eval` does. A model may be a loaded mapper.

    The metrics are at the top level of the result. Those of each of `against` are under `against.NAME`, with the
    model's paired lead in `difference`. Maps are the decoder's alone, unless `paste` is true.
    """
    resolve_device(device)
    posing = Posing(pose, slip, particles)
    require(passes == 1 or pose == "true", "Between --passes the agent is put back, which needs --pose true.")
    config = override(EvalConfig(seed=seed), tasks=episodes)
    network = _network(model, device, Supplied(learner, sensor, sensor_args))
    world = choose_world(env, env_args, network.manifest.world if network else None)
    trained = network.manifest.config if network else TrainConfig()
    name = trained.sensor if sensor is None else sensor_name(sensor)
    arguments = (trained.sensor_args if name == trained.sensor else {}) | parse_json_args(sensor_args, "--sensor-args")
    reader = network.sensor if network else make_sensor(sensor or DEFAULT_SENSOR, arguments)
    method = _method(model, network, world, reader, posing)
    others = listed(against)
    rivals = {name: _rival(other, device, world, reader, posing) for name, other in by_name(others, str).items()}
    rule = trained.split
    if surveys(world, reader):
        require(pose == "true" or support, "A survey jumps from scan to scan, which needs --pose true.")
        support = support or SCORED_SURVEY
    agents = AgentPair.named(world, support, query, allow_pickle).slipping(slip)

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
    result |= {"walked": walked, "passes": passes, "paste": paste, **posing.facts, **scores.metrics()}
    if network and rule == "seed":
        result["test_layouts_trained_on"] = trained_on(network, eval_set.layout_ids.elements(), world)
    for name, theirs in zip(rivals, rival_scores, strict=True):
        result.setdefault("against", {})[name] = theirs.metrics() | {"difference": scores.minus(theirs)}
    if network:
        result["settings"] = MAPPER_SETTINGS.settings_of(network.manifest)
    return result | {"versions": versions()}


def _scores(method: Method, tasks: list[EvalTask], world: World, paste: bool, whole_maps: bool) -> MapScores:
    whole = score_whole_maps(method, tasks, world).arrays if whole_maps else {}
    return MapScores(score(method, tasks, paste=paste).arrays | whole)


def _network(model: ModelLike, device: Device, supplied: Supplied) -> MapNetwork | None:
    """None for a reference."""
    return None if model in REFERENCES else network_for(model, device, supplied)


def _rival(model: ModelLike, device: Device, world: World, sensor: Sensor, posing: Posing) -> Method:
    """It meets the model's own readings if it can take them. Otherwise it has its own sensor."""
    network = _network(model, device, Supplied())
    if network and _are_alike(sensor, network.sensor):
        network = network.reading_with(sensor)
    return _method(model, network, world, sensor, posing)


def _are_alike(sensor: Sensor, other: Sensor) -> bool:
    return type(sensor) is type(other) or (sensor.gives_codes and other.gives_codes)


def _method(model: object, network: MapNetwork | None, world: World, sensor: Sensor, posing: Posing) -> Method:
    if network is None:
        return under(posing, make_reference(str(model), world, sensor), world, model)
    network.manifest.check_fits(world)
    return under(posing, LearnedMethod(network), world, model)
