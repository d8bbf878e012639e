"""From views and poses to a PPO policy's input. Never the true grid."""

import numpy as np

from envmap.agents.memory import Memory
from envmap.config import AgentConfig
from envmap.grid.mapping.live import BatchMaps
from envmap.grid.mapping.mapper import Mapper, network_of
from envmap.grid.rl.features import kind_features, view_cells, window, with_agent
from envmap.grid.rl.inputs import MapInput, Mapped
from envmap.grid.sensors.symbolic import Symbolic
from envmap.grid.world.simulator import Batch


def input_of(config: AgentConfig, view_size: int, mapper: Mapper | None) -> MapInput:
    """What an agent with this config reads."""
    network = network_of(mapper) if mapper else None
    if network and config.input in ("view", "memory") and not isinstance(network.sensor, Symbolic):
        network = None  # it only pays the bonus
    return MapInput(config.input, config.window, view_size, config.handles_objects, network, config.counts_visits)


class PolicyInputs:
    """A memory for each env, and with a `mapper` also a map. If its sensor misreads codes, so does the policy."""

    def __init__(
        self, kind: MapInput, batch: Batch, mapper: Mapper | None, rng: np.random.Generator | None = None
    ) -> None:
        """`rng` is for the sensor's noise, as in `BatchMaps`."""
        self.batch = batch
        self.kind = kind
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
        if self.maps:
            readings = self.maps.look(envs)
            views = readings if isinstance(self.maps.network.sensor, Symbolic) else views
        visits = self.memory.observe(envs, views, poses)
        return self._inputs(envs, views, poses), visits

    def _inputs(self, envs: np.ndarray, views: np.ndarray, poses: np.ndarray) -> np.ndarray:
        kind = self.kind
        visits = self.memory.visits[envs] if kind.visits else None
        if kind.reads_map:
            maps = self.maps
            assert maps
            mapped = Mapped(maps.known.take(envs), maps.probabilities[envs], maps.estimate.entropy[envs])
            return kind.of_maps(mapped, views, poses, visits)
        if kind.observation == "view":
            cells = view_cells(views, kind.objects)
        else:
            cells = window(self.memory.known(envs), kind_features(kind.objects), poses, kind.window, visits)
        return with_agent(cells, self.memory.held[envs], poses, self.memory.size, kind.objects)
