"""`envmap train --from`: starting from a trained mapper's weights."""

from envmap import storage
from envmap.grid.mapping.loading import open_network
from envmap.grid.model.network import MapNetwork
from envmap.grid.world.palette import palette_of
from envmap.grid.world.worlds import World
from envmap.learners.registry import is_external, name_of
from envmap.workflows.common.settings import Choices, flattened
from envmap.workflows.maps.worlds import world_settings


def earlier_network(choices: Choices) -> MapNetwork | None:
    """The one that these settings start from, if any."""
    if not (model := choices.get("start_from")):
        return None
    learner = choices.typed.get("learner")
    own_learner = learner if learner and is_external(name_of(learner)) else None
    return open_network(model, "cpu", own_learner, choices.typed.get("sensor"))


def with_its_settings(choices: Choices, earlier: MapNetwork) -> Choices:
    """Its network, learner, sensor, split and first world hold, unless others were chosen."""
    config = storage.plain(earlier.manifest.config)
    kept = {name: config[name] for name in ("network", "learner", "learner_args", "sensor", "sensor_args", "split")}
    return choices.over(dict(flattened(kept)) | world_settings(earlier.manifest.world))


def palette_after(earlier: MapNetwork, worlds: list[World]) -> list[tuple[int, int, int]]:
    """Its own if that will do, so that its last layers still fit. Fails if it cannot map these worlds."""
    for world in worlds:
        earlier.manifest.check_fits(world)
    needed = palette_of(*worlds)
    return earlier.manifest.palette if set(needed) <= set(earlier.manifest.palette) else needed
