"""`envmap explore`: several explorers on the same test layouts, under the same mapper."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from envmap import storage
from envmap.agents.registry import AgentLike, explorers_for
from envmap.arguments import JsonArgs, by_name, checked, to_list
from envmap.config import EXPLORE_FOLDER, ExploreConfig, PoseConfig, PoseSource, Split, override
from envmap.core.devices import Device, cpu_threads
from envmap.core.seeding import rng_for
from envmap.errors import require
from envmap.grid.api.loading import ModelLike, Supplied, runner_for
from envmap.grid.data.walks import Walk
from envmap.grid.evaluation.agent_scores import ExplorerScores, error_curves
from envmap.grid.rendering import pictures
from envmap.grid.rl.agents import Agent
from envmap.grid.sensors.registry import SensorLike
from envmap.grid.world.layouts import Layout
from envmap.learners.registry import LearnerName
from envmap.progress import progress
from envmap.reports.films import write_film
from envmap.reports.plots import Plot, Series, write_plots
from envmap.reports.tables import TableStyle, as_text, format_metric, markdown_table, text_table
from envmap.training.runs import locked
from envmap.workflows.common.training import Result, check_report, versions
from envmap.workflows.maps.worlds import Scene, describe_poses, say_split_note
from envmap.worlds.registry import EnvLike

BASELINE = "frontier"
WALKS_PER_BATCH = 50
FILES = {"results": "explore.json", "report": "explore.md", "plot": "explore.png", "gif": "explore.gif"}
COLUMNS = {
    "coverage": "floor seen, on average",
    "final_coverage": "at the end",
    "wall_iou": "wall IoU",
    "map_error": "map error",
    "steps_to_exact_map": "steps to an exact map",
    "wrong_cells": "wrong at the end",
    "expected_errors": "expected",
    "steps_walked": "steps walked",
    "stopped": "stopped",
    "pose_accuracy": "pose right",
}
PAIRED = ("coverage", "map_error", "steps_to_exact_map")


@checked
def explore(
    model: ModelLike,
    env: EnvLike | None = None,
    *,
    agents: AgentLike = None,
    episodes: int | None = None,
    steps: int = ExploreConfig.steps,
    until_errors: float | None = None,
    out: storage.PathLike = EXPLORE_FOLDER,
    split: Split = "test",
    seed: int = ExploreConfig.seed,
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
    """Compare a list of `agents` by how soon they get the map right, as `envmap explore` does.

    Maps are as a user gets them, with seen cells as last seen. `out` gets `explore.md`, `explore.json`, a plot, and a
    GIF of the baseline beside the best other agent. The baseline is `frontier`, or else the first agent. Under
    `agents.NAME` the result has:

    - `map_error`: wrong cells, averaged over the steps. A walk that has ended keeps its last map.
    - `steps_to_exact_map`: the first step with no wrong cell, or the whole budget.
    - `exact_maps`, `wrong_cells` and `expected_errors`, of the last map.
    - `steps_walked`, and with `until_errors` the share of walks that `stopped`.
    - with a range sensor, `coverage` (the share of the floor seen, averaged over the steps), `final_coverage` and
      `wall_iou`.
    - `difference`: each of these less the baseline's, paired by reset.
    """
    files = {key: Path(out, name) for key, name in FILES.items()}
    pose_config = PoseConfig(pose, slip, particles)
    scene = Scene.choose(runner_for(model, device, Supplied(learner, sensor, sensor_args)), env, env_args, pose_config)
    check_report(list(files.values()), scene.world.files)
    usual = ExploreConfig(scene.world.explored_episodes)
    config = override(usual, episodes=episodes, steps=steps, until_errors=until_errors, seed=seed)
    episodes = config.episodes
    given = explorers_for(scene.world) if agents is None else to_list(agents)
    require(given, "--agents is empty. Name some, such as frontier,information-gain.")
    explorers = by_name((scene.agent(agent, until_errors, allow_pickle) for agent in given), lambda agent: agent.name)
    baseline = BASELINE if BASELINE in explorers else next(iter(explorers))
    result: Result = {"model": str(model), "env": scene.world.env_id, "split": split, "seed": seed, **pose_config.facts}
    result |= say_split_note(scene.world, split, scene.runner.network)

    with locked(Path(out)), cpu_threads(1):
        layouts = list(islice(scene.layouts(split, rng_for(seed, split, "explore")), episodes))
        runs = {name: score_explorer(agent, scene, layouts, config) for name, agent in explorers.items()}
        scores = {name: explored for name, (explored, _) in runs.items()}
        rows = {
            name: explored.metrics() | ({} if name == baseline else {"difference": explored.minus(scores[baseline])})
            for name, explored in scores.items()
        }
        result |= {"episodes": episodes, "layouts": len({layout.id for layout in layouts}), "steps": steps}
        result |= {"split_by": scene.split_rule, "until_errors": until_errors, "baseline": baseline}
        result |= {key: str(path) for key, path in files.items()} | {"agents": rows, "versions": versions()}

        storage.write_json(files["results"], result)
        _write_plot(files["plot"], scores)
        filmed = {title: runs[name][1] for name, title in _choose_filmed(rows, baseline).items()}
        heading = f"{Path(scene.world.env_id).name}   |   mapper: {Path(str(model)).name}"
        write_film(
            files["gif"],
            pictures.race_frames(filmed, scene.runner, pose_config, heading),
            max(len(walk.views) for walk in filmed.values()),
        )
        storage.write_bytes(files["report"], _report(result).encode())
    return result


def score_explorer(
    agent: Agent, scene: Scene, layouts: Sequence[Layout], config: ExploreConfig
) -> tuple[ExplorerScores, Walk]:
    """The scores of one walk in each layout, mapped by the scene's mapper. Also the first walk, to be filmed."""
    rng = rng_for(config.seed, "explore walks")
    batches = []
    with progress(agent.name, len(layouts)) as report:
        for first in range(0, len(layouts), WALKS_PER_BATCH):
            walks = agent.walk(scene.world, layouts[first : first + WALKS_PER_BATCH], rng, config.steps)
            batches.append(error_curves(scene.runner, walks, config.steps, scene.pose_config))
            if not first:
                first_walk = walks[0]
            report(first + len(walks), "")
    arrays = {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}
    return ExplorerScores(arrays, config.until_errors), first_walk


