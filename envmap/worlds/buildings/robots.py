"""What a mapper makes of a robot's map or log: the whole plan, goals, and a film."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from PIL.Image import Image

from envmap.config import GoalConfig
from envmap.errors import EnvmapError
from envmap.grid.mapping.runner import Runner
from envmap.grid.world.cells import SAFE, UNSEEN, to_kinds
from envmap.progress import say
from envmap.reports.films import write_film
from envmap.worlds.buildings.completion import Completion, floor_chances
from envmap.worlds.buildings.goals import Goal, find_goals
from envmap.worlds.buildings.logs.reading import read_scans
from envmap.worlds.buildings.logs.scans import RayCounts
from envmap.worlds.buildings.pictures import Box, completed_picture
from envmap.worlds.buildings.plans.plan import Plan, to_codes

FILM_FRAMES = 40
FILM_SIDE = 520  # pixels


def complete_plan(plan: Plan, mapper: Runner, seed: int | None, sure: float) -> tuple[Plan, Completion]:
    cell = mapper.sensor.scan_cell
    per_cell = cell and cell / (plan.resolution or cell)
    kinds = to_kinds(plan.grid)
    if not (kinds == UNSEEN).any():
        say("No cell of this map is unknown, so there is nothing to predict. Unknown is grey 205, in trinary mode.")
    completion = Completion.predict(mapper.network, kinds, per_cell, seed)
    filled, confidence = completion.over(kinds, sure)
    return replace(plan, grid=to_codes(filled), confidence=confidence), completion


def choose_goals(plan: Plan, mapper: Runner, pose: Any, config: GoalConfig, count: int, avoid: Any = ()) -> list[Goal]:
    network = mapper.network
    cell = mapper.sensor.scan_cell
    if cell is None:
        raise EnvmapError(f"{network.source} is no mapper for buildings. Leave the mapper out.")
    predict = partial(floor_chances, network)
    return find_goals(plan, None if pose is None else np.array(pose[:2]), count, cell, predict, config, avoid)


def write_log_film(film: Path, log: Path, topic: str | None, whole: RayCounts, mapper: Runner, box: Box) -> None:
    """Film a log's map as it grows. This reads the log again, now that the map's extent is known."""
    shown = set(np.linspace(0, whole.scans, FILM_FRAMES + 1)[1:].round().clip(min=1).astype(int).tolist())
    occupancy = whole.blank_copy()
    per_cell = (mapper.sensor.scan_cell or whole.resolution) / whole.resolution

    def frames() -> Iterator[Image]:
        for scan in islice(read_scans(log, topic, is_quiet=True), whole.scans):
            occupancy.add(scan)
            if occupancy.scans in shown and SAFE[kinds := to_kinds(occupancy.to_plan().grid)].any():
                completion = Completion.predict(mapper.network, kinds, per_cell)
                heading = f"{log.name}, scan {occupancy.scans} / {whole.scans}"
                yield completed_picture(kinds, completion, [], whole.resolution, heading, box, FILM_SIDE)

    write_film(film, frames(), len(shown))


def has_goals(plan: Plan, mapper: Runner) -> bool:
    """Whether the plan is a building's, and the mapper one for buildings."""
    return bool(mapper.sensor.scan_cell and plan.resolution)
