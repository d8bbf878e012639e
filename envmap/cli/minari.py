"""`envmap minari`."""

from pathlib import Path

from typer import Typer

from envmap.cli import options as o
from envmap.cli.commands import REQUIRED, add_command, argument, option, switch
from envmap.config import ExportedWalks
from envmap.errors import require_extra

JOBS = "envmap.workflows.maps.minari"

EXPORT = (
    argument("data", Path, "DIR", "Episodes stored by collect."),
    option("out", Path, REQUIRED, "The dataset's folder, such as ~/.minari/datasets/walks-v0.", "DIR"),
    option("env", str | None, None, "Needed for an env of your own.", "PACKAGE:ID"),
    option("walks", ExportedWalks, "both", "Whose walks to export."),
    switch("successful", "Leave out the walks that did not do the task."),
    o.FORCE,
)
IMPORT = (
    argument("dataset", str, "DATASET", "A Minari dataset's folder, or its local id."),
    o.OUT,
    option("env", str | None, None, "Default: the env that the dataset names.", "ID"),
    o.ENV_ARGS,
    o.QUERY,
    o.ALLOW_PICKLE,
    o.SEED,
    *o.RESUMING,
)

app = Typer(name="minari", help="Exchange episodes with Minari.", rich_markup_mode=None)
add_command(app, "export", "Write stored episodes as a Minari dataset.", f"{JOBS}:export_episodes", EXPORT)
add_command(
    app, "import", "Replay a MiniGrid dataset into episodes for `train --data`.", f"{JOBS}:import_episodes", IMPORT
)


@app.callback()
def check_installed() -> None:
    require_extra("minari", "minari")
