"""The `conv` form's encoder and decoder. A canvas is [cells, channels], column after column."""

import numpy as np

from envmap.grid.model.conv_decoder import DILATIONS, UNSEEN_IN_A_MEAN
from envmap.grid.model.decoders import GAIN
from envmap.grid.model.kernels.layers import (
    GLOBAL_BOUND,
    Array,
    F,
    Hidden,
    Layer,
    Mlp,
    add_evidence,
    hidden_layer,
    linear,
    mlp,
    silu,
    softmax,
    summarise,
    summarise_cells,
    to_evidence,
)
from envmap.grid.world.jit import vectorised

Block = tuple[Array, Array, Array, Array, Array, Array, Array, Array]
"""`conv_decoder.Block`'s `near` as a `Layer`, its `column`, `row`, `whole` and `usual`, and its `out` as a `Layer`."""

CELLS_AT_ONCE = 256  # their neighbourhoods stay in the CPU's cache


@vectorised
def _shift_precisions(outputs: Array, covered: Array, xs: Array, ys: Array, by_place: Mlp, features: int) -> None:
    """`EdgeCellStem`, in place. `outputs` [window, n] end in the `features`."""
    places = np.flatnonzero(covered < len(xs) * len(ys))
    weights = mlp(xs[covered[places] // len(ys)] + ys[covered[places] % len(ys)], by_place)
    shifts = weights.shape[1] // (features + 1)
    with_bias = np.ones(features + 1, F)
    for row, place in enumerate(places):
        for k in range(features):
            with_bias[k] = np.tanh(outputs[place, 2 * shifts + k])
        for n in range(shifts):
            for k in range(features + 1):
                outputs[place, shifts + n] += weights[row, n * (features + 1) + k] * with_bias[k]


@vectorised
def _convolve_patch(patch: Array, conv: Layer) -> Array:
    """`PatchConv`'s pooled features, from a `patch` [x, y, features]."""
    across, along = (len(patch) - 1) // 2, (patch.shape[1] - 1) // 2
    squares = np.empty((across * along, 3, 3, patch.shape[2]), F)
    for n in range(len(squares)):
        x, y = 2 * (n // along), 2 * (n % along)
        squares[n] = patch[x : x + 3, y : y + 3]
    hidden = linear(squares.reshape(len(squares), -1), conv[0], conv[1])
    silu(hidden)
    return hidden.sum(axis=0) / F(len(hidden))


@vectorised
def advance(
    local: Array,
    global_: Array,
    patches: Array,
    covered: Array,
    poses: Array,
    xs: Array,
    ys: Array,
    gaussian: bool,
    table: Array,
    features: int,
    by_place: Mlp,
    conv: Layer,
    first: Hidden,
    rest: Mlp,
) -> None:
    """`PlacedEncoder` and `PoolingLearner.update`, in place. `table[kind]` is `CellStem`'s output.

    `xs` and `ys` are `EdgeCellStem`'s terms for each line. If they have no channels, or `conv` has none, the encoder
    lacks that part.
    """
    told = np.zeros((len(poses), len(first[0])), F)
    for item in range(len(poses)):
        outputs = table[patches[item].ravel()]
        is_placed = covered[item] < local.shape[1]
        patch = outputs[:, -features:] * is_placed.astype(F).reshape(-1, 1)
        if xs.shape[1]:
            _shift_precisions(outputs, covered[item], xs, ys, by_place, features)
        add_evidence(local[item], covered[item], outputs[:, :-features].copy(), gaussian)
        if conv[0].size:
            told[item, :-6] = _convolve_patch(patch.reshape(patches.shape[1], patches.shape[2], features), conv)
            told[item, -6] = poses[item, 0] / len(xs)
            told[item, -5] = poses[item, 1] / len(ys)
            told[item, poses[item, 2] - 4] = 1
        else:
            told[item] = patch.sum(axis=0) / F(max(is_placed.sum(), 1))
    global_ += to_evidence(mlp(hidden_layer(told, first), rest), GLOBAL_BOUND, gaussian)


@vectorised
def _hear_lines(canvas: Array, slot: Array, width: int, block: Block) -> tuple[Array, Array]:
    """What a `Block` adds to each column [x, channels] and to each row [y, channels]."""
    _, bias, of_column, of_row, of_whole, of_usual, _, _ = block
    height = len(canvas) // width
    channels = canvas.shape[1]
    columns = np.full((width, channels), -1e30, F)
    rows = np.full((height, channels), -1e30, F)
    whole = np.full((1, channels), -1e30, F)
    usual = np.zeros((1, channels), F)
    for x in range(width):
        for y in range(height):
            cell = x * height + y
            weight = F(slot[cell] > 0)
            for n in range(channels):
                columns[x, n] = max(columns[x, n], canvas[cell, n])
            for n in range(channels):
                rows[y, n] = max(rows[y, n], canvas[cell, n])
            for n in range(channels):
                usual[0, n] += weight * canvas[cell, n]
        for n in range(channels):
            whole[0, n] = max(whole[0, n], columns[x, n])
    usual /= F(np.count_nonzero(slot) + UNSEEN_IN_A_MEAN)
    return linear(columns, of_column, linear(whole, of_whole, linear(usual, of_usual, bias))), np.dot(rows, of_row)


@vectorised
def gather(canvas: Array, cells: Array, width: int, dilation: int, around: Array) -> None:
    """Into `around` [len(cells), 9 * channels]: each cell's neighbourhood, with zeros beyond the grid."""
    height = len(canvas) // width
    channels = canvas.shape[1]
    for row, cell in enumerate(cells):
        x, y = divmod(cell, height)
        for tap in range(9):
            i = x + dilation * (tap // 3 - 1)
            j = y + dilation * (tap % 3 - 1)
            is_inside = 0 <= i < width and 0 <= j < height
            source = canvas[i * height + j if is_inside else 0]
            target = around[row, tap * channels : (tap + 1) * channels]
            for n in range(channels):
                target[n] = F(is_inside) * source[n]


@vectorised
def _run_block(canvas: Array, slot: Array, cells: Array, width: int, dilation: int, block: Block) -> Array:
    """`Block`'s outputs [len(cells), channels] at these cells."""
    height = len(canvas) // width
    columns, rows = _hear_lines(canvas, slot, width, block)
    result = np.empty((len(cells), canvas.shape[1]), F)
    around = np.empty((min(len(cells), CELLS_AT_ONCE), len(block[0])), F)
    for first in range(0, len(cells), CELLS_AT_ONCE):
        chunk = cells[first : first + CELLS_AT_ONCE]
        gather(canvas, chunk, width, dilation, around)
        heard = np.dot(around[: len(chunk)], block[0])
        for row, cell in enumerate(chunk):
            column, line = columns[cell // height], rows[cell % height]
            for n in range(heard.shape[1]):
                heard[row, n] += column[n] + line[n]
        silu(heard)
        change = np.dot(heard, block[6])
        for row, cell in enumerate(chunk):
            for n in range(heard.shape[1]):
                result[first + row, n] = canvas[cell, n] + change[row, n] + block[7][0, n]
    return result


@vectorised
def _classify(canvas: Array, to_palette: Layer, chances: Array) -> None:
    """Into `chances` [palette, cells]."""
    for first in range(0, len(canvas), CELLS_AT_ONCE):
        logits = np.dot(to_palette[0], canvas[first : first + CELLS_AT_ONCE].T)
        for kind in range(len(logits)):
            for cell in range(logits.shape[1]):
                logits[kind, cell] += to_palette[1][0, kind]
        softmax(logits, chances[:, first : first + CELLS_AT_ONCE])


@vectorised
def draw(
    local: Array,
    global_: Array,
    chances: Array,
    xs: Array,
    ys: Array,
    gaussian: bool,
    fuses: bool,
    per_cell_mlp: Mlp,
    to_context: Layer,
    blocks: tuple[Block, Block, Block],
    to_palette: Layer,
) -> None:
    """`ConvDecoder`'s probabilities, or if it `fuses` then `FusingDecoder`'s, into `chances` [items, palette, cells].

    `xs` and `ys` are its terms for each line. `to_palette`'s weights are [palette, channels].
    """
    width, channels = xs.shape
    every = np.arange(local.shape[1])
    told = np.empty((1, global_.shape[1]), F)
    for item in range(len(local)):
        summary, slots = summarise_cells(local[item : item + 1], gaussian)
        slot = slots[0]
        per_cell = mlp(summary, per_cell_mlp)
        per_cell[0] = 0
        summarise(global_[item], told[0], gaussian)
        columns = xs + linear(told, to_context[0], to_context[1])
        canvas = np.empty((len(every), channels), F)
        for cell in every:
            column, row, cell_terms = columns[cell // len(ys)], ys[cell % len(ys)], per_cell[slot[cell], channels:]
            for n in range(channels):
                canvas[cell, n] = cell_terms[n] + column[n] + row[n]
        for number in range(2):
            canvas = _run_block(canvas, slot, every, width, DILATIONS[number], blocks[number])
        guessed = every if fuses else np.flatnonzero(slot == 0)
        guesses = _run_block(canvas, slot, guessed, width, DILATIONS[2], blocks[2])
        for cell in every:
            for n in range(channels):
                canvas[cell, n] = F(1 if fuses else GAIN) * per_cell[slot[cell], n]
        for number, cell in enumerate(guessed):
            for n in range(channels):
                canvas[cell, n] += guesses[number, n]
        _classify(canvas, to_palette, chances[item])
