"""What a `World` and a folder of its episodes have in common."""

from typing import Any

from envmap.arguments import convert
from envmap.config import LARGEST_VIEW, TrainConfig
from envmap.core.arrays import to_numbers
from envmap.errors import EnvmapError, require
from envmap.grid.adapter import WorldAdapter
from envmap.grid.data.trodden import BLOCKED, PASSABILITY
from envmap.grid.sensors.base import Sensor
from envmap.grid.sensors.recorded import RecordedSensor
from envmap.grid.sensors.registry import sensor_of
from envmap.grid.world.cells import to_kinds
from envmap.grid.world.legend import Legend
from envmap.grid.world.spec import ReadingSpec, WorldFacts, WorldSpec, check_grid_size
from envmap.worlds.axes import check_axes

CHECKED_WALKS = 4  # whose axes are checked before episodes are collected
CHECKED_STEPS = 64


class DescribedAdapter(WorldAdapter):
    """A world whose readings come from outside, and so are checked."""

    def check_readings(self, sensor: Sensor, config: TrainConfig | None = None) -> ReadingSpec:
        if config:
            require(
                config.split == "layout" and config.network.encoder == "placed",
                "--split seed, --preset and --encoder appended are the POEM paper's, for MiniGrid. Leave them out.",
            )
            require(
                self.facts.has_layouts or not config.settler, "A settler needs true layouts. Leave --settler-steps out."
            )
            require(
                not self.facts.has_only_steps or any(BLOCKED in to_kinds(walk.layout.grid) for walk in self.samples),
                "With no layouts, a mapper learns from moves that fail, but these walks have none. "
                "Give their discrete actions, and let the agent run into things.",
            )
            require(
                self.is_for_training, f"The episodes in {self.env_id} were collected to be scored on. Collect others."
            )
        check_axes(self.env_id, self.samples if config else self.draw_walks(CHECKED_WALKS, CHECKED_STEPS), sensor)
        return self.facts.reading


def describe_world(name: str, arguments: dict[str, Any], size: Any, steps: int, facts: WorldFacts) -> WorldSpec:
    """The spec of such a world. Its `view_size` is that of a MiniGrid view which reaches as far as its sensor."""
    view_size = min(max(sensor_of(facts).window.reach + 1 | 1, 3), LARGEST_VIEW)
    return WorldSpec(name, arguments, size, view_size, False, steps, facts)


def find_facts(legend: Legend | None, sensor: object, reading: Any, has_layouts: bool) -> WorldFacts:
    """The facts of a world, from the user's description and one reading."""
    if not isinstance(sensor, RecordedSensor):
        raise EnvmapError(f"sensor must be an envmap.WindowSensor or an envmap.CameraSensor, not {sensor!r:.60}.")
    raw = to_numbers(reading, "The readings")
    suited = sensor.suited_to(raw, len(legend.names) if legend else 0)
    legend = legend if has_layouts or suited.gives_kinds else PASSABILITY
    if legend is None:
        raise EnvmapError("Class numbers need `classes`, their names in order. See docs/own-world.md.")
    return WorldFacts(
        legend, suited.name, suited.arguments, ReadingSpec.from_examples(suited.parse_readings(raw[None])), has_layouts
    )


def parse_world_size(size: object) -> tuple[int, int] | None:
    """A `World`'s `size`, or the one given for recorded episodes."""
    sides = convert("size", size, tuple[int, int] | None)
    if sides:
        check_grid_size(sides)
    return sides
