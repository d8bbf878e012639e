"""What every job returns."""

from typing import Any

import torch

import envmap

Result = dict[str, Any]
"""What a command prints under `--json`."""


def versions() -> dict[str, str]:
    """For results to hold."""
    return {"envmap": envmap.__version__, "torch": str(torch.__version__)}
