"""Score a general mapper in families of worlds that it was not trained on.

    python3 scripts/run.py python scripts/results/new_worlds.py [valid | known] [MODEL] [--plans FOLDER]

Recipes are chosen on the `valid` families, and `known` ones were trained on. The others are for final scores only.
FOLDER holds MovingAI's maps.
"""

import argparse
from functools import partial
from pathlib import Path

import gymnasium as gym
import torch
from minigrid.core.constants import COLOR_NAMES
from minigrid.core.grid import Grid
from minigrid.core.world_object import Ball, Box, Key, Wall
from minigrid.envs import EmptyEnv

import envmap
from envmap.config import DEFAULT_ENV, GENERAL_MAPPER
from envmap.reports.tables import format_metric, text_table


class Scattered(EmptyEnv):
    """A room in which a fifth of the cells hold a wall, or else a thing."""

    def __init__(self, things: bool, **kwargs: object) -> None:
        super().__init__(size=14, agent_start_pos=None, max_steps=200, **kwargs)
        self.see_through_walls = False
        self.things = things

    def _gen_grid(self, width: int, height: int) -> None:
        self.grid = Grid(width, height)
        self.grid.wall_rect(0, 0, width, height)
        for _ in range((width - 2) * (height - 2) // 5):
            self.place_obj(self._rand_elem([Ball, Box, Key])(self._rand_elem(COLOR_NAMES)) if self.things else Wall())
        self.place_agent()


gym.register("ScatteredWalls-v0", partial(Scattered, things=False))
gym.register("ScatteredThings-v0", partial(Scattered, things=True))

FAMILIES = {
    "known": [
        DEFAULT_ENV,
        "MiniGrid-FourRooms-v0",
        "MiniGrid-DoorKey-8x8-v0",
        "MiniGrid-MultiRoom-N4-S5-v1",
        "MiniGrid-KeyCorridorS5R3-v0",
        "BabyAI-GoToLocal-v0",
    ],
    "valid": [
        "ScatteredWalls-v0",
        "ScatteredThings-v0",
        "MiniGrid-MemoryS13Random-v0",
        "BabyAI-FindObjS6-v0",
        "MiniGrid-BlockedUnlockPickup-v0",
        "MiniGrid-RedBlueDoors-8x8-v0",
        "MiniGrid-GoToDoor-8x8-v0",
    ],
    "test": [
        "BabyAI-GoTo-v0",
        "MiniGrid-ObstructedMaze-2Dlhb-v0",
        "MiniGrid-LockedRoom-v0",
        "MiniGrid-Playground-v0",
        "MiniGrid-Fetch-8x8-N3-v0",
        "BabyAI-MoveTwoAcrossS8N9-v0",
        "BabyAI-OneRoomS20-v0",
        "BabyAI-OpenDoorsOrderN4-v0",
    ],
}
TEST_PLANS = ("maze-32-32-2.map", "room-32-32-4.map")
BASELINES = ("walled-room", "occupancy")
TASKS = 20
WALKED = (0.25, 1.0)


def row(model: str, env: str, walked: float) -> list[str]:
    result = envmap.evaluate(model, env, episodes=TASKS, walked=walked, against=BASELINES, whole_maps=False)
    fair, fitted = result["against"].values()
    unseen = [format_metric("unseen", each["unseen_accuracy"]) for each in (result, fair, fitted)]
    lead = format_metric("unseen", fair["difference"]["unseen_accuracy"], signed=True)
    others = [format_metric(name, result[name]) for name in ("calibration_error", "recognition")]
    return [Path(env).name, f"{walked:.0%}", str(result["unseen_accuracy"]["n"]), *unseen, lead, *others]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--plans", type=Path)
    options = parser.parse_args()
    torch.set_num_threads(1)
    split = next((word for word in options.words if word in FAMILIES), "test")
    model = next((word for word in options.words if word != split), GENERAL_MAPPER)
    envs = FAMILIES[split] + [str(options.plans / name) for name in TEST_PLANS if options.plans]
    header = [
        "world",
        "walked",
        "tasks",
        "unseen right",
        *BASELINES,
        f"less {BASELINES[0]}",
        "calibration",
        "recognition",
    ]
    print(text_table(header, [row(model, env, walked) for env in envs for walked in WALKED]))
