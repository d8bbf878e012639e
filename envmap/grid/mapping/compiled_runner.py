"""The fast paths: a network's weights, laid out for `kernels`."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from envmap.core.encoders import CanvasMlp, PatchConv, PlacedEncoder
from envmap.core.layers import LineMlp
from envmap.core.placement import Parts
from envmap.grid.mapping.runner import Runner
from envmap.grid.model.conv_decoder import ConvDecoder, FusingDecoder, Position
from envmap.grid.model.decoders import GAIN, LineDecoder
from envmap.grid.model.kernels import conv_form, mlp_form, unet_form
from envmap.grid.model.kernels.layers import Hidden, Layer, Mlp
from envmap.grid.model.network import MapNetwork
from envmap.grid.model.stems import PLACE_GAIN, EdgeCellStem, PlacedCellStem
from envmap.grid.model.unet_decoder import UnetDecoder
from envmap.grid.sensors.base import CellLayers
from envmap.grid.sensors.readings import Readings
from envmap.learners.poem import AnyGridPoem, Poem
from envmap.learners.protonet import ProtoNet

MOST_UNET_CELLS = 2**13  # of a batch, beyond which torch's convolutions are as quick
SHARE = 16  # beliefs at a time: enough for quick matrix products; with more, BLAS starts threads that slow it


def fastest_runner(network: MapNetwork) -> Runner:
    """A runner of final weights, compiled for POEM and ProtoNet on the CPU."""
    learner, decoder = network.live_parts()
    is_plain = type(learner) in (Poem, AnyGridPoem) or (type(learner) is ProtoNet and network.sensor.exact)
    if not is_plain or network.inputs.device.type != "cpu":
        return Runner(network)
    if isinstance(decoder, ConvDecoder):
        return ConvRunner(network)
    if isinstance(decoder, UnetDecoder):
        return UnetRunner(network)
    if type(decoder) is not LineDecoder:
        return Runner(network)
    reader: Any = learner.get_submodule("encoder.stem").reader
    return MlpRunner(network) if reader is None or _is_per_cell(reader.layers) else Runner(network)


def _is_per_cell(layers: object) -> bool:
    return type(layers) is CellLayers and layers.around is None


class MlpRunner(Runner):
    """The compiled `mlp` form. It gives what `Runner` gives, but for rounding."""

    def advance(self, state: Parts, readings: Readings, size: tuple[int, int]) -> Parts:
        local, global_ = state.local.numpy().copy(), state.global_.numpy().copy()
        poses = np.ascontiguousarray(readings.poses, np.int64)
        covered = readings.place(size)
        table, rows = self._cell_outputs(readings)
        for share in _shares(len(poses)):
            mlp_form.advance(
                local[share], global_[share], table, rows[share], covered[share], poses[share], *self._encoder
            )
        return Parts(torch.from_numpy(local), torch.from_numpy(global_))

    def run_decoder(self, state: Parts, size: tuple[int, int], is_framed: bool = True) -> np.ndarray:
        local, global_ = np.ascontiguousarray(state.local.numpy()), np.ascontiguousarray(state.global_.numpy())
        chances = np.empty((len(local), len(self.network.palette), local.shape[1]), np.float32)
        for share in _shares(len(local)):
            mlp_form.draw(local[share], global_[share], chances[share], *self._decoder)
        return chances

    def _cell_outputs(self, readings: Readings) -> tuple[np.ndarray, np.ndarray]:
        """The stem's outputs as a table, and the row of it [views, window] for each cell of each view."""
        patches = readings.patches.reshape(len(readings), -1)
        if readings.values is None:
            return self._by_kind, patches
        values = readings.values.reshape(*patches.shape, -1)
        table = np.concatenate(
            [mlp_form.read_cells(*view, *self._reader) for view in zip(values, patches, strict=True)]
        )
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
        cell_layer = _array(weight.T), _array((layers.own.bias - weight @ layers.mean)[None])
        of_reading, of_place = first.weight.split([layers.features, reader.by_place.shape[1]], dim=1)
        return cell_layer, (_array(of_reading.T), _array(reader.by_place @ of_place.T + first.bias)), _layer(last)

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


