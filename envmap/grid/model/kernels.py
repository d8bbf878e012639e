"""The `mlp` form's networks as numba kernels. They are so small that torch spends its time between operations.

Each function names the torch module that it equals. Weights are [inputs, outputs], and all numbers are float32.
"""

import numpy as np

from envmap.core.encoders import LOG_PRECISION_BOUND, PlacedEncoder
from envmap.grid.model.decoders import GAIN, Census
from envmap.grid.world.cells import AGENT
from envmap.grid.world.jit import vectorised

F = np.float32
Array = np.ndarray
Layer = tuple[Array, Array]
"""`nn.Linear`'s weights, and its bias as [1, outputs] or, with a term for each line of a map, [lines, outputs]."""
Hidden = tuple[Array, Array, Array, Array]
"""A `Layer`, then `nn.LayerNorm`'s scale and shift."""
Mlp = tuple[Hidden, Layer]

LOCAL_BOUND = F(LOG_PRECISION_BOUND)
GLOBAL_BOUND = F(PlacedEncoder.global_bound)
SEEN_GAIN = F(Census.SEEN_GAIN)
FEWEST = F(Census.FEWEST)
NORM_EPSILON = F(1e-5)


@vectorised
def _exp(x: F) -> F:
    """To 2e-7 of itself, as 2^n times a polynomial. A loop over libm's would take one number at a time."""
    power = min(max(x, F(-80)), F(80)) * F(1.442695041)
    whole = np.floor(power + F(0.5))
    r = (power - whole) * F(0.6931471806)
    series = F(1) + r * (F(1) + r * (F(1 / 2) + r * (F(1 / 6) + r * (F(1 / 24) + r * (F(1 / 120) + r * F(1 / 720))))))
    return series * np.int32((np.int32(whole) + 127) << 23).view(np.float32)


@vectorised
def _log_add_exp(a: F, b: F) -> F:
    """To 1e-7, by the series of log(1 + t) = 2 artanh(t / (2 + t))."""
    t = _exp(-abs(a - b))
    z = t / (F(2) + t)
    s = z * z
    series = F(1) + s * (F(1 / 3) + s * (F(1 / 5) + s * (F(1 / 7) + s * (F(1 / 9) + s * F(1 / 11)))))
    return max(a, b) + F(2) * z * series


@vectorised
def _silu(values: Array) -> None:
    flat = values.ravel()
    for n in range(len(flat)):
        flat[n] /= F(1) + _exp(-flat[n])


@vectorised
def _linear(rows: Array, weights: Array, bias: Array) -> Array:
    out = np.dot(rows, weights)
    for row in range(len(out)):
        own = bias[row % len(bias)]
        for n in range(out.shape[1]):
            out[row, n] += own[n]
    return out


@vectorised
def _hidden(rows: Array, layer: Hidden) -> Array:
    """One hidden layer of `mlp`."""
    weights, bias, scale, shift = layer
    out = _linear(rows, weights, bias)
    width = out.shape[1]
    for row in range(len(out)):
        mean = variance = F(0)
        for n in range(width):
            mean += out[row, n]
        mean /= F(width)
        for n in range(width):
            variance += (out[row, n] - mean) * (out[row, n] - mean)
        gain = F(1) / np.sqrt(variance / F(width) + NORM_EPSILON)
        for n in range(width):
            out[row, n] = (out[row, n] - mean) * gain * scale[n] + shift[n]
    _silu(out)
    return out


@vectorised
def _mlp(rows: Array, layers: Mlp) -> Array:
    """A hidden layer and an output layer, as `mlp` has them."""
    first, last = layers
    return _linear(_hidden(rows, first), last[0], last[1])


@vectorised
def _evidence(outputs: Array, bound: F, gaussian: bool) -> Array:
    """`Poem.evidence`, or else `PoolingLearner.evidence`, from an encoder's outputs [rows, n]."""
    rows, width = outputs.shape
    evidence = np.ones((rows, width + (not gaussian)), F)
    if not gaussian:
        for row in range(rows):
            for n in range(width):
                evidence[row, n] = outputs[row, n]
        return evidence
    precisions, raw = evidence.ravel(), outputs.ravel()
    for n in range(len(raw)):  # of the means too, since one unbroken loop is the faster
        precisions[n] = _exp(bound - F(2) * bound / (_exp(F(2) * raw[n] / bound) + F(1)))
    half = width // 2
    for row in range(rows):
        for n in range(half):
            evidence[row, n] = evidence[row, half + n]
            evidence[row, half + n] *= outputs[row, n]
    return evidence


