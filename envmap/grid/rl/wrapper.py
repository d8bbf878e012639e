"""A Gymnasium wrapper that keeps a live map, and can show it to a policy and pay for improving it."""

import math
import warnings
from dataclasses import replace
from numbers import Real
from typing import Any, Literal, SupportsFloat

import gymnasium as gym
import numpy as np

from envmap.arguments import convert
from envmap.config import NO_ACTION, AgentConfig, MapObservation, PoseConfig, PoseSource, RouteInput
from envmap.errors import require
from envmap.grid.api.belief import Belief, unwrap_belief
from envmap.grid.api.checks import parse_action, parse_size, parse_views
from envmap.grid.api.estimate import defer_estimate, to_estimate
from envmap.grid.api.loading import load
from envmap.grid.api.mapper import Mapper, unwrap_mapper
from envmap.grid.api.tracker import assumed_slip
from envmap.grid.localisation.motion import motion_beneath
from envmap.grid.localisation.pose_source import Follower, filter_for
from envmap.grid.mapping.lazy_belief import LazyBelief
from envmap.grid.mapping.runner import DecodedMaps, Runner
from envmap.grid.rl.bonus import Bonus
from envmap.grid.rl.inner_wrappers import describe_alteration, describe_narrowing, image_in, shows_true_view
from envmap.grid.rl.inputs import MapInput
from envmap.grid.rl.memory import TaskMemory
from envmap.grid.rl.routes import action_masks
from envmap.grid.rl.world_reader import WorldReader
from envmap.grid.sensors.readings import reading_rng
from envmap.grid.sensors.truth import truth_in_env
from envmap.grid.world.envs import unwrap_minigrid
from envmap.grid.world.layouts import read_mission
from envmap.grid.world.own import World
from envmap.grid.world.worlds import WorldSpec

ViewSource = Literal["sensor", "observation"]
_ONE = np.zeros(1, np.int64)


def check_options(runner: Runner | None, world: WorldSpec, window: int, **bonuses: float) -> dict[Any, float]:
    """Those that `MapWrapper` and `MapVecEnv` share. Returns the weights of the bonuses that are paid."""
    if runner:
        runner.network.manifest.check_fits(world)
    for name, weight in bonuses.items():
        example = "per nat, such as 0.01" if name == "information" else "as a factor, such as 1"
        is_a_number = isinstance(weight, Real) and math.isfinite(weight)
        require(is_a_number, f"{name}_bonus is the reward {example}, not {weight!r}.")
    AgentConfig(window=window)
    return {name: weight for name, weight in bonuses.items() if weight}


class _NamedMapper(str):
    """In the wrapper's spec: its name for JSON, as Minari stores it, and the mapper itself for `gym.make`."""

    mapper: Mapper


