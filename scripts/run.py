#!/usr/bin/env python3
"""Make or refresh .venv, then run the arguments in it. Needs only Python's standard library.

python3 scripts/run.py envmap demo
python3 scripts/run.py pytest
"""

from __future__ import annotations

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
BIN = VENV / ("Scripts" if os.name == "nt" else "bin")
STAMP = VENV / "envmap-installed"
OLDEST_PYTHON = (3, 11)


def say(message: str) -> None:
    print(f"run.py: {message}", file=sys.stderr, flush=True)


def step(what: str, command: list[str]) -> None:
    say(what)
    # Standard output is kept for the command itself, whose --json must stand alone.
    if subprocess.run(command, stdout=sys.stderr, cwd=ROOT, check=False).returncode:
        say("that failed; see above. Mend the cause and run this again.")
        sys.exit(1)


def set_up() -> None:
    import tomllib

    project = (ROOT / "pyproject.toml").read_bytes()
    # A venv's scripts name its absolute path, so a moved checkout needs a new one.
    wanted = [str(ROOT), hashlib.sha256(project).hexdigest()]
    found = STAMP.read_text(encoding="utf-8").splitlines() if STAMP.exists() else []
    usable = shutil.which("python", path=BIN) and shutil.which("pip", path=BIN)
    if usable and found == wanted:
        return
    if not usable or found[:1] not in ([], wanted[:1]):
        step(f"making {VENV}", [sys.executable, "-m", "venv", "--clear", str(VENV)])
    extras = ",".join(sorted(set(tomllib.loads(project.decode())["project"]["optional-dependencies"]) - {"bench"}))
    step(
        "installing envmap and its dependencies; the first time this takes a few minutes and several GB",
        [str(BIN / "python"), "-m", "pip", "install", "--quiet", "--editable", f".[{extras}]"],
    )
    STAMP.write_text("\n".join(wanted), encoding="utf-8")


def main(arguments: list[str]) -> int:
    if not arguments or arguments[0] in ("-h", "--help"):
        print(__doc__)
        return 0 if arguments else 2
    if sys.version_info[:2] < OLDEST_PYTHON:
        say("envmap needs Python {}.{} or newer. Run this script with one.".format(*OLDEST_PYTHON))
        return 2
    set_up()
    path = os.pathsep.join([str(BIN), os.environ.get("PATH", "")])
    program = shutil.which(arguments[0], path=path)
    if program is None:
        say(f"there is no command '{arguments[0]}'. Try envmap, pytest or python.")
        return 2
    environment = os.environ | {"PATH": path, "VIRTUAL_ENV": str(VENV)}
    if os.name != "nt":
        os.execve(program, [program, *arguments[1:]], environment)  # so that signals reach the command
    return subprocess.run([program, *arguments[1:]], env=environment, check=False).returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
