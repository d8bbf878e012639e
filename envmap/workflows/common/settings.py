"""A run's settings, from the earlier run, a config file, the options and `--set`, each overriding those before.

A setting's key is its path in the config record, such as `network.local_channels`. Its last part alone will do.
"""

import math
import os
import tomllib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, is_dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from envmap import storage
from envmap.arguments import convert, to_list
from envmap.errors import EnvmapError, did_you_mean, require
from envmap.learners.base import Learner
from envmap.learners.registry import PREFIX, LearnerName, list_options, parse_options, stored_learner
from envmap.training.runs import finished_manifest, stored_plan
from envmap.workflows.common.training import RunOptions

Record = TypeVar("Record")
Settings = Mapping[str, Any]

# Beside its config record, a run has inputs: the env, the agents and so on. These go with the env.
_OF_THE_ENV = ("env_args", "support", "query", "data", "mapper", "handles_objects")


@dataclass(frozen=True)
class Schema:
    """The settings of one type of run."""

    run_type: str
    config: type
    manifest: type
    inputs: Mapping[str, Any]  # further keys, and keys that also take objects, with their types
    read_inputs: Callable[[Any], dict[str, Any]]  # from a manifest
    aliases: Mapping[str, str] = field(default_factory=dict)  # for options that are not named as their setting
    remarks: Mapping[str, str] = field(default_factory=dict)  # for the manual, of inputs that no option describes

    @cached_property
    def types(self) -> dict[str, Any]:
        """Of every setting, by key."""
        return dict(_leaves(self.config)) | dict(self.inputs)

    def export_settings(self, manifest: Any) -> dict[str, Any]:
        """All of a run's, nested as in a config file."""
        return storage.plain(manifest.config) | self.read_inputs(manifest)

    def earlier(self, run: RunOptions) -> dict[str, Any]:
        """The settings of the run that is being resumed, if one is."""
        plan: Any = stored_plan(run.out, self.run_type, self.manifest) if run.resume else None
        return self.export_settings(plan) if plan else {}

    @cached_property
    def names(self) -> dict[str, str]:
        """The full key of everything that a setting may be called."""
        last_parts = {key.rpartition(".")[2]: key for key in self.types}
        return last_parts | {key: key for key in self.types} | dict(self.aliases)

    def among(self, arguments: Settings) -> dict[str, Any]:
        """Those of a job's `arguments` that are settings."""
        return {name: value for name, value in arguments.items() if name in self.names}

    def key(self, name: str) -> str:
        """The full key that `name` stands for."""
        spelt = name.strip().lower().replace("-", "_")
        if spelt.startswith(PREFIX):  # the learner checks its own
            return PREFIX + name.strip()[len(PREFIX) :].replace("-", "_")
        require(
            spelt in self.names,
            f"Unknown setting '{name}'.{did_you_mean(spelt, self.names)} docs/settings.md lists them all.",
        )
        return self.names[spelt]

    def parse(self, settings: Settings) -> dict[str, Any]:
        """Flat or nested `settings` by full key, each of its own type."""
        parsed: dict[str, Any] = {}
        for name, given in flatten_settings(settings):
            key = self.key(name)
            says_none = isinstance(given, str) and given.strip().lower() in ("none", "null")
            given = os.fspath(given) if isinstance(given, Path) and key not in self.inputs else given
            given = ",".join(map(str, given)) if key == "data.source" and isinstance(given, list | tuple) else given
            value = None if says_none else given
            value = convert(name, value, self.types[key]) if key in self.types else value
            require(not isinstance(value, float) or math.isfinite(value), f"{name} must be finite, not {value}.")
            require(parsed.setdefault(key, value) == value, f"The setting {key} is given twice. Keep one.")
        return parsed


