"""Training and scoring agents."""

from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, get_args

from envmap import storage
from envmap.agents.ppo.agent import AgentManifest, TrainedAgent
from envmap.agents.registry import AgentLike
from envmap.arguments import JsonArgs, checked
from envmap.config import (
    AGENT_EPISODES,
    GENERAL_MAPPER,
    AgentConfig,
    AgentInput,
    BonusName,
    Role,
    RouteInput,
    ScoredEpisodes,
    Seed,
    Split,
)
from envmap.core.devices import Device, cpu_threads
from envmap.core.seeding import rng_for
from envmap.errors import require
from envmap.grid.adapter import WorldAdapter
from envmap.grid.api.loading import ModelLike, runner_for
from envmap.grid.mapping.loading import open_runner, save_mapper, shipped_mapper_for
from envmap.grid.mapping.runner import Runner
from envmap.grid.rl.agents import Agent
from envmap.grid.sensors.registry import stored_sensor
from envmap.grid.world.actions import TOGGLE
from envmap.grid.world.cells import IS_DOOR, IS_LOCKED, PORTABLE, to_kinds
from envmap.grid.world.layouts import Layout
from envmap.grid.world.splits import draw_layouts, endless_layouts, layouts_at
from envmap.learners.registry import stored_learner
from envmap.progress import progress, say
from envmap.reports.metrics import estimate_mean
from envmap.training.code import digests
from envmap.training.runs import MAPPER_COPY, claim, is_finished, work_folder
from envmap.training.weights import check_weights
from envmap.workflows.common.settings import Choices, Schema, Settings, read_config
from envmap.workflows.common.training import Result, RunOptions, versions
from envmap.workflows.maps.worlds import ENV_INPUTS, agent_in_world, say_split_note, world_settings, worlds_of_run
from envmap.worlds.minigrid.envs import require_minigrid
from envmap.worlds.registry import EnvLike

WALKS_PER_BATCH = 256
SOLVED = 0.9  # the rate of success below which a new agent gets a warning

AGENT_SETTINGS = Schema(
    "agent",
    AgentConfig,
    AgentManifest,
    ENV_INPUTS | {"mapper": ModelLike | None},
    lambda plan: world_settings(plan.world, *plan.more_worlds) | {"mapper": plan.mapper},
)


def has_objects(world: WorldAdapter) -> bool:
    """Whether the world has doors or things to carry, and takes the actions that handle them."""
    return bool((IS_DOOR | PORTABLE)[world.palette].any()) and world.action_count > TOGGLE


@checked
def train_agent(
    env: EnvLike | list[EnvLike] | None = None,
    out: storage.PathLike | None = None,
    *,
    role: Role | None = None,
    input: AgentInput | None = None,
    bonus: BonusName | None = None,
    mapper: ModelLike | None = None,
    steps: int | None = None,
    seed: int | None = None,
    env_args: JsonArgs = None,
    config: storage.PathLike | None = None,
    settings: Settings | None = None,
    device: Device = "auto",
    resume: bool = False,
    force: bool = False,
) -> Result:
    """Train a PPO agent and score it on validation layouts, as `envmap agent train` does.

    By default it reads routes on its map and is paid for discoveries. Given another `input`, or the bonus `count` or
    `information` alone, it has the POEM paper's reward and defaults. Several envs train one agent on routes.
    """
    options = AGENT_SETTINGS.among(locals())
    # A network this small is slower on a GPU, since every step would cross to it and back.
    run = RunOptions.from_arguments(out, "cpu" if device == "auto" else device, resume, force, "agent")
    files = [AGENT_SETTINGS.earlier(run), read_config(config, AGENT_SETTINGS)]
    choices = Choices.gather(AGENT_SETTINGS, files, options, settings)
    worlds = worlds_of_run(choices)
    plan, runner = plan_agent(choices, worlds, run, config)
    train_planned_agent(plan, runner, run)
    agent = TrainedAgent(str(run.out), run.out)
    facts = {"out": str(run.out), "role": plan.config.role, "input": plan.config.input, "steps": plan.config.steps}
    result: Result = facts | _score(agent, worlds[0], AGENT_EPISODES, "valid", seed=0)
    if plan.config.role == "optimal" and (success := result["success"]["mean"]) < SOLVED:
        say(f"This agent does the task in only {success:.0%} of its episodes. Try more --steps, or another --seed.")
    return result


