"""Trained networks as contestants."""

from collections.abc import Sequence

import numpy as np
import torch

from envmap.core.placement import Parts
from envmap.core.tasks import Views
from envmap.grid.evaluation.methods import WHOLE_WALK, Maps, Predictions, views_by, walks_of
from envmap.grid.mapping.belief import Belief
from envmap.grid.mapping.mapper import Mapper
from envmap.grid.model.inputs import patches_of
from envmap.grid.model.network import MapNetwork
from envmap.grid.tasks.eval_tasks import EvalTask
from envmap.grid.tasks.supports import whole_support
from envmap.grid.world.cells import kinds_of


class LearnedMethod:
    """A learner that maps is scored through `Mapper`, view by view, so its figures are what users get."""

    def __init__(self, network: MapNetwork) -> None:
        self.network = network

    @torch.no_grad()
    def predict(self, tasks: Sequence[EvalTask], horizons: Sequence[int], paste: bool) -> Predictions:
        learner = self.network.learner
        maps: dict[int, Maps] = {}
        if self.network.decoder is None:
            posteriors = [self._infer(task) for task in tasks]
        else:
            state, maps = self._walk(tasks, horizons, paste)
            ways = [len(task.walks) for task in tasks]
            posteriors = list(map(Parts, state.local.split(ways), state.global_.split(ways)))
        scores = [learner.predict(p, self._queries(task)) for p, task in zip(posteriors, tasks, strict=True)]
        return Predictions([logits.cpu().numpy() for logits in scores], maps)

    def _queries(self, task: EvalTask) -> Views:
        return self.network.inputs.sized(task.walks[0].layout.size).views(patches_of(task.views), task.poses)

    def _infer(self, task: EvalTask) -> object:
        return self.network.learner.infer(whole_support(task.walks, self.network.inputs, self.network.drops_repeats))

    def _walk(self, tasks: Sequence[EvalTask], horizons: Sequence[int], paste: bool) -> tuple[Parts, dict[int, Maps]]:
        mapper, walks = Mapper(self.network), walks_of(tasks)
        lengths = views_by(walks, WHOLE_WALK)
        beliefs, maps, done = mapper.prior(walks[0].layout.size, batch=len(walks)), {}, 0
        for horizon in sorted({*horizons, WHOLE_WALK}):
            for view in range(done, min(horizon, lengths.max())):
                going = np.flatnonzero(lengths > view)
                views, poses = [walks[n].views[view] for n in going], [walks[n].poses[view] for n in going]
                _put(beliefs, going, mapper.update(beliefs._take(going), views, poses))
            done = horizon
            if horizon in horizons:
                estimate = mapper.decode(beliefs, paste)
                maps[horizon] = Maps(kinds_of(estimate.grid), estimate.confidence)
        return beliefs._state, maps


def _put(beliefs: Belief, items: np.ndarray, update: Belief) -> None:
    """Overwrite some of a batch that nobody else holds."""
    index = torch.from_numpy(items).to(beliefs._state.global_.device)
    for whole, part in zip(beliefs._state, update._state, strict=True):
        whole[index] = part
    beliefs._record.cells[items] = update._record.cells
    beliefs._record.sights[items] = update._record.sights
