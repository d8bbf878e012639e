"""The options that several commands share."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from envmap.config import DEFAULT_ENV, MOST_MLP_CELLS, EncoderName, EvalConfig, Form, Preset, Split, SplitRule
from envmap.errors import EnvmapError, require


def env_args_of(text: str | None) -> dict[str, Any] | None:
    example = """Give a JSON object such as '{"agent_view_size": 5}'."""
    if text is None:
        return None
    try:
        arguments = json.loads(text)
    except ValueError as error:
        raise EnvmapError(f"--env-args is not JSON. {example}") from error
    require(isinstance(arguments, dict), f"--env-args is not an object. {example}")
    return arguments


def names_in(text: str) -> list[str]:
    """A comma-separated list, without blanks or repeats."""
    return list(dict.fromkeys(name.strip() for name in text.split(",") if name.strip()))


Model = Annotated[str, Argument(metavar="MODEL", help="A shipped mapper or a run folder.")]
Env = Annotated[
    str | None,
    Option(metavar="ID", help=f"A MiniGrid id, or PACKAGE:ID. Default: the model's own, else {DEFAULT_ENV}."),
]
EnvArgs = Annotated[str | None, Option(metavar="JSON", help="Arguments for gym.make, such as agent_view_size.")]
OutFolder = Annotated[Path, Option(metavar="DIR", help="The folder to write.")]
Seed = Annotated[int, Option(help="The same seed gives the same result.")]
RunSeed = Annotated[int | None, Option(help="The same seed gives the same result. Default: 0.")]
Device = Annotated[str, Option(metavar="auto|cpu|cuda|mps", help="Where torch runs.")]
Resume = Annotated[bool, Option("--resume", help="Continue the run in --out.")]
Force = Annotated[bool, Option("--force", help="Replace the run in --out.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object and nothing else.")]
Support = Annotated[
    str | None,
    Option(metavar="AGENT", help="Walks to build beliefs. Default: the world's shipped optimal agent, else frontier."),
]
Query = Annotated[
    str | None, Option(metavar="AGENT", help="Walks to make queries. Default: its shipped explorer, else frontier.")
]
Encoder = Annotated[EncoderName | None, Option(help="Default: placed.")]
FormName = Annotated[
    Form | None,
    Option(help=f"mlp fits one grid and view size; conv takes any. Default: mlp up to {MOST_MLP_CELLS} cells."),
]
AllowPickle = Annotated[
    bool, Option("--allow-pickle", help="Open an agent that is an SB3 zip. Its pickles can run any code.")
]
PresetName = Annotated[Preset | None, Option(help="The POEM paper's inputs, network and training.")]
Width = Annotated[int | None, Option(help="Of the encoder's hidden layers; with --preset paper, its conv channels.")]
LearningRate = Annotated[float | None, Option(help="The peak learning rate.")]
Rule = Annotated[SplitRule | None, Option(help="Keep test mazes apart by layout (default) or, as the paper, by seed.")]
ScoredSplit = Annotated[Split, Option(help="The layouts to score on.")]
Tasks = Annotated[Path | None, Option(metavar="FILE", help="Score the tasks in this file.")]
Episodes = Annotated[
    int | None, Option(help=f"How many tasks to score. Default: {EvalConfig.tasks}, or all of --tasks.")
]
Paste = Annotated[bool, Option("--paste", help="Paste seen cells over the decoder's map before scoring.")]
OwnLearner = Annotated[
    str | None, Option(metavar="MODULE:CLASS", help="Your own learner, if MODEL was trained with one.")
]
LearnerName = Annotated[str | None, Option(metavar="NAME", help="See list, or give MODULE:CLASS. Default: poem.")]
Threads = Annotated[int | None, Option(help="CPU threads. Default: 1.")]
Learners = Annotated[str, Option(metavar="NAMES", help="Comma-separated. References are always added.")]
Seeds = Annotated[int, Option(help="Runs per learner.")]
FirstSeed = Annotated[int, Option(help="The first run's seed.")]
Jobs = Annotated[int | None, Option(help="Runs at once. Default: one per core.")]
ImpliedResume = Annotated[bool, Option("--resume", help="Implied: runs in --out are always kept or continued.")]
Retrain = Annotated[bool, Option("--force", help="Train these runs again.")]
UntilErrors = Annotated[
    float | None, Option(metavar="X", help="End a walk once the mapper expects fewer than X wrong cells.")
]
