"""The speed of scanning and of completing buildings."""

import numpy as np
import torch

import envmap
from envmap.config import BUILDINGS_MAPPER, CELL_METRES
from envmap.grid.world.cells import CODES, EMPTY, UNSEEN, WALL

from .maps import stock_steps
from .timing import Figures, Job, in_turns, make_job

SCANS = 20


def rooms(metres: tuple[int, int], resolution: float) -> np.ndarray:
    """Kinds [x, y] of a floor with rooms of 4 x 4 m, each open to the next."""
    x, y = (np.arange(round(side / resolution)) * resolution % 4 for side in metres)
    is_wall = ((x < 0.15)[:, None] & (np.abs(y - 2) > 0.5)) | ((y < 0.15) & (np.abs(x - 2) > 0.5)[:, None])
    return np.pad(np.where(is_wall, WALL, EMPTY)[1:-1, 1:-1], 1, constant_values=WALL)


def scans(side: int) -> Job:
    """Reading and fusing, in the middle of a square floor of so many metres."""
    mapper = envmap.load(BUILDINGS_MAPPER)
    env = envmap.PlanEnv(envmap.Plan(CODES[rooms((side, side), CELL_METRES)], start=(110, 110, 0)))
    env.reset(seed=0)
    prior = mapper.prior((env.width, env.height))
    return make_job(lambda: [mapper.update(prior, mapper.sensor.read(env), (110, 110, 0)) for _ in range(SCANS)], SCANS)


def scanning() -> Figures:
    small, large = in_turns(scans(44), scans(140), rounds=7)
    return {"44_m_milliseconds": 1e3 * small, "140_m_times_44_m": large / small}


def completing() -> Figures:
    """Half of a floor of 60 x 20 m, at 0.05 m, on two threads."""
    torch.set_num_threads(2)
    kinds = rooms((60, 20), 0.05)
    kinds[len(kinds) // 2 :] = UNSEEN
    plan = envmap.Plan(CODES[kinds], 0.05)
    completed, stock = in_turns(make_job(lambda: envmap.complete(plan), 1), stock_steps(), rounds=7)
    return {"seconds": completed, "in_stock_steps": completed / stock}


def look(side: int, resolution: float) -> Job:
    """On two thirds of a square floor of so many metres."""
    kinds = rooms((side, side), resolution)
    kinds[2 * len(kinds) // 3 :] = UNSEEN
    plan = envmap.Plan(CODES[kinds], resolution)
    return make_job(lambda: envmap.look_next(plan, (2, 2, 0)), 1)


def looking_next() -> Figures:
    usual, fine, wide, stock = in_turns(look(40, 0.05), look(40, 0.0158), look(126, 0.05), stock_steps(), rounds=3)
    return {
        "seconds": usual,
        "in_stock_steps": usual / stock,
        "10x_pixels_by_resolution": fine / usual,
        "10x_pixels_by_area": wide / usual,
    }


ROWS = [scanning, completing, looking_next]
