"""The `mlp` form's encoder and decoder."""

import numpy as np

from envmap.grid.model.decoders import GAIN, Census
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
    log_add_exp,
    mlp,
    silu,
    softmax,
    summarise,
    summarise_cells,
    to_evidence,
)
from envmap.grid.world.cells import AGENT
from envmap.grid.world.jit import vectorised

SEEN_GAIN = F(Census.SEEN_GAIN)
FEWEST = F(Census.FEWEST)


@vectorised
def read_cells(values: Array, patches: Array, cell_layer: Layer, first: Layer, last: Layer) -> Array:
    """`CellStem` over `CellLayers`: [cells of the window, numbers] -> [cells of the window, outputs]."""
    features = linear(values.astype(F), cell_layer[0], cell_layer[1])
    for place in range(len(features)):
        if patches[place] == AGENT:
            for n in range(features.shape[1]):
                features[place, n] = 0
    hidden = linear(features, first[0], first[1])
    silu(hidden)
    return linear(hidden, last[0], last[1])


@vectorised
def advance(
    local: Array,
    global_: Array,
    table: Array,
    rows: Array,
    covered: Array,
    poses: Array,
    width: int,
    gaussian: bool,
    by_place: Array,
    by_sight: Array,
    first: Hidden,
    second: Hidden,
    last: Layer,
) -> None:
    """`PlacedEncoder` and `PoolingLearner.update`, in place. `table[rows[item, place]]` is `CellStem`'s output."""
    cells, outputs, features = by_place.shape
    canvas = np.zeros((len(poses), len(first[0])), F)
    for item in range(len(poses)):
        x, y, direction = poses[item]
        raw = np.zeros((covered.shape[1], outputs), F)
        for place, cell in enumerate(covered[item]):
            if cell < cells:
                row = rows[item, place]
                for n in range(outputs):
                    total = table[row, n] + by_sight[direction, place, n]
                    for k in range(features):
                        total += by_place[cell, n, k] * table[row, outputs + k]
                    raw[place, n] = total
                for k in range(features):
                    canvas[item, cell * features + k] = table[row, outputs + k]
        for one_hot in (x, width + y, width + cells // width + direction):
            canvas[item, cells * features + one_hot] = 1
        add_evidence(local[item], covered[item], raw, gaussian)
    global_ += to_evidence(mlp(hidden_layer(canvas, first), (second, last)), GLOBAL_BOUND, gaussian)


@vectorised
def _read_lines(per_cell: Array, slot: Array, palette: int, layers: Mlp) -> Array:
    """A reading `LineMlp`. `per_cell[slot[item, line, n], palette:]` are the features of that line's nth cell."""
    items, lines, length = slot.shape
    features = per_cell[:, palette:]
    inputs = np.zeros((items, lines, 3, length, features.shape[1]), F)  # the line before, the line, and the line after
    for item in range(items):
        for line in range(lines):
            for n in range(length):
                cell_slot = slot[item, line, n]
                for k in range(features.shape[1]):
                    inputs[item, line, 1, n, k] = features[cell_slot, k]
    by_line = inputs.reshape(items, lines, 3, -1)
    for item in range(items):
        for line in range(1, lines):
            for n in range(by_line.shape[3]):
                by_line[item, line, 0, n] = by_line[item, line - 1, 1, n]
            for n in range(by_line.shape[3]):
                by_line[item, line - 1, 2, n] = by_line[item, line, 1, n]
    return mlp(inputs.reshape(items * lines, -1), layers).reshape(items, lines, -1)


@vectorised
def _context(columns: Array, rows: Array, global_: Array, gaussian: bool, layer: Layer) -> Array:
    """[items, n], from the mean of each side's lines and the global part."""
    items, _, features = columns.shape
    told = np.zeros((items, len(layer[0])), F)
    for item in range(items):
        for side, read in enumerate((columns[item], rows[item])):
            for line in range(len(read)):
                for n in range(features):
                    told[item, side * features + n] += read[line, n] / F(len(read))
        summarise(global_[item], told[item, 2 * features :], gaussian)
    return linear(told, layer[0], layer[1])


@vectorised
def _write_lines(read: Array, context: Array, layers: Mlp) -> Array:
    """A writing `LineMlp`: [items, lines, n] -> [items, lines, length * features]."""
    items, lines, features = read.shape
    inputs = np.empty((items, lines, features + context.shape[1]), F)
    for item in range(items):
        for line in range(lines):
            for n in range(inputs.shape[2]):
                inputs[item, line, n] = read[item, line, n] if n < features else context[item, n - features]
    return mlp(inputs.reshape(items * lines, -1), layers).reshape(items, lines, -1)


@vectorised
def _guess(columns: Array, rows: Array, to_palette: Array, usual_map: Array, logits: Array) -> None:
    """Into `logits` [palette, cells]: what one map's columns and rows say of each cell, were it unseen."""
    palette, features = to_palette.shape
    width, height = len(columns), len(rows)
    either = np.empty(width * height, F)
    of_row = np.empty(width * height, F)
    for kind in range(palette):
        for cell in range(len(either)):
            logits[kind, cell] = F(GAIN) * usual_map[kind, cell]
    for k in range(features):
        for x in range(width):
            for y in range(height):
                either[x * height + y] = columns[x, y * features + k]
                of_row[x * height + y] = rows[y, x * features + k]
        for cell in range(len(either)):
            either[cell] = log_add_exp(either[cell], of_row[cell])
        for kind in range(palette):
            for cell in range(len(either)):
                logits[kind, cell] += to_palette[kind, k] * either[cell]


@vectorised
def _count(logits: Array, chances: Array, slot: Array, census: Array) -> None:
    """`Census`, in place."""
    for kind in range(len(logits)):
        seen = guessed = F(0)
        for cell in range(len(slot)):
            seen += chances[kind, cell] if slot[cell] else F(0)
            guessed += F(0) if slot[cell] else chances[kind, cell]
        shift = census[0, kind] * SEEN_GAIN * min(seen, F(1)) + census[1, kind] * np.log(guessed + FEWEST)
        for cell in range(len(slot)):
            logits[kind, cell] += F(0) if slot[cell] else shift + census[2, kind]


@vectorised
def draw(
    local: Array,
    global_: Array,
    chances: Array,
    gaussian: bool,
    mlps: tuple[Mlp, Mlp, Mlp, Mlp, Mlp],
    to_context: Layer,
    to_palette: Array,
    usual_map: Array,
    census: Array,
) -> None:
    """`LineDecoder`'s probabilities, into `chances` [items, palette, cells].

    `mlps` are its `per_cell`, its two readers and its two writers.
    """
    per_cell_mlp, column_reader, row_reader, column_writer, row_writer = mlps
    items, palette, cells = chances.shape
    summary, slot = summarise_cells(local, gaussian)
    per_cell = mlp(summary, per_cell_mlp)
    by_column = slot.reshape(items, len(column_reader[0][1]), -1)
    columns = _read_lines(per_cell, by_column, palette, column_reader)
    rows = _read_lines(per_cell, by_column.transpose(0, 2, 1), palette, row_reader)
    context = _context(columns, rows, global_, gaussian, to_context)
    columns = _write_lines(columns, context, column_writer)
    rows = _write_lines(rows, context, row_writer)

    logits = np.empty((palette, cells), F)
    for item in range(items):
        _guess(columns[item], rows[item], to_palette, usual_map, logits)
        for cell in range(cells):
            for kind in range(palette if slot[item, cell] else 0):
                logits[kind, cell] = F(GAIN) * per_cell[slot[item, cell], kind]
        softmax(logits, chances[item])
        if census.size:
            _count(logits, chances[item], slot[item], census)
            softmax(logits, chances[item])
