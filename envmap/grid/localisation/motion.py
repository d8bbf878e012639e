"""Weighted guesses at the pose, and the motion model that moves them: a table of what each action may become."""

from typing import NamedTuple

import numpy as np

from envmap.grid.localisation.predicted_maps import PredictedMaps
from envmap.grid.world.actions import ALL_ACTIONS, DONE, FORWARD, LEFT, RIGHT
from envmap.grid.world.sight import HEADINGS

UNFORESEEN = 1e-4  # where anything may go wrong at all, the least chance of each outcome
TURNS = np.array([0, 3, 1, 0])  # of the outcomes: staying, turning left, turning right, and trying to move


def slip_table(chance: float) -> np.ndarray:
    """The table of actions that do nothing with this chance."""
    return (1 - chance) * np.eye(ALL_ACTIONS) + chance * np.eye(ALL_ACTIONS)[DONE]


def to_outcomes(table: np.ndarray) -> np.ndarray:
    """[action, outcome], in the order of `TURNS`."""
    moves = table[:, [LEFT, RIGHT, FORWARD]]
    outcomes = np.column_stack([(1 - moves.sum(axis=1)).clip(min=0), moves])
    return outcomes if np.array_equal(table, np.eye(ALL_ACTIONS)) else outcomes.clip(min=UNFORESEEN)


class Hypotheses(NamedTuple):
    """n of them."""

    maps: np.ndarray  # [n]
    poses: np.ndarray  # [n, 3]
    weights: np.ndarray  # [n]

    @staticmethod
    def none() -> "Hypotheses":
        return Hypotheses(np.zeros(0, np.int64), np.zeros((0, 3), np.int64), np.zeros(0))

    def take(self, rows: np.ndarray) -> "Hypotheses":
        return Hypotheses(self.maps[rows], self.poses[rows], self.weights[rows])

    def plus(self, other: "Hypotheses") -> "Hypotheses":
        return Hypotheses(*map(np.concatenate, zip(self, other, strict=True)))

    def scaled(self, factors: np.ndarray | float) -> "Hypotheses":
        return self._replace(weights=self.weights * factors)


def apply_motion(before: Hypotheses, outcomes: np.ndarray, predicted: PredictedMaps) -> Hypotheses:
    """Each pose after each of the `outcomes` [4] of an action. A particle's map says whether a move is stopped."""
    ahead = before.poses[:, :2] + HEADINGS[before.poses[:, 2]]
    chances = np.tile(outcomes, (len(ahead), 1))
    chances[:, 3] *= predicted.walkable(before.maps, ahead)
    chances[:, 0] += outcomes[3] - chances[:, 3]
    poses = before.poses[:, None].repeat(len(TURNS), axis=1)
    poses[:, :, 2] = (poses[:, :, 2] + TURNS) % 4
    poses[:, 3, :2] = ahead
    row, outcome = chances.nonzero()
    return Hypotheses(before.maps[row], poses[row, outcome], before.weights[row] * chances[row, outcome])


def merge_equal(hypotheses: Hypotheses, families: np.ndarray, size: tuple[int, int]) -> Hypotheses:
    """One for each pose and family of maps [n], heaviest first. The heaviest of each gives its map."""
    order = np.argsort(-hypotheses.weights, kind="stable")
    keys = families * (4 * size[0] * size[1]) + np.ravel_multi_index(tuple(hypotheses.poses.T), (*size, 4))
    _, first, which = np.unique(keys[order], return_index=True, return_inverse=True)
    weights = np.bincount(which, hypotheses.weights[order])
    heaviest = np.argsort(-weights, kind="stable")
    return hypotheses.take(order[first[heaviest]])._replace(weights=weights[heaviest])


def priority_sample(weights: np.ndarray, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """`count` distinct rows, and weights for them that are unbiased (Duffield, Lund and Thorup, 2007)."""
    priorities = weights / (1 - rng.random(len(weights)))
    order = np.argsort(-priorities)
    return order[:count], np.maximum(weights[order[:count]], priorities[order[count]])
