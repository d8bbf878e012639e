"""A map for each env of a batch, kept up to date in place."""

from dataclasses import fields

import numpy as np

from envmap.core.seeding import rng_for
from envmap.grid.mapping.estimate import Estimate, estimate_of
from envmap.grid.mapping.fusion import Knowledge, update_in_place
from envmap.grid.mapping.mapper import Mapper, network_of, runner_of
from envmap.grid.sensors.readings import Readings, reading_rng
from envmap.grid.sensors.truth import truth_in_batch
from envmap.grid.world.simulator import Batch


class LiveMaps:
    """As a batch of beliefs, but a map is decoded only when it is read, and only if its env has had news."""

    def __init__(self, mapper: Mapper, size: tuple[int, int], envs: int) -> None:
        network = network_of(mapper)
        self.size = size
        self.runner = runner_of(mapper)
        self.palette = network.palette
        self.known = Knowledge.prior(network, envs, size)
        self.record = self.known.record
        self._outdated = np.ones(envs, bool)
        self._probabilities = np.zeros((envs, len(self.palette), size[0] * size[1]), np.float32)
        # It shares the probabilities, and so follows them.
        self._estimate = estimate_of(self._probabilities, self.palette, self.record, paste=True)

    @property
    def probabilities(self) -> np.ndarray:
        """[envs, palette, cells]."""
        self._redraw()
        return self._probabilities

    @property
    def estimate(self) -> Estimate:
        self._redraw()
        return self._estimate

    def forget(self, envs: np.ndarray) -> None:
        """For envs that start a new episode."""
        self.known.forget(envs)
        self._outdated[envs] = True

    def observe(self, envs: np.ndarray, readings: Readings) -> None:
        """Take in a reading for each of `envs`."""
        self._outdated[update_in_place(self.runner, self.known, envs, readings)] = True

    def entropies(self, envs: np.ndarray) -> np.ndarray:
        """[envs]: the sum over cells, in nats."""
        return self.estimate.entropy[envs].sum(axis=(1, 2), dtype=np.float64)

    def _redraw(self) -> None:
        envs = np.flatnonzero(self._outdated)
        if not len(envs):
            return
        state, record = self.known.take(envs)
        self._probabilities[envs] = probabilities = self.runner.probabilities(state, self.size)
        redrawn = estimate_of(probabilities, self.palette, record, paste=True)
        for array in fields(Estimate):
            getattr(self._estimate, array.name)[envs] = getattr(redrawn, array.name)
        self._outdated[envs] = False


class BatchMaps(LiveMaps):
    """Reads the mapper's sensor in a batch of envs.

    With an `rng`, all noise comes from that. Otherwise the batch must be fresh, and each env's noise is that of
    `sense_walk`, so that an agent acts on the map that is later scored and drawn.
    """

    def __init__(self, mapper: Mapper, batch: Batch, rng: np.random.Generator | None = None) -> None:
        super().__init__(mapper, batch.world.size, len(batch.poses))
        self.batch = batch
        self.network = network_of(mapper)
        self.shared_rng = rng or rng_for("exact")
        apart = rng is None and not self.network.sensor.exact
        self.rngs = [reading_rng(seed) for seed in batch.bank.seeds] if apart else None

    def look(self, envs: np.ndarray) -> np.ndarray:
        """Take in what each of `envs` reads now, and return that."""
        batch = self.batch
        sense = self.network.sensor.sense
        if self.rngs is None:
            raw = sense(truth_in_batch(batch, envs), self.shared_rng)
        else:
            raw = np.concatenate([sense(truth_in_batch(batch, np.array([n])), self.rngs[n]) for n in envs.tolist()])
        self.observe(envs, Readings.of(self.network.inputs.sensor, raw, batch.poses[envs], batch.actions[envs]))
        return raw
