"""The one fast path: a network's weights, laid out for `kernels`."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from envmap.core.encoders import CanvasMlp, PlacedEncoder
from envmap.core.layers import LineMlp
from envmap.core.placement import Parts
from envmap.grid.mapping.runner import Runner
from envmap.grid.model import kernels
from envmap.grid.model.decoders import GAIN, LineDecoder
from envmap.grid.model.network import MapNetwork
from envmap.grid.model.stems import PLACE_GAIN, PlacedCellStem
from envmap.grid.sensors.base import CellLayers
from envmap.grid.sensors.readings import Readings
from envmap.learners.poem import Poem
from envmap.learners.protonet import ProtoNet

SHARE = 16  # beliefs at a time: enough for quick matrix products; with more, BLAS starts threads that slow it


def fastest_runner(network: MapNetwork) -> Runner:
    """Compiled for POEM and ProtoNet in the `mlp` form, under an exact sensor, on the CPU. Weights must be final."""
    learner, decoder = network.live_parts()
    if type(learner) not in (Poem, ProtoNet) or type(decoder) is not LineDecoder or network.inputs.device.type != "cpu":
        return Runner(network)
    reader = learner.get_submodule("encoder.stem").reader
    return CompiledRunner(network) if reader is None or _is_per_cell(reader.layers) else Runner(network)  # type: ignore[union-attr]


def _is_per_cell(layers: object) -> bool:
    return type(layers) is CellLayers and layers.around is None


class CompiledRunner(Runner):
    """Gives what `Runner` gives, but for rounding."""

    def advance(self, state: Parts, readings: Readings, size: tuple[int, int]) -> Parts:
        local, global_ = state.local.numpy().copy(), state.global_.numpy().copy()
        poses = np.ascontiguousarray(readings.poses, np.int64)
        covered = readings.place(size)
        table, rows = self._cell_outputs(readings)
        for own in _shares(len(poses)):
            kernels.advance(local[own], global_[own], table, rows[own], covered[own], poses[own], *self._encoder)
        return Parts(torch.from_numpy(local), torch.from_numpy(global_))

    def run_decoder(self, state: Parts, size: tuple[int, int]) -> np.ndarray:
        local, global_ = np.ascontiguousarray(state.local.numpy()), np.ascontiguousarray(state.global_.numpy())
        chances = np.empty((len(local), len(self.network.palette), local.shape[1]), np.float32)
        for own in _shares(len(local)):
            kernels.draw(local[own], global_[own], chances[own], *self._decoder)
        return chances

    def _cell_outputs(self, readings: Readings) -> tuple[np.ndarray, np.ndarray]:
        """The stem's outputs as a table, and the row of it [views, window] for each cell of each view."""
        patches = readings.patches.reshape(len(readings), -1)
        if readings.values is None:
            return self._by_kind, patches
        values = readings.values.reshape(*patches.shape, -1)
        table = np.concatenate([kernels.read_cells(*view, *self._reader) for view in zip(values, patches, strict=True)])
        return table, np.arange(patches.size).reshape(patches.shape)

    @property
    def _stem(self) -> PlacedCellStem:
        stem = self.network.learner.encoder.stem
        assert isinstance(stem, PlacedCellStem)
        return stem

    @cached_property
    def _by_kind(self) -> np.ndarray:
        return _array(self._stem.layers(self._stem.codes))[self.network.inputs.kind_rows]

    @cached_property
    def _reader(self) -> tuple[Any, ...]:
        """`CellLayers`' scaling is folded into its weights, and the terms by place into the next layer's bias."""
        reader, (first, _, last) = self._stem.reader, self._stem.layers
        assert reader and isinstance(reader.layers, CellLayers) and isinstance(first, nn.Linear)
        layers = reader.layers
        weight = layers.own.weight / layers.scale
        own = _array(weight.T), _array((layers.own.bias - weight @ layers.mean)[None])
        of_reading, of_place = first.weight.split([layers.features, reader.by_place.shape[1]], dim=1)
        return own, (_array(of_reading.T), _array(reader.by_place @ of_place.T + first.bias)), _layer(last)

    @cached_property
    def _encoder(self) -> tuple[Any, ...]:
        encoder, stem = self.network.learner.encoder, self._stem
        assert isinstance(encoder, PlacedEncoder) and isinstance(encoder.global_net, CanvasMlp)
        layers = list(encoder.global_net.layers)
        by_place = _array(PLACE_GAIN * stem.by_place)
        by_sight = _array(PLACE_GAIN * stem.by_sight.unflatten(1, (-1, stem.splits[0])))
        heads = _hidden(layers[0], layers[1]), _hidden(layers[3], layers[4]), _layer(layers[6])
        return self.network.inputs.size[0], encoder.precisions, by_place, by_sight, *heads

    @cached_property
    def _decoder(self) -> tuple[Any, ...]:
        decoder = self.network.decoder
        assert isinstance(decoder, LineDecoder)
        mlps = tuple(map(_mlp, (decoder.per_cell, *decoder.readers, *decoder.writers)))
        census = GAIN * decoder.census.weights[..., 0] if decoder.census else torch.empty(0, 0)
        arrays = map(_array, (decoder.to_palette, decoder.usual_map, census))
        return self.network.learner.encoder.precisions, mlps, _layer(decoder.context), *arrays


def _shares(items: int) -> list[slice]:
    return [slice(start, start + SHARE) for start in range(0, items, SHARE)]


def _array(weights: Tensor) -> np.ndarray:
    return weights.detach().numpy().copy(order="C")


def _layer(linear: Any, by_row: Tensor | float = 0.0) -> kernels.Layer:
    return _array(linear.weight.T), _array(linear.bias[None] + by_row)


def _hidden(linear: Any, norm: Any, by_row: Tensor | float = 0.0) -> kernels.Hidden:
    return *_layer(linear, by_row), _array(norm.weight), _array(norm.bias)


def _mlp(module: Any) -> kernels.Mlp:
    is_line = isinstance(module, LineMlp)
    first, norm, _, last = module.layers if is_line else module
    return _hidden(first, norm, module.position if is_line else 0.0), _layer(last)
