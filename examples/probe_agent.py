"""Ask what an agent's state knows about the world. This one remembers its last two views, and nothing older.

python examples/probe_agent.py
"""

from collections import deque
from typing import Any

import numpy as np

import envmap

WALL = 2
LEFT, FORWARD = 0, 2


class ShortMemory:
    """envmap makes one for each walk, calls it on each observation, and then reads `features()`."""

    def __init__(self) -> None:
        self.walls = deque([np.zeros((7, 7), bool)] * 2, maxlen=2)

    def __call__(self, obs: dict[str, Any]) -> int:
        self.walls.append(obs["image"][..., 0] == WALL)
        return LEFT if self.walls[-1][3, 5] else FORWARD

    def features(self) -> np.ndarray:
        return np.ravel(self.walls)


if __name__ == "__main__":
    result = envmap.probe(ShortMemory, episodes=100, steps=20, probe_steps=100, out="runs/short-memory")
    for name, scores in result["probes"].items():
        print(f"{name:8}{scores['in_view_accuracy']['mean']:8.1%}{scores['remembered_accuracy']['mean']:8.1%}")
