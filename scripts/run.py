#!/usr/bin/env python3
"""Make or refresh .venv, then run the arguments in it. Needs only Python's standard library.

python3 scripts/run.py [--cpu] envmap demo
python3 scripts/run.py pytest

It installs only the extras that the command needs. With --cpu, .venv gets torch's small build, which has no CUDA.
"""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
BIN = VENV / ("Scripts" if os.name == "nt" else "bin")
STAMP = VENV / "envmap-installed.json"
OLDEST_PYTHON = (3, 11)
CPU_INDEX = "https://download.pytorch.org/whl/cpu"
EXTRA_FOR = {"fewshot": "images", "minari": "minari", "crafter": "crafter"}
MEMORY_MAZE = "memory-maze"


def say(message: str) -> None:
    print(f"run.py: {message}", file=sys.stderr, flush=True)


def step(what: str, command: list[str]) -> None:
    say(what)
    # Standard output is kept for the command itself, whose --json must stand alone.
    if subprocess.run(command, stdout=sys.stderr, cwd=ROOT, check=False).returncode:
        say("that failed; see above. Mend the cause and run this again.")
        sys.exit(1)


def extras_for(arguments: list[str]) -> set[str]:
    """A script may need any feature, and any other program is one of the developer's tools."""
    program, *words = arguments
    if program == "envmap":
        films = {"video" for word in words if word.lower().endswith(".mp4")}
        mazes = {MEMORY_MAZE for word in words if word.startswith((MEMORY_MAZE, "MemoryMaze"))}
        mazes |= {"minihack" for word in words if word.startswith("minihack-")}
        bags = {"ros"} if "complete" in words else set()
        return {EXTRA_FOR[word] for word in words if word in EXTRA_FOR} | films | mazes | bags
    if program in ("python", "python3", "bash", "torchrun"):
        return {*EXTRA_FOR.values(), "video"}
    return set() if program == "pip" else {"dev"}


def set_up(extras: set[str], cpu: bool) -> None:
    project = hashlib.sha256((ROOT / "pyproject.toml").read_bytes()).hexdigest()
    found = json.loads(STAMP.read_text(encoding="utf-8")) if STAMP.exists() else {}
    # torchvision must come from the same index as torch, so --cpu is remembered.
    cpu = cpu or found.get("cpu", False)
    extras = extras | set(found.get("extras", []))
    wanted = {"root": str(ROOT), "cpu": cpu, "project": project, "extras": sorted(extras)}
    usable = shutil.which("python", path=BIN) and shutil.which("pip", path=BIN)
    if usable and found == wanted:
        return
    # A venv's scripts name its absolute path, so a moved checkout needs a new one.
    if not usable or found.get("root", str(ROOT)) != str(ROOT) or found.get("cpu", False) != cpu:
        if not cpu and sys.platform == "linux" and not shutil.which("nvidia-smi"):
            say("there is no NVIDIA GPU here. To skip several GB of CUDA, stop this and put --cpu first.")
        step(f"making {VENV}", [sys.executable, "-m", "venv", "--clear", str(VENV)])
    target = f".[{','.join(sorted(extras))}]" if extras else "."
    # pip says which index it is waiting for, unless it is quiet.
    index = ["--extra-index-url", CPU_INDEX] if cpu else []
    step(
        f"installing envmap{target[1:]} and its dependencies; the first time this takes a few minutes",
        [str(BIN / "python"), "-m", "pip", "install", *(index or ["--quiet"]), "--editable", target],
    )
    STAMP.write_text(json.dumps(wanted), encoding="utf-8")


def main(arguments: list[str]) -> int:
    cpu = arguments[:1] == ["--cpu"]
    arguments = arguments[cpu:]
    if not arguments or arguments[0] in ("-h", "--help"):
        print(__doc__)
        return 0 if arguments else 2
    if sys.version_info[:2] < OLDEST_PYTHON:
        say("envmap needs Python {}.{} or newer. Run this script with one.".format(*OLDEST_PYTHON))
        return 2
    set_up(extras_for(arguments), cpu)
    path = os.pathsep.join([str(BIN), os.environ.get("PATH", "")])
    program = shutil.which(arguments[0], path=path)
    if program is None:
        say(f"there is no command '{arguments[0]}'. Try envmap, pytest or python.")
        return 2
    environment = os.environ | {"PATH": path, "VIRTUAL_ENV": str(VENV)}
    if os.name != "nt":
        os.execve(program, [program, *arguments[1:]], environment)  # so that signals reach the command
    signal.signal(signal.SIGINT, lambda *_: None)  # the command hears Ctrl-C too, and needs time to save
    return subprocess.run([program, *arguments[1:]], env=environment, check=False).returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
