"""What an agent knows without a mapper: the cells it has seen, what it holds, and how often it was in each pose."""

import numpy as np

from envmap.grid.sensors.readings import Readings
from envmap.grid.sensors.record import SeenRecord
from envmap.grid.world.cells import EMPTY
from envmap.grid.world.sight import carried


class Memory:
    """One memory per env."""

    def __init__(self, envs: int, size: tuple[int, int]) -> None:
        self.size = size
        self.record = SeenRecord.blank(envs, size)
        self.held = np.full(envs, EMPTY)
        self.visits = np.zeros((envs, *size, 4), np.int32)

    def known(self, envs: np.ndarray) -> np.ndarray:
        """Kinds [envs, x, y], as last seen."""
        return self.record[envs].last_seen

    def forget(self, envs: np.ndarray) -> None:
        """For envs that start a new episode."""
        self.record.forget(envs)
        self.visits[envs] = 0

    def observe(self, envs: np.ndarray, views: np.ndarray, poses: np.ndarray) -> np.ndarray:
        """Take in a view for each of `envs`. Returns N, the visits to its pose so far, this one included."""
        self.record.write(envs, Readings.from_views(views, poses))
        self.held[envs] = carried(views)
        self.visits[envs, *poses.T] += 1
        return self.visits[envs, *poses.T]
