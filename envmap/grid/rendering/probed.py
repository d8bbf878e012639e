"""A film of the map inside an agent's head."""

from collections.abc import Iterator, Mapping

import numpy as np
from PIL import Image

from envmap.grid.data.walks import Walk
from envmap.grid.mapping.drawing import tile_pixels
from envmap.grid.rendering.panels import map_panel, world_panel
from envmap.grid.sensors.patches import patches_of
from envmap.grid.world.cells import CODES
from envmap.reports.layout import labelled, page, row, with_footer

LEGEND = "Lit: cells that the agent has seen. Crossed: wrong cells."


def probed_frames(walk: Walk, drawn: Mapping[str, np.ndarray], seen: np.ndarray, heading: str) -> Iterator[Image.Image]:
    """The world beside each titled map. The kinds `drawn`, and `seen`, are [views, cells]."""
    size = walk.layout.size
    pixels = tile_pixels(size)
    for step, (grid, patch, lit) in enumerate(zip(walk.grids(), patches_of(walk.views), seen, strict=False)):
        world = labelled(world_panel(grid, walk.poses[: step + 1], patch, pixels), "World", "the view is lit")
        maps = [
            map_panel(CODES[kinds[step].reshape(size)], lit.reshape(size), grid, pixels, title).drawn()
            for title, kinds in drawn.items()
        ]
        yield with_footer(page(heading, row([world, *maps]), f"step {step}"), LEGEND)
