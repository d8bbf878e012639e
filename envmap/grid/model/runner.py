"""The two passes through a network that live mapping needs."""

import numpy as np
import torch

from envmap.core.placement import Parts
from envmap.grid.model.network import MapNetwork
from envmap.grid.sensors.readings import Readings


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
