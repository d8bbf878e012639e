"""A film of the map inside an agent's head."""

from collections.abc import Iterator, Mapping

import numpy as np
from PIL import Image

from envmap.grid.data.walks import Walk
from envmap.grid.map_pictures import tile_pixels
from envmap.grid.rendering.panels import map_panel, world_panel
from envmap.grid.sensors.readings import Readings
from envmap.grid.world.cells import kinds_of
from envmap.reports.layout import labelled, page, row, with_footer

LEGEND = "Lit: cells that the agent has seen. Crossed: wrong cells."


def probed_frames(walk: Walk, drawn: Mapping[str, np.ndarray], seen: np.ndarray, heading: str) -> Iterator[Image.Image]:
    """The world beside each titled map. The kinds `drawn`, and `seen`, are [views, cells]."""
    size = walk.layout.size
    pixels = tile_pixels(size)
    for step, (grid, lit) in enumerate(zip(map(kinds_of, walk.grids()), seen, strict=False)):
        view = Readings.from_views(walk.views[[step]], walk.poses[[step]])
        world = labelled(world_panel(grid, walk.poses[: step + 1], view, pixels), "World", "the view is lit")
        maps = [
            map_panel(kinds[step].reshape(size), lit.reshape(size), grid, pixels, title).drawn()
            for title, kinds in drawn.items()
        ]
        yield with_footer(page(heading, row([world, *maps]), f"step {step}"), LEGEND)
