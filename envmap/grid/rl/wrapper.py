"""A Gymnasium wrapper that keeps a live map, and can show it to a policy and pay for improving it."""

import math
import warnings
from dataclasses import replace
from numbers import Real
from typing import Any, Literal, SupportsFloat

import gymnasium as gym
import numpy as np

from envmap.arguments import converted
from envmap.config import AgentConfig, MapObservation, PoseSource, Posing
from envmap.errors import require
from envmap.grid.mapping.belief import Belief, contents_of
from envmap.grid.mapping.estimate import deferred, estimate_of
from envmap.grid.mapping.loading import load
from envmap.grid.mapping.mapper import Mapper, network_of, runner_of
from envmap.grid.mapping.pending import PendingBelief
from envmap.grid.rl.inputs import MapInput, Mapped
from envmap.grid.rl.observed import alteration, image_in, narrowing, shows_true_view
from envmap.grid.sensors.readings import reading_rng
from envmap.grid.sensors.symbolic import Symbolic
from envmap.grid.sensors.truth import truth_in_env
from envmap.grid.tracking.following import Follower
from envmap.grid.tracking.motion import checked_action, motion_beneath
from envmap.grid.tracking.tracker import assumed_slip
from envmap.grid.world.envs import minigrid_of
from envmap.grid.world.worlds import World

ViewSource = Literal["sensor", "observation"]


def check_options(mapper: Mapper, world: World, information_bonus: float, window: int) -> None:
    """Those that `MapWrapper` and `MapVecEnv` share."""
    require(isinstance(mapper, Mapper), "Expected a mapper. Get one from envmap.load('crossing').")
    network_of(mapper).manifest.check_fits(world)
    require(
        isinstance(information_bonus, Real) and math.isfinite(information_bonus),
        f"information_bonus is the reward per nat, such as 0.01, not {information_bonus!r}.",
    )
    AgentConfig(window=window)


class _NamedMapper(str):
    """In the wrapper's spec: its name for JSON, as Minari stores it, and the mapper itself for `gym.make`."""

    mapper: Mapper

    @staticmethod
    def of(mapper: Mapper) -> "_NamedMapper":
        named = _NamedMapper(network_of(mapper).source)
        named.mapper = mapper
        return named


