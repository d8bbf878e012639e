"""Whole pictures: the frames of one mapper, of several mappers and explorers, and of a probe, and the gallery."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from PIL.Image import Image, fromarray

from envmap.config import PoseConfig
from envmap.grid.data.walks import Walk
from envmap.grid.localisation.free_poses import is_at
from envmap.grid.map_pictures import PANEL_SIDE, entropy_picture, heat_legend, with_legend
from envmap.grid.mapping.runner import Runner
from envmap.grid.rendering import panels
from envmap.grid.rendering.moments import Moment, moments_along
from envmap.grid.rendering.panels import map_panel, world_panel
from envmap.grid.sensors.readings import Readings
from envmap.grid.world.cells import to_kinds
from envmap.grid.world.legend import Legend
from envmap.grid.world.spec import WorldSpec
from envmap.reports.layout import GAP, Panel, add_label, page, row, stack, text, with_footer

MAPPING_PANELS = 4
PANELS_PER_ROW = 5
SMALL_PANEL = 187
PROBED_LEGEND = "On the maps, {}. Wrong cells are crossed."


def format_heading(world: WorldSpec, model: str, agent: str) -> str:
    """Paths go by their last part."""
    return f"{Path(world.env_id).name}   |   mapper: {Path(model).name}   |   agent: {Path(agent).name}"


def mapping_panels(moment: Moment, samples: int) -> list[Panel]:
    """The world, the reading, the map and its uncertainty, and then some `samples`."""
    pixels = moment.pixels()
    sensor = moment.runner.sensor
    legend = moment.legend
    world = _world(moment, pixels)
    reading = panels.reading_panel(sensor, moment.reading, world.picture.height, legend)
    drawn = _best_map(moment, pixels)._replace(legend=legend.caption)
    return [
        world,
        Panel(reading, sensor.reading_title, legend="facing up; dark is hidden" if sensor.shows_view else ""),
        drawn,
        Panel(entropy_picture(moment.maps.entropy[0], pixels, legend), "Uncertainty", legend=heat_legend(legend)),
        *(
            Panel(fromarray(legend.draw(grid, pixels, moment.maps.seen[0])), f"Sample {number}")
            for number, grid in enumerate(moment.samples(samples), start=1)
        ),
    ]


def _is_a_plan(moment: Moment) -> bool:
    return moment.legend.draws_a_plan(moment.pixels())


def _world(moment: Moment, pixels: int) -> Panel:
    picture = world_panel(moment.truth, moment.trail, moment.footprint, pixels, moment.legend)
    title = "True world" if moment.layout.is_whole else "All that the walk sees"
    if (track := moment.tracked) is None:
        return Panel(picture, title, legend="with the agent's trail" + "; yellow is in view" * _is_a_plan(moment))
    verdict = "right" if is_at(track.pose, moment.trail[-1]) else "wrong"
    figure = f"pose {verdict}, {track.confidence:.0%} sure"
    return Panel(panels.with_particles(picture, track, pixels), title, figure, "yellow: particles")


def _best_map(moment: Moment, pixels: int) -> Panel:
    if moment.likeliest is None:
        return _cell_by_cell(moment, pixels)
    return _with_agent(moment, moment.likeliest, pixels, "Likeliest map")


def _cell_by_cell(moment: Moment, pixels: int, title: str = "Predicted map") -> Panel:
    title = "The agent's own map" if moment.intent.maps else title if moment.runner.predicts else "Cells seen"
    return _with_agent(moment, moment.maps.kinds[0], pixels, title)


def _with_agent(moment: Moment, kinds: np.ndarray, pixels: int, title: str) -> Panel:
    panel = map_panel(kinds, moment.maps.seen[0], moment.judged_truth, pixels, title, moment.legend)
    moment.legend.with_agent(panel.picture, pixels, moment.pose, moment.intent.route)
    return panel


def mapping_frame(moment: Moment, samples: int, heading: str, counter: str) -> Image:
    """`mapping_panels` on a page."""
    per_row = MAPPING_PANELS // 2 if _is_a_plan(moment) else MAPPING_PANELS
    body = _wrap([panel.drawn() for panel in mapping_panels(moment, samples)], per_row)
    return page(
        heading, with_legend(body, moment.legend), f"score {moment.score:.3g}    " * (moment.score >= 1) + counter
    )


def side_by_side_frames(
    walk: Walk, runners: Mapping[str, Runner], paste: bool, pose_config: PoseConfig, heading: str
) -> Iterator[Image]:
    """The true world beside several mappers' maps of one walk."""
    for moments in zip(*(moments_along(runner, walk, paste, pose_config) for runner in runners.values()), strict=True):
        first = moments[0]
        pixels = first.pixels(SMALL_PANEL)
        body = [add_label(world_panel(first.truth, first.trail, first.footprint, pixels, first.legend), "True world")]
        body += [_cell_by_cell(moment, pixels, name).drawn() for name, moment in zip(runners, moments, strict=True)]
        yield page(heading, with_legend(_wrap(body), first.legend), f"step {first.step} / {len(walk.actions)}")


