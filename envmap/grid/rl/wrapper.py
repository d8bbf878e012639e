"""A Gymnasium wrapper that keeps a live map, and can show it to a policy and pay for improving it."""

import math
from dataclasses import replace
from numbers import Real
from typing import Any, Literal, SupportsFloat

import gymnasium as gym
import numpy as np

from envmap.arguments import convert
from envmap.config import (
    NO_ACTION,
    WATCHED_STEPS_PER_SECOND,
    AgentConfig,
    MapObservation,
    PoseConfig,
    PoseSource,
    RouteInput,
)
from envmap.errors import require
from envmap.grid.api.belief import Belief, unwrap_belief
from envmap.grid.api.checks import parse_size, parse_views
from envmap.grid.api.estimate import defer_estimate, to_estimate
from envmap.grid.api.loading import load
from envmap.grid.api.mapper import Mapper, unwrap_mapper
from envmap.grid.api.tracker import assumed_slip
from envmap.grid.localisation.pose_source import Follower, filter_for
from envmap.grid.map_pictures import live_picture
from envmap.grid.mapping.lazy_belief import LazyBelief
from envmap.grid.mapping.runner import Runner
from envmap.grid.rl.bonus import Bonus
from envmap.grid.rl.inputs import MapInput, Observer
from envmap.grid.sensors.readings import reading_rng
from envmap.grid.sensors.truth import image_in
from envmap.grid.world.batch import FIRST_ENV, EnvBatch
from envmap.grid.world.description import World
from envmap.grid.world.gym_api import reset_checked, step_checked
from envmap.grid.world.intents import NO_PLACES
from envmap.grid.world.spec import WorldSpec
from envmap.worlds.registry import resolve_running

ViewSource = Literal["sensor", "observation"]


def check_options(runner: Runner | None, world: WorldSpec, window: int, **bonuses: float) -> dict[Any, float]:
    """Check the options that `MapWrapper` and `MapVecEnv` share. Returns the weights of the bonuses that are paid."""
    if runner:
        runner.network.manifest.check_fits(world)
    for name, weight in bonuses.items():
        example = "per nat, such as 0.01" if name == "information" else "as a factor, such as 1"
        is_a_number = isinstance(weight, Real) and math.isfinite(weight)
        require(is_a_number, f"{name}_bonus is the reward {example}, not {weight!r}.")
    AgentConfig(window=window)
    return {name: weight for name, weight in bonuses.items() if weight}


class _NamedMapper(str):
    """A mapper in the wrapper's spec: its name for JSON, as Minari stores it, and itself for `gym.make`."""

    mapper: Mapper


