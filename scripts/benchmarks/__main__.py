"""Speed and memory, each beside its peer in the same run. Run it on a quiet Linux machine.

    python3 scripts/run.py pip install -e '.[bench]'        # for EnvPool
    python3 scripts/run.py python -m scripts.benchmarks [--json] [GROUP | ROW ...]

The groups are `speed` (the default), `scale`, `worlds`, `images` and `devices`. Each row has a process of its own,
whose peak memory is reported, its peer's included.
"""

import json
import sys
from statistics import median, quantiles
from typing import Any

from . import buildings, devices, images, layer, maps, scale, training, worlds
from .timing import Row, alone

GROUPS = {
    "speed": maps.ROWS + buildings.ROWS + layer.ROWS + training.ROWS,
    "scale": scale.ROWS,
    "worlds": worlds.ROWS,
    "images": images.ROWS,
    "devices": devices.ROWS,
}
CHOICES = GROUPS | {row.__name__: [row] for rows in GROUPS.values() for row in rows}


def measure(row: Row) -> dict[str, Any]:
    figures, peak = alone(row)
    return {
        name: {"median": median(values), "quartiles": quantiles(values, method="inclusive")[::2], "n": len(values)}
        if len(values) > 1
        else {"median": values[0], "n": 1}
        for name, values in (figures | {"peak_megabytes": [peak]}).items()
    }


def main(names: list[str], as_json: bool) -> None:
    if unknown := set(names) - set(CHOICES):
        sys.exit(f"Unknown benchmark {min(unknown)}. Use any of: {', '.join(CHOICES)}.")
    results = {}
    for row in (row for name in names for row in CHOICES[name]):
        results[row.__name__] = measure(row)
        for name, figure in results[row.__name__].items():
            spread = "   ({:,.2f} to {:,.2f})".format(*figure["quartiles"]) if "quartiles" in figure else ""
            line = f"{row.__name__:22}{name:36}{figure['median']:14,.2f}{spread}"
            print(line, file=sys.stderr if as_json else sys.stdout, flush=True)
    if as_json:
        print(json.dumps(results, indent=2))


if __name__ == "__main__":
    main([word for word in sys.argv[1:] if word != "--json"] or ["speed"], "--json" in sys.argv)
