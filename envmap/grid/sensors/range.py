"""Sensors that scan all round: the base of users' own, and our laser scanner."""

import math
from abc import abstractmethod
from functools import cache
from typing import Annotated

import numpy as np
from annotated_types import Interval

from envmap.arguments import checked
from envmap.config import CELL_METRES, Positive
from envmap.errors import require
from envmap.grid.sensors.base import LARGEST_NUMBER, Sensor
from envmap.grid.sensors.readings import Readings
from envmap.grid.sensors.truth import Truth
from envmap.grid.world.cells import AGENT, CODES, EMPTY, OPAQUE, UNSEEN, WALL, to_kinds
from envmap.grid.world.jit import compiled
from envmap.grid.world.sight import HEADINGS, Window
from envmap.grid.world.tiles import draw_flat

Rays = Annotated[int, Interval(ge=4, le=10_000)]
FARTHEST = 500  # cells
IMPLAUSIBLE = 5  # times its range
# A cell on a ray: how far ahead and to the right it is, and how far the ray has come when it leaves it.
CROSSING = np.dtype([("ahead", "i4"), ("right", "i4"), ("far", "f4")])


class Scanner(Sensor):
    """A sensor whose readings become floor and walls all round the agent, on cells of `cell` metres.

    Define `sense` and `to_codes`. It then has the network, the scores, the pictures and the explorers of `range`.
    """

    gives_kinds = True
    needs_layers = False

    def __init__(self, cell: float = CELL_METRES) -> None:
        self.scan_cell = cell

    def clean_floats(self, raw: np.ndarray) -> np.ndarray:
        """As ROS marks rays: infinity or a huge distance met nothing, and NaN or minus infinity failed."""
        return np.nan_to_num(raw, nan=0, neginf=0).clip(max=min(LARGEST_NUMBER, float(np.finfo(raw.dtype).max)))

    @abstractmethod
    def to_codes(self, readings: np.ndarray) -> np.ndarray:
        """uint8 [n, side, side, 3]: what each reading shows, in MiniGrid's codes, with zeros for what it does not.

        The agent is at [side // 2, side // 2] and faces up, as in `truth.cells(side, centred=True)`.
        """

    def _patches(self, readings: np.ndarray) -> np.ndarray:
        return to_kinds(self.to_codes(readings))

    def to_readings(self, raw: np.ndarray, poses: np.ndarray, actions: np.ndarray | None = None) -> Readings:
        patches = self._patches(raw)
        window = Window.around(patches.shape[1])
        patches[:, *window.anchor] = AGENT
        return Readings(patches, window, poses, None, actions)

    def footprint(self, readings: np.ndarray) -> np.ndarray:
        return self.to_readings(readings, np.zeros((len(readings), 3))).patches != UNSEEN

    def picture(self, reading: np.ndarray) -> np.ndarray:
        return draw_flat(self.to_readings(reading[None], np.zeros((1, 3))).patches[0], 1, None)