def plan_agent(
    choices: Choices, worlds: list[Any], run: RunOptions, config_file: storage.PathLike | None = None
) -> tuple[AgentManifest, Runner | None]:
    """The run that these settings describe, and the mapper that it needs, if any."""
    for each in worlds:
        require_minigrid("Training an agent", each)
    world, *more_worlds = worlds
    defaults = replace(_default_recipe(choices, worlds), handles_objects=any(map(has_objects, worlds)))
    config = choices.applied_to(replace(defaults, attempts=1) if "steps" in choices else defaults)  # a budget holds
    if more_worlds:
        for each in worlds:
            require(each.keeps_basic_rules, f"{each.env_id} has rules of its own, so no mix can have it. Train apart.")
        require(len({(each.view_size, each.see_through) for each in worlds}) == 1, "A mix needs envs with one view.")
        require(config.input == "routes" and not config.needs_mapper, "A mix needs --input routes, and no mapper.")
    code = digests(env=world.digest)
    if not config.needs_mapper:
        require(not choices.typed.get("mapper"), "--mapper is for --input belief or --bonus information. Add one.")
        return AgentManifest(world, config, None, more_worlds, code), None

    named = choices.get("mapper") or shipped_mapper_for(world) or GENERAL_MAPPER
    # A run's own copy outlasts changes to the mapper that it was made from.
    copies = [work_folder(run.out, "agent") / MAPPER_COPY] if run.resume else []
    if config_file and choices.stored.get("mapper") and "mapper" not in choices.typed:
        copies += [Path(config_file) / MAPPER_COPY, Path(config_file).parent / MAPPER_COPY]
    mapper = runner_for(next((copy for copy in copies if is_finished(copy, "mapper")), named), "cpu")
    manifest = mapper.network.manifest
    manifest.check_fits(world)
    stored_learner(manifest.config.learner, None, named)  # the agent must open without the user's code
    stored_sensor(manifest.config.sensor, manifest.config.sensor_args, None, named)
    return AgentManifest(world, config, str(named), code=code), mapper


def _default_recipe(choices: Choices, worlds: list[Any]) -> AgentConfig:
    role = choices.get("role", AgentConfig.role)
    bonus = choices.get("bonus")
    on_routes = choices.get("input", "routes" if bonus in (None, "discovery") else "") in get_args(RouteInput)
    if role == "explorer" or not on_routes:
        defaults = AgentConfig.for_role(role, bonus)
        return replace(defaults, bonus_weight=1.0) if bonus == "discovery" else defaults
    locked_doors = sum(IS_LOCKED[to_kinds(layouts_at(world, [0])[0].grid)].sum() for world in worlds)
    defaults = AgentConfig.for_routes(int(locked_doors), bonus or "discovery")
    # Under rules of an env's own, an action that changes nothing in view may still matter.
    return replace(defaults, masks=all(world.keeps_basic_rules for world in worlds))


def _draw_bank(plan: AgentManifest) -> list[Layout]:
    """The training layouts, shared evenly among the run's worlds."""
    config = plan.config
    worlds: list[Any] = [plan.world, *plan.more_worlds]
    count = min(config.layouts, 1 + config.steps // 32)  # a short run would never reach more
    each = -(-count // len(worlds))
    rng = rng_for(config.seed, "bank")
    return [
        replace(layout, step_limit=world.max_steps)
        for world in worlds
        for layout in draw_layouts(world, "train", each, rng)
    ]


def train_planned_agent(plan: AgentManifest, mapper: Runner | None, run: RunOptions) -> None:
    """Train the agent, unless the run in `run.out` has finished."""
    from envmap.agents.ppo.training import train_ppo  # stable-baselines3 takes a while to load
    from envmap.agents.ppo.vec_env import RoleVecEnv

    config = plan.config
    with claim(run.out, "agent", plan, run.resume, run.force) as folder:
        if not folder:
            check_weights(run.out)
            return
        if mapper:
            save_mapper(mapper.network, folder / MAPPER_COPY)
            mapper = open_runner(folder / MAPPER_COPY, run.device)
        world: Any = plan.world
        train_ppo(RoleVecEnv(world, _draw_bank(plan), config, mapper), config, folder, run.device)


@checked
def evaluate_agent(
    agent: AgentLike,
    env: EnvLike | None = None,
    *,
    episodes: ScoredEpisodes = AGENT_EPISODES,
    seed: Seed = 0,
    split: Split = "test",
    env_args: JsonArgs = None,
    allow_pickle: bool = False,
) -> Result:
    """Score success, return, path ratio and coverage, as `envmap agent eval` does."""
    return _score(*agent_in_world(agent, env, env_args, allow_pickle), episodes, split, seed)


def _score(agent: Agent, world: WorldAdapter, episodes: int, split: Split, seed: int) -> Result:
    split_facts = say_split_note(world, split)
    layouts = islice(endless_layouts(world, split, rng_for(seed, split, "agent layouts")), episodes)
    rng = rng_for(seed, "agent walks")
    met: set[str] = set()
    rows: list[dict[str, float]] = []
    with cpu_threads(1), progress(f"scoring {agent.name}", episodes) as report:
        while batch := list(islice(layouts, WALKS_PER_BATCH)):
            met |= {layout.id for layout in batch}
            rows += world.score_walks(agent.walk(world, batch, rng))
            report(len(rows), "")
    result: Result = {"agent": agent.name, "env": world.env_id, **split_facts, "layouts": len(met)}
    result |= {name: estimate_mean([row[name] for row in rows], "episodes") for name in rows[0]}
    if isinstance(agent, TrainedAgent):
        result["settings"] = AGENT_SETTINGS.export_settings(agent.manifest)
    return result | {"versions": versions()}
