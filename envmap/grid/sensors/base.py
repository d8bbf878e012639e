"""The sensor contract."""

import math
from abc import ABC, abstractmethod
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor, nn

from envmap.core.arrays import as_array, whole_numbers
from envmap.errors import EnvmapError, require
from envmap.grid.sensors.readings import Readings
from envmap.grid.sensors.truth import Truth, truth_in_env
from envmap.grid.world.actions import ALL_ACTIONS
from envmap.grid.world.legend import Legend
from envmap.grid.world.sight import Window

CELL_FEATURES = 16
LARGEST_NUMBER = 1e12  # in a reading. The network squares them, in float32


class SensorTraits:
    """What envmap's own code asks of a sensor, in place of asking which it is. None of this is public."""

    gives_kinds: ClassVar[bool] = False  # whether `to_readings` says what each cell is, and not only that it was read
    shows_view: ClassVar[bool] = False  # whether its readings are MiniGrid's own view, as codes or as a picture
    needs_layers: ClassVar[bool] = True  # if not, the network reads the kinds alone
    is_recorded: ClassVar[bool] = False  # whether its readings come from a `World`, and cannot be simulated
    needs_frame: ClassVar[bool] = True  # whether its poses must lie on a map of given size
    has_free_poses: ClassVar[bool] = False  # whether its poses lie anywhere in a cell, at any heading
    sees_its_footprint: ClassVar[bool] = False  # whether nothing in a reading's footprint is hidden from it
    scales_by_examples: ClassVar[bool] = True  # whether its fresh layers may take their scale from simulated readings
    scan_cell: float | None = None  # for a sensor that scans all round, the metres a cell
    action_count: ClassVar[int] = ALL_ACTIONS  # of the worlds that it reads, at most

    @property
    def reading_title(self) -> str:
        return "Agent's view" if self.sees_its_footprint else f"{type(self).__name__} reading"

    def draw_reading(self: Any, reading: np.ndarray, legend: Legend) -> np.ndarray:
        """uint8 [y, x, RGB], for a film."""
        return self.picture(reading)

    def replaced_by(self, other: "Sensor", is_asked_for: bool = True) -> "Sensor":
        """The sensor that reads this one's world, when the user asks for `other`, or another run's settings name it."""
        return other

    def parse_poses(self, poses: np.ndarray, size: Any) -> np.ndarray:
        """The user's poses [n, 2 or 3] as `to_readings` takes them, [n, 3]. They must lie on a map of this size.

        In a `World` the size may be None, for a map with no frame.
        """
        require(poses.shape[1] == 3, "A pose is (x, y, direction). Use envmap.pose_of(env).")
        poses = whole_numbers(poses, "pose").astype(np.int64)
        for x, y, direction in poses.tolist():
            if not (0 <= x < size[0] and 0 <= y < size[1] and 0 <= direction < 4):
                raise EnvmapError(
                    f"Pose {x, y, direction} is outside the {size[0]}x{size[1]} grid or its direction is not 0 to 3. "
                    "Use envmap.pose_of(env), in an env of the belief's size."
                )
        return poses

    def parse_action(self, action: Any) -> int:
        """The number of the action that the user gave an env, as Python's, numpy's or torch's whole number."""
        array = as_array(action, "The action")
        if array.size != 1 or array.dtype.kind not in "iu" or not 0 <= array.item() < ALL_ACTIONS:
            raise EnvmapError(f"Unknown action {action!r}. Pass the one that you gave env.step: MiniGrid's 0 to 6.")
        return array.item()

    @property
    def gives_codes(self) -> bool:
        """Whether its readings are shaped as `obs["image"]`."""
        return self.gives_kinds and self.shows_view

    def to_readings(self: Any, raw: np.ndarray, poses: np.ndarray, actions: np.ndarray | None = None) -> Readings:
        """Readings from what `sense` gives. This never sees the truth, so the footprint cannot leak it."""
        footprints = self.footprint(raw)
        values = np.ascontiguousarray(self.for_layers(raw))
        values = values.astype(np.float32) if values.dtype == np.float16 else values  # which numba lacks
        read = Readings.from_footprints(footprints, Window.ahead(np.shape(footprints)[1]), poses)
        return Readings(read.patches, read.window, poses, values, actions)

    def true_sight(self, truth: Truth) -> Readings | None:
        """For scoring, the cells that the sensor really reaches, if its footprint may hold others."""
        return Readings.from_views(truth.views, truth.poses) if self.shows_view else None

    def clean_floats(self, raw: np.ndarray) -> np.ndarray:
        """A user's readings without the marks of failed measurements. Fails if they are plainly on another scale."""
        return raw

    def flip_chances(self, side: int) -> np.ndarray:
        """If it gives codes, [side, side]: the chance that a wall there reads as empty, or an empty cell as a wall."""
        return np.zeros((side, side))


