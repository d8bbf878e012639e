"""The particle filter for a camera, whose poses lie between cells. Each particle has a belief of its own.

Particles move by the mapper's motion model, and stop at walls that the best map is sure of. Its locator weighs them by
how well the picture fits each one's belief. If even the best fit poorly, they search nearby, and the chance
grows that all are lost.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy.special import expit, logsumexp

from envmap.config import PoseConfig
from envmap.core.seeding import rng_for
from envmap.errors import require
from envmap.grid.localisation.motion import Hypotheses
from envmap.grid.localisation.predicted_maps import BeliefMaps
from envmap.grid.mapping import fusion
from envmap.grid.mapping.knowledge import Knowledge
from envmap.grid.mapping.runner import Runner
from envmap.grid.model.motion_model import LAGS, wrap_angle
from envmap.grid.sensors.readings import Readings

NEAR_ENOUGH = 0.5  # cells from the true place, within which a pose is right
ALIGNED_ENOUGH = 0.25  # radians
# Chosen on validation walks of Memory Maze.
FIT_WEIGHT = 0.5  # successive pictures share their errors, so each counts for less
MOVE_NOISE = 2.0  # in the motion model's usual errors
TURN_NOISE = 2.0
BUMP_CHANCE = 0.03  # that a step goes far wrong, as when a corner catches the agent
TOUCHING_BUMP_CHANCE = 0.3  # the same where it runs into a wall, whose friction nobody knows
BUMPED = 0.3  # the share of particles that try that, with weights to make up for it
BUMP_NOISE = np.array([0.08, 0.08, 0.08])  # cells and radians
GOOD_FIT = 4.0  # log odds. While no particle has that, each tries further poses near its own
SEARCHES = 4
SEARCH_NOISE = np.array([0.15, 0.15, 0.12])
SEARCH_COST = 3.0  # by which a further pose must fit better
LEAST_FIT_WRITTEN = -5.0  # a picture that fits no better would spoil the maps
SURE_OF_A_WALL = 0.9
GETTING_LOST = 1e-3  # at each step
LOST_WEIGHT = 0.3  # of a fit, in the odds of being lost
MOST_LOST = 6.0  # in log odds
STRAYING = 0.02  # at each step while it is lost: the chance that the pose which it finds again will be a false one


def is_at(pose: np.ndarray, true: np.ndarray) -> np.ndarray:
    """Whether poses [..., 3] are right. Those in whole cells must be equal."""
    error = np.subtract(pose, true, dtype=float)
    return (np.hypot(error[..., 0], error[..., 1]) < NEAR_ENOUGH) & (np.abs(wrap_angle(error[..., 2])) < ALIGNED_ENOUGH)


@dataclass(frozen=True, eq=False)
class FreeState:
    """The filter's state."""

    runner: Runner
    known: Knowledge  # a belief for each particle
    poses: np.ndarray  # [n, 3]
    weights: np.ndarray  # [n], which add up to 1
    best: int  # the particle that was heaviest before resampling
    headings: np.ndarray  # [n, lags]: before each of `actions`
    actions: np.ndarray  # [lags], the latest first
    lost: float  # the chance that the pictures fit no particle now
    strayed: float  # that they fit, but in a map that has slipped
    step: int

    @property
    def pose(self) -> np.ndarray:
        return self.poses[self.best]

    @property
    def confidence(self) -> float:
        """The chance that `pose` is right."""
        return min(float(self.particles.weights @ is_at(self.poses, self.pose)), 1.0)

    @property
    def particles(self) -> Hypotheses:
        return Hypotheses(np.arange(len(self.poses)), self.poses, self.weights * (1 - self.lost) * (1 - self.strayed))

    @cached_property
    def best_map(self) -> BeliefMaps:
        """As a batch of one."""
        return BeliefMaps.decode(self.runner, self.known.take(np.array([self.best])))