class ConvRunner(Runner):
    """The compiled conv decoder, and `conv` encoder of exact kinds. It gives what `Runner` does, but for rounding."""

    def __init__(self, network: MapNetwork) -> None:
        super().__init__(network)
        self._terms: dict[tuple[Position | None, int], np.ndarray] = {}

    def advance(self, state: Parts, readings: Readings, size: tuple[int, int]) -> Parts:
        stem = self._stem
        if stem.reader or not self.sensor.exact:
            return super().advance(state, readings, size)
        local, global_ = state.local.numpy().copy(), state.global_.numpy().copy()
        views = (
            np.ascontiguousarray(readings.patches),
            readings.place(size),
            np.ascontiguousarray(readings.poses, np.int64),
        )
        x, y = (stem.x, stem.y) if isinstance(stem, EdgeCellStem) else (None, None)
        lines = self._line_terms(x, size[0]), self._line_terms(y, size[1])
        conv_form.advance(local, global_, *views, *lines, *self._encoder)
        return Parts(torch.from_numpy(local), torch.from_numpy(global_))

    def run_decoder(self, state: Parts, size: tuple[int, int], is_framed: bool = True) -> np.ndarray:
        local, global_ = np.ascontiguousarray(state.local.numpy()), np.ascontiguousarray(state.global_.numpy())
        chances = np.empty((len(local), len(self.network.palette), local.shape[1]), np.float32)
        decoder: Any = self.network.decoder
        lines = self._line_terms(decoder.x, size[0]), self._line_terms(decoder.y, size[1])
        x, y = lines if is_framed else map(np.zeros_like, lines)
        conv_form.draw(local, global_, chances, x, y, *self._decoder)
        return chances

    def _line_terms(self, position: Position | None, lines: int) -> np.ndarray:
        """[lines, channels]. Without a `position` there are no channels."""
        if (position, lines) not in self._terms:
            self._terms[position, lines] = _array(position(lines) if position else torch.empty(lines, 0))
        return self._terms[position, lines]

    @cached_property
    def _stem(self) -> Any:
        return self.network.learner.encoder.stem

    @cached_property
    def _encoder(self) -> tuple[Any, ...]:
        encoder, stem = self.network.learner.encoder, self._stem
        global_net: Any = encoder.global_net
        nothing = np.empty((0, 0), np.float32)
        by_place = ((nothing, nothing, nothing.ravel(), nothing.ravel()), (nothing, nothing))
        by_place = _mlp(stem.by_place) if isinstance(stem, EdgeCellStem) else by_place
        conv = _conv(global_net.conv) if isinstance(global_net, PatchConv) else (nothing, nothing)
        table = _array(stem.layers(stem.codes)).take(self.network.inputs.kind_rows, axis=0, mode="clip")
        heads = _hidden(*global_net.layers[:2]), _mlp(global_net.layers[3:])
        return encoder.precisions, table, stem.splits[1], by_place, conv, *heads

    @cached_property
    def _decoder(self) -> tuple[Any, ...]:
        decoder = self.network.decoder
        assert isinstance(decoder, ConvDecoder)
        narrow, spread, last = decoder.of_global, decoder.spread, decoder.to_palette
        to_context = _array((spread.weight @ narrow.weight).T), _array(spread(narrow.bias)[None])
        to_palette = _array(last.weight), _array(last.bias[None])
        kind = self.network.learner.encoder.precisions, isinstance(decoder, FusingDecoder)
        return *kind, _mlp(decoder.per_cell), to_context, tuple(map(_block, decoder.blocks)), to_palette


class UnetRunner(Runner):
    """The compiled U-Net, for small maps. It gives what `Runner` gives, but for rounding."""

    def run_decoder(self, state: Parts, size: tuple[int, int], is_framed: bool = True) -> np.ndarray:
        local = np.ascontiguousarray(state.local.numpy())
        if local[..., 0].size > MOST_UNET_CELLS:
            return super().run_decoder(state, size, is_framed)
        chances = np.empty((len(local), len(self.network.palette), local.shape[1]), np.float32)
        for belief, drawn in zip(local, chances, strict=True):
            unet_form.draw(belief[None], drawn, size[0], *self._decoder)
        return chances

    @cached_property
    def _decoder(self) -> tuple[Any, ...]:
        decoder: Any = self.network.decoder
        first, first_bias = _conv(decoder.first)
        first = first.reshape(9, -1, 4, first.shape[1]).swapaxes(1, 2).reshape(first.shape)
        last = tuple(
            each.reshape(len(each), -1, 4).swapaxes(1, 2).reshape(each.shape).copy() for each in _conv(decoder.last)
        )
        resizing = (tuple(map(_conv, layers)) for layers in (decoder.shrink, decoder.grow))
        blocks = (tuple(map(_unet_block, layers)) for layers in (decoder.down, decoder.up))
        return (
            self.network.learner.encoder.precisions,
            _layer(decoder.per_cell),
            ((first, first_bias), last),
            *resizing,
            *blocks,
        )


def _unet_block(block: Any) -> tuple[Any, ...]:
    return (
        _conv(block.near),
        *(_array(each.weight.flatten(1).T) for each in (block.column, block.row)),
        _conv(block.out),
    )


def _block(block: Any) -> tuple[np.ndarray, ...]:
    usual = GAIN * block.usual.weight if block.usual else torch.zeros_like(block.whole.weight)
    lines = (_array(each.T) for each in (block.column.weight, block.row.weight, block.whole.weight, usual))
    return *_conv(block.near), *lines, *_layer(block.out)


def _conv(conv: Any) -> Layer:
    """As a layer over a neighbourhood's numbers [x, y, channels]."""
    return _array(conv.weight.permute(2, 3, 1, 0).flatten(0, 2)), _array(conv.bias[None])


def _shares(items: int) -> list[slice]:
    return [slice(start, start + SHARE) for start in range(0, items, SHARE)]


def _array(weights: Tensor) -> np.ndarray:
    return weights.detach().numpy().copy(order="C")


def _layer(linear: Any, by_row: Tensor | float = 0.0) -> Layer:
    return _array(linear.weight.T), _array(linear.bias[None] + by_row)


def _hidden(linear: Any, norm: Any, by_row: Tensor | float = 0.0) -> Hidden:
    return *_layer(linear, by_row), _array(norm.weight), _array(norm.bias)


def _mlp(module: Any) -> Mlp:
    is_line = isinstance(module, LineMlp)
    first, norm, _, last = module.layers if is_line else module
    return _hidden(first, norm, module.position if is_line else 0.0), _layer(last)
