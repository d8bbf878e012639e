"""The commands that make data and train on it."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Option

from envmap.cli import options as o
from envmap.cli.output import show
from envmap.config import COLLECTED_EPISODES, COMPARED_SEEDS, COMPARED_STEPS, DEFAULT_ENV, DEFAULT_LEARNERS, Schedule

Steps = Annotated[int | None, Option(help=f"The mapper's training steps. Default: {Schedule.steps}.")]


def collect(
    out: o.OutFolder,
    env: o.Env = None,
    episodes: Annotated[
        int | None, Option(help=f"Resets, each walked by both agents. Default: {COLLECTED_EPISODES}.")
    ] = None,
    support: o.Support = None,
    query: o.Query = None,
    allow_pickle: o.AllowPickle = False,
    seed: o.RunSeed = None,
    env_args: o.EnvArgs = None,
    device: o.Device = "auto",
    resume: o.Resume = False,
    force: o.Force = False,
    as_json: o.Json = False,
) -> None:
    """Store walks on training layouts, for `train --data`."""
    from envmap.workflows.maps.collect import collect

    job = partial(collect, env, out, episodes, support, query, seed, o.env_args_of(env_args), device, resume, force)
    show(partial(job, allow_pickle), as_json)


def train(
    out: o.OutFolder,
    env: Annotated[
        str | None, Option(metavar="IDS", help=f"An id or PACKAGE:ID, or several with commas. Default: {DEFAULT_ENV}.")
    ] = None,
    data: Annotated[
        Path | None, Option(metavar="DIR", help="Train on episodes stored by collect or minari import.")
    ] = None,
    learner: o.LearnerName = None,
    encoder: o.Encoder = None,
    form: o.FormName = None,
    census: Annotated[
        bool | None, Option("--census", help="Let the decoder learn that there is just one of a thing, such as a goal.")
    ] = None,
    preset: o.PresetName = None,
    steps: Steps = None,
    width: o.Width = None,
    learning_rate: o.LearningRate = None,
    split: o.Rule = None,
    support: o.Support = None,
    query: o.Query = None,
    allow_pickle: o.AllowPickle = False,
    seed: o.RunSeed = None,
    env_args: o.EnvArgs = None,
    threads: o.Threads = None,
    device: o.Device = "auto",
    resume: o.Resume = False,
    force: o.Force = False,
    as_json: o.Json = False,
) -> None:
    """Train a learner and its map decoder."""
    from envmap.workflows.maps.train import train

    job = partial(
        train,
        o.names_in(env or ""),
        out,
        data=data,
        learner=learner,
        encoder=encoder,
        form=form,
        census=census,
        preset=preset,
        steps=steps,
        width=width,
        learning_rate=learning_rate,
        split=split,
        support=support,
        query=query,
        allow_pickle=allow_pickle,
        seed=seed,
        env_args=o.env_args_of(env_args),
        threads=threads,
        device=device,
        resume=resume,
        force=force,
    )
    show(job, as_json)


def compare(
    out: o.OutFolder,
    env: o.Env = None,
    learners: o.Learners = DEFAULT_LEARNERS,
    seeds: o.Seeds = COMPARED_SEEDS,
    seed: o.FirstSeed = 0,
    steps: Annotated[int, Option(help="Training steps of every run.")] = COMPARED_STEPS,
    encoder: o.Encoder = None,
    form: o.FormName = None,
    preset: o.PresetName = None,
    width: o.Width = None,
    learning_rate: o.LearningRate = None,
    split: o.Rule = None,
    tasks: o.Tasks = None,
    episodes: o.Episodes = None,
    paste: o.Paste = False,
    support: o.Support = None,
    query: o.Query = None,
    allow_pickle: o.AllowPickle = False,
    env_args: o.EnvArgs = None,
    jobs: o.Jobs = None,
    device: o.Device = "auto",
    resume: o.ImpliedResume = False,
    force: o.Retrain = False,
    as_json: o.Json = False,
) -> None:
    """Train learners by seeds on the same tasks, and write a report."""
    from envmap.training.runs import check_flags
    from envmap.workflows.maps.compare import compare
    from envmap.workflows.maps.compare_report import REPORT

    check_flags(resume, force)
    job = partial(
        compare,
        env,
        out,
        o.names_in(learners),
        seeds,
        seed=seed,
        steps=steps,
        encoder=encoder,
        form=form,
        preset=preset,
        width=width,
        learning_rate=learning_rate,
        split=split,
        tasks=tasks,
        episodes=episodes,
        paste=paste,
        support=support,
        query=query,
        allow_pickle=allow_pickle,
        env_args=o.env_args_of(env_args),
        jobs=jobs,
        device=device,
        force=force,
    )
    show(job, as_json, REPORT.lines)


def pipeline(
    out: o.OutFolder,
    env: o.Env = None,
    steps: Steps = None,
    agent_steps: Annotated[int | None, Option(help="Each agent's env steps. Default: its role's recipe.")] = None,
    episodes: Annotated[int | None, Option(help="How many test tasks to score.")] = None,
    seed: o.Seed = 0,
    env_args: o.EnvArgs = None,
    device: o.Device = "auto",
    resume: o.Resume = False,
    force: o.Force = False,
    as_json: o.Json = False,
) -> None:
    """Make agents, a mapper, scores and pictures from nothing."""
    from envmap.workflows.maps.pipeline import pipeline

    show(
        partial(
            pipeline,
            env,
            out,
            steps,
            agent_steps,
            episodes,
            seed,
            o.env_args_of(env_args),
            device,
            resume,
            force,
        ),
        as_json,
    )
