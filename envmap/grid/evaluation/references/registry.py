"""References by name."""

from collections.abc import Callable

from envmap.grid.evaluation.references.base import Reference
from envmap.grid.evaluation.references.bayes import Bayes
from envmap.grid.evaluation.references.crossing import is_crossing
from envmap.grid.evaluation.references.occupancy import Constant, Occupancy
from envmap.grid.world.worlds import World

REFERENCES: dict[str, Callable[[World], Reference]] = {"constant": Constant, "occupancy": Occupancy, "bayes": Bayes}


def references_for(world: World) -> list[str]:
    """The names of those that can score this world."""
    return [name for name in REFERENCES if name != "bayes" or is_crossing(world)]
