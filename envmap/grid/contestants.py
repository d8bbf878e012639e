"""Trained networks as contestants."""

from collections.abc import Sequence

import numpy as np
import torch

from envmap.core.placement import Parts
from envmap.core.tasks import Views
from envmap.grid.answers import WHOLE_WALK, Answers, Maps, views_by, walks_of
from envmap.grid.belief import Belief
from envmap.grid.cells import kinds_of
from envmap.grid.inputs import patches_of
from envmap.grid.mapper import Mapper
from envmap.grid.network import MapNetwork
from envmap.grid.supports import whole_support
from envmap.grid.trials import Trial


class Trained:
    """A learner that maps is scored through `Mapper`, view by view, so its figures are what users get."""

    def __init__(self, network: MapNetwork) -> None:
        self.network = network

    @torch.no_grad()
    def answer(self, trials: Sequence[Trial], horizons: Sequence[int], paste: bool) -> Answers:
        learner = self.network.learner
        maps: dict[int, Maps] = {}
        if self.network.decoder is None:
            posteriors = [self._infer(trial) for trial in trials]
        else:
            state, maps = self._walk(trials, horizons, paste)
            ways = [len(trial.walks) for trial in trials]
            posteriors = list(map(Parts, state.local.split(ways), state.global_.split(ways)))
        scores = [learner.predict(p, self._queries(trial)) for p, trial in zip(posteriors, trials, strict=True)]
        return Answers([logits.cpu().numpy() for logits in scores], maps)

    def _queries(self, trial: Trial) -> Views:
        return self.network.inputs.sized(trial.walks[0].layout.size).views(patches_of(trial.views), trial.poses)

    def _infer(self, trial: Trial) -> object:
        return self.network.learner.infer(whole_support(trial.walks, self.network.inputs, self.network.drops_repeats))

    def _walk(self, trials: Sequence[Trial], horizons: Sequence[int], paste: bool) -> tuple[Parts, dict[int, Maps]]:
        mapper, walks = Mapper(self.network), walks_of(trials)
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
    beliefs._sightings.cells[items] = update._sightings.cells
    beliefs._sightings.sights[items] = update._sightings.sights
