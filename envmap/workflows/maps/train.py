"""`envmap train`: from the user's settings, and those of any earlier run, to a plan."""

from collections.abc import Mapping, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

from envmap import storage
from envmap.agents.registry import AgentPair, resumed_agent
from envmap.agents.scripted.frontier import FrontierAgent
from envmap.config import EncoderName, Form, Preset, SplitRule, TrainConfig, override
from envmap.core.devices import resolve_device
from envmap.errors import require
from envmap.grid.data.shards import StoredEpisodes
from envmap.grid.data.walks import WalkPair
from envmap.grid.mapping.loading import choose_world
from envmap.grid.model.network import MapperManifest
from envmap.grid.world.layouts import split_note
from envmap.grid.world.worlds import World
from envmap.learners.registry import LearnerName, find_learner, name_of, stored_learner
from envmap.progress import say
from envmap.training.ranks import joined
from envmap.training.runs import check_output, stored_plan
from envmap.workflows.maps.training_job import plan_training, run_training


def train(
    env: str | Sequence[str] | None = None,
    out: storage.PathLike | None = None,
    *,
    data: storage.PathLike | None = None,
    learner: LearnerName | None = None,
    encoder: EncoderName | None = None,
    form: Form | None = None,
    census: bool | None = None,
    preset: Preset | None = None,
    steps: int | None = None,
    seed: int | None = None,
    width: int | None = None,
    learning_rate: float | None = None,
    split: SplitRule | None = None,
    support: storage.PathLike | None = None,
    query: storage.PathLike | None = None,
    allow_pickle: bool = False,
    env_args: Mapping[str, Any] | None = None,
    threads: int | None = None,
    device: str = "auto",
    resume: bool = False,
    force: bool = False,
) -> dict[str, Any]:
    """Do what `envmap train` does, and return what it prints with `--json`.

    Settings left as None take their defaults, or with `resume` those of the run in `out`. Several envs take
    turns.
    """
    require(out, "Training needs a folder to write to. Pass out=...")
    folder = Path(out or "")
    check_output(folder, "mapper", resume, force)
    resolve_device(device)
    earlier = stored_plan(folder, "mapper", MapperManifest) if resume else None
    config = TrainConfig.for_preset(preset)
    if earlier and preset in (None, earlier.config.network.preset):
        config = earlier.config
    ids = [env] if isinstance(env, str) else list(env or ())
    config = config.changed(encoder, form, width, steps, learning_rate, census)
    config = override(config, learner=learner and name_of(learner), seed=seed, split=split, threads=threads)
    if earlier:
        learner_class = stored_learner(earlier.config.learner, learner, folder)
        support = resumed_agent(support, earlier.support, "--support")
        data, query = data or earlier.data, resumed_agent(query, earlier.query, "--query")
    else:
        learner_class = find_learner(learner or config.learner)

    if data:
        require(config.split == "layout", "Stored episodes are split by layout. Use --env with --split seed.")
        world, stored = _stored(Path(data), ids, env_args)
        more_worlds = []
    else:
        stored, (world, *more_worlds) = None, _worlds(ids, env_args, earlier.worlds if earlier else [])
    if not (form or earlier):
        config = config.suited_to([each.size for each in (world, *more_worlds)])
    if more_worlds:  # shipped agents each serve one world
        support, query = support or FrontierAgent.name, query or FrontierAgent.name
    agents = AgentPair.named(world, support, query, allow_pickle)
    plan = plan_training(config, agents, str(data) if data else None, more_worlds)
    for each in plan.worlds:
        if note := split_note(each, "valid"):
            say(note)
    with joined(resolve_device(device)) as ranks:
        summary = run_training(plan, learner_class, agents, folder, device, resume, force, stored, ranks)
    return {
        "out": str(folder),
        "env": ",".join(each.env_id for each in plan.worlds),
        "learner": config.learner,
        "encoder": config.network.encoder,
        "steps": summary.steps,
        "seconds": summary.seconds,
        "parameters": summary.parameters,
        "split": "valid",
        **summary.metrics,
    }


def _worlds(ids: list[str], env_args: Mapping[str, Any] | None, earlier: list[World]) -> list[World]:
    pairs = zip_longest(ids, earlier[: len(ids) or None])
    return [choose_world(env, env_args, own) for env, own in pairs] or [choose_world(None, env_args)]


def _stored(folder: Path, ids: list[str], env_args: Mapping[str, Any] | None) -> tuple[World, Sequence[WalkPair]]:
    stored = StoredEpisodes(folder)
    own = stored.manifest.world
    require(
        ids in ([], [own.env_id]) and not env_args,
        f"The episodes in {folder} are of {own.env_id}. Give --env or --data, not both.",
    )
    world, episodes = choose_world(ids[0] if ids else None, None, own), stored.for_training()
    require(episodes, f"No episode in {folder} is on a training layout. Collect or import more.")
    if len(episodes) < len(stored):
        say(f"Leaving out {len(stored) - len(episodes)} of {len(stored)} episodes, which are on test or valid layouts.")
    return world, episodes
