"""The particle filter: Rao-Blackwellised, as in grid SLAM, so that each particle has a map of its own.

Three kinds of hypothesis share the weight. Particles follow the actions and write their maps. `lost` says that none of
them is right, and predicts nothing. When it gains weight, scouts try every pose of the best map, and the heaviest
become particles.

In a saved map an inexact sensor sends scouts out every few steps anyway, since a wrong pose may fit its readings well
enough. A reading that contradicts the map too much is not written.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from envmap.config import NO_ACTION, PoseConfig
from envmap.core.seeding import rng_for
from envmap.grid.localisation.motion import (
    Hypotheses,
    apply_motion,
    merge_equal,
    priority_sample,
    slip_table,
    to_outcomes,
)
from envmap.grid.localisation.pose_posterior import reading_model
from envmap.grid.localisation.predicted_maps import ParticleMaps, PredictedMaps
from envmap.grid.localisation.reading_models import Fit, ReadingModel
from envmap.grid.mapping.knowledge import Knowledge
from envmap.grid.sensors.base import Sensor

GETTING_LOST = 1e-4  # at each step
MOST_LOST = 0.99  # so that a few readings which fit will restore trust
SCOUTING_FROM = 0.05  # of the weight on `lost`
STEPS_PER_PATROL = 4  # a wrong pose may fit inexact readings well enough, so a known map is scouted anyway
CARRIED_OFF = 2e-3  # between patrols
NEGLIGIBLE = 1e-7
NATS_PER_CONFLICT = 3.0
MOST_CONFLICTS_WRITTEN = 5  # so that a changed world is paid for once. A reading that fits worse would spoil the map
LEAST_FIT_WRITTEN = -12.0  # nats, the same for an inexact sensor
LEAST_STANDING = 1e-3


@dataclass(frozen=True, eq=False)
class FilterState:
    """The filter's state. All weights add up to 1."""

    grids: ParticleMaps  # one for each particle
    particles: Hypotheses
    scouts: Hypotheses
    scouted: ParticleMaps | None  # the one map that scouts walk and never write
    lost: float
    step: int
    in_a_known_map: bool

    @cached_property
    def _by_pose(self) -> Hypotheses:
        return merge_equal(self.particles, np.zeros_like(self.particles.maps), self.grids.predicted.size)

    @property
    def best(self) -> int:
        """The heaviest particle at the heaviest pose."""
        return int(self._by_pose.maps[0])

    @property
    def pose(self) -> np.ndarray:
        return self._by_pose.poses[0]

    @property
    def confidence(self) -> float:
        """The chance that `pose` is right."""
        return min(float(self._by_pose.weights[0]), 1.0)

    @property
    def best_map(self) -> Any:
        """The map of `best`, as a batch of one."""
        return self.grids.take(np.array([self.best]))

    def known(self) -> Knowledge:
        """The belief behind that, if the maps are a mapper's."""
        return self.best_map.known


@dataclass(frozen=True, eq=False)
class ParticleFilter:
    """A filter of poses on cells. It keeps no state between calls."""

    model: ReadingModel
    exact: bool  # whether the sensor is
    outcomes: np.ndarray  # [action, outcome]
    count: int
    seed: int

    def start(self, grids: ParticleMaps, reading: np.ndarray, pose: np.ndarray | None) -> FilterState:
        """The first state, on the one map of `grids`: at `pose`, or else anywhere."""
        known = bool(grids.predicted.read.any())
        if pose is None:
            scouts = _everywhere(grids.predicted, 1 - GETTING_LOST, only_read=False)
            return self._weigh(FilterState(grids, Hypotheses.none(), scouts, grids, GETTING_LOST, 0, known), reading)
        particle = Hypotheses(np.zeros(1, np.int64), pose[None].astype(np.int64), np.ones(1))
        written = grids.after(particle.maps, reading, particle.poses, np.ones(1, bool))
        return FilterState(written, particle, Hypotheses.none(), None, 0.0, 0, known)

    def step(self, state: FilterState, action: int, reading: np.ndarray) -> FilterState:
        """The state after an action and the reading that followed it."""
        predicted = state.grids.predicted
        particles = apply_motion(state.particles, self.outcomes[action], predicted)
        particles = merge_equal(particles, _families(predicted, self.exact)[particles.maps], predicted.size)
        scouts = state.scouts
        if state.scouted is not None:
            scouts = apply_motion(scouts, self.outcomes[action], state.scouted.predicted)
        ahead = replace(state, particles=particles, scouts=scouts, lost=state.lost + GETTING_LOST, step=state.step + 1)
        return self._weigh(ahead, reading, state.best, action)

    def _weigh(
        self, state: FilterState, reading: np.ndarray, best: int | None = None, action: int = NO_ACTION
    ) -> FilterState:
        """Bayes' rule, then resampling. `best` is the map to scout if the reading is a surprise."""
        particles, fit = self._fit(state.particles, state.grids, reading)
        if best is not None and self._is_surprised(state.lost, particles, fit):
            state = _with_scouts(state, best)
        elif best is not None and state.in_a_known_map and not self.exact and state.step % STEPS_PER_PATROL == 0:
            state = _with_scouts(replace(state, lost=state.lost + CARRIED_OFF), best)
        grids = state.grids
        written = self._may_write(fit)
        scouts = state.scouts
        if state.scouted is not None:
            scouts = merge_equal(scouts, scouts.maps, grids.predicted.size)
            scouts, fit = self._fit(scouts, state.scouted, reading)
            promoted = _among_the_heaviest(scouts.weights, particles.weights, self.count)
            recruits = scouts.take(promoted)
            particles = particles.plus(recruits._replace(maps=recruits.maps + len(grids.predicted.certain)))
            written = np.append(written, self._may_write(fit)[promoted])
            grids = grids.joined([grids, state.scouted])
            scouts = scouts.take(~promoted & (scouts.weights > NEGLIGIBLE * particles.weights.max()))
        kept, weights = self._resample(particles.weights, state.step)
        found = weights.sum() + scouts.weights.sum()
        lost = min(state.lost / (state.lost + found), MOST_LOST)
        return FilterState(
            grids.after(particles.maps[kept], reading, particles.poses[kept], written[kept], action),
            Hypotheses(np.arange(len(kept)), particles.poses[kept], weights * (1 - lost) / found),
            scouts.scaled((1 - lost) / found),
            state.scouted if len(scouts.maps) else None,
            lost,
            state.step,
            state.in_a_known_map,
        )

    def _fit(self, hypotheses: Hypotheses, grids: ParticleMaps, reading: np.ndarray) -> tuple[Hypotheses, Fit]:
        fit = self.model.fit(reading, grids.predicted, hypotheses.maps, hypotheses.poses)
        nats = fit.log_ratio
        if self.exact:  # empty floor agrees in many places, so the best fit of all says no more than one wall does
            best = nats.max(initial=NATS_PER_CONFLICT, where=fit.conflicts == 0)
            agreement = (nats - best + NATS_PER_CONFLICT).clip(min=1 - NATS_PER_CONFLICT)
            nats = np.where(fit.conflicts, -NATS_PER_CONFLICT * fit.conflicts, agreement)
        return hypotheses.scaled(np.exp(nats.clip(-300, 300))), fit

    def _is_surprised(self, lost: float, particles: Hypotheses, fit: Fit) -> bool:
        if self.exact:
            return bool(fit.conflicts[particles.weights.argmax()])
        return lost > SCOUTING_FROM * particles.weights.sum()

    def _may_write(self, fit: Fit) -> np.ndarray:
        return fit.conflicts <= MOST_CONFLICTS_WRITTEN if self.exact else fit.log_ratio > LEAST_FIT_WRITTEN

    def _resample(self, weights: np.ndarray, step: int) -> tuple[np.ndarray, np.ndarray]:
        rows = np.flatnonzero(weights >= NEGLIGIBLE * weights.max())
        if len(rows) <= self.count:
            return rows, weights[rows]
        kept, new_weights = priority_sample(weights[rows], self.count, rng_for(self.seed, "resampling", step))
        return rows[kept], new_weights


