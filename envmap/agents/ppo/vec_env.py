"""Batches of envs as stable-baselines3 VecEnvs: one for our own PPO agents, and one for users' policies."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvStepReturn

from envmap.arguments import JsonArgs, convert
from envmap.config import AgentConfig, PolicyInput, Split
from envmap.core.seeding import rng_for
from envmap.grid.adapter import WorldAdapter
from envmap.grid.api.estimate import Estimate, to_estimate
from envmap.grid.api.mapper import Mapper, unwrap_mapper
from envmap.grid.map_pictures import PANEL_SIDE, live_picture
from envmap.grid.mapping.runner import DecodedMaps, Runner
from envmap.grid.rl.bonus import Bonus
from envmap.grid.rl.inputs import BatchInputs, MapInput
from envmap.grid.rl.wrapper import check_options
from envmap.grid.sensors.registry import sensor_of
from envmap.grid.world.batch import Outcome
from envmap.grid.world.layouts import Layout
from envmap.grid.world.splits import draw_layouts
from envmap.worlds.agent_inputs import choose_input, find_controls
from envmap.worlds.registry import EnvLike, resolve_world

GOAL_REWARD = 1.0
STEP_REWARD = -0.01
KNOWN_MAP = 0.1  # nats
LONGEST_IDLE = 32  # steps


class PolicyVecEnv(VecEnv):
    """Pays the env's own reward and the config's bonus. An env that ends starts again on a layout of the bank."""

    render_mode: str | None = None

    def __init__(
        self,
        world: WorldAdapter,
        bank: Sequence[Layout],
        config: AgentConfig,
        runner: Runner | None,
        shown: MapInput,
        actions: int,
    ) -> None:
        self._config = config
        self._rng = rng_for(config.seed, "resets")
        self._all = np.arange(config.envs)
        self._batch = world.start_batch(bank, np.zeros_like(self._all))
        self._world = world
        self.shown = shown
        self.progress = 0.0  # the share of the run that is done
        self._inputs = BatchInputs(shown, self._batch, runner, rng_for(config.seed, "readings"))
        self._bonus = Bonus({"count" if config.counts_visits else config.bonus: config.bonus_weight}, config.envs)
        self._action_count = actions
        super().__init__(config.envs, shown.space, spaces.Discrete(actions))

    def reset(self) -> np.ndarray:
        if self._seeds[0] is not None:
            self._rng = rng_for(self._seeds[0], "resets")
        self._reset_seeds()
        return self._restart(self._all)

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = self._inputs.observer.to_actions(np.asarray(actions), self._batch.readings)

    def step_wait(self) -> VecEnvStepReturn:
        stepped = self._batch.step(self._actions)
        self._won = self._batch.has_won(stepped).copy()
        outcome = self._judge(stepped._replace(truncated=stepped.truncated | (self._batch.ended & ~stepped.terminated)))
        observations = self._inputs.observe(self._all)
        observer = self._inputs.observer
        if self._config.idle_steps and self.progress <= 1 - self._config.uncut_share:
            outcome = outcome._replace(truncated=outcome.truncated | (observer.idle >= self._config.idle_steps))
        earned = {"count": 1 / observer.visits, "discovery": observer.discovered}
        done = outcome.terminated | outcome.truncated
        rewards, infos = self._bonus.pay(outcome.rewards, done, self._paid_maps(), earned)
        ended = np.flatnonzero(done)
        for n in ended:
            info = infos[n]
            info["terminal_observation"] = observations[n].copy()
            info["TimeLimit.truncated"] = not outcome.terminated[n]
            steps = int(self._batch.steps[n])
            info["episode"] = {"r": info["task_return"], "l": steps, "intrinsic_return": info["intrinsic_return"]}
        if len(ended):
            observations[ended] = self._restart(ended)
        return observations, (self._config.reward_scale * rewards).astype(np.float32), done, infos

    def _judge(self, outcome: Outcome) -> Outcome:
        return outcome

    def _paid_maps(self) -> DecodedMaps | None:
        return self._inputs.maps.decoded if self._inputs.maps and "information" in self._bonus.weights else None

    def _restart(self, envs: np.ndarray) -> np.ndarray:
        batch = self._batch
        batch.reset(envs, self._rng.integers(len(batch.bank), size=len(envs)))
        self._inputs.forget(envs)
        observations = self._inputs.observe(envs)
        self._bonus.restart(envs, self._paid_maps())
        return observations

    def action_masks(self) -> np.ndarray:
        """bool [envs, actions]: false for those that the view shows would do nothing. `MaskablePPO` asks for this."""
        return self._inputs.observer.action_masks(self._batch.readings)[:, : self._action_count]

    def draw(self, env: int, side: int = PANEL_SIDE) -> np.ndarray:
        """One env's world, or where that is unknown its reading, beside its map."""
        batch = self._batch
        legend = self._world.legend
        pose = batch.poses[env]
        if self._world.facts.has_layouts:
            scene = np.asarray(
                legend.draw_walk(batch.grids[env], legend.cell_pixels(batch.size, side), None, pose[None])
            )
        else:
            scene = sensor_of(self._world.facts).draw_reading(batch.readings[env], legend)
        return live_picture(scene, self._maps(np.array([env])), pose, self._inputs.observer.route(env), side)

    def _maps(self, envs: np.ndarray) -> DecodedMaps:
        if self._inputs.maps:
            return self._inputs.maps.decoded.take(envs)
        observer = self._inputs.observer
        return DecodedMaps.from_seen(observer.seen_kinds(envs), self._world.legend, observer.origin)

    def close(self) -> None:
        self._batch.close()

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [getattr(self, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        raise NotImplementedError("These envs are rows of arrays and have no attributes of their own.")

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> list[Any]:
        if method_name != "action_masks":
            raise NotImplementedError("These envs are rows of arrays and have no methods of their own.")
        return list(self.action_masks()[list(self._get_indices(indices))])

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        """Their infos hold the task's own return, as a `Monitor`'s do, so that SB3 reports that and not the bonus."""
        return [wrapper_class is Monitor for _ in self._get_indices(indices)]


class RoleVecEnv(PolicyVecEnv):
    """Pays the env's reward times `task_weight`, or else the POEM paper's. An explorer gets nothing but its bonus."""

    def __init__(
        self, world: WorldAdapter, bank: Sequence[Layout], config: AgentConfig, runner: Runner | None = None
    ) -> None:
        shown, actions = choose_input(world, config, find_controls(world), runner)
        if shown.learnt:
            shown = shown.knowing(world.policy_input(shown.observation, shown.window, shown.network).learnt)
        super().__init__(world, bank, config, runner, shown, actions)
        self._lowest = np.zeros(config.envs)
        self._lowest_at = np.zeros(config.envs, np.int64)

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, done, infos = super().step_wait()
        for n in np.flatnonzero(done) if self._config.role == "optimal" else ():
            infos[n]["is_success"] = bool(self._won[n])
        return observations, rewards, done, infos

    def _judge(self, outcome: Outcome) -> Outcome:
        config = self._config
        if config.role == "optimal" and config.task_weight:
            is_waived = (outcome.rewards < 0) & ~outcome.terminated & (self.progress < config.costless_share)
            return outcome._replace(rewards=config.task_weight * np.where(is_waived, 0, outcome.rewards))
        if config.role == "optimal":
            # Failing costs what walking for ever would, or lava would be the cheapest way to stop paying.
            costs = np.where(outcome.terminated, STEP_REWARD / (1 - config.gamma), STEP_REWARD)
            return outcome._replace(rewards=np.where(self._won, GOAL_REWARD, costs))
        outcome = outcome._replace(rewards=np.zeros(self.num_envs))
        return self._cut_short(outcome) if config.bonus == "information" else outcome

    def _cut_short(self, outcome: Outcome) -> Outcome:
        """Once the map is known, or has stopped improving, the rest of an episode would teach nothing."""
        entropies = self._bonus.entropies
        steps = self._batch.steps
        better = (entropies < self._lowest - KNOWN_MAP) | (steps == 1)
        self._lowest[better] = entropies[better]
        self._lowest_at[better] = steps[better]
        idle = steps - self._lowest_at >= LONGEST_IDLE
        return Outcome(outcome.rewards, outcome.terminated | (entropies < KNOWN_MAP), outcome.truncated | idle)


class MapVecEnv(PolicyVecEnv):
    """`n_envs` envs as under `MapWrapper`, stepped and mapped together, for stable-baselines3.

    Each episode is on one of `layouts` resets of the `split`, which are drawn beforehand.

    Actions and rewards are the env's own, plus any bonus. `observation` is as for `MapWrapper`, or else "view" for the
    latest view alone, or "memory" for the window of the cells seen so far. Those two and "routes" need no `mapper`.
    With `idle_steps`, an episode is cut after so many steps without a discovery. `MaskablePPO` finds its masks.
    `route_actions` is as for `MapWrapper`. In a `World` of pictures, only "view" needs no mapper.
    """

    render_mode = "rgb_array"

    def __init__(
        self,
        env: EnvLike,
        mapper: Mapper | None = None,
        n_envs: int = 64,
        *,
        observation: PolicyInput = "belief",
        information_bonus: float = 0.0,
        window: int = AgentConfig.window,
        split: Split = "train",
        layouts: int = 2048,
        seed: int = 0,
        env_args: JsonArgs = None,
        discovery_bonus: float = 0.0,
        idle_steps: int | None = None,
        route_actions: bool = False,
    ) -> None:
        world = resolve_world(env, env_args)
        needs_mapper = information_bonus or observation not in ("view", "memory", "routes")
        runner = unwrap_mapper(mapper) if mapper or needs_mapper else None
        bonuses = check_options(runner, world, window, information=information_bonus, discovery=discovery_bonus)
        convert("observation", observation, PolicyInput)
        convert("split", split, Split)
        config = AgentConfig(seed=seed, layouts=layouts, window=window, envs=n_envs, idle_steps=idle_steps)
        bank = draw_layouts(world, split, layouts, rng_for(seed, "bank"))
        shown = world.policy_input(observation, window, runner.network if runner else None, route_actions)
        super().__init__(world, bank, config, runner, shown, world.action_count + shown.added_actions)
        self._bonus = Bonus(bonuses, n_envs)

    def get_images(self) -> list[np.ndarray]:
        """A picture [y, x, RGB] for each env: the world, the map with the agent and any route, and the uncertainty."""
        return [self.draw(env) for env in range(self.num_envs)]

    @property
    def estimate(self) -> Estimate:
        """The maps that go with the latest observations. Without a mapper, they have the seen cells alone."""
        return to_estimate(self._maps(self._all))
