"""A Gymnasium wrapper that keeps a live map."""

from typing import Any, SupportsFloat

import gymnasium as gym

from envmap.errors import require
from envmap.grid.checks import check_fits
from envmap.grid.mapper import Mapper
from envmap.grid.worlds import World, minigrid_of, pose_of


class MapWrapper(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Adds `info["map"]`, the current `Estimate`, to every reset and step. `belief` is the belief behind it.

    Views come from the unwrapped env, so other wrappers may change the observation.
    """

    def __init__(self, env: gym.Env, mapper: Mapper) -> None:
        require(isinstance(mapper, Mapper), "MapWrapper takes a mapper. Get one from envmap.load('crossing').")
        check_fits(mapper._manifest, World.of(minigrid_of(env)))
        gym.utils.RecordConstructorArgs.__init__(self, mapper=mapper, _disable_deepcopy=True)
        gym.Wrapper.__init__(self, env)
        self.mapper = mapper
        self._forget()

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        obs, info = self.env.reset(seed=seed, options=options)
        self._forget()
        return obs, self._with_map(info)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        obs, reward, terminated, truncated, info = self.env.step(action)
        return obs, reward, terminated, truncated, self._with_map(info)

    def _forget(self) -> None:
        env = minigrid_of(self.env)
        self.belief = self.mapper.prior((env.width, env.height))

    def _with_map(self, info: dict[str, Any]) -> dict[str, Any]:
        env = minigrid_of(self.env)
        if env.step_count == 0:  # a wrapper beneath this one has started the next episode
            self._forget()
        self.belief = self.mapper.update(self.belief, env.gen_obs()["image"], pose_of(env))
        return info | {"map": self.mapper.decode(self.belief)}
