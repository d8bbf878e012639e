"""A map for each env of a batch, kept up to date in place."""

from dataclasses import fields

import numpy as np

from envmap.grid.mapping.estimate import Estimate, estimate_of
from envmap.grid.mapping.fusion import absorb
from envmap.grid.mapping.mapper import Mapper
from envmap.grid.model.inputs import patches_of
from envmap.grid.sensors.record import News
from envmap.grid.world.cells import UNSEEN


class LiveMaps:
    """As a batch of beliefs, but an env whose view is no news costs nothing. Read it only after `observe`."""

    def __init__(self, mapper: Mapper, size: tuple[int, int], envs: int) -> None:
        prior = mapper.prior(size, batch=envs)
        self.state, self.record, self.size = prior._state, prior._record, size
        self.runner, self.palette = mapper._runners[True], mapper._network.palette
        self.probabilities = np.zeros((envs, len(self.palette), size[0] * size[1]), np.float32)
        self.estimate = estimate_of(self.probabilities, self.palette, self.record.cells, paste=True)

    def forget(self, envs: np.ndarray) -> None:
        self.record.cells[envs], self.record.sights[envs] = UNSEEN, 0
        for part in self.state:
            part[self.runner.network.inputs.tensor(envs)] = 0

    def observe(self, envs: np.ndarray, views: np.ndarray, poses: np.ndarray) -> None:
        """Take in a view for each of `envs`."""
        network, patches = self.runner.network, patches_of(views)
        news = self.record.write(envs, patches, poses)
        counts = news.new_pose | news.fresh.any(axis=(1, 2)) | (not network.drops_repeats)
        if not counts.any():
            return
        envs, index = envs[counts], network.inputs.tensor(envs[counts])
        news = News(news.new_pose[counts], news.fresh[counts], news.changed_at[envs], news.any_changed)
        state = absorb(self.runner, self.state.map(lambda part: part[index]), patches[counts], poses[counts], news)
        for whole, part in zip(self.state, state, strict=True):
            whole[index] = part
        self.probabilities[envs] = probabilities = self.runner.probabilities(state, self.size)
        redrawn = estimate_of(probabilities, self.palette, self.record.cells[envs], paste=True)
        for field in fields(Estimate):
            getattr(self.estimate, field.name)[envs] = getattr(redrawn, field.name)

    def entropies(self, envs: np.ndarray) -> np.ndarray:
        """[envs]: the sum over cells, in nats."""
        return self.estimate.entropy[envs].sum(axis=(1, 2), dtype=np.float64)
