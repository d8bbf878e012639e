"""The particle filter for a camera, whose poses lie between cells.

Particles move by the mapper's odometer, or else by its motion model, and stop at walls that the map is sure of. Its
locator weighs them by how well the picture fits the map there. They share that map, which takes a picture in only
while they agree. Walls lie on whole cells, so their errors do not add up. If the pictures stop fitting, particles are
put down all over the map.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from scipy.ndimage import binary_dilation
from scipy.special import expit, logsumexp, softmax

from envmap.config import NO_ACTION, PoseConfig
from envmap.core.seeding import rng_for
from envmap.errors import require
from envmap.grid.localisation.motion import Hypotheses
from envmap.grid.localisation.predicted_maps import BeliefMaps
from envmap.grid.localisation.walls import Walls
from envmap.grid.mapping.knowledge import Knowledge
from envmap.grid.mapping.patches import PatchedBelief
from envmap.grid.mapping.runner import Runner
from envmap.grid.model.motion_model import LAGS, wrap_angle
from envmap.grid.model.odometer import Steps
from envmap.grid.sensors.readings import Readings
from envmap.grid.world.boxes import Box

NEAR_ENOUGH = 0.5  # cells from the true place, within which a pose is right
ALIGNED_ENOUGH = 0.25  # radians
FIRST_POSES = np.stack(np.meshgrid(*[np.linspace(0.1, 0.9, 5)] * 2, np.linspace(-1, 1, 33)[1:] * np.pi / 4), 3).reshape(
    -1, 3
)
"""Those in a cell, up to a quarter turn, that a camera with no start tries."""
MOST_SEARCHED_CELLS = 256  # the nearest, of those in or beside which it has stood


@dataclass(frozen=True)
class Tuning:
    """Chosen on validation walks of Memory Maze. Fits are log odds."""

    stillness: float = 0.01  # the change between pictures, over their contrast, below which the camera has not moved
    fit_weight: float = 0.5  # successive pictures share their errors, so each counts for less
    noise: float = 2.0  # in a step's usual errors
    least_noise: float = 0.01  # cells or radians
    bump_chance: float = 0.03  # that a step goes far wrong, as when a corner catches the agent
    touching_bump_chance: float = 0.3  # the same where it runs into a wall with no odometer
    bumped: float = 0.25  # the share of particles that try that, with weights to make up for it
    bump_noise: float = 0.08
    off_centre: float = 4.0  # the cost of a searched pose, for each square cell from the middle of its own
    first_off_centre: float = 25.0  # the same for the first, as walks tend to start there
    first_turn_noise: float = 0.1  # a wall close ahead hardly tells the heading
    good_fit: float = 2.0  # while no particle has that, each tries further poses near its own
    climbs: int = 2
    climb_noise: float = 0.15
    climb_cost: float = 3.0  # by which a further pose must fit better
    least_fit_written: float = -3.0  # a picture that fits no better would spoil the map
    least_agreement: float = 0.7  # and so would one on whose pose the particles agree less
    sure_of_a_wall: float = 0.9
    getting_lost: float = 1e-3  # at each step
    lost_weight: float = 0.15  # of a fit, in the odds of being lost
    most_lost: float = 15.0  # in log odds, so that it searches on for a while after a pose fits
    search_steps: int = 3  # between searches of the whole map, while it is more likely lost than not
    known_by: float = 3.0  # the fit that the map must add at a searched pose
    usual_misfit: float = 5.0  # that a flaw in the map can cause
    slip_power: float = 2.0  # by which the odds of a slip fall with its length
    searched_weight: float = 40.0  # of all the poses of a search together, where the particles have 1
    straying: float = 0.005  # at each step while it is lost: the chance that the pose which it finds is a false one


def is_at(pose: np.ndarray, true: np.ndarray) -> np.ndarray:
    """Whether poses [..., 3] are right. Those in whole cells must be equal."""
    error = np.subtract(pose, true, dtype=float)
    return (np.hypot(error[..., 0], error[..., 1]) < NEAR_ENOUGH) & (np.abs(wrap_angle(error[..., 2])) < ALIGNED_ENOUGH)


@dataclass(frozen=True, eq=False)
class FreeState:
    """The filter's state."""

    runner: Runner
    belief: PatchedBelief
    picture: np.ndarray  # the latest
    poses: np.ndarray  # [n, 3]
    weights: np.ndarray  # [n], which add up to 1
    pose: np.ndarray  # the mean of the heaviest group
    actions: np.ndarray  # [lags], the latest first
    headings: np.ndarray  # [lags + 1]: now, and before each of those, from the sum of the turns alone
    lost: float = 0.0  # the chance that the pictures fit no particle now
    strayed: float = 0.0  # that they fit, but in a map that has slipped
    step: int = 0

    @property
    def confidence(self) -> float:
        """The chance that `pose` is right."""
        return min(float(self.particles.weights @ is_at(self.poses, self.pose)), 1.0)

    @property
    def particles(self) -> Hypotheses:
        chances = self.weights * (1 - self.lost) * (1 - self.strayed)
        return Hypotheses(np.zeros(len(chances), np.int64), self.poses, chances)

    @cached_property
    def best_map(self) -> BeliefMaps:
        """As a batch of one."""
        return BeliefMaps.decode(self.runner, self.known())

    def known(self) -> Knowledge:
        return self.belief.whole


