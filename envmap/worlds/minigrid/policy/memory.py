"""What an agent knows without a mapper: the cells it has seen, what it holds, and how often it was in each pose."""

import numpy as np

from envmap.grid.sensors.readings import Readings
from envmap.grid.sensors.record import SeenRecord
from envmap.grid.world.cells import EMPTY, IS_BOX, IS_DOOR, PORTABLE
from envmap.grid.world.sight import HEADINGS, carried

# What the discovery bonus pays.
NEW_CELL = 0.005
FIRST_CHANGE = 0.2  # of a thing: it is picked up or opened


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
        """Clear the memory of envs that start a new episode."""
        self.record.forget(envs)
        self.visits[envs] = 0

    def observe(self, envs: np.ndarray, views: np.ndarray, poses: np.ndarray) -> np.ndarray:
        """Take in a view for each of `envs`. Returns N, the visits to its pose so far, this one included."""
        self.news = self.record.write(envs, Readings.from_views(views, poses))
        self.held[envs] = carried(views)
        self.visits[envs, *poses.T] += 1
        return self.visits[envs, *poses.T]


class TaskMemory(Memory):
    """Also knows which things the agent has handled, and what it has just discovered. All is read off its views."""

    def __init__(self, envs: int, size: tuple[int, int]) -> None:
        super().__init__(envs, size)
        self.touched = np.zeros((envs, *size), bool)  # whether it has moved or opened the thing that is there now
        self.discovered = np.zeros(envs)  # by the latest view, in the bonus's units
        self.idle = np.zeros(envs, np.int64)  # views since the last that discovered anything

    def forget(self, envs: np.ndarray) -> None:
        super().forget(envs)
        self.touched[envs] = False
        self.held[envs] = EMPTY

    def observe(self, envs: np.ndarray, views: np.ndarray, poses: np.ndarray) -> np.ndarray:
        ahead = (envs, *(poses[:, :2] + HEADINGS[poses[:, 2]]).clip(0, np.subtract(self.size, 1)).T)
        before = self.record.cells[ahead]
        was_empty_handed = self.held[envs] == EMPTY
        visits = super().observe(envs, views, poses)
        is_empty_handed = self.held[envs] == EMPTY
        changed = self.record.cells[ahead] != before
        opened = changed & IS_DOOR[before]
        taken = changed & ((was_empty_handed & ~is_empty_handed & PORTABLE[before]) | IS_BOX[before])
        dropped = is_empty_handed & ~was_empty_handed
        touched = self.touched[ahead]
        self.touched[ahead] = (touched | opened | dropped) & ~taken
        new_cells = self.news.fresh.sum(axis=(1, 2)) - (self.news.changed_at[envs] >= 0).sum(axis=(1, 2))
        self.discovered[envs] = NEW_CELL * new_cells + FIRST_CHANGE * ((opened | taken) & ~touched)
        self.idle[envs] = np.where(self.discovered[envs], 0, self.idle[envs] + 1)
        return visits
