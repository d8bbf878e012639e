"""The `mlp` form's networks as numba kernels. They are so small that torch spends its time between operations.

Each function names the torch module that it equals. Weights are [inputs, outputs], and all numbers are float32.
"""

import numpy as np

from envmap.core.encoders import LOG_PRECISION_BOUND, PlacedEncoder
from envmap.grid.model.decoders import GAIN, Census
from envmap.grid.world.cells import AGENT
from envmap.grid.world.kernels import vectorised

F = np.float32
Array = np.ndarray
Layer = tuple[Array, Array]
"""`nn.Linear`'s weights, and its bias as [1, outputs] or, with a term for each row, [rows, outputs]."""
Hidden = tuple[Array, Array, Array, Array]
"""A `Layer`, then `nn.LayerNorm`'s scale and shift."""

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
def _silu(values: Array) -> None:
    flat = values.ravel()
    for n in range(len(flat)):
        flat[n] /= F(1) + _exp(-flat[n])


@vectorised
def _linear(rows: Array, weights: Array, bias: Array) -> Array:
    out = np.dot(rows, weights)
    for row in range(len(out)):
        own = bias[row if len(bias) > 1 else 0]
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
    for item in range(len(poses)):
        x, y, direction = poses[item]
        canvas = np.zeros((1, len(first[0])), F)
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
                    canvas[0, cell * features + k] = table[row, outputs + k]
        for one_hot in (x, width + y, width + cells // width + direction):
            canvas[0, cells * features + one_hot] = 1
        evidence = _evidence(raw, LOCAL_BOUND, gaussian)
        for place, cell in enumerate(covered[item]):
            if cell < cells:
                for n in range(evidence.shape[1]):
                    local[item, cell, n] += evidence[place, n]
        hidden = _hidden(_hidden(canvas, first), second)
        for n, value in enumerate(_evidence(_linear(hidden, last[0], last[1]), GLOBAL_BOUND, gaussian)[0]):
            global_[item, n] += value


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
def _read_lines(per_cell: Array, slot: Array, palette: int, first: Hidden, last: Layer) -> Array:
    """A reading `LineMlp`. `per_cell[slot[line, n], palette:]` are the features of that line's nth cell."""
    lines, length = slot.shape
    features = per_cell.shape[1] - palette
    span = length * features
    inputs = np.zeros((lines, 3 * span), F)
    for line in range(lines):
        for n in range(length):
            for k in range(features):
                inputs[line, span + n * features + k] = per_cell[slot[line, n], palette + k]
    for line in range(1, lines):
        for n in range(span):
            inputs[line, n] = inputs[line - 1, span + n]
            inputs[line - 1, 2 * span + n] = inputs[line, span + n]
    return _linear(_hidden(inputs, first), last[0], last[1])


@vectorised
def _write_lines(read: Array, context: Array, first: Hidden, last: Layer) -> Array:
    """A writing `LineMlp`."""
    inputs = np.empty((len(read), read.shape[1] + len(context)), F)
    for line in range(len(read)):
        for n in range(inputs.shape[1]):
            inputs[line, n] = read[line, n] if n < read.shape[1] else context[n - read.shape[1]]
    return _linear(_hidden(inputs, first), last[0], last[1])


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


Mlp = tuple[Hidden, Layer]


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
    items, cells, channels = local.shape
    palette, features = to_palette.shape
    width = len(mlps[1][0][1])
    height = cells // width
    slot = np.empty(cells, np.int64)  # each covered cell's row of `summary`. The others share row 0, the prior
    summary = np.zeros((cells + 1, channels), F)
    logits = np.empty((palette, cells), F)
    for item in range(items):
        used = 1
        for cell in range(cells):
            mass = local[item, cell, 0 if gaussian else channels - 1]
            slot[cell] = used if mass else 0
            if mass:
                _summarise(local[item, cell], summary[used], gaussian)
                used += 1
        per_cell = _linear(_hidden(summary[:used], mlps[0][0]), mlps[0][1][0], mlps[0][1][1])
        by_column = slot.reshape(width, height)
        columns = _read_lines(per_cell, by_column, palette, mlps[1][0], mlps[1][1])
        rows = _read_lines(per_cell, by_column.T.copy(), palette, mlps[2][0], mlps[2][1])

        told = np.zeros((1, len(to_context[0])), F)
        for side, read in enumerate((columns, rows)):
            for line in range(len(read)):
                for n in range(read.shape[1]):
                    told[0, side * read.shape[1] + n] += read[line, n] / F(len(read))
        _summarise(global_[item], told[0, 2 * columns.shape[1] :], gaussian)
        context = _linear(told, to_context[0], to_context[1])[0]
        columns = _write_lines(columns, context, mlps[3][0], mlps[3][1])
        rows = _write_lines(rows, context, mlps[4][0], mlps[4][1])

        for x in range(width):
            for y in range(height):
                cell = x * height + y
                for kind in range(palette):
                    logits[kind, cell] = F(GAIN) * (per_cell[slot[cell], kind] if slot[cell] else usual_map[kind, cell])
                for k in range(0 if slot[cell] else features):
                    a, b = columns[x, y * features + k], rows[y, x * features + k]
                    either = max(a, b) + np.log(F(1) + _exp(-abs(a - b)))
                    for kind in range(palette):
                        logits[kind, cell] += to_palette[kind, k] * either
        _softmax(logits, chances[item])
        if census.size:
            _count(logits, chances[item], slot, census)
            _softmax(logits, chances[item])
