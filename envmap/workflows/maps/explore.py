"""`envmap explore`: several explorers on the same test layouts, under the same mapper."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from envmap import storage
from envmap.agents.base import Agent
from envmap.agents.registry import explorers_for, walker_for
from envmap.config import ExploreConfig, Split, check_choice
from envmap.core.devices import cpu_threads
from envmap.core.seeding import rng_for
from envmap.errors import require
from envmap.grid.data.walks import Walk
from envmap.grid.evaluation.exploring import ExplorerScores, error_curves
from envmap.grid.mapping.checks import check_fits
from envmap.grid.mapping.loading import choose_world, load
from envmap.grid.mapping.mapper import Mapper
from envmap.grid.rendering import pictures
from envmap.grid.world.layouts import Layout, draw_layouts, split_note
from envmap.grid.world.worlds import World
from envmap.learners.registry import LearnerName
from envmap.progress import progress, say
from envmap.reports.plots import Plot, Series, write_plots
from envmap.reports.tables import as_text, format_metric, markdown_table
from envmap.training.runs import locked

BASELINE = "frontier"
WALKS_PER_BATCH = 50
FILES = {"report": "explore.md", "results": "explore.json", "plot": "explore.png", "gif": "explore.gif"}
COLUMNS = {
    "map_error": "map error",
    "steps_to_exact_map": "steps to an exact map",
    "wrong_cells": "wrong at the end",
    "expected_errors": "expected",
    "steps_walked": "steps walked",
    "stopped": "stopped",
}
PAIRED = ("map_error", "steps_to_exact_map")


def explore(
    model: str,
    out: Path,
    config: ExploreConfig,
    env: str | None = None,
    agents: Sequence[str] | None = None,
    split: Split = "test",
    learner: LearnerName | None = None,
    env_args: Mapping[str, Any] | None = None,
    device: str = "auto",
    allow_pickle: bool = False,
) -> dict[str, Any]:
    check_choice("split", split, Split)
    for name in FILES.values():
        storage.check_writable(out / name)
    mapper = load(model, device, learner)
    world = choose_world(env, env_args, mapper._manifest.world)
    check_fits(mapper._manifest, world)
    names = explorers_for(world) if agents is None else agents
    require(names, "--agents is empty. Name some, such as frontier,information-gain.")
    walkers = {name: walker_for(name, world, mapper, config.until_errors, allow_pickle) for name in names}
    facts: dict[str, Any] = {"model": model, "env": world.env_id, "split": split, "seed": config.seed}
    if note := split_note(world, split):
        say(note)
        facts["note"] = note

    with locked(out), cpu_threads(1):
        layouts = draw_layouts(world, split, config.episodes, rng_for(config.seed, split, "explore"))
        runs = {name: score_explorer(agent, mapper, world, layouts, config) for name, agent in walkers.items()}
        scores, baseline = {name: run[0] for name, run in runs.items()}, BASELINE if BASELINE in runs else names[0]
        facts |= {"episodes": config.episodes, "layouts": len({layout.id for layout in layouts}), "steps": config.steps}
        facts |= {"until_errors": config.until_errors, "baseline": baseline}
        rows = {
            name: own.metrics() | ({} if name == baseline else {"difference": own.minus(scores[baseline])})
            for name, own in scores.items()
        }
        result = facts | {key: str(out / name) for key, name in FILES.items()} | {"agents": rows}
        _write_plot(out / FILES["plot"], scores)
        filmed = {title: runs[name][1] for name, title in _filmed(rows, baseline).items()}
        heading = f"{world.env_id}   |   mapper: {Path(model).name}"
        pictures.write_gif(out / FILES["gif"], pictures.race_frames(filmed, mapper, heading))
        storage.write_bytes(out / FILES["report"], _report(result).encode())
        storage.write_json(out / FILES["results"], result)
    return result


def score_explorer(
    agent: Agent, mapper: Mapper, world: World, layouts: Sequence[Layout], config: ExploreConfig
) -> tuple[ExplorerScores, Walk]:
    """Its scores, and its first walk."""
    rng, batches = rng_for(config.seed, "explore walks"), []
    with progress(agent.name, len(layouts)) as report:
        for first in range(0, len(layouts), WALKS_PER_BATCH):
            walks = agent.walk(world, layouts[first : first + WALKS_PER_BATCH], rng, config.steps)
            batches.append(error_curves(mapper, walks, config.steps))
            if not first:
                filmed = walks[0]
            report(first + len(walks), "")
    arrays = {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}
    return ExplorerScores(arrays, config.until_errors), filmed


def lines(result: dict[str, Any]) -> Iterator[str]:
    """For the terminal."""
    yield from (_table(result), "", f"Report: {result['report']}")


def _filmed(rows: Mapping[str, Any], baseline: str) -> dict[str, str]:
    """The baseline and the best of the others, with their titles."""
    others = sorted((name for name in rows if name != baseline), key=lambda name: rows[name]["map_error"]["mean"])
    short = {name: Path(name).name for name in (baseline, *others[:1])}
    return short if len(set(short.values())) == len(short) else {name: name for name in short}


def _write_plot(path: Path, scores: Mapping[str, ExplorerScores]) -> None:
    def series(scale: float, exact: bool) -> dict[str, Series]:
        wrong = {name: own.arrays["wrong"] for name, own in scores.items()}
        return {n: Series.of_samples(scale * (cells == 0 if exact else cells)) for n, cells in wrong.items()}

    plots = [
        Plot("steps", "wrong cells", series(1, False), y_limits=(0, None), markers=False),
        Plot("steps", "exact maps (%)", series(100, True), y_limits=(0, 101), markers=False),
    ]
    write_plots(path, plots, list(scores), [])


def _table(result: Mapping[str, Any]) -> str:
    rows, header = result["agents"], ["agent"]
    keys = [key for key in COLUMNS if key in rows[result["baseline"]]]
    cells = {name: [as_text(name)] for name in rows}
    for key in keys:
        header += [COLUMNS[key], *[f"less {as_text(result['baseline'])}"] * (key in PAIRED)]
        for name, row in rows.items():
            lead = format_metric(key, row.get("difference", {}).get(key), signed=True)
            cells[name] += [format_metric(key, row[key]), *[lead] * (key in PAIRED)]
    return markdown_table(header, list(cells.values()))


def _report(result: Mapping[str, Any]) -> str:
    until = result["until_errors"]
    stopping = f", or until the mapper expected fewer than {until} wrong cells" if until else ""
    sections = [
        f"# Explorers on {result['env']}",
        f"Each agent walked the same {result['episodes']} {result['split']} resets ({result['layouts']} distinct "
        f"layouts, seed {result['seed']}) for up to {result['steps']} steps{stopping}. {as_text(result['model'])} drew "
        f"all maps, with seen cells as last seen. {result.get('note', '')}".strip(),
        _table(result),
        "Map error is the number of wrong cells, averaged over the budget's steps. A walk that has ended keeps its "
        "last map, and one that never gets an exact map counts as the whole budget. Intervals and bands are 95% "
        "(Student's t) over the resets, and differences are paired.",
        f"![Wrong cells and exact maps against steps]({FILES['plot']})",
        f"![The first layout, explored]({FILES['gif']})",
    ]
    return "\n\n".join(sections) + "\n"
