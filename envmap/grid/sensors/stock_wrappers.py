"""The stacks of stock wrappers through which other people's agents and datasets see MiniGrid's observations."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
from gymnasium.wrappers import FilterObservation, FlattenObservation
from minigrid import wrappers as stock
from minigrid.minigrid_env import MiniGridEnv

Wrappers = tuple[Callable[[gym.Env], gym.Env], ...]

WRAPPER_STACKS: tuple[Wrappers, ...] = (
    (stock.ImgObsWrapper,),
    (stock.ImgObsWrapper, FlattenObservation),
    (stock.FlatObsWrapper,),
    (stock.RGBImgPartialObsWrapper, stock.ImgObsWrapper),
    (stock.OneHotPartialObsWrapper, stock.ImgObsWrapper),
    (stock.FullyObsWrapper, stock.ImgObsWrapper),
    (stock.RGBImgObsWrapper, stock.ImgObsWrapper),
    (lambda env: FilterObservation(env, ["image"]),),
    (lambda env: FilterObservation(env, ["image", "direction"]),),
)
KNOWN_WRAPPERS = (
    "ImgObsWrapper, FlatObsWrapper, or MiniGrid's RGB, one-hot or fully observed wrapper under ImgObsWrapper"
)


def wrappers_giving(space: gym.Space, env: MiniGridEnv) -> list[Wrappers]:
    """The stock wrappers under which `env` gives observations of the shape of `space`."""
    return [stack for stack in WRAPPER_STACKS if _shape(_wrapped(env, stack)[-1].observation_space) == _shape(space)]


def observer(env: MiniGridEnv, stack: Wrappers) -> Callable[[], Any]:
    """Gives the env's present observation as it comes out of that stack."""
    layers = _wrapped(env, stack)

    def observe() -> Any:
        observation = env.gen_obs()
        for layer in layers:
            observation = layer.observation(observation)
        return observation

    return observe


def _wrapped(env: gym.Env, stack: Wrappers) -> list[Any]:
    return [env := wrap(env) for wrap in stack]


def _shape(space: gym.Space) -> object:
    """Sorted, since stable-baselines3 moves a picture's channels to the front."""
    if isinstance(space, gym.spaces.Dict):
        return {key: _shape(part) for key, part in space.items()}
    return sorted(space.shape or ())
