"""Checking the arguments of public functions."""

import inspect
import json
import os
import reprlib
from collections.abc import Callable, Iterable, Mapping
from functools import cache, wraps
from typing import Any, ParamSpec, TypeVar, get_args

import numpy as np
from pydantic import ConfigDict, TypeAdapter, ValidationError

from envmap.errors import EnvmapError, refusing_system_errors, require

P = ParamSpec("P")
T = TypeVar("T")


JsonArgs = Mapping[str, Any] | str | None
"""Keyword arguments, perhaps as JSON."""


def checked(function: Callable[P, T]) -> Callable[P, T]:
    """Makes each argument fit its annotation, or raises `EnvmapError`. None stands for an argument's default."""
    signature = inspect.signature(function)

    @wraps(function)
    def with_checks(*args: P.args, **kwargs: P.kwargs) -> T:
        bound = signature.bind(*args, **kwargs)
        for name, value in bound.arguments.items():
            parameter = signature.parameters[name]
            if parameter.annotation is parameter.empty:  # self
                continue
            is_optional = type(None) in get_args(parameter.annotation)
            if value is None and parameter.default is not parameter.empty and not is_optional:
                value = parameter.default
            bound.arguments[name] = convert(name, value, parameter.annotation)
        with refusing_system_errors():
            return function(*bound.args, **bound.kwargs)

    return with_checks


def convert(name: str, value: object, annotation: Any) -> Any:
    """`value` as the annotated type, so that "1e-3" serves as a number and numpy's integers as Python's."""
    try:
        result = _validator(annotation).validate_python(value)
    except ValidationError as error:
        messages = (each["msg"].replace("Field required", "longer") for each in error.errors())
        wanted = dict.fromkeys(each.removeprefix("Input should be ").split(", unable")[0] for each in messages)
        allowed = " or ".join(wanted).replace("less than inf", "finite")
        raise EnvmapError(f"{name} must be {allowed}, not {reprlib.repr(value)}.") from error
    require(isinstance(result, bool) or not isinstance(value, bool), f"{name} must be a number, not {value}.")
    return result


@cache
def _validator(annotation: Any) -> TypeAdapter[Any]:
    return TypeAdapter(annotation, config=ConfigDict(arbitrary_types_allowed=True))


def to_list(given: object) -> list[Any]:
    """A list, one thing or comma-separated names, as a list without blanks or repeats. A path stays whole."""
    if isinstance(given, str) and not os.path.exists(given):  # noqa: PTH110  # it never raises
        given = [name.strip() for name in given.split(",") if name.strip()]
    things = list(given) if isinstance(given, list | tuple) else [] if given is None else [given]
    return [thing for n, thing in enumerate(things) if thing not in things[:n]]


def by_name(things: Iterable[T], get_name: Callable[[T], str]) -> dict[str, T]:
    """Two things of one name, such as two lambdas, are told apart by their places."""
    named: dict[str, T] = {}
    for place, thing in enumerate(things, start=1):
        name = get_name(thing)
        named[f"{name} {place}" if name in named else name] = thing
    return named


def parse_json_args(given: JsonArgs, flag: str) -> dict[str, Any]:
    """As a dict, with Python's own numbers for numpy's. `flag` names them for the user."""
    example = """Give a JSON object such as '{"name": 5}'."""
    try:
        arguments = json.loads(given) if isinstance(given, str) else given or {}
    except ValueError as error:
        raise EnvmapError(f"{flag} is not JSON. {example}") from error
    require(isinstance(arguments, Mapping), f"{flag} is not an object. {example}")
    return {name: value.item() if isinstance(value, np.generic) else value for name, value in arguments.items()}
