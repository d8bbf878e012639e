"""Training a learner and its decoder."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from envmap import storage
from envmap.agents.team import Team
from envmap.config import EncoderName, EvalConfig, Preset, SplitRule, TrainConfig, override
from envmap.core.devices import cpu_threads, resolve_device
from envmap.core.seeding import stream
from envmap.errors import require
from envmap.grid.answers import WHOLE_WALK
from envmap.grid.buffer import EpisodeBuffer
from envmap.grid.contestants import Trained
from envmap.grid.episodes import Episode
from envmap.grid.layouts import draw_layouts, split_note
from envmap.grid.network import MapNetwork, MapperManifest
from envmap.grid.palette import palette_of
from envmap.grid.rounds import round_layouts, total_steps, trained_on
from envmap.grid.sampling import sample_task
from envmap.grid.scoring import score
from envmap.grid.shards import StoredEpisodes
from envmap.grid.trials import Trial
from envmap.learners.base import Learner
from envmap.learners.registry import LearnerName, find_learner, name_of
from envmap.progress import say
from envmap.reports.intervals import Metric
from envmap.training.checkpoints import Position
from envmap.training.loop import fit
from envmap.training.runs import SUMMARY, check_output, claim, stored_plan
from envmap.training.weights import save_weights
from envmap.workflows.loading import choose_world, learner_of

TEST_LAYOUTS_CHECKED = 2000


@dataclass(frozen=True)
class Summary:
    """What a finished run leaves beside its weights."""

    steps: int
    seconds: float
    parameters: int
    curve: list[dict[str, float]]
    metrics: dict[str, Any]  # of the last weights, on validation tasks


def train(
    env: str | None = None,
    out: storage.PathLike | None = None,
    *,
    data: storage.PathLike | None = None,
    learner: LearnerName | None = None,
    encoder: EncoderName | None = None,
    preset: Preset | None = None,
    steps: int | None = None,
    seed: int | None = None,
    width: int | None = None,
    learning_rate: float | None = None,
    split: SplitRule | None = None,
    support: storage.PathLike | None = None,
    query: storage.PathLike | None = None,
    env_args: Mapping[str, Any] | None = None,
    threads: int | None = None,
    device: str = "auto",
    resume: bool = False,
    force: bool = False,
) -> dict[str, Any]:
    """Do what `envmap train` does, and return what it prints with `--json`.

    Settings left as None take their defaults, or with `resume` those of the run in `out`.
    """
    require(out, "Training needs a folder to write to. Pass out=...")
    folder = Path(out or "")
    check_output(folder, "mapper", resume, force)
    resolve_device(device)
    earlier = stored_plan(folder, "mapper", MapperManifest) if resume else None
    config = (
        earlier.config
        if earlier and preset in (None, earlier.config.network.preset)
        else TrainConfig.for_preset(preset)
    )
    config = config.changed(encoder=encoder, width=width, steps=steps, learning_rate=learning_rate)
    config = override(config, learner=learner and name_of(learner), seed=seed, split=split, threads=threads)
    learner_class = learner_of(earlier, learner, folder) if earlier else find_learner(learner or config.learner)

    require(env is None or data is None, "Give --env or --data, not both: stored episodes name their own env.")
    data = data or (earlier.data if earlier else None)
    stored = StoredEpisodes(Path(data)) if data else None
    require(
        not stored or config.split == "layout",
        "Stored episodes are split by layout. Use --env with --split seed.",
    )
    source = earlier or (stored and stored.manifest)
    world = choose_world(env, env_args, source.world if source else None)
    require(
        not stored or world == stored.manifest.world,
        f"The episodes in {data} are from a different world. Leave --env-args out.",
    )
    if earlier:
        support, query = support or earlier.support, query or earlier.query
    team = Team.named(world, support, query)

    plan = plan_training(config, team, str(data) if data else None)
    summary = run_training(plan, learner_class, team, folder, device, resume, force, stored)
    facts = {
        "out": str(folder),
        "env": world.env_id,
        "learner": config.learner,
        "encoder": config.network.encoder,
    }
    result = facts | {"steps": summary.steps, "seconds": summary.seconds, "parameters": summary.parameters}
    if note := split_note(world, "valid"):
        say(note)
    return result | {"split": "valid"} | summary.metrics


def plan_training(config: TrainConfig, team: Team, data: str | None = None) -> MapperManifest:
    return MapperManifest(team.world, palette_of(team.world), config, team.support.name, team.query.name, data)


def run_training(
    plan: MapperManifest,
    learner: type[Learner],
    team: Team,
    folder: Path,
    device: str,
    resume: bool,
    force: bool = False,
    stored: Sequence[Episode] | None = None,
) -> Summary:
    network = MapNetwork(plan, learner, resolve_device(device))
    with cpu_threads(plan.config.threads):
        trials = team.trials(EvalConfig(plan.config.validation_tasks), "valid", plan.config.split)
        with claim(folder, "mapper", plan, resume, force) as work_left:
            if work_left:
                episodes = (lambda step: stored) if stored else _buffer(plan, team).at
                storage.write_record(folder / SUMMARY, "summary", _train(network, episodes, trials, folder))
    return storage.read_record(folder / SUMMARY, "summary", Summary)


def _buffer(plan: MapperManifest, team: Team) -> EpisodeBuffer:
    config = plan.config
    walkers = team.wandering(config.stream.wander)

    def collect(number: int) -> list[Episode]:
        rng = stream(config.seed, "walks", number)
        return walkers.episodes(round_layouts(plan, number), rng, config.stream.longest_walk)

    return EpisodeBuffer(collect, config.stream)


def _train(
    network: MapNetwork, episodes: Callable[[int], Sequence[Episode]], trials: list[Trial], folder: Path
) -> Summary:
    plan, config = network.manifest, network.manifest.config

    def objective(step: int) -> dict[str, torch.Tensor]:
        rng = stream(config.seed, "task", step)
        task, grids = sample_task(episodes(step), config.tasks, network.inputs, network.drops_repeats, rng)
        # The paper trains its decoder afterwards, on the frozen encoder.
        recognise = step < config.schedule.steps
        return network.losses(task, grids, recognise, draw=not (network.paper and recognise))

    def validate() -> dict[str, float]:
        metrics = score(Trained(network), trials, [WHOLE_WALK]).metrics()
        means = {name: metric["mean"] for name, metric in metrics.items() if metric["mean"] is not None}
        return means | _precision_spread(network, trials)

    if network.learner.meta_trained:
        schedule = replace(config.schedule, steps=total_steps(network))
        position = fit(
            network,
            objective,
            validate,
            schedule,
            config.seed,
            folder,
            f"{config.learner}, seed {config.seed}",
        )
    else:
        position = Position()
        save_weights(network, folder)

    metrics: dict[str, Metric] = score(Trained(network.eval()), trials).metrics()
    if config.split == "seed":
        tests = draw_layouts(plan.world, "test", TEST_LAYOUTS_CHECKED, stream("test layouts"), "seed")
        metrics["test_layouts_trained_on"] = trained_on(network, tests)
    parameters = sum(parameter.numel() for parameter in network.parameters() if parameter.requires_grad)
    return Summary(position.step, round(position.seconds, 1), parameters, position.curve, metrics)


@torch.no_grad()
def _precision_spread(network: MapNetwork, trials: list[Trial]) -> dict[str, float]:
    """The POEM paper's appendix A.6: the variance of the global precisions over that of the means."""
    if not network.learner.uses_precisions:
        return {}
    walks = [(walk.views, walk.poses) for trial in trials[:2] for walk in trial.walks]
    experts = network.learner.encoder(network.inputs.support(walks).views)
    ratio = (experts.precision.global_.var() / experts.mean.global_.var()).item()
    return {"precision_variance_ratio": ratio} if np.isfinite(ratio) else {}
