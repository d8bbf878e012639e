"""The world that a job runs in, from its settings or from its mapper."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from envmap import storage
from envmap.agents.registry import AgentLike, choose_agent, open_agent
from envmap.agents.wrappers import Believing, Stopping
from envmap.arguments import JsonArgs, parse_json_args, to_list
from envmap.bundled import shipped
from envmap.config import DEFAULT_ENV, PoseConfig, Split, SplitRule
from envmap.errors import require
from envmap.grid.adapter import WorldAdapter
from envmap.grid.localisation.pose_source import filter_for
from envmap.grid.mapping.loading import open_runner, shipped_mapper_for
from envmap.grid.mapping.runner import Runner, SeenRunner
from envmap.grid.model.manifest import MapperManifest
from envmap.grid.model.network import MapNetwork
from envmap.grid.rl.agents import Agent, WrappedAgent
from envmap.grid.sensors.registry import sensor_of
from envmap.grid.world.layouts import Layout
from envmap.grid.world.spec import WorldSpec
from envmap.grid.world.splits import endless_layouts, find_palette, split_note
from envmap.learners.protonet import ProtoNet
from envmap.progress import say
from envmap.training.runs import finished_manifest, is_finished
from envmap.workflows.common.settings import Choices
from envmap.worlds.registry import EnvLike, reopen_world, resolve_world
from envmap.worlds.scripted import WORLD_AGENTS

WITHOUT_LAYOUTS = "There are no true layouts, so scores are on the cells that each walk saw, with maps drawn halfway."
ONLY_STEPS = (
    "There are no true layouts, so maps are drawn halfway through each held-out walk, and scored on the cells that its "
    "later steps trod or ran into."
)
ENV_INPUTS = {"env": EnvLike | list[EnvLike] | None, "env_args": JsonArgs}
"""The settings that choose a world, with their types."""


def world_settings(*worlds: WorldSpec) -> dict[str, Any]:
    """The settings that give these worlds again."""
    return {"env": ",".join(world.env_id for world in worlds), "env_args": worlds[0].env_args}


def env_or_data(env: EnvLike | None, data: storage.PathLike | None) -> EnvLike | None:
    """The env or the episodes, for the jobs that take either."""
    if data is None:
        return env
    require(env is None, "The episodes say which world they are of. Give --env or --data, not both.")
    finished_manifest(Path(data), "episodes")
    return Path(data)


def worlds_of_run(choices: Choices) -> list[WorldAdapter]:
    """A package is imported only for an id that the user typed."""
    env_args = parse_json_args(choices.stored.get("env_args"), "--env-args") | parse_json_args(
        choices.typed.get("env_args"), "--env-args"
    )
    if typed := to_list(choices.typed.get("env")):
        return [resolve_world(env, env_args) for env in typed]
    stored = to_list(choices.stored.get("env")) or [DEFAULT_ENV]
    return [reopen_world(env_id, env_args) for env_id in stored]


def world_of_run(choices: Choices) -> WorldAdapter:
    """A run's one world, for the jobs that take no mix."""
    world, *more = worlds_of_run(choices)
    require(not more, "Only `train` takes a mix of envs. Give one.")
    return world


def agent_in_world(
    given: AgentLike, env: EnvLike | None, env_args: JsonArgs, allow_pickle: bool
) -> tuple[Agent, WorldAdapter]:
    """An agent that the user gave, and the world for it. That is by default the one that it was trained in."""
    is_a_name = isinstance(given, str) and (given in WORLD_AGENTS or given.isidentifier()) and not Path(given).exists()
    opened = None if is_a_name and env else open_agent(given, allow_pickle)  # a world may have an agent of that name
    world = resolve_world(env, env_args, opened.home if opened else None)
    agent = opened or choose_agent(given, world, "optimal")
    world.check_agent(agent)
    return agent, world


def is_an_agent(model: object) -> bool:
    """Whether the name or folder is a trained agent's, and no mapper's."""
    if not isinstance(model, str | Path) or model in shipped("mapper"):
        return False
    return model in shipped("agent") or (is_finished(Path(model), "agent") and not is_finished(Path(model), "mapper"))