@vectorised
def read_cells(values: Array, patches: Array, own: Layer, first: Layer, last: Layer) -> Array:
    """`CellStem` over `CellLayers`: [cells of the window, numbers] -> [cells of the window, outputs]."""
    features = _linear(values.astype(F), own[0], own[1])
    for place in range(len(features)):
        if patches[place] == AGENT:
            for n in range(features.shape[1]):
                features[place, n] = 0
    hidden = _linear(features, first[0], first[1])
    _silu(hidden)
    return _linear(hidden, last[0], last[1])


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
        evidence = _evidence(raw, LOCAL_BOUND, gaussian)
        for place, cell in enumerate(covered[item]):
            if cell < cells:
                for n in range(evidence.shape[1]):
                    local[item, cell, n] += evidence[place, n]
    global_ += _evidence(_mlp(_hidden(canvas, first), (second, last)), GLOBAL_BOUND, gaussian)


@vectorised
def _summarise(total: Array, summary: Array, gaussian: bool) -> None:
    """`Poem.summary`, or else `PoolingLearner.summary`, of one cell or of the global part."""
    half = len(total) // 2
    if gaussian:
        for n in range(half):
            summary[n] = total[half + n] / (total[n] + F(1))
            summary[half + n] = np.log(total[n] + F(1))
    else:
        for n in range(len(total)):
            summary[n] = total[n] / max(total[-1], F(1))


@vectorised
def _covered_cells(local: Array, gaussian: bool) -> tuple[Array, Array]:
    """The summaries [rows, channels], and each cell's row [items, cells]. Cells never covered share row 0."""
    items, cells, channels = local.shape
    summary = np.empty((items * cells + 1, channels), F)
    summary[0] = 0
    slot = np.zeros((items, cells), np.int64)
    used = 1
    for item in range(items):
        for cell in range(cells):
            if local[item, cell, 0 if gaussian else channels - 1]:
                _summarise(local[item, cell], summary[used], gaussian)
                slot[item, cell] = used
                used += 1
    return summary[:used], slot


@vectorised
def _read_lines(per_cell: Array, slot: Array, palette: int, layers: Mlp) -> Array:
    """A reading `LineMlp`. `per_cell[slot[item, line, n], palette:]` are the features of that line's nth cell."""
    items, lines, length = slot.shape
    features = per_cell.shape[1] - palette
    inputs = np.zeros((items, lines, 3, length * features), F)  # the line before, the line, and the line after
    for item in range(items):
        for line in range(lines):
            own = inputs[item, line, 1]
            for n in range(length):
                for k in range(features):
                    own[n * features + k] = per_cell[slot[item, line, n], palette + k]
        for line in range(1, lines):
            for n in range(length * features):
                inputs[item, line, 0, n] = inputs[item, line - 1, 1, n]
                inputs[item, line - 1, 2, n] = inputs[item, line, 1, n]
    return _mlp(inputs.reshape(items * lines, -1), layers).reshape(items, lines, -1)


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
        _summarise(global_[item], told[item, 2 * features :], gaussian)
    return _linear(told, layer[0], layer[1])


@vectorised
def _write_lines(read: Array, context: Array, layers: Mlp) -> Array:
    """A writing `LineMlp`: [items, lines, n] -> [items, lines, length * features]."""
    items, lines, features = read.shape
    inputs = np.empty((items, lines, features + context.shape[1]), F)
    for item in range(items):
        for line in range(lines):
            for n in range(inputs.shape[2]):
                inputs[item, line, n] = read[item, line, n] if n < features else context[item, n - features]
    return _mlp(inputs.reshape(items * lines, -1), layers).reshape(items, lines, -1)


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
            either[cell] = _log_add_exp(either[cell], of_row[cell])
        for kind in range(palette):
            for cell in range(len(either)):
                logits[kind, cell] += to_palette[kind, k] * either[cell]


@vectorised
def _softmax(logits: Array, chances: Array) -> None:
    """Over the first axis of [palette, cells]."""
    palette, cells = logits.shape
    top = logits[0].copy()
    total = np.zeros(cells, F)
    for kind in range(1, palette):
        for cell in range(cells):
            top[cell] = max(top[cell], logits[kind, cell])
    for kind in range(palette):
        for cell in range(cells):
            chances[kind, cell] = _exp(logits[kind, cell] - top[cell])
            total[cell] += chances[kind, cell]
    for kind in range(palette):
        for cell in range(cells):
            chances[kind, cell] /= total[cell]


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
    summary, slot = _covered_cells(local, gaussian)
    per_cell = _mlp(summary, per_cell_mlp)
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
        _softmax(logits, chances[item])
        if census.size:
            _count(logits, chances[item], slot[item], census)
            _softmax(logits, chances[item])
