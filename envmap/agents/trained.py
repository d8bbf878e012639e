"""A trained PPO agent: its folder, and how it acts. Acting needs torch alone."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import nn

from envmap import storage
from envmap.agents.base import Agent, keep_walking
from envmap.agents.memory import Memory, feature_count
from envmap.config import AgentConfig
from envmap.core.seeding import borrowed_generators
from envmap.grid.episodes import Policy
from envmap.grid.simulator import ALL_ACTIONS, NAVIGATION_ACTIONS, Batch
from envmap.grid.worlds import World
from envmap.training.runs import finished_manifest
from envmap.training.weights import load_weights


@dataclass(frozen=True)
class AgentManifest:
    world: World
    config: AgentConfig


def action_count(config: AgentConfig) -> int:
    return ALL_ACTIONS if config.handles_objects else NAVIGATION_ACTIONS


def build_actor(config: AgentConfig) -> nn.Sequential:
    """The same layers as SB3's MlpPolicy uses from features to action logits."""
    inputs = feature_count(config)
    with borrowed_generators():
        hidden = [nn.Linear(inputs, config.hidden), nn.Tanh(), nn.Linear(config.hidden, config.hidden), nn.Tanh()]
        return nn.Sequential(*hidden, nn.Linear(config.hidden, action_count(config)))


class TrainedAgent(Agent):
    def __init__(self, name: str, folder: Path) -> None:
        manifest = storage.read_record(finished_manifest(folder, "agent"), "agent", AgentManifest)
        self.name, self.world, self.config = name, manifest.world, manifest.config
        self.actor = build_actor(self.config)
        load_weights(self.actor, folder)

    def start(self, batch: Batch, rng: np.random.Generator) -> Policy:
        explores, envs = self.config.role == "explorer", np.arange(len(batch.poses))
        memory = Memory(len(envs), batch.world.size)

        @torch.inference_mode()
        def act(views: np.ndarray, poses: np.ndarray) -> np.ndarray:
            visits = memory.observe(envs, views, poses)
            logits = self.actor(torch.from_numpy(memory.features(envs, poses, self.config))).numpy()
            sampled = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
            if explores:
                return keep_walking(sampled, views)
            # The best action, unless that has led in a circle, which only chance can break.
            return np.where(visits == 1, logits.argmax(axis=1), sampled)

        return act
