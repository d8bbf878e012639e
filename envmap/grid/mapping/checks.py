"""Checking the sizes, views and poses that users pass in."""

from typing import Any

import numpy as np
import torch

from envmap.errors import EnvmapError, require
from envmap.grid.sensors.symbolic import patches_of
from envmap.grid.world.envs import is_view_size
from envmap.grid.world.worlds import check_grid_size

_ANY_SIZE = "The minigrid mapper takes any size."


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


def checked_size(size: Any, own: tuple[int, int] | None) -> tuple[int, int]:
    """The grid size that the user gave, for a mapper whose `own` is None if it takes any."""
    example = "Call prior(size=(env.unwrapped.width, env.unwrapped.height))."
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


def checked_views(
    views: Any, poses: Any, leading: tuple[int, ...], size: tuple[int, int], own_side: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Views and poses with `leading` axes, as flat patches [n, side, side] and poses [n, 3]."""
    views = whole_numbers(views, "view")
    poses = whole_numbers(poses, "pose")
    side = own_side or _side_of(views.shape)
    if views.shape != (*leading, side, side, 3):
        expected = ", ".join(map(str, (*leading, *[own_side or "odd side"] * 2, 3)))
        raise EnvmapError(f"Expected views of shape ({expected}), not {views.shape}. {_advice(views.shape, side)}")
    if poses.shape != (*leading, 3):
        raise EnvmapError(f"Expected poses of shape {(*leading, 3)}, not {poses.shape}. A pose is (x, y, direction).")
    poses = poses.reshape(-1, 3).astype(np.int64)
    for x, y, direction in poses.tolist():
        if not (0 <= x < size[0] and 0 <= y < size[1] and 0 <= direction < 4):
            raise EnvmapError(
                f"Pose {x, y, direction} is outside the {size[0]}x{size[1]} grid or its direction is not 0 to 3. "
                "Use envmap.pose_of(env), in an env of the belief's size."
            )
    return patches_of(views.reshape(-1, *views.shape[-3:])), poses


def _side_of(shape: tuple[int, ...]) -> int | None:
    """None unless this is the shape of symbolic views."""
    return (
        shape[-2] if len(shape) >= 3 and shape[-3:] == (shape[-2], shape[-2], 3) and is_view_size(shape[-2]) else None
    )


def _advice(shape: tuple[int, ...], side: int | None) -> str:
    if _side_of(shape) is None:
        return "Pass the symbolic obs['image'], not an RGB picture or the whole grid."
    if _side_of(shape) == side:
        return "A batch of n beliefs takes n views; a single belief takes one."
    return f"This mapper is for view size {side}. {_ANY_SIZE}"
