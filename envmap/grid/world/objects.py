"""Memory Maze's two offline scores, for any camera's world. An object is a class that has just one cell."""

import numpy as np

from envmap.grid.world.cells import CODES, FIRST_CLASS

SUREST = 0.9999


def find_places(chances: np.ndarray, palette: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """From chances [maps, palette, cells] to each class's mean place [maps, classes, 2], if it has just one cell.

    That it is in one cell and in none of the others is as likely as the odds of that cell.
    """
    odds = np.zeros((len(chances), palette.max() + 1 - FIRST_CLASS, chances.shape[2]))
    odds[:, palette - FIRST_CLASS] = chances / (1 - chances.clip(max=SUREST))
    odds += 1e-12
    return odds @ np.indices(size).reshape(2, -1).T / odds.sum(axis=2, keepdims=True)


def walls_right(drawn: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """bool, shaped as the kinds [maps, cells]: whether each is right, where objects count as the commonest class."""
    counts = _count_kinds(truth)
    plain = np.where(counts > 1, np.arange(len(CODES)), counts.argmax(axis=1)[:, None])
    return np.take_along_axis(plain, drawn, axis=1) == np.take_along_axis(plain, truth, axis=1)


def objects_error(places: np.ndarray, truth: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """[maps]: the mean squared distance from the `places` [maps, classes, 2] of its objects to their cells, or NaN.

    `truth` is kinds [maps, cells]. A class that has no place is put in the middle of the map.
    """
    maps, cells = np.nonzero((np.take_along_axis(_count_kinds(truth), truth, axis=1) == 1) & (truth >= FIRST_CLASS))
    middle = np.tile(np.subtract(size, 1) / 2, (len(truth), 1, 1))
    classes = np.minimum(truth[maps, cells] - FIRST_CLASS, places.shape[1])
    errors = np.concatenate([places, middle], axis=1)[maps, classes] - np.column_stack(np.divmod(cells, size[1]))
    objects = np.bincount(maps, minlength=len(truth))
    return np.bincount(maps, np.square(errors).sum(axis=1), len(truth)) / np.where(objects, objects, np.nan)


def _count_kinds(truth: np.ndarray) -> np.ndarray:
    return np.stack([np.bincount(kinds, minlength=len(CODES)) for kinds in truth])
