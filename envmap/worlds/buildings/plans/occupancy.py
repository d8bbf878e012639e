"""ROS's `nav_msgs/OccupancyGrid`, as a message of any library or as an array."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from envmap.config import MOST_PLAN_PIXELS
from envmap.errors import EnvmapError, require
from envmap.grid.world.cells import EMPTY, UNSEEN, WALL
from envmap.worlds.buildings.plans.ros import OCCUPIED, Origin


def unpack_message(message: Any) -> tuple[np.ndarray, float, Origin]:
    """The message's array [row, column], its resolution and its origin."""
    width, height, resolution = (_field(message, f"info.{name}") for name in ("width", "height", "resolution"))
    place_x, place_y = (_field(message, f"info.origin.position.{name}") for name in "xy")
    x, y, z, w = (_field(message, f"info.origin.orientation.{name}") for name in "xyzw")
    data = _field(message, "data")
    cells = np.frombuffer(data, np.int8) if isinstance(data, bytes) else np.asarray(data)
    require(cells.size == width * height, f"This message is {width}x{height}, but has {cells.size} cells. Check it.")
    yaw = math.atan2(2 * (w * z + x * y), w * w + x * x - y * y - z * z)  # 0 for the quaternion that nobody has set
    return cells.reshape(height, width), float(f"{resolution:.7g}"), (place_x, place_y, yaw)  # it was a float32


def _field(message: Any, path: str) -> Any:
    try:
        for name in path.split("."):
            message = message[name] if isinstance(message, Mapping) else getattr(message, name)
    except (KeyError, AttributeError) as error:
        raise EnvmapError(
            f"This is no nav_msgs/OccupancyGrid, since it has no {path}. Pass the whole message."
        ) from error
    return message


def parse_occupancy(given: Any) -> np.ndarray:
    """[row, column] -> kinds [x, y]."""
    advice = "Give an array [row, column] of -1 for unknown, and 0 to 100."
    try:
        cells = np.asarray(given)
    except ValueError as error:
        raise EnvmapError(f"This map is ragged. {advice}") from error
    require(cells.ndim == 2 and cells.size, f"This map has the shape {cells.shape}. {advice}")
    require(cells.dtype.kind in "biuf", f"This map holds no numbers. {advice}")
    require(cells.size <= MOST_PLAN_PIXELS, f"A map has up to {MOST_PLAN_PIXELS:,} cells. Crop it.")
    is_unknown = np.ma.getmask(given) | (cells == (255 if cells.dtype == np.uint8 else -1))
    strangers = cells[~is_unknown & ~((cells >= 0) & (cells <= 100) & (cells % 1 == 0))]
    if len(strangers):
        raise EnvmapError(f"This map has a cell of {strangers[0]:g}. {advice} For a picture, use read_plan.")
    highest = cells.max(initial=0, where=~is_unknown)
    require(highest <= 1 or highest >= OCCUPIED, f"This map's highest cell is {highest:g}, so it has no wall. {advice}")
    return (
        np.select([is_unknown, cells >= (1 if highest == 1 else OCCUPIED)], [UNSEEN, WALL], EMPTY)
        .astype(np.uint8)[::-1]
        .T
    )
