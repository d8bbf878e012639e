"""The public surface, pinned in api.txt. A line there may be added, but never changed or removed.

To add what is new: python tests/test_api.py
"""

import dataclasses
import inspect
from operator import attrgetter
from pathlib import Path

import pytest
import typer

import envmap
from envmap.cli.main import app
from envmap.grid.sensors.base import SensorTraits
from envmap.grid.sensors.recorded import RecordedSensor

PINNED = Path(__file__).with_name("api.txt")


def parameters(name, function):
    yield name
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        position = f"{place}: " if parameter.kind is not parameter.KEYWORD_ONLY else ""
        yield f"{name}({position}{parameter.replace(annotation=parameter.empty)})"


def python_surface():
    for name in (*envmap.__all__, *(f"fewshot.{name}" for name in envmap.fewshot.__all__)):
        thing = attrgetter(name)(envmap)
        if not inspect.isclass(thing):
            yield from parameters(name, thing)
            continue
        yield name
        if name in (
            "MapWrapper",
            "MapVecEnv",
            "PlanEnv",
            "Tracker",
            "WindowSensor",
            "CameraSensor",
            "fewshot.Classifier",
        ):  # users make these themselves
            yield from parameters(f"{name}.__init__", thing.__init__)
        if issubclass(thing, RecordedSensor):  # which users only describe
            continue
        fields = [field.name for field in dataclasses.fields(thing)] if dataclasses.is_dataclass(thing) else []
        members = dict.fromkeys(fields) | dict(vars(thing))
        for member, value in members.items():
            if not member.startswith("_") and not hasattr(SensorTraits, member):
                value = getattr(value, "__func__", value) if name == "fewshot.Classifier" else value
                yield from parameters(f"{name}.{member}", value) if inspect.isfunction(value) else [f"{name}.{member}"]


def command_surface(name, command):
    for child, subcommand in getattr(command, "commands", {}).items():
        yield from command_surface(f"{name} {child}", subcommand)
    for parameter in command.params:
        yield from (f"{name} {flag}" for flag in (*parameter.opts, *parameter.secondary_opts))


def surface():
    return {*python_surface(), *command_surface("envmap", typer.main.get_command(app))}


def test_the_public_surface_is_the_pinned_one():
    pinned, present = set(PINNED.read_text().splitlines()), surface()
    assert not pinned - present, "programs written against a release would break"
    assert not present - pinned, "if these are meant to be public, run: python tests/test_api.py"


@pytest.mark.slow
def test_json_keys_stay(cli):
    maps = "recognition cell_accuracy seen_accuracy unchanged_accuracy unseen_accuracy exact_maps calibration_error"
    walked = "map_error steps_to_exact_map exact_maps wrong_cells expected_errors steps_walked difference"
    small = ("--episodes", 1, "--env", "MiniGrid-LavaGapS5-v0")
    for result, keys in (
        (cli.json("eval", "minigrid", *small), f"model env split seed tasks ways layouts paste {maps}"),
        (cli.json("agent", "eval", "random", *small), "agent env split layouts success path_ratio coverage"),
        (
            cli.json("explore", "minigrid", *small, "--steps", 1, "--agents", "frontier,random")["agents"]["random"],
            walked,
        ),
        (cli.json("collect", *small, "--out", "data"), "out env episodes support query"),
        (cli.json("list"), "mappers agents learners references"),
    ):
        assert set(keys.split()) <= result.keys()


if __name__ == "__main__":
    PINNED.write_text("\n".join(sorted(surface() | set(PINNED.read_text().splitlines()))) + "\n")
