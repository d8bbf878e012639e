"""Tracking with no start pose: finding oneself in a known map, being carried off, and mapping in one's own frame.

python3 scripts/run.py python scripts/results/tracking.py [valid]
"""

import sys
from collections.abc import Iterator
from itertools import accumulate

import numpy as np
import torch

import envmap
from envmap.agents.registry import open_agent
from envmap.config import DEFAULT_ENV, GENERAL_MAPPER, Split
from envmap.core.seeding import rng_for
from envmap.grid.data.walk_readings import sense_walk
from envmap.grid.data.walks import Walk
from envmap.grid.rl.agents import WrappedAgent
from envmap.grid.world.sight import HEADINGS
from envmap.grid.world.splits import draw_layouts
from envmap.reports.metrics import estimate_mean
from envmap.reports.tables import format_metric, text_table
from envmap.worlds.registry import resolve_world

SLIP = 0.2
WALKS = {"crossing": 200, "crossing-noisy": 50, "crossing-camera": 30, GENERAL_MAPPER: 20}
STEPS = 20


def tracks(tracker: envmap.Tracker, track: envmap.Track, walk: Walk, first: int, steps: int) -> Iterator[envmap.Track]:
    """`track`, and those after each of the walk's steps from number `first` on."""
    readings = sense_walk(tracker.mapper.sensor, walk)[first + 1 :]
    moves = zip(walk.actions[first : first + steps], readings, strict=False)
    return accumulate(moves, lambda before, move: tracker.update(before, *move), initial=track)


def in_a_known_map(mapper: envmap.Mapper, mapping: Walk, walk: Walk, rng: np.random.Generator) -> list[bool]:
    """Whether the pose is right 20 steps after waking anywhere on `walk`, and 20 after being put anywhere else."""
    belief = mapper.prior(mapping.layout.size)
    for reading, pose in zip(sense_walk(mapper.sensor, mapping), mapping.poses, strict=True):
        belief = mapper.update(belief, reading, pose)
    tracker = envmap.Tracker(mapper, SLIP)
    wakes, lands = rng.integers(len(walk.actions) - STEPS, size=2).tolist()
    track = tracker.reset(sense_walk(mapper.sensor, walk)[wakes], belief=belief)
    *_, found = tracks(tracker, track, walk, wakes, STEPS)
    *_, recovered = tracks(tracker, found, walk, lands, STEPS)
    return [found.pose == tuple(walk.poses[wakes + STEPS]), recovered.pose == tuple(walk.poses[lands + STEPS])]


def in_its_own_frame(mapper: envmap.Mapper, walk: Walk) -> float:
    """The share of steps with the right pose, as seen from the start."""
    tracker = envmap.Tracker(mapper, SLIP)
    first = tracker.reset(walk.views[0], size=walk.layout.size)
    believed = np.array([track.pose for track in tracks(tracker, first, walk, 0, len(walk.actions))])
    return (from_the_start(believed) == from_the_start(walk.poses))[1:].all(axis=1).mean()


def from_the_start(poses: np.ndarray) -> np.ndarray:
    axes = HEADINGS[[poses[0, 2], (poses[0, 2] + 1) % 4]]
    return np.column_stack([(poses[:, :2] - poses[0, :2]) @ axes.T, (poses[:, 2] - poses[0, 2]) % 4])


def row(name: str, split: Split) -> list[str]:
    mapper = envmap.load(name)
    world = resolve_world(DEFAULT_ENV)
    rng = rng_for("tracking", split)
    layouts = draw_layouts(world, split, WALKS[name], rng)
    walker = WrappedAgent(open_agent("least-visited"), SLIP)
    walks = walker.walk(world, layouts, rng)
    if mapper.size is None:
        columns = [[], [], [in_its_own_frame(mapper, walk) for walk in walks]]
    else:
        mappings = open_agent("crossing-explorer").walk(world, layouts, rng, limit=200)
        verdicts = [in_a_known_map(mapper, *pair, rng) for pair in zip(mappings, walks, strict=True)]
        columns = [*np.transpose(verdicts), []]
    return [name, str(len(walks)), *(format_metric("rate", estimate_mean(column, "walks")) for column in columns)]


if __name__ == "__main__":
    torch.set_num_threads(1)
    header = ["mapper", "walks", "found", "recovered", "own frame"]
    print(text_table(header, [row(name, "valid" if "valid" in sys.argv else "test") for name in WALKS]))
