"""The map track's part in training: its settings, the walks that stream in, and validation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch

from envmap import storage
from envmap.agents.pairs import AgentPair
from envmap.agents.registry import AgentLike, check_stored_agent, surveys
from envmap.agents.scripted.frontier import FrontierAgent
from envmap.agents.scripted.survey import Survey
from envmap.arguments import JsonArgs, parse_json_args, to_list
from envmap.config import DEFAULT_SENSOR, TrainConfig
from envmap.core.seeding import rng_for
from envmap.errors import require
from envmap.grid.data.shards import EpisodeManifest, StoredEpisodes
from envmap.grid.data.walks import WalkPair
from envmap.grid.evaluation.learners import LearnedMethod
from envmap.grid.evaluation.methods import WHOLE_WALK
from envmap.grid.evaluation.scoring import score
from envmap.grid.mapping.loading import open_network
from envmap.grid.model.manifest import MapperManifest
from envmap.grid.model.motion_model import fit_motion
from envmap.grid.model.network import MapNetwork
from envmap.grid.model.settler import SettlerManifest
from envmap.grid.own.axes import check_axes
from envmap.grid.own.choice import choose_any_world
from envmap.grid.own.recorded import is_fit_to_train
from envmap.grid.own.source import OpenWorld
from envmap.grid.sensors.base import Sensor
from envmap.grid.sensors.evidence import EvidenceRule
from envmap.grid.sensors.registry import SensorLike, example_readings, make_sensor, sensor_name, stored_sensor
from envmap.grid.tasks.buffer import trained_on
from envmap.grid.tasks.eval_tasks import EvalTask
from envmap.grid.tasks.sampling import sample_task, whole_support
from envmap.grid.world.cells import to_kinds
from envmap.grid.world.own import ReadingSpec
from envmap.grid.world.splits import draw_layouts, find_palette
from envmap.grid.world.user_envs import choose_world
from envmap.grid.world.worlds import WorldSpec
from envmap.learners.base import Learner, LiveLearner
from envmap.learners.poem import precision_spread
from envmap.learners.registry import LearnerName, find_learner, get_name, is_external
from envmap.progress import say
from envmap.reports.metrics import Metric
from envmap.training.code import code_digest, digests
from envmap.training.loop import Objective
from envmap.training.runs import SETTLER, finished_manifest, stored_plan
from envmap.training.weights import fingerprint, inherit
from envmap.workflows.common.settings import Choices, Schema, flatten_settings
from envmap.workflows.common.training import Training, TrainingJob
from envmap.workflows.maps.settler import SettlerTraining
from envmap.workflows.maps.walks import Episodes, TrainingWalks
from envmap.workflows.maps.worlds import ENV_INPUTS, chosen_worlds, world_settings

TEST_LAYOUTS_CHECKED = 2000


def _read_inputs(plan: MapperManifest) -> dict[str, Any]:
    inputs = {"support": plan.support, "query": plan.query, "data": plan.data, "start_from": plan.start_from}
    return world_settings(*plan.worlds) | inputs


MAPPER_SETTINGS = Schema(
    "mapper",
    TrainConfig,
    MapperManifest,
    ENV_INPUTS
    | {
        "sensor": SensorLike,
        "sensor_args": JsonArgs,
        "learner": LearnerName,
        "support": AgentLike,
        "query": AgentLike,
        "data": storage.PathLike | None,
        "start_from": storage.PathLike | None,
    },
    _read_inputs,
    {"from": "start_from"},
)


@dataclass(frozen=True)
class MapTraining(TrainingJob):
    """A learner and its decoder. Their settler is its sequel."""

    run_type: ClassVar[str] = "mapper"
    plan: MapperManifest
    learner: type[Learner]
    sensor: Sensor
    walks: TrainingWalks
    earlier: MapNetwork | None = None  # whose weights it starts with

    def settings(self) -> dict[str, Any]:
        return MAPPER_SETTINGS.export_settings(self.plan)

    def prepare(self, device: torch.device, rank: int) -> Training:
        network = MapNetwork(self.plan, self.learner, device, self.sensor)
        if self.earlier and (share := inherit(network, self.earlier)) < 1:
            say(
                f"{int(100 * share)}% of this network's weights start from {self.plan.start_from}, and the rest afresh."
            )
        tasks = self.walks.validation(*self.plan.worlds)
        return Training(
            network=network,
            objective=make_objective(network, self.walks.episodes(rank), rank),
            schedule=replace(self.plan.config.schedule, steps=max(1, network.training_steps)),
            validate=partial(_curve_point, network, tasks),
            final_metrics=partial(_final_metrics, network, tasks),
        )

    def sequel(self, folder: Path) -> tuple[SettlerTraining, Path] | None:
        earlier = self.earlier.settler if self.earlier else None
        config = self.plan.config.settler
        config = config.for_adapting() if config and earlier else config
        begun = stored_plan(folder / SETTLER, "settler", SettlerManifest)
        config = begun.config if begun and self.plan.config.settler_steps is None else config
        if config is None or not issubclass(self.learner, LiveLearner):
            return None
        plan = SettlerManifest(config, self.earlier.source if self.earlier and earlier else None)
        open_mapper = partial(open_network, folder, learner=self.learner, sensor=self.sensor)
        return SettlerTraining(plan, self.learner, self.walks, open_mapper, earlier), folder / SETTLER


def plan_training(choices: Choices, allow_pickle: bool = False, worlds: list[WorldSpec] | None = None) -> MapTraining:
    """The run that these settings describe. Their `worlds` may be given, if they are known already."""
    earlier = earlier_network(choices)
    choices = with_its_settings(choices, earlier) if earlier else choices
    learner = choices.learner(TrainConfig.learner)
    learner_class = find_learner(learner)
    choices = choices.suited_to(learner_class)
    takes_whole_walks = learner_class.draws_maps and not issubclass(learner_class, LiveLearner)
    data = choices.get("data")
    stored = None
    if data and _are_recorded(Path(data)):
        given = to_list(choices.typed.get("env"))
        require(given in ([], [data], [str(data)]), f"{data} holds the episodes. Give --env or --data, not both.")
        worlds = [choose_any_world(Path(data), choices.typed.get("env_args"))]
    elif data:
        require(choices.get("split") != "seed", "Stored episodes are split by layout. Use --env with --split seed.")
        folder = StoredEpisodes(Path(data))
        world, stored = _stored_episodes(folder, choices)
        worlds = [world]
        choices = choices.over({"sensor": folder.manifest.sensor, "sensor_args": folder.manifest.sensor_args})
    worlds = worlds or chosen_worlds(choices)
    sensor, sensor_settings = chosen_sensor(choices, worlds[0])
    defaults = TrainConfig.for_preset(choices.get("network.preset"), sensor.exact)
    defaults = TrainConfig.for_scans() if sensor.scan_cell else defaults
    own = worlds[0].own
    if own:
        largest = max((world.size for world in worlds), key=max)
        defaults = TrainConfig.for_own_world(largest, len(own.legend.names), sensor.exact, sensor.has_free_poses)
    defaults = defaults.for_adapting() if earlier else defaults
    defaults = replace(defaults, decode_posterior=takes_whole_walks)
    config = choices.also({"learner": get_name(learner), **sensor_settings}).applied_to(defaults)
    if "network.form" not in choices:
        config = config.suited_to([world.size for world in worlds])

    load_agents = agent_loader(choices, worlds, sensor, allow_pickle)
    agents = load_agents()
    palette = palette_after(earlier, worlds) if earlier else find_palette(*worlds)
    plan = MapperManifest(
        world=worlds[0],
        palette=palette,
        reading=own.reading
        if own
        else ReadingSpec.from_examples(example_readings(sensor, to_kinds(np.array(palette)), worlds[0].view_size)),
        config=config,
        support=agents.support.name,
        query=agents.query.name,
        data=str(data) if data else None,
        more_worlds=worlds[1:],
        start_from=earlier.source if earlier else None,
        code=digests(
            learner=code_digest(learner_class),
            sensor=code_digest(sensor),
            env=worlds[0].source.digest if isinstance(worlds[0], OpenWorld) else code_digest(worlds[0].make()),
            support=agents.support.digest,
            query=agents.query.digest,
            start=fingerprint(earlier) if earlier else None,
        ),
    )
    if own:
        plan = _checked_in_own_worlds(plan, sensor)
    return MapTraining(plan, learner_class, sensor, TrainingWalks(plan, load_agents, stored), earlier)


def _are_recorded(folder: Path) -> bool:
    """Whether these episodes are a `World`'s, and not MiniGrid's."""
    return bool(storage.read_record(finished_manifest(folder, "episodes"), "episodes", EpisodeManifest).world.own)


def _checked_in_own_worlds(plan: MapperManifest, sensor: Sensor) -> MapperManifest:
    """With the motion model of its first world, if poses are free."""
    config = plan.config
    if config.settler or config.split == "seed" or config.network.preset or config.network.encoder != "placed":
        plan.world.require_minigrid("Each of --settler-steps, --split seed, --preset and --encoder appended")
    worlds = [world for world in plan.worlds if isinstance(world, OpenWorld)]
    for world in worlds:
        require(
            is_fit_to_train(world), f"The episodes in {world.env_id} were collected to be scored on. Collect others."
        )
        check_axes(world.env_id, world.samples, sensor)
    return replace(plan, motion=fit_motion(worlds[0].samples)) if sensor.has_free_poses else plan


def agent_loader(
    choices: Choices, worlds: list[WorldSpec], sensor: Sensor, allow_pickle: bool
) -> Callable[[], AgentPair]:
    """Loads the chosen support and query agents, for the first world."""
    default = (
        FrontierAgent.name if len(worlds) > 1 and not worlds[0].own else None
    )  # shipped agents each serve one world
    default = Survey().name if all(surveys(world, sensor) for world in worlds) else default
    for role in ("support", "query"):
        if role not in choices.typed:
            check_stored_agent(str(choices.get(role)), role)
    support = choices.get("support") or default
    query = choices.get("query") or default
    return partial(AgentPair.named, worlds[0], support, query, allow_pickle)


def chosen_sensor(choices: Choices, world: WorldSpec) -> tuple[Sensor, dict[str, Any]]:
    """The sensor, and the settings `sensor` and `sensor_args` as a file holds them."""
    if own := world.own:
        sensor = make_sensor(own.sensor, own.sensor_args)
        is_unchanged = (
            choices.typed.get("sensor", sensor) in (sensor, own.sensor) and "sensor_args" not in choices.typed
        )
        require(is_unchanged, f"{world.env_id} has a sensor of its own. Leave --sensor and --sensor-args out.")
        return sensor, {"sensor": own.sensor, "sensor_args": own.sensor_args}
    arguments = parse_json_args(choices.stored.get("sensor_args"), "sensor_args")
    arguments |= parse_json_args(choices.typed.get("sensor_args"), "--sensor-args")
    given = choices.get("sensor", DEFAULT_SENSOR)
    sensor = (
        make_sensor(given, arguments)
        if "sensor" in choices.typed
        else stored_sensor(given, arguments, None, "This run")
    )
    return sensor, {"sensor": sensor_name(given), "sensor_args": arguments}


def _stored_episodes(stored: StoredEpisodes, choices: Choices) -> tuple[WorldSpec, Sequence[WalkPair]]:
    folder = choices.get("data")
    own = stored.manifest.world
    env, *more_envs = to_list(choices.typed.get("env")) or [None]
    world = choose_world(env, choices.typed.get("env_args"), own)
    require(
        world_settings(world) == world_settings(own) and world.size == own.size and not more_envs,
        f"The episodes in {folder} are of {own.env_id}. Give --env or --data, not both.",
    )
    episodes = stored.for_training(world)
    require(episodes, f"No episode in {folder} is on a training layout. Collect or import more.")
    if len(episodes) < len(stored):
        say(f"Leaving out {len(stored) - len(episodes)} of {len(stored)} episodes, which are on test or valid layouts.")
    return world, episodes


def make_objective(network: MapNetwork, episodes: Episodes, rank: int = 0) -> Objective:
    """Recognition and the map, on a task cut afresh at each step."""
    config = network.manifest.config

    def objective(step: int) -> dict[str, torch.Tensor]:
        rng = rng_for(config.seed, "task", step, rank)
        task, grids = sample_task(episodes(step), config.tasks, network, rng)
        recognise = step < config.schedule.steps
        draw = not (recognise and network.architecture.decoder_comes_after)
        return network.losses(task, grids, recognise, draw)

    return objective


def _curve_point(network: MapNetwork, tasks: list[EvalTask]) -> dict[str, float]:
    metrics = score(LearnedMethod(network), tasks, [WHOLE_WALK]).metrics()
    means = {name: metric["mean"] for name, metric in metrics.items() if metric["mean"] is not None}
    every_view = EvidenceRule(drops_repeats=False)
    views = [whole_support(task.walks, network, every_view).views for task in tasks[:2]]
    return means | precision_spread(network.learner, views)


def _final_metrics(network: MapNetwork, tasks: list[EvalTask]) -> dict[str, Metric]:
    plan = network.manifest
    metrics = score(LearnedMethod(network), tasks).metrics()
    if plan.config.split == "seed":
        tests = draw_layouts(plan.world, "test", TEST_LAYOUTS_CHECKED, rng_for("test layouts"), "seed")
        metrics["test_layouts_trained_on"] = trained_on(network, [layout.id for layout in tests], plan.world)
    return metrics


def earlier_network(choices: Choices) -> MapNetwork | None:
    """The one that these settings start from, if any."""
    if not (model := choices.get("start_from")):
        return None
    learner = choices.typed.get("learner")
    own_learner = learner if learner and is_external(get_name(learner)) else None
    return open_network(model, "cpu", own_learner, choices.typed.get("sensor"))


def with_its_settings(choices: Choices, earlier: MapNetwork) -> Choices:
    """Its network, learner, sensor, split and first world hold, unless others were chosen."""
    config = storage.plain(earlier.manifest.config)
    kept = {name: config[name] for name in ("network", "learner", "learner_args", "sensor", "sensor_args", "split")}
    return choices.over(dict(flatten_settings(kept)) | world_settings(earlier.manifest.world))


def palette_after(earlier: MapNetwork, worlds: list[WorldSpec]) -> list[tuple[int, int, int]]:
    """Its own if that will do, so that its last layers still fit. Fails if it cannot map these worlds."""
    for world in worlds:
        earlier.manifest.check_fits(world)
    needed = find_palette(*worlds)
    return earlier.manifest.palette if set(needed) <= set(earlier.manifest.palette) else needed