class MapWrapper(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Adds `info["map"]`, the current `Estimate`, to every reset and step. A map is drawn only if it is read.

    It reads the mapper's sensor in the unwrapped env, or with `view="observation"` maps from what the wrappers beneath
    it give. `observation="belief"` replaces the observation by the map and its uncertainty in a `window` around the
    agent; "view+belief" adds the view, "picture" gives both as planes, and "latent" gives the belief's own numbers.
    `information_bonus` is added to the reward for each nat by which the map's entropy falls.

    `render()` shows the map, so Gymnasium's `RecordVideo` and `HumanRendering` do too.

    For hard tasks, `observation="routes"` gives the shortest known way to each sort of thing, and "predicted-routes"
    also those through the cells that the mapper predicts. `discovery_bonus=1` pays 0.005 for each new cell and 0.2 for
    the first change of each thing.

    For an env that is not MiniGrid, give the `world` that describes it. A map whose size nobody gives then grows with
    the walk. Cells have the world's classes, routes go to the unseen and to each class, and the world's `task` is
    shown too. A new cell pays 0.01. With `route_actions`, the env's actions are followed by one for each route, which
    takes its next step. Only a camera is tracked.

    With `pose="tracked"` it reads only the first pose of each episode, and adds `info["pose"]` and
    `info["pose_confidence"]`. `slip` and `particles` are as for `Tracker`, which learns of a `StochasticActionWrapper`
    beneath this one by itself.

    In MiniGrid, "belief" is one float32 vector from 0 to 1. The window comes first, as [window, window, features] in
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
        route_actions: bool = False,
    ) -> None:
        options = {name: value for name, value in locals().items() if name not in ("self", "env", "mapper")}
        if isinstance(mapper, str):
            mapper = mapper.mapper if isinstance(mapper, _NamedMapper) else load(mapper)
        self._runner = runner = unwrap_mapper(mapper)
        self._world = resolve_running(env, world, runner.network.manifest.world)
        spec = self._world.spec
        if convert("view", view, ViewSource) == "observation":  # the wrappers beneath decide the view's size
            spec = replace(spec, view_size=mapper.view_size or spec.view_size)
        bonuses = check_options(runner, spec, window, information=information_bonus, discovery=discovery_bonus)
        named = _NamedMapper(runner.network.source)
        named.mapper = mapper
        gym.utils.RecordConstructorArgs.__init__(self, mapper=named, **options, _disable_deepcopy=True)
        gym.Wrapper.__init__(self, env)
        modes = list(dict.fromkeys([*env.metadata.get("render_modes", ()), "rgb_array"]))
        self.metadata = {"render_fps": WATCHED_STEPS_PER_SECOND} | env.metadata | {"render_modes": modes}
        motion = self._world.motion_in(env)
        self._filter = filter_for(runner, PoseConfig(pose, assumed_slip(slip, motion), particles), motion)
        self._reads_itself = view == "sensor"
        self._rng = np.random.default_rng()
        self.mapper = mapper
        self._bonus = Bonus(bonuses, 1) if bonuses else None
        self._shows = convert("observation", observation, Literal[MapObservation, RouteInput] | None) is not None
        self._input: MapInput | None = None
        if observation or discovery_bonus or route_actions:
            self._input = self._world.policy_input(observation or "belief", window, runner.network, route_actions)
        if self._input and observation:
            self.observation_space = self._input.space
        if self._input and route_actions:
            self.action_space = gym.spaces.Discrete(self._world.action_count + self._input.added_actions)
        self._draws_at_once = bool(information_bonus or (observation and self._input and self._input.reads_map))
        self._batch: EnvBatch
        self._reading: np.ndarray
        self._pose: np.ndarray
        self._observer: Observer | None
        self._size = spec.size
        self._follower = Follower(runner, spec.size, self._filter)

    @property
    def belief(self) -> Belief:
        """The belief behind the latest map. Set it to go on from another."""
        return Belief(self._follower.belief.fuse(), False, self._runner.fingerprint)

    @belief.setter
    def belief(self, belief: Belief) -> None:
        known, _ = unwrap_belief(belief, self._runner, single=True)
        require(
            not known.is_framed or min(np.subtract(known.record.size, self._size)) >= 0,
            "This belief's grid is smaller than the env's.",
        )
        self._follower.belief = LazyBelief(self._runner, known)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        obs, info = reset_checked(self.env, seed, options)
        if seed is not None:
            self._rng = reading_rng(seed)
        obs, info, _ = self._look(None, obs, info)
        return obs, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        network = self._runner.network
        reads_actions = self._filter or network.inputs.with_actions
        if self._input and self._input.learnt and self._observer:
            reads_actions = True
            action = int(self._observer.to_actions(np.reshape(action, 1), self._shown_readings)[0])
        taken = network.sensor.parse_action(action) if reads_actions else NO_ACTION
        obs, reward, terminated, truncated, info = step_checked(self.env, action)
        self._batch.note_ending(reward, terminated, truncated)
        obs, info, maps = self._look(None if self._batch.has_restarted() else taken, obs, info)
        if not self._bonus:
            return obs, reward, terminated, truncated, info
        earned = {"discovery": self._observer.discovered} if self._observer else {}
        done = np.array([terminated or truncated])
        (whole,), (paid,) = self._bonus.pay(np.array([float(reward)]), done, maps, earned)
        return obs, float(whole), terminated, truncated, info | paid

    @property
    def render_mode(self) -> str:  # type: ignore[override]
        return self.env.render_mode or "rgb_array"

    def render(self) -> Any:
        """uint8 [y, x, RGB]: the env's picture, the map with the agent and any route, and the uncertainty.

        If the env has no `render_mode`, the sensor's reading takes its picture's place. Other modes pass through.
        """
        if self.render_mode != "rgb_array":
            return self.env.render()
        require(hasattr(self, "_pose"), "There is nothing to render yet. Call env.reset() first.")
        maps = self._runner.decode(self._follower.belief.fuse())
        scene: Any = self.env.render() if self.env.render_mode else None
        scene = self._runner.sensor.draw_reading(self._reading, maps.legend) if scene is None else scene
        return live_picture(scene, maps, self._pose, self._observer.route(0) if self._observer else NO_PLACES)

    def action_masks(self) -> np.ndarray:
        """bool [actions]: false for those that the view shows would do nothing. `MaskablePPO` asks for this."""
        observer = self._observer or self._world.policy_input("belief", 1, self._runner.network).start(self._batch)
        return observer.action_masks(self._shown_readings)[0, : getattr(self.action_space, "n", None)]

    def _start_episode(self) -> None:
        self._batch = self._world.follow(self.env)
        self._size = parse_size(self._batch.size, self.mapper.size)
        self._follower = Follower(self._runner, self._batch.frame, self._filter)
        self._observer = self._input.start(self._batch) if self._input else None

    def _read(self, action: int | None, obs: Any) -> np.ndarray:
        """The mapper's reading [1, ...]. A tracker is not told its pose after the first."""
        batch = self._batch
        sensor = self._runner.sensor
        batch.follow(NO_ACTION if action is None else action, obs, reads_pose=action is None or not self._filter)
        if self._reads_itself:
            require(
                not batch.alters_view(obs),
                "A wrapper beneath MapWrapper changes the view, so the map would show what the agent does not see. "
                "Pass view='observation' to map from that view, or put MapWrapper beneath that wrapper.",
            )
            readings = batch.sense(sensor, FIRST_ENV, self._rng)
        else:
            readings = parse_views(self._runner.network, image_in(obs), ()).copy()
        self._shown_readings = readings if sensor.gives_codes else batch.readings
        return readings

    def _look(self, action: int | None, obs: Any, info: dict[str, Any]) -> tuple[Any, dict[str, Any], Any]:
        """The observation and the info to pass on, and the map if it had to be drawn. No action starts an episode."""
        runner = self._runner
        is_first = action is None
        if is_first:
            self._start_episode()
        (reading,) = self._read(action, obs)
        pose = self._follower.look(self._batch.actions[0], reading, self._batch.poses[0])
        self._reading, self._pose = reading, pose
        if tracked := self._follower.tracked:
            info = info | {"pose": tuple(pose.tolist()), "pose_confidence": tracked.confidence}
        belief = self._follower.belief
        if is_first:  # so that a reading which the mapper cannot take is refused at the reset
            belief.fuse()
        maps = runner.decode(belief.fuse()) if self._draws_at_once else None
        if self._bonus and is_first:
            self._bonus.restart(FIRST_ENV, maps)
        if self._input and self._observer:
            self._observer.remember(FIRST_ENV, self._shown_readings, pose[None])
            self._observer.discovered *= not is_first
            mapped = (belief.fuse(), maps) if self._input.reads_map and self._shows else (None, None)
            obs = self._observer.observe(FIRST_ENV, *mapped)[0] if self._shows else obs
        if maps:
            return obs, info | {"map": to_estimate(maps, batched=False)}, maps
        return obs, info | {"map": defer_estimate(lambda: to_estimate(runner.decode(belief.fuse()), False))}, None
