"""`envmap complete`: predicting the unknown part of a robot's map."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from envmap import storage
from envmap.arguments import checked
from envmap.config import BUILDINGS_MAPPER, GENERAL_MAPPER, PIXEL_METRES
from envmap.core.devices import Device
from envmap.errors import require
from envmap.grid.api.loading import ModelLike, runner_for
from envmap.grid.buildings.completion import Completion, check_completes
from envmap.grid.mapping.runner import Runner
from envmap.grid.rendering.panels import completed_picture
from envmap.grid.world.cells import UNSEEN, to_kinds
from envmap.grid.world.plans.files import assumed_resolution
from envmap.grid.world.plans.pictures import write_greys
from envmap.grid.world.plans.plan import (
    ROS_SUFFIXES,
    WRITTEN_SUFFIXES,
    Plan,
    check_savable,
    list_files,
    read_plan,
    to_codes,
    with_its_yaml,
)
from envmap.grid.world.plans.ros import is_our_yaml
from envmap.progress import say
from envmap.reports.layout import write_png
from envmap.workflows.common.training import Result

PLACES_TO_LOOK = 3


def complete(plan: Plan, mapper: ModelLike | None = None, *, device: Device = "auto") -> Plan:
    """The plan with its unknown cells predicted, and with `confidence`. Cells taken to be outside stay unknown.

    By default `buildings` completes a plan that has a resolution, and `minigrid` one that has none.

    The prediction is made on cells of 0.2 m, up to 19 m beyond the known ones, and never past the plan's edges. Specks
    of wall amid floor, under a quarter of a cell, are kept from the network.
    """
    require(isinstance(plan, Plan), "Expected a plan. Get one from envmap.read_plan(path).")
    return _complete(plan, _runner_for(plan, mapper, device))[0]


@checked
def complete_file(
    plan: Path, out: Path, mapper: str | None, picture: Path | None, resolution: float | None, device: Device
) -> Result:
    """What the command does."""
    plan = with_its_yaml(plan)
    given = read_plan(plan)
    if not given.resolution and resolution is None and assumed_resolution(given, plan):
        say(f"{plan} states no resolution, so a pixel is taken for {PIXEL_METRES} m. To change that, add --resolution.")
        resolution = PIXEL_METRES
    given = given if resolution is None else replace(given, resolution=resolution)
    confidence = out.with_name(f"{out.stem}-confidence.png")
    usual_picture = out.with_name(f"{out.stem}-picture.png")
    picture = picture or usual_picture
    check_savable(out, given.resolution)
    require(picture.suffix.lower() == ".png", f"Cannot draw {picture}. End it in .png.")
    ros_files = [out, out.with_suffix(".pgm")] if out.suffix.lower() in ROS_SUFFIXES else []
    files = [*(ros_files or [out]), confidence, picture]
    # An earlier run left its confidence beside a map of that name, or beside its picture.
    earlier = [usual_picture, *(out.with_suffix(suffix) for suffix in WRITTEN_SUFFIXES)]
    ran_before = confidence.exists() and any(path.exists() for path in earlier)
    strangers = [] if ran_before else [confidence, *{usual_picture} & {picture}]
    strangers += ros_files if ros_files and not is_our_yaml(out) else []
    storage.check_outputs(files, list_files(plan), strangers)

    model = _runner_for(given, mapper, device)
    filled, completion = _complete(given, model)
    assert filled.confidence is not None
    cell = model.sensor.scan_cell
    no_places = np.zeros((0, 2), int), np.zeros(0)
    places, gains = completion.places_to_look(cell, PLACES_TO_LOOK) if cell else no_places
    kinds = to_kinds(filled.grid)
    known = to_kinds(given.grid) != UNSEEN
    filled.save(out)
    write_greys(confidence, (255 * filled.confidence).round().astype(np.uint8))
    write_png(picture, completed_picture(kinds, known, filled.confidence, places, plan.name))
    return {
        "out": str(out),
        "confidence": str(confidence),
        "picture": str(picture),
        "files": list(map(str, files)),
        "mapper": model.network.source,
        "resolution": given.resolution,
        "known_cells": int(known.sum()),
        "predicted_cells": int((~known & (kinds != UNSEEN)).sum()),
        "look_next": [
            _in_the_map_frame(given, place) | {"new_floor_m2": round(gain, 1)}
            for place, gain in zip(places, gains.tolist(), strict=True)
        ],
    }


def lines(result: Result) -> Iterator[str]:
    """For the terminal."""
    yield f"{result['mapper']} predicted {result['predicted_cells']:,} cells from {result['known_cells']:,} known."
    for number, place in enumerate(result["look_next"], start=1):
        yield "Look next, {}: x {x} m, y {y} m, for about {new_floor_m2} m² of new floor.".format(number, **place)
    yield f"Wrote {', '.join(result['files'])}"


def _runner_for(plan: Plan, mapper: ModelLike | None, device: Device) -> Runner:
    model = runner_for(mapper or (BUILDINGS_MAPPER if plan.resolution else GENERAL_MAPPER), device)
    check_completes(model.network)
    return model


def _complete(plan: Plan, mapper: Runner) -> tuple[Plan, Completion]:
    cell = mapper.sensor.scan_cell
    per_cell = cell and cell / (plan.resolution or cell)
    kinds = to_kinds(plan.grid)
    if not (kinds == UNSEEN).any():
        say("No cell of this map is unknown, so there is nothing to predict. Unknown is grey 205, in trinary mode.")
    completion = Completion.predict(mapper.network, kinds, per_cell)
    filled, confidence = completion.over(kinds)
    return replace(plan, grid=to_codes(filled), confidence=confidence), completion


def _in_the_map_frame(plan: Plan, pixel: np.ndarray) -> dict[str, float]:
    """Metres, as ROS counts them."""
    x, y, yaw = plan.origin
    offset = complex(pixel[0] + 0.5, plan.grid.shape[1] - pixel[1] - 0.5) * (plan.resolution or 1)
    place = complex(x, y) + offset * np.exp(1j * yaw)
    return {"x": round(float(place.real), 2), "y": round(float(place.imag), 2)}
