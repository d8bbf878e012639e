"""What both forms are made of."""

import numpy as np

from envmap.core.encoders import LOG_PRECISION_BOUND, PlacedEncoder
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
NORM_EPSILON = F(1e-5)
ROOT_OF_A_HALF = F(0.5**0.5).view(np.int32)  # as bits


@vectorised
def exp(x: F) -> F:
    """To 2e-7 of itself, as 2^n times a polynomial. A loop over libm's would take one number at a time."""
    power = min(max(x, F(-80)), F(80)) * F(1.442695041)
    whole = np.floor(power + F(0.5))
    r = (power - whole) * F(0.6931471806)
    series = F(1) + r * (F(1) + r * (F(1 / 2) + r * (F(1 / 6) + r * (F(1 / 24) + r * (F(1 / 120) + r * F(1 / 720))))))
    return series * np.int32((np.int32(whole) + 127) << 23).view(np.float32)


@vectorised
def log(x: F) -> F:
    """To 2e-7, of a positive number: its exponent, and the series of log(m) = 2 artanh((m - 1) / (m + 1))."""
    bits = F(x).view(np.int32)
    whole = np.int32(bits - ROOT_OF_A_HALF) >> 23
    mantissa = np.int32(bits - (whole << 23)).view(np.float32)
    z = (mantissa - F(1)) / (mantissa + F(1))
    s = z * z
    return F(np.int32(whole)) * F(0.6931471806) + F(2) * z * (F(1) + s * (F(1 / 3) + s * (F(1 / 5) + s * F(1 / 7))))


@vectorised
def log_add_exp(a: F, b: F) -> F:
    """To 1e-7, by the series of log(1 + t) = 2 artanh(t / (2 + t))."""
    t = exp(-abs(a - b))
    z = t / (F(2) + t)
    s = z * z
    series = F(1) + s * (F(1 / 3) + s * (F(1 / 5) + s * (F(1 / 7) + s * (F(1 / 9) + s * F(1 / 11)))))
    return max(a, b) + F(2) * z * series


@vectorised
def silu(values: Array) -> None:
    flat = values.ravel()
    for n in range(len(flat)):
        flat[n] /= F(1) + exp(-flat[n])


@vectorised
def linear(rows: Array, weights: Array, bias: Array) -> Array:
    out = np.dot(rows, weights)
    repeats = out.reshape(-1, bias.size)
    flat = bias.ravel()
    for row in range(len(repeats)):
        for n in range(len(flat)):
            repeats[row, n] += flat[n]
    return out


@vectorised
def hidden_layer(rows: Array, layer: Hidden) -> Array:
    """One hidden layer of `mlp`."""
    weights, bias, scale, shift = layer
    out = linear(rows, weights, bias)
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
    silu(out)
    return out


@vectorised
def mlp(rows: Array, layers: Mlp) -> Array:
    """A hidden layer and an output layer, as `mlp` has them."""
    first, last = layers
    return linear(hidden_layer(rows, first), last[0], last[1])


@vectorised
def softmax(logits: Array, chances: Array) -> None:
    """Over the first axis of [palette, cells]. `chances` may be some columns of a wider array."""
    palette, cells = logits.shape
    top = logits[0].copy()
    total = np.zeros(cells, F)
    weights = np.empty_like(logits)
    for kind in range(1, palette):
        for cell in range(cells):
            top[cell] = max(top[cell], logits[kind, cell])
    for kind in range(palette):
        for cell in range(cells):
            weights[kind, cell] = exp(logits[kind, cell] - top[cell])
            total[cell] += weights[kind, cell]
    scale = F(1) / total
    for kind in range(palette):
        for cell in range(cells):
            chances[kind, cell] = weights[kind, cell] * scale[cell]


@vectorised
def to_evidence(outputs: Array, bound: F, gaussian: bool) -> Array:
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
        precisions[n] = exp(bound - F(2) * bound / (exp(F(2) * raw[n] / bound) + F(1)))
    half = width // 2
    for row in range(rows):
        for n in range(half):
            evidence[row, n] = evidence[row, half + n]
            evidence[row, half + n] *= outputs[row, n]
    return evidence


@vectorised
def add_evidence(local: Array, covered: Array, outputs: Array, gaussian: bool) -> None:
    """To one belief's `local` [cells, channels], from the stem's `outputs` for the cells `covered` by a view."""
    evidence = to_evidence(outputs, LOCAL_BOUND, gaussian)
    for place, cell in enumerate(covered):
        if cell < len(local):
            for n in range(evidence.shape[1]):
                local[cell, n] += evidence[place, n]


@vectorised
def summarise(total: Array, summary: Array, gaussian: bool) -> None:
    """`Poem.summary`, or else `PoolingLearner.summary`, of one cell or of the global part."""
    half = len(total) // 2
    if gaussian:
        for n in range(half):
            summary[n] = total[half + n] / (total[n] + F(1))
            summary[half + n] = log(total[n] + F(1))
    else:
        for n in range(len(total)):
            summary[n] = total[n] / max(total[-1], F(1))


@vectorised
def summarise_cells(local: Array, gaussian: bool) -> tuple[Array, Array]:
    """The summaries [rows, channels], and each cell's row [items, cells]. Cells never covered share row 0."""
    items, cells, channels = local.shape
    summary = np.empty((items * cells + 1, channels), F)
    summary[0] = 0
    slot = np.zeros((items, cells), np.int64)
    used = 1
    for item in range(items):
        for cell in range(cells):
            if local[item, cell, 0 if gaussian else channels - 1]:
                summarise(local[item, cell], summary[used], gaussian)
                slot[item, cell] = used
                used += 1
    return summary[:used], slot
