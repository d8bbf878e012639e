"""Training and scoring agents."""

from contextlib import closing
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from envmap import storage
from envmap.agents.ppo.agent import AgentManifest, TrainedAgent
from envmap.agents.registry import AgentLike
from envmap.arguments import JsonArgs, checked
from envmap.config import (
    GENERAL_MAPPER,
    AgentConfig,
    AgentInput,
    BonusName,
    Role,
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
from envmap.grid.world.layouts import Layout
from envmap.grid.world.splits import draw_layouts, endless_layouts
from envmap.learners.registry import stored_learner
from envmap.progress import progress, say
from envmap.reports.metrics import estimate_mean
from envmap.training.code import digests
from envmap.training.runs import MAPPER_COPY, claim, is_finished, work_folder
from envmap.training.weights import check_weights
from envmap.workflows.common.settings import Choices, Schema, Settings, read_config
from envmap.workflows.common.training import Result, RunOptions, versions
from envmap.workflows.maps.worlds import ENV_INPUTS, agent_in_world, say_split_note, world_settings, worlds_of_run
from envmap.worlds.agent_inputs import find_controls
from envmap.worlds.registry import EnvLike

SOLVED = 0.9  # the rate of success below which a new agent gets a warning

AGENT_SETTINGS = Schema(
    "agent",
    AgentConfig,
    AgentManifest,
    ENV_INPUTS | {"mapper": ModelLike | None},
    lambda plan: world_settings(plan.world, *plan.more_worlds) | {"mapper": plan.mapper},
)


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

    By default it reads routes on its map and is paid for discoveries. In a `World` it learns the rules of movement
    from its own steps, has each route as an action, and for pictures needs a `mapper`.

    In MiniGrid, another `input`, or the bonus `count` or `information` alone, brings the POEM paper's reward and
    defaults, and several envs train one agent on routes.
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
    result: Result = facts | score_agent(agent, worlds[0], worlds[0].validated_episodes, "valid", seed=0)
    if plan.config.role == "optimal" and "success" in result and (success := result["success"]["mean"]) < SOLVED:
        say(f"This agent does the task in only {success:.0%} of its episodes. Try more --steps, or another --seed.")
    return result


def plan_agent(
    choices: Choices, worlds: list[Any], run: RunOptions, config_file: storage.PathLike | None = None
) -> tuple[AgentManifest, Runner | None]:
    """The run that these settings describe, and the mapper that it needs, if any."""
    world, *more_worlds = worlds
    defaults = world.agent_recipe(
        choices.get("role", AgentConfig.role), choices.get("bonus"), choices.get("input"), worlds
    )
    config = choices.applied_to(replace(defaults, attempts=1) if "steps" in choices else defaults)  # a budget holds
    can_mix = config.input == "routes" and not config.needs_mapper
    require(can_mix or not more_worlds, "A mix needs --input routes, and no mapper.")
    plan = AgentManifest(world, config, None, more_worlds, digests(env=world.digest), find_controls(world))
    if not config.needs_mapper:
        require(not choices.typed.get("mapper"), "--mapper is for --input belief or --bonus information. Add one.")
        return plan, None

    named: Any = choices.get("mapper") or shipped_mapper_for(world) or (None if plan.controls else GENERAL_MAPPER)
    require(named, f"This agent needs --mapper. Make one first: envmap train --env {world.env_id} --out DIR")
    # A run's own copy outlasts changes to the mapper that it was made from.
    copies = [work_folder(run.out, "agent") / MAPPER_COPY] if run.resume else []
    if config_file and choices.stored.get("mapper") and "mapper" not in choices.typed:
        copies += [Path(config_file) / MAPPER_COPY, Path(config_file).parent / MAPPER_COPY]
    mapper = runner_for(next((copy for copy in copies if is_finished(copy, "mapper")), named), "cpu")
    manifest = mapper.network.manifest
    manifest.check_fits(world)
    stored_learner(manifest.config.learner, None, named)  # the agent must open without the user's code
    stored_sensor(manifest.config.sensor, manifest.config.sensor_args, None, named)
    return replace(plan, mapper=str(named)), mapper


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
        with closing(RoleVecEnv(world, _draw_bank(plan), config, mapper)) as envs:
            train_ppo(envs, config, folder, run.device)


@checked
def evaluate_agent(
    agent: AgentLike,
    env: EnvLike | None = None,
    *,
    episodes: ScoredEpisodes | None = None,
    seed: Seed = 0,
    split: Split = "test",
    env_args: JsonArgs = None,
    allow_pickle: bool = False,
) -> Result:
    """Score success, return, path ratio and coverage, as `envmap agent eval` does."""
    walker, world = agent_in_world(agent, env, env_args, allow_pickle)
    return score_agent(walker, world, episodes or world.scored_episodes, split, seed)


def score_agent(agent: Agent, world: WorldAdapter, episodes: int, split: Split, seed: int) -> Result:
    split_facts = say_split_note(world, split, of_maps=False)
    layouts = islice(endless_layouts(world, split, rng_for(seed, split, "agent layouts")), episodes)
    rng = rng_for(seed, "agent walks")
    met: set[str] = set()
    rows: list[dict[str, float]] = []
    with cpu_threads(1), progress(f"scoring {agent.name}", episodes) as report:
        while batch := list(islice(layouts, world.walks_per_batch)):
            met |= {layout.id for layout in batch}
            rows += world.score_walks(agent.walk(world, batch, rng))
            report(len(rows), "")
    result: Result = {"agent": agent.name, "env": world.env_id, **split_facts, "layouts": len(met)}
    result |= {name: estimate_mean([row[name] for row in rows], "episodes") for name in rows[0]}
    if isinstance(agent, TrainedAgent):
        result["settings"] = AGENT_SETTINGS.export_settings(agent.manifest)
    return result | {"versions": versions()}
