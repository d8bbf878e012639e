"""A plan, and its files."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import FiniteFloat

from envmap import storage
from envmap.arguments import checked, convert
from envmap.errors import require
from envmap.grid.world.cells import CODES, UNSEEN, WALKABLE, to_kinds
from envmap.grid.world.sight import Pose
from envmap.progress import say
from envmap.worlds.buildings.plans.occupancy import parse_occupancy, unpack_message
from envmap.worlds.buildings.plans.pictures import PICTURE_SUFFIXES, read_picture, write_picture
from envmap.worlds.buildings.plans.ros import Origin, find_image, names_picture, read_ros, read_yaml, write_ros
from envmap.worlds.buildings.plans.text import read_text_plan, write_text_plan

ROS_SUFFIXES = (".yaml", ".yml")
TEXT_SUFFIXES = (".txt", ".map")
PLAN_SUFFIXES = (*ROS_SUFFIXES, *TEXT_SUFFIXES, *PICTURE_SUFFIXES)
WRITTEN_SUFFIXES = (*ROS_SUFFIXES, *TEXT_SUFFIXES, ".png", ".pgm")


@dataclass(frozen=True, eq=False, repr=False)
class Plan:
    """A floor plan or a maze, as `read_plan` gives it. It compares by value."""

    grid: np.ndarray
    """uint8 [x, y, 3] in MiniGrid's codes, with y running down the picture. An unknown cell is (0, 0, 0)."""
    resolution: float | None = None
    """Metres a cell, if the file says."""
    origin: Origin = (0.0, 0.0, 0.0)
    """As in ROS: x and y of the picture's lower left corner in metres, and its yaw in radians."""
    start: Pose | None = None
    """If the file marks one."""
    confidence: np.ndarray | None = None
    """After `complete`, float32 [x, y]: the probability of each cell's guess, also of one that was not kept."""

    def __post_init__(self) -> None:
        grid = self.grid
        is_a_grid = isinstance(grid, np.ndarray) and grid.ndim == 3 and grid.shape[2] == 3 and grid.dtype.kind in "iu"
        require(is_a_grid and grid.size, "A plan's grid is an array [x, y, 3] of MiniGrid's codes.")
        require(
            self.resolution is None or (isinstance(self.resolution, Real) and 0 < self.resolution < math.inf),
            f"A resolution is the metres a cell, such as 0.05, not {self.resolution!r}.",
        )
        convert("A plan's origin, which is x, y and yaw,", self.origin, tuple[FiniteFloat, FiniteFloat, FiniteFloat])
        if self.start is not None:
            x, y, direction = convert("A plan's start, which is x, y and direction,", self.start, Pose)
            is_inside = 0 <= x < grid.shape[0] and 0 <= y < grid.shape[1] and 0 <= direction < 4
            require(is_inside and WALKABLE[to_kinds(grid[x, y])], f"The start {self.start} is not on the plan's floor.")

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Plan):
            return NotImplemented
        return all(np.array_equal(getattr(self, each.name), getattr(other, each.name)) for each in fields(self))

    def __repr__(self) -> str:
        return f"Plan(size={self.grid.shape[:2]}, resolution={self.resolution})"

    @staticmethod
    def from_occupancy(occupancy: Any, resolution: float | None = None, origin: Origin | None = None) -> "Plan":
        """A plan from anything shaped like ROS's `nav_msgs/OccupancyGrid`, or from an array with its `resolution`.

        The array is [row, column], with row 0 at the `origin`. A cell is unknown if -1 or masked, and a wall from 50 to
        100. In an array that has nothing above 1, a wall is 1.
        """
        if hasattr(occupancy, "info") or isinstance(occupancy, Mapping):
            require(
                resolution is None and origin is None, "A message has its own resolution and origin. Leave those out."
            )
            occupancy, resolution, origin = unpack_message(occupancy)
        require(resolution is not None, "An array needs its resolution, the metres a cell, such as 0.05.")
        origin = convert("origin, which is x, y and yaw,", (0, 0, 0) if origin is None else origin, Origin)
        return Plan(to_codes(parse_occupancy(occupancy)), convert("resolution", resolution, float), origin)

    def to_occupancy(self) -> np.ndarray:
        """int8 [row, column], with row 0 at the origin: -1 for unknown, 0 for floor and 100 for all else."""
        kinds = to_kinds(self.grid).T[::-1]
        return np.ascontiguousarray(np.select([kinds == UNSEEN, WALKABLE[kinds]], [-1, 0], 100), np.int8)

    @checked
    def save(self, path: storage.PathLike) -> None:
        """As a ROS `.yaml` with its `.pgm`, a `.png`, a `.pgm`, a `.txt` maze or MovingAI's `.map`.

        Only text keeps the goal and the start.
        """
        path = Path(path)
        check_savable(path, self.resolution)
        kinds = to_kinds(self.grid)
        if path.suffix.lower() in ROS_SUFFIXES:
            x, y, yaw = map(float, self.origin)
            write_ros(path, kinds, float(self.resolution or 0), (x, y, yaw))
        elif path.suffix.lower() in TEXT_SUFFIXES:
            write_text_plan(path, kinds, self.start)
        else:
            write_picture(path, kinds)


