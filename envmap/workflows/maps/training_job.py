"""Carrying out a training plan: walks stream in, the loop runs, and a summary is left."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch

from envmap.agents.registry import AgentPair
from envmap.config import EvalConfig, TrainConfig
from envmap.core.devices import cpu_threads, resolve_device
from envmap.core.seeding import rng_for
from envmap.grid.data.buffer import EpisodeBuffer
from envmap.grid.data.walks import WalkPair
from envmap.grid.evaluation.learned import LearnedMethod
from envmap.grid.evaluation.methods import WHOLE_WALK
from envmap.grid.evaluation.scoring import score
from envmap.grid.model.network import MapNetwork, MapperManifest
from envmap.grid.tasks.eval_tasks import EvalTask
from envmap.grid.tasks.rounds import collection_of, round_layouts, total_steps, trained_on
from envmap.grid.tasks.sampling import sample_task
from envmap.grid.tasks.supports import whole_support
from envmap.grid.world.layouts import draw_layouts
from envmap.grid.world.palette import palette_of
from envmap.grid.world.worlds import World
from envmap.learners.base import Learner
from envmap.learners.poem import precision_spread
from envmap.reports.intervals import Metric
from envmap.training.descent import Objective
from envmap.training.loop import fit, skip_fitting
from envmap.training.ranks import ALONE, Ranks
from envmap.training.runs import Summary, summarised

TEST_LAYOUTS_CHECKED = 2000


def plan_training(
    config: TrainConfig, agents: AgentPair, data: str | None = None, more_worlds: Sequence[World] = ()
) -> MapperManifest:
    palette = palette_of(agents.world, *more_worlds)
    return MapperManifest(
        agents.world, palette, config, agents.support.name, agents.query.name, data, list(more_worlds)
    )


def run_training(
    plan: MapperManifest,
    learner: type[Learner],
    agents: AgentPair,
    folder: Path,
    device: str,
    resume: bool,
    force: bool = False,
    stored: Sequence[WalkPair] | None = None,
    ranks: Ranks = ALONE,
) -> Summary:
    network = MapNetwork(plan, learner, resolve_device(device))
    with cpu_threads(plan.config.threads):
        pairs = [replace(agents, world=world) for world in plan.worlds]
        exam = EvalConfig(max(1, plan.config.validation_tasks // len(pairs)))
        tasks = [task for each in pairs for task in each.eval_tasks(exam, "valid", plan.config.split)]
        objective = objective_of(
            network, (lambda step: stored) if stored else collected_episodes(plan, pairs), ranks.rank
        )
        train = partial(_train, network, objective, tasks, folder, ranks)
        return summarised(folder, "mapper", plan, train, resume, force, ranks)


def collected_episodes(plan: MapperManifest, pairs: list[AgentPair]) -> Callable[[int], Sequence[WalkPair]]:
    """The worlds take turns, a step each."""
    buffers = [_buffer(plan, agents) for agents in pairs]
    return lambda step: buffers[step % len(buffers)].at(step // len(buffers))


def _buffer(plan: MapperManifest, agents: AgentPair) -> EpisodeBuffer:
    config = plan.config
    walkers = agents.wandering(config.stream.wander)

    def collect(number: int) -> list[WalkPair]:
        rng = rng_for(config.seed, "walks", number)
        return walkers.episodes(round_layouts(plan, agents.world, number), rng, config.stream.longest_walk)

    return EpisodeBuffer(collect, collection_of(plan, agents.world))


def objective_of(network: MapNetwork, episodes: Callable[[int], Sequence[WalkPair]], rank: int = 0) -> Objective:
    config = network.manifest.config

    def objective(step: int) -> dict[str, torch.Tensor]:
        rng = rng_for(config.seed, "task", step, rank)
        task, grids = sample_task(episodes(step), config.tasks, network.inputs, network.drops_repeats, rng)
        # The paper trains its decoder afterwards, on the frozen encoder.
        recognise = step < config.schedule.steps
        return network.losses(task, grids, recognise, draw=not (network.paper and recognise))

    return objective


def _train(network: MapNetwork, objective: Objective, tasks: list[EvalTask], folder: Path, ranks: Ranks) -> Summary:
    plan, config = network.manifest, network.manifest.config

    def validate() -> dict[str, float]:
        metrics = score(LearnedMethod(network), tasks, [WHOLE_WALK]).metrics()
        means = {name: metric["mean"] for name, metric in metrics.items() if metric["mean"] is not None}
        views = [whole_support(task.walks, network.inputs, False).views for task in tasks[:2]]
        return means | precision_spread(network.learner, views)

    if network.learner.meta_trained:
        schedule = replace(config.schedule, steps=total_steps(network))
        label = f"{config.learner}, seed {config.seed}"
        position = fit(network, objective, validate, schedule, config.seed, folder, label, ranks)
    else:
        position = skip_fitting(network, folder, ranks)

    metrics: dict[str, Metric] = score(LearnedMethod(network.eval()), tasks).metrics()
    if config.split == "seed":
        tests = draw_layouts(plan.world, "test", TEST_LAYOUTS_CHECKED, rng_for("test layouts"), "seed")
        metrics["test_layouts_trained_on"] = trained_on(network, tests)
    return Summary.of(network, position, metrics)
