"""How actions move an agent whose poses are free, fitted to training walks.

It may have momentum, so a step's turn is linear in the last few actions. So is its move, in which each of those pushes
along the heading that the agent then had. Places are complex numbers, x + iy.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from envmap.grid.data.walks import Walk
from envmap.grid.world.actions import UNKNOWN_ACTION
from envmap.grid.world.cells import UNSEEN, to_kinds

LAGS = 6
KEPT = 0.8  # of the steps, by each fit after the first. The others may have grazed a corner
REFITS = 3
NOISE_QUANTILE = 0.8
GRAZING = 0.002  # the share of poses that may lie in an obstacle, or nearer to one than the clearance
WIDEST_CLEARANCE = 0.4  # cells
MARGIN = 0.02  # cells beyond the clearance, from which a step is taken to have touched nothing
JUST_AHEAD = 0.6


@dataclass(frozen=True)
class MotionModel:
    """The first three are [lag][action]."""

    turns: list[list[float]]  # radians
    ahead: list[list[float]]  # cells
    sideways: list[list[float]]
    turn_noise: float  # of one step
    move_noise: float
    obstacles: list[int]  # the kinds in which the agent never is
    clearance: float  # that it keeps from those, in cells

    @property
    def action_count(self) -> int:
        return len(self.turns[0])

    @cached_property
    def pushes(self) -> np.ndarray:
        """Complex [lag, action], with a last column of zeros for `NO_ACTION`."""
        return np.pad(np.array(self.ahead) + 1j * np.array(self.sideways), ((0, 0), (0, 1)))

    @cached_property
    def twists(self) -> np.ndarray:
        """The turns, as `pushes`."""
        return np.pad(self.turns, ((0, 0), (0, 1)))

    def expect(self, actions: np.ndarray, headings: np.ndarray) -> np.ndarray:
        """The steps [..., 3] in the open, from `actions` [..., lags], latest first, and the heading before each."""
        lags = np.arange(LAGS)
        moves = (self.pushes[lags, actions] * np.exp(1j * (headings - headings[..., :1]))).sum(axis=-1)
        return np.stack([moves.real, moves.imag, self.twists[lags, actions].sum(axis=-1)], axis=-1)


def step_between(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """From two poses [..., 3] to the step (ahead, right, turn), as seen from the first."""
    moves = ((after - before)[..., :2] @ (1, 1j)) * np.exp(-1j * before[..., 2])
    return np.stack([moves.real, moves.imag, wrap_angle(after[..., 2] - before[..., 2])], axis=-1)


def wrap_angle(radians: np.ndarray) -> np.ndarray:
    """The angle, brought to within half a turn of zero."""
    return (radians + np.pi) % (2 * np.pi) - np.pi


def fit_motion(walks: Sequence[Walk], obstacles: list[int] | None = None) -> MotionModel | None:
    """The motion model of these walks, if their actions are known. Its `obstacles` are found, unless given."""
    walks = [walk for walk in walks if len(walk.actions) and UNKNOWN_ACTION not in walk.actions]
    if not walks:
        return None
    count = 1 + max(int(walk.actions.max()) for walk in walks)
    poses = [walk.sensor_poses.astype(float) for walk in walks]
    taken = [np.eye(count)[walk.actions] for walk in walks]
    pushed = [actions * np.exp(1j * path[:-1, 2:]) for actions, path in zip(taken, poses, strict=True)]
    steps = np.concatenate([np.diff(path, axis=0) for path in poses])
    turning, turn_noise = _fit_most(np.concatenate(list(map(_with_earlier, taken))), wrap_angle(steps[:, 2]))
    grids = [to_kinds(walk.layout.grid) for walk in walks]
    obstacles = obstacles or _find_obstacles(walks, grids)

    def surroundings(kinds: list[int]) -> Iterator[np.ndarray]:
        by_walk = [_look_around(walk, np.isin(grid, kinds)) for walk, grid in zip(walks, grids, strict=True)]
        return map(np.concatenate, zip(*by_walk, strict=True))

    clearance = min(float(np.quantile(next(surroundings(obstacles)), GRAZING)), WIDEST_CLEARANCE)
    gaps, is_open_ahead = surroundings([*obstacles, UNSEEN])
    is_free = is_open_ahead & (gaps > clearance + MARGIN)
    is_free |= is_free.sum() < LAGS * count  # too few to fit
    earlier_pushes = np.concatenate(list(map(_with_earlier, pushed)))
    pushes, move_noise = _fit_most(earlier_pushes[is_free], steps[is_free, :2] @ (1, 1j))
    turns, ahead, sideways = (
        each.reshape(LAGS, count).round(5).tolist() for each in (turning, pushes.real, pushes.imag)
    )
    return MotionModel(
        turns, ahead, sideways, round(turn_noise, 5), round(move_noise, 5), obstacles, round(clearance, 3)
    )


def _with_earlier(rows: np.ndarray) -> np.ndarray:
    """[steps, actions] -> [steps, lags * actions]. Before the first step, all is at rest."""
    windows = sliding_window_view(np.pad(rows, ((LAGS - 1, 0), (0, 0))), LAGS, axis=0)
    return windows[..., ::-1].swapaxes(1, 2).reshape(len(rows), -1)


def _fit_most(inputs: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, float]:
    """Trimmed least squares: the weights, and a usual error."""
    kept = np.ones(len(targets), bool)
    for _ in range(REFITS):
        weights = np.linalg.lstsq(inputs[kept], targets[kept], rcond=1e-6)[0]
        errors = np.abs(inputs @ weights - targets)
        kept = errors <= np.quantile(errors, KEPT)
    return weights, float(np.quantile(errors, NOISE_QUANTILE))


def _find_obstacles(walks: Sequence[Walk], grids: Sequence[np.ndarray]) -> list[int]:
    stood_in = np.concatenate([grid[*walk.poses[:, :2].T] for grid, walk in zip(grids, walks, strict=True)])
    kinds = np.setdiff1d(np.concatenate(grids, axis=None), UNSEEN).tolist()
    return [kind for kind in kinds if np.mean(stood_in == kind) <= GRAZING]


def _look_around(walk: Walk, obstacles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """After each step: the gap to the nearest of `obstacles` [x, y] along an axis, and whether none is just ahead."""
    blocked = np.pad(obstacles, 1, constant_values=True)
    places = walk.sensor_poses[1:, :2] + 1
    headings = walk.sensor_poses[1:, 2]
    gaps = np.ones(len(places))
    for axis, side in np.ndindex(2, 2):
        beside = places.astype(int) + (2 * side - 1) * np.eye(2, dtype=int)[axis]
        is_blocked = blocked[*beside.clip(max=np.subtract(blocked.shape, 1)).T]
        gaps = np.minimum(gaps, np.where(is_blocked, np.abs(side - places[:, axis] % 1), 1))
    ahead = places + JUST_AHEAD * np.column_stack([np.cos(headings), np.sin(headings)])
    return gaps, ~blocked[*ahead.astype(int).T]
