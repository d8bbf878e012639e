"""From views and poses to a PPO policy's input. Never the true grid."""

import numpy as np

from envmap.agents.memory import Memory
from envmap.config import AgentConfig
from envmap.grid.mapping.live import BatchMaps
from envmap.grid.mapping.mapper import Mapper
from envmap.grid.rl.features import belief_cells, feature_count, kind_features, window, with_agent
from envmap.grid.world.cells import kinds_of
from envmap.grid.world.simulator import Batch


def input_size(config: AgentConfig, view_size: int) -> int:
    """The length of the vector that the policy reads."""
    if config.input == "view":
        return feature_count(view_size**2, config.handles_objects)
    return feature_count(config.window**2, config.handles_objects, config.input == "belief", config.counts_visits)


class PolicyInputs:
    """A memory for each env, and with a `mapper` also a map."""

    def __init__(
        self, config: AgentConfig, batch: Batch, mapper: Mapper | None, rng: np.random.Generator | None = None
    ) -> None:
        """`rng` is for the sensor's noise, as in `BatchMaps`."""
        self.batch = batch
        self.config = config
        self.memory = Memory(len(batch.poses), batch.world.size)
        self.maps = BatchMaps(mapper, batch, rng) if mapper else None

    def forget(self, envs: np.ndarray) -> None:
        """For envs that start a new episode."""
        self.memory.forget(envs)
        if self.maps:
            self.maps.forget(envs)

    def observe(self, envs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Take in what each of `envs` sees now. Returns their inputs, and the visits to each one's pose so far."""
        views = self.batch.views[envs]
        poses = self.batch.poses[envs]
        visits = self.memory.observe(envs, views, poses)
        if self.maps:
            self.maps.look(envs)
        cells = self._cells(envs, views, poses)
        held = self.memory.held[envs]
        return with_agent(cells, held, poses, self.memory.size, self.config.handles_objects), visits

    def _cells(self, envs: np.ndarray, views: np.ndarray, poses: np.ndarray) -> np.ndarray:
        config = self.config
        maps = self.maps
        table = kind_features(self.config.handles_objects)
        if config.input == "view":
            return table.take(kinds_of(views), axis=0).reshape(len(envs), -1)
        if config.input == "memory":
            rows = self.memory.known(envs)
        else:
            assert maps
            known = maps.record[envs]
            entropy = maps.estimate.entropy[envs]
            rows, table = belief_cells(maps.probabilities[envs], maps.palette, known, entropy, config.handles_objects)
        return window(rows, table, poses, config.window, self.memory.visits[envs] if config.counts_visits else None)
