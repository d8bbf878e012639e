"""The map track's part in training: its settings, the walks that stream in, and validation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import torch

from envmap import storage
from envmap.agents.pairs import AgentPair
from envmap.agents.registry import AgentLike, check_stored_agent, default_agent
from envmap.arguments import JsonArgs, parse_json_args, to_list
from envmap.config import DEFAULT_SENSOR, TrainConfig
from envmap.core.seeding import rng_for
from envmap.errors import require
from envmap.grid.adapter import WorldAdapter
from envmap.grid.data.shards import StoredEpisodes
from envmap.grid.data.walks import WalkPair
from envmap.grid.evaluation.learners import LearnedMethod
from envmap.grid.evaluation.methods import WHOLE_WALK
from envmap.grid.evaluation.scoring import score
from envmap.grid.mapping.loading import open_network
from envmap.grid.model.manifest import MapperManifest
from envmap.grid.model.motion_model import fit_motion
from envmap.grid.model.network import MapNetwork
from envmap.grid.model.settler import SettlerManifest
from envmap.grid.sensors.base import Sensor
from envmap.grid.sensors.evidence import EvidenceRule
from envmap.grid.sensors.registry import (
    SensorLike,
    make_sensor,
    sensor_name,
    sensor_of,
    stored_sensor,
)
from envmap.grid.tasks.buffer import trained_on
from envmap.grid.tasks.eval_tasks import EvalTask
from envmap.grid.tasks.excerpts import Excerpt, crop_episode
from envmap.grid.tasks.sampling import sample_task, whole_support
from envmap.grid.world.spec import WorldSpec
from envmap.grid.world.splits import draw_layouts, find_palette
from envmap.learners.base import Learner, LiveLearner
from envmap.learners.poem import precision_spread
from envmap.learners.registry import LearnerName, find_learner, get_name, is_external
from envmap.progress import say
from envmap.reports.metrics import Metric
from envmap.training.code import code_digest, digests
from envmap.training.loop import Objective
from envmap.training.runs import SETTLER, stored_plan
from envmap.training.weights import fingerprint, inherit
from envmap.workflows.common.settings import Choices, Schema, flatten_settings
from envmap.workflows.common.training import Training, TrainingJob
from envmap.workflows.maps.settler import SettlerTraining
from envmap.workflows.maps.walks import Episodes, TrainingWalks
from envmap.workflows.maps.worlds import ENV_INPUTS, world_settings, worlds_of_run
from envmap.worlds.registry import resolve_episodes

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
        tasks = self.walks.validation(*self.walks.worlds)
        return Training(
            network=network,
            objective=make_objective(network, self.walks.episodes(rank), rank, self.walks.worlds[0].excerpt),
            schedule=replace(self.plan.config.schedule, steps=max(1, network.training_steps)),
            validate=partial(_curve_point, network, tasks),
            final_metrics=partial(_final_metrics, network, tasks, self.walks.worlds),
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


def plan_training(
    choices: Choices, allow_pickle: bool = False, worlds: list[WorldAdapter] | None = None
) -> MapTraining:
    """The run that these settings describe. Their `worlds` may be given, if they are known already."""
    earlier = earlier_network(choices)
    choices = with_its_settings(choices, earlier) if earlier else choices
    learner = choices.learner(TrainConfig.learner)
    learner_class = find_learner(learner)
    choices = choices.suited_to(learner_class)
    takes_whole_walks = learner_class.draws_maps and not issubclass(learner_class, LiveLearner)
    data = choices.get("data")
    stored = folder = None
    if data:
        world, folder = resolve_episodes(Path(data), to_list(choices.typed.get("env")), choices.typed.get("env_args"))
        worlds = [world]
        if folder:
            require(choices.get("split") != "seed", "Stored episodes are split by layout. Use --env with --split seed.")
            stored = _training_episodes(folder, world, data)
            choices = choices.over({"sensor": folder.manifest.sensor, "sensor_args": folder.manifest.sensor_args})
    worlds = worlds or worlds_of_run(choices)
    sensor, sensor_settings = chosen_sensor(choices, worlds[0])
    defaults = worlds[0].recipe([world.size for world in worlds], sensor, choices.get("network.preset"))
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
        config=config,
        support=agents.support.name,
        query=agents.query.name,
        data=str(data) if data else None,
        more_worlds=list(worlds[1:]),
        start_from=earlier.source if earlier else None,
        code=digests(
            learner=code_digest(learner_class),
            sensor=code_digest(sensor),
            env=" ".join(filter(None, [world.digest for world in worlds])),
            data=folder.digest if folder else None,
            support=agents.support.digest,
            query=agents.query.digest,
            start=fingerprint(earlier) if earlier else None,
        ),
    )
    readings = [world.check_readings(sensor, config) for world in worlds]
    motion = fit_motion(worlds[0].samples, worlds[0].legend.obstacles) if sensor.has_free_poses else None
    plan = replace(plan, reading=readings[0], motion=motion)
    return MapTraining(plan, learner_class, sensor, TrainingWalks(plan, worlds, load_agents, stored), earlier)


def _training_episodes(stored: StoredEpisodes, world: WorldAdapter, folder: object) -> Sequence[WalkPair]:
    episodes = stored.for_training(world)
    require(episodes, f"No episode in {folder} is on a training layout. Collect or import more.")
    if len(episodes) < len(stored):
        say(f"Leaving out {len(stored) - len(episodes)} of {len(stored)} episodes, which are on test or valid layouts.")
    return episodes


def agent_loader(
    choices: Choices, worlds: list[WorldAdapter], sensor: Sensor, allow_pickle: bool
) -> Callable[[], AgentPair]:
    """Loads the chosen support and query agents, for the first world."""
    walkers = {world.walker(sensor) for world in worlds}
    mixed = walkers.pop() if len(walkers) == 1 else worlds[0].walker()  # shipped agents each serve one world
    for role in ("support", "query"):
        if role not in choices.typed:
            check_stored_agent(str(choices.get(role)), role)
    support = choices.get("support") or (mixed if worlds[1:] else default_agent(worlds[0], "optimal", sensor))
    query = choices.get("query") or (
        worlds[0].roamer or mixed if worlds[1:] else default_agent(worlds[0], "explorer", sensor)
    )
    return partial(AgentPair.named, worlds[0], support, query, allow_pickle)


def chosen_sensor(choices: Choices, world: WorldSpec) -> tuple[Sensor, dict[str, Any]]:
    """The sensor, and the settings `sensor` and `sensor_args` as a file holds them."""
    usual = {"sensor": world.facts.sensor, "sensor_args": world.facts.sensor_args}
    arguments = parse_json_args(choices.stored.get("sensor_args"), "sensor_args")
    arguments |= parse_json_args(choices.typed.get("sensor_args"), "--sensor-args")
    given = choices.get("sensor", DEFAULT_SENSOR)
    chosen = (
        make_sensor(given, arguments)
        if "sensor" in choices.typed
        else stored_sensor(given, arguments, None, "This run")
    )
    sensor = sensor_of(world.facts).replaced_by(chosen, is_asked_for=bool(choices.typed.keys() & usual.keys()))
    return sensor, {"sensor": sensor_name(given), "sensor_args": arguments} if sensor is chosen else usual


def make_objective(
    network: MapNetwork, episodes: Episodes, rank: int = 0, excerpt: Excerpt = crop_episode
) -> Objective:
    """Recognition and the map, on a task cut afresh at each step."""
    config = network.manifest.config

    def objective(step: int) -> dict[str, torch.Tensor]:
        rng = rng_for(config.seed, "task", step, rank)
        task, grids = sample_task(episodes(step), config.tasks, network, rng, excerpt)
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


def _final_metrics(network: MapNetwork, tasks: list[EvalTask], worlds: list[WorldAdapter]) -> dict[str, Metric]:
    metrics = score(LearnedMethod(network), tasks).metrics()
    if network.manifest.config.split == "seed":
        tests = draw_layouts(worlds[0], "test", TEST_LAYOUTS_CHECKED, rng_for("test layouts"), "seed")
        metrics["test_layouts_trained_on"] = trained_on(network, [layout.id for layout in tests], worlds)
    return metrics


def earlier_network(choices: Choices) -> MapNetwork | None:
    """The one that these settings start from, if any."""
    if not (model := choices.get("start_from")):
        return None
    learner = choices.typed.get("learner")
    external_learner = learner if learner and is_external(get_name(learner)) else None
    return open_network(model, "cpu", external_learner, choices.typed.get("sensor"))


def with_its_settings(choices: Choices, earlier: MapNetwork) -> Choices:
    """The earlier mapper's network, learner, sensor, split and first world hold, unless others were chosen."""
    config = storage.plain(earlier.manifest.config)
    kept = {name: config[name] for name in ("network", "learner", "learner_args", "sensor", "sensor_args", "split")}
    return choices.over(dict(flatten_settings(kept)) | world_settings(earlier.manifest.world))


def palette_after(earlier: MapNetwork, worlds: list[WorldAdapter]) -> list[tuple[int, int, int]]:
    """The palette to go on with: the earlier one if that will do, so that the last layers still fit."""
    for world in worlds:
        earlier.manifest.check_fits(world)
    needed = find_palette(*worlds)
    return earlier.manifest.palette if set(needed) <= set(earlier.manifest.palette) else needed
