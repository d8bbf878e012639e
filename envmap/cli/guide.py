"""The way through the commands: their groups and examples in `--help`, and what to try after each."""

import shlex
from collections.abc import Iterator, Mapping
from typing import Any

from typer.core import TyperGroup

GROUPS = {
    "Main uses": {
        "demo": "",
        "agent": "train --env MiniGrid-DoorKey-8x8-v0 --out runs/agent",
        "watch": "crossing",
        "compare": "--sweep encoder=appended,placed --steps 1000 --seeds 1 --out runs/table",
        "render": "runs/agent --out agent.gif",
    },
    "Your own mapper": {
        "train": "--env examples.forest:Forest --out runs/forest",
        "eval": "crossing --against occupancy",
        "pipeline": "--out runs/all",
        "list": "",
    },
    "Studying agents": {"explore": "four-rooms", "probe": "crossing-optimal"},
    "Stored walks": {
        "collect": "--out runs/walks",
        "import": "memory-maze-9x9/eval --out runs/benchmark",
        "minari": "export runs/walks --out walks-v0",
    },
    "Robots and images": {
        "complete": "examples/half-explored.yaml --out runs/filled.yaml",
        "fewshot": "predict --support examples/pictures/known --query examples/pictures/new",
    },
}
NEXT = {  # by command. `out` and `model` are its own, and `env` gives its --env again
    "demo": "agent " + GROUPS["Main uses"]["agent"],
    "agent train": "render {out} {env} --out agent.gif",
    "agent eval": "render {agent} {env} --out agent.gif",
    "render": "watch {model} {env}",
    "train": "eval {out} {env} {data} --against constant",
    "eval": "render {model} {env} {data} --out map.gif",
    "pipeline": "watch {out}/mapper {env}",
    "collect": "train --data {out} --out runs/mapper",
    "import": "eval memory-maze-targets --data {out}",
    "minari import": "train --data {out} --out runs/mapper",
    "fewshot train": "fewshot eval {out}",
}


class GroupedCommands(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for title, examples in GROUPS.items():
            with formatter.section(title):
                for name, example in examples.items():
                    formatter.write_text(f"{name:10}{self.commands[name].help}")
                    formatter.write(f"{'':14}{f'envmap {name} {example}'.strip()}\n")


def suggest_next(command: str, options: Mapping[str, Any], result: Mapping[str, Any]) -> Iterator[str]:
    """The lines that end a command's plain output. Those that write a report name that instead."""
    is_trained = "settings" in result or not command.endswith("eval")  # a baseline or a script cannot be drawn alone
    if (
        command in NEXT
        and is_trained
        and result.get("model") != "none"
        and not (command == "render" and options["data"])
    ):
        named = {name: shlex.quote(str(options.get(name) or result.get(name))) for name in ("out", "agent")}
        named["model"] = shlex.quote(str(result.get("model")))
        flags = {
            name: [f"--{name.replace('_', '-')}", str(options[name])]
            for name in ("env", "env_args", "data")
            if options.get(name)
        }
        named |= {
            "env": shlex.join([*flags.get("env", ()), *flags.get("env_args", ())]),
            "data": shlex.join(flags.get("data", ())),
        }
        yield "Next: envmap " + " ".join(filter(None, (word.format(**named) for word in NEXT[command].split())))
