"""A trained PPO agent: its folder, and how it acts. Acting needs torch alone."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from torch import nn

from envmap import storage
from envmap.bundled import shipped
from envmap.config import AgentConfig
from envmap.core.seeding import borrowed_generators
from envmap.errors import require
from envmap.grid.data.walks import Policy
from envmap.grid.mapping.loading import open_runner
from envmap.grid.mapping.runner import Runner
from envmap.grid.rl.agents import Report
from envmap.grid.rl.inputs import BatchInputs
from envmap.grid.world.actions import ALL_ACTIONS, NAVIGATION_ACTIONS
from envmap.grid.world.batch import Batch
from envmap.grid.world.spec import WorldSpec
from envmap.progress import say
from envmap.training.runs import MAPPER_COPY, finished_manifest
from envmap.training.weights import fingerprint, rebuild
from envmap.worlds.minigrid.agents.base import MiniGridAgent, keep_walking
from envmap.worlds.minigrid.envs import is_plain_mission
from envmap.worlds.minigrid.policy.inputs import MiniGridInput
from envmap.worlds.minigrid.policy.routes import action_masks

PATIENCE = 48  # steps without a discovery, after which an agent on routes acts more and more at random


@dataclass(frozen=True)
class AgentManifest:
    """Everything needed to rebuild an agent, and to repeat its training."""

    world: WorldSpec
    config: AgentConfig
    mapper: str | None = None  # as the user named it
    more_worlds: list[WorldSpec] = field(default_factory=list)  # that it was trained in as much as in `world`
    code: dict[str, str] = field(default_factory=dict)  # digests of the user's code, which `--resume` checks


def action_count(config: AgentConfig) -> int:
    """Only an agent that handles objects has more than turning and moving."""
    return ALL_ACTIONS if config.handles_objects else NAVIGATION_ACTIONS


def choose_input(config: AgentConfig, view_size: int, runner: Runner | None) -> MiniGridInput:
    """What an agent with this config reads."""
    network = runner.network if runner else None
    if network and config.input in ("view", "memory", "routes") and not network.sensor.gives_codes:
        network = None  # it only pays the bonus
    return MiniGridInput(
        config.input,
        config.window,
        network,
        view_size,
        config.handles_objects,
        config.counts_visits,
        config.shows_routes,
    )


def first_layer(config: AgentConfig, inputs: int) -> list[nn.Module]:
    layer = nn.Linear(inputs, config.hidden)
    return [layer, nn.LayerNorm(config.hidden), nn.ReLU()] if config.layer_norm else [layer, nn.Tanh()]


def build_actor(config: AgentConfig, inputs: int) -> nn.Sequential:
    """The same layers as SB3's policy uses from the input to action logits."""
    with borrowed_generators():
        hidden = [*first_layer(config, inputs), nn.Linear(config.hidden, config.hidden), nn.Tanh()]
        return nn.Sequential(*hidden, nn.Linear(config.hidden, action_count(config)))


class TrainedAgent(MiniGridAgent):
    """An explorer samples its actions; an optimal agent takes its best."""

    def __init__(self, name: str, folder: Path) -> None:
        self.name = name
        self.manifest = storage.read_record(finished_manifest(folder, "agent"), "agent", AgentManifest)
        self.config = self.manifest.config
        self.view_size = self.manifest.world.view_size
        mapper = open_runner(folder / MAPPER_COPY) if self.config.needs_mapper else None
        shown = choose_input(self.config, self.view_size, mapper)
        self.runner = mapper if mapper and (shown.reads_map or (shown.network and not mapper.sensor.exact)) else None
        self.keeps_map = self.config.input != "view"
        self.needs_env = self.config.input != "routes" or self.runner is not None
        self.has_warned = False
        self.actor = rebuild(lambda: build_actor(self.config, shown.length), folder)
        if folder not in shipped("agent").values():
            self.digest = fingerprint(self.actor)

    @property
    def home(self) -> WorldSpec:
        return self.manifest.world

    def find_mapper(self, world: WorldSpec) -> Runner | None:
        return self.runner

    def check_fits(self, world: WorldSpec) -> None:
        super().check_fits(world)
        if self.runner:
            self.runner.network.manifest.check_fits(world)
        require(
            "view" not in self.config.input or world.view_size == self.view_size,
            f"{self.name} reads views of size {self.view_size}, not {world.view_size}. Use another agent.",
        )

    def start(self, batch: Batch, rng: np.random.Generator) -> Policy:
        return self.start_probed(batch, rng, lambda features: None)

    def start_probed(self, batch: Batch, rng: np.random.Generator, report: Report) -> Policy:
        """The agent's features are its last hidden layer."""
        self.check_fits(batch.world)
        self._warn_of_strange_missions([layout.mission for layout in batch.layouts])
        explores = self.config.role == "explorer"
        inputs = np.zeros((len(batch.poses), next(self.actor.parameters()).shape[1]), np.float32)
        shown = choose_input(self.config, batch.world.view_size, self.runner)
        batch_inputs = BatchInputs(shown, batch, self.runner)
        observer = batch_inputs.observer

        def act(views: np.ndarray, poses: np.ndarray) -> np.ndarray:
            going = np.flatnonzero(~batch.ended)
            inputs[going] = batch_inputs.observe(going)
            with torch.no_grad():
                hidden = self.actor[:-1](torch.from_numpy(inputs))
                logits = self.actor[-1](hidden).numpy()
            report(hidden.numpy())
            if self.config.masks:
                logits[~action_masks(views)[:, : logits.shape[1]]] = -np.inf
            if shown.has_routes:  # its errands lead it over old ground, so only idling shows a circle
                logits /= np.maximum(observer.idle / PATIENCE, 1)[:, None]
            is_circling = observer.idle > PATIENCE // 4 if shown.has_routes else observer.visits > 1
            sampled = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
            if explores:
                return keep_walking(sampled, views)
            # The best action, unless that has led in a circle, which only chance can break.
            return np.where(is_circling, sampled, logits.argmax(axis=1))

        return act

    def _warn_of_strange_missions(self, missions: list[str]) -> None:
        """An agent that was trained for many tasks knows which one it has only by the mission's words."""
        strange = next((mission for mission in missions if not is_plain_mission(mission)), None)
        if strange and self.manifest.more_worlds and not self.has_warned:
            self.has_warned = True
            say(f"{self.name} does not understand the mission '{strange}', so it may fail. Train an agent for it.")
