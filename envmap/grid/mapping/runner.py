"""What is inside a mapper: the pass that takes a reading in, and the one decode."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch

from envmap.core.placement import Parts
from envmap.grid.mapping.knowledge import Knowledge
from envmap.grid.mapping.skip_unseen import skip_unseen
from envmap.grid.model.kernels.layers import log
from envmap.grid.model.network import MapNetwork
from envmap.grid.sensors.readings import Readings
from envmap.grid.sensors.record import SeenRecord
from envmap.grid.world.cells import AGENT, EMPTY, UNSEEN
from envmap.grid.world.jit import vectorised
from envmap.grid.world.legend import Legend
from envmap.grid.world.rays import find_in_sight
from envmap.grid.world.tiles import TILES
from envmap.training.weights import fingerprint

TINY = np.float32(1e-30)


class DecodedMaps(NamedTuple):
    """The maps of a batch of beliefs. The first four are [items, x, y], and are as in an `Estimate`."""

    kinds: np.ndarray
    confidence: np.ndarray
    entropy: np.ndarray
    seen: np.ndarray
    drawn: np.ndarray  # the decoder's probabilities [items, palette, cells that it drew]
    palette: np.ndarray
    pasted: bool
    cell_of: np.ndarray | None = None  # [cells]: each one's place in `drawn`, if unseen lines were skipped
    legend: Legend = TILES
    origin: tuple[int, int] = (0, 0)

    @staticmethod
    def from_seen(known: np.ndarray, legend: Legend, origin: tuple[int, int]) -> "DecodedMaps":
        """The kinds `known` [items, x, y] alone. An unseen cell stays so, with the entropy of a coin toss."""
        seen = known != UNSEEN
        sure = seen.astype(np.float32)
        nothing = np.zeros((len(known), 0, seen[0].size), np.float32)
        no_palette = np.zeros(0, np.uint8)
        return DecodedMaps(
            known, sure, np.float32(np.log(2)) * ~seen, seen, nothing, no_palette, True, None, legend, origin
        )

    @property
    def arrays(self) -> tuple[Any, ...]:
        """The arrays with a row for each item."""
        return self[:5]

    def take(self, items: np.ndarray) -> "DecodedMaps":
        return DecodedMaps._make([*(array[items] for array in self.arrays), *self[len(self.arrays) :]])

    def on_whole_grid(self, values: np.ndarray) -> np.ndarray:
        """[..., cells that were drawn] -> [..., cells]."""
        return values if self.cell_of is None else values.take(self.cell_of, axis=-1)

    @property
    def probabilities(self) -> np.ndarray:
        """[items, palette, cells]."""
        return self.on_whole_grid(self.drawn)

    @property
    def expected_errors(self) -> np.ndarray:
        return (1 - self.confidence).sum(axis=(1, 2), dtype=np.float64)


class Runner:
    """Updates and decodes beliefs in plain torch, for any batch and device."""

    predicts = True

    def __init__(self, network: MapNetwork) -> None:
        self.network = network
        self.sensor = network.sensor

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the weights, by which a belief names its mapper."""
        return fingerprint(self.network)

    @torch.inference_mode()
    def advance(self, state: Parts, readings: Readings, size: tuple[int, int]) -> Parts:
        """The states after one more view each."""
        learner, _ = self.network.live_parts()
        return learner.update(state, learner.encoder(self.network.inputs.sized(size).views(readings)))

    @torch.inference_mode()
    def run_decoder(self, state: Parts, size: tuple[int, int], is_framed: bool = True) -> np.ndarray:
        """The decoder's probabilities [items, palette, cells]."""
        assert self.network.decoder
        return self.network.decoder.probabilities(self.network.draw(state, size, is_framed)).cpu().numpy()

    def decode(self, known: Knowledge, paste: bool = True) -> DecodedMaps:
        """Each cell's likeliest kind. With `paste`, those that an exact sensor gave are as they were last seen."""
        small, cell_of = skip_unseen(self.network, known)
        record = small.record
        pasted = paste and record.pastes
        drawn = self.run_decoder(small.state, record.size, known.is_framed)
        arrays = pick_likeliest(np.ascontiguousarray(drawn), self.network.palette, record.cells, pasted)
        if cell_of is not None:
            arrays = [each.reshape(len(each), -1).take(cell_of.reshape(known.record.size), axis=1) for each in arrays]
        network = self.network
        maps = DecodedMaps._make((*arrays, drawn, network.palette, pasted, cell_of, network.legend, known.box.low))
        return maps._replace(seen=self._in_sight(maps, known.record)) if self.sensor.has_free_poses else maps

    def _in_sight(self, maps: DecodedMaps, record: SeenRecord) -> np.ndarray:
        """Of the cells in a camera's footprints, those that no likely wall hides from all the places where it stood."""
        walls = np.isin(maps.kinds, self.network.obstacles)
        stood_in = record.sights.max(axis=3) > 0
        return maps.seen & find_in_sight(walls, stood_in, self.network.inputs.example.window.reach)


class SeenRunner(Runner):
    """Stands in for a mapper where an agent has none. Its map has the seen cells alone, so its weights do nothing."""

    predicts = False

    def advance(self, state: Parts, readings: Readings, size: tuple[int, int]) -> Parts:
        return state

    def decode(self, known: Knowledge, paste: bool = True) -> DecodedMaps:
        return DecodedMaps.from_seen(known.record.last_seen, self.network.legend, known.box.low)


@vectorised
def pick_likeliest(drawn: np.ndarray, palette: np.ndarray, known: np.ndarray, paste: bool) -> Any:
    """The kinds, confidence, entropy and seen cells, each shaped as the kinds `known` [items, x, y]."""
    items, _, cells = drawn.shape
    kinds = known.copy().reshape(items, cells)
    confidence = np.zeros((items, cells), np.float32)
    entropy = np.zeros((items, cells), np.float32)
    likeliest = np.zeros(cells, np.int32)
    for n in range(items):
        best, nats = confidence[n], entropy[n]
        for k in range(len(palette)):
            chances = drawn[n, k]
            for cell in range(cells):
                likeliest[cell] = np.int32(k) if chances[cell] > best[cell] else likeliest[cell]
                best[cell] = max(best[cell], chances[cell])
                nats[cell] -= chances[cell] * log(max(chances[cell], TINY))
        for cell in range(cells):
            if kinds[n, cell] == UNSEEN or not paste:
                kinds[n, cell] = palette[likeliest[cell]]
            else:
                kinds[n, cell] = EMPTY if kinds[n, cell] == AGENT else kinds[n, cell]
                best[cell] = 1
                nats[cell] = 0
    return kinds.reshape(known.shape), confidence.reshape(known.shape), entropy.reshape(known.shape), known != UNSEEN
