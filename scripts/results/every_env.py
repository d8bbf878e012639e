"""Map a 100-step random walk in every MiniGrid and BabyAI id with the general mapper, and check each map.

python3 scripts/run.py python scripts/results/every_env.py [ID...]
"""

import sys
from contextlib import redirect_stdout
from io import StringIO

import gymnasium as gym
import numpy as np
import torch

import envmap
from envmap.config import GENERAL_MAPPER

STEPS = 100


def stock_ids() -> list[str]:
    return [name for name in gym.registry if name.startswith(("MiniGrid-", "BabyAI-"))]


def stock_can_make(env_id: str) -> bool:
    try:
        gym.make(env_id).reset(seed=0)
    except (OSError, ImportError, gym.error.Error):
        return False
    return True


def cells_in_view(mapper: envmap.Mapper, env_id: str) -> np.ndarray:
    """Over all steps: how many cells were in view, and how many of them the map and the decoder alone got right."""
    env = envmap.MapWrapper(gym.make(env_id), mapper)
    counts = np.zeros(3, int)
    world = env.unwrapped
    ended = True
    env.action_space.seed(0)
    for step in range(STEPS + 1):
        if ended:
            obs, info = env.reset(seed=step)
            ended = False
        else:
            obs, _, terminated, truncated, info = env.step(env.action_space.sample())
            ended = terminated or truncated
        truth = world.grid.encode()  # type: ignore[attr-defined]
        places = {cell: world.relative_coords(*cell) for cell in np.ndindex(truth.shape[:2])}  # type: ignore[attr-defined]
        x, y = np.array([cell for cell, at in places.items() if at and obs["image"][at][0]]).T
        maps = (truth, info["map"].grid, mapper.decode(env.belief, paste=False).grid)
        counts += [(grid[x, y] == truth[x, y]).all(axis=1).sum() for grid in maps]
    return counts


def main(ids: list[str]) -> int:
    torch.set_num_threads(1)
    mapper = envmap.load(GENERAL_MAPPER, "cpu")
    with redirect_stdout(StringIO()):
        counts = {name: cells_in_view(mapper, name) for name in ids if stock_can_make(name)}
    for name, (cells, pasted, decoded) in counts.items():
        if min(pasted, decoded) < cells:
            print(
                f"{name}: of {cells} cells in view, {cells - pasted} wrong, and {cells - decoded} by the decoder alone"
            )
    cells, pasted, decoded = np.sum(list(counts.values()), axis=0)
    print(f"Stock MiniGrid cannot make: {', '.join(name for name in ids if name not in counts) or 'none'}.")
    print(
        f"{len(counts)} ids mapped. Of {cells:,} cells in view, {pasted:,} right, and {decoded:,} by the decoder alone."
    )
    return int(pasted < cells)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or stock_ids()))
