"""The stacks of stock wrappers through which other people's agents and datasets see MiniGrid's observations."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict
from gymnasium.wrappers import FilterObservation, FlattenObservation
from minigrid import wrappers as stock
from minigrid.core.constants import OBJECT_TO_IDX
from minigrid.minigrid_env import MiniGridEnv

from envmap.errors import require

Wrappers = tuple[Callable[[gym.Env], gym.Env], ...]

WRAPPER_STACKS: tuple[Wrappers, ...] = (
    (stock.ImgObsWrapper,),
    (stock.ImgObsWrapper, FlattenObservation),
    (stock.FlatObsWrapper,),
    (stock.RGBImgPartialObsWrapper, stock.ImgObsWrapper),
    (stock.OneHotPartialObsWrapper, stock.ImgObsWrapper),
    (stock.FullyObsWrapper, stock.ImgObsWrapper),
    (stock.FullyObsWrapper, stock.ImgObsWrapper, FlattenObservation),
    (stock.FullyObsWrapper, stock.FlatObsWrapper),
    (stock.SymbolicObsWrapper, stock.ImgObsWrapper),
    (stock.RGBImgObsWrapper, stock.ImgObsWrapper),
    (lambda env: FilterObservation(env, ["image"]),),
    (lambda env: FilterObservation(env, ["image", "direction"]),),
    (stock.FullyObsWrapper, lambda env: FilterObservation(env, ["image"])),
    (stock.FullyObsWrapper, lambda env: FilterObservation(env, ["image", "direction"])),
)
WHOLE_GRID = (stock.FullyObsWrapper, stock.SymbolicObsWrapper, stock.RGBImgObsWrapper)
WALL_GREY = 100
KNOWN_WRAPPERS = (
    "ImgObsWrapper, FlatObsWrapper, or MiniGrid's RGB, one-hot, symbolic or fully observed wrapper under ImgObsWrapper"
)


def find_wrappers(space: gym.Space, env: MiniGridEnv) -> list[Wrappers]:
    """The stock wrappers under which `env`, which has been reset, gives observations that fit `space`.

    Several may give one shape. Those that also declare the same greatest value are then the only ones.
    """
    spaces = {stack: _wrap(env, stack)[-1].observation_space for stack in WRAPPER_STACKS}
    alike = [stack for stack, ours in spaces.items() if _same_shape(space, ours)]
    same = [stack for stack in alike if isinstance(space, Box) and space.high.max() == spaces[stack].high.max()]
    return same or [stack for stack in alike if _within_bounds(space, observer(env, stack)())]


def choose_wrappers(stacks: list[Wrappers], last: Any) -> Wrappers:
    """Where the grid is as large as the view, only a model's `last` observations tell which of the two it was shown."""
    if len({stack[0] in WHOLE_GRID for stack in stacks}) == 1:
        return stacks[0]
    require(
        last is not None,
        "In this world the view and the whole grid have one shape, and the model does not say which it was shown. "
        "Give the trained model and not its policy alone, or wrap it in a my_package.module:policy.",
    )
    saw_all = _shows_whole_grid(np.asarray(last["image"] if isinstance(last, dict) else last)[0])
    return next(stack for stack in stacks if (stack[0] in WHOLE_GRID) == saw_all)


def _shows_whole_grid(image: np.ndarray) -> bool:
    """Only the whole grid has the agent's code, or as a picture an outer wall in each corner."""
    if image.max() <= OBJECT_TO_IDX["agent"]:
        return bool(image.max() == OBJECT_TO_IDX["agent"])
    brightness = image.min(axis=0 if len(image) == 3 else 2)
    return bool((brightness[np.ix_([1, -1], [1, -1])] >= WALL_GREY).all())


def observer(env: MiniGridEnv, stack: Wrappers) -> Callable[[], Any]:
    """Gives the env's present observation as it comes out of that stack."""
    layers = _wrap(env, stack)

    def observe() -> Any:
        observation = env.gen_obs()
        for layer in layers:
            observation = layer.observation(observation)
        return observation

    return observe


def _wrap(env: gym.Env, stack: Wrappers) -> list[Any]:
    return [env := wrap(env) for wrap in stack]


def _same_shape(theirs: gym.Space, ours: gym.Space) -> bool:
    if isinstance(theirs, Dict) and isinstance(ours, Dict):
        return set(theirs) == set(ours) and all(_same_shape(theirs[key], ours[key]) for key in ours)
    shape = ours.shape or ()
    # stable-baselines3 moves the channels of a picture of bytes to the front, and does so again when it predicts.
    moved = len(shape) == 3 and theirs.dtype == np.uint8 and theirs.shape == (shape[2], *shape[:2])
    return moved or theirs.shape == ours.shape


def _within_bounds(space: gym.Space, observation: Any) -> bool:
    if isinstance(space, Dict):
        return all(_within_bounds(part, observation[key]) for key, part in space.items())
    return not isinstance(space, Box) or (
        space.low.min() <= observation.min() and observation.max() <= space.high.max()
    )
