"""Scoring a method that is told only the first pose of each support walk."""

from collections.abc import Sequence

import numpy as np

from envmap.config import Posing
from envmap.errors import EnvmapError
from envmap.grid.data.walk_readings import sense_walk
from envmap.grid.data.walks import Walk
from envmap.grid.evaluation.methods import Maps, Method, PoseRecord, Predictions, Trackable
from envmap.grid.evaluation.references.baselines import Constant
from envmap.grid.localisation.particle_filter import make_filter
from envmap.grid.localisation.particle_maps import Grids
from envmap.grid.tasks.eval_tasks import EvalTask
from envmap.grid.world.worlds import World


class TrackedMethod:
    """Its maps are those of the likeliest particle. Queries keep their true poses."""

    def __init__(self, method: Trackable, world: World, posing: Posing) -> None:
        self.method = method
        self.sensor = method.sensor
        self.blank = method.blank_grids(world.size)
        self.filter = make_filter(posing, self.sensor, self.blank.charts.palette, world.view_size)

    def predict(self, tasks: Sequence[EvalTask], horizons: Sequence[int], paste: bool) -> Predictions:
        scores = []
        drawn: list[list[Maps]] = []
        poses = []
        for task in tasks:
            ends = []
            for walk in task.walks:
                grids, record = self._follow(walk, horizons)
                drawn.append([self.method.draw_grids(grids[min(n, len(walk.poses))], paste) for n in horizons])
                ends.append(grids[len(walk.poses)])
                poses.append(record)
            scores.append(self.method.recognise(self.blank.joined(ends), task))
        maps = [Maps(*map(np.concatenate, zip(*own, strict=True))) for own in zip(*drawn, strict=True)]
        return Predictions(scores, dict(zip(horizons, maps, strict=True)), poses)

    def whole_maps(self, walks: Sequence[Walk], rng: np.random.Generator) -> None:
        """They are scored under true poses only."""

    def _follow(self, walk: Walk, horizons: Sequence[int]) -> tuple[dict[int, Grids], PoseRecord]:
        """The best map after each horizon's number of views and after all, and the poses after each step."""
        first, *later = sense_walk(self.sensor, walk)
        swarm = self.filter.start(self.blank, first, walk.poses[0].astype(np.int64))
        grids = {1: swarm.grids}
        record = PoseRecord(np.zeros(len(later), bool), np.zeros(len(later)))
        for step, (action, reading) in enumerate(zip(walk.actions.tolist(), later, strict=True)):
            swarm = self.filter.step(swarm, action, reading)
            record.right[step] = np.array_equal(swarm.pose, walk.poses[step + 1])
            record.confidence[step] = swarm.confidence
            if step + 2 in (*horizons, len(walk.poses)):
                grids[step + 2] = swarm.best_grid
        return grids, record


def under(posing: Posing, method: Method, world: World, name: object) -> Method:
    """The method with this source of poses. `constant` uses none."""
    if posing.pose == "true" or type(method) is Constant:
        return method
    if not isinstance(method, Trackable):
        raise EnvmapError(f"{name} needs the true pose. With --pose {posing.pose}, the reference is log-odds.")
    return TrackedMethod(method, world, posing)
