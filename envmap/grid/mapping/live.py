"""A map for each env of a batch, kept up to date in place."""

from dataclasses import fields

import numpy as np

from envmap.grid.mapping.estimate import Estimate, estimate_of
from envmap.grid.mapping.fusion import Knowledge, update_in_place
from envmap.grid.mapping.mapper import Mapper, network_of
from envmap.grid.model.runner import Runner


class LiveMaps:
    """As a batch of beliefs, but an env whose view is no news costs nothing. Read it only after `observe`."""

    def __init__(self, mapper: Mapper, size: tuple[int, int], envs: int) -> None:
        network = network_of(mapper)
        self.size = size
        self.runner = Runner(network)
        self.palette = network.palette
        self.known = Knowledge.prior(network, envs, size)
        self.record = self.known.record
        self.probabilities = np.zeros((envs, len(self.palette), size[0] * size[1]), np.float32)
        self.estimate = estimate_of(self.probabilities, self.palette, self.record.cells, paste=True)

    def forget(self, envs: np.ndarray) -> None:
        """For envs that start a new episode."""
        self.known.forget(envs)

    def observe(self, envs: np.ndarray, views: np.ndarray, poses: np.ndarray) -> None:
        """Take in a view for each of `envs`."""
        envs = update_in_place(self.runner, self.known, envs, views, poses)
        if not len(envs):
            return
        state, record = self.known.take(envs)
        self.probabilities[envs] = probabilities = self.runner.probabilities(state, self.size)
        redrawn = estimate_of(probabilities, self.palette, record.cells, paste=True)
        for array in fields(Estimate):
            getattr(self.estimate, array.name)[envs] = getattr(redrawn, array.name)

    def entropies(self, envs: np.ndarray) -> np.ndarray:
        """[envs]: the sum over cells, in nats."""
        return self.estimate.entropy[envs].sum(axis=(1, 2), dtype=np.float64)
