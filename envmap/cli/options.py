"""The options that several commands share."""

from inspect import Parameter
from pathlib import Path

from envmap.cli.commands import REQUIRED, argument, option, switch
from envmap.config import COMPARED_SEEDS, DEFAULT_ENV, EncoderName, Preset, Split

MODEL = argument("model", str, "MODEL", "A shipped mapper or a run folder. `render` also takes an agent.")
OWN_LEARNER = option("learner", str | None, None, "Your own learner, if MODEL was trained with one.", "MODULE:CLASS")
DEVICE = option("device", str, "auto", "Where torch runs.", "auto|cpu|cuda|mps")
SEED = option("seed", int, 0, "The same seed gives the same result.")
RUN_SEED = option("seed", int | None, None, "The same seed gives the same result. Default: 0.")
SCORED_SPLIT = option("split", Split, "test", "The split to score on.")

ENV = option(
    "env",
    str | None,
    None,
    "A MiniGrid id, PACKAGE:ID, MODULE:WORLD, a shipped world, plans, offices or mixed-floors. "
    f"Default: the model's own, else {DEFAULT_ENV}.",
    "ID",
)
ENV_ARGS = option("env_args", str | None, None, "Arguments for gym.make, such as agent_view_size.", "JSON")

ALLOW_PICKLE = switch("allow_pickle", "Open an agent that is an SB3 zip. Its pickles can run any code.")
SUPPORT = option(
    "support",
    str | None,
    None,
    "Walks to build beliefs. Default: the world's shipped optimal agent, else frontier.",
    "AGENT",
)
QUERY = option(
    "query", str | None, None, "Walks to make queries. Default: its shipped explorer, else frontier.", "AGENT"
)

OUT = option("out", Path, REQUIRED, "The folder to write.", "DIR")
FORCE = switch("force", "Replace the run in --out.")
RESUMING = (switch("resume", "Continue the run in --out."), FORCE)

SETTINGS = (
    option("config", Path | None, None, "Settings in TOML, or a run's own JSON. Options override it.", "FILE"),
    option(
        "settings",
        list[str] | None,
        None,
        "Any setting, such as local_channels=8. May be repeated.",
        "KEY=VALUE",
        "--set",
    ),
)
LEARNER = option("learner", str | None, None, "See list, or give MODULE:CLASS. Default: poem.", "NAME")
THREADS = option("threads", int | None, None, "CPU threads. Default: 1.")
ENCODER = option("encoder", EncoderName | None, None, "Default: placed.")
PRESET = option("preset", Preset | None, None, "The POEM paper's inputs, network and training.")
LEARNING_RATE = option("learning_rate", float | None, None, "The peak learning rate.")
JOBS = option("jobs", int | None, None, "Runs at once. Default: one per core, or one on a GPU.")


def comparing(default_learners: str) -> tuple[Parameter, ...]:
    """The options of `compare` on either track."""
    return (
        OUT,
        option(
            "learners",
            str | None,
            None,
            f"Comma-separated. References are always added. Default: {default_learners}.",
            "NAMES",
        ),
        option("seeds", int, COMPARED_SEEDS, "Runs per learner."),
        option("seed", int | None, None, "The first run's seed. Default: 0."),
        option("sweep", list[str] | None, None, "A row for each value of a setting. May be repeated.", "KEY=A,B"),
        *SETTINGS,
        JOBS,
        switch("resume", "Implied: runs in --out are always kept or continued."),
        switch("force", "Train these runs again."),
    )
