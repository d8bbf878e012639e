"""The walks and features that a probe learns from: an agent's own, or arrays that go with stored episodes."""

import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from envmap import storage
from envmap.agents.external import as_features
from envmap.config import MOST_PROBED_NUMBERS, ProbeConfig, Split
from envmap.core.seeding import rng_for
from envmap.errors import EnvmapError, first_line, require
from envmap.grid.adapter import WorldAdapter
from envmap.grid.data.walks import Policy, Walk, WalkPair
from envmap.grid.probing.moments import Trace
from envmap.grid.rl.agents import Agent, WrappedAgent
from envmap.grid.world.batch import Batch
from envmap.grid.world.spec import WorldSpec
from envmap.grid.world.splits import draw_layouts
from envmap.progress import progress

WALKS_AT_ONCE = 100
HELD_OUT = 4  # training walks for each one that validates, and for each one that tests

Traces = dict[Split, list[Trace]]


def walked_traces(agent: Agent, world: WorldAdapter, config: ProbeConfig) -> Traces:
    """The agent's traces on fresh layouts of each split."""
    held = config.episodes // HELD_OUT
    counts: dict[Split, int] = {"train": config.episodes, "valid": held, "test": held}
    traces: Traces = {split: [] for split in counts}
    with progress(f"walking {agent.name}", sum(counts.values())) as report:
        for split, count in counts.items():
            rng = rng_for(config.seed, split, "probed walks")
            for first in range(0, count, WALKS_AT_ONCE):
                layouts = draw_layouts(world, split, min(WALKS_AT_ONCE, count - first), rng)
                probed = _Probed(agent)
                traces[split] += probed.traces(probed.walk(world, layouts, rng, config.steps))
                longest = max(len(trace) for _, trace in traces[split])
                check_size(sum(counts.values()) * longest, traces[split][0].features.shape[1], world)
                report(sum(map(len, traces.values())), "")
    return traces


class _Probed(WrappedAgent):
    """Another agent, whose features [steps, envs, n] are kept for each batch that it walks."""

    def __init__(self, agent: Agent) -> None:
        super().__init__(agent)
        self.batches: list[list[np.ndarray]] = []

    def start(self, batch: Batch, rng: np.random.Generator) -> Policy:
        self.batches.append([])
        return self.agent.start_probed(batch, rng, self.batches[-1].append)

    def traces(self, walks: list[Walk]) -> list[Trace]:
        widths = {step.shape[1] for steps in self.batches for step in steps}
        require(len(widths) == 1, f"The features of {self.name} vary in length. Fix it.")
        by_walk = (features for steps in self.batches for features in np.stack(steps, 1))
        return [Trace(walk, rows[: len(walk.actions)].copy()) for walk, rows in zip(walks, by_walk, strict=True)]


def on_one_grid(traces: Traces) -> tuple[Traces, tuple[int, int]]:
    """A probe draws one size, so smaller layouts get a margin of unknown cells."""
    width, height = np.max([walk.layout.size for of_split in traces.values() for walk, _ in of_split], axis=0).tolist()

    padded = {
        split: [Trace(walk.padded((width, height)), rows) for walk, rows in some] for split, some in traces.items()
    }
    return padded, (width, height)


def check_size(moments: int, features: int, world: WorldSpec) -> None:
    require(
        moments * (features + world.size[0] * world.size[1]) <= MOST_PROBED_NUMBERS,
        f"{moments:,} steps of {features:,} features are too many to hold. Lower --episodes or --steps.",
    )


def stored_traces(given: Any, episodes: Sequence[WalkPair], config: ProbeConfig) -> tuple[Traces, str | None]:
    """Stored traces, by their layouts' splits if all three occur. Otherwise some are held out, as the note says."""
    arrays = _read(Path(given)) if isinstance(given, str | Path) else given
    require(hasattr(arrays, "__len__"), "features is a list with an array [views, n] for each episode.")
    require(
        len(arrays) == len(episodes),
        f"There are {len(episodes)} episodes, but features for {len(arrays)}. Give an array [views, n] for each.",
    )
    traces = [
        _trace(episode, value, n, config.steps) for n, (episode, value) in enumerate(zip(episodes, arrays, strict=True))
    ]
    require(len({value.shape[1] for _, value in traces}) == 1, "The episodes' features differ in width. Give all one.")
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
    return {
        split: [trace for trace, value in zip(traces, splits, strict=True) if value == split] for split in splits
    }, note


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
