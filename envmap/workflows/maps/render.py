"""Drawing a mapper at work on test layouts."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from envmap import storage
from envmap.agents.registry import AgentLike
from envmap.arguments import JsonArgs, checked
from envmap.config import (
    RENDERED_STEPS,
    FilmSteps,
    PoseConfig,
    PoseSource,
    Seed,
    ShownSamples,
)
from envmap.core.devices import Device, cpu_threads, resolve_device
from envmap.core.seeding import rng_for
from envmap.errors import EnvmapError, require
from envmap.grid.adapter import task_scores
from envmap.grid.api.loading import ModelLike, Supplied, runner_for
from envmap.grid.data.walks import Walk
from envmap.grid.localisation.free_poses import is_at
from envmap.grid.mapping.runner import pick_likeliest
from envmap.grid.rendering import pictures
from envmap.grid.rendering.moments import Moment, moments_along
from envmap.grid.rendering.panels import describe_wrong
from envmap.grid.sensors.registry import SensorLike
from envmap.grid.tasks.eval_tasks import layout_groups
from envmap.grid.world.intents import Intent
from envmap.grid.world.jit import is_cached
from envmap.learners.registry import LearnerName
from envmap.progress import say
from envmap.reports.films import FILM_SUFFIXES, check_encoder, write_film
from envmap.reports.layout import write_png
from envmap.reports.metrics import estimate_mean
from envmap.reports.plots import SHEET_SUFFIXES, write_sheet
from envmap.reports.tables import format_metric
from envmap.workflows.common.training import Result
from envmap.workflows.maps.worlds import Scene, env_or_data, is_an_agent, say_split_note
from envmap.worlds.registry import EnvLike, resolve_world

GALLERY_MAPS = 10
GALLERY_SUFFIX = ".png"
SHEET_COLUMNS = 5
MOST_SHEET_COLUMNS = 24
SLOWEST_FILM = 0.1  # frames a second
FASTEST_FILM = 50  # browsers slow a faster GIF down
StepsLike = str | int | Sequence[int | str] | None
"""Numbers, or text such as "0,5,10-20,last", where "0-last:10" is every tenth step."""

_RANGE = re.compile(r"(\d{1,9}|last)(?:-(\d{1,9}|last)(?::([1-9]\d{0,8}))?)?")


@checked
def render(
    model: ModelLike,
    out: storage.PathLike,
    *,
    env: EnvLike | None = None,
    data: storage.PathLike | None = None,
    agent: AgentLike = None,
    steps: FilmSteps = RENDERED_STEPS,
    paste: bool = True,
    seed: Seed = 0,
    samples: ShownSamples = 0,
    show: StepsLike = None,
    speed: float | None = None,
    until_errors: float | None = None,
    learner: LearnerName | None = None,
    env_args: JsonArgs = None,
    sensor: SensorLike | None = None,
    sensor_args: JsonArgs = None,
    pose: PoseSource = PoseConfig.pose,
    slip: float = PoseConfig.slip,
    particles: int = PoseConfig.particles,
    allow_pickle: bool = False,
    device: Device = "auto",
) -> Result:
    """Draw one walk as a film or a figure, or the maps after ten as a gallery, as `envmap render` does.

    The end of `out` decides. `.gif` and `.mp4` are films. `.pdf` and `.svg` are figures for a paper, with a column for
    each of up to 24 steps, whose words stay text. `.png` is the gallery. `show` chooses the steps, as in
    "0,5,10-20,last", or "0-last:10" for every tenth. A step past the walk's end stands for the last.

    `data` is a folder of a `World`'s episodes, in place of `env`. `model` may also be a trained agent. That is drawn
    with its own mapper, else with a shipped one that fits its world, else with the cells that it has seen.
    """
    out = Path(out)
    _check_picture(out, speed, show, samples)
    pose_config = PoseConfig(pose, slip, particles)
    env = env_or_data(env, data)
    if is_an_agent(model):
        require(agent is None, f"{model} is an agent. Leave --agent out, or give a mapper first.")
        agent = model
        scene = Scene.of_agent(agent, env, env_args, pose_config)
        model = scene.runner.network.source
    else:
        scene = Scene.choose(
            runner_for(model, device, Supplied(learner, sensor, sensor_args)), env, env_args, pose_config
        )
    require(scene.runner.predicts or not samples, "Samples need a mapper. Give one first, and the agent as --agent.")
    storage.check_outputs([out], scene.world.files)
    walker = scene.agent(agent, until_errors, allow_pickle)
    say_split_note(scene.world, "test", scene.runner.network)
    rng = rng_for(seed, "render")
    source = scene.layouts("test", rng)
    is_gallery = out.suffix.lower() == GALLERY_SUFFIX
    layouts = next(layout_groups(source, GALLERY_MAPS)) if is_gallery else [next(source)]
    heading = pictures.format_heading(scene.world, str(model), walker.name)
    with cpu_threads(1):
        intents: list[Intent] = []
        walks = walker.walk(scene.world, layouts, rng, steps, None if is_gallery else intents)
        ends, posed = zip(*(_last_moment(scene, walk, paste, intents) for walk in walks), strict=True)
        if is_gallery:
            write_png(out, pictures.gallery(ends, heading))
        else:
            shown = _steps_for(out, show, ends[0].step)
            moments = moments_along(scene.runner, walks[0], paste, pose_config, set(shown), intents)
            if out.suffix.lower() in SHEET_SUFFIXES:
                write_sheet(
                    out,
                    {f"step {each.step}": pictures.mapping_panels(each, samples) for each in moments},
                    scene.world.legend.key,
                )
            else:
                counter = f"step {{}} / {ends[0].step}"
                frames = (pictures.mapping_frame(each, samples, heading, counter.format(each.step)) for each in moments)
                write_film(out, frames, len(shown), speed)
    tracked = {} if pose == "true" else {"pose_accuracy": estimate_mean(posed, "walks")}
    known = [end.legend.is_known(end.judged_truth) for end in ends]
    right = [(end.maps.kinds[0] == end.truth)[cells].mean() for end, cells in zip(ends, known, strict=True)]
    scores = list(map(task_scores, walks))
    return {
        "out": str(out),
        "model": str(model),
        "agent": walker.name,
        "env": scene.world.env_id,
        **pose_config.facts,
        "env_seeds": [layout.seed for layout in layouts],
        "layout_ids": [layout.id for layout in layouts],
        "steps": sum(len(walk.actions) for walk in walks),
        "cell_accuracy": estimate_mean(right, "maps"),
        "wrong_cells": estimate_mean([end.wrong_cells for end in ends], "maps"),
        **{name: estimate_mean([each[name] for each in scores], "walks") for name in scores[0]},
        **tracked,
    }


def _last_moment(scene: Scene, walk: Walk, paste: bool, intents: list[Intent]) -> tuple[Moment, float]:
    """A walk's last moment, with the share of the walk's steps after which the believed pose was right."""
    right = []
    for moment in moments_along(scene.runner, walk, paste, scene.pose_config, None, intents):
        right.append(not moment.tracked or bool(is_at(moment.tracked.pose, moment.trail[-1])))
    return moment, float(np.mean(right[1:] or right))


def lines(result: Result) -> Iterator[str]:
    """The summary for the terminal. Its count of wrong cells is that of the picture."""
    wrong = result["wrong_cells"]
    walks = f"{wrong['n']} test layouts" if wrong["n"] > 1 else "a test layout"
    yield f"{result['agent']} walked {result['steps']} steps in {walks} of {result['env']}."
    if result["return"]["mean"]:
        yield f"Success {result['success']['mean']:.0%}, return {result['return']['mean']:.2f}."
    count = f"{format_metric('wrong_cells', wrong)} wrong cells on average" if wrong["n"] > 1 else ""
    yield f"At the end, the map has {count or describe_wrong(round(wrong['mean']))}."
    if posed := result.get("pose_accuracy"):
        yield f"The pose was right after {posed['mean']:.0%} of the steps."
    yield f"Wrote {result['out']}"


def _check_picture(out: Path, speed: float | None, show: StepsLike, samples: int) -> None:
    suffix = out.suffix.lower()
    require(
        suffix in (*FILM_SUFFIXES, *SHEET_SUFFIXES, GALLERY_SUFFIX),
        f"Cannot draw {out}. End it in .gif or .mp4 for a film, .pdf or .svg for a figure, or .png for a gallery.",
    )
    check_encoder(out)
    if speed is not None:
        require(suffix in FILM_SUFFIXES, "--speed is for a .gif or an .mp4. Leave it out.")
        require(SLOWEST_FILM <= speed <= FASTEST_FILM, f"--speed is {SLOWEST_FILM} to {FASTEST_FILM}, not {speed}.")
    if show is not None:
        shown_steps(show, last=0)
    require(
        suffix != GALLERY_SUFFIX or (show is None and not samples),
        "A gallery has one map for each of ten walks. For --show or --samples, write a .pdf, .svg, .gif or .mp4.",
    )


def _steps_for(out: Path, show: StepsLike, last: int) -> list[int]:
    if out.suffix.lower() in FILM_SUFFIXES:
        return shown_steps("0-last" if show is None else show, last)
    steps = spread_steps(SHEET_COLUMNS, last) if show is None else shown_steps(show, last)
    require(len(steps) <= MOST_SHEET_COLUMNS, f"A figure has room for {MOST_SHEET_COLUMNS} steps. Show fewer.")
    return steps


def demo(
    out: Path, env: str | None = None, seed: int | None = None, samples: int = 0, device: Device = "auto"
) -> Result:
    """`render`, with the shipped mapper that suits the env, and in a hard task the expert."""
    world = resolve_world(env)
    options: dict[str, Any] = world.demo | ({} if seed is None else {"seed": seed})
    require(options["model"], f"No shipped mapper knows {env}. Make one: envmap train --env {env} --out DIR")
    _check_picture(out, None, None, samples)
    resolve_device(device)
    if not is_cached(pick_likeliest):
        say("The first run compiles envmap's inner loops, which takes about half a minute.")
    return render(out=out, env=world.env_id, samples=samples, device=device, **options)


def shown_steps(given: StepsLike, last: int) -> list[int]:
    """The steps to show, in order, for a walk of `last` steps. A step beyond its end stands for the last one."""
    text = str(given) if isinstance(given, str | int) else ",".join(map(str, given or ()))
    parts = re.sub(r"\s*([-:])\s*", r"\1", text.lower()).replace(",", " ").split()
    steps: set[int] = set()
    for part in parts:
        if not (match := _RANGE.fullmatch(part)):
            raise EnvmapError(f"Cannot show step '{part}'. Give steps such as 0,5,10-20,last, or 0-last:10.")
        ends = [last if end == "last" else int(end) for end in (match[1], match[2] or match[1])]
        require("last" in part or ends[0] <= ends[1], f"The steps {part} run backward. Put the earlier one first.")
        steps.update(range(min(*ends, last), min(ends[1], last) + 1, int(match[3] or 1)))
    require(steps, "--show is empty. Give steps such as 0,5,last.")
    return sorted(steps)


def spread_steps(count: int, last: int) -> list[int]:
    """At most `count` steps, closer together early on, where a map changes fastest."""
    return np.unique((last * np.linspace(0, 1, count) ** 1.5).round()).astype(int).tolist()
