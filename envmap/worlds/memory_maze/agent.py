"""The agent of Memory Maze's game: a tracker, a mapper and a planner. It learns nothing from rewards."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from PIL import ImageColor

from envmap.config import TARGETS_MAPPER, PoseConfig
from envmap.errors import EnvmapError, require
from envmap.grid.data.recordings import EpisodeParser
from envmap.grid.data.walks import Policy
from envmap.grid.localisation.free_poses import FreePoseFilter, FreeState
from envmap.grid.localisation.predicted_maps import BeliefMaps
from envmap.grid.mapping.knowledge import Knowledge
from envmap.grid.mapping.loading import open_runner
from envmap.grid.mapping.patches import PatchedBelief
from envmap.grid.mapping.runner import DecodedMaps, Runner
from envmap.grid.rl.agents import Agent
from envmap.grid.sensors.registry import sensor_of
from envmap.grid.world.batch import Batch
from envmap.grid.world.intents import Intent
from envmap.grid.world.spec import WorldSpec
from envmap.worlds.memory_maze.env import BORDER_SHADE
from envmap.worlds.memory_maze.planner import Planner
from envmap.worlds.memory_maze.steering import Steering

STEPS_PER_PLAN = 2  # and for each picture that goes into the map
PARTICLES = 16
Told = Literal["nothing", "the first pose", "poses", "the maze"]


@dataclass(frozen=True, eq=False)
class TargetSeeker(Agent):
    """Goes to the class whose colour the picture's border has. It is `told` more only as a control."""

    name: str = "memory-maze"
    runner: Runner | None = None  # by default, the shipped mapper
    told: Told = "nothing"
    needs_env = False
    reads_poses = False
    keeps_map = True

    @cached_property
    def mapper(self) -> Runner:
        return self.runner or open_runner(TARGETS_MAPPER)

    @property
    def home(self) -> WorldSpec:
        return self.mapper.network.manifest.world

    def check_fits(self, world: WorldSpec) -> None:
        require(sensor_of(world.facts).has_free_poses, f"{self.name} needs a camera, as in --env MemoryMaze-9x9-v0.")

    def with_mapper(self, runner: Runner) -> Agent:
        return replace(self, runner=runner)

    def find_mapper(self, world: WorldSpec) -> Runner:
        return self.mapper

    def play(self, rng: np.random.Generator) -> "Game":
        return Game(self.mapper, rng)

    def start(self, batch: Batch, rng: np.random.Generator) -> Policy:
        self.mapper.network.manifest.check_fits(batch.world)
        games = [Game(self.mapper, rng, self.told) for _ in batch.poses]

        def act(readings: np.ndarray, poses: np.ndarray) -> np.ndarray:
            actions = np.zeros(len(games), np.int64)
            for env in np.flatnonzero(~batch.ended):
                told = {"nothing": (), "the maze": (poses[env], batch.grids[env])}.get(self.told, (poses[env],))
                actions[env] = games[env](readings[env], *told)
            batch.note_intents(lambda env: games[env].intent())
            return actions

        return act


class Game:
    """One episode of the agent's."""

    def __init__(self, runner: Runner, rng: np.random.Generator, told: Told = "nothing") -> None:
        network = runner.network
        if not network.manifest.motion:
            raise EnvmapError("This agent needs a mapper that was trained on walks with their actions.")
        self.runner = runner
        self.told = told
        self.parser = EpisodeParser(network.manifest.world.facts)
        self.filter = FreePoseFilter(
            runner, PoseConfig("tracked", particles=PARTICLES), int(rng.integers(2**31)), STEPS_PER_PLAN
        )
        self.planner = Planner(network, Steering(network.manifest.motion), rng)
        self.borders = BORDER_SHADE * np.array(list(map(ImageColor.getrgb, network.legend.colours)))
        self.belief = PatchedBelief(Knowledge.prior(network, 1, None))
        self.tracked: FreeState | None = None
        self.steps = self.wanted = self.action = 0
        self.maps: DecodedMaps

    def __call__(self, picture: Any, pose: np.ndarray | None = None, maze: np.ndarray | None = None) -> int:
        """The action for a picture. A control also gets the true `pose`, or that and the true kinds."""
        (picture,) = self.parser.parse_readings([picture])
        self.pose = self._locate(picture, pose)
        wanted = int(np.abs(self.borders - picture[0, 0]).sum(axis=1).argmin())
        if wanted != self.wanted or self.steps % STEPS_PER_PLAN == 0:
            self.maps = self.runner.decode(self.belief.whole) if maze is None else self._from_truth(maze)
            self.planner.plan(self.maps, wanted, self.pose)
        self.wanted = wanted
        self.steps += 1
        self.action = self.planner.act(wanted, self.pose)
        return self.action

    def intent(self) -> Intent:
        return Intent(self.planner.route(self.pose), self.pose, self.maps)

    def _locate(self, picture: np.ndarray, pose: np.ndarray | None) -> np.ndarray:
        """Take the picture in, and return the pose that it believes."""
        if pose is not None and self.told != "the first pose":
            if self.steps % STEPS_PER_PLAN == 0:
                reading = self.runner.sensor.to_readings(picture[None], pose[None])
                self.belief = self.belief.covering(reading.box).after(self.runner, reading)
            return pose.astype(float)
        if self.tracked:
            self.tracked = self.filter.step(self.tracked, self.action, picture)
        else:
            self.tracked = self.filter.start(BeliefMaps.decode(self.runner, self.belief.base), picture, pose)
        self.belief = self.tracked.belief
        return self.tracked.pose

    def _from_truth(self, maze: np.ndarray) -> DecodedMaps:
        network = self.runner.network
        kinds = np.pad(maze, 1, constant_values=network.obstacles[0])[None]
        chances = (kinds.reshape(1, 1, -1) == network.palette[:, None]).astype(np.float32)
        sure = np.ones(kinds.shape, np.float32)
        return DecodedMaps(
            kinds, sure, 0 * sure, sure > 0, chances, network.palette, False, None, network.legend, (-1, -1)
        )
