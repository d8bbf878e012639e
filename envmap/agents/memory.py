"""What a PPO agent knows: the cells it has seen and the poses it has been in. Never the true grid."""

import numpy as np
from numba import njit

from envmap.grid.cells import AGENT, CODES, EMPTY, ENDS_WALK, IS_GOAL, IS_LAVA, UNSEEN, WALKABLE, kinds_of
from envmap.grid.sight import footprints, offsets, own_cell

_OBSTACLE = ~WALKABLE & ~np.isin(np.arange(len(CODES)), (UNSEEN, AGENT))
# [kind, 4]: free, obstacle, goal, lava. An unseen cell is all zeros.
_CELL_FEATURES = np.column_stack([WALKABLE & ~ENDS_WALK, _OBSTACLE, IS_GOAL, IS_LAVA]).astype(np.float32)
_POSE_FEATURES = 6


def feature_count(window: int, counts: bool) -> int:
    return window * window * (_CELL_FEATURES.shape[1] + 4 * counts) + _POSE_FEATURES


class Memory:
    """One memory per env, read through a window that is centred on the agent and turns with it."""

    def __init__(self, envs: int, size: tuple[int, int], window: int, counts: bool) -> None:
        self.size, self.window, self.counts = size, window, counts
        self.cells = np.zeros((envs, size[0] * size[1] + 1), np.uint8)  # the spare column takes hidden cells
        self.visits = np.zeros((envs, *size, 4), np.int32)

    def forget(self, envs: np.ndarray) -> None:
        self.cells[envs], self.visits[envs] = UNSEEN, 0

    def observe(self, envs: np.ndarray, views: np.ndarray, poses: np.ndarray) -> np.ndarray:
        """Take in a view for each of `envs`. Returns N, the visits to its pose so far, this one included."""
        patches = kinds_of(views)
        patches[:, *own_cell(views.shape[1])] = EMPTY  # whatever the agent carries, it can stand here
        self.cells[envs[:, None], footprints(patches, poses, self.size)] = patches.reshape(len(envs), -1)
        self.visits[envs, *poses.T] += 1
        return self.visits[envs, *poses.T]

    def features(self, envs: np.ndarray, poses: np.ndarray) -> np.ndarray:
        """float32 [envs, features]: the window's cells, with 1 / (1 + N) per pose if counted, then the pose."""
        out = np.zeros((len(envs), feature_count(self.window, self.counts)), np.float32)
        steps = offsets(self.window, self.window // 2)
        _fill(out, self.cells, self.visits, envs, poses, steps, _CELL_FEATURES, self.counts)
        return out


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
    side, (_, width, height, _) = steps.shape[1], visits.shape
    per_cell = 8 if counts else 4
    for n, env in enumerate(envs):
        direction = poses[n, 2]
        for i in range(side):
            for j in range(side):
                x, y = poses[n, 0] + steps[direction, i, j, 0], poses[n, 1] + steps[direction, i, j, 1]
                if 0 <= x < width and 0 <= y < height:
                    kind, at = cells[env, x * height + y], (i * side + j) * per_cell
                    for k in range(4):
                        out[n, at + k] = cell_features[kind, k]
                    if counts and cell_features[kind, 0]:
                        for turn in range(4):
                            out[n, at + 4 + turn] = 1 / (1 + visits[env, x, y, (direction + turn) % 4])
        out[n, -6], out[n, -5], out[n, direction - 4] = poses[n, 0] / width, poses[n, 1] / height, 1
