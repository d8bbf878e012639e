"""The commands that use a trained mapper."""

import os
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from envmap.cli import options as o
from envmap.cli.output import catalogue_lines, show
from envmap.config import KEYBOARD, RENDERED_STEPS, WATCHED_STEPS_PER_SECOND, ExploreConfig


def demo(
    env: o.Env = None,
    seed: Annotated[int, Option(help="Picks the test maze.")] = 0,
    out: Annotated[Path, Option(metavar="FILE", help="The GIF to write.")] = Path("map.gif"),
    device: o.Device = "auto",
    as_json: o.Json = False,
) -> None:
    """Map an unseen maze with the shipped models, as a GIF."""
    from envmap.workflows.maps import render

    show(partial(render.demo, out, env, seed, device), as_json)


def render(
    model: o.Model,
    out: Annotated[Path, Option(metavar="FILE", help="A .gif of one walk, or a .png gallery of ten maps.")],
    env: o.Env = None,
    agent: Annotated[
        str | None, Option("--agent", metavar="AGENT", help="Default: a shipped one, or frontier.")
    ] = None,
    seed: Annotated[int, Option(help="Picks the test mazes.")] = 0,
    steps: Annotated[int, Option(help="Stop a walk after this many steps.")] = RENDERED_STEPS,
    until_errors: o.UntilErrors = None,
    paste: Annotated[bool, Option(help="Show seen cells as last seen, or the decoder's map alone.")] = True,
    allow_pickle: o.AllowPickle = False,
    learner: o.OwnLearner = None,
    env_args: o.EnvArgs = None,
    device: o.Device = "auto",
    as_json: o.Json = False,
) -> None:
    """Draw a mapper at work on test layouts."""
    from envmap.workflows.maps.render import render

    job = partial(render, model, out, env, agent, seed, steps, paste, learner, o.env_args_of(env_args), device)
    show(partial(job, allow_pickle, until_errors), as_json)


def watch(
    model: o.Model,
    env: o.Env = None,
    agent: Annotated[
        str | None, Option(metavar=f"AGENT|{KEYBOARD}", help="Default: a shipped one, or frontier.")
    ] = None,
    seed: Annotated[int, Option(help="Picks the test mazes.")] = 0,
    speed: Annotated[int, Option(help="The agent's steps per second, at most.")] = WATCHED_STEPS_PER_SECOND,
    until_errors: o.UntilErrors = None,
    allow_pickle: o.AllowPickle = False,
    learner: o.OwnLearner = None,
    env_args: o.EnvArgs = None,
    device: o.Device = "auto",
    as_json: o.Json = False,
) -> None:
    """Watch the map grow in a window, or walk the maze yourself."""
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    from envmap.workflows.maps.watch import watch

    job = partial(watch, model, env, agent, seed, speed, learner, o.env_args_of(env_args), device)
    show(partial(job, allow_pickle, until_errors), as_json)


def explore(
    model: o.Model,
    env: o.Env = None,
    agents: Annotated[
        str | None,
        Option(metavar="AGENTS", help="Comma-separated. Default: the scripted explorers and the world's shipped ones."),
    ] = None,
    episodes: Annotated[int, Option(help="How many layouts each agent walks.")] = ExploreConfig.episodes,
    steps: Annotated[int, Option(help="The budget of each walk.")] = ExploreConfig.steps,
    until_errors: o.UntilErrors = None,
    out: Annotated[Path, Option(metavar="DIR", help="For the report, the plot and the GIF.")] = Path("runs/explore"),
    split: o.ScoredSplit = "test",
    seed: o.Seed = ExploreConfig.seed,
    allow_pickle: o.AllowPickle = False,
    learner: o.OwnLearner = None,
    env_args: o.EnvArgs = None,
    device: o.Device = "auto",
    as_json: o.Json = False,
) -> None:
    """Compare explorers by how soon they get the map right."""
    from envmap.workflows.maps.explore import explore, lines

    config, names = ExploreConfig(episodes, steps, until_errors, seed), None if agents is None else o.names_in(agents)
    job = partial(
        explore, model, out, config, env, names, split, learner, o.env_args_of(env_args), device, allow_pickle
    )
    show(job, as_json, lines)


def evaluate(
    model: Annotated[str, Argument(metavar="MODEL", help="A shipped mapper, a run folder or a reference.")],
    env: o.Env = None,
    tasks: o.Tasks = None,
    episodes: o.Episodes = None,
    split: o.ScoredSplit = "test",
    seed: o.Seed = 0,
    paste: o.Paste = False,
    walked: Annotated[float, Option(metavar="SHARE", help="Score after this share of each support walk.")] = 1.0,
    against: Annotated[
        str, Option(metavar="MODELS", help="Also give paired differences from these, comma-separated.")
    ] = "",
    support: o.Support = None,
    query: o.Query = None,
    allow_pickle: o.AllowPickle = False,
    learner: o.OwnLearner = None,
    env_args: o.EnvArgs = None,
    device: o.Device = "auto",
    as_json: o.Json = False,
) -> None:
    """Score recognition, maps and calibration."""
    from envmap.workflows.maps.evaluate import evaluate

    job = partial(
        evaluate,
        model,
        env,
        tasks=tasks,
        episodes=episodes,
        split=split,
        seed=seed,
        paste=paste,
        walked=walked,
        against=o.names_in(against),
        support=support,
        query=query,
        allow_pickle=allow_pickle,
        learner=learner,
        env_args=o.env_args_of(env_args),
        device=device,
    )
    show(job, as_json)


def catalogue(as_json: o.Json = False) -> None:
    """List the shipped models, the learners and the references."""
    from envmap.workflows.maps.catalogue import catalogue

    show(catalogue, as_json, catalogue_lines)
