"""Every cell that MiniGrid can show, numbered.

MiniGrid writes a cell as a *code*: (type, colour, state). Inside envmap a cell is one byte, its *kind*:
its row in `CODES`. Files hold codes, never kinds, but networks index their weights by kind.
"""

from itertools import product

import numpy as np
from minigrid.core.constants import COLOR_TO_IDX, OBJECT_TO_IDX, STATE_TO_IDX

from envmap.errors import EnvmapError
from envmap.grid.world.jit import compiled

FIELD_SIZES = (11, 6, 3)  # types, colours and states of stock MiniGrid
CUSTOM_TYPES = range(11, 19)  # left for the user's own objects
_COLOURS = range(FIELD_SIZES[1])
_STATES = range(FIELD_SIZES[2])

UNSEEN = 0
EMPTY = 1
AGENT = 2
# Two more meanings share those numbers, which stored weights and beliefs fix. Each has arrays of its own.
OUTSIDE = UNSEEN  # in a true grid or a predicted map: beyond a building's walls
READ = EMPTY  # in a footprint: a sensor has read the cell, but does not say what is there
CODES = np.array(
    [(OBJECT_TO_IDX[name], 0, 0) for name in ("unseen", "empty", "agent", "lava")]
    + [(OBJECT_TO_IDX[name], c, 0) for name in ("wall", "floor", "key", "ball", "box", "goal") for c in _COLOURS]
    + [(OBJECT_TO_IDX["door"], colour, state) for colour in _COLOURS for state in _STATES]
    + list(product(CUSTOM_TYPES, _COLOURS, _STATES)),
    dtype=np.uint8,
)

_UNKNOWN = 255
_KIND_OF_CODE = np.full((CUSTOM_TYPES.stop, *FIELD_SIZES[1:]), _UNKNOWN, dtype=np.uint8)
_KIND_OF_CODE[tuple(CODES.T)] = np.arange(len(CODES))
_KIND_OF_CODE[tuple(CODES[AGENT])] = _UNKNOWN  # our own marker: no view or grid holds it


def _of_type(*names: str) -> np.ndarray:
    return np.isin(CODES[:, 0], [OBJECT_TO_IDX[name] for name in names])


# Properties, indexed by kind.
COLOUR = CODES[:, 1]
IS_CUSTOM = np.isin(CODES[:, 0], CUSTOM_TYPES)  # to envmap's agents an obstacle that hides nothing
FIRST_CLASS = int(IS_CUSTOM.argmax())  # outside MiniGrid, those kinds stand for the classes of a `Legend`
IS_WALL = _of_type("wall")
IS_GOAL = _of_type("goal")
IS_LAVA = _of_type("lava")
IS_DOOR = _of_type("door")
IS_KEY = _of_type("key")
IS_BOX = _of_type("box")
PORTABLE = _of_type("key", "ball", "box")
IS_LOCKED = IS_DOOR & (CODES[:, 2] == STATE_TO_IDX["locked"])
_IS_OPEN_DOOR = IS_DOOR & (CODES[:, 2] == STATE_TO_IDX["open"])
ENDS_WALK = IS_GOAL | IS_LAVA
WALKABLE = _of_type("empty", "floor") | ENDS_WALK | _IS_OPEN_DOOR
SAFE = WALKABLE & ~ENDS_WALK
SHUT_DOOR = IS_DOOR & ~_IS_OPEN_DOOR & ~IS_LOCKED
OPAQUE = _of_type("wall", "unseen") | (IS_DOOR & ~_IS_OPEN_DOOR)

WALL = int(_KIND_OF_CODE[OBJECT_TO_IDX["wall"], COLOR_TO_IDX["grey"], 0])
GOAL = int(_KIND_OF_CODE[OBJECT_TO_IDX["goal"], COLOR_TO_IDX["green"], 0])
LAVA = int(_KIND_OF_CODE[OBJECT_TO_IDX["lava"], 0, 0])

# What a cell must be now, given its last-seen kind, if the agent stands on it: doors are open, and where
# nothing walkable was seen only the marker is known.
STOOD_ON = np.where(WALKABLE | IS_CUSTOM, np.arange(len(CODES)), AGENT).astype(np.uint8)
STOOD_ON[IS_DOOR] = _KIND_OF_CODE[CODES[IS_DOOR, 0], CODES[IS_DOOR, 1], STATE_TO_IDX["open"]]
# What toggling makes of a cell, given the key to any lock and nothing in any box.
TOGGLED = np.select([IS_BOX, IS_DOOR], [EMPTY, STOOD_ON], np.arange(len(CODES))).astype(np.uint8)
TOGGLED[_IS_OPEN_DOOR] = _KIND_OF_CODE[OBJECT_TO_IDX["door"], COLOUR[_IS_OPEN_DOOR], STATE_TO_IDX["closed"]]
# What stands in for a kind where its own is not known: for an object of the user's, a ball of its colour.
STAND_IN = np.where(IS_CUSTOM, _KIND_OF_CODE[OBJECT_TO_IDX["ball"], COLOUR, 0], np.arange(len(CODES))).astype(np.uint8)


def unlocks(held: np.ndarray, doors: np.ndarray) -> np.ndarray:
    """Whether the kinds `held` are keys of the colours of `doors`."""
    return IS_KEY[held] & (COLOUR[held] == COLOUR[doors])


def to_kinds(codes: np.ndarray) -> np.ndarray:
    """Integer codes [..., 3] as kinds [...]."""
    rows = codes.reshape(-1, 3) if codes.dtype == np.uint8 else codes.reshape(-1, 3).astype(np.int64)
    kinds, unknown = _look_up(rows)
    if unknown < 0:
        return kinds.reshape(codes.shape[:-1])
    raise EnvmapError(
        f"Unknown cell code {tuple(rows[unknown].tolist())}. Pass the symbolic obs['image'], not pixels, "
        f"and give an object of your own a type from {CUSTOM_TYPES[0]} to {CUSTOM_TYPES[-1]}, a stock colour "
        "and a state below 3."
    )


@compiled
def _look_up(codes: np.ndarray) -> tuple[np.ndarray, int]:
    """The kinds, and the row of the first unknown code or -1."""
    kinds = np.empty(len(codes), np.uint8)
    types, colours, states = _KIND_OF_CODE.shape
    for n in range(len(codes)):
        type_ = codes[n, 0]
        colour = codes[n, 1]
        state = codes[n, 2]
        inside = 0 <= type_ < types and 0 <= colour < colours and 0 <= state < states
        kinds[n] = _KIND_OF_CODE[type_, colour, state] if inside else _UNKNOWN
        if kinds[n] == _UNKNOWN:
            return kinds, n
    return kinds, -1