class Sensor(SensorTraits, ABC):
    """Says how a reading is made from the true world, and which cells it can tell of.

    Cells are those of a square window that turns with the agent, laid out as MiniGrid's view: [x, y], with the agent
    in the middle of the last row. The arguments of `__init__` are what `--sensor-args` sets.
    """

    exact: ClassVar[bool] = False
    """Whether a cell always reads the same until it changes. If so, a second look is no new evidence."""

    @abstractmethod
    def sense(self, truth: Truth, rng: np.random.Generator) -> np.ndarray:
        """A reading [n, ...] for each of the truth's n poses. All noise must come from `rng`."""

    def footprint(self, readings: np.ndarray) -> np.ndarray:
        """bool [n, side, side]: the cells that each reading can tell of. By default all that it has."""
        return np.ones(readings.shape[:3], bool)

    def for_layers(self, readings: np.ndarray) -> np.ndarray:
        """What `layers` reads. The default layers, and any exact sensor, need it as [n, side, side, ...]."""
        return readings

    def layers(self, examples: np.ndarray) -> nn.Module:
        """The network's first layers, for inputs like `examples`. By default a linear map of each cell.

        That is a module with a number `features`, whose `forward(readings, view, place)` gives [len(view), features]
        for the cell at `place[i]` of the flattened window of reading `view[i]`.
        """
        return CellLayers(examples, neighbours=not self.exact)

    def picture(self, reading: np.ndarray) -> np.ndarray:
        """uint8 [y, x, RGB] of one reading. By default its first channel, from its least (black) to its greatest."""
        cube = np.atleast_3d(reading)
        values = cube.reshape(*cube.shape[:2], -1)[..., 0].T.astype(float)
        grey = 255 * (values - values.min()) / (np.ptp(values) or 1)
        return np.dstack([grey.astype(np.uint8)] * 3)

    def read(self, env: gym.Env, rng: np.random.Generator | None = None) -> np.ndarray:
        """The reading in a MiniGrid env now."""
        return self.sense(truth_in_env(env), np.random.default_rng(rng))[0]


class CellLayers(nn.Module):
    """Features of each cell from its own numbers and, with `neighbours`, from those of the eight around it."""

    features = CELL_FEATURES
    mean: Tensor
    scale: Tensor

    def __init__(self, examples: np.ndarray, neighbours: bool) -> None:
        super().__init__()
        numbers = examples.reshape(math.prod(examples.shape[:3]), -1).astype(np.float32)
        self.register_buffer("mean", torch.from_numpy(numbers.mean(axis=0)))
        self.register_buffer("scale", torch.tensor(float(np.sqrt(numbers.var(axis=0).mean())) or 1.0))
        self.own = nn.Linear(numbers.shape[1], self.features)
        self.around = nn.Conv2d(self.features, self.features, 3, padding=1) if neighbours else None

    def forward(self, readings: Tensor, view: Tensor, place: Tensor) -> Tensor:
        """[placed, features], for the cell at `place[i]` of the flattened window of reading `view[i]`."""
        count, side = readings.shape[:2]
        rows = view * side**2 + place
        numbers = readings.reshape(count * side**2, -1)
        if self.around is None:
            return self._of_own(numbers.index_select(0, rows))
        return with_neighbours(self._of_own(numbers).view(count, side, side, -1), self.around).index_select(0, rows)

    def _of_own(self, numbers: Tensor) -> Tensor:
        """own((numbers - mean) / scale), rearranged, since the weights are far fewer than the numbers."""
        weight = self.own.weight / self.scale
        return nn.functional.linear(numbers.float(), weight, self.own.bias - weight @ self.mean)


def with_neighbours(windows: Tensor, conv: nn.Module) -> Tensor:
    """[n, side, side, c] -> [n * side * side, c]: each cell's features, plus what `conv` makes of those around it."""
    return (windows + conv(windows.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)).flatten(0, 2)
