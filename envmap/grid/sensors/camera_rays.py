"""Ray casting: a first-person picture of the cells around an agent.

Rays start at the centre of its cell. A ray is given by its slope, the cells that it goes to the right for each cell
ahead. Walls are one cell high, and the eye is at half that height.
"""

from functools import cache

import numpy as np
from minigrid.core.constants import COLORS, IDX_TO_COLOR, OBJECT_TO_IDX

from envmap.grid.world.cells import CODES, COLOUR, EMPTY, IS_CUSTOM, IS_DOOR, IS_LAVA, OPAQUE
from envmap.grid.world.jit import compiled

SKY = np.array([0.05, 0.05, 0.08])
FLOOR = (0.16, 0.14, 0.12)
LAVA = (1.0, 0.5, 0.0)
BRIGHTEST = 0.85  # of any paint, so that noise on a near wall is not clipped
SIDE_SHADE = 0.7  # of a face that runs away from the camera
FADE = 0.12  # per cell of distance

_THING_HEIGHTS = {"key": 0.2, "ball": 0.35, "box": 0.5}
_CUSTOM_HEIGHT = 0.65
_DOOR_SHADES = np.array([0.5, 0.75, 0.45])  # by state; an open door lies on the floor

# By kind: its height, its colour, and the colour of the floor beneath it.
HEIGHT = np.select(
    [OPAQUE, IS_CUSTOM, *(CODES[:, 0] == OBJECT_TO_IDX[name] for name in _THING_HEIGHTS)],
    [1.0, _CUSTOM_HEIGHT, *_THING_HEIGHTS.values()],
)
_HUES = np.array([COLORS[IDX_TO_COLOR[colour]] for colour in COLOUR.tolist()], float)
PAINT = BRIGHTEST * _HUES / _HUES.max(axis=1, keepdims=True)
PAINT[IS_DOOR] *= _DOOR_SHADES[CODES[IS_DOOR, 2], None]
PAINT[IS_LAVA] = LAVA
PAINT[CODES[:, 0] == OBJECT_TO_IDX["floor"]] *= 0.3
GROUND = np.where(((HEIGHT == 0) & (np.arange(len(CODES)) != EMPTY))[:, None], PAINT, FLOOR)

# A cell on a ray: its place in the flattened window, how far ahead the ray enters and leaves it, and its face's shade.
STEP = np.dtype([("place", "i8"), ("near", "f8"), ("far", "f8"), ("shade", "f8")])


@cache
def paths(slopes: tuple[float, ...], side: int) -> np.ndarray:
    """[rays, steps] of `STEP`, the agent's own cell first. Places are -1 once a ray has left the window."""
    steps = np.zeros((len(slopes), side + 1), STEP)
    steps["place"] = -1
    for ray, slope in enumerate(slopes):
        right = ahead = 0
        near = 0.0
        shade = 1.0
        for step in range(side + 1):
            if max(right, ahead) > side // 2:
                break
            next_column = (right + 0.5) / abs(slope) if slope else np.inf
            far = min(next_column, ahead + 0.5)
            place = (side // 2 + int(np.sign(slope)) * right) * side + side - 1 - ahead
            steps[ray, step] = (place, near, far, shade / (1 + FADE * near))
            sideways = next_column < ahead + 0.5
            right += sideways
            ahead += not sideways
            near = far
            shade = SIDE_SHADE if sideways else 1.0
    return steps


def find_reached(windows: np.ndarray, rays: np.ndarray) -> np.ndarray:
    """bool, shaped as the kinds `windows` [n, side, side]: the cells that some ray passes or ends on."""
    places = rays["place"]
    blocks = OPAQUE[windows.reshape(len(windows), -1)[:, places]]
    view, ray, step = np.nonzero((blocks.cumsum(axis=2) == blocks) & (places >= 0))
    cells = np.zeros((len(windows), windows[0].size), bool)
    cells[view, places[ray, step]] = True
    return cells.reshape(windows.shape)


@compiled
def cast(windows: np.ndarray, rays: np.ndarray, rows: int, focal_length: float) -> np.ndarray:
    """float32 [n, rows, rays, RGB] from 0 to 1, of the flattened windows of kinds. `focal_length` is in pixels.

    Each column fills from the bottom up: nearer things stand lower, and hide whatever else would be there.
    """
    pictures = np.zeros((len(windows), rows, len(rays), 3), np.float32)
    horizon = rows / 2
    for n in range(len(windows)):
        for column in range(len(rays)):
            filled_to = float(rows)
            for step in rays[column]:
                if step.place < 0:
                    break
                kind = windows[n, step.place]
                if HEIGHT[kind] and step.near:
                    top = horizon + focal_length * (0.5 - HEIGHT[kind]) / step.near
                    filled_to = _fill(pictures, n, column, top, filled_to, PAINT[kind], step.shade)
                    if HEIGHT[kind] == 1:
                        break
                floor_top = horizon + focal_length * 0.5 / step.far
                filled_to = _fill(pictures, n, column, floor_top, filled_to, GROUND[kind], 1.0)
            _fill(pictures, n, column, 0.0, filled_to, SKY, 1.0)
    return pictures


@compiled
def _fill(
    pictures: np.ndarray, n: int, column: int, top: float, bottom: float, colour: np.ndarray, shade: float
) -> float:
    """Paint a column between two heights, each pixel by the share of it that they cover. Returns the new top."""
    top = min(max(top, 0.0), bottom)
    for row in range(int(top), int(np.ceil(bottom))):
        share = min(bottom, row + 1.0) - max(top, float(row))
        for channel in range(3):
            pictures[n, row, column, channel] += share * shade * colour[channel]
    return top
