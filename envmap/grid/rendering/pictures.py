"""Whole pictures: the GIF of one mapper, the GIFs of several mappers and explorers, and the gallery."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL.Image import Image

from envmap import storage
from envmap.grid.data.sensing import sense_walk
from envmap.grid.data.walks import Walk
from envmap.grid.mapping.belief import Belief
from envmap.grid.mapping.drawing import HEAT_LEGEND, entropy_picture, tile_pixels
from envmap.grid.mapping.estimate import Estimate
from envmap.grid.mapping.mapper import Mapper, network_of
from envmap.grid.rendering import panels
from envmap.grid.rendering.panels import map_panel, world_panel, wrong_caption
from envmap.grid.sensors.base import Sensor
from envmap.grid.sensors.pixels import Pixels
from envmap.grid.sensors.readings import Readings
from envmap.grid.sensors.symbolic import Symbolic
from envmap.grid.world.worlds import World
from envmap.progress import progress
from envmap.reports.gifs import gif_pieces
from envmap.reports.layout import GAP, labelled, page, row, stack, text

FRAME_MS = 280
FIRST_FRAME_MS = 900
LAST_FRAME_MS = 2500
LONG_WALK = 60  # steps, from which frames are fast
FAST_FRAME_MS = 100  # an explorer's GIF would otherwise last minutes
PANELS_PER_ROW = 5
SMALL_PANEL = 187


class Moment(NamedTuple):
    """One reading, and the map after it."""

    reading: np.ndarray
    patch: np.ndarray  # its footprint
    estimate: Estimate

    @staticmethod
    def of(mapper: Mapper, belief: Belief, reading: np.ndarray, pose: np.ndarray, paste: bool = True) -> "Moment":
        """`belief` has taken the reading in."""
        patch = Readings.of(network_of(mapper).inputs.sensor, reading[None], pose[None]).patches[0]
        return Moment(reading, patch, mapper.decode(belief, paste))


def moments_along(mapper: Mapper, walk: Walk, paste: bool) -> list[Moment]:
    """One for each of the walk's views."""
    belief = mapper.prior(walk.layout.size)
    moments = []
    for reading, pose in zip(sense_walk(mapper.sensor, walk), walk.poses, strict=True):
        belief = mapper.update(belief, reading, pose)
        moments.append(Moment.of(mapper, belief, reading, pose, paste))
    return moments


def heading_of(world: World, model: str, agent: str) -> str:
    """Folders go by their last part."""
    return f"{world.env_id}   |   mapper: {Path(model).name}   |   agent: {Path(agent).name}"


def mapping_frame(
    truth: np.ndarray, trail: np.ndarray, sensor: Sensor, moment: Moment, heading: str, counter: str
) -> Image:
    """The world, the reading, the map and its uncertainty, after the poses `trail` [views, 3]."""
    pixels = tile_pixels(truth.shape[:2])
    world = world_panel(truth, trail, moment.patch, pixels)
    estimate = moment.estimate
    is_a_view = isinstance(sensor, Symbolic | Pixels)
    title = "Agent's view" if is_a_view and sensor.exact else f"{type(sensor).__name__} reading"
    lit = "seen cells are" if is_a_view else "the footprints are"
    reading = panels.reading_panel(sensor, moment.reading, world.height)
    body = [
        labelled(world, "True world", "with the agent's trail"),
        labelled(reading, title, "facing up; dark is hidden" if is_a_view else ""),
        labelled(map_panel(estimate, truth, pixels), "Predicted map", f"{wrong_caption(estimate, truth)}; {lit} lit"),
        labelled(entropy_picture(estimate.entropy, pixels), "Uncertainty", HEAT_LEGEND),
    ]
    return page(heading, row(body), counter)


def mapping_frames(walk: Walk, sensor: Sensor, moments: Sequence[Moment], heading: str) -> Iterator[Image]:
    """A frame for each view of the walk."""
    for step, (moment, truth) in enumerate(zip(moments, walk.grids(), strict=True)):
        counter = f"step {step} / {len(walk.actions)}"
        yield mapping_frame(truth, walk.poses[: step + 1], sensor, moment, heading, counter)


def side_by_side_frames(walk: Walk, moments: Mapping[str, Sequence[Moment]], heading: str) -> Iterator[Image]:
    """The true world beside several mappers' maps of one walk."""
    pixels = tile_pixels(walk.layout.grid.shape[:2], SMALL_PANEL)
    for step, (first, truth) in enumerate(zip(next(iter(moments.values())), walk.grids(), strict=True)):
        body = [labelled(world_panel(truth, walk.poses[: step + 1], first.patch, pixels), "True world")]
        for name, own in moments.items():
            estimate = own[step].estimate
            body.append(labelled(map_panel(estimate, truth, pixels), name, wrong_caption(estimate, truth)))
        yield page(heading, _wrapped(body), f"step {step} / {len(walk.actions)}")


def race_frames(walks: Mapping[str, Walk], mapper: Mapper, heading: str) -> Iterator[Image]:
    """Explorers side by side in one layout, each above its map. One that has ended waits for the others."""
    longest = max(len(walk.actions) for walk in walks.values())
    moments = {name: moments_along(mapper, walk, paste=True) for name, walk in walks.items()}
    for step in range(longest + 1):
        columns = []
        for name, walk in walks.items():
            own = min(step, len(walk.actions))
            pixels = tile_pixels(walk.layout.size)
            truth = walk.grid_at(own)
            _, patch, estimate = moments[name][own]
            world = world_panel(truth, walk.poses[: own + 1], patch, pixels)
            doubt = f"{estimate.expected_errors:.1f} expected to be wrong"
            body = [
                labelled(world, name, f"ended at step {own}" if own == len(walk.actions) else ""),
                labelled(map_panel(estimate, truth, pixels), "Predicted map", wrong_caption(estimate, truth)),
                labelled(entropy_picture(estimate.entropy, pixels), "Uncertainty", doubt),
            ]
            columns.append(stack(body, gap=4))
        yield page(heading, row(columns, 2 * GAP), f"step {step} / {longest}")


def gallery(walks: Sequence[Walk], estimates: Sequence[Estimate], heading: str) -> Image:
    """Each true map, with the map predicted after its walk beneath it."""
    pixels = tile_pixels(walks[0].layout.grid.shape[:2], SMALL_PANEL)
    pairs = []
    for number, (walk, estimate) in enumerate(zip(walks, estimates, strict=True), start=1):
        truth = walk.grid_at(len(walk.actions))
        true = stack([text(f"True {number}"), world_panel(truth, walk.poses, None, pixels)], gap=0)
        predicted = labelled(map_panel(estimate, truth, pixels), f"Predicted {number}", wrong_caption(estimate, truth))
        pairs.append(stack([true, predicted], gap=4))
    return page(heading, _wrapped(pairs))


def _wrapped(images: Sequence[Image]) -> Image:
    return stack([row(images[first : first + PANELS_PER_ROW]) for first in range(0, len(images), PANELS_PER_ROW)])


def write_gif(path: Path, frames: Iterator[Image], count: int) -> None:
    """Of `count` frames. It loops, and rests on the first and the last."""
    between = FRAME_MS if count <= LONG_WALK else FAST_FRAME_MS
    durations = [LAST_FRAME_MS if n == count - 1 else between if n else FIRST_FRAME_MS for n in range(count)]
    with storage.replacing(path) as file, progress(f"drawing {path.name}", count) as report:
        for done, piece in enumerate(gif_pieces(zip(frames, durations, strict=True))):
            file.write(piece)
            report(done, "")
