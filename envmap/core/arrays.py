"""The arrays that users pass: lists, numpy's, and tensors of any type on any device."""

from typing import Any

import numpy as np
import torch

from envmap.errors import EnvmapError, require


def as_array(given: Any, subject: str) -> np.ndarray:
    """`given` as numpy's array. `subject` starts the message if it is ragged."""
    if type(given) is np.ndarray:
        return given
    try:
        return np.asarray(_without_tensors(given))
    except EnvmapError as error:
        raise EnvmapError(f"{subject} {error}") from error
    except (TypeError, ValueError) as error:
        raise EnvmapError(f"{subject} must be arrays of one shape, not ragged ones.") from error


def _without_tensors(value: Any) -> Any:
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        raise EnvmapError("must have no masked cells. Fill those with the sensor's `hidden`, or a class.")
    if isinstance(value, torch.Tensor):
        return (value.float() if value.dtype == torch.bfloat16 else value).numpy(force=True)
    if isinstance(value, list | tuple) and not all(type(each) in (int, np.ndarray) for each in value):
        return [_without_tensors(each) for each in value]
    return value


def to_numbers(given: Any, subject: str) -> np.ndarray:
    """`given` as an array of finite numbers. `subject` starts the message."""
    numbers = as_array(given, subject)
    require(numbers.dtype.kind in "biuf", f"{subject} must be arrays of numbers. Pick those out of a dict or a tuple.")
    require(numbers.dtype.kind != "f" or np.isfinite(numbers).all(), f"{subject} must be finite numbers.")
    return numbers


def whole_numbers(value: Any, name: str) -> np.ndarray:
    """`value` as an integer array. Floats pass if they are whole, as after a float32 observation wrapper."""
    if isinstance(value, dict):
        raise EnvmapError(f"The {name} is a dict. Pass obs['image'] and envmap.pose_of(env).")
    array = as_array(value, f"The {name}")
    if array.dtype.kind in "iu":
        return array
    if array.dtype.kind == "f" and (np.abs(array, dtype=np.float64) < 2**31).all() and (array == array.round()).all():
        return array.astype(np.int64)
    raise EnvmapError(f"The {name} must hold whole numbers, as obs['image'] and envmap.pose_of(env) do.")
