"""What a trained agent reads, and the actions that it has, from what its files say."""

from dataclasses import dataclass, replace
from typing import Any, get_args

import numpy as np

from envmap.config import AgentConfig, RouteInput
from envmap.grid.mapping.runner import Runner
from envmap.grid.rl.inputs import MapInput, Observer
from envmap.grid.world.actions import ALL_ACTIONS, NAVIGATION_ACTIONS
from envmap.grid.world.batch import Batch
from envmap.grid.world.spec import WorldSpec
from envmap.worlds.minigrid.policy.inputs import MiniGridInput
from envmap.worlds.routes.inputs import WorldInput
from envmap.worlds.routes.movement import Movement


@dataclass(frozen=True)
class Controls:
    """What an agent found out about its `World` before training. In MiniGrid, it is given the rules instead."""

    movement: Movement
    task_size: int


def find_controls(world: Any) -> Controls | None:
    return Controls(world.movement, world.task_size) if world.described else None


def choose_input(
    world: WorldSpec, config: AgentConfig, controls: Controls | None, runner: Runner | None
) -> tuple[MapInput, int]:
    """The input of an agent that has learnt nothing yet, and how many actions it chooses from."""
    network = runner.network if runner else None
    if controls:
        shown = WorldInput(config.input, config.window, network, world.facts, controls.task_size)
        if config.input in get_args(RouteInput):
            entries = np.zeros((shown.classes, 4), np.int64)
            shown = replace(
                shown,
                movement=controls.movement,
                entries=entries,
                route_actions=config.shows_routes,
                shows_routes=config.shows_routes,
            )
        return shown, len(controls.movement.moves) + shown.added_actions
    if network and config.input in ("view", "memory", "routes") and not network.sensor.gives_codes:
        network = None  # it only pays the bonus
    options = (config.handles_objects, config.counts_visits, config.shows_routes, config.role == "explorer")
    actions = ALL_ACTIONS if config.handles_objects else NAVIGATION_ACTIONS
    return MiniGridInput(config.input, config.window, network, world.view_size, *options), actions


def start_memory(batch: Batch) -> Observer:
    """An observer that only remembers the cells that were seen."""
    world = batch.world
    if world.described:
        return WorldInput("memory", 1, None, world.facts, 0).start(batch)
    return MiniGridInput("memory", 1, None, world.view_size, False).start(batch)