def race_frames(walks: Mapping[str, Walk], runner: Runner, pose_config: PoseConfig, heading: str) -> Iterator[Image]:
    """Explorers side by side in one layout, each above its map. One that has ended waits for the others."""
    longest = max(len(walk.actions) for walk in walks.values())
    coming = {name: moments_along(runner, walk, True, pose_config) for name, walk in walks.items()}
    latest: dict[str, Moment] = {}
    for step in range(longest + 1):
        columns = []
        for name, walk in walks.items():
            latest[name] = moment = next(coming[name], None) or latest[name]
            pixels = moment.pixels()
            world = _world(moment, pixels).picture
            doubt = f"{moment.maps.expected_errors[0]:.1f} expected to be wrong"
            body = [
                add_label(world, name, f"ended at step {moment.step}" if moment.step == len(walk.actions) else ""),
                _cell_by_cell(moment, pixels).drawn(),
                add_label(entropy_picture(moment.maps.entropy[0], pixels, moment.legend), "Uncertainty", doubt),
            ]
            columns.append(stack(body, gap=4))
        yield page(heading, with_legend(row(columns, 2 * GAP), runner.network.legend), f"step {step} / {longest}")


def gallery(moments: Sequence[Moment], heading: str) -> Image:
    """Each true map, with the map predicted for it beneath."""
    pairs = []
    for number, moment in enumerate(moments, start=1):
        pixels = moment.pixels(SMALL_PANEL)
        true = stack(
            [text(f"True {number}"), world_panel(moment.truth, moment.trail, None, pixels, moment.legend)], gap=0
        )
        pairs.append(stack([true, _best_map(moment, pixels).drawn()], gap=4))
    return page(heading, with_legend(_wrap(pairs), moments[0].legend))


def _wrap(images: Sequence[Image], per_row: int = PANELS_PER_ROW) -> Image:
    return stack([row(images[first : first + per_row]) for first in range(0, len(images), per_row)])


def probed_frames(
    walk: Walk, views: Readings, drawn: Mapping[str, np.ndarray], seen: np.ndarray, heading: str, legend: Legend
) -> Iterator[Image]:
    """The world beside each titled map. The kinds `drawn`, and `seen`, are [views, cells]."""
    size = walk.layout.size
    pixels = legend.cell_pixels(size, PANEL_SIDE)
    for step, (grid, lit) in enumerate(zip(map(to_kinds, walk.grids()), seen, strict=False)):
        world = world_panel(grid, walk.sensor_poses[: step + 1], views[np.array([step])], pixels, legend)
        maps = [
            map_panel(kinds[step].reshape(size), lit.reshape(size), grid, pixels, title, legend).drawn()
            for title, kinds in drawn.items()
        ]
        body = with_legend(row([add_label(world, "World", "the view is lit"), *maps]), legend)
        yield with_footer(page(heading, body, f"step {step}"), PROBED_LEGEND.format(legend.caption))
