"""Draw examples/half-explored.yaml: what a laser scanner has seen of a generated floor, after half of it."""

from pathlib import Path

import numpy as np

import envmap
from envmap.agents.registry import open_agent
from envmap.config import BUILDINGS_MAPPER, CELL_METRES, SCORED_SURVEY
from envmap.core.seeding import rng_for
from envmap.grid.api.mapper import unwrap_mapper
from envmap.grid.data.walk_readings import sense_walk
from envmap.grid.world.cells import CODES, UNSEEN
from envmap.grid.world.splits import draw_layouts
from envmap.worlds.registry import resolve_world

OUT = Path(__file__).parents[2] / "examples" / "half-explored.yaml"

if __name__ == "__main__":
    mapper = envmap.load(BUILDINGS_MAPPER, "cpu")
    world = resolve_world(None, None, unwrap_mapper(mapper).network.manifest.world)
    rng = rng_for("example")
    (walk,) = open_agent(SCORED_SURVEY).walk(world, draw_layouts(world, "test", 1, rng), rng)
    belief = mapper.prior(walk.layout.grid.shape[:2])
    for scan, pose in zip(sense_walk(mapper.sensor, walk), walk.poses, strict=True):
        belief = mapper.update(belief, scan, pose)
    known = np.where(mapper.decode(belief).seen[..., None], walk.layout.grid, CODES[UNSEEN])
    envmap.Plan(known, CELL_METRES).save(OUT)
