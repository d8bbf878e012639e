"""Score a general mapper in families of worlds that it was not trained on.

    python3 scripts/run.py python scripts/results/new_worlds.py [valid] [MODEL]

Recipes are chosen on the `valid` families. The others are for final scores only.
"""

import sys

import envmap
from envmap.config import GENERAL_MAPPER
from envmap.reports.tables import format_metric, text_table

FAMILIES = {
    "valid": [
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
        "MiniGrid-MemoryS13Random-v0",
    ],
}
FLOORS = ("walled-room", "occupancy")
TASKS = 20
WALKED = (0.25, 1.0)


def row(model: str, env: str, walked: float) -> list[str]:
    result = envmap.evaluate(model, env, episodes=TASKS, walked=walked, against=FLOORS, whole_maps=False)
    fair, fitted = result["against"].values()
    unseen = [format_metric("unseen", each["unseen_accuracy"]) for each in (result, fair, fitted)]
    lead = format_metric("unseen", fair["difference"]["unseen_accuracy"], signed=True)
    calibration = format_metric("calibration", result["calibration_error"])
    return [env, f"{walked:.0%}", str(result["unseen_accuracy"]["n"]), *unseen, lead, calibration]


if __name__ == "__main__":
    split = "valid" if "valid" in sys.argv else "test"
    model = next((name for name in sys.argv[1:] if name != split), GENERAL_MAPPER)
    header = ["world", "walked", "tasks", "unseen cells right", *FLOORS, f"less {FLOORS[0]}", "calibration error"]
    print(text_table(header, [row(model, env, walked) for env in FAMILIES[split] for walked in WALKED]))