def _leaves(config: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for each in fields(config):
        if is_dataclass(each.type):
            yield from _leaves(each.type, f"{prefix}{each.name}.")
        else:
            yield prefix + each.name, each.type


def flatten_settings(settings: Settings, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Nested settings by dotted name. An env's or a sensor's arguments stay one setting."""
    for name, value in settings.items():
        if isinstance(value, Mapping) and not name.endswith("_args"):
            yield from flatten_settings(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


@dataclass(frozen=True)
class Choices:
    """The settings that were chosen, by key. Only what the user typed may name code to import."""

    stored: dict[str, Any]  # from files
    typed: dict[str, Any]

    @staticmethod
    def gather(
        schema: Schema, files: Sequence[Settings], options: Settings, settings: Settings | None = None
    ) -> "Choices":
        """Later `files` override earlier ones, `options` override those, and `settings` override all.

        An option that is None was not given.
        """
        typed = schema.parse({name: value for name, value in options.items() if value is not None})
        typed |= schema.parse(settings or {})
        stored: dict[str, Any] = {}
        for file in map(schema.parse, files):
            stored = _override(stored, file) | file
        return Choices(_override(stored, typed), typed)

    def __contains__(self, key: str) -> bool:
        return key in self.typed or key in self.stored

    def get(self, key: str, default: Any = None) -> Any:
        """By full key. What the user typed wins."""
        return self.typed.get(key, self.stored.get(key, default))

    def also(self, typed: Settings) -> "Choices":
        """With further settings, by full key, that override all others."""
        return replace(self, typed=self.typed | dict(typed))

    def over(self, defaults: Settings) -> "Choices":
        """With further settings from a file, by full key, that all others override."""
        still_holding = _override(dict(defaults), self.stored | self.typed)
        return replace(self, stored=still_holding | self.stored)

    def applied_to(self, defaults: Record, prefix: str = "") -> Record:
        """The record `defaults` with every chosen setting. All change at once, since some are valid only together."""
        record: Any = defaults
        changes = {}
        for each in fields(record):
            key = prefix + each.name
            value = getattr(record, each.name)
            changes[each.name] = self.applied_to(value, f"{key}.") if is_dataclass(value) else self.get(key, value)
        return replace(record, **changes)

    def learner(self, default: str) -> LearnerName:
        """As the user gave it, or a file's if that is one of ours."""
        if "learner" in self.typed:
            return self.typed["learner"]
        return stored_learner(self.stored.get("learner", default), None, "This run")

    @property
    def learner_options(self) -> dict[str, Any]:
        """By name, from `learner_args` and from keys such as `learner.width`."""
        options: dict[str, Any] = {}
        for chosen in (self.stored, self.typed):
            options |= chosen.get("learner_args", {})
            options |= {key.removeprefix(PREFIX): value for key, value in chosen.items() if key.startswith(PREFIX)}
        return options

    def suited_to(self, learner: type[Learner]) -> "Choices":
        """With that learner's options checked, and its own learning rate unless one was chosen."""
        rate = {"schedule.learning_rate": learner.learning_rate} if learner.learning_rate else {}
        choices = self.also({"learner_args": parse_options(learner, self.learner_options)})
        return replace(choices, stored=rate | choices.stored)

    def without_options_unknown_to(self, learner: type[Learner]) -> "Choices":
        """For a comparison, in which each option goes to the learners that take it."""
        taken = {name: value for name, value in self.learner_options.items() if name in list_options(learner)}
        stored, typed = (
            {key: value for key, value in chosen.items() if not key.startswith((PREFIX, "learner_args"))}
            for chosen in (self.stored, self.typed)
        )
        return Choices(stored, typed | {"learner_args": taken})


def _override(earlier: dict[str, Any], later: Settings) -> dict[str, Any]:
    """What still holds of `earlier`, if `later` names another learner, sensor or env."""
    ours = isinstance(later.get("learner"), str) and ":" not in later["learner"]
    if ours and earlier.get("learner", later["learner"]) != later["learner"]:
        earlier = {key: value for key, value in earlier.items() if key not in ("learner_args", "decode_posterior")}
    if later.get("sensor", earlier.get("sensor")) != earlier.get("sensor") and not isinstance(later["sensor"], type):
        earlier = {key: value for key, value in earlier.items() if key != "sensor_args"}
    envs = to_list(later.get("env"))
    if not envs or "env" not in earlier or envs == to_list(earlier["env"]):
        return earlier
    # An env object may be the very env that the file names, but it has its arguments built in.
    dropped = _OF_THE_ENV if all(isinstance(env, str) for env in envs) else ("env_args",)
    return {key: value for key, value in earlier.items() if key not in dropped}


def read_config(path: storage.PathLike | None, schema: Schema) -> dict[str, Any]:
    """The settings in a TOML or JSON file, a run's manifest or folder, or a result that holds `settings`."""
    if path is None:
        return {}
    path = finished_manifest(Path(path), schema.run_type) if Path(path).is_dir() else Path(path)
    if path.suffix.lower() != ".json":
        try:
            return tomllib.loads(storage.read_text(path))
        except tomllib.TOMLDecodeError as error:
            raise EnvmapError(f"{path} is not TOML: {error}. Write lines such as steps = 100.") from error
    content = storage.read_json(path)
    if not (isinstance(content, dict) and isinstance(content.get("settings", {}), dict)):
        raise EnvmapError(
            f"{path} is not a JSON object of settings. Give a run's {schema.run_type}.json, or a TOML file."
        )
    if "format" in content:
        return schema.export_settings(storage.read_record(path, schema.run_type, schema.manifest))
    return content.get("settings", content)