class MapWrapper(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Adds `info["map"]`, the current `Estimate`, to every reset and step. A map is drawn only if it is read.

    It reads the mapper's sensor in the unwrapped env, or with `view="observation"` maps from what the wrappers beneath
    it give. `observation="belief"` replaces the observation by the map and its uncertainty in a `window` around the
    agent; "view+belief" adds the view, "picture" gives both as planes, and "latent" gives the belief's own numbers.
    `information_bonus` is added to the reward for each nat by which the map's entropy falls.

    With `pose="tracked"` it reads only the first pose of each episode, and adds `info["pose"]` and
    `info["pose_confidence"]`. `slip` and `particles` are as for `Tracker`, which learns of a `StochasticActionWrapper`
    beneath this one by itself.

    The "belief" observation is one float32 vector from 0 to 1. The window comes first, as [window, window, features] in
    the order of MiniGrid's own view, and zero outside the grid. A cell has its chances of being free, an obstacle, the
    goal and lava; for a mapper that knows objects also a key, another thing to carry, a shut door and a locked one;
    then 1 if it was seen; then its entropy in bits, up to 1. For such a mapper two numbers follow: whether the agent
    carries a key, or something else. Last come x and y as shares of the grid, and the direction, one-hot.

    With a bonus, each `info` has `task_reward` and `intrinsic_reward`, and an episode's last has `task_return` and
    `intrinsic_return`.
    """

    def __init__(
        self,
        env: gym.Env,
        mapper: Mapper | str,
        *,
        view: ViewSource = "sensor",
        observation: MapObservation | None = None,
        information_bonus: float = 0.0,
        window: int = AgentConfig.window,
        pose: PoseSource = Posing.pose,
        slip: float | None = None,
        particles: int = Posing.particles,
    ) -> None:
        if isinstance(mapper, str):
            mapper = mapper.mapper if isinstance(mapper, _NamedMapper) else load(mapper)
        world = World.of(minigrid_of(env))
        if view == "observation" and isinstance(mapper, Mapper):  # the wrappers beneath decide the view's size
            world = replace(world, view_size=mapper.view_size or world.view_size)
        check_options(mapper, world, information_bonus, window)
        converted("view", view, ViewSource)
        options: dict[str, Any] = {
            "view": view,
            "observation": observation,
            "information_bonus": information_bonus,
            "window": window,
            "pose": pose,
            "slip": slip,
            "particles": particles,
        }
        gym.utils.RecordConstructorArgs.__init__(
            self, mapper=_NamedMapper.of(mapper), **options, _disable_deepcopy=True
        )
        gym.Wrapper.__init__(self, env)
        self._motion = motion_beneath(env)
        self._posing = Posing(pose, assumed_slip(slip, self._motion), particles)
        self._reads_itself = view == "sensor"
        self._may_warn = self._reads_itself
        self._warn_once(narrowing(env))
        self._rng = np.random.default_rng()
        self.mapper = mapper
        self._bonus = information_bonus
        self._input: MapInput | None = None
        self._returns = (0.0, 0.0)
        if observation is not None:
            converted("observation", observation, MapObservation)
            network = network_of(mapper)
            self._input = MapInput(observation, window, world.view_size, network.knows_objects, network)
            self.observation_space = self._input.space
        self._shows_true_view = shows_true_view(env)
        # The user's own observations are checked at once, so that a fault shows at the step that caused it.
        self._may_defer = self._reads_itself and pose == "true" and not (observation or information_bonus)
        self._forget()

    @property
    def belief(self) -> Belief:
        """The belief behind the latest map. Set it to go on from another."""
        return self._pending.belief()

    @belief.setter
    def belief(self, belief: Belief) -> None:
        self._pending = PendingBelief(self.mapper, belief)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        obs, info = self.env.reset(seed=seed, options=options)
        if seed is not None:
            self._rng = reading_rng(seed)
        self._forget()
        return self._look(None, obs, info)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        if self._posing.pose != "true":
            checked_action(action)  # before the env acts on it
        obs, reward, terminated, truncated, info = self.env.step(action)
        if minigrid_of(self.env).step_count == 0:  # a wrapper beneath this one has started the next episode
            self._forget()
        before = self._entropy
        obs, info = self._look(action, obs, info)
        if not self._bonus:
            return obs, reward, terminated, truncated, info
        task = float(reward)
        intrinsic = 0.0 if math.isnan(before) else self._bonus * (before - self._entropy)
        self._returns = self._returns[0] + task, self._returns[1] + intrinsic
        info |= {"task_reward": task, "intrinsic_reward": intrinsic}
        if terminated or truncated:
            info |= {"task_return": self._returns[0], "intrinsic_return": self._returns[1]}
        return obs, task + intrinsic, terminated, truncated, info

    def _warn_once(self, difference: str | None) -> None:
        if difference and self._may_warn:
            self._may_warn = False
            warnings.warn(
                f"MapWrapper maps from its own reading of the env, but beneath it {difference}. "
                "To map from that, pass view='observation'.",
                stacklevel=3,
            )

    def _forget(self) -> None:
        env = minigrid_of(self.env)
        self._follower = Follower(self.mapper, (env.width, env.height), self._posing, self._motion)
        self.belief = self._follower.belief
        self._entropy = math.nan  # the first view is not the agent's doing
        self._returns = (0.0, 0.0)

    def _look(self, action: Any, obs: Any, info: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        truth = truth_in_env(self.env, image_in(obs).copy() if self._shows_true_view else None)
        if self._may_warn and not self._shows_true_view:
            self._warn_once(alteration(self.env, obs, truth.views[0]))
        reading = self.mapper.sensor.sense(truth, self._rng)[0] if self._reads_itself else image_in(obs)
        if self._may_defer and self._follower.has_looked:
            self._pending = self._pending.after(reading.copy(), truth.poses[0], int(action))
            return obs, info | {"map": deferred(self._pending.estimate)}

        self._follower.belief = self.belief  # the user may have put a saved one in its place
        poses = self._follower.look(action, reading, truth.poses[0])[None]
        self.belief = self._follower.belief
        if track := self._follower.track:
            info = info | {"pose": track.pose, "pose_confidence": track.confidence}
        if not (self._input or self._bonus):
            return obs, info | {"map": deferred(self._pending.estimate)}

        runner = runner_of(self.mapper)
        known = contents_of(self.belief).known
        probabilities = runner.probabilities(known.state, known.record.size)
        estimate = estimate_of(probabilities, runner.network.palette, known.record, paste=True, batched=False)
        self._entropy = float(estimate.entropy.sum(dtype=np.float64))
        if self._input:
            views = np.asarray(reading)[None] if isinstance(self.mapper.sensor, Symbolic) else truth.views
            obs = self._input.of_maps(Mapped(known, probabilities, estimate.entropy[None]), views, poses)[0]
        return obs, info | {"map": estimate}
