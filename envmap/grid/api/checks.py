"""Checking the sizes, readings, poses and actions that users pass in."""

import math
from typing import Any

import numpy as np
import torch

from envmap.bundled import shipped
from envmap.config import GENERAL_MAPPER, NO_ACTION
from envmap.errors import EnvmapError, require
from envmap.grid.data.recordings import EpisodeParser, to_numbers
from envmap.grid.mapping.loading import read_manifest
from envmap.grid.model.network import MapNetwork
from envmap.grid.own.live import number_action
from envmap.grid.sensors.readings import Readings
from envmap.grid.sensors.recorded import RecordedSensor
from envmap.grid.world.envs import ALL_ACTIONS, is_view_size
from envmap.grid.world.worlds import check_grid_size

_ANY_SIZE = "The minigrid mapper takes any size."
LARGEST_NUMBER = 1e12  # in a reading. The network squares them, in float32


def as_array(value: Any, name: str) -> np.ndarray:
    """Lists, arrays, and tensors of any type on any device. `name` is for the user."""
    if isinstance(value, np.ndarray):
        return value
    try:
        return np.asarray(_without_tensors(value))
    except ValueError as error:
        raise EnvmapError(f"The {name} is ragged. Pass a rectangular array.") from error


def _without_tensors(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return (value.float() if value.dtype == torch.bfloat16 else value).numpy(force=True)
    if isinstance(value, list | tuple) and not all(type(each) is int for each in value):
        return [_without_tensors(each) for each in value]
    return value


def whole_numbers(value: Any, name: str) -> np.ndarray:
    """`value` as an integer array. Floats pass if they are whole, as after a float32 observation wrapper."""
    if isinstance(value, dict):
        raise EnvmapError(f"The {name} is a dict. Pass obs['image'] and envmap.pose_of(env).")
    array = as_array(value, name)
    if array.dtype.kind in "iu":
        return array
    if array.dtype.kind == "f" and (np.abs(array, dtype=np.float64) < 2**31).all() and (array == array.round()).all():
        return array.astype(np.int64)
    raise EnvmapError(f"The {name} must hold whole numbers, as obs['image'] and envmap.pose_of(env) do.")


def parse_size(size: Any, own: tuple[int, int] | None) -> tuple[int, int]:
    """The grid size that the user gave, for a mapper whose `own` is None if it takes any."""
    example = "Call prior(size=(width, height)), as in (env.unwrapped.width, env.unwrapped.height)."
    if size is None:
        if own is None:
            raise EnvmapError(f"This mapper takes grids of any size, so it must be told. {example}")
        return own
    sides = whole_numbers(size, "size")
    require(sides.shape == (2,), f"A size is (width, height), not {size}. {example}")
    width, height = sides.tolist()
    require(own in (None, (width, height)), f"This mapper draws grids of size {own} only, not {size}. {_ANY_SIZE}")
    check_grid_size((width, height))
    return width, height


def parse_readings(
    network: MapNetwork, views: Any, poses: Any, leading: tuple[int, ...], size: tuple[int, int]
) -> Readings:
    """What the user passed, with `leading` axes, as flat readings."""
    views = parse_views(network, views, leading)
    return network.inputs.sensor.to_readings(views, parse_poses(network, poses, leading, size))


def parse_views(network: MapNetwork, views: Any, leading: tuple[int, ...]) -> np.ndarray:
    """[n, ...], as the sensor gives them."""
    example = network.reading
    if own := network.manifest.world.own:
        return _parse_recorded(EpisodeParser(own), views, leading)
    if isinstance(views, dict):
        raise EnvmapError("The view is a dict. Pass obs['image'] and envmap.pose_of(env).")
    views = as_array(views, "view")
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
    raw = as_array(readings, "reading")
    require(raw.shape[: len(leading)] == leading, "A batch of n beliefs takes n readings; a single belief takes one.")
    if not math.prod(leading):
        return np.zeros((0, *parser.facts.reading.shape), parser.facts.reading.dtype)
    return parser.parse_readings(raw.reshape(math.prod(leading), *raw.shape[len(leading) :]))


def _as_sensed(views: np.ndarray, network: MapNetwork) -> np.ndarray:
    """In the type of the sensor's own readings, if that loses nothing."""
    dtype = np.dtype(network.reading.dtype)
    if network.inputs.sensor.gives_codes:
        return whole_numbers(views, "view")
    if network.sensor.scan_cell and views.dtype.kind == "f":  # as ROS marks rays: +inf met nothing, the others failed
        views = np.nan_to_num(views, nan=0, neginf=0)
    fits = views.dtype.kind in "biuf" and np.isfinite(views).all()
    if not (fits and (dtype.kind == "f" or np.array_equal(views, views.astype(dtype)))):
        numbers = "finite numbers" if dtype.kind == "f" else f"{dtype} whole numbers, with no scaling"
        raise EnvmapError(
            f"This mapper's {network.manifest.config.sensor} sensor expects {numbers}, not these of {views.dtype}. "
            "Pass the reading as the sensor gives it."
        )
    if dtype.kind == "f":
        most = min(LARGEST_NUMBER, float(np.finfo(dtype).max))
        views = views.clip(max=most) if network.sensor.scan_cell else views  # a huge distance means no return
        require(np.abs(views).max(initial=0) <= most, f"This reading has numbers beyond {most:g}. Scale it.")
    network.inputs.sensor.check_units(views)
    return views.astype(dtype, copy=False)


def parse_poses(network: MapNetwork, poses: Any, leading: tuple[int, ...], size: tuple[int, int]) -> np.ndarray:
    """[n, 3], each inside the grid."""
    if isinstance(sensor := network.sensor, RecordedSensor):
        poses = to_numbers(as_array(poses, "pose"), "The poses")
        fits = poses.shape in ((*leading, 2), (*leading, 3))
        require(
            fits,
            f"Expected {f'{leading} poses' if leading else 'a pose'} (x, y) or (x, y, heading), not {poses.shape}.",
        )
        return sensor.parse_poses(poses.reshape(-1, poses.shape[-1]), size)
    poses = whole_numbers(poses, "pose")
    if poses.shape != (*leading, 3):
        raise EnvmapError(f"Expected poses of shape {(*leading, 3)}, not {poses.shape}. A pose is (x, y, direction).")
    poses = poses.reshape(-1, 3).astype(np.int64)
    for x, y, direction in poses.tolist():
        if not (0 <= x < size[0] and 0 <= y < size[1] and 0 <= direction < 4):
            raise EnvmapError(
                f"Pose {x, y, direction} is outside the {size[0]}x{size[1]} grid or its direction is not 0 to 3. "
                "Use envmap.pose_of(env), in an env of the belief's size."
            )
    return poses


def parse_actions(actions: Any, leading: tuple[int, ...], count: int) -> np.ndarray:
    """[n], each below `count`, or `NO_ACTION`."""
    actions = whole_numbers(actions, "action")
    fits = actions.shape == leading and ((actions >= NO_ACTION) & (actions < count)).all()
    require(fits, f"Expected actions of shape {leading}, each from 0 to {count - 1}, or -1 before a walk's first view.")
    return actions.reshape(-1)


def _find_side(shape: tuple[int, ...]) -> int | None:
    """None unless this is the shape of symbolic views."""
    is_square = len(shape) >= 3 and shape[-3:] == (shape[-2], shape[-2], 3)
    return shape[-2] if is_square and is_view_size(shape[-2]) else None


def _advice(network: MapNetwork, given: tuple[int, ...], expected: tuple[int | None, ...]) -> str:
    if given[-len(expected) :] == expected:
        return "A batch of n beliefs takes n views; a single belief takes one."
    takes_codes = network.inputs.sensor.gives_codes
    if takes_codes and _find_side(given):
        return f"It is for view size {expected[0]}. {_ANY_SIZE}"
    own = (
        "Pass the symbolic obs['image'], not an RGB picture or the whole grid."
        if takes_codes
        else "mapper.sensor.read(env) gives one."
    )
    shipped_readings = {name: read_manifest(folder).reading for name, folder in shipped("mapper").items()}
    takers = [name for name, own in shipped_readings.items() if own and given[-len(own.shape) :] == own.shape]
    taker = takers[0] if takers else GENERAL_MAPPER if _find_side(given) else None
    return (
        f"{own} The shipped mapper {taker} takes that shape." if taker else f"{own} No shipped mapper takes that shape."
    )


def parse_motion(motion: Any) -> np.ndarray:
    """The user's table."""
    table = as_array(motion, "motion table")
    require(
        table.shape == (ALL_ACTIONS, ALL_ACTIONS)
        and table.dtype.kind in "biuf"
        and (table >= 0).all()
        and np.allclose(table.sum(axis=1), 1),
        f"motion is a {ALL_ACTIONS}x{ALL_ACTIONS} table whose row a holds the chances of what action a becomes.",
    )
    return table.astype(float)


def parse_action(action: Any, network: MapNetwork) -> int:
    """Python's, numpy's or torch's whole number, or one of MiniGrid's `Actions`."""
    array = as_array(action, "action")
    if network.legend:
        return number_action(array.item() if array.size == 1 else None)
    if array.size != 1 or array.dtype.kind not in "iu" or not 0 <= array.item() < ALL_ACTIONS:
        raise EnvmapError(f"Unknown action {action!r}. Pass the one that you gave env.step: MiniGrid's 0 to 6.")
    return array.item()
