"""Which layouts a run trains on. They follow from its plan, so they can be listed again afterwards."""

from collections.abc import Sequence
from dataclasses import replace

from envmap.config import CollectionConfig
from envmap.core.seeding import rng_for
from envmap.grid.data.buffer import rounds_by
from envmap.grid.model.network import MapNetwork, MapperManifest
from envmap.grid.world.layouts import Layout, draw_layouts
from envmap.grid.world.worlds import World, keeps_basic_rules
from envmap.reports.intervals import Metric, mean_of


def collection_of(plan: MapperManifest, world: World) -> CollectionConfig:
    config = plan.config.stream
    return config if keeps_basic_rules(world) else replace(config, episodes_per_round=config.stock_episodes_per_round)


def round_layouts(plan: MapperManifest, world: World, number: int) -> list[Layout]:
    rng = rng_for(plan.config.seed, "layouts", number)
    return draw_layouts(world, "train", collection_of(plan, world).episodes_per_round, rng, plan.config.split)


def total_steps(network: MapNetwork) -> int:
    """Under the paper preset, the decoder gets as many steps again after the learner's."""
    steps = network.manifest.config.schedule.steps * network.learner.meta_trained
    return 2 * steps if network.paper and network.decoder else steps


def trained_on(network: MapNetwork, layouts: Sequence[Layout]) -> Metric:
    """The share of `layouts` that entered the run's episode buffer."""
    plan, steps = network.manifest, total_steps(network)
    rounds = range(rounds_by((steps - 1) // len(plan.worlds), plan.config.stream) if steps else 0)
    known = {layout.id for world in plan.worlds for n in rounds for layout in round_layouts(plan, world, n)}
    return mean_of([layout.id in known for layout in layouts], "layouts")
