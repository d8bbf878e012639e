"""What the wrappers beneath `MapWrapper` have made of the agent's view."""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from minigrid.wrappers import FullyObsWrapper, RGBImgPartialObsWrapper, SymbolicObsWrapper, ViewSizeWrapper

from envmap.grid.world.envs import iter_wrappers, unwrap_minigrid
from envmap.grid.world.tiles import draw_views

LEAVE_THE_VIEW = (
    "OrderEnforcing",
    "PassiveEnvChecker",
    "TimeLimit",
    "RecordEpisodeStatistics",
    "Monitor",
    "ImgObsWrapper",
)


def image_in(observation: Any) -> Any:
    """`obs["image"]`, or the observation itself if a wrapper has unpacked it."""
    return observation.get("image", observation) if isinstance(observation, Mapping) else observation


def shows_true_view(env: gym.Env) -> bool:
    """Whether `image_in` its observations is surely MiniGrid's own view, which then need not be made again."""
    inner = type(unwrap_minigrid(env))
    is_stock = all(method.__module__.startswith("minigrid.") for method in (inner.step, inner.reset))
    return is_stock and all(type(each).__name__ in LEAVE_THE_VIEW for each in iter_wrappers(env))


def describe_narrowing(env: gym.Env) -> str | None:
    """How a `ViewSizeWrapper` on `env` changes the view, if one does."""
    own = unwrap_minigrid(env).agent_view_size
    sides = [each.agent_view_size for each in iter_wrappers(env) if isinstance(each, ViewSizeWrapper)]
    return f"ViewSizeWrapper makes the {own}x{own} view {sides[0]}x{sides[0]}" if sides and sides[0] != own else None


def describe_alteration(env: gym.Env, observation: Any, view: np.ndarray) -> str | None:
    """How `env`'s observation shows something else than the true symbolic `view`, if it does.

    Only what is still a view of codes or of pixels can be told. The whole grid, or features, are other things.
    """
    image = image_in(observation)
    if not isinstance(image, np.ndarray) or image.ndim != 3 or image.shape[2] != 3 or image.shape[0] != image.shape[1]:
        return None
    if image.shape == view.shape and np.array_equal(image, view):
        return None
    wrappers = list(iter_wrappers(env))
    if any(isinstance(each, FullyObsWrapper | SymbolicObsWrapper) for each in wrappers):
        return None
    tile_size = next((each.tile_size for each in wrappers if isinstance(each, RGBImgPartialObsWrapper)), None)
    if tile_size:
        return None if np.array_equal(image, draw_views(view[None], tile_size)[0]) else "a wrapper changes the picture"
    if len(image) < len(view):
        return f"a wrapper narrows the view to {len(image)}x{len(image)}"
    return "a wrapper changes the view" if image.shape == view.shape else None
