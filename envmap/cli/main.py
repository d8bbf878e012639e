"""The `envmap` command."""

import sys
from typing import Annotated

import typer

import envmap
from envmap.cli import agents, fewshot, maps, minari
from envmap.cli.guide import GroupedCommands
from envmap.cli.output import write_out
from envmap.errors import EnvmapError, refusing_system_errors
from envmap.progress import say

BAD_INPUT = 2

app = typer.Typer(
    cls=GroupedCommands,
    help="Turns an agent's partial views into a live map that says how sure it is, and trains agents on that map.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
maps.add_commands(app)
app.add_typer(agents.app)
app.add_typer(fewshot.app)
app.add_typer(minari.app)


def _print_version(wanted: bool) -> None:
    if wanted:
        write_out(f"envmap {envmap.__version__}")
        raise typer.Exit


@app.callback()
def top_level_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def main(arguments: list[str] | None = None) -> None:
    """Always exits: with 0, with 2 on bad input, or with 130 when stopped."""
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        with refusing_system_errors():
            sys.exit(app(arguments or ["--help"], prog_name="envmap", standalone_mode=False))
    except EnvmapError as error:
        message = str(error)
    except typer.TyperException as error:
        message = f"{error.format_message().rstrip('.')}. See --help.".replace("?.", "?")
    say(f"envmap: {' '.join(message.split())}")
    sys.exit(BAD_INPUT)
