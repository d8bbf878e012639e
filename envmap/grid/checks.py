"""Checking the views and poses that users pass in."""

from typing import Any

import numpy as np
import torch

from envmap.errors import EnvmapError, require
from envmap.grid.inputs import patches_of
from envmap.grid.worlds import World


def whole_numbers(value: Any, name: str) -> np.ndarray:
    """`value` as an integer array. Floats pass if they are whole, as after a float32 observation wrapper."""
    require(not isinstance(value, dict), f"The {name} is a dict. Pass obs['image'] and envmap.pose_of(env).")
    try:
        array = np.asarray(value.detach().cpu() if isinstance(value, torch.Tensor) else value)
    except ValueError as error:
        raise EnvmapError(f"The {name} is ragged. Pass a rectangular array of whole numbers.") from error
    if array.dtype.kind in "iu":
        return array
    if array.dtype.kind == "f" and (np.abs(array) < 2**31).all() and (array == array.round()).all():
        return array.astype(np.int64)
    raise EnvmapError(f"The {name} must hold whole numbers, as obs['image'] and envmap.pose_of(env) do.")


def checked_views(views: Any, poses: Any, leading: tuple[int, ...], world: World) -> tuple[np.ndarray, np.ndarray]:
    """Views and poses with `leading` axes, as flat patches [n, side, side] and poses [n, 3]."""
    views, poses, side = whole_numbers(views, "view"), whole_numbers(poses, "pose"), world.view_size
    if views.shape != (*leading, side, side, 3):
        raise EnvmapError(
            f"Expected views of shape {(*leading, side, side, 3)}, not {views.shape}. {_advice(views.shape, side)}"
        )
    if poses.shape != (*leading, 3):
        raise EnvmapError(f"Expected poses of shape {(*leading, 3)}, not {poses.shape}. A pose is (x, y, direction).")
    poses = poses.reshape(-1, 3).astype(np.int64)
    outside = (poses < 0) | (poses >= (*world.size, 4))
    if outside.any():
        raise EnvmapError(
            f"Pose {tuple(poses[outside.any(axis=1)][0].tolist())} is outside the {world.size[0]}x{world.size[1]} "
            "grid or its direction is not 0 to 3. Use envmap.pose_of(env), in an env of the mapper's size."
        )
    return patches_of(views.reshape(-1, side, side, 3)), poses


def _advice(shape: tuple[int, ...], side: int) -> str:
    if shape[-3:] == (side, side, 3):
        return "A batch of n beliefs takes n views; a single belief takes one."
    if len(shape) >= 3 and shape[-1] == 3 and shape[-2] == shape[-3] and shape[-2] % 2:
        return f"This mapper is for view size {side}: use agent_view_size={side}, or train one for {shape[-2]}."
    return "Pass the symbolic obs['image'], not an RGB picture or the whole grid."


def check_fits(trained: World, world: World) -> None:
    """Fail unless a mapper made for `trained` can map `world`."""
    remedy = f"Train a mapper for it: envmap train --env {world.env_id} --out DIR."
    require(
        world.size == trained.size,
        f"This mapper is for {trained.size[0]}x{trained.size[1]} grids, "
        f"but {world.env_id} is {world.size[0]}x{world.size[1]}. {remedy}",
    )
    require(
        world.view_size == trained.view_size,
        f"This mapper is for view size {trained.view_size}, but the env has {world.view_size}. {remedy}",
    )
