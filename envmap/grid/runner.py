"""The two passes through a network that live mapping needs."""

from collections.abc import Callable
from typing import Any

import numpy as np
from torch import Tensor

from envmap.core.placement import Parts, Placement
from envmap.core.tasks import Views
from envmap.core.tracing import traced
from envmap.grid.network import MapNetwork


class Runner:
    """With `record`, each pass is traced on first use, which holds for single beliefs of one size and final weights."""

    def __init__(self, network: MapNetwork, record: bool) -> None:
        self.network, self.record = network, record
        self.learner, self.decoder = network.live_parts()
        self.recordings: dict[str, Callable[..., Any]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"recordings": {}}  # they do not pickle, and vector envs pickle their mappers

    def advance(self, state: Parts, patches: np.ndarray, poses: np.ndarray, size: tuple[int, int]) -> Parts:
        """The states after one more view each."""
        views = self.network.inputs.sized(size).views(patches, poses)
        if not self.record:
            return self.learner.update(state, self.learner.encoder(views))
        at = views.placement
        return Parts(*self._replay(self._advance, *state, views.patches, views.poses, at.view, at.source, at.cell))

    def probabilities(self, state: Parts, size: tuple[int, int]) -> np.ndarray:
        """[items, palette, cells]."""
        if not self.record:
            return self.decoder.probabilities(self.network.draw(state, size)).cpu().numpy()
        return self._replay(self._probabilities, *state).cpu().numpy()

    def _replay(self, function: Callable[..., Any], *tensors: Tensor) -> Any:
        if function.__name__ not in self.recordings:
            self.recordings[function.__name__] = traced(function, self.network, *tensors)
        return self.recordings[function.__name__](*tensors)

    def _advance(
        self, local: Tensor, global_: Tensor, patches: Tensor, poses: Tensor, view: Tensor, source: Tensor, cell: Tensor
    ) -> tuple[Tensor, ...]:
        views = Views(patches, poses, Placement(view, source, cell, 1, self.network.inputs.cells))
        return tuple(self.learner.update(Parts(local, global_), self.learner.encoder(views)))

    def _probabilities(self, local: Tensor, global_: Tensor) -> Tensor:
        return self.decoder.probabilities(self.network.draw(Parts(local, global_), self.network.inputs.size))
