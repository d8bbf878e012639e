"""`envmap train`: from the user's settings, and those of any earlier run, to a plan."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from envmap import storage
from envmap.agents.team import Team
from envmap.config import EncoderName, Preset, SplitRule, TrainConfig, override
from envmap.core.devices import resolve_device
from envmap.errors import require
from envmap.grid.layouts import split_note
from envmap.grid.network import MapperManifest
from envmap.grid.shards import StoredEpisodes
from envmap.learners.registry import LearnerName, find_learner, name_of
from envmap.progress import say
from envmap.training.runs import check_output, stored_plan
from envmap.workflows.fitting import plan_training, run_training
from envmap.workflows.loading import choose_world, learner_of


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
    config = TrainConfig.for_preset(preset)
    if earlier and preset in (None, earlier.config.network.preset):
        config = earlier.config
    config = config.changed(encoder=encoder, width=width, steps=steps, learning_rate=learning_rate)
    config = override(config, learner=learner and name_of(learner), seed=seed, split=split, threads=threads)
    if earlier:
        learner_class = learner_of(earlier, learner, folder)
        data, support, query = data or earlier.data, support or earlier.support, query or earlier.query
    else:
        learner_class = find_learner(learner or config.learner)

    if data:
        require(env is None and not env_args, "Give --env or --data, not both: stored episodes name their own env.")
        require(config.split == "layout", "Stored episodes are split by layout. Use --env with --split seed.")
        stored = StoredEpisodes(Path(data))
        world = choose_world(None, None, stored.manifest.world)
    else:
        stored, world = None, choose_world(env, env_args, earlier.world if earlier else None)
    team = Team.named(world, support, query)
    if note := split_note(world, "valid"):
        say(note)

    plan = plan_training(config, team, str(data) if data else None)
    summary = run_training(plan, learner_class, team, folder, device, resume, force, stored)
    return {
        "out": str(folder),
        "env": world.env_id,
        "learner": config.learner,
        "encoder": config.network.encoder,
        "steps": summary.steps,
        "seconds": summary.seconds,
        "parameters": summary.parameters,
        "split": "valid",
        **summary.metrics,
    }
