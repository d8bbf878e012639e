"""Training scans as real robots make them: narrow or short, through glass, and with rays that overshoot."""

import numpy as np
from scipy.ndimage import gaussian_filter

from envmap.errors import require
from envmap.grid.data.walk_readings import sense_walks
from envmap.grid.data.walks import Walk
from envmap.grid.sensors.base import Sensor
from envmap.grid.sensors.range import Range, cast
from envmap.grid.sensors.readings import Readings
from envmap.grid.world.cells import EMPTY, OUTSIDE, UNSEEN, to_kinds
from envmap.grid.world.sight import Window

FIELDS_OF_VIEW = (0.5, 0.67, 0.75, 1.0, 1.0)  # shares of a turn
SHORTEST_RANGE = 3.5  # metres
FRINGE = 0.3  # metres by which a misplaced scan's floor shows behind a wall
STRAY = 6.0  # and a reflected ray's, at most


def read_with_faults(
    sensor: Sensor, walks: list[Walk], lengths: list[int], share: float, rng: np.random.Generator
) -> Readings:
    """The first scans of each walk. So great a `share` of the walks are a faulty robot's."""
    require(isinstance(sensor, Range), "scan_faults are those of the range sensor. Set it to 0.")
    assert isinstance(sensor, Range)
    patches = [
        _scan_with_faults(sensor, walk, length, rng)
        if rng.random() < share
        else sensor.to_readings(sense_walks(sensor, [walk], rng, [slice(length)]), walk.poses[:length]).patches
        for walk, length in zip(walks, lengths, strict=True)
    ]
    window = Window.around(max(each.shape[1] for each in patches))
    margins = [(window.shape[0] - each.shape[1]) // 2 for each in patches]
    joined = np.concatenate([np.pad(each, ((0,), (by,), (by,))) for each, by in zip(patches, margins, strict=True)])
    poses = np.concatenate([walk.poses[:length] for walk, length in zip(walks, lengths, strict=True)])
    return Readings(joined, window, poses)


def _scan_with_faults(sensor: Range, walk: Walk, scans: int, rng: np.random.Generator) -> np.ndarray:
    """Kinds [scans, side, side] around the walk's first poses, by one robot, whose faults are drawn afresh."""
    poses = np.ascontiguousarray(walk.poses[:scans], np.int64)
    grid = _with_glass(to_kinds(walk.layout.grid), rng)
    metres = sensor.cell * cast(grid[None], np.zeros(scans, np.int64), poses, sensor.paths)
    reach = min(sensor.range, SHORTEST_RANGE * (2 * sensor.range / SHORTEST_RANGE) ** rng.random())
    turns = (np.linspace(0, 1, metres.shape[1], endpoint=False) + rng.random((scans, 1))) % 1
    metres[turns >= rng.choice(FIELDS_OF_VIEW)] = 0
    if rng.random() < 0.5:  # the others draw floor along a ray with no return
        metres[metres > reach] = 0

    fringe = FRINGE * (rng.random((scans, 1)) < 0.3 * rng.random() ** 2)
    strays = rng.uniform(0, STRAY, metres.shape) * (rng.random(metres.shape) < 0.01 * rng.random() ** 3)
    overshot = np.where((metres > 0) & (fringe + strays > 0), metres + fringe + strays + sensor.cell / 2, 0)
    both = sensor.to_readings(np.concatenate([metres, overshot]), np.concatenate([poses, poses]))
    true, beyond = np.split(both.patches, 2)
    patches = np.where((true == UNSEEN) & (beyond == EMPTY), beyond, true)
    along = np.arange(patches.shape[1]) - patches.shape[1] // 2
    return patches * (sensor.cell * np.hypot(along[:, None], along) <= reach)


def _with_glass(kinds: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The grid as a laser meets it. Rays pass through some stretches of wall, and on through the outside."""
    panes = gaussian_filter(rng.standard_normal(kinds.shape), rng.uniform(0.7, 4))
    is_glass = panes > panes.std() * rng.uniform(1.8, 4)
    return np.where(is_glass | (kinds == OUTSIDE), np.uint8(EMPTY), kinds)
