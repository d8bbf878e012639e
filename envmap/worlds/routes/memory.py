"""What an agent in a `World` remembers of its episode. All of it comes from its readings, poses and actions."""

from typing import Any, NamedTuple

import numpy as np

from envmap.grid.sensors.readings import Readings
from envmap.grid.world.cells import FIRST_CLASS, READ, UNSEEN
from envmap.grid.world.jit import compiled
from envmap.worlds.routes.movement import ENDED, ENTERED, TRIED, WON, Motion

STOOD_ON, LOOKED_AT = 1, 2  # a cell's marks. The second is from beside it, so what is still hidden will stay so
MOST_STRIKES = 3  # failures, after which a step from one cell is left out of routes
MOST_CHANGES = 8  # from one class to another that are discoveries, if none has been undone
HELD_UP = 0.3  # of a move: less means that something is in the way
JUST_AHEAD = 0.6  # cells, within which that thing lies
SURE = 0.9  # the chance from which a mapper's class for a far cell is believed


class Ground(NamedTuple):
    """The maps of a batch of envs. Each array starts [envs, x, y]."""

    cells: np.ndarray  # kinds as last seen. `READ` where a picture has not told the class
    marks: np.ndarray
    visits: np.ndarray  # [..., direction]
    strikes: np.ndarray  # [..., step]

    @staticmethod
    def blank(envs: int, size: tuple[int, int], steps: int) -> "Ground":
        shape = (envs, *size)
        cells, marks = np.zeros((2, *shape), np.uint8)
        return Ground(cells, marks, np.zeros((*shape, 4), np.int32), np.zeros((*shape, steps), np.uint8))

    def forget(self, envs: np.ndarray) -> None:
        for array in self:
            array[envs] = 0

    def doubt(self, envs: np.ndarray) -> None:
        """Forget which moves failed, and which cells stayed hidden from beside them."""
        self.strikes[envs] = 0
        self.marks[envs] &= STOOD_ON

    def write(self, envs: np.ndarray, readings: Readings, gives_kinds: bool, changes: np.ndarray) -> Any:
        """Take in a reading for each of `envs`. Returns how many cells are new, and how many changes are.

        `changes` [envs, class, class] counts the changes of class that an agent has met beside it.
        """
        window = readings.window.offsets
        return _write(self.cells, self.marks, changes, envs, readings.patches, readings.poses, window, gives_kinds)

    def believe(self, envs: np.ndarray, kinds: np.ndarray, confidence: np.ndarray) -> None:
        """Give the cells that pictures have shown a mapper's `kinds`, where it is sure or will learn no more."""
        is_known = ((confidence >= SURE) | (self.marks[envs] > 0)) & (kinds != UNSEEN)
        self.cells[envs] = np.where(self.cells[envs] == UNSEEN, UNSEEN, np.where(is_known, kinds, READ))


@compiled
def _write(
    cells: np.ndarray,
    marks: np.ndarray,
    changes: np.ndarray,
    envs: np.ndarray,
    patches: np.ndarray,
    poses: np.ndarray,
    window: np.ndarray,
    gives_kinds: bool,
) -> tuple[np.ndarray, np.ndarray]:
    new_cells = np.zeros(len(envs), np.int64)
    new_changes = np.zeros(len(envs), np.int64)
    for n, env in enumerate(envs):
        x, y, direction = poses[n]
        new_cells[n] = not (gives_kinds or marks[env, x, y] & STOOD_ON)  # a picture's footprint passes through walls
        marks[env, x, y] |= STOOD_ON
        for column, row in np.ndindex(patches.shape[1:]):
            i = x + window[direction, column, row, 0]
            j = y + window[direction, column, row, 1]
            if not (0 <= i < cells.shape[1] and 0 <= j < cells.shape[2]):
                continue
            kind = patches[n, column, row]
            before = cells[env, i, j]
            distance = max(abs(i - x), abs(j - y))
            if distance == 1 and (gives_kinds or kind != UNSEEN):
                marks[env, i, j] |= LOOKED_AT
            if kind != UNSEEN and before == UNSEEN:
                cells[env, i, j] = kind if gives_kinds else READ
                new_cells[n] += 1
            elif gives_kinds and distance and kind != UNSEEN and kind != before:  # its own cell may show the agent
                cells[env, i, j] = kind
                marks[env, i, j] &= LOOKED_AT
                if distance == 1:
                    old, new = before - FIRST_CLASS, kind - FIRST_CLASS
                    new_changes[n] += changes[env, old, new] < (1 if changes[env, new, old] else MOST_CHANGES)
                    changes[env, old, new] += 1
    return new_cells, new_changes


@compiled
def find_aims(
    cells: np.ndarray, envs: np.ndarray, before: np.ndarray, after: np.ndarray, actions: np.ndarray, motion: Motion
) -> np.ndarray:
    """[n, 4]: each move's step, the kind there, and whether it got in or was held up. The poses are free ones.

    The step is -1 if the action was no move into another cell.
    """
    aims = np.full((len(envs), 4), -1, np.int64)
    for n, env in enumerate(envs):
        if not 0 <= actions[n] < len(motion.moves) or motion.moves[actions[n]] == 0:
            continue
        place = complex(before[n, 0], before[n, 1])
        move = motion.moves[actions[n]] * np.exp(1j * before[n, 2] * motion.is_relative)
        is_held = abs(complex(after[n, 0], after[n, 1]) - place) < HELD_UP * abs(move)
        aim = place + move * (max(JUST_AHEAD / abs(move), 1.0) if is_held else 1.0)
        i, j = int(np.floor(aim.real)), int(np.floor(aim.imag))
        for step, (x, y) in enumerate(motion.steps):
            if (
                (i, j) == (int(place.real) + x, int(place.imag) + y)
                and 0 <= i < cells.shape[1]
                and 0 <= j < cells.shape[2]
            ):
                aims[n] = (
                    step,
                    np.int64(cells[env, i, j]),
                    np.int64((i, j) == (int(after[n, 0]), int(after[n, 1]))),
                    np.int64(is_held),
                )
    return aims


@compiled
def count_entries(
    entries: np.ndarray,
    ground: Ground,
    envs: np.ndarray,
    before: np.ndarray,
    aims: np.ndarray,
    endings: np.ndarray,
    steps: np.ndarray,
) -> None:
    """Count what came of the `aims`, once the next readings are written. `endings` [n, 2] are terminated and won.

    A move that changes its cell, as one that opens a door does, has succeeded. One that fails is counted only once.
    """
    for n, env in enumerate(envs):
        step, kind, got_in, was_held = aims[n]
        if step < 0:
            continue
        x, y = int(before[n, 0]), int(before[n, 1])
        strikes = ground.strikes[env, x, y]
        has_changed = kind >= FIRST_CLASS and ground.cells[env, x + steps[step, 0], y + steps[step, 1]] != kind
        has_entered = bool(got_in or endings[n, 0] or has_changed)
        if kind >= FIRST_CLASS and (has_entered or (was_held and not strikes[step])):
            counts = entries[kind - FIRST_CLASS]
            counts[TRIED] += 1
            counts[ENTERED] += has_entered
            counts[ENDED] += endings[n, 0]
            counts[WON] += endings[n, 1]
        strikes[step] = 0 if has_entered else min(strikes[step] + was_held, MOST_STRIKES)
