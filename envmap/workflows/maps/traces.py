"""The walks and features that a probe learns from: an agent's own, or arrays that go with stored episodes."""

import zipfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from envmap import storage
from envmap.agents.base import Agent
from envmap.agents.external import as_features
from envmap.config import MOST_PROBED_NUMBERS, ProbeConfig, Split
from envmap.core.seeding import rng_for
from envmap.errors import EnvmapError, first_line, require
from envmap.grid.data.recordings import pad_grid
from envmap.grid.data.walks import WalkPair, record_walks
from envmap.grid.own.source import OpenWorld
from envmap.grid.probing.moments import Trace
from envmap.grid.world.layouts import Bank, Layout
from envmap.grid.world.simulator import start_batch
from envmap.grid.world.splits import draw_layouts
from envmap.grid.world.worlds import WorldSpec
from envmap.progress import progress

WALKS_AT_ONCE = 100
HELD_OUT = 4  # training walks for each one that validates, and for each one that tests

Traces = dict[Split, list[Trace]]


def walked_traces(agent: Agent, world: WorldSpec, config: ProbeConfig) -> Traces:
    """On fresh layouts of each split."""
    held = config.episodes // HELD_OUT
    counts: dict[Split, int] = {"train": config.episodes, "valid": held, "test": held}
    traces: Traces = {split: [] for split in counts}
    with progress(f"walking {agent.name}", sum(counts.values())) as report:
        for split, count in counts.items():
            rng = rng_for(config.seed, split, "probed walks")
            for first in range(0, count, WALKS_AT_ONCE):
                layouts = draw_layouts(world, split, min(WALKS_AT_ONCE, count - first), rng)
                trace = _trace_own_world if isinstance(world, OpenWorld) else _trace_together
                traces[split] += trace(agent, world, layouts, rng, config.steps)
                longest = max(len(own) for _, own in traces[split])
                check_size(sum(counts.values()) * longest, traces[split][0].features.shape[1], world)
                report(sum(map(len, traces.values())), "")
    return traces


def _trace_together(
    agent: Agent, world: Any, layouts: list[Layout], rng: np.random.Generator, steps: int
) -> list[Trace]:
    batch = start_batch(world, Bank.stack(layouts), stock=agent.needs_stock)
    reports: list[np.ndarray] = []
    walks = record_walks(batch, layouts, agent.start_probed(batch, rng, reports.append), steps)
    features = _stack(agent, reports).swapaxes(0, 1)
    return [Trace(walk, own[: len(walk.actions)].copy()) for walk, own in zip(walks, features, strict=True)]


def _trace_own_world(
    agent: Agent, world: Any, layouts: list[Layout], rng: np.random.Generator, steps: int
) -> list[Trace]:
    traces = []
    for layout in layouts:
        reports: list[np.ndarray] = []
        walk = world.source.walk(layout, rng, steps, agent.own_policy(world, reports.append))
        require(reports, f"{agent.name} has no features to probe. Give an SB3 zip, or a class with features().")
        traces.append(Trace(walk, _stack(agent, reports)))
    return traces


def _stack(agent: Agent, reports: list[np.ndarray]) -> np.ndarray:
    require(len({each.shape for each in reports}) == 1, f"The features of {agent.name} vary in length. Fix it.")
    return np.stack(reports)


def on_one_grid(traces: Traces) -> tuple[Traces, tuple[int, int]]:
    """A probe draws one size, so smaller layouts get a margin of unknown cells."""
    width, height = np.max([walk.layout.size for own in traces.values() for walk, _ in own], axis=0).tolist()

    def pad(trace: Trace) -> Trace:
        layout = replace(trace.walk.layout, grid=pad_grid(trace.walk.layout.grid, (width, height)))
        return trace._replace(walk=replace(trace.walk, layout=layout))

    return {split: list(map(pad, own)) for split, own in traces.items()}, (width, height)


def check_size(moments: int, features: int, world: WorldSpec) -> None:
    require(
        moments * (features + world.size[0] * world.size[1]) <= MOST_PROBED_NUMBERS,
        f"{moments:,} steps of {features:,} features are too many to hold. Lower --episodes or --steps.",
    )


def stored_traces(given: Any, episodes: Sequence[WalkPair], config: ProbeConfig) -> tuple[Traces, str | None]:
    """By their layouts' own splits if all three occur. Otherwise some layouts are held out, as the note says."""
    arrays = _read(Path(given)) if isinstance(given, str | Path) else given
    require(hasattr(arrays, "__len__"), "features is a list with an array [views, n] for each episode.")
    require(
        len(arrays) == len(episodes),
        f"There are {len(episodes)} episodes, but features for {len(arrays)}. Give an array [views, n] for each.",
    )
    traces = [
        _trace(episode, own, n, config.steps) for n, (episode, own) in enumerate(zip(episodes, arrays, strict=True))
    ]
    require(len({own.shape[1] for _, own in traces}) == 1, "The episodes' features differ in width. Give all one.")
    splits = [walk.layout.split for walk, _ in traces]
    note = None
    if len(set(splits)) < 3:
        layouts = sorted({walk.layout.id for walk, _ in traces})
        require(
            len(layouts) >= 3, "A probe needs episodes on three layouts or more, to test it on new ones. Collect more."
        )
        turns: list[Split] = ["test", "valid", *["train"] * HELD_OUT]  # type: ignore[list-item]
        order = rng_for(config.seed, "held out").permutation(len(layouts))
        split_by_id = {layouts[number]: turns[place % len(turns)] for place, number in enumerate(order)}
        splits = [split_by_id[walk.layout.id] for walk, _ in traces]
        note = (
            "These episodes lack test or validation layouts, so a sixth of their own layouts were held out for each. "
            "Those are new to the probes, but perhaps not to the agent or the mapper."
        )
    return {split: [trace for trace, own in zip(traces, splits, strict=True) if own == split] for split in splits}, note


def _trace(episode: WalkPair, given: Any, number: int, most: int) -> Trace:
    features = as_features(given, f"The features of episode {number}")
    views = len(episode.support.views)
    require(
        features.ndim and len(features) in (views, views - 1),
        f"Episode {number} has {views} views, but features of shape {features.shape}. Give a row for each view.",
    )
    return Trace(episode.support, features.reshape(len(features), -1)[:most])


def _read(path: Path) -> list[np.ndarray]:
    """The arrays of `np.savez(path, *arrays)`, in order."""
    try:
        with np.load(path) as file:
            return list(file.values())
    except OSError as error:
        raise EnvmapError(f"Cannot read {path}: {first_line(error)}. Check the path.") from error
    except (ValueError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise storage.damaged(path, "it is not what np.savez(path, *arrays) writes") from error
