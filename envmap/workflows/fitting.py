"""Carrying out a training plan: walks stream in, the loop runs, and a summary is left."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch

from envmap.agents.team import Team
from envmap.config import EvalConfig, TrainConfig
from envmap.core.devices import cpu_threads, resolve_device
from envmap.core.seeding import stream
from envmap.grid.answers import WHOLE_WALK
from envmap.grid.buffer import EpisodeBuffer
from envmap.grid.contestants import Trained
from envmap.grid.episodes import Episode
from envmap.grid.layouts import draw_layouts
from envmap.grid.network import MapNetwork, MapperManifest
from envmap.grid.palette import palette_of
from envmap.grid.rounds import round_layouts, stream_of, total_steps, trained_on
from envmap.grid.sampling import sample_task
from envmap.grid.scoring import score
from envmap.grid.supports import whole_support
from envmap.grid.trials import Trial
from envmap.grid.worlds import World
from envmap.learners.base import Learner
from envmap.learners.poem import precision_spread
from envmap.reports.intervals import Metric
from envmap.training.descent import Objective
from envmap.training.loop import fit, skip_fitting
from envmap.training.ranks import ALONE, Ranks
from envmap.training.runs import Summary, summarised

TEST_LAYOUTS_CHECKED = 2000


def plan_training(
    config: TrainConfig, team: Team, data: str | None = None, more_worlds: Sequence[World] = ()
) -> MapperManifest:
    palette = palette_of(team.world, *more_worlds)
    return MapperManifest(team.world, palette, config, team.support.name, team.query.name, data, list(more_worlds))


def run_training(
    plan: MapperManifest,
    learner: type[Learner],
    team: Team,
    folder: Path,
    device: str,
    resume: bool,
    force: bool = False,
    stored: Sequence[Episode] | None = None,
    ranks: Ranks = ALONE,
) -> Summary:
    network = MapNetwork(plan, learner, resolve_device(device))
    with cpu_threads(plan.config.threads):
        teams = [replace(team, world=world) for world in plan.worlds]
        exam = EvalConfig(max(1, plan.config.validation_tasks // len(teams)))
        trials = [trial for each in teams for trial in each.trials(exam, "valid", plan.config.split)]
        objective = objective_of(network, (lambda step: stored) if stored else streamed(plan, teams), ranks.rank)
        train = partial(_train, network, objective, trials, folder, ranks)
        return summarised(folder, "mapper", plan, train, resume, force, ranks)


def streamed(plan: MapperManifest, teams: list[Team]) -> Callable[[int], Sequence[Episode]]:
    """The worlds take turns, a step each."""
    buffers = [_buffer(plan, team) for team in teams]
    return lambda step: buffers[step % len(buffers)].at(step // len(buffers))


def _buffer(plan: MapperManifest, team: Team) -> EpisodeBuffer:
    config = plan.config
    walkers = team.wandering(config.stream.wander)

    def collect(number: int) -> list[Episode]:
        rng = stream(config.seed, "walks", number)
        return walkers.episodes(round_layouts(plan, team.world, number), rng, config.stream.longest_walk)

    return EpisodeBuffer(collect, stream_of(plan, team.world))


def objective_of(network: MapNetwork, episodes: Callable[[int], Sequence[Episode]], rank: int = 0) -> Objective:
    config = network.manifest.config

    def objective(step: int) -> dict[str, torch.Tensor]:
        rng = stream(config.seed, "task", step, rank)
        task, grids = sample_task(episodes(step), config.tasks, network.inputs, network.drops_repeats, rng)
        # The paper trains its decoder afterwards, on the frozen encoder.
        recognise = step < config.schedule.steps
        return network.losses(task, grids, recognise, draw=not (network.paper and recognise))

    return objective


def _train(network: MapNetwork, objective: Objective, trials: list[Trial], folder: Path, ranks: Ranks) -> Summary:
    plan, config = network.manifest, network.manifest.config

    def validate() -> dict[str, float]:
        metrics = score(Trained(network), trials, [WHOLE_WALK]).metrics()
        means = {name: metric["mean"] for name, metric in metrics.items() if metric["mean"] is not None}
        views = [whole_support(trial.walks, network.inputs, False).views for trial in trials[:2]]
        return means | precision_spread(network.learner, views)

    if network.learner.meta_trained:
        schedule = replace(config.schedule, steps=total_steps(network))
        label = f"{config.learner}, seed {config.seed}"
        position = fit(network, objective, validate, schedule, config.seed, folder, label, ranks)
    else:
        position = skip_fitting(network, folder, ranks)

    metrics: dict[str, Metric] = score(Trained(network.eval()), trials).metrics()
    if config.split == "seed":
        tests = draw_layouts(plan.world, "test", TEST_LAYOUTS_CHECKED, stream("test layouts"), "seed")
        metrics["test_layouts_trained_on"] = trained_on(network, tests)
    return Summary.of(network, position, metrics)
