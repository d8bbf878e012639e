"""The designs tried for `information-gain`, by `map_error` on 200 validation layouts, each paired with `frontier`.

python3 scripts/run.py python scripts/results/planner_designs.py [MAPPER...]
"""

import sys

import torch

from envmap.config import ExploreConfig, PlannerConfig
from envmap.core.seeding import rng_for
from envmap.grid.mapping.loading import open_runner
from envmap.grid.world.splits import draw_layouts
from envmap.reports.tables import format_metric
from envmap.workflows.maps.explore import score_explorer
from envmap.workflows.maps.worlds import Scene
from envmap.worlds.minigrid.agents.frontier import FrontierAgent
from envmap.worlds.minigrid.agents.map_planners import InformationGain

DESIGNS = {
    "the default": PlannerConfig(),
    "expected errors in place of entropy": PlannerConfig(worth="errors"),
    "the last view of a route alone": PlannerConfig(shortlist=1),
    "that, without patience": PlannerConfig(shortlist=1, patience=0.0),
}


def main(models: list[str]) -> None:
    torch.set_num_threads(1)
    for model in models:
        mapper = open_runner(model)
        config = ExploreConfig()
        scene = Scene.choose(mapper, None, None)
        layouts = draw_layouts(scene.world, "valid", config.episodes, rng_for("planner designs"))
        frontier, _ = score_explorer(FrontierAgent(), scene, layouts, config)
        print(f"{model}: frontier {format_metric('map_error', frontier.metrics()['map_error'])}")
        for name, design in DESIGNS.items():
            scores, _ = score_explorer(InformationGain(mapper, design), scene, layouts, config)
            print(
                f"  {name}: {format_metric('map_error', scores.minus(frontier)['map_error'], signed=True)}", flush=True
            )


if __name__ == "__main__":
    main(sys.argv[1:] or ["four-rooms", "crossing", "multi-room"])
