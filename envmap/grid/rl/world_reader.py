"""Reading an env that the user steps, by the `World` that describes it."""

from typing import Any

import gymnasium as gym
import numpy as np

from envmap.config import LARGEST_GRID
from envmap.errors import require
from envmap.grid.data.recordings import EpisodeParser, to_numbers
from envmap.grid.model.manifest import MapperManifest
from envmap.grid.own.choice import load_world
from envmap.grid.own.live import parse_world_size
from envmap.grid.world.legend import Legend
from envmap.grid.world.own import SHIPPED_WORLDS, World


class WorldReader:
    """Of the true layout it reads the size alone."""

    def __init__(self, world: World, parser: EpisodeParser, usual_size: tuple[int, int]) -> None:
        self.world = world
        self.parser = parser
        self.usual_size = usual_size
        self.grows = False  # whether nobody has said how large this episode's map is

    @staticmethod
    def for_mapper(manifest: MapperManifest, given: Any) -> "WorldReader":
        """Fails unless the mapper was made for such a world. A shipped world's mapper needs none to be `given`."""
        spec = manifest.world
        require(spec.own, "This mapper is for MiniGrid. Leave world out, or train one: envmap.train(world, out).")
        assert spec.own
        given = spec.env_id if given is None and spec.env_id in SHIPPED_WORLDS else given
        world = load_world(given) if isinstance(given, str) else given
        require(isinstance(world, World), "This mapper is not for MiniGrid. Pass world=, an instance of your World.")
        parser = EpisodeParser(spec.own, parse_world_size(world.size))
        names = spec.own.legend.names
        require(Legend.from_classes(world.classes).names == names, f"This mapper is for the classes {list(names)}.")
        require(world.sensor == parser.sensor, f"This mapper is for {parser.sensor!r}, not {world.sensor!r}.")
        return WorldReader(world, parser, spec.size)

    def find_size(self, env: gym.Env | None) -> tuple[int, ...]:
        """After a reset of `env`, or before any."""
        layout = None if env is None or self.parser.size else self.world.layout(env)
        self.grows = layout is None and not self.parser.size
        return self.parser.size or self.usual_size if layout is None else np.shape(layout)

    def read(self, env: gym.Env, observation: Any) -> np.ndarray:
        return self.parser.parse_readings([self.world.reading(env, observation)])[0]

    def find_pose(self, env: gym.Env, size: tuple[int, int]) -> tuple[np.ndarray, tuple[int, int]]:
        """The agent's, and the size that the map must now have."""
        given = to_numbers(self.world.pose(env), "The poses")
        require(given.shape in ((2,), (3,)), f"pose() must return (x, y) or (x, y, heading), not {given.tolist()}.")
        sensor: Any = self.parser.sensor
        (pose,) = sensor.parse_poses(given[None], (LARGEST_GRID, LARGEST_GRID) if self.grows else size)
        if (pose[:2] < size).all():
            return pose, size
        width, height = (
            np.where(pose[:2] < size, size, pose[:2] + sensor.window.reach + 1).clip(max=LARGEST_GRID).tolist()
        )
        return pose, (int(width), int(height))