class MapWrapper(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Adds `info["map"]`, the current `Estimate`, to every reset and step. A map is drawn only if it is read.

    It reads the mapper's sensor in the unwrapped env, or with `view="observation"` maps from what the wrappers beneath
    it give. `observation="belief"` replaces the observation by the map and its uncertainty in a `window` around the
    agent; "view+belief" adds the view, "picture" gives both as planes, and "latent" gives the belief's own numbers.
    `information_bonus` is added to the reward for each nat by which the map's entropy falls.

    For hard tasks, `observation="routes"` gives the shortest known way to each sort of thing, and "predicted-routes"
    also those through the cells that the mapper predicts. `discovery_bonus=1` pays 0.005 for each new cell and 0.2 for
    the first change of each thing.

    For an env that is not MiniGrid, give the `world` that describes it. Of the other options, it then takes
    `information_bonus`, and with a camera `pose` and `particles`. A map whose size nobody gives grows with the walk.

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
        observation: MapObservation | RouteInput | None = None,
        information_bonus: float = 0.0,
        window: int = AgentConfig.window,
        pose: PoseSource = PoseConfig.pose,
        slip: float | None = None,
        particles: int = PoseConfig.particles,
        discovery_bonus: float = 0.0,
        world: World | str | None = None,
    ) -> None:
        if isinstance(mapper, str):
            mapper = mapper.mapper if isinstance(mapper, _NamedMapper) else load(mapper)
        self._runner = runner = unwrap_mapper(mapper)
        self._reader = None
        facts = runner.network.manifest.world
        if facts.own or world is not None:
            self._reader = WorldReader.for_mapper(runner.network.manifest, world)
            if (view, observation, discovery_bonus, slip) != ("sensor", None, 0, None):
                facts.require_minigrid("Each of view, observation, discovery_bonus and slip")
        else:
            facts = WorldSpec.from_env(unwrap_minigrid(env))
        if view == "observation":  # the wrappers beneath decide the view's size
            facts = replace(facts, view_size=mapper.view_size or facts.view_size)
        bonuses = check_options(runner, facts, window, information=information_bonus, discovery=discovery_bonus)
        convert("view", view, ViewSource)
        options: dict[str, Any] = {
            "view": view,
            "observation": observation,
            "information_bonus": information_bonus,
            "window": window,
            "pose": pose,
            "slip": slip,
            "particles": particles,
        } | ({"discovery_bonus": discovery_bonus} if discovery_bonus else {})
        options |= {} if world is None else {"world": world}
        named = _NamedMapper(runner.network.source)
        named.mapper = mapper
        gym.utils.RecordConstructorArgs.__init__(self, mapper=named, **options, _disable_deepcopy=True)
        gym.Wrapper.__init__(self, env)
        motion = motion_beneath(env)
        self._filter = filter_for(runner, PoseConfig(pose, assumed_slip(slip, motion), particles), motion)
        self._reads_itself = view == "sensor"
        self._may_warn = self._reads_itself and not self._reader
        self._warn_once(describe_narrowing(env) if self._may_warn else None)
        self._rng = np.random.default_rng()
        self.mapper = mapper
        self._bonus = Bonus(bonuses, 1) if bonuses else None
        self._input: MapInput | None = None
        if observation is not None:
            convert("observation", observation, Literal[MapObservation, RouteInput])
            network = runner.network
            self._input = MapInput(observation, window, facts.view_size, network.knows_objects, network)
            self.observation_space = self._input.space
        self._remembers = bool(discovery_bonus or (self._input and self._input.has_routes))
        self._draws_at_once = bool(information_bonus or (self._input and self._input.reads_map))
        self._shows_true_view = not self._reader and shows_true_view(env)
        self._follower: Follower
        self._size: tuple[int, int]
        self._memory: TaskMemory | None
        self._views: np.ndarray
        self._forget(is_reset=False)

    @property
    def belief(self) -> Belief:
        """The belief behind the latest map. Set it to go on from another."""
        return Belief(self._follower.belief.fuse(), False, self._runner.fingerprint)

    @belief.setter
    def belief(self, belief: Belief) -> None:
        known, _ = unwrap_belief(belief, self._runner, single=True)
        require(min(np.subtract(known.record.size, self._size)) >= 0, "This belief's grid is smaller than the env's.")
        self._follower.belief = LazyBelief(self._runner, known)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        obs, info = self.env.reset(seed=seed, options=options)
        if seed is not None:
            self._rng = reading_rng(seed)
        self._forget()
        obs, info, _ = self._look(NO_ACTION, obs, info)
        return obs, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        network = self._runner.network
        taken = parse_action(action, network) if self._filter or network.inputs.with_actions else NO_ACTION
        obs, reward, terminated, truncated, info = self.env.step(action)
        if not self._reader and unwrap_minigrid(self.env).step_count == 0:  # a wrapper beneath has started anew
            self._forget()
        obs, info, maps = self._look(taken, obs, info)
        if not self._bonus:
            return obs, reward, terminated, truncated, info
        earned = {"discovery": self._memory.discovered} if self._memory else {}
        done = np.array([terminated or truncated])
        (whole,), (paid,) = self._bonus.pay(np.array([float(reward)]), done, maps, earned)
        return obs, float(whole), terminated, truncated, info | paid

    def action_masks(self) -> np.ndarray:
        """bool [actions]: false for those that the view shows would do nothing. `MaskablePPO` asks for this."""
        self._runner.network.manifest.world.require_minigrid("action_masks")
        return action_masks(self._views)[0, : getattr(self.action_space, "n", None)]

    def _warn_once(self, difference: str | None) -> None:
        if difference and self._may_warn:
            self._may_warn = False
            warnings.warn(
                f"MapWrapper maps from its own reading of the env, but beneath it {difference}. "
                "To map from that, pass view='observation'.",
                stacklevel=3,
            )

    def _forget(self, is_reset: bool = True) -> None:
        if self._reader:
            size = self._reader.find_size(self.env if is_reset else None)
        else:
            env = unwrap_minigrid(self.env)
            size = (env.width, env.height)
        self._size = parse_size(size, self.mapper.size)
        self._follower = Follower(self._runner, self._size, self._filter)
        self._memory = TaskMemory(1, self._size) if self._remembers else None
        self._has_looked = False

    def _read_minigrid(self, obs: Any) -> tuple[np.ndarray, np.ndarray]:
        """The reading and the true pose."""
        runner = self._runner
        truth = truth_in_env(self.env, image_in(obs) if self._shows_true_view else None)
        if self._may_warn and not self._shows_true_view:
            self._warn_once(describe_alteration(self.env, obs, truth.views[0]))
        sensed = runner.sensor.sense(truth, self._rng) if self._reads_itself else None
        readings = parse_views(runner.network, image_in(obs), ()) if sensed is None else sensed
        self._views = readings if runner.sensor.gives_codes else truth.views
        return readings[0], truth.poses[0]

    def _read_world(self, reader: WorldReader, obs: Any) -> tuple[np.ndarray, np.ndarray]:
        """The same. A tracker is not told its pose after the first."""
        reading = reader.read(self.env, obs)
        if self._filter and self._has_looked:
            return reading, np.zeros(3)
        pose, size = reader.find_pose(self.env, self._size)
        if size != self._size:
            self._size = parse_size(size, self.mapper.size)
            known = self._follower.belief.fuse()
            self._follower.belief = LazyBelief(self._runner, known.grown(np.maximum(size, known.record.size).tolist()))
        return reading, pose

    def _look(self, action: int, obs: Any, info: dict[str, Any]) -> tuple[Any, dict[str, Any], DecodedMaps | None]:
        """The observation and the info to pass on, and the map if it had to be drawn."""
        runner = self._runner
        is_first = not self._has_looked
        reading, true_pose = self._read_world(self._reader, obs) if self._reader else self._read_minigrid(obs)
        self._has_looked = True
        pose = self._follower.look(NO_ACTION if is_first else action, reading.copy(), true_pose)
        if tracked := self._follower.tracked:
            info = info | {"pose": tuple(pose.tolist()), "pose_confidence": tracked.confidence}
        belief = self._follower.belief
        if is_first:  # so that a reading which the mapper cannot take is refused at the reset
            belief.fuse()
        maps = runner.decode(belief.fuse()) if self._draws_at_once else None
        if self._memory:
            self._memory.observe(_ONE, self._views, pose[None])
            self._memory.discovered *= not is_first
        if self._bonus and is_first:
            self._bonus.restart(_ONE, maps)
        if self._input and self._memory and self._input.has_routes:
            wanted = np.array([read_mission(unwrap_minigrid(self.env).mission)], np.uint8)
            obs = self._input.observe_routes(self._memory, _ONE, pose[None], wanted, maps)[0]
        elif self._input and maps:
            obs = self._input.observe(belief.fuse(), maps, self._views, pose[None])[0]
        if maps:
            return obs, info | {"map": to_estimate(maps, batched=False)}, maps
        return obs, info | {"map": defer_estimate(lambda: to_estimate(runner.decode(belief.fuse()), False))}, None
