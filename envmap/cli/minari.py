"""`envmap minari`."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from envmap.cli import options as o
from envmap.cli.output import show
from envmap.errors import require

app = Typer(help="Exchange episodes with Minari.", rich_markup_mode=None)


@app.callback()
def check_installed() -> None:
    require(find_spec("minari"), "Minari is an extra. In envmap's folder, run: pip install '.[minari]'")


@app.command()
def export(
    data: Annotated[Path, Argument(metavar="DIR", help="Episodes stored by collect.")],
    out: Annotated[Path, Option(metavar="DIR", help="The dataset's folder, such as ~/.minari/datasets/walks-v0.")],
    env: Annotated[str | None, Option(metavar="PACKAGE:ID", help="Needed for an env of your own.")] = None,
    force: o.Force = False,
    as_json: o.Json = False,
) -> None:
    """Write stored episodes as a Minari dataset."""
    from envmap.workflows.maps.exchange import export_episodes

    show(lambda: export_episodes(data, out, env, force), as_json)


@app.command("import")
def import_(
    dataset: Annotated[str, Argument(metavar="DATASET", help="A Minari dataset's folder, or its local id.")],
    out: o.OutFolder,
    env: Annotated[str | None, Option(metavar="ID", help="Default: the env that the dataset names.")] = None,
    query: o.Query = None,
    seed: o.Seed = 0,
    env_args: o.EnvArgs = None,
    allow_pickle: o.AllowPickle = False,
    resume: o.Resume = False,
    force: o.Force = False,
    as_json: o.Json = False,
) -> None:
    """Replay a MiniGrid dataset into episodes for `train --data`."""
    from envmap.workflows.maps.exchange import import_episodes

    arguments = o.env_args_of(env_args)
    show(lambda: import_episodes(dataset, out, env, query, seed, arguments, allow_pickle, resume, force), as_json)
