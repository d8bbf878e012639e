"""Finding agents, by name or as the user's own objects."""

import os
from pathlib import Path
from typing import Any

from envmap import storage
from envmap.agents.external import python_agent
from envmap.agents.ppo.agent import AgentManifest, TrainedAgent
from envmap.agents.sb3 import is_sb3_model, model_agent, zip_agent
from envmap.bundled import locate, shipped
from envmap.config import Role
from envmap.errors import require
from envmap.grid.adapter import WorldAdapter
from envmap.grid.rl.agents import Agent
from envmap.grid.sensors.base import Sensor
from envmap.imports import import_object, is_code_name, is_object_name, object_name
from envmap.worlds.buildings.survey import Survey
from envmap.worlds.memory_maze.agent import TargetSeeker
from envmap.worlds.minigrid.agents.frontier import FrontierAgent
from envmap.worlds.minigrid.agents.map_planners import InformationGain, OptimisticRoute, PosteriorRoute
from envmap.worlds.minigrid.agents.oracle import ShortestPathAgent
from envmap.worlds.minigrid.agents.simple import LeastVisited, RandomAgent

AgentLike = Any
"""A name, a folder, an SB3 zip, `my_package.module:policy`, or the function, class or SB3 model itself."""

SCRIPTED: dict[str, Agent] = {
    agent.name: agent
    for agent in (
        ShortestPathAgent(),
        RandomAgent(),
        LeastVisited(),
        FrontierAgent(),
        InformationGain(),
        PosteriorRoute(),
        OptimisticRoute(),
        *map(Survey, (None, 25, 50, 75)),
        Survey(may_finish=True),
        TargetSeeker(),
    )
}


def open_agent(agent: AgentLike, allow_pickle: bool = False) -> Agent:
    """The agent of a name. It may import code, so a name from a file must first pass `check_stored_agent`."""
    if not isinstance(agent, str | os.PathLike):
        return _object_agent(object_name(agent), agent)
    name = str(agent)
    if isinstance(agent, str) and agent in SCRIPTED:
        return SCRIPTED[agent]
    if Path(name).suffix.lower() == ".zip":
        return zip_agent(Path(name), allow_pickle)
    if is_code_name(name):
        return _object_agent(name, import_object(name))
    return TrainedAgent(name, locate("agent", agent, also=tuple(SCRIPTED)))


def _object_agent(name: str, thing: Any) -> Agent:
    return model_agent(name, thing) if is_sb3_model(thing) else python_agent(name, thing)


def check_stored_agent(name: str, role: str) -> str:
    """The `name` that a file gives for the `support` or the `query` agent, unless only the user may supply it."""
    require(
        not is_code_name(name),
        f"This run uses the agent {name}, whose code envmap imports only when you name it. Add --{role} {name}.",
    )
    require(
        not is_object_name(name),
        f"This run uses the agent object {name}, which a file cannot hold. Pass it again as {role}=, in Python.",
    )
    return name


def shipped_agents() -> dict[str, AgentManifest]:
    """Their manifests, by name."""
    return {
        name: storage.read_record(at / "agent.json", "agent", AgentManifest) for name, at in shipped("agent").items()
    }


def default_agent(world: WorldAdapter, role: Role, sensor: Sensor | None = None, is_scored: bool = False) -> str:
    """The shipped agent that was paid the paper's reward for this role in this world, else the world's walker."""
    for name, manifest in shipped_agents().items():
        config = manifest.config
        is_the_papers = not (config.needs_mapper or config.task_weight)
        if is_the_papers and (manifest.world.env_id, config.role) == (world.env_id, role):
            return name
    return (role == "explorer" and world.roamer) or world.walker(sensor, is_scored)


def choose_agent(given: AgentLike, world: WorldAdapter, role: Role, allow_pickle: bool = False) -> Agent:
    """The agent that the user gave, or else the world's default for this role. It fits the world."""
    given = given or default_agent(world, role)
    agent = (isinstance(given, str) and world.agents.get(given)) or open_agent(given, allow_pickle)
    world.check_agent(agent)
    return agent


def explorers_for(world: WorldAdapter) -> list[str]:
    """The world's scripted explorers, and those that are shipped for it."""
    trained = [name for name, m in shipped_agents().items() if m.config.role == "explorer" and m.world == world.spec]
    return [*world.explorers, *trained]
