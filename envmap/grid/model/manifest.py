"""What a mapper's folder says about it."""

from dataclasses import dataclass, field

import numpy as np

from envmap.config import DEFAULT_SENSOR, TrainConfig
from envmap.errors import require
from envmap.grid.model.architectures import Architecture, choose_architecture
from envmap.grid.model.motion_model import MotionModel
from envmap.grid.sensors.registry import sensor_of
from envmap.grid.world.cells import CODES, to_kinds
from envmap.grid.world.spec import ReadingSpec, WorldSpec


@dataclass(frozen=True)
class MapperManifest:
    """Everything needed to rebuild a network, and to repeat its training."""

    world: WorldSpec
    palette: list[tuple[int, int, int]]  # the codes that the decoder can draw
    config: TrainConfig
    support: str  # the agents that walked
    query: str
    data: str | None = None  # the episode folder, if walks did not stream in
    more_worlds: list[WorldSpec] = field(default_factory=list)  # that took turns with `world` in training
    code: dict[str, str] = field(default_factory=dict)  # digests of the user's own learner, sensor, env and agents
    start_from: str | None = None  # the mapper whose weights it started with
    replaces: list[str] = field(default_factory=list)  # fingerprints of shipped mappers whose beliefs it redraws
    reading: ReadingSpec | None = None  # None in the runs of earlier releases
    motion: MotionModel | None = None  # for tracking free poses, if the training walks had actions

    def __post_init__(self) -> None:
        require(0 < len(self.palette) <= len(CODES), f"The palette must hold 1 to {len(CODES)} kinds of cell.")
        to_kinds(np.array(self.palette, object).clip(-1, 255))
        require(
            self.architecture.any_size or not self.more_worlds, "A mix of worlds needs --form conv. Leave --form out."
        )
        require(
            all(_describe(world) == _describe(self.world) for world in self.more_worlds),
            "The worlds of a mix must share their classes and their sensor. Train a mapper for each.",
        )

    @property
    def worlds(self) -> list[WorldSpec]:
        """All the worlds that the mapper was trained on."""
        return [self.world, *self.more_worlds]

    @property
    def purpose(self) -> str:
        """The mapper's worlds, in a few words."""
        return f"a mix of {len(self.worlds)} worlds" if self.more_worlds else self.world.env_id

    @property
    def architecture(self) -> Architecture:
        return choose_architecture(self.config.network)

    @property
    def view_size(self) -> int | None:
        """The one size that the mapper or its sensor's layers fit. None if it takes any, or is not for MiniGrid."""
        if self.world.described:
            return None
        return None if self.architecture.any_size and self.config.sensor == DEFAULT_SENSOR else self.world.view_size

    def check_fits(self, world: WorldSpec) -> None:
        """Fail unless this mapper can map `world`."""
        home = self.world
        remedy = f"Use the minigrid mapper, or make one: envmap train --env {world.env_id}."
        if home.described or world.described:
            remedy = "Train one for it."
            for trained, given in zip(_describe(home), _describe(world), strict=False):
                require(trained == given, f"This mapper is for {trained}, but {world.env_id} has {given}. {remedy}")
        require(
            self.architecture.any_size or world.size == home.size,
            f"This mapper is for {home.size[0]}x{home.size[1]} grids, "
            f"but {world.env_id} is {world.size[0]}x{world.size[1]}. {remedy}",
        )
        require(
            self.view_size in (None, world.view_size),
            f"This mapper is for view size {home.view_size}, but the env has {world.view_size}. {remedy}",
        )


def _describe(world: WorldSpec) -> list[str]:
    """What a mapper and a world must agree on, beside their sizes."""
    if not (facts := world.described):
        return ["MiniGrid's cells"]
    sensor = f"the sensor {sensor_of(facts)!r}"
    return [f"the classes {list(facts.legend.names)}", sensor, f"readings of shape {facts.reading.shape}"]
