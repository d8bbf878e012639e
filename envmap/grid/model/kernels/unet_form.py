"""The U-Net decoder, for small maps, on which torch spends more time between its layers than in them.

Planes are [x, y, channels].
"""

import numpy as np

from envmap.grid.model.decoders import GAIN
from envmap.grid.model.kernels.conv_form import CELLS_AT_ONCE, gather
from envmap.grid.model.kernels.layers import Array, F, Layer, exp, linear, silu, softmax, summarise_cells
from envmap.grid.model.unet_decoder import SEGMENT
from envmap.grid.world.jit import vectorised

Block = tuple[Layer, Array, Array, Layer]
"""`unet_decoder.Block`'s `near`, `column`, `row` and `out`."""


@vectorised
def _convolve(planes: Array, conv: Layer) -> Array:
    """A conv of 3x3 or of 1x1 pixels."""
    width, height, channels = planes.shape
    canvas = planes.reshape(-1, channels)
    if len(conv[0]) == channels:
        return linear(canvas, conv[0], conv[1]).reshape(width, height, -1)
    result = np.empty((len(canvas), conv[0].shape[1]), F)
    around = np.empty((min(len(canvas), CELLS_AT_ONCE), len(conv[0])), F)
    for first in range(0, len(canvas), CELLS_AT_ONCE):
        cells = np.arange(first, min(first + CELLS_AT_ONCE, len(canvas)))
        gather(canvas, cells, width, 1, around)
        np.dot(around[: len(cells)], conv[0], result[first : first + len(cells)])
    _add_enlarged(result.reshape(width, height, -1), conv[1].reshape(1, 1, -1))
    return result.reshape(width, height, -1)


@vectorised
def _add_enlarged(planes: Array, coarse: Array) -> None:
    """In place. Each pixel of `coarse` stands for a rectangle of them."""
    across, along = len(planes) // len(coarse), planes.shape[1] // coarse.shape[1]
    for x, y in np.ndindex(planes.shape[:2]):
        target, source = planes[x, y], coarse[x // across, y // along]
        for n in range(len(target)):
            target[n] += source[n]


@vectorised
def _strongest(planes: Array, across: int, along: int) -> Array:
    """The maxima over segments of so many pixels, and over the next segment on each side."""
    width, height, channels = planes.shape
    own = np.full((width // across, height // along, channels), -1e30, F)
    for x, y in np.ndindex(width, height):
        target, source = own[x // across, y // along], planes[x, y]
        for n in range(channels):
            target[n] = max(target[n], source[n])
    pooled = own.copy()
    for x, y in np.ndindex(own.shape[:2]):
        for side in (-1, 1):
            i, j = x + side * (across > 1), y + side * (along > 1)
            if 0 <= i < len(own) and 0 <= j < own.shape[1]:
                for n in range(channels):
                    pooled[x, y, n] = max(pooled[x, y, n], own[i, j, n])
    return pooled


@vectorised
def _run_block(planes: Array, block: Block, level: int) -> Array:
    near, of_column, of_row, out = block
    segment = SEGMENT >> (level + 1)
    heard = _convolve(planes, near)
    no_bias = np.zeros((1, planes.shape[2]), F)
    _add_enlarged(heard, _convolve(_strongest(planes, 1, segment), (of_column, no_bias)))
    _add_enlarged(heard, _convolve(_strongest(planes, segment, 1), (of_row, no_bias)))
    silu(heard.reshape(-1, heard.shape[2]))
    result = _convolve(heard, out)
    _add_enlarged(result, planes)
    return result


@vectorised
def _fold(planes: Array) -> Array:
    """[x, y, c] -> [x / 2, y / 2, 2 * 2 * c]."""
    width, height, channels = planes.shape
    folded = np.empty((width // 2, height // 2, 4 * channels), F)
    for x, y in np.ndindex(width, height):
        for n in range(channels):
            folded[x // 2, y // 2, (x % 2 * 2 + y % 2) * channels + n] = planes[x, y, n]
    return folded


@vectorised
def draw(
    local: Array,
    chances: Array,
    width: int,
    gaussian: bool,
    per_cell_layer: Layer,
    ends: tuple[Layer, Layer],
    shrink: tuple[Layer, ...],
    grow: tuple[Layer, ...],
    down: tuple[Block, ...],
    up: tuple[Block, ...],
) -> None:
    """`UnetDecoder`'s probabilities for one belief [1, cells, c], into `chances` [palette, cells].

    `ends` are its first and last layers, with their channels in the order of `_fold`.
    """
    palette, cells = chances.shape
    height = cells // width
    summary, slots = summarise_cells(local, gaussian)
    per_cell = linear(summary, per_cell_layer[0], per_cell_layer[1])
    features = per_cell.shape[1] - palette
    planes = np.zeros((width + -width % SEGMENT, height + -height % SEGMENT, features + 1), F)
    for cell in np.flatnonzero(slots[0]):
        pixel = planes[cell // height, cell % height]
        pixel[features] = 1
        for n in range(features):
            pixel[n] = F(GAIN) * (F(2) / (F(1) + exp(F(-2) * per_cell[slots[0, cell], palette + n])) - F(1))  # tanh

    levels = [_run_block(_convolve(_fold(planes), ends[0]), down[0], 0)]
    for level in range(len(shrink)):
        levels.append(_run_block(_convolve(_fold(levels[-1]), shrink[level]), down[level + 1], level + 1))
    planes = _run_block(levels[-1], up[-1], len(grow))
    for level in range(len(grow) - 1, -1, -1):
        _add_enlarged(levels[level], _convolve(planes, grow[level]))
        planes = _run_block(levels[level], up[level], level)

    guessed = _convolve(planes, ends[1])
    per_cell[0] = 0
    logits = np.empty((palette, cells), F)
    for x, y in np.ndindex(width, height):
        direct, guess = per_cell[slots[0, x * height + y]], guessed[x // 2, y // 2, (x % 2 * 2 + y % 2) * palette :]
        for kind in range(palette):
            logits[kind, x * height + y] = guess[kind] + F(GAIN) * direct[kind]
    softmax(logits, chances)
