"""The two passes through a network that live mapping needs."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from envmap.core.export import ArrayFunction, exported
from envmap.core.placement import Parts, Placement
from envmap.core.tasks import Views
from envmap.grid.model.network import MapNetwork
from envmap.grid.sensors.readings import Readings
from envmap.grid.sensors.symbolic import Symbolic
from envmap.learners.pooling import PoolingLearner
from envmap.learners.registry import is_external


class Runner:
    """In plain torch, for any batch and device."""

    def __init__(self, network: MapNetwork) -> None:
        self.network = network
        self.learner, self.decoder = network.live_parts()

    @torch.inference_mode()
    def advance(self, state: Parts, readings: Readings, size: tuple[int, int]) -> Parts:
        """The states after one more view each."""
        return self.learner.update(state, self.learner.encoder(self.network.inputs.sized(size).views(readings)))

    @torch.inference_mode()
    def probabilities(self, state: Parts, size: tuple[int, int]) -> np.ndarray:
        """[items, palette, cells]."""
        return self.decoder.probabilities(self.network.draw(state, size)).cpu().numpy()


class ExportedRunner(Runner):
    """Exports each pass on first use, which holds for single beliefs of one size, on the CPU, with final weights."""

    def __init__(self, network: MapNetwork) -> None:
        super().__init__(network)
        self.exports: dict[str, ArrayFunction | None] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"exports": {}}  # they do not pickle, and vector envs pickle their mappers

    def advance(self, state: Parts, readings: Readings, size: tuple[int, int]) -> Parts:
        arrays = (
            state.local.numpy(),
            state.global_.numpy(),
            *self.network.inputs.arrays(readings.patches, readings.poses),
        )
        if run := self._export(self._advance, arrays, ragged=(4, 5, 6)):
            return Parts(*map(torch.from_numpy, run(*arrays)))
        return super().advance(state, readings, size)

    def probabilities(self, state: Parts, size: tuple[int, int]) -> np.ndarray:
        arrays = state.local.numpy(), state.global_.numpy()
        run = self._export(self._probabilities, arrays)
        return run(*arrays)[0] if run else super().probabilities(state, size)

    def _export(
        self, function: Callable[..., Sequence[Tensor]], example: Sequence[np.ndarray], ragged: Collection[int] = ()
    ) -> ArrayFunction | None:
        if function.__name__ not in self.exports:
            self.exports[function.__name__] = exported(function, self.network, example, ragged)
        return self.exports[function.__name__]

    def _advance(
        self, local: Tensor, global_: Tensor, patches: Tensor, poses: Tensor, view: Tensor, source: Tensor, cell: Tensor
    ) -> tuple[Tensor, ...]:
        views = Views(patches, poses, Placement(view, source, cell, 1, self.network.inputs.cells))
        return tuple(self.learner.update(Parts(local, global_), self.learner.encoder(views)))

    def _probabilities(self, local: Tensor, global_: Tensor) -> tuple[Tensor]:
        return (self.decoder.probabilities(self.network.draw(Parts(local, global_), self.network.inputs.size)),)


def single_runner(network: MapNetwork) -> Runner:
    """The exporter can mistranslate an operation in silence, so it gets only the networks that our tests compare."""
    ours = isinstance(network.learner, PoolingLearner) and not is_external(network.manifest.config.learner)
    plain = network.architecture.exportable and type(network.inputs.sensor) is Symbolic
    exportable = ours and plain and network.inputs.device.type == "cpu"
    return ExportedRunner(network) if exportable else Runner(network)