class DeadReckoning(ParticleFilter):
    """Takes each action to do what it most likely does, and writes every reading there."""

    def step(self, state: FilterState, action: int, reading: np.ndarray) -> FilterState:
        intended = np.eye(4)[action + 1 if action < 3 else 0]
        after = apply_motion(state.particles, intended, state.grids.predicted)
        particle = after.take(after.weights.argmax(axis=0, keepdims=True)).scaled(self.outcomes[action] @ intended)
        grids = state.grids.after(particle.maps, reading, particle.poses, np.ones(1, bool), action)
        return replace(state, grids=grids, particles=particle, lost=1 - particle.weights[0], step=state.step + 1)


def _families(predicted: PredictedMaps, exact: bool) -> np.ndarray:
    """[maps]: maps that draw the same are one family, or copies of one guess would crowd out all others."""
    first: dict[bytes, int] = {}
    drawn = predicted.certain if exact else predicted.likeliest
    return np.array([first.setdefault(kinds.tobytes(), number) for number, kinds in enumerate(drawn)])


def _everywhere(predicted: PredictedMaps, weight: float, only_read: bool) -> Hypotheses:
    """Every pose of the first map, sharing `weight` by the chance that an agent can stand there."""
    poses, standing = predicted.standing_poses(0)
    standing = standing * (predicted.read[0].ravel().repeat(4) | (not only_read))
    rows = np.flatnonzero(standing >= min(LEAST_STANDING, standing.max()))
    shares = standing[rows] + LEAST_STANDING
    return Hypotheses(np.zeros_like(rows), poses[rows], weight * shares / shares.sum())


def _with_scouts(state: FilterState, best: int) -> FilterState:
    """Half of the weight on `lost` goes to new scouts."""
    scouted = state.grids.take(np.array([best])) if state.scouted is None else state.scouted
    scouts = state.scouts.plus(_everywhere(scouted.predicted, state.lost / 2, only_read=True))
    return replace(state, scouts=scouts, scouted=scouted, lost=state.lost / 2)


def _among_the_heaviest(weights: np.ndarray, rivals: np.ndarray, count: int) -> np.ndarray:
    """bool, shaped as `weights`."""
    heaviest = np.argsort(-np.append(weights, rivals), kind="stable")[:count]
    return np.isin(np.arange(len(weights)), heaviest)


def make_filter(
    config: PoseConfig,
    sensor: Sensor,
    palette: np.ndarray,
    view_size: int,
    motion: np.ndarray | None = None,
    seed: int = 0,
) -> ParticleFilter:
    """Actions become others by the table `motion`, if one is given, and then may slip."""
    table = slip_table(config.slip) if motion is None else motion @ slip_table(config.slip)
    filter_type = DeadReckoning if config.pose == "dead-reckoning" else ParticleFilter
    return filter_type(
        reading_model(sensor, palette, view_size), sensor.exact, to_outcomes(table), config.particles, seed
    )
