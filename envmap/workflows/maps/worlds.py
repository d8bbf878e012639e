"""The world that a job runs in, from its settings or from its mapper."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from envmap import storage
from envmap.agents.base import Agent
from envmap.agents.registry import AgentLike, choose_agent, surveys
from envmap.agents.scripted.survey import Survey
from envmap.agents.scripted.wrappers import Believing, Stopping, Striding, WrappedAgent
from envmap.arguments import JsonArgs, parse_json_args, to_list
from envmap.config import DEFAULT_ENV, PoseConfig, Split, SplitRule
from envmap.errors import require
from envmap.grid.localisation.pose_source import filter_for
from envmap.grid.mapping.runner import Runner
from envmap.grid.model.network import MapNetwork
from envmap.grid.own.choice import choose_any_world, name_any_world
from envmap.grid.own.recorded import is_fit_to_train
from envmap.grid.world.layouts import Layout
from envmap.grid.world.splits import endless_layouts, split_note
from envmap.grid.world.user_envs import EnvLike
from envmap.grid.world.worlds import WorldSpec
from envmap.progress import say
from envmap.training.runs import finished_manifest
from envmap.workflows.common.settings import Choices

ENV_INPUTS = {"env": EnvLike | list[EnvLike] | None, "env_args": JsonArgs}
"""The settings that choose a world, with their types."""


WITHOUT_LAYOUTS = "There are no true layouts, so scores are on the cells that each walk saw, with maps drawn halfway."


def world_settings(*worlds: WorldSpec) -> dict[str, Any]:
    """The settings that give these worlds again."""
    return {"env": ",".join(world.env_id for world in worlds), "env_args": worlds[0].env_args}


def env_or_data(env: EnvLike | None, data: storage.PathLike | None) -> EnvLike | None:
    """For the jobs that take either."""
    if data is None:
        return env
    require(env is None, "The episodes say which world they are of. Give --env or --data, not both.")
    finished_manifest(Path(data), "episodes")
    return Path(data)


def chosen_worlds(choices: Choices) -> list[WorldSpec]:
    """A package is imported only for an id that the user typed."""
    env_args = parse_json_args(choices.stored.get("env_args"), "--env-args") | parse_json_args(
        choices.typed.get("env_args"), "--env-args"
    )
    if typed := to_list(choices.typed.get("env")):
        return [choose_any_world(env, env_args) for env in typed]
    stored = to_list(choices.stored.get("env")) or [DEFAULT_ENV]
    return [name_any_world(env_id, env_args) for env_id in stored]


def chosen_world(choices: Choices) -> WorldSpec:
    """For the jobs that take no mix."""
    world, *more = chosen_worlds(choices)
    require(not more, "Only `train` takes a mix of envs. Give one.")
    return world


def say_split_note(world: WorldSpec, split: Split, network: MapNetwork | None = None) -> dict[str, str]:
    """Warn if scores on this split would not be scores on new layouts. Returns that as a result's `note`, if so."""
    never_met = network and world.source.files and world not in network.manifest.worlds
    is_held_out = world.own and split != "train" and split in world.source.filled_splits and not is_fit_to_train(world)
    note = None if (never_met and not world.own) or is_held_out else split_note(world, split)
    if world.own and not world.own.has_layouts:
        note = f"{note or ''} {WITHOUT_LAYOUTS}".strip()
    if note:
        say(note)
    return {"note": note} if note else {}


@dataclass(frozen=True)
class Scene:
    """A mapper in a world that it fits."""

    runner: Runner
    world: WorldSpec
    pose_config: PoseConfig = field(default_factory=PoseConfig)

    @staticmethod
    def choose(
        runner: Runner, env: EnvLike | None, env_args: JsonArgs, pose_config: PoseConfig | None = None
    ) -> "Scene":
        """Without an `env`, in the mapper's own world."""
        manifest = runner.network.manifest
        world = choose_any_world(env, env_args, manifest.world)
        manifest.check_fits(world)
        return Scene(runner, world, pose_config or PoseConfig())

    @property
    def split_rule(self) -> SplitRule:
        """How the mapper's test layouts were kept out of its training."""
        return self.runner.network.manifest.config.split

    def layouts(self, split: Split, rng: np.random.Generator) -> Iterator[Layout]:
        """Endless, and split as the mapper's training layouts were."""
        return endless_layouts(self.world, split, rng, self.split_rule)

    def agent(self, given: AgentLike, until_errors: float | None, allow_pickle: bool) -> Agent:
        """By default the world's optimal one. It plans and stops by the mapper, from the pose source's poses."""
        agent = choose_agent(given, self.world, "optimal", allow_pickle)
        if self.world.own:
            if until_errors is not None or self.pose_config.slip:
                self.world.require_minigrid("--slip" if self.pose_config.slip else "--until-errors")
            filter_for(self.runner, self.pose_config)  # fails now if the mapper cannot track
            return agent
        agent = agent.with_mapper(self.runner)
        agent.check_fits(self.world)
        agent = agent if until_errors is None else Stopping(agent, self.runner, until_errors)
        if self.pose_config.pose != "true":
            return Believing(agent, self.runner, self.pose_config)
        agent = WrappedAgent(agent, self.pose_config.slip) if self.pose_config.slip else agent
        return Striding(agent) if surveys(self.world, self.runner.sensor) and not isinstance(agent, Survey) else agent


def describe_poses(facts: Mapping[str, Any]) -> str:
    """For a report, from the facts of a `PoseConfig`."""
    sources = {
        "true": "Poses were given",
        "dead-reckoning": "Poses came from dead reckoning",
        "tracked": f"Poses were tracked by up to {facts.get('particles')} particles",
    }
    slips = f", and each action did nothing with a chance of {facts['slip']}" if facts["slip"] else ""
    return f"{sources[facts['pose']]}{slips}."
