"""Scoring a method that is told only the first pose of each support walk."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from envmap.config import PoseConfig
from envmap.errors import EnvmapError
from envmap.grid.data.walk_readings import sense_walk
from envmap.grid.data.walks import Walk
from envmap.grid.evaluation.methods import Maps, Method, PoseRecord, Predictions, Trackable
from envmap.grid.localisation.free_poses import is_at
from envmap.grid.localisation.particle_filter import make_filter
from envmap.grid.localisation.pose_source import filter_for
from envmap.grid.localisation.predicted_maps import BeliefMaps, ParticleMaps
from envmap.grid.tasks.eval_tasks import EvalTask
from envmap.grid.world.spec import WorldSpec


class TrackedMethod(Method):
    """A method that maps by the likeliest particle. Queries keep their true poses, and no whole maps are drawn."""

    def __init__(self, method: Trackable, world: WorldSpec, pose_config: PoseConfig) -> None:
        self.method = method
        self.sensor = method.sensor
        self.blank_maps = cache(method.blank_maps)
        blank = self.blank_maps(world.size)
        self.filter: Any = (
            filter_for(blank.runner, pose_config)
            if isinstance(blank, BeliefMaps)
            else make_filter(pose_config, self.sensor, blank.predicted.palette, world.view_size)
        )

    def predict(self, tasks: Sequence[EvalTask], horizons: Sequence[int], paste: bool) -> Predictions:
        scores = []
        drawn: list[list[Maps]] = []
        poses = []
        for task in tasks:
            ends = []
            for walk in task.walks:
                grids, record = self._follow(walk, horizons)
                drawn.append([self.method.draw_maps(grids[min(n, len(walk.poses))], paste) for n in horizons])
                ends.append(grids[len(walk.poses)])
                poses.append(record)
            scores.append(self.method.recognise(ends[0].joined(ends), task))
        maps = [Maps(*map(np.concatenate, zip(*parts, strict=True))) for parts in zip(*drawn, strict=True)]
        return Predictions(scores, dict(zip(horizons, maps, strict=True)), poses)

    def _follow(self, walk: Walk, horizons: Sequence[int]) -> tuple[dict[int, ParticleMaps], PoseRecord]:
        """The best map after each horizon's number of views and after all, and the poses after each step."""
        first, *later = sense_walk(self.sensor, walk)
        state = self.filter.start(self.blank_maps(walk.layout.size), first, walk.sensor_poses[0])
        grids = {1: state.best_map}
        record = PoseRecord(np.zeros(len(later), bool), np.zeros(len(later)))
        for step, (action, reading) in enumerate(zip(walk.actions.tolist(), later, strict=True)):
            state = self.filter.step(state, action, reading)
            record.right[step] = is_at(state.pose, walk.sensor_poses[step + 1])
            record.confidence[step] = state.confidence
            if step + 2 in (*horizons, len(walk.poses)):
                grids[step + 2] = state.best_map
        return grids, record


def with_pose_source(pose_config: PoseConfig, method: Method, world: WorldSpec, name: object) -> Method:
    """The method with this source of poses. `constant` uses none."""
    if pose_config.pose == "true" or not method.reads_poses:
        return method
    if not isinstance(method, Trackable):
        raise EnvmapError(f"{name} needs the true pose. With --pose {pose_config.pose}, the reference is log-odds.")
    return TrackedMethod(method, world, pose_config)
