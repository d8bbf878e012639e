"""A trained PPO agent: its folder, and how it acts. Acting needs torch alone."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from torch import nn

from envmap import storage
from envmap.agents.base import Agent, Report, keep_walking
from envmap.agents.ppo.inputs import PolicyInputs, choose_input
from envmap.bundled import shipped
from envmap.config import AgentConfig
from envmap.core.seeding import borrowed_generators
from envmap.errors import require
from envmap.grid.data.walks import Policy
from envmap.grid.mapping.loading import open_runner
from envmap.grid.mapping.runner import Runner
from envmap.grid.rl.routes import action_masks
from envmap.grid.world.envs import ALL_ACTIONS, NAVIGATION_ACTIONS
from envmap.grid.world.layouts import is_plain_mission
from envmap.grid.world.simulator import Batch
from envmap.grid.world.worlds import WorldSpec
from envmap.progress import say
from envmap.training.runs import OWN_MAPPER, finished_manifest
from envmap.training.weights import fingerprint, rebuild

PATIENCE = 48  # steps without a discovery, after which an agent on routes acts more and more at random


@dataclass(frozen=True)
class AgentManifest:
    """Everything needed to rebuild an agent, and to repeat its training."""

    world: WorldSpec
    config: AgentConfig
    mapper: str | None = None  # as the user named it
    more_worlds: list[WorldSpec] = field(default_factory=list)  # that it was trained in as much as in `world`


def action_count(config: AgentConfig) -> int:
    """Only an agent that handles objects has more than turning and moving."""
    return ALL_ACTIONS if config.handles_objects else NAVIGATION_ACTIONS


def first_layer(config: AgentConfig, inputs: int) -> list[nn.Module]:
    layer = nn.Linear(inputs, config.hidden)
    return [layer, nn.LayerNorm(config.hidden), nn.ReLU()] if config.layer_norm else [layer, nn.Tanh()]


def build_actor(config: AgentConfig, inputs: int) -> nn.Sequential:
    """The same layers as SB3's policy uses from the input to action logits."""
    with borrowed_generators():
        hidden = [*first_layer(config, inputs), nn.Linear(config.hidden, config.hidden), nn.Tanh()]
        return nn.Sequential(*hidden, nn.Linear(config.hidden, action_count(config)))


class TrainedAgent(Agent):
    """An explorer samples its actions; an optimal agent takes its best."""

    def __init__(self, name: str, folder: Path) -> None:
        self.name = name
        self.manifest = storage.read_record(finished_manifest(folder, "agent"), "agent", AgentManifest)
        self.config = self.manifest.config
        self.view_size = self.manifest.world.view_size
        own = open_runner(folder / OWN_MAPPER) if self.config.needs_mapper else None
        kind = choose_input(self.config, self.view_size, own)
        self.runner = own if own and (kind.reads_map or (kind.network and not own.sensor.exact)) else None
        self.keeps_map = self.config.input != "view"
        self.needs_env = self.config.input != "routes" or self.runner is not None
        self.has_warned = False
        self.actor = rebuild(lambda: build_actor(self.config, kind.length), folder)
        if folder not in shipped("agent").values():
            self.digest = fingerprint(self.actor)

    @property
    def home(self) -> WorldSpec:
        return self.manifest.world

    def find_mapper(self, world: WorldSpec) -> Runner | None:
        return self.runner

    def check_fits(self, world: WorldSpec) -> None:
        if self.runner:
            self.runner.network.manifest.check_fits(world)
        require(
            "view" not in self.config.input or world.view_size == self.view_size,
            f"{self.name} reads views of size {self.view_size}, not {world.view_size}. Use another agent.",
        )

    def start(self, batch: Batch, rng: np.random.Generator) -> Policy:
        return self.start_probed(batch, rng, lambda features: None)

    def start_probed(self, batch: Batch, rng: np.random.Generator, report: Report) -> Policy:
        """Its features are its last hidden layer."""
        self.check_fits(batch.world)
        self._warn_of_strange_missions(batch.bank.missions)
        explores = self.config.role == "explorer"
        inputs = np.zeros((len(batch.poses), next(self.actor.parameters()).shape[1]), np.float32)
        visits = np.zeros(len(inputs), np.int64)
        policy_inputs = PolicyInputs(choose_input(self.config, batch.world.view_size, self.runner), batch, self.runner)

        def act(views: np.ndarray, poses: np.ndarray) -> np.ndarray:
            going = np.flatnonzero(~batch.ended)
            inputs[going], visits[going] = policy_inputs.observe(going)
            with torch.no_grad():
                hidden = self.actor[:-1](torch.from_numpy(inputs))
                logits = self.actor[-1](hidden).numpy()
            report(hidden.numpy())
            if self.config.masks:
                logits[~action_masks(views)[:, : logits.shape[1]]] = -np.inf
            if policy_inputs.kind.has_routes:  # its errands lead it over old ground, so only idling shows a circle
                idle = policy_inputs.memory.idle
                logits /= np.maximum(idle / PATIENCE, 1)[:, None]
                visits[:] = 1 + (idle > PATIENCE // 4)
            sampled = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
            if explores:
                return keep_walking(sampled, views)
            # The best action, unless that has led in a circle, which only chance can break.
            return np.where(visits == 1, logits.argmax(axis=1), sampled)

        return act

    def _warn_of_strange_missions(self, missions: list[str]) -> None:
        """An agent that was trained for many tasks knows which one it has only by the mission's words."""
        strange = next((mission for mission in missions if not is_plain_mission(mission)), None)
        if strange and self.manifest.more_worlds and not self.has_warned:
            self.has_warned = True
            say(f"{self.name} does not understand the mission '{strange}', so it may fail. Train an agent for it.")
