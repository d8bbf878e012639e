"""What a camera can see of a map: rays from it, which stop at walls."""

import math

import numpy as np

from envmap.grid.world.jit import compiled

STRIDE = 0.3  # cells along a ray
RAYS_PER_CELL = 1.0  # at the end of their reach


@compiled
def cast_sight(seen: np.ndarray, walls: np.ndarray, pose: np.ndarray, radians: float, reach: float) -> None:
    """Mark in `seen` the cells within `reach` that a view so many `radians` wide shows. Both grids are bool [x, y]."""
    for angle in np.linspace(-radians / 2, radians / 2, 2 + int(RAYS_PER_CELL * radians * reach)):
        step_x = STRIDE * math.cos(pose[2] + angle)
        step_y = STRIDE * math.sin(pose[2] + angle)
        for steps in range(1 + int(reach / STRIDE)):
            x = math.floor(pose[0] + steps * step_x)
            y = math.floor(pose[1] + steps * step_y)
            if not (0 <= x < walls.shape[0] and 0 <= y < walls.shape[1]):
                break
            seen[x, y] = True
            if walls[x, y] and (x, y) != (math.floor(pose[0]), math.floor(pose[1])):
                break


@compiled
def find_in_sight(walls: np.ndarray, stood: np.ndarray, reach: float) -> np.ndarray:
    """The cells that are in sight from the middle of any that was `stood` in. All are bool [maps, x, y]."""
    seen = np.zeros(walls.shape, np.bool_)
    for item, x, y in np.argwhere(stood):
        cast_sight(seen[item], walls[item], np.array([x + 0.5, y + 0.5, 0.0]), 2 * np.pi, reach)
    return seen