def say_split_note(
    world: WorldAdapter, split: Split, network: MapNetwork | None = None, of_maps: bool = True
) -> dict[str, str]:
    """A result's true `split`, which is `train` if the world holds no layouts out, and any `note`, which is said."""
    is_held_out = split == "train" or world.holds_out(split, network.manifest.worlds if network else ())
    notes = [] if is_held_out else [split_note(world, split)]
    scored_on = ONLY_STEPS if world.facts.has_only_steps else WITHOUT_LAYOUTS
    note = " ".join([*notes, scored_on] if of_maps and not world.facts.has_layouts else notes)
    if note:
        say(note)
    return {"split": split if is_held_out else "train"} | ({"note": note} if note else {})


@dataclass(frozen=True)
class Scene:
    """A mapper in a world that it fits."""

    runner: Runner
    world: WorldAdapter
    pose_config: PoseConfig = field(default_factory=PoseConfig)

    @staticmethod
    def choose(
        runner: Runner, env: EnvLike | None, env_args: JsonArgs, pose_config: PoseConfig | None = None
    ) -> "Scene":
        """The scene that a job was asked for. Without an `env`, it is in the mapper's world."""
        manifest = runner.network.manifest
        world = resolve_world(env, env_args, manifest.world)
        manifest.check_fits(world)
        return Scene(runner, world, pose_config or PoseConfig())

    @staticmethod
    def of_agent(given: AgentLike, env: EnvLike | None, env_args: JsonArgs, pose_config: PoseConfig) -> "Scene":
        """An agent's world, with its own mapper, or a shipped one, or else a stand-in that shows the seen cells."""
        agent, world = agent_in_world(given, env, env_args, allow_pickle=False)
        name = shipped_mapper_for(world)
        if runner := agent.find_mapper(world) or (open_runner(name) if name else None):
            return Scene(runner, world, pose_config)
        require(not world.agents_need_mapper, f"Pictures need a mapper. Give one first, and then --agent {given}.")
        sensor = sensor_of(world.facts)
        config = replace(world.recipe([world.size], sensor, None), sensor=world.facts.sensor)
        manifest = MapperManifest(world.spec, find_palette(world), config, "", "", reading=world.facts.reading)
        network = MapNetwork(manifest, ProtoNet, torch.device("cpu"), sensor)
        network.source = "none"
        return Scene(SeenRunner(network), world, pose_config)

    @property
    def split_rule(self) -> SplitRule:
        """How the mapper's test layouts were kept out of its training."""
        return self.runner.network.manifest.config.split

    def layouts(self, split: Split, rng: np.random.Generator) -> Iterator[Layout]:
        """Endless layouts, split as the mapper's training layouts were."""
        return endless_layouts(self.world, split, rng, self.split_rule)

    def agent(self, given: AgentLike, until_errors: float | None, allow_pickle: bool) -> Agent:
        """The agent, by default the world's walker. It plans and stops by the mapper, from the pose source's poses."""
        agent = choose_agent(given, self.world, "optimal", allow_pickle)
        agent = agent.with_mapper(self.runner)
        agent.check_fits(self.world)
        agent = agent if until_errors is None else Stopping(agent, self.runner, until_errors)
        if filter_for(self.runner, self.pose_config) and (agent.reads_poses or until_errors):
            return Believing(agent, self.runner, self.pose_config)
        agent = WrappedAgent(agent, self.pose_config.slip) if self.pose_config.slip else agent
        return self.world.paced(agent, self.runner.sensor)


def describe_poses(facts: Mapping[str, Any]) -> str:
    """A report's words for the facts of a `PoseConfig`."""
    sources = {
        "true": "Poses were given",
        "dead-reckoning": "Poses came from dead reckoning",
        "tracked": f"Poses were tracked by up to {facts.get('particles')} particles",
    }
    slips = f", and each action did nothing with a chance of {facts['slip']}" if facts["slip"] else ""
    return f"{sources[facts['pose']]}{slips}."
