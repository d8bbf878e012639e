"""Draw examples/pictures: five examples of three kinds of MiniGrid world, and new pictures of those and of a fourth."""

from pathlib import Path

import gymnasium as gym
import minigrid
from PIL import Image

FOLDER = Path(__file__).parents[2] / "examples" / "pictures"
KNOWN = {"lava": "LavaCrossingS9N2", "maze": "SimpleCrossingS9N3", "door": "DoorKey-8x8"}
UNKNOWN = "Dynamic-Obstacles-8x8"


def draw(world: str, seed: int, path: Path) -> None:
    env = gym.make(f"{minigrid.__name__}:MiniGrid-{world}-v0", render_mode="rgb_array", tile_size=14, highlight=False)
    env.reset(seed=seed)
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(env.render()).quantize(32).save(path, optimize=True)  # type: ignore[arg-type]


if __name__ == "__main__":
    for name, world in KNOWN.items():
        for seed in range(5):
            draw(world, seed, FOLDER / "known" / name / f"{seed}.png")
    for number, world in enumerate([*KNOWN.values(), UNKNOWN] * 2):
        draw(world, 10 + number, FOLDER / "new" / f"{number}.png")
