"""The numbers of actions: MiniGrid's own, and those that stand for none."""

import operator
from contextlib import suppress
from typing import Any

from minigrid.core.actions import Actions

LEFT, RIGHT, FORWARD, PICK_UP, DROP, TOGGLE, DONE = map(int, Actions)
NAVIGATION_ACTIONS = 3
ALL_ACTIONS = len(Actions)
UNKNOWN_ACTION = 255  # in a `World`: it was not recorded, or is not a small whole number
STOP = -1  # the policy has nothing left to do in this env


def number_action(action: Any) -> int:
    """The number under which a walk keeps an env's action."""
    with suppress(TypeError):
        if 0 <= operator.index(action) < UNKNOWN_ACTION:
            return operator.index(action)
    return UNKNOWN_ACTION
