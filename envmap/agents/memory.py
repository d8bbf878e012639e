"""What an agent knows: the cells it has seen and the poses it has been in. Never the true grid."""

import numpy as np
from numba import njit

from envmap.config import AgentConfig
from envmap.grid.cells import (
    AGENT,
    CODES,
    EMPTY,
    IS_DOOR,
    IS_GOAL,
    IS_KEY,
    IS_LAVA,
    IS_LOCKED,
    PORTABLE,
    SAFE,
    UNSEEN,
    WALKABLE,
    kinds_of,
)
from envmap.grid.sight import footprints, offsets, own_cell

# By kind. An unseen cell is all zeros.
_OBSTACLE = ~WALKABLE & ~np.isin(np.arange(len(CODES)), (UNSEEN, AGENT))
_TERRAIN = np.column_stack([SAFE, _OBSTACLE, IS_GOAL, IS_LAVA]).astype(np.float32)
_CARGO = np.column_stack([IS_KEY, PORTABLE & ~IS_KEY]).astype(np.float32)
_WITH_OBJECTS = np.column_stack([_TERRAIN, _CARGO, IS_DOOR & ~SAFE, IS_LOCKED])
_POSE_FEATURES = 6


class Memory:
    """One memory per env."""

    def __init__(self, envs: int, size: tuple[int, int]) -> None:
        self.size, self.held = size, np.full(envs, EMPTY)
        self.cells = np.zeros((envs, size[0] * size[1] + 1), np.uint8)  # the spare column takes hidden cells
        self.visits = np.zeros((envs, *size, 4), np.int32)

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

    def features(self, envs: np.ndarray, poses: np.ndarray, config: AgentConfig) -> np.ndarray:
        """float32 [envs, features], for PPO: a window that is centred on the agent and turns with it.

        Its cells come first, for an explorer each with 1 / (1 + N) per pose. Then any cargo, then the pose.
        """
        out = np.zeros((len(envs), feature_count(config)), np.float32)
        steps, cell_features = offsets(config.window, config.window // 2), _cell_features(config)
        _fill(out, self.cells, self.visits, envs, poses, steps, cell_features, config.role == "explorer")
        if config.handles_objects:
            out[:, -_POSE_FEATURES - _CARGO.shape[1] : -_POSE_FEATURES] = _CARGO[self.held[envs]]
        return out


def feature_count(config: AgentConfig) -> int:
    per_cell = _cell_features(config).shape[1] + 4 * (config.role == "explorer")
    return config.window**2 * per_cell + _CARGO.shape[1] * config.handles_objects + _POSE_FEATURES


def _cell_features(config: AgentConfig) -> np.ndarray:
    return _WITH_OBJECTS if config.handles_objects else _TERRAIN


@njit(cache=True)
def _fill(
    out: np.ndarray,
    cells: np.ndarray,
    visits: np.ndarray,
    envs: np.ndarray,
    poses: np.ndarray,
    steps: np.ndarray,
    cell_features: np.ndarray,
    counts: bool,
) -> None:
    side, plain, (_, width, height, _) = steps.shape[1], cell_features.shape[1], visits.shape
    for n, env in enumerate(envs):
        direction = poses[n, 2]
        for i in range(side):
            for j in range(side):
                x, y = poses[n, 0] + steps[direction, i, j, 0], poses[n, 1] + steps[direction, i, j, 1]
                if 0 <= x < width and 0 <= y < height:
                    kind, at = cells[env, x * height + y], (i * side + j) * (plain + 4 * counts)
                    for k in range(plain):
                        out[n, at + k] = cell_features[kind, k]
                    if counts and cell_features[kind, 0]:
                        for turn in range(4):
                            out[n, at + plain + turn] = 1 / (1 + visits[env, x, y, (direction + turn) % 4])
        out[n, -6], out[n, -5], out[n, direction - 4] = poses[n, 0] / width, poses[n, 1] / height, 1
