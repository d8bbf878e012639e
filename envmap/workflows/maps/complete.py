"""`envmap complete` and `look_next`: predicting the unknown part of a robot's map, and where it should go."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from annotated_types import Len
from pydantic import FiniteFloat

from envmap import storage
from envmap.arguments import checked, convert
from envmap.config import (
    GENERAL_MAPPER,
    LOG_METRES,
    PIXEL_METRES,
    PLACES_TO_LOOK,
    ROBOTS_MAPPER,
    SURE_GUESS,
    Count,
    GoalConfig,
    NoReturn,
    Seed,
    Share,
)
from envmap.core.devices import Device
from envmap.errors import require
from envmap.grid.api.loading import ModelLike, runner_for
from envmap.grid.mapping.runner import Runner
from envmap.grid.world.cells import UNSEEN, to_kinds
from envmap.progress import say
from envmap.reports.films import FILM_SUFFIXES, check_encoder
from envmap.reports.layout import write_png
from envmap.workflows.common.training import Result
from envmap.worlds.buildings.completion import check_completes
from envmap.worlds.buildings.goals import Goal
from envmap.worlds.buildings.logs.reading import Resolution, draw_log, is_a_log, list_log_files
from envmap.worlds.buildings.pictures import completed_picture, shown_box
from envmap.worlds.buildings.plans.files import assumed_resolution
from envmap.worlds.buildings.plans.pictures import write_greys
from envmap.worlds.buildings.plans.plan import (
    ROS_SUFFIXES,
    WRITTEN_SUFFIXES,
    Plan,
    check_savable,
    list_files,
    read_plan,
    to_pixels,
    with_its_yaml,
)
from envmap.worlds.buildings.plans.ros import is_our_yaml
from envmap.worlds.buildings.robots import choose_goals, complete_plan, has_goals, write_log_film

Place = Annotated[tuple[FiniteFloat, ...], Len(2, 3)]


def complete(
    plan: Plan,
    mapper: ModelLike | None = None,
    *,
    sample: int | None = None,
    sure: float = SURE_GUESS,
    device: Device = "auto",
) -> Plan:
    """The plan with its unknown cells predicted, and with `confidence`. Cells taken to be outside stay unknown.

    By default `robot-maps` completes a plan that has a resolution, and `minigrid` one that has none. A cell gets its
    likeliest kind if that has a chance of at least `sure`, since a robot will drive on it, and otherwise stays unknown.
    With a seed as `sample`, a building gets one whole floor that could be true instead: that has closed rooms, but more
    wrong cells, and takes some seconds.

    The prediction is made on cells of 0.2 m, up to 19 m beyond the known ones, and never past the plan's edges. Specks
    of wall amid floor, under a quarter of a cell, are kept from the network. No room is predicted without a way in.
    """
    require(isinstance(plan, Plan), "Expected a plan. Get one from envmap.read_plan(path).")
    seed = convert("sample", sample, Seed | None)
    return complete_plan(plan, _runner_for(plan, mapper, device), seed, convert("sure", sure, Share))[0]


@checked
def look_next(
    plan: Any,
    pose: Place | None = None,
    radius: float = GoalConfig.radius,
    count: Count = PLACES_TO_LOOK,
    mapper: ModelLike | None = None,
    *,
    avoid: Sequence[Place] = (),
    device: Device = "auto",
) -> list[Goal]:
    """Up to `count` goals for a round robot at `pose`, (x, y, yaw), by the new floor expected for the way there.

    Each goal is known floor at least `radius` from any known wall, and so is all of its path. There are none if nothing
    that the robot can reach is left to see. With no pose, it is taken to be amid the largest floor. One too near a wall
    is moved to the nearest safe cell.

    No goal is within 1 m of a place in `avoid`, such as a goal that failed. Unknown space that the robot already stands
    beside, as it may beside glass, comes last.
    """
    require(isinstance(plan, Plan), "Expected a plan. Get one from Plan.from_occupancy, read_log or read_plan.")
    require(plan.resolution, "This plan has no resolution, so its metres are unknown. Give it one.")
    return choose_goals(plan, _runner_for(plan, mapper, device), pose, GoalConfig(radius), count, avoid)


@checked
def complete_file(
    plan: Path,
    out: Path,
    mapper: str | None,
    picture: Path | None,
    resolution: float | None,
    device: Device,
    pose: str | None = None,
    radius: float = GoalConfig.radius,
    film: Path | None = None,
    topic: str | None = None,
    until: Count | None = None,
    no_return: NoReturn = "nothing",
    sample: Seed | None = None,
    sure: Share = SURE_GUESS,
) -> Result:
    """What the command does."""
    config = GoalConfig(radius)
    place = (
        None
        if pose is None
        else convert("--pose, which is X,Y in metres,", pose.strip("()[] ").replace(",", " ").split(), Place)
    )
    is_logged = is_a_log(plan)
    require(
        is_logged or (film, topic, until, no_return) == (None, None, None, "nothing"),
        "--film, --topic, --until and --no-return are for a log. Leave them out.",
    )
    path = plan if is_logged else with_its_yaml(plan)
    given = None if is_logged else _read_map(path, resolution)
    check_savable(out, given.resolution if given else LOG_METRES)
    files = _checked_outputs(out, picture, film, list_log_files(path) if is_logged else list_files(path))
    if given is None:
        occupancy = draw_log(
            path,
            convert("resolution", LOG_METRES if resolution is None else resolution, Resolution),
            until,
            topic,
            no_return,
        )
        given = occupancy.to_plan()
        place = place or occupancy.place

    model = _runner_for(given, mapper, device)
    filled, completion = complete_plan(given, model, sample, sure)
    assert filled.confidence is not None
    require(
        has_goals(given, model) or pose is None, "--pose is for a building's map, which has a resolution. Leave it out."
    )
    goals = choose_goals(given, model, place, config, PLACES_TO_LOOK) if has_goals(given, model) else []
    kinds = to_kinds(given.grid)
    filled.save(out)
    write_greys(files["confidence"], (255 * filled.confidence).round().astype(np.uint8))
    paths = [to_pixels(given, goal.path) for goal in goals]
    write_png(files["picture"], completed_picture(kinds, completion, paths, given.resolution, path.name))
    if film:
        write_log_film(film, path, topic, occupancy, model, shown_box(completion.over(kinds)[0]))
    return {
        "out": str(out),
        "confidence": str(files["confidence"]),
        "picture": str(files["picture"]),
        "files": list(map(str, files.values())),
        "mapper": model.network.source,
        "resolution": given.resolution,
        "known_cells": int((kinds != UNSEEN).sum()),
        "predicted_cells": int(((kinds == UNSEEN) & (to_kinds(filled.grid) != UNSEEN)).sum()),
        "look_next": list(map(_describe, goals)),
    }


def _read_map(path: Path, resolution: float | None) -> Plan:
    plan = read_plan(path)
    if not plan.resolution and resolution is None and assumed_resolution(plan, path):
        say(f"{path} states no resolution, so a pixel is taken for {PIXEL_METRES} m. To change that, add --resolution.")
        resolution = PIXEL_METRES
    return plan if resolution is None else replace(plan, resolution=resolution)


def _checked_outputs(out: Path, picture: Path | None, film: Path | None, inputs: list[Path]) -> dict[str, Path]:
    """All the files that the command writes."""
    confidence = out.with_name(f"{out.stem}-confidence.png")
    usual_picture = out.with_name(f"{out.stem}-picture.png")
    picture = picture or usual_picture
    require(picture.suffix.lower() == ".png", f"Cannot draw {picture}. End it in .png.")
    ros_files = {"map": out, "image": out.with_suffix(".pgm")} if out.suffix.lower() in ROS_SUFFIXES else {}
    files = (ros_files or {"map": out}) | {"confidence": confidence, "picture": picture}
    if film:
        require(film.suffix.lower() in FILM_SUFFIXES, f"Cannot film {film}. End it in .gif or .mp4.")
        check_encoder(film)
        files["film"] = film
    # An earlier run left its confidence beside a map of that name, or beside its picture.
    earlier = [usual_picture, *(out.with_suffix(suffix) for suffix in WRITTEN_SUFFIXES)]
    ran_before = confidence.exists() and any(path.exists() for path in earlier)
    strangers = [] if ran_before else [confidence, *{usual_picture} & {picture}]
    strangers += ros_files.values() if ros_files and not is_our_yaml(out) else []
    storage.check_outputs(list(files.values()), inputs, strangers)
    return files


def _describe(goal: Goal) -> dict[str, float]:
    exact = {"x": goal.x, "y": goal.y, "yaw": goal.yaw, "distance": goal.distance}
    return {name: round(value, 3) for name, value in exact.items()} | {"new_floor_m2": round(goal.new_floor, 1)}


def lines(result: Result) -> Iterator[str]:
    """The summary for the terminal."""
    yield f"{result['mapper']} predicted {result['predicted_cells']:,} cells from {result['known_cells']:,} known."
    for number, place in enumerate(result["look_next"], start=1):
        where = "x {x:.2f} m, y {y:.2f} m, {distance:.1f} m away".format(**place)
        yield f"Look next, {number}: {where}, for about {place['new_floor_m2']} m² of new floor."
    yield f"Wrote {', '.join(result['files'])}"


def _runner_for(plan: Plan, mapper: ModelLike | None, device: Device) -> Runner:
    model = (
        runner_for(mapper, device) if mapper else _shipped(ROBOTS_MAPPER if plan.resolution else GENERAL_MAPPER, device)
    )
    check_completes(model.network)
    return model


@cache
def _shipped(name: str, device: Device) -> Runner:
    """A robot asks again and again."""
    return runner_for(name, device)
