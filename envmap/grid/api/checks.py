"""Checking the sizes, readings, poses and actions that users pass in."""

import math
from typing import Any

import numpy as np

from envmap.bundled import shipped
from envmap.config import GENERAL_MAPPER, NO_ACTION
from envmap.core.arrays import as_array, to_numbers, whole_numbers
from envmap.errors import EnvmapError, require
from envmap.grid.data.recordings import EpisodeParser
from envmap.grid.mapping.loading import read_manifest
from envmap.grid.model.network import MapNetwork
from envmap.grid.sensors.base import LARGEST_NUMBER
from envmap.grid.sensors.readings import Readings
from envmap.grid.world.actions import ALL_ACTIONS
from envmap.grid.world.sight import is_view_size
from envmap.grid.world.spec import check_grid_size

_ANY_SIZE = "The minigrid mapper takes any size."


def parse_size(size: Any, default: tuple[int, int] | None) -> tuple[int, int]:
    """The grid size that the user gave, for a mapper whose `own` is None if it takes any."""
    example = "Call prior(size=(width, height)), as in (env.unwrapped.width, env.unwrapped.height)."
    if size is None:
        if default is None:
            raise EnvmapError(f"This mapper takes grids of any size, so it must be told. {example}")
        return default
    sides = whole_numbers(size, "size")
    require(sides.shape == (2,), f"A size is (width, height), not {size}. {example}")
    width, height = sides.tolist()
    require(
        default in (None, (width, height)), f"This mapper draws grids of size {default} only, not {size}. {_ANY_SIZE}"
    )
    check_grid_size((width, height))
    return width, height


def parse_readings(
    network: MapNetwork, views: Any, poses: Any, leading: tuple[int, ...], size: tuple[int, int] | None
) -> Readings:
    """What the user passed, with `leading` axes, as flat readings."""
    views = parse_views(network, views, leading)
    return network.inputs.sensor.to_readings(views, parse_poses(network, poses, leading, size))


def parse_views(network: MapNetwork, views: Any, leading: tuple[int, ...]) -> np.ndarray:
    """[n, ...], as the sensor gives them."""
    example = network.reading
    if facts := network.manifest.world.described:
        return _parse_recorded(EpisodeParser(facts), views, leading)
    if isinstance(views, dict):
        raise EnvmapError("The view is a dict. Pass obs['image'] and envmap.pose_of(env).")
    views = as_array(views, "The view")
    shape = example.shape if network.manifest.view_size else (*[_find_side(views.shape)] * 2, 3)
    if views.shape != (*leading, *shape):
        expected = ", ".join(str(length or "odd side") for length in (*leading, *shape))
        raise EnvmapError(
            f"This mapper's {network.manifest.config.sensor} sensor expects {example.dtype} readings of shape "
            f"({expected}), not {views.shape}. {_advice(network, views.shape, shape)}"
        )
    if views.dtype != example.dtype or views.dtype.kind == "f":
        views = _as_sensed(views, network)
    return views.reshape(math.prod(leading), *views.shape[len(leading) :])


def _parse_recorded(parser: EpisodeParser, readings: Any, leading: tuple[int, ...]) -> np.ndarray:
    raw = as_array(readings, "The reading")
    require(raw.shape[: len(leading)] == leading, "A batch of n beliefs takes n readings; a single belief takes one.")
    if not math.prod(leading):
        return np.zeros((0, *parser.facts.reading.shape), parser.facts.reading.dtype)
    return parser.parse_readings(raw.reshape(math.prod(leading), *raw.shape[len(leading) :]))


def _as_sensed(views: np.ndarray, network: MapNetwork) -> np.ndarray:
    """The readings in the type of the sensor's own readings, if that loses nothing."""
    dtype = np.dtype(network.reading.dtype)
    if network.inputs.sensor.gives_codes:
        return whole_numbers(views, "view")
    if dtype.kind == "f" and views.dtype.kind in "iuf":
        views = network.inputs.sensor.clean_floats(views if views.dtype.kind == "f" else views.astype(float))
    fits = views.dtype.kind in "biuf" and np.isfinite(views).all()
    if not (fits and (dtype.kind == "f" or np.array_equal(views, views.astype(dtype)))):
        numbers = "finite numbers" if dtype.kind == "f" else f"{dtype} whole numbers, with no scaling"
        raise EnvmapError(
            f"This mapper's {network.manifest.config.sensor} sensor expects {numbers}, not these of {views.dtype}. "
            "Pass the reading as the sensor gives it."
        )
    if dtype.kind == "f":
        most = min(LARGEST_NUMBER, float(np.finfo(dtype).max))
        require(np.abs(views).max(initial=0) <= most, f"This reading has numbers beyond {most:g}. Scale it.")
    return views.astype(dtype, copy=False)


def parse_poses(network: MapNetwork, poses: Any, leading: tuple[int, ...], size: tuple[int, int] | None) -> np.ndarray:
    """The user's poses as [n, 3], each inside the grid."""
    poses = to_numbers(poses, "The poses")
    if poses.shape not in ((*leading, 2), (*leading, 3)):
        raise EnvmapError(f"Expected poses of shape {(*leading, 3)}, not {poses.shape}. A pose is (x, y, direction).")
    return network.sensor.parse_poses(poses.reshape(-1, poses.shape[-1]), size)


def parse_actions(actions: Any, leading: tuple[int, ...], count: int) -> np.ndarray:
    """[n], each below `count`, or `NO_ACTION`."""
    actions = whole_numbers(actions, "action")
    fits = actions.shape == leading and ((actions >= NO_ACTION) & (actions < count)).all()
    require(fits, f"Expected actions of shape {leading}, each from 0 to {count - 1}, or -1 before a walk's first view.")
    return actions.reshape(-1)


def _find_side(shape: tuple[int, ...]) -> int | None:
    """The side of a view, if this is the shape of symbolic views."""
    is_square = len(shape) >= 3 and shape[-3:] == (shape[-2], shape[-2], 3)
    return shape[-2] if is_square and is_view_size(shape[-2]) else None


def _advice(network: MapNetwork, given: tuple[int, ...], expected: tuple[int | None, ...]) -> str:
    if given[-len(expected) :] == expected:
        return "A batch of n beliefs takes n views; a single belief takes one."
    takes_codes = network.inputs.sensor.gives_codes
    if takes_codes and _find_side(given):
        return f"It is for view size {expected[0]}. {_ANY_SIZE}"
    taken = (
        "Pass the symbolic obs['image'], not an RGB picture or the whole grid."
        if takes_codes
        else "mapper.sensor.read(env) gives one."
    )
    shipped_readings = {name: read_manifest(folder).reading for name, folder in shipped("mapper").items()}
    takers = [name for name, taken in shipped_readings.items() if taken and given[-len(taken.shape) :] == taken.shape]
    taker = takers[0] if takers else GENERAL_MAPPER if _find_side(given) else None
    return (
        f"{taken} The shipped mapper {taker} takes that shape."
        if taker
        else f"{taken} No shipped mapper takes that shape."
    )


def parse_motion(motion: Any) -> np.ndarray:
    """The user's table."""
    table = as_array(motion, "The motion table")
    require(
        table.shape == (ALL_ACTIONS, ALL_ACTIONS)
        and table.dtype.kind in "biuf"
        and (table >= 0).all()
        and np.allclose(table.sum(axis=1), 1),
        f"motion is a {ALL_ACTIONS}x{ALL_ACTIONS} table whose row a holds the chances of what action a becomes.",
    )
    return table.astype(float)