class Range(Scanner):
    """The metres to the nearest wall along each of `rays`, with Gaussian `noise` in metres, on cells of `cell` metres.

    Ray k points (k + 1/2) / `rays` of a turn to the right of straight ahead. One that meets nothing reads as `range`.
    """

    @checked
    def __init__(self, rays: Rays = 720, range: float = 20.0, noise: float = 0.0, cell: Positive = CELL_METRES) -> None:
        require(cell <= range <= FARTHEST * cell, f"The range must be 1 to {FARTHEST} cells of {cell} m, not {range}.")
        require(0 <= noise <= range, f"The range sensor's noise is in metres, from 0 to its range, not {noise}.")
        super().__init__(cell)
        self.noise = noise
        self.cell = cell
        self.range = np.float32(range)
        self.reach = range / cell
        self.paths = ray_paths(rays, self.reach)

    def sense(self, truth: Truth, rng: np.random.Generator) -> np.ndarray:
        grids, which = truth._find_grids()  # noqa: SLF001
        cells = cast(grids, which, np.ascontiguousarray(truth.poses, np.int64), self.paths)
        metres = cells * np.float32(self.cell)
        if self.noise:
            metres += self.noise * rng.standard_normal(metres.shape, np.float32)
        return metres.clip(0, self.range)

    def clean_floats(self, raw: np.ndarray) -> np.ndarray:
        """A scanner marks rays with no return by one or two large values, but does not measure many."""
        raw = super().clean_floats(raw)
        if raw.max(initial=0) > IMPLAUSIBLE * self.range and len(distances := np.unique(raw)) > 4:
            usual = np.median(distances)
            require(usual <= IMPLAUSIBLE * self.range, f"This scan's usual distance is {usual:g}. Give it in metres.")
        return raw

    def to_codes(self, readings: np.ndarray) -> np.ndarray:
        return CODES[self._patches(readings)]

    def _patches(self, readings: np.ndarray) -> np.ndarray:
        """Kinds [n, side, side] around the agent: floor where rays passed, and wall where they ended.

        The window is no larger than the longest ray needs.
        """
        cells = (readings.clip(0, self.range) / self.cell).astype(np.float32)
        side = 2 * math.ceil(cells.max(initial=0)) + 4
        patches = np.zeros((len(readings), side, side), np.uint8)
        _paint(patches, cells, readings < self.range, self.paths)
        return patches

    def picture(self, reading: np.ndarray) -> np.ndarray:
        patch = self.to_readings(reading[None], np.zeros((1, 3))).patches[0]
        return draw_flat(np.pad(patch, math.ceil(self.reach) + 2 - len(patch) // 2), 1, None)


@cache
def ray_paths(rays: int, reach: float) -> np.ndarray:
    """[rays, steps] of `CROSSING`, the agent's own cell first. Steps are to a side, so no ray slips by a corner.

    `far` is infinite from the first cell that lies beyond `reach`.
    """
    angles = 2 * np.pi * (np.arange(rays) + 0.5) / rays
    heading = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    borders = np.arange(math.ceil(reach) + 1) + 0.5
    times = (borders / np.abs(heading[..., None]).clip(min=1e-9)).reshape(rays, -1)
    order = times.argsort(axis=1, kind="stable")
    sideways = order >= len(borders)
    paths = np.zeros(times.shape, CROSSING)
    paths["ahead"] = np.sign(heading[:, :1]) * ((~sideways).cumsum(axis=1) - ~sideways)
    paths["right"] = np.sign(heading[:, 1:]) * (sideways.cumsum(axis=1) - sideways)
    far = np.take_along_axis(times, order, axis=1)
    paths["far"] = np.where(far < reach, far, np.inf)
    return paths


@compiled
def cast(grids: np.ndarray, which: np.ndarray, poses: np.ndarray, paths: np.ndarray) -> np.ndarray:
    """[n, rays], in cells: to the middle of each ray's way through the first opaque cell, or else infinite."""
    _, width, height = grids.shape
    distances = np.full((len(poses), len(paths)), np.inf, np.float32)
    for n in range(len(poses)):
        dx, dy = HEADINGS[poses[n, 2]]
        for ray in range(len(paths)):
            near = 0.0
            for step in paths[ray]:
                x = poses[n, 0] + step.ahead * dx - step.right * dy
                y = poses[n, 1] + step.ahead * dy + step.right * dx
                if step.far == np.inf or not (0 <= x < width and 0 <= y < height):
                    break
                if near and OPAQUE[grids[which[n], x, y]]:
                    distances[n, ray] = (near + step.far) / 2
                    break
                near = step.far
    return distances


@compiled
def _paint(patches: np.ndarray, distances: np.ndarray, returned: np.ndarray, paths: np.ndarray) -> None:
    middle = patches.shape[1] // 2
    for n in range(len(patches)):
        for ray in range(len(paths)):
            for step in paths[ray]:
                if step.far == np.inf:
                    break
                i = middle + step.right
                j = middle - step.ahead
                if step.far > distances[n, ray]:
                    patches[n, i, j] = WALL if returned[n, ray] else patches[n, i, j]
                    break
                patches[n, i, j] = max(patches[n, i, j], EMPTY)
