"""What an agent knows without a mapper: the cells it has seen and the poses it has been in."""

import numpy as np

from envmap.grid.world.cells import EMPTY, UNSEEN, kinds_of
from envmap.grid.world.sight import footprints, own_cell


class Memory:
    """One memory per env."""

    def __init__(self, envs: int, size: tuple[int, int]) -> None:
        self.size, self.held = size, np.full(envs, EMPTY)
        self.cells = np.zeros((envs, size[0] * size[1] + 1), np.uint8)  # the spare column takes hidden cells
        self.visits = np.zeros((envs, *size, 4), np.int32)

    def known(self, envs: np.ndarray) -> np.ndarray:
        """Kinds [envs, x, y], as last seen."""
        return self.cells[envs, :-1].reshape(-1, *self.size)

    def forget(self, envs: np.ndarray) -> None:
        self.cells[envs], self.visits[envs] = UNSEEN, 0

    def observe(self, envs: np.ndarray, views: np.ndarray, poses: np.ndarray) -> np.ndarray:
        """Take in a view for each of `envs`. Returns N, the visits to its pose so far, this one included."""
        patches, (x, y) = kinds_of(views), own_cell(views.shape[1])
        self.held[envs] = patches[:, x, y]
        patches[:, x, y] = EMPTY  # whatever the agent carries, it can stand here
        self.cells[envs[:, None], footprints(patches, poses, self.size)] = patches.reshape(len(envs), -1)
        self.visits[envs, *poses.T] += 1
        return self.visits[envs, *poses.T]