def lines(result: dict[str, Any]) -> Iterator[str]:
    """The summary for the terminal."""
    yield from (_table(result, text_table), "", f"Report: {result['report']}")
    yield f"Beside it: {', '.join(Path(result[key]).name for key in ('results', 'plot', 'gif'))}"


def _choose_filmed(rows: Mapping[str, Any], baseline: str) -> dict[str, str]:
    """The baseline and the best of the others, with their titles."""
    others = sorted((name for name in rows if name != baseline), key=lambda name: rows[name]["map_error"]["mean"])
    short = {name: Path(name).name for name in (baseline, *others[:1])}
    return short if len(set(short.values())) == len(short) else {name: name for name in short}


def _write_plot(path: Path, scores: Mapping[str, ExplorerScores]) -> None:
    def series(scale: float, exact: bool) -> dict[str, Series]:
        wrong = {name: explored.arrays["wrong"] for name, explored in scores.items()}
        return {n: Series.from_samples(scale * (cells == 0 if exact else cells)) for n, cells in wrong.items()}

    plots = [
        Plot("steps", "wrong cells", series(1, False), y_limits=(0, None), markers=False),
        Plot("steps", "exact maps (%)", series(100, True), y_limits=(0, 101), markers=False),
    ]
    if all("covered" in explored.arrays for explored in scores.values()):  # no building's map is ever exact
        covered = {name: Series.from_samples(100 * explored.arrays["covered"]) for name, explored in scores.items()}
        plots[1] = Plot("steps", "floor seen (%)", covered, y_limits=(0, 101), markers=False)
    write_plots(path, plots, list(scores), [])


def _table(result: Mapping[str, Any], style: TableStyle) -> str:
    rows = result["agents"]
    header = ["agent"]
    keys = [key for key in COLUMNS if key in rows[result["baseline"]]]
    cells = {name: [name] for name in rows}
    for key in keys:
        header += [COLUMNS[key], *[f"less {result['baseline']}"] * (key in PAIRED)]
        for name, row in rows.items():
            lead = format_metric(key, row.get("difference", {}).get(key), signed=True)
            cells[name] += [format_metric(key, row[key]), *[lead] * (key in PAIRED)]
    return style(header, list(cells.values()))


def _report(result: Mapping[str, Any]) -> str:
    until = result["until_errors"]
    stopping = f", or until the mapper expected fewer than {until} wrong cells" if until else ""
    sections = [
        f"# Explorers on {as_text(result['env'])}",
        f"Each agent walked the same {result['episodes']} {result['split']} resets ({result['layouts']} distinct "
        f"layouts, seed {result['seed']}) for up to {result['steps']} steps{stopping}. {as_text(result['model'])} drew "
        f"all maps, as its `decode` gives them. {describe_poses(result)} {as_text(result.get('note', ''))}".strip(),
        _table(result, markdown_table),
        "Map error is the number of wrong cells, averaged over the budget's steps. A walk that has ended keeps its "
        "last map, and one that never gets an exact map counts as the whole budget. Intervals and bands are 95% "
        "(Student's t) over the resets, and differences are paired.",
        f"![The maps against steps]({FILES['plot']})",
        f"![The first layout, explored]({FILES['gif']})",
    ]
    return "\n\n".join(sections) + "\n"