def check_savable(path: Path, resolution: float | None) -> None:
    """Fail unless a plan of this resolution can be saved there."""
    suffix = path.suffix.lower()
    require(suffix in WRITTEN_SUFFIXES, f"Cannot write a plan to {path}. End it in {', '.join(WRITTEN_SUFFIXES)}.")
    require(
        resolution or suffix not in ROS_SUFFIXES,
        "A ROS map needs a resolution, and this plan has none. Give it one, or write a .png or a .txt.",
    )
    storage.check_writable(path)


@checked
def read_plan(path: storage.PathLike) -> Plan:
    """A ROS `.yaml`, a picture, a `.txt` maze or MovingAI's `.map`, at the file's own resolution.

    - In text, walls are `#`, `X`, `W`, `*`, `1`, `+`, `-` or `|`, and floor is `.`, a space, `_` or `0`. `G` or `E` is
      the goal, `L` or `~` lava, `?` unknown, and `S`, `A` or one of `>v<^` the start. Case, blank lines, a title,
      indentation, and commas or spaces between all cells make no difference.
      `np.savetxt` of ones and zeros reads too.
    - In a picture, dark is wall, light or transparent is floor, and the greys between are unknown. Green is the goal,
      and red the start.
    - A ROS map is read as Nav2 reads it, except that in `trinary` mode grey 205 is always unknown and never floor. In
      `scale` and `raw` mode, a cell is a wall from an occupancy of 50 up. A missing or NaN yaw is 0. If the picture's
      path does not exist, a picture of that name beside the yaml is used.
    - In a MovingAI map, `.`, `G` and `S` are floor.
    """
    path = Path(path)
    suffix = path.suffix.lower()
    require(path.is_file(), f"Cannot read {path}: there is no such file. Check the path.")
    require(suffix in PLAN_SUFFIXES, f"{path} is no plan. Give a ROS .yaml, a picture, a .txt maze or a .map.")
    if suffix in ROS_SUFFIXES:
        kinds, described = read_ros(path)
        return Plan(to_codes(kinds), described.resolution, described.origin)
    if suffix in TEXT_SUFFIXES:
        kinds, start = read_text_plan(path)
        return Plan(to_codes(kinds), start=start)
    kinds, place = read_picture(path)
    return Plan(to_codes(kinds), start=(*place, 0) if place else None)


def to_codes(kinds: np.ndarray) -> np.ndarray:
    """As `CODES[kinds]`, laid out row by row whatever `kinds` are."""
    return CODES[np.ascontiguousarray(kinds)]


def to_metres(plan: Plan, pixels: np.ndarray) -> np.ndarray:
    """The centres of the plan's `pixels` [..., 2], as x and y [..., 2] in the map's frame."""
    x, y, yaw = plan.origin
    offsets = (pixels[..., 0] + 0.5 + 1j * (plan.grid.shape[1] - pixels[..., 1] - 0.5)) * (plan.resolution or 1)
    places = complex(x, y) + offsets * np.exp(1j * yaw)
    return np.stack([places.real, places.imag], axis=-1)


def to_pixels(plan: Plan, places: np.ndarray) -> np.ndarray:
    """The inverse, as floats that are whole at a pixel's centre."""
    x, y, yaw = plan.origin
    offsets = (places @ (1, 1j) - complex(x, y)) * np.exp(-1j * yaw) / (plan.resolution or 1)
    return np.stack([offsets.real - 0.5, plan.grid.shape[1] - offsets.imag - 0.5], axis=-1)


def list_files(path: Path) -> list[Path]:
    """The files that the plan in `path` is read from."""
    return [path, find_image(path, read_yaml(path))] if path.suffix.lower() in ROS_SUFFIXES else [path]


def with_its_yaml(path: Path) -> Path:
    """In place of a ROS map's picture, the yaml of the same name that describes it."""
    for yaml in (path.with_suffix(suffix) for suffix in ROS_SUFFIXES if path.suffix.lower() in PICTURE_SUFFIXES):
        if names_picture(yaml, path):
            say(f"{path} is the picture of {yaml}, so that is read.")
            return yaml
    return path
