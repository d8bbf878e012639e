"""From views and poses to a PPO policy's input. Never the true grid."""

import numpy as np

from envmap.config import AgentConfig
from envmap.grid.mapping.live_maps import BatchMaps
from envmap.grid.mapping.runner import Runner
from envmap.grid.rl.features import kind_features, view_cells, window, with_agent
from envmap.grid.rl.inputs import MapInput
from envmap.grid.rl.memory import TaskMemory
from envmap.grid.world.simulator import Batch


def choose_input(config: AgentConfig, view_size: int, runner: Runner | None) -> MapInput:
    """What an agent with this config reads."""
    network = runner.network if runner else None
    if network and config.input in ("view", "memory", "routes") and not network.sensor.gives_codes:
        network = None  # it only pays the bonus
    objects = config.handles_objects
    return MapInput(config.input, config.window, view_size, objects, network, config.counts_visits, config.shows_routes)


class PolicyInputs:
    """A memory for each env, and with a `mapper` also a map. If its sensor misreads codes, so does the policy."""

    def __init__(
        self, kind: MapInput, batch: Batch, runner: Runner | None, rng: np.random.Generator | None = None
    ) -> None:
        """`rng` is for the sensor's noise, as in `BatchMaps`."""
        self.batch = batch
        self.kind = kind
        self.memory = TaskMemory(len(batch.poses), batch.world.size)
        self.maps = BatchMaps(runner, batch, rng) if runner else None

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
            views = readings if self.maps.network.sensor.gives_codes else views
        visits = self.memory.observe(envs, views, poses)
        return self._inputs(envs, views, poses), visits

    def _inputs(self, envs: np.ndarray, views: np.ndarray, poses: np.ndarray) -> np.ndarray:
        kind = self.kind
        if kind.has_routes:
            maps = self.maps.decoded.take(envs) if self.maps and kind.reads_map else None
            return kind.observe_routes(self.memory, envs, poses, self.batch.wanted[envs], maps)
        visits = self.memory.visits[envs] if kind.visits else None
        if kind.reads_map:
            assert self.maps
            return kind.observe(self.maps.known.take(envs), self.maps.decoded.take(envs), views, poses, visits)
        if kind.observation == "view":
            cells = view_cells(views, kind.objects)
        else:
            cells = window(self.memory.known(envs), kind_features(kind.objects), poses, kind.window, visits)
        return with_agent(cells, self.memory.held[envs], poses, self.memory.size, kind.objects)
