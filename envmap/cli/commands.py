"""A command is a list of options and the job that they are passed to, by name."""

from collections.abc import Iterable, Iterator, Sequence
from inspect import Parameter, Signature
from pkgutil import resolve_name
from typing import Annotated, Any

from typer import Argument, Option, Typer

from envmap.cli.guide import suggest_next
from envmap.cli.output import outline, show
from envmap.errors import require

REQUIRED = Parameter.empty


def option(
    name: str, annotation: Any, default: object, help: str, metavar: str | None = None, flag: str = ""
) -> Parameter:
    """`name` is the job's keyword. The flag is that name with hyphens, unless one is given."""
    info = Option(*filter(None, [flag]), help=help, metavar=metavar)
    return Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[annotation, info])


def switch(name: str, help: str, default: bool | None = False) -> Parameter:
    """An option that is on when it is given."""
    return option(name, bool | None, default, help, flag=f"--{name.replace('_', '-')}")


def argument(name: str, annotation: Any, metavar: str, help: str, default: object = REQUIRED) -> Parameter:
    """A parameter that is given by position."""
    info = Argument(metavar=metavar, help=help)
    return Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[annotation, info])


JSON = option("as_json", bool, False, "Print one JSON object and nothing else.", flag="--json")
CSV = option("as_csv", bool, False, "Print CSV, with every column.", flag="--csv")


def add_command(
    app: Typer, name: str, help: str, job: str, parameters: Sequence[Parameter], lines: str = "", csv_lines: str = ""
) -> None:
    """`job` is a `module:function`, which is imported only when the command runs.

    So are `lines`, which words its result for people, and `csv_lines`, with which the command also has `--csv`.
    """

    def command(as_json: bool, as_csv: bool = False, **options: Any) -> None:
        require(not (as_csv and as_json), "--csv and --json contradict each other. Give one of them.")
        for keyword in options.keys() & {"settings", "sweep"}:
            options[keyword] = _assignments(options[keyword] or ())
        wording = csv_lines if as_csv else lines

        def describe(result: dict[str, Any]) -> Iterator[str]:
            yield from (resolve_name(wording) if wording else outline)(result)
            yield from suggest_next(f"{app.info.name or ''} {name}".strip(), options, result)

        show(lambda: resolve_name(job)(**options), as_json, describe)

    signature = Signature([*parameters, *([CSV] if csv_lines else []), JSON])
    command.__signature__ = signature  # type: ignore[attr-defined]
    command.__annotations__ = {each.name: each.annotation for each in signature.parameters.values()}
    app.command(name, help=help)(command)


def _assignments(given: Iterable[str]) -> dict[str, str]:
    pairs = [text.partition("=") for text in given]
    for key, equals, _ in pairs:
        require(equals, f"'{key}' has no value. Write it as KEY=VALUE.")
    return {key: value.strip() for key, _, value in pairs}
