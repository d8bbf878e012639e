"""Maps in the plain form that readings are fitted to, whether a belief or a reference drew them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from envmap.grid.mapping.knowledge import Knowledge
from envmap.grid.model.network import MapNetwork
from envmap.grid.world.cells import IS_OWN, UNSEEN, WALKABLE

_LETS_IN = np.where(IS_OWN, 0.5, WALKABLE).astype(np.float32)  # by kind; only the user's env knows its own objects


@dataclass(frozen=True, eq=False)
class Charts:
    """Several maps of one size."""

    probabilities: np.ndarray  # float32 [maps, palette, cells]
    palette: np.ndarray
    certain: np.ndarray  # kinds [maps, x, y] that an exact sensor has read, and unseen elsewhere
    read: np.ndarray  # bool [maps, x, y]: in some reading's footprint

    @staticmethod
    def of(network: MapNetwork, known: Knowledge, probabilities: np.ndarray) -> "Charts":
        """From the decoder's `probabilities` for these beliefs."""
        record = known.record
        certain = record.last_seen
        if network.inputs.sensor.exact and not record.pastes:
            likeliest = network.palette[probabilities.argmax(axis=1)].reshape(certain.shape)
            certain = np.where(record.seen, likeliest, certain)
        return Charts(probabilities, network.palette, certain, record.seen)

    @property
    def size(self) -> tuple[int, int]:
        return self.certain.shape[1], self.certain.shape[2]

    @cached_property
    def likeliest(self) -> np.ndarray:
        """Kinds [maps, x, y]."""
        return self.with_certain(self.palette[self.probabilities.argmax(axis=1)])

    def with_certain(self, kinds: np.ndarray) -> np.ndarray:
        """`kinds` [..., maps, cells] as [..., maps, x, y], with the certain cells over them."""
        return np.where(self.certain == UNSEEN, kinds.reshape(*kinds.shape[:-1], *self.size), self.certain)

    def walkable(self, maps: np.ndarray, places: np.ndarray) -> np.ndarray:
        """[n]: the chance that an agent can stand at `places` [n, 2] of `maps` [n]. Outside the grid it cannot."""
        x, y = inside = places.clip(0, np.subtract(self.size, 1)).T
        certain = self.certain[maps, x, y]
        guessed = self.probabilities[maps, :, x * self.size[1] + y] @ _LETS_IN[self.palette]
        return np.where(certain == UNSEEN, guessed.clip(max=1), _LETS_IN[certain]) * (inside == places.T).all(axis=0)

    def standing_poses(self, chart: int) -> tuple[np.ndarray, np.ndarray]:
        """Every pose [poses, 3] of one map, and the chance [poses] that an agent can stand there."""
        poses = np.indices((*self.size, 4)).reshape(3, -1).T
        return poses, self.walkable(np.full(len(poses) // 4, chart), poses[::4, :2]).repeat(4)
