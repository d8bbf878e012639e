"""Kill commands with SIGKILL at random moments, and check that nothing is lost.

    python3 scripts/run.py python scripts/benchmarks/kill_runs.py [--kills 50] [--seed 0] [COMMAND...]

Each command first runs unbroken. Then it is killed and resumed until it finishes, and started afresh while it has
kills left. After each kill every file must open. At the end its tensors must equal the unbroken run's, except PPO's,
whose envs start again. Checkpoints are written at every step, so that many kills fall inside a write.
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image
from safetensors.numpy import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from envmap import storage
from envmap.core.seeding import rng_for
from envmap.training.checkpoints import INTERVAL_VARIABLE

ENV = "--env MiniGrid-LavaGapS6-v0"
COMMANDS = {
    "collect": f"collect {ENV} --episodes 4096",
    "train": f"train {ENV} --learner versa --steps 220",
    "agent": f"agent train {ENV} --input belief --steps 30000",
    "compare": f"compare {ENV} --learners poem,gru --seeds 1 --steps 40 --episodes 5 --jobs 2",
    "fewshot": "fewshot train --source folder --data images --size 20 --width 4 --steps 200",
}
KILLS_PER_RUN = 5  # about


def make_images(root: Path) -> None:
    for way, number in np.ndindex(15, 6):
        (root / str(way)).mkdir(parents=True, exist_ok=True)
        noise = rng_for(way, number).integers(256, size=(24, 24, 3), dtype=np.uint8)
        Image.fromarray(noise).save(root / f"{way}/{number}.png")


def run(command: str, out: Path, patience: float | None) -> float | None:
    """The seconds from its first write to its end; None if it was killed `patience` seconds after that write."""
    arguments = [sys.executable, "-m", "envmap", *command.split(), "--device", "cpu", "--out", out.name, "--resume"]
    before = changed_at(out)
    environment = os.environ | {INTERVAL_VARIABLE: "0", "ENVMAP_CACHE": str(out.parent)}
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(arguments, cwd=out.parent, env=environment, stdout=log, stderr=log, process_group=0)
        while changed_at(out) == before and process.poll() is None:  # a kill during imports would test nothing
            time.sleep(0.02)
        started = time.monotonic()
        try:
            process.wait(patience)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            return None
        log.seek(0)
        if process.returncode:
            sys.exit(f"envmap {command} failed:\n{log.read()}")
    return time.monotonic() - started


def changed_at(folder: Path) -> int:
    return max((Path(each).stat().st_mtime_ns for each, _, _ in os.walk(folder)), default=0)


def open_all(folder: Path) -> int:
    """Returns how many files that was."""
    files = [path for path in folder.rglob("*") if path.is_file() and path.name != ".lock"]
    for path in files:
        if path.suffix == ".json":
            storage.read_json(path)
        elif path.suffix == ".safetensors":
            load_file(path)
        elif path.suffix in (".png", ".gif"):
            with Image.open(path) as picture:
                picture.load()
        elif path.name.startswith("events."):
            EventAccumulator(str(path)).Reload()
        elif path.suffix != ".partial":  # on Linux a whole file, if the kill came just before its renaming
            storage.read_text(path)
    return len(files)


def tensors(folder: Path) -> dict[tuple[Path, str], bytes]:
    paths = folder.rglob("*.safetensors")
    return {
        (path.relative_to(folder), key): array.tobytes() for path in paths for key, array in load_file(path).items()
    }


def torment(name: str, kills: int, root: Path, rng: np.random.Generator) -> str:
    whole = root / f"{name}-whole"
    left = kills
    runs = 0
    opened = 0
    seconds = run(COMMANDS[name], whole, None) or 0
    while left:
        out = root / f"{name}-{runs}"
        runs = runs + 1
        while run(COMMANDS[name], out, rng.uniform(0, 2 * seconds / KILLS_PER_RUN) if left else None) is None:
            left = left - 1
            opened = opened + open_all(out)
        ours, theirs = tensors(out), tensors(whole)
        if not theirs or ours.keys() != theirs.keys() or (name != "agent" and ours != theirs):
            sys.exit(f"The resumed {name} differs from the unbroken one.")
    outcome = "finished" if name == "agent" else "finished with the unbroken run's tensors"
    return f"{name}: {kills} kills, {opened} files opened after them, {runs} runs {outcome}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("commands", nargs="*", metavar="COMMAND", help=f"any of {', '.join(COMMANDS)}; default: all")
    parser.add_argument("--kills", type=int, default=50, help="in all")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    names = options.commands or list(COMMANDS)
    if unknown := set(names) - set(COMMANDS):
        parser.error(f"unknown command {min(unknown)}")
    with tempfile.TemporaryDirectory() as folder:
        make_images(Path(folder, "images"))
        for name, share in zip(names, np.array_split(range(options.kills), len(names)), strict=True):
            print(torment(name, len(share), Path(folder), rng_for(options.seed, name)), flush=True)
