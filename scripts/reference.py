"""Write the manual's reference pages from the code: docstrings, the options' help, and the comments on settings.

python3 scripts/run.py python scripts/reference.py
"""

import ast
import dataclasses
import inspect
import re
from collections.abc import Iterable, Iterator
from functools import reduce
from itertools import pairwise
from operator import attrgetter
from pathlib import Path
from typing import Any

import typer

import envmap
from envmap import config
from envmap.cli.main import app
from envmap.images import config as image_config
from envmap.workflows.common.settings import Schema
from envmap.workflows.fewshot.train import FEWSHOT_SETTINGS
from envmap.workflows.maps.agents import AGENT_SETTINGS
from envmap.workflows.maps.training import MAPPER_SETTINGS

DOCS = Path(__file__).resolve().parent.parent / "docs"
NOTICE = "<!-- Written by scripts/reference.py. Change the code, and run that again. -->"
COMMAND: Any = typer.main.get_command(app)
HELP_WIDTH = 110
MADE_BY_USERS = (
    "WindowSensor",
    "CameraSensor",
    "MapVecEnv",
    "MapWrapper",
    "PlanEnv",
    "Tracker",
    "Classifier",
    "Encoder",
)
IMAGE_DEFAULTS = image_config.FewShotConfig(
    image_config.DataConfig("flowers", "data"),
    image_config.EpisodeConfig(image_config.DEFAULT_TASK, image_config.EpisodeConfig.usual_side("partial", "flowers")),
    image_config.ImageNetworkConfig.for_preset(None),
)
RUNS = {
    "Mappers": (MAPPER_SETTINGS, config.TrainConfig(), "train"),
    "Agents": (AGENT_SETTINGS, config.AgentConfig.for_routes(locked_doors=0), "agent train"),
    "Images": (FEWSHOT_SETTINGS, IMAGE_DEFAULTS, "fewshot train"),
}


def remarks(owner: Any) -> dict[str, str]:
    """For each name that a class or module assigns: the string beneath it, or else the comment beside it."""
    source = inspect.getsource(owner)
    body: Any = ast.parse(source).body
    body = body[0].body if inspect.isclass(owner) else body
    found = {}
    for node, following in pairwise([*body, None]):
        if isinstance(node, ast.AnnAssign | ast.Assign):
            target = node.target if isinstance(node, ast.AnnAssign) else node.targets[0]
            comment = source.splitlines()[node.lineno - 1].partition("  # ")[2]
            found[ast.unparse(target)] = _text_of(following) or comment
    return found


def _text_of(node: ast.stmt | None) -> str:
    return str(node.value.value) if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant) else ""


def table(header: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    header = list(header)
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(" ".join(cell.split()) for cell in line) + " |" for line in lines)


def call(name: str, function: Any) -> str:
    """Its signature, without types."""
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name not in ("self", "cls")]
    return name + str(inspect.Signature([each.replace(annotation=each.empty) for each in parameters]))


def members(cls: type) -> Iterator[tuple[str, str]]:
    """Those that are public, and that envmap describes."""
    yield from ((f"`{name}`", text) for name, text in remarks(cls).items() if text and not name.startswith("_"))
    for name, value in vars(cls).items():
        function = getattr(value, "__func__", value)
        if name.startswith("_") or not hasattr(value, "__get__") or not function.__doc__ or name in remarks(cls):
            continue
        yield f"`{call(name, function) if inspect.isfunction(function) else name}`", function.__doc__


def api() -> Iterator[str]:
    yield "# Python API"
    yield inspect.cleandoc(envmap.__doc__ or "").partition("\n\n")[2]
    for name in (*envmap.__all__, *(f"fewshot.{name}" for name in envmap.fewshot.__all__)):
        thing = attrgetter(name)(envmap)
        yield f"## `envmap.{name}`"
        if not inspect.isclass(thing) or thing.__name__ in MADE_BY_USERS:
            yield f"```py\n{call(name, thing.__init__ if inspect.isclass(thing) else thing)}\n```"
        yield inspect.cleandoc(thing.__doc__)
        if inspect.isclass(thing) and (rows := list(members(thing))):
            yield table(["member", "is"], rows)


def _commands(name: str, command: Any) -> Iterator[tuple[str, Any]]:
    if not hasattr(command, "commands"):
        yield name, command
    for child, subcommand in getattr(command, "commands", {}).items():
        yield from _commands(f"{name} {child}".strip(), subcommand)


def commands() -> Iterator[str]:
    yield "# Commands"
    yield "[Running jobs](running.md) says what all commands share."
    for name, command in _commands("", COMMAND):
        yield f"## `envmap {name}`"
        context = typer.Context(command, info_name=f"envmap {name}", terminal_width=HELP_WIDTH)
        yield f"```text\n{command.get_help(context)}\n```"


def setting_rows(schema: Schema, defaults: Any, command_name: str) -> Iterator[list[str]]:
    """A setting is described by its comment, or else by the help of the option that sets it."""
    command = dict(_commands("", COMMAND))[command_name]
    options = {schema.names.get(each.name): each for each in command.params}
    for key in schema.types:
        *path, name = key.split(".")
        record = reduce(getattr, path, defaults)
        is_a_field = name in [each.name for each in dataclasses.fields(record)]
        option = options.get(key)
        text = remarks(type(record)).get(name) or schema.remarks.get(key) or (option.help if option else "")
        default = f"`{getattr(record, name)}`" if is_a_field and key not in ("data.source", "data.data") else ""
        yield [f"`{key}`", f"`{option.opts[0]}`" if option else "", default, re.sub(r" ?Default: .*", "", text)]


def settings() -> Iterator[str]:
    yield "# Settings"
    yield (
        "[Running jobs](running.md#settings) says how to set them. Some defaults change with the world, the sensor, "
        "the role, the input, the task, the backbone or the preset. A run's `--json` result has the values that it "
        "used, under `settings`."
    )
    for title, (schema, defaults, command) in RUNS.items():
        yield f"## {title}"
        yield f"For `envmap {command}`, and the commands that train several."
        yield table(["key", "option", "default", "is"], setting_rows(schema, defaults, command))
    yield "## Limits"
    yield "A job past one of these is refused at once. [Files](files.md#limits) has a few more."
    limits = {name: text for name, text in remarks(config).items() if re.match("MOST_|LARGEST_|LONGEST_", name)}
    yield table(["at most", "what"], ([f"{getattr(config, name):,}", text] for name, text in limits.items()))


def pages() -> dict[Path, str]:
    return {DOCS / f"{page.__name__}.md": "\n\n".join([NOTICE, *page()]) + "\n" for page in (api, commands, settings)}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
