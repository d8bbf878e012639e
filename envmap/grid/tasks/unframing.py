"""Training tasks for a map with no given frame: each layout lies anywhere on a larger canvas.

A camera's is also turned, and has an obstacle all round it, so that the prior learns to find a world's lattice and
its outer wall in what was seen.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from envmap.grid.data.recordings import nearest_cells
from envmap.grid.data.walks import Walk, WalkPair
from envmap.grid.model.network import MapNetwork
from envmap.grid.world.cells import CODES, UNSEEN

WIDEST_MARGINS = 10  # cells, on both sides together


def unframe(episodes: Sequence[WalkPair], network: MapNetwork, rng: np.random.Generator) -> list[WalkPair]:
    """Episodes of one size, on a canvas of another."""
    is_a_camera = network.sensor.has_free_poses
    size = np.array(episodes[0].support.layout.size)
    canvas = (np.full(2, size.max()) if is_a_camera else size) + rng.integers(2, WIDEST_MARGINS + 1)
    has_outer_wall = is_a_camera and len(network.obstacles) and episodes[0].support.layout.is_whole
    outside = network.obstacles[0] if has_outer_wall else UNSEEN
    moved = []
    for episode in episodes:
        corner = rng.integers(1, canvas - size)
        turns = int(rng.integers(4)) * is_a_camera
        walks = (_turn(_place(walk, corner, canvas, outside), turns) for walk in (episode.support, episode.query))
        moved.append(WalkPair(*walks))
    return moved


def _place(walk: Walk, corner: np.ndarray, canvas: np.ndarray, outside: int) -> Walk:
    grid = np.tile(CODES[outside], (*canvas, 1))
    grid[*map(slice, corner, corner + walk.layout.size)] = walk.layout.grid
    return replace(walk.moved(corner), layout=replace(walk.layout, grid=grid))


def _turn(walk: Walk, turns: int) -> Walk:
    """A camera's walk on a square layout, after so many quarter turns from +x towards +y."""
    side = walk.layout.size[0]
    for _ in range(turns):
        x, y, heading = walk.sensor_poses.T
        poses = np.column_stack([side - y, x, heading + np.pi / 2])
        step, column, row, *code = walk.changes.T
        walk = replace(
            walk,
            layout=replace(walk.layout, grid=np.rot90(walk.layout.grid)),
            poses=nearest_cells(poses).astype(np.int16),
            changes=np.column_stack([step, side - 1 - row, column, *code]),
            free_poses=poses,
        )
    return walk
