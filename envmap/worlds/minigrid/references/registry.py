"""References by name."""

from envmap.errors import require
from envmap.grid.evaluation.methods import Method
from envmap.grid.sensors.base import Sensor
from envmap.grid.sensors.views import Symbolic
from envmap.grid.world.source import LayoutSource
from envmap.worlds.minigrid.references.baselines import Constant, Nearest, Occupancy, Reference, WalledRoom
from envmap.worlds.minigrid.references.bayes import Bayes, is_crossing
from envmap.worlds.minigrid.references.likelihoods import LogOdds, NoisyBayes

REFERENCES: dict[str, type[Reference]] = {
    "constant": Constant,
    "occupancy": Occupancy,
    "walled-room": WalledRoom,
    "log-odds": LogOdds,
    "bayes": Bayes,
    "nearest": Nearest,
}


def references_for(world: LayoutSource, sensor: Sensor, told_poses: bool = True) -> list[str]:
    """The names of those that a comparison adds for this world and sensor."""
    if not sensor.shows_view:
        return ["nearest" if sensor.scan_cell else "constant"]
    if not told_poses:
        return ["constant", "log-odds"]
    left_out = {"nearest": True, "walled-room": True, "log-odds": sensor.exact, "bayes": not is_crossing(world)}
    return [name for name in REFERENCES if not left_out.get(name)]


def make_reference(name: str, world: LayoutSource, sensor: Sensor) -> Method:
    """The reference of this name. In place of pixels it reads the symbolic view, which says the same."""
    require(
        bool(sensor.scan_cell) == (name == "nearest"),
        "nearest is the one reference for scanners, and reads no other sensor.",
    )
    if name == "nearest":
        return Nearest(world, sensor)
    require(
        name == "constant" or sensor.shows_view,
        f"{name} reads MiniGrid's codes, which this sensor does not give. Compare with constant or a mapper.",
    )
    if name == "bayes" and not sensor.exact:
        return NoisyBayes(world, sensor)
    return REFERENCES[name](world, sensor if sensor.gives_codes else Symbolic())