class FreePoseFilter:
    """A stateless filter of continuous poses. Dead reckoning is one particle, which the actions alone move."""

    tuning = Tuning()

    def __init__(self, runner: Runner, config: PoseConfig, seed: int, steps_per_write: int = 1) -> None:
        motion = runner.network.manifest.motion
        require(
            motion and runner.network.locator,
            "This mapper cannot track. Train it on episodes that have their actions, with the placed encoder.",
        )
        assert motion
        self.runner = runner
        self.network = runner.network
        self.motion = motion
        self.reckons = config.pose == "dead-reckoning"
        self.count = 1 if self.reckons else config.particles
        self.seed = seed
        self.steps_per_write = steps_per_write

    def start(self, grids: BeliefMaps, reading: np.ndarray, pose: np.ndarray | None) -> FreeState:
        """With no `pose`, it looks for itself on the map. On a blank one it is in cell (0, 0), facing east."""
        belief = PatchedBelief(grids.known)
        encoded = self.network.encode_picture(reading)
        poses = np.array([pose], float) if pose is not None else self._first_poses(belief, encoded)
        belief = self._covering(belief, poses)
        weights = softmax(self.tuning.fit_weight * self._fit(belief, encoded, poses))
        state = FreeState(
            self.runner, belief, reading.copy(), poses, weights, poses[0], np.full(LAGS, NO_ACTION), np.zeros(LAGS + 1)
        )
        rng = rng_for(self.seed, "first pose")
        state = self._settle(state, rng, encoded)
        if pose is not None or self.reckons:
            return state
        spread = rng.normal(0, self.tuning.first_turn_noise, self.count)
        return replace(state, poses=state.poses + np.outer(spread, (0, 0, 1)))

    def step(self, state: FreeState, action: int, reading: np.ndarray) -> FreeState:
        """The state after an action and the picture that followed it."""
        most = self.motion.action_count - 1
        require(0 <= action <= most, f"Tracking needs each step's action, from 0 to {most}, as in the training walks.")
        tuning = self.tuning
        rng = rng_for(self.seed, "free poses", state.step)
        actions = np.append(action, state.actions[:-1])
        change = np.abs(np.subtract(reading, state.picture, dtype=np.float32)).mean()
        if not self.reckons and change < tuning.stillness * reading.std(axis=(0, 1)).mean():  # and so tells nothing new
            headings = np.append(state.headings[0], state.headings[:-1])
            return replace(state, actions=actions, headings=headings, step=state.step + 1)

        step, errors = self._measure_step(state, actions, reading)
        headings = np.append(state.headings[0] + step[2], state.headings[:-1])
        walls = self._walls(state.belief.near)
        poses, weights = self._move(state, step, errors, walls, rng)
        state = replace(state, picture=reading.copy(), actions=actions, headings=headings, step=state.step + 1)
        encoded = self.network.encode_picture(reading)
        if self.reckons:
            return self._settle(replace(state, belief=self._covering(state.belief, poses), poses=poses), rng, encoded)

        if state.lost > 0.5 and state.step % tuning.search_steps == 0:
            poses, weights = self._with_searched(state, encoded, poses, weights)
        belief = self._covering(state.belief, poses)
        poses, fits = self._climb(belief, encoded, poses, walls, rng)
        weights = softmax(np.log(weights) + np.logaddexp(tuning.fit_weight * fits, 0))  # a picture may be at fault
        fit = float(logsumexp(fits, b=weights))
        lost = _update_lost(state.lost, fit, tuning)
        strayed = state.strayed + (1 - state.strayed) * tuning.straying * lost
        state = replace(state, belief=belief, poses=poses, weights=weights, lost=lost, strayed=strayed)
        may_write = fit > tuning.least_fit_written and lost < 0.5 and state.step % self.steps_per_write == 0
        return self._settle(state, rng, encoded if may_write else None)

    def _settle(self, state: FreeState, rng: np.random.Generator, picture: np.ndarray | None) -> FreeState:
        """Find the pose that the particles stand for, map any `picture` from it if they agree, and resample them."""
        kept, weights = _resample(state.weights, self.count, rng)
        poses = state.poses[kept]
        best = poses[(is_at(poses[:, None], poses) @ weights).argmax()]
        shares = state.weights * is_at(state.poses, best)
        errors = state.poses - best
        errors[:, 2] = wrap_angle(errors[:, 2])
        pose = best + shares @ errors / shares.sum()
        belief = state.belief
        if picture is not None and shares.sum() > self.tuning.least_agreement:
            belief = belief.after(self.runner, self._read(picture, pose[None]))
        return replace(state, belief=belief, poses=poses, weights=weights, pose=pose)

    def _first_poses(self, belief: PatchedBelief, picture: np.ndarray) -> np.ndarray:
        pose, _ = self._find_in_a_cell(picture, self.tuning.first_off_centre)
        return _like_poses(pose, belief.whole) if belief.base.record.visited.any() else pose[None]

    def _find_in_a_cell(self, picture: np.ndarray, off_centre: float) -> tuple[np.ndarray, float]:
        """The pose within a cell, which the lattice of the walls tells, and its fit to a blank map."""
        blank = PatchedBelief(Knowledge.prior(self.network, 1, None))
        fits = self._fit(self._covering(blank, FIRST_POSES), picture, FIRST_POSES)
        best = (fits - off_centre * np.square(FIRST_POSES[:, :2] - 0.5).sum(axis=1)).argmax()
        return FIRST_POSES[best], fits[best]

    def _with_searched(
        self, state: FreeState, picture: np.ndarray, poses: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The particles, and more all over the map. A slip is likelier the shorter it is."""
        tuning = self.tuning
        pose = poses[weights.argmax()]
        found, blank_fit = self._find_in_a_cell(picture, tuning.off_centre)
        searched = _like_poses(found + np.append(pose[:2] // 1, 0), state.belief.whole)
        slips = np.hypot(*(searched - pose)[:, :2].T) + 4 * np.abs(wrap_angle(searched[:, 2] - pose[2]))
        priors = (1 + slips) ** -tuning.slip_power
        priors *= tuning.searched_weight / priors.sum()
        # Any picture fits where the map is blank, so it must fit better than that.
        is_known = self._fit(self._covering(state.belief, searched), picture, searched) > blank_fit + tuning.known_by
        kept = is_known | (slips == slips.min())
        return np.vstack([poses, searched[kept]]), np.append(weights, priors[kept])

    def _climb(
        self, belief: PatchedBelief, picture: np.ndarray, poses: np.ndarray, walls: Walls, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """The poses [n, 3] and their fits [n]. If none fits well, each climbs uphill, and stays there if that does."""
        tuning = self.tuning
        fits = self._fit(belief, picture, poses)
        best, best_fits = poses, fits
        for _ in range(tuning.climbs * (len(poses) == self.count)):
            if best_fits.max() > tuning.good_fit:
                break
            shifts = tuning.climb_noise * rng.standard_normal(poses.shape)
            tried = np.column_stack([walls.slide(best[:, :2], shifts[:, :2]), wrap_angle(best[:, 2] + shifts[:, 2])])
            tried_fits = self._fit(self._covering(belief, tried), picture, tried) - tuning.climb_cost
            best = np.where((tried_fits > best_fits)[:, None], tried, best)
            best_fits = np.maximum(tried_fits, best_fits)
        is_found = best_fits > tuning.good_fit
        return np.where(is_found[:, None], best, poses), np.where(is_found, best_fits, fits)

    def _covering(self, belief: PatchedBelief, poses: np.ndarray) -> PatchedBelief:
        return belief.covering(Box.around(poses[:, :2] // 1).widened(self.network.inputs.example.window.reach + 1))

    def _walls(self, near: Knowledge) -> Walls:
        """Those that the map is sure of. An odometer sees what they do, and so needs none but the frame."""
        blocked = np.zeros(near.record.size, bool)
        if not (self.reckons or self.network.odometer):
            chances = self.runner.run_decoder(near.state, near.record.size, near.is_framed)[0]
            is_an_obstacle = np.isin(self.network.palette, self.motion.obstacles)
            blocked = chances[is_an_obstacle].sum(axis=0).reshape(blocked.shape) > self.tuning.sure_of_a_wall
        return Walls(blocked, near.box.low, self.motion.clearance)

    def _read(self, picture: np.ndarray, poses: np.ndarray) -> Readings:
        return self.runner.sensor.to_readings(picture[None], poses)

    @torch.inference_mode()
    def _fit(self, belief: PatchedBelief, picture: np.ndarray, poses: np.ndarray) -> np.ndarray:
        near = belief.near
        views = self.network.inputs.sized(near.record.size).views(near.to_own(self._read(picture, poses)))
        items = self.network.inputs.tensor(np.zeros(len(poses), np.int64))
        return self.network.fit_poses(near.state, items, views).cpu().numpy().astype(float)

    @torch.inference_mode()
    def _measure_step(
        self, state: FreeState, actions: np.ndarray, picture: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The step (ahead, right, turn), and its usual errors."""
        motion = self.motion
        expected = motion.expect(actions, state.headings[:-1])
        if self.reckons or not self.network.odometer:
            return expected, np.array([motion.move_noise, motion.move_noise, motion.turn_noise])
        read = (np.array([each]) for each in (state.picture, picture, expected.astype(np.float32)))
        step, errors = (
            each[0].cpu().numpy() for each in self.network.odometer(Steps(*map(self.network.inputs.tensor, read)))
        )
        return step, errors

    def _move(
        self, state: FreeState, step: np.ndarray, errors: np.ndarray, walls: Walls, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each particle's next pose [n, 3], and its weight [n]."""
        tuning = self.tuning
        places, headings = state.poses[:, :2], state.poses[:, 2]
        steps = np.tile(step, (self.count, 1))
        weights = state.weights
        if not self.reckons:
            moves = _to_moves(steps, headings)
            is_touching = (np.abs(walls.slide(places, moves) - places - moves) > 1e-6).any(axis=1)
            chances = np.where(
                is_touching & (not self.network.odometer), tuning.touching_bump_chance, tuning.bump_chance
            )
            is_bumped = rng.random(self.count) < tuning.bumped
            weights = weights * np.where(is_bumped, chances / tuning.bumped, (1 - chances) / (1 - tuning.bumped))
            steps[is_bumped] *= rng.random((is_bumped.sum(), 2))[:, [0, 0, 1]]  # what it makes of its move and its turn
            usual = np.maximum(tuning.noise * errors, tuning.least_noise)
            steps += rng.standard_normal(steps.shape) * np.where(is_bumped[:, None], tuning.bump_noise, usual)
        places = walls.slide(places, _to_moves(steps, headings))
        return np.column_stack([places, wrap_angle(headings + steps[:, 2])]), weights


def _to_moves(steps: np.ndarray, headings: np.ndarray) -> np.ndarray:
    """From the steps [n, 3] of agents with these `headings` to their moves [n, 2] on the map."""
    moves = (steps[:, :2] @ (1, 1j)) * np.exp(1j * headings)
    return np.column_stack([moves.real, moves.imag])


def _like_poses(pose: np.ndarray, known: Knowledge) -> np.ndarray:
    """[n, 3]: the poses on a map that differ from this one by whole cells and quarter turns, as its lattice allows."""
    cells = np.argwhere(binary_dilation(known.record.visited[0].any(axis=2))) + known.box.low
    cells = cells[np.hypot(*(cells - pose[:2]).T).argsort()[:MOST_SEARCHED_CELLS]]
    turns = np.arange(4)
    places = (cells + 0.5) @ (1, 1j) + ((pose[:2] % 1 - 0.5) @ (1, 1j) * 1j**turns)[:, None]
    headings = wrap_angle(pose[2] + turns * np.pi / 2).repeat(len(cells))
    return np.column_stack([places.real.ravel(), places.imag.ravel(), headings])


def _resample(weights: np.ndarray, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The `count` particles to keep, and their weights. Systematic, once fewer than half count."""
    if len(weights) == count and 1 / np.square(weights).sum() >= count / 2:
        return np.arange(count), weights.clip(min=1e-12)
    kept = np.searchsorted(weights.cumsum(), (np.arange(count) + rng.random()) / count).clip(max=len(weights) - 1)
    return kept, np.full(count, 1 / count)


def _update_lost(lost: float, fit: float, tuning: Tuning) -> float:
    """Bayes' rule, where `fit` is the log odds that the picture gives for not being lost."""
    lost += (1 - lost) * tuning.getting_lost
    fit += np.clip(-fit, 0, tuning.usual_misfit)
    return float(expit(min(np.log(lost / (1 - lost)) - tuning.lost_weight * fit, tuning.most_lost)))
