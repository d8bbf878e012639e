"""`envmap probe`: what an agent's features know about the world."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from envmap import storage
from envmap.agents.registry import AgentLike
from envmap.arguments import JsonArgs, checked
from envmap.config import LONGEST_FILM, MOST_PROBED_CELLS, PROBE_FOLDER, PROBE_STEPS, Count, ProbeConfig, override
from envmap.core.devices import Device, cpu_threads, resolve_device
from envmap.errors import require
from envmap.grid.api.loading import ModelLike, runner_for
from envmap.grid.data.shards import StoredEpisodes
from envmap.grid.data.walk_readings import WalkReadings
from envmap.grid.mapping.loading import shipped_mapper_for
from envmap.grid.mapping.runner import Runner
from envmap.grid.probing.moments import AGES, GROUPS, Drawn, Moments, Trace, drawn_by, probe_scores
from envmap.grid.probing.probes import fit_probes
from envmap.grid.rendering.pictures import probed_frames
from envmap.grid.sensors.base import Sensor
from envmap.grid.sensors.registry import sensor_of
from envmap.grid.world.legend import Legend
from envmap.grid.world.spec import WorldSpec
from envmap.reports.films import write_film
from envmap.reports.plots import Plot, Series, write_plots
from envmap.reports.tables import TableStyle, as_text, format_metric, markdown_table, text_table
from envmap.workflows.common.training import Result, check_report, versions
from envmap.workflows.maps.traces import check_size, on_one_grid, stored_traces, walked_traces
from envmap.workflows.maps.worlds import agent_in_world, say_split_note
from envmap.worlds.registry import EnvLike

COLUMNS = {"second_half_accuracy": "walls, second half", "objects_error": "objects' error"}
COLUMNS |= dict(zip(GROUPS, ("in view", "remembered", "never seen"), strict=True))
FILMED = {"mlp": "In its head (MLP probe)", "view": "From the view alone", "mapper": "Mapper"}
FILES = ("probe.json", "probe.md", "probe.gif", "forgetting.png")
FEWEST_WALKS_AT_AN_AGE = 5
LONGEST_PROBE_FILM = 300  # frames


@checked
def probe(
    agent: AgentLike = None,
    env: EnvLike | None = None,
    *,
    features: Any = None,
    episodes: int | storage.PathLike = ProbeConfig.episodes,
    steps: int | None = None,
    probe_steps: Count = PROBE_STEPS,
    mapper: ModelLike | None = None,
    out: storage.PathLike = PROBE_FOLDER,
    seed: int = ProbeConfig.seed,
    env_args: JsonArgs = None,
    allow_pickle: bool = False,
    device: Device = "auto",
) -> Result:
    """Decode maps from an agent's frozen features, as `envmap probe` does.

    In place of an agent, `features` is an array [views, n] for each episode in the folder `episodes`.

    Under `probes.NAME` the result has `in_view_accuracy`, `remembered_accuracy`, `unseen_accuracy`,
    `remembered_by_age`, and the paired lead `remembered_above_view`. With a `CameraSensor` it also has Memory Maze's
    scores, `second_half_accuracy` and `objects_error`.
    `steps` is 64 by default, but all for a `World`'s stored episodes.
    """
    resolve_device(device)  # only checked: probes are small, and train on the CPU
    out = Path(out)
    episodes = int(episodes) if isinstance(episodes, str) and episodes.isdecimal() and features is None else episodes
    require((agent is None) != (features is None), "Give an agent, or else features with their episodes.")
    require(
        isinstance(episodes, int) == (features is None), "episodes is a number for an agent, and a folder for features."
    )
    config = override(ProbeConfig(seed=seed, schedule=replace(ProbeConfig().schedule, steps=probe_steps)), steps=steps)

    if isinstance(episodes, int):
        config = replace(config, episodes=episodes)
        walker, loaded = agent_in_world(agent, env, env_args, allow_pickle)
        world = loaded.spec
        inputs = loaded.files
    else:
        require(env is None and env_args is None, "The episodes say which env they are of. Leave --env out.")
        stored = StoredEpisodes(Path(episodes))
        world = stored.manifest.world
        inputs = [shard.path for shard in stored.shards]
        config = override(
            config, steps=steps or (min(world.max_steps + 1, LONGEST_FILM) if stored.walks_once else None)
        )
    require(
        np.prod(world.size) <= MOST_PROBED_CELLS, f"A probe draws up to {MOST_PROBED_CELLS:,} cells. Use a smaller env."
    )
    files = [out / name for name in FILES]
    check_report(files, inputs)
    reference = _reference(mapper, world)
    sensor = sensor_of(world.facts)

    with cpu_threads(1):
        if isinstance(episodes, int):
            facts = {"agent": walker.name} | say_split_note(loaded, "test")
            walker = walker.with_mapper(reference) if reference else walker
            walker.check_fits(world)
            traces = walked_traces(walker, loaded, config)
        else:
            traces, note = stored_traces(features, stored, config)
            facts = {"agent": f"features for {episodes}"} | ({"note": note} if note else {})
            check_size(
                sum(len(trace) for each in traces.values() for _, trace in each),
                traces["test"][0].features.shape[1],
                world,
            )
        traces, size = on_one_grid(traces)
        world = replace(world, size=size)
        train, valid, test = (
            Moments.from_traces(traces[split], sensor, world.legend) for split in ("train", "valid", "test")
        )
        drawn = {name: fitted.draw(test) for name, fitted in fit_probes(train, valid, world, config).items()}
        drawn |= {"mapper": drawn_by(reference, traces["test"])} if reference else {}

    result: Result = facts | {
        "env": world.env_id,
        "mapper": reference.network.source if reference else None,
        "features": test.features.shape[1],
        "episodes": {split: len(traces[split]) for split in ("train", "valid", "test")},
        "steps": config.steps,
        "seed": seed,
        "probes": {name: probe_scores(maps, drawn["view"].kinds, test, size) for name, maps in drawn.items()},
        "report": str(out / "probe.md"),
        "files": list(map(str, files)),
        "versions": versions(),
    }
    storage.write_json(out / "probe.json", result)
    _write_film(
        out / "probe.gif", traces["test"], drawn, test, f"{result['agent']}   |   {world.env_id}", sensor, world.legend
    )
    write_plots(out / "forgetting.png", [_plot_forgetting(result["probes"])], list(drawn), [])
    storage.write_bytes(out / "probe.md", _markdown(result).encode())
    return result


def _reference(mapper: ModelLike | None, world: WorldSpec) -> Runner | None:
    """The one given, or else a shipped one if any fits."""
    if not (model := mapper or shipped_mapper_for(world)):
        return None
    runner = runner_for(model, "cpu")
    runner.network.manifest.check_fits(world)
    return runner


def lines(result: Result) -> Iterator[str]:
    """The summary for the terminal."""
    yield from (
        _table(result["probes"], text_table),
        "",
        *filter(None, [result.get("note")]),
        f"Report: {result['report']}",
        f"Beside it: {', '.join(name for name in FILES if name != 'probe.md')}",
    )


def _table(probes: Mapping[str, Any], style: TableStyle) -> str:
    columns = {key: title for key, title in COLUMNS.items() if probes["pose"].get(key, {}).get("n")}
    rows = [
        [
            name,
            *(format_metric(key, probed[key]) for key in columns),
            format_metric("", probed["remembered_above_view"], True),
        ]
        for name, probed in probes.items()
    ]
    return style(["probe", *columns.values(), "remembered, less the view's"], rows)


def _markdown(result: Result) -> str:
    counts = result["episodes"]
    mapper = f"`mapper` is {as_text(result['mapper'])}. " if result["mapper"] else ""
    method = (
        f"The share of cells that are drawn right from {result['features']} frozen features and the true pose, in "
        f"{as_text(result['env'])}. The probes learnt from {counts['train']} walks, and are scored on {counts['test']} "
        f"on other layouts, with 95% intervals over those. `pose` reads the pose alone, and `view` also the latest "
        f"view. {mapper}Only what beats `view` is memory. {result.get('note', '')}"
    )
    sections = [f"# What {as_text(result['agent'])} knows", method.strip(), _table(result["probes"], markdown_table)]
    return (
        "\n\n".join([*sections, "![Accuracy by steps since a cell was seen](forgetting.png)", "![](probe.gif)"]) + "\n"
    )


def _plot_forgetting(probes: Mapping[str, Any]) -> Plot:
    series = {}
    for name, probed in probes.items():
        points = {0: probed["in_view_accuracy"]} | {
            AGES[age][0]: each for age, each in probed["remembered_by_age"].items()
        }
        points = {age: each for age, each in points.items() if each["n"] >= FEWEST_WALKS_AT_AN_AGE or not age}
        means, spreads = (np.array([each[key] or 0 for each in points.values()]) for key in ("mean", "ci95"))
        series[name] = Series(list(points), 100 * (means + np.outer([-1, 1], spreads)))
    return Plot("steps since the cell was in view, at least", "cells right (%)", series)


def _write_film(
    path: Path,
    traces: list[Trace],
    drawn: Mapping[str, Drawn],
    test: Moments,
    heading: str,
    sensor: Sensor,
    legend: Legend,
) -> None:
    """Film the test walk that has most to remember."""
    remembered = np.bincount(test.walk, (test.ages > 0).mean(axis=1)) / np.bincount(test.walk)
    number = int(remembered.argmax())
    rows = test.walk == number
    maps = {title: drawn[name].kinds[rows] for name, title in FILMED.items() if name in drawn}
    walk = traces[number].walk
    views = WalkReadings.read([walk], sensor).readings
    frames = probed_frames(walk, views, maps, test.ages[rows] >= 0, heading, legend)
    write_film(path, islice(frames, LONGEST_PROBE_FILM), min(int(rows.sum()), LONGEST_PROBE_FILM))
