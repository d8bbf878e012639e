"""`envmap pipeline`: both agents, a mapper on their walks, scores and pictures, all from nothing."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any, get_args

import torch

from envmap import storage
from envmap.arguments import JsonArgs, checked
from envmap.config import Count, Role, ScoredEpisodes
from envmap.core.devices import Device
from envmap.errors import require
from envmap.grid.model.manifest import MapperManifest
from envmap.grid.model.network import MapNetwork
from envmap.grid.sensors.registry import SensorLike
from envmap.imports import is_object_name
from envmap.progress import say
from envmap.training.runs import locked, stored_plan
from envmap.workflows.common.parallel import run_jobs, workers_for
from envmap.workflows.common.settings import Choices, Settings, flatten_settings, read_config
from envmap.workflows.common.training import Result, RunOptions, check_report, train_run, train_sequel
from envmap.workflows.maps.agents import AGENT_SETTINGS, evaluate_agent, plan_agent, train_planned_agent
from envmap.workflows.maps.evaluate import evaluate
from envmap.workflows.maps.render import render
from envmap.workflows.maps.training import MAPPER_SETTINGS, MapTraining, plan_training
from envmap.workflows.maps.worlds import ENV_INPUTS, world_of_run
from envmap.worlds.registry import EnvLike

ROLES: tuple[Role, ...] = get_args(Role)
PICTURES = {"gif": "map.gif", "gallery": "gallery.png"}
_NOT_CHOSEN = ("support", "query", "data")  # a mapper's file names these, but here the new agents walk


@checked
def pipeline(
    env: EnvLike | None = None,
    out: storage.PathLike | None = None,
    *,
    steps: int | None = None,
    agent_steps: int | None = None,
    episodes: ScoredEpisodes | None = None,
    seed: int | None = None,
    jobs: Count | None = 1,
    config: storage.PathLike | None = None,
    settings: Settings | None = None,
    env_args: JsonArgs = None,
    sensor: SensorLike | None = None,
    sensor_args: JsonArgs = None,
    device: Device = "auto",
    resume: bool = False,
    force: bool = False,
) -> Result:
    """Make agents, a mapper, scores and pictures, as `envmap pipeline` does.

    In a `World` of pictures the mapper comes first, since the agents act on its maps.

    Settings are the mapper's, but those under `optimal.` and `explorer.` are that agent's.

    The result has the mapper's metrics at the top level, and the agents' under `agents.ROLE`.
    """
    options = MAPPER_SETTINGS.among(locals())
    started = time.monotonic()
    run = RunOptions.from_arguments(out, device, resume, force)
    stored = _by_part(read_config(config, MAPPER_SETTINGS))
    typed = _by_part(settings or {})
    require(not set(settings or ()) & set(_NOT_CHOSEN), "The pipeline's own agents walk. To choose others, use train.")

    # Whatever a later stage would refuse is refused now.
    mapper_run = RunOptions.from_arguments(run.out / "mapper", device, resume, force, "mapper")
    earlier = _by_part(MAPPER_SETTINGS.earlier(mapper_run))["mapper"]
    choices = Choices.gather(MAPPER_SETTINGS, [earlier, stored["mapper"]], options, typed["mapper"])
    world = world_of_run(choices)
    files = [run.out / name for name in ("results.json", *PICTURES.values())]
    has_begun = stored_plan(mapper_run.out, "mapper", MapperManifest) and (run.out / ROLES[0]).is_dir()
    check_report(files, world.files, bool(has_begun))
    mapper_job = plan_training(choices, worlds=[world])
    MapNetwork(mapper_job.plan, mapper_job.learner, torch.device("cpu"), mapper_job.sensor).live_parts()
    agent_device = "cpu" if device == "auto" else device
    agent_runs = {
        role: RunOptions.from_arguments(run.out / role, agent_device, resume, force, "agent") for role in ROLES
    }

    def plan_agents(**more: Any) -> dict[Role, Callable[[], None]]:
        planned: dict[Role, Callable[[], None]] = {}
        for role, agent_run in agent_runs.items():
            sources = [{"seed": mapper_job.plan.config.seed}, AGENT_SETTINGS.earlier(agent_run), stored[role]]
            chosen = Choices.gather(
                AGENT_SETTINGS, sources, {"role": role, "steps": agent_steps, "seed": seed, **more}, typed[role]
            )
            planned[role] = partial(train_planned_agent, *plan_agent(chosen, [world], agent_run), agent_run)
        return planned

    agent_jobs = None if world.agents_need_mapper else plan_agents()
    workers = workers_for(jobs, list(filter(is_object_name, [world.env_id])))

    agents = {role: str(run.out / role) for role in ROLES}
    with locked(run.out):
        if agent_jobs:
            say("1/3: training the agents")
            run_jobs(agent_jobs, workers)
            mapper_job = plan_training(
                choices.also({"support": agents["optimal"], "query": agents["explorer"]}), worlds=[world]
            )
        say(
            "2/3: training the mapper on their walks" if agent_jobs else "1/3: training the mapper that the agents read"
        )
        train_run(mapper_job, mapper_run)
        train_sequel(mapper_job, mapper_run)
        if not agent_jobs:
            say("2/3: training the agents")
            run_jobs(plan_agents(mapper=str(mapper_run.out)), workers)
        say("3/3: scoring and drawing on test layouts")
        result = _score_and_draw(mapper_job, agents, env, episodes, run)
        result["seconds"] = round(time.monotonic() - started, 1)
        result["results"] = str(files[0])
        storage.write_json(files[0], result)
    return result


def _by_part(settings: Settings) -> dict[str, dict[str, Any]]:
    """The settings of the mapper, and of each role."""
    parts: dict[str, dict[str, Any]] = {part: {} for part in ("mapper", *ROLES)}
    for name, value in flatten_settings(settings):
        first, _, rest = name.partition(".")
        if first in ROLES and rest:
            parts[first][rest] = value
        elif name not in _NOT_CHOSEN:
            parts["mapper"][name] = value
    return parts


def _score_and_draw(
    job: MapTraining, agents: dict[Role, str], env: EnvLike | None, episodes: int | None, run: RunOptions
) -> Result:
    mapper = run.out / "mapper"
    model: dict[str, Any] = {"env": env, "learner": job.learner, "sensor": job.sensor, "device": run.device}
    result = evaluate(mapper, episodes=episodes, support=agents["optimal"], query=agents["explorer"], **model)
    result["agents"] = {role: evaluate_agent(folder, env) for role, folder in agents.items()}
    for role, scores in result["agents"].items():
        result["settings"][role] = {key: value for key, value in scores["settings"].items() if key not in ENV_INPUTS}
    for key, name in PICTURES.items():
        result[key] = render(mapper, run.out / name, agent=agents["optimal"], **model)["out"]
    return result
