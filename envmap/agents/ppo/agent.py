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
from envmap.grid.data.walks import Policy
from envmap.grid.mapping.loading import open_runner
from envmap.grid.mapping.runner import Runner
from envmap.grid.rl.agents import Agent, Report
from envmap.grid.rl.inputs import BatchInputs, MapInput
from envmap.grid.world.batch import Batch
from envmap.grid.world.intents import Intent
from envmap.grid.world.spec import WorldSpec
from envmap.progress import say
from envmap.training.runs import MAPPER_COPY, finished_manifest
from envmap.training.weights import Network, fingerprint, rebuild
from envmap.worlds.agent_inputs import Controls, choose_input
from envmap.worlds.minigrid.envs import is_plain_mission


@dataclass(frozen=True)
class AgentManifest:
    """Everything needed to rebuild an agent, and to repeat its training."""

    world: WorldSpec
    config: AgentConfig
    mapper: str | None = None  # as the user named it
    more_worlds: list[WorldSpec] = field(default_factory=list)  # that it was trained in as much as in `world`
    code: dict[str, str] = field(default_factory=dict)  # digests of the user's code, which `--resume` checks
    controls: Controls | None = None

    def choose_input(self, runner: Runner | None) -> tuple[MapInput, int]:
        """What the agent reads, and how many actions it chooses from."""
        return choose_input(self.world, self.config, self.controls, runner)


def first_layer(config: AgentConfig, inputs: int) -> list[nn.Module]:
    layer = nn.Linear(inputs, config.hidden)
    return [layer, nn.LayerNorm(config.hidden), nn.ReLU()] if config.layer_norm else [layer, nn.Tanh()]


def build_actor(config: AgentConfig, shown: MapInput, actions: int) -> nn.Sequential:
    """The same layers as SB3's policy uses from the input to action logits."""
    with borrowed_generators():
        hidden = [*first_layer(config, shown.length), nn.Linear(config.hidden, config.hidden), nn.Tanh()]
        return keeping_learnt(nn.Sequential(*hidden, nn.Linear(config.hidden, actions)), shown)


def keeping_learnt(network: Network, shown: MapInput) -> Network:
    """The network, whose saved and loaded weights now include the very arrays that its input has `learnt`."""
    for name, array in shown.learnt.items():
        network.register_buffer(name, torch.from_numpy(array))
    return network


class TrainedAgent(Agent):
    """An explorer samples its actions; an optimal agent takes its best."""

    gains_by_batches = True

    def __init__(self, name: str, folder: Path) -> None:
        self.name = name
        self.manifest = storage.read_record(finished_manifest(folder, "agent"), "agent", AgentManifest)
        self.config = self.manifest.config
        mapper = open_runner(folder / MAPPER_COPY) if self.config.needs_mapper else None
        shown, actions = self.manifest.choose_input(mapper)
        self.runner = mapper if mapper and (shown.reads_map or (shown.network and not mapper.sensor.exact)) else None
        self.keeps_map = self.config.input != "view"
        self.needs_env = self.config.input != "routes" or self.runner is not None or bool(shown.learnt)
        self.shown, _ = self.manifest.choose_input(self.runner)
        self.has_warned = False
        self.actor = rebuild(lambda: build_actor(self.config, self.shown, actions), folder)
        if folder not in shipped("agent").values():
            self.digest = fingerprint(self.actor)

    @property
    def home(self) -> WorldSpec:
        return self.manifest.world

    def find_mapper(self, world: WorldSpec) -> Runner | None:
        return self.runner

    def check_fits(self, world: WorldSpec) -> None:
        self.shown.check_fits(self.name, world)
        if self.runner:
            self.runner.network.manifest.check_fits(world)

    def start(self, batch: Batch, rng: np.random.Generator) -> Policy:
        return self.start_probed(batch, rng, lambda features: None)

    def start_probed(self, batch: Batch, rng: np.random.Generator, report: Report) -> Policy:
        """The agent's features are its last hidden layer."""
        self.check_fits(batch.world)
        self._warn_of_strange_missions([layout.mission for layout in batch.layouts])
        explores = self.config.role == "explorer"
        inputs = np.zeros((len(batch.poses), next(self.actor.parameters()).shape[1]), np.float32)
        batch_inputs = BatchInputs(self.shown.knowing(self.shown.learnt), batch, self.runner)
        observer = batch_inputs.observer

        def act(views: np.ndarray, poses: np.ndarray) -> np.ndarray:
            going = np.flatnonzero(~batch.ended)
            inputs[going] = batch_inputs.observe(going)
            with torch.no_grad():
                hidden = self.actor[:-1](torch.from_numpy(inputs))
                logits = self.actor[-1](hidden).numpy()
            report(hidden.numpy())
            if self.config.masks:
                logits[~observer.action_masks(views)[:, : logits.shape[1]]] = -np.inf
            logits /= observer.temperature[:, None]
            sampled = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
            choices = np.where(observer.is_circling | explores, sampled, logits.argmax(axis=1))
            actions = observer.to_actions(choices, views)
            batch.note_intents(lambda env: Intent(observer.route(env)))
            return actions

        return act

    def _warn_of_strange_missions(self, missions: list[str]) -> None:
        """An agent that was trained for many tasks knows which one it has only by the mission's words."""
        strange = next((mission for mission in missions if not is_plain_mission(mission)), None)
        if strange and self.manifest.more_worlds and not self.has_warned:
            self.has_warned = True
            say(f"{self.name} does not understand the mission '{strange}', so it may fail. Train an agent for it.")
