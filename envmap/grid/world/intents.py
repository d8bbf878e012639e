"""What an agent means to do, as it tells a picture."""

from typing import Any, NamedTuple

import numpy as np

NO_PLACES = np.zeros((0, 2))


class Intent(NamedTuple):
    """An agent that finds its own pose also gives that, and its own map. All three are then in a frame of its own."""

    route: np.ndarray  # the places [n, 2] on its way, where cell i spans i to i + 1
    pose: np.ndarray | None = None
    maps: Any = None  # `DecodedMaps` of one item


NO_INTENT = Intent(NO_PLACES)
