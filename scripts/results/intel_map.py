"""Draw a ROS map from the first scans of a CARMEN laser log, such as that of the Intel Research Lab.

python3 scripts/run.py python scripts/results/intel_map.py LOG.gz SCANS OUT.yaml
"""

import gzip
import sys
from itertools import islice

import numpy as np

import envmap
from envmap.grid.world.cells import CODES, EMPTY, UNSEEN, WALL

RESOLUTION = 0.05
NO_RETURN = 80.0
MARGIN = 8.0
WALL_SHARE = 0.25  # of the rays that reach a cell, those that must end in it


def read_beams(log: str, scans: int) -> tuple[np.ndarray, np.ndarray]:
    """The starts and the ends of those that returned, as complex metres."""
    with gzip.open(log, "rt") as file:
        rows = np.array(
            [line.split()[2:185] for line in islice(filter(lambda line: line.startswith("FLASER"), file), scans)], float
        )
    ranges = rows[:, :180]
    starts = np.broadcast_to(rows[:, 180:181] + 1j * rows[:, 181:182], ranges.shape)
    ends = starts + ranges * np.exp(1j * (rows[:, 182:] + np.radians(np.arange(180) - 90)))
    return starts[ranges < NO_RETURN], ends[ranges < NO_RETURN]


def occupancy(starts: np.ndarray, ends: np.ndarray) -> envmap.Plan:
    corner = complex(ends.real.min() - MARGIN, ends.imag.min() - MARGIN)
    size = [int((np.ptp(along) + 2 * MARGIN) / RESOLUTION) for along in (ends.real, ends.imag)]
    reached, ended = np.zeros((2, *size))
    for start, end in zip((starts - corner) / RESOLUTION, (ends - corner) / RESOLUTION, strict=True):
        ray = np.linspace(start, end, int(abs(end - start)) + 2)
        reached[ray.real.astype(int), ray.imag.astype(int)] += 1
        ended[int(end.real), int(end.imag)] += 1
    kinds = np.select([reached == 0, ended > WALL_SHARE * reached], [UNSEEN, WALL], EMPTY)
    return envmap.Plan(CODES[kinds[:, ::-1]], RESOLUTION, (corner.real, corner.imag, 0.0))


if __name__ == "__main__":
    occupancy(*read_beams(sys.argv[1], int(sys.argv[2]))).save(sys.argv[3])