class FreePoseFilter:
    """A stateless filter of continuous poses. Dead reckoning is one particle, which meets no noise and no walls."""

    def __init__(self, runner: Runner, config: PoseConfig, seed: int) -> None:
        motion = runner.network.manifest.motion
        require(
            motion and runner.network.locator,
            "This mapper cannot track. Train it on episodes that have their actions, with the placed encoder.",
        )
        assert motion
        self.runner = runner
        self.motion = motion
        self.reckons = config.pose == "dead-reckoning"
        self.count = 1 if self.reckons else config.particles
        self.seed = seed

    def start(self, grids: BeliefMaps, reading: np.ndarray, pose: np.ndarray) -> FreeState:
        poses = np.tile(np.asarray(pose, float), (self.count, 1))
        known = fusion.update(self.runner, grids.known, self._read(reading, poses[:1])).take(np.zeros(self.count, int))
        even = np.full(self.count, 1 / self.count)
        return FreeState(self.runner, known, poses, even, 0, np.zeros((self.count, 0)), np.zeros(0, int), 0.0, 0.0, 0)

    def step(self, state: FreeState, action: int, reading: np.ndarray) -> FreeState:
        """The state after an action and the picture that followed it."""
        most = self.motion.action_count - 1
        require(0 <= action <= most, f"Tracking needs each step's action, from 0 to {most}, as in the training walks.")
        rng = rng_for(self.seed, "free poses", state.step)
        actions = np.append(action, state.actions)[:LAGS]
        headings = np.column_stack([state.poses[:, 2], state.headings])[:, :LAGS]
        walls = self._walls(state)
        poses, priors = self._move(state, actions, headings, walls, rng)
        poses, fits = self._search(state, reading, poses, walls, rng)
        evidence = np.logaddexp(FIT_WEIGHT * fits, 0)  # a poor fit may be the picture's fault
        log_weights = np.log(state.weights * priors) + evidence
        weights = np.maximum(np.exp(log_weights - logsumexp(log_weights)), 1e-12)
        kept, new_weights = _resample(weights, rng)
        fit = float(logsumexp(fits, b=weights))
        known = state.known.take(kept)
        if fit > LEAST_FIT_WRITTEN or self.reckons:
            known = fusion.update(self.runner, known, self._read(reading, poses[kept]))
        lost = _update_lost(state.lost, fit)
        strayed = state.strayed + (1 - state.strayed) * STRAYING * lost
        best = int(weights[kept].argmax())
        return FreeState(
            self.runner, known, poses[kept], new_weights, best, headings[kept], actions, lost, strayed, state.step + 1
        )

    def _search(
        self, state: FreeState, picture: np.ndarray, poses: np.ndarray, walls: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """The poses [n, 3] and their fits [n]. If none fits well, each climbs uphill, and stays there if that does."""
        fits = self._fit(state.known, self._read(picture, poses))
        best, best_fits = poses, fits
        for _ in range(0 if self.reckons else SEARCHES):
            if best_fits.max() > GOOD_FIT:
                break
            shifts = SEARCH_NOISE * (1 + state.lost) * rng.standard_normal(poses.shape)
            places = slide(best[:, :2], shifts[:, :2], walls, self.motion.clearance)
            tried = np.column_stack([places, wrap_angle(best[:, 2] + shifts[:, 2])])
            tried_fits = self._fit(state.known, self._read(picture, tried)) - SEARCH_COST
            best = np.where((tried_fits > best_fits)[:, None], tried, best)
            best_fits = np.maximum(tried_fits, best_fits)
        is_found = best_fits > GOOD_FIT
        return np.where(is_found[:, None], best, poses), np.where(is_found, best_fits, fits)

    def _walls(self, state: FreeState) -> np.ndarray:
        """bool [x, y]: those that the best map is sure of."""
        size = state.known.record.size
        if self.reckons:
            return np.zeros(size, bool)
        is_an_obstacle = np.isin(self.runner.network.palette, self.motion.obstacles)
        return state.best_map.probabilities[0, is_an_obstacle].sum(axis=0).reshape(size) > SURE_OF_A_WALL

    def _read(self, picture: np.ndarray, poses: np.ndarray) -> Readings:
        return self.runner.sensor.to_readings(picture[None].repeat(len(poses), axis=0), poses)

    @torch.inference_mode()
    def _fit(self, known: Knowledge, readings: Readings) -> np.ndarray:
        inputs = self.runner.network.inputs.sized(known.record.size)
        items = inputs.tensor(np.arange(len(readings)))
        return self.runner.network.fit_poses(known.state, items, inputs.views(readings)).cpu().numpy().astype(float)

    def _move(
        self, state: FreeState, actions: np.ndarray, headings: np.ndarray, walls: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each particle's next pose [n, 3], and a factor [n] on its weight."""
        motion = self.motion
        places = state.poses[:, :2]
        steps = np.column_stack([motion.move(actions, headings), np.full(self.count, motion.turn(actions))])
        factors = np.ones(self.count)
        if not self.reckons:
            stopped = slide(places, steps[:, :2], walls, motion.clearance)
            is_touching = ~np.isclose(stopped, places + steps[:, :2]).all(axis=1)
            chances = np.where(is_touching, TOUCHING_BUMP_CHANCE, BUMP_CHANCE)
            is_bumped = rng.random(self.count) < BUMPED
            factors = np.where(is_bumped, chances / BUMPED, (1 - chances) / (1 - BUMPED))
            usual_noise = (MOVE_NOISE * motion.move_noise,) * 2 + (TURN_NOISE * motion.turn_noise,)
            shares = rng.random((is_bumped.sum(), 2))  # that a bumped particle makes of its move, and of its turn
            steps[is_bumped] *= shares[:, [0, 0, 1]]
            steps += rng.standard_normal(steps.shape) * np.where(is_bumped[:, None], BUMP_NOISE, usual_noise)
        places = slide(places, steps[:, :2], walls, motion.clearance)
        return np.column_stack([places, wrap_angle(state.poses[:, 2] + steps[:, 2])]), factors


def slide(places: np.ndarray, moves: np.ndarray, walls: np.ndarray, clearance: float) -> np.ndarray:
    """Where `moves` take `places`, both [n, 2]. Along each axis, they stop `clearance` short of a wall or the edge."""
    blocked = np.pad(walls, 1, constant_values=True)
    places = places.copy()
    parts = max(1, int(np.ceil(2 * np.abs(moves).max())))  # so that none jumps a wall
    for axis in [0, 1] * parts:
        cells = places.astype(int) + 1
        step = np.eye(2, dtype=int)[axis]
        gap = clearance + 1e-3
        lowest = np.where(blocked[*(cells - step).T], cells[:, axis] - 1 + gap, -np.inf)
        highest = np.where(blocked[*(cells + step).T], cells[:, axis] - gap, np.inf)
        here = places[:, axis]
        places[:, axis] = (here + moves[:, axis] / parts).clip(np.minimum(lowest, here), np.maximum(highest, here))
    return places


def _resample(weights: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The particles to keep, and their weights. Systematic, once fewer than half count."""
    count = len(weights)
    if 1 / np.square(weights).sum() >= count / 2:
        return np.arange(count), weights / weights.sum()
    kept = np.searchsorted(weights.cumsum(), (np.arange(count) + rng.random()) / count).clip(max=count - 1)
    return kept, np.full(count, 1 / count)


def _update_lost(lost: float, fit: float) -> float:
    """Bayes' rule, where `fit` is the log odds that the picture gives for not being lost."""
    lost += (1 - lost) * GETTING_LOST
    return float(expit(min(np.log(lost / (1 - lost)) - LOST_WEIGHT * fit, MOST_LOST)))
