"""Run a command, then report its wall time and the peak of its processes' summed resident memory. Linux only.

python3 scripts/run.py python scripts/benchmarks/measure.py envmap pipeline --out runs/pipeline
"""

import mmap
import subprocess
import sys
import time
from pathlib import Path

SECONDS_BETWEEN_LOOKS = 0.25


def resident_bytes(pid: int | str) -> int:
    """Of a process and all beneath it. Pages that they share count once for each."""
    folder = Path(f"/proc/{pid}")
    try:
        children = [child for path in folder.glob("task/*/children") for child in path.read_text().split()]
        return int((folder / "statm").read_text().split()[1]) * mmap.PAGESIZE + sum(map(resident_bytes, children))
    except OSError:  # it has just ended
        return 0


def main(command: list[str]) -> int:
    started = time.monotonic()
    peak = 0
    with subprocess.Popen(command) as process:
        while process.poll() is None:
            peak = max(peak, resident_bytes(process.pid))
            time.sleep(SECONDS_BETWEEN_LOOKS)
    print(f"{time.monotonic() - started:.0f} s, {peak / 1e9:.2f} GB", file=sys.stderr)
    return process.returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]) if sys.argv[1:] else __doc__)
