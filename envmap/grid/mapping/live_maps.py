"""A map for each env of a batch, kept up to date in place."""

from collections.abc import Iterator, Sequence

import numpy as np

from envmap.core.seeding import rng_for
from envmap.grid.data.walks import Walk
from envmap.grid.mapping.fusion import update_in_place
from envmap.grid.mapping.knowledge import Knowledge
from envmap.grid.mapping.runner import DecodedMaps, Runner
from envmap.grid.sensors.readings import Readings, reading_rng
from envmap.grid.world.batch import Batch


class LiveMaps:
    """As a batch of beliefs, but a map is decoded only when it is read, and only if its env has had news."""

    def __init__(self, runner: Runner, size: tuple[int, int] | None, envs: int) -> None:
        self.runner = runner
        self.known = Knowledge.prior(runner.network, envs, size)
        self._outdated = np.ones(envs, bool)

    @property
    def decoded(self) -> DecodedMaps:
        """The latest maps, whose arrays may be written over by a later call."""
        envs = np.flatnonzero(self._outdated)
        if len(envs):
            new = self.runner.decode(self.known.take(envs))
            new = new._replace(drawn=new.probabilities, cell_of=None)
            if len(envs) == self.known.items:
                self._decoded = new
            else:
                for whole, part in zip(self._decoded.arrays, new.arrays, strict=True):
                    whole[envs] = part
            self._outdated[envs] = False
        return self._decoded

    def forget(self, envs: np.ndarray) -> None:
        """Clear the maps of envs that start a new episode."""
        self.known.forget(envs)
        self._outdated[envs] = True

    def observe(self, envs: np.ndarray, readings: Readings) -> None:
        """Take in a reading for each of `envs`."""
        self._outdated[update_in_place(self.runner, self.known, envs, readings)] = True


def decode_along(runner: Runner, walks: Sequence[Walk]) -> Iterator[tuple[np.ndarray, DecodedMaps]]:
    """After each view: the walks that last so long, and the latest map of every walk."""
    maps = LiveMaps(runner, walks[0].layout.size, len(walks))
    read = runner.network.read_along(walks)
    for going, readings in read.in_step(0, read.lengths.max()):
        maps.observe(going, readings)
        yield going, maps.decoded


class BatchMaps(LiveMaps):
    """Reads the mapper's sensor in a batch of envs.

    With an `rng`, all noise comes from that. Otherwise the batch must be fresh, and each env's noise is that of
    `sense_walk`, so that an agent acts on the map that is later scored and drawn.
    """

    def __init__(self, runner: Runner, batch: Batch, rng: np.random.Generator | None = None) -> None:
        super().__init__(runner, batch.frame, len(batch.poses))
        self.batch = batch
        self.network = runner.network
        self.shared_rng = rng or rng_for("exact")
        apart = rng is None and not self.network.sensor.exact
        self.rngs = [reading_rng(layout.seed) for layout in batch.layouts] if apart else None

    def look(self, envs: np.ndarray) -> np.ndarray:
        """Take in what each of `envs` reads now, and return that."""
        batch = self.batch
        sensor = self.network.sensor
        if batch.grows and batch.box != self.known.box:
            self.known = self.known.on(batch.box)
            self._outdated[:] = True
        if self.rngs is None:
            raw = batch.sense(sensor, envs, self.shared_rng)
        else:
            raw = np.concatenate([batch.sense(sensor, np.array([n]), self.rngs[n]) for n in envs.tolist()])
        self.observe(envs, self.network.inputs.sensor.to_readings(raw, batch.poses[envs], batch.actions[envs]))
        return raw
