"""Training and scoring agents."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from envmap import storage
from envmap.agents.base import Agent
from envmap.agents.ppo.trained import AgentManifest, TrainedAgent
from envmap.agents.registry import load_agent
from envmap.bundled import locate
from envmap.config import (
    AGENT_EPISODES,
    AgentConfig,
    AgentInput,
    Bonus,
    Role,
    Split,
    check_choice,
    check_count,
    override,
)
from envmap.core.devices import cpu_threads, resolve_device
from envmap.core.seeding import rng_for
from envmap.errors import require
from envmap.grid.mapping.checks import check_fits
from envmap.grid.mapping.loading import choose_world, load, shipped_mapper_for
from envmap.grid.world.cells import ENDS_WALK, IS_DOOR, PORTABLE, kinds_of
from envmap.grid.world.layouts import Bank, Layout, draw_layouts, split_note
from envmap.grid.world.palette import palette_of
from envmap.grid.world.paths import UNREACHABLE, actions_to_goal, reachable_cells
from envmap.grid.world.simulator import TOGGLE
from envmap.grid.world.worlds import World
from envmap.progress import say
from envmap.reports.intervals import Metric, mean_of
from envmap.training.runs import OWN_MAPPER, check_output, claim, is_finished, stored_plan
from envmap.training.weights import WEIGHTS

WALKS_PER_BATCH = 256


def has_objects(world: World) -> bool:
    """Whether the world has doors or things to carry, and takes the actions that handle them."""
    present = kinds_of(np.array(palette_of(world)))
    return bool((IS_DOOR | PORTABLE)[present].any()) and world.make().action_space.contains(TOGGLE)


def train_agent(
    env: str | None,
    role: Role | None,
    out: Path,
    steps: int | None = None,
    seed: int | None = None,
    env_args: Mapping[str, Any] | None = None,
    device: str = "auto",
    resume: bool = False,
    force: bool = False,
    input: AgentInput | None = None,
    bonus: Bonus | None = None,
    mapper: str | None = None,
) -> dict[str, Any]:
    from envmap.agents.ppo.training import train_ppo  # stable-baselines3 takes a while to load
    from envmap.agents.ppo.vec_env import RoleVecEnv

    check_output(out, "agent", resume, force)
    earlier = stored_plan(out, "agent", AgentManifest) if resume else None
    world = choose_world(env, env_args, earlier.world if earlier else None)
    config = earlier.config if earlier else AgentConfig.for_role(role or AgentConfig.role, bonus)
    config = override(config, role=role, steps=steps, seed=seed, input=input, bonus=bonus)
    plan = AgentManifest(world, override(config, handles_objects=has_objects(world)))
    # A network this small is slower on a GPU, since every step would cross to it and back.
    where, files = resolve_device("cpu" if device == "auto" else device), {}
    if config.needs_mapper:
        plan = replace(plan, mapper=mapper or (earlier and earlier.mapper) or shipped_mapper_for(world))
        files = _mapper_files(
            out / OWN_MAPPER if earlier and is_finished(out / OWN_MAPPER, "mapper") else plan.mapper, world
        )
    require(config.needs_mapper or not mapper, "--mapper is for --input belief or --bonus information. Add one.")

    with claim(out, "agent", plan, resume, force) as work_left:
        if work_left:
            for name, content in files.items():
                storage.write_bytes(out / OWN_MAPPER / name, content)
            count = min(config.layouts, 1 + config.steps // 32)  # a short run would never reach more
            bank = Bank.of(draw_layouts(world, "train", count, rng_for(config.seed, "bank")))
            envs = RoleVecEnv(world, bank, plan.config, load(out / OWN_MAPPER, where) if files else None)
            train_ppo(envs, plan.config, out, where)
    facts = {"out": str(out), "role": config.role, "input": config.input, "steps": config.steps}
    return facts | evaluate_agent(str(out.absolute()), env, split="valid") | {"agent": str(out)}


def _mapper_files(model: Any, world: World) -> dict[str, bytes]:
    """The manifest comes last, since it marks a copy as whole."""
    check_fits(load(model, "cpu")._manifest, world)
    return {name: (locate("mapper", model) / name).read_bytes() for name in (WEIGHTS, "mapper.json")}


def evaluate_agent(
    name: str,
    env: str | None = None,
    episodes: int = AGENT_EPISODES,
    seed: int = 0,
    split: Split = "test",
    env_args: Mapping[str, Any] | None = None,
    device: str = "auto",
    allow_pickle: bool = False,
) -> dict[str, Any]:
    resolve_device(device)  # only checked: agents always act on the CPU
    check_count("episodes", episodes)
    check_count("seed", seed, least=0)
    check_choice("split", split, Split)
    agent = load_agent(name, allow_pickle)
    world = choose_world(env, env_args, agent.world if isinstance(agent, TrainedAgent) else None)
    if note := split_note(world, split):
        say(note)
    layouts = draw_layouts(world, split, episodes, rng_for(seed, split, "agent layouts"))
    facts = {
        "agent": name,
        "env": world.env_id,
        "split": split,
        "layouts": len({layout.id for layout in layouts}),
    }
    with cpu_threads(1):
        return facts | _metrics(agent, world, layouts, rng_for(seed, "agent walks"))


def _metrics(agent: Agent, world: World, layouts: list[Layout], rng: np.random.Generator) -> dict[str, Metric]:
    rows = []
    for first in range(0, len(layouts), WALKS_PER_BATCH):
        batch = layouts[first : first + WALKS_PER_BATCH]
        bank = Bank.of(batch)
        facts = (bank.grids, actions_to_goal(bank.grids), reachable_cells(bank.grids, bank.starts))
        for walk, grid, distances, reachable in zip(agent.walk(world, batch, rng), *facts, strict=True):
            arrived, fewest = walk.terminated and walk.rewards[-1] > 0, distances[walk.layout.start]
            x, y, _ = walk.poses[walk.first_visits].T
            coverage = (reachable & ~ENDS_WALK[grid])[x, y].sum() / (4 * reachable.sum())
            rows.append(
                (
                    arrived,
                    len(walk.actions) / fewest if arrived and fewest < UNREACHABLE else np.nan,
                    coverage,
                )
            )
    names = ("success", "path_ratio", "coverage")
    return {name: mean_of(values, "episodes") for name, values in zip(names, np.array(rows).T, strict=True)}
