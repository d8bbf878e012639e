"""What the sensors of a `World` share. Their readings come from outside, so they are checked and never simulated."""

from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np

from envmap.core.arrays import as_array
from envmap.errors import EnvmapError, require
from envmap.grid.sensors.base import Sensor
from envmap.grid.sensors.truth import Truth
from envmap.grid.world.actions import UNKNOWN_ACTION, number_action
from envmap.grid.world.sight import Window

NORTH = 3  # the direction in which a window lies on the grid as it is
FARTHEST_POSE = 30_000  # cells. Walks keep their poses in 16 bits


class RecordedSensor(Sensor):
    """A sensor whose readings come from outside. A caller may put an episode's name before its messages."""

    is_recorded = True
    needs_frame = False
    reading_title = "Agent's view"
    scales_by_examples = False
    action_count = UNKNOWN_ACTION
    name: ClassVar[str]  # in files
    arguments: dict[str, Any]  # of `__init__`, as JSON
    window: Window

    def sense(self, truth: Truth, rng: np.random.Generator) -> np.ndarray:
        raise EnvmapError(
            f"This needs simulated readings, as to find a pose on a map, but {self!r} takes them from a World. "
            "Give the true pose, in such a world."
        )

    def suited_to(self, reading: np.ndarray, classes: int) -> "RecordedSensor":
        """The one for readings like this, in a world of so many classes."""
        return self

    @abstractmethod
    def parse_readings(self, raw: np.ndarray) -> np.ndarray:
        """[n, ...], in the type that files hold."""

    def parse_action(self, action: Any) -> int:
        array = as_array(action, "The action")
        return number_action(array.item() if array.size == 1 else None)

    def replaced_by(self, other: Sensor, is_asked_for: bool = True) -> Sensor:
        require(
            self == other or not is_asked_for,
            "This world has a sensor of its own. Leave --sensor and --sensor-args out.",
        )
        return self

    def __eq__(self, other: object) -> bool:
        return repr(self) == repr(other)

    def __hash__(self) -> int:
        return hash(repr(self))


def are_whole(numbers: np.ndarray) -> bool:
    return numbers.dtype.kind in "biu" or (numbers.dtype.kind == "f" and bool((numbers % 1 == 0).all()))


def parse_classes(numbers: np.ndarray, classes: int, subject: str, hidden: int | None = None) -> np.ndarray:
    """As int16. `subject` starts the message."""
    require(are_whole(numbers), f"{subject} must hold whole class numbers. Convert it.")
    strangers = numbers[((numbers < 0) | (numbers >= classes)) & (numbers != hidden)]
    if len(strangers):
        raise EnvmapError(f"{subject} has the class {strangers[0]:g}, but the classes are 0 to {classes - 1}. Name it.")
    return numbers.astype(np.int16)


def parse_pictures(raw: np.ndarray) -> np.ndarray:
    """Colour, RGBA or grey pictures as uint8 [n, y, x, RGB]."""
    raw = raw[..., None] if raw.ndim == 3 else raw
    require(
        raw.ndim == 4 and raw.shape[3] in (1, 3, 4) and min(raw.shape[1:]) > 0,
        f"A picture is [y, x, RGB], not of shape {raw.shape[1:]}. Put its colours last.",
    )
    is_bytes = raw.dtype == np.uint8 or (are_whole(raw) and ((raw >= 0) & (raw <= 255)).all())
    require(is_bytes, "A picture holds whole numbers from 0 to 255. Multiply one from 0 to 1 by 255, and round it.")
    return (raw.repeat(3, axis=3) if raw.shape[3] == 1 else raw[..., :3]).astype(np.uint8, copy=False)


def check_on_map(poses: np.ndarray, size: tuple[int, int] | None, includes_edge: bool = False) -> None:
    """Fail unless the poses [n, 2 or 3] lie on a map of this size, or with none within reach of any."""
    places = poses[:, :2]
    if size is None:
        is_near = (np.abs(places, dtype=float) < FARTHEST_POSE).all()
        require(is_near, f"A pose is over {FARTHEST_POSE:,} cells from (0, 0). Count cells from nearby.")
        return
    is_inside = (places >= 0) & ((places <= size) if includes_edge else (places < size))
    if is_inside.all():
        return
    number = int(is_inside.all(axis=1).argmin())
    x, y = poses[number, :2]
    fits_swapped = 0 <= y < size[0] and 0 <= x < size[1]
    advice = "Are x and y swapped? Arrays of cells are [x, y]." if fits_swapped else "Count cells from 0 at its corner."
    at = f" at step {number}" if len(poses) > 1 else ""
    raise EnvmapError(f"The pose ({x:g}, {y:g}){at} is off the {size[0]}x{size[1]} map. {advice}")
