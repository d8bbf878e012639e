"""Sensors that read a window of the world from above: as class numbers, or as a picture."""

from typing import Annotated, Any

import numpy as np
import torch
from annotated_types import Interval
from torch import Tensor, nn
from torch.nn.functional import silu

from envmap.arguments import checked
from envmap.config import LARGEST_VIEW, MOST_CLASSES
from envmap.errors import require
from envmap.grid.sensors.readings import Readings
from envmap.grid.sensors.recorded import NORTH, RecordedSensor, are_whole, check_on_map, parse_classes, parse_pictures
from envmap.grid.world.cells import FIRST_CLASS, READ, UNSEEN
from envmap.grid.world.legend import Legend
from envmap.grid.world.sight import Window

Side = Annotated[int, Interval(ge=1, le=LARGEST_VIEW)]
Hidden = Annotated[int, Interval(ge=-(2**15), lt=2**15)]
TILE_HIDDEN = 64
TILE_FEATURES = 24


class WindowSensor(RecordedSensor):
    """Reads a window of `size`, (width, height), cells: as class numbers [x, y], or as a picture [y, x, RGB].

    `agent` is the agent's own cell in it, by default the middle. The number `hidden` marks a cell that is not seen.

    A pose is a cell, (x, y). If the window `turns`, its top is ahead, and a pose also has MiniGrid's direction: 0 for
    east (+x), 1 for south (+y), 2 for west and 3 for north.
    """

    sees_its_footprint = True

    @checked
    def __init__(
        self,
        size: tuple[Side, Side] | Side,
        agent: tuple[int, int] | None = None,
        turns: bool = False,
        hidden: Hidden | None = None,
    ) -> None:
        width, height = self.size = (size, size) if isinstance(size, int) else size
        x, y = self.agent = agent or (width // 2, height // 2)
        require(0 <= x < width and 0 <= y < height, f"The agent's cell {agent} is outside a window of size {size}.")
        self.turns = turns
        self.hidden = hidden
        self.window = Window(self.size, self.agent)
        self.arguments = {"size": list(self.size), "agent": list(self.agent), "turns": turns, "hidden": hidden}

    def __repr__(self) -> str:
        return f"WindowSensor({self.size}, agent={self.agent}, turns={self.turns}, hidden={self.hidden})"

    def suited_to(self, reading: np.ndarray, classes: int) -> RecordedSensor:
        arguments = {name: self.arguments[name] for name in ("size", "agent", "turns", "hidden")}
        is_a_picture = reading.ndim == 3 and reading.shape != (*self.size, 1) and {1, 3, 4} & {*reading.shape[::2]}
        return PictureWindow(**arguments) if is_a_picture else ClassWindow(classes, **arguments)

    def parse_readings(self, raw: np.ndarray) -> np.ndarray:
        return self.suited_to(raw[0], MOST_CLASSES).parse_readings(raw)

    def parse_poses(self, poses: np.ndarray, size: tuple[int, int] | None) -> np.ndarray:
        require(are_whole(poses[:, :2]), "A window's pose is a cell, so x and y are whole numbers. Round them down.")
        check_on_map(poses, size)
        has_directions = poses.shape[1] == 3 and are_whole(poses) and ((poses[:, 2] >= 0) & (poses[:, 2] < 4)).all()
        require(
            has_directions or not self.turns,
            "A window that turns needs poses (x, y, direction), with 0 for east, 1 south, 2 west and 3 north.",
        )
        directions = poses[:, 2] if has_directions else np.full(len(poses), NORTH)
        return np.column_stack([poses[:, :2], directions]).astype(np.int64)

    def _facing(self, poses: np.ndarray) -> np.ndarray:
        return poses if self.turns else np.column_stack([poses[:, :2], np.full(len(poses), NORTH)])


class ClassWindow(WindowSensor):
    name = "class-window"
    exact = True
    gives_kinds = True
    needs_layers = False

    def __init__(self, classes: int, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.classes = classes
        self.arguments |= {"classes": classes}

    def parse_readings(self, raw: np.ndarray) -> np.ndarray:
        shape = raw.shape[1:]
        advice = (
            "It is transposed: windows are [x, y]"
            if shape == self.size[::-1]
            else "Give class numbers [x, y], or a picture [y, x, RGB]"
        )
        require(shape == self.size, f"A reading has the shape {shape}, but the window's size is {self.size}. {advice}.")
        return parse_classes(raw, self.classes, "A reading", self.hidden)

    def footprint(self, readings: np.ndarray) -> np.ndarray:
        return readings != self.hidden

    def to_readings(self, raw: np.ndarray, poses: np.ndarray, actions: np.ndarray | None = None) -> Readings:
        patches = np.where(self.footprint(raw), raw + FIRST_CLASS, UNSEEN).astype(np.uint8)
        return Readings(patches, self.window, self._facing(poses), None, actions)

    def draw_reading(self, reading: np.ndarray, legend: Legend) -> np.ndarray:
        return legend.draw(self.to_readings(reading[None], np.zeros((1, 3), int)).patches[0], 1)


class PictureWindow(WindowSensor):
    """A window of pixels. It is inexact, since light and moving things change a cell's pixels."""

    name = "picture-window"

    def parse_readings(self, raw: np.ndarray) -> np.ndarray:
        pictures = parse_pictures(raw)
        rows, columns = pictures.shape[1:3]
        width, height = self.size
        is_transposed = rows % width == columns % height == 0
        require(
            columns % width == rows % height == 0,
            f"A picture of {rows} rows and {columns} columns does not divide into {width}x{height} cells. "
            + ("It is transposed: pictures are [y, x, RGB]." if is_transposed else "Crop it to the window."),
        )
        return pictures

    def footprint(self, readings: np.ndarray) -> np.ndarray:
        return np.ones((len(readings), *self.size), bool)

    def for_layers(self, readings: np.ndarray) -> np.ndarray:
        """The tiles [n, width, height, y, x, RGB]."""
        count, rows, columns, _ = readings.shape
        width, height = self.size
        return readings.reshape(count, height, rows // height, width, columns // width, 3).transpose(0, 3, 1, 2, 4, 5)

    def to_readings(self, raw: np.ndarray, poses: np.ndarray, actions: np.ndarray | None = None) -> Readings:
        patches = np.full((len(raw), *self.size), READ, np.uint8)
        return Readings(patches, self.window, self._facing(poses), np.ascontiguousarray(self.for_layers(raw)), actions)

    def layers(self, examples: np.ndarray) -> nn.Module:
        return TileLayers(examples[0, 0, 0].size)

    def picture(self, reading: np.ndarray) -> np.ndarray:
        return reading


class TileLayers(nn.Module):
    """An MLP on each tile. It also hears the whole window, whose light says how the tile's colours are to be read."""

    features = TILE_FEATURES

    def __init__(self, numbers: int) -> None:
        super().__init__()
        self.own = nn.Linear(numbers, TILE_HIDDEN)
        self.whole = nn.Sequential(nn.SiLU(), nn.Linear(TILE_HIDDEN, 2 * TILE_HIDDEN))
        self.out = nn.Sequential(nn.Linear(TILE_HIDDEN, self.features), nn.LayerNorm(self.features))

    def forward(self, tiles: Tensor, view: Tensor, place: Tensor) -> Tensor:
        """Bytes [n, width, height, y, x, RGB] -> [placed, features]."""
        hidden = self.own(tiles.flatten(3).flatten(1, 2).to(self.own.weight.dtype) / 64 - 1.5)
        gain, shift = self.whole(hidden.mean(dim=1, keepdim=True)).chunk(2, dim=2)
        features = self.out(silu(torch.addcmul(hidden + shift, hidden, gain)))
        return features.flatten(0, 1).index_select(0, view * features.shape[1] + place)
