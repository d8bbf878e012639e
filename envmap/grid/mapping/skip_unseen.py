"""Drawing a large, mostly unseen map as a small one.

Far from its edges and from every seen cell, the conv decoder's map repeats every two rows and every two columns. So
pairs of such lines are left out before it draws, and copied in afterwards. The result is the same.
"""

import numpy as np

from envmap.grid.mapping.knowledge import Knowledge
from envmap.grid.model.conv_decoder import DILATIONS, FARTHEST, ConvDecoder
from envmap.grid.model.network import MapNetwork
from envmap.grid.world.jit import compiled
from envmap.learners.base import LiveLearner

REACH = sum(DILATIONS)  # of the decoder's convolutions


def skip_unseen(network: MapNetwork, known: Knowledge) -> tuple[Knowledge, np.ndarray | None]:
    """The beliefs on a smaller grid, and each cell's stand-in [cells] on that. None if no line can be left out."""
    record = known.record
    is_large = max(record.size) >= 2 * (FARTHEST + REACH + 2)
    if not (is_large and isinstance(network.decoder, ConvDecoder) and isinstance(network.learner, LiveLearner)):
        return known, None
    seen = record.seen
    xs, x_of = _kept_lines(np.asarray(seen.any(axis=(0, 2))))
    ys, y_of = _kept_lines(np.asarray(seen.any(axis=(0, 1))))
    if (len(xs), len(ys)) == record.size:
        return known, None
    cells = network.inputs.tensor((xs[:, None] * record.size[1] + ys).ravel())
    state = known.state._replace(local=known.state.local.index_select(1, cells))
    small = type(record)(*(array.take(xs, axis=1).take(ys, axis=2) for array in vars(record).values()))
    return Knowledge(state, small, known.origin), (x_of[:, None] * len(ys) + y_of).ravel()


@compiled
def _kept_lines(seen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From bool [lines]: the lines to keep, and for every line the place among those of one that is drawn alike."""
    lines = len(seen)
    plain = np.zeros(lines + 1, np.bool_)
    for line in range(FARTHEST + REACH, lines - FARTHEST - REACH):
        plain[line] = not seen[line - REACH : line + REACH + 1].any()
    kept: list[int] = []
    place = np.empty(lines, np.int64)
    line = 0
    while line < lines:
        if line >= 2 and plain[line - 2 : line + 2].all():
            place[line : line + 2] = place[line - 2 : line]
            line += 2
        else:
            place[line] = len(kept)
            kept.append(line)
            line += 1
    return np.array(kept), place
