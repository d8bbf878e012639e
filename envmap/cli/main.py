"""The `envmap` command."""

import sys

import typer

from envmap.cli import agents, fewshot, mapping, minari, training
from envmap.errors import EnvmapError
from envmap.progress import say

BAD_INPUT = 2

app = typer.Typer(
    help="Live maps with honest uncertainty, from an agent's partial views. Start with `envmap demo`.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for command in (
    mapping.demo,
    mapping.render,
    mapping.watch,
    mapping.explore,
    training.collect,
    training.train,
    training.compare,
    training.pipeline,
):
    app.command()(command)
app.command("eval")(mapping.evaluate)
app.command("list")(mapping.catalogue)
app.add_typer(agents.app, name="agent")
app.add_typer(fewshot.app, name="fewshot")
app.add_typer(minari.app, name="minari")


def main(arguments: list[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        sys.exit(app(arguments or ["--help"], prog_name="envmap", standalone_mode=False))
    except EnvmapError as error:
        message = str(error)
    except typer.TyperException as error:
        message = f"{error.format_message().rstrip('.')}. See --help.".replace("?.", "?")
    say(f"envmap: {' '.join(message.split())}")
    sys.exit(BAD_INPUT)
