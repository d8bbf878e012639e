"""All that jobs ask of a world, in place of asking which sort it is. The defaults are those of any `World`."""

import math
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from types import MappingProxyType
from typing import Any

import numpy as np

from envmap.config import (
    AGENT_EPISODES,
    COLLECTED_EPISODES,
    COLLECTED_PICTURE_EPISODES,
    AgentConfig,
    AgentInput,
    BonusName,
    EvalConfig,
    ExploreConfig,
    PolicyInput,
    Preset,
    Role,
    Split,
    TrainConfig,
)
from envmap.core.seeding import rng_for
from envmap.errors import EnvmapError, require
from envmap.grid.data.shards import SHARD_BYTES, EpisodeManifest
from envmap.grid.data.walks import Walk, WalkPair
from envmap.grid.evaluation.baselines import CommonestClass, NearestSeen
from envmap.grid.evaluation.methods import Method
from envmap.grid.evaluation.whole_maps import Verdicts
from envmap.grid.mapping.loading import shipped_mapper_for
from envmap.grid.mapping.whole_maps import WholeMaps
from envmap.grid.model.network import MapNetwork
from envmap.grid.rl.agents import Agent
from envmap.grid.rl.inputs import MapInput
from envmap.grid.sensors.base import Sensor
from envmap.grid.tasks.buffer import of_one_size
from envmap.grid.tasks.excerpts import Excerpt, take_stretch
from envmap.grid.world.batch import EnvBatch
from envmap.grid.world.cells import UNSEEN, to_kinds
from envmap.grid.world.layouts import stack_grids
from envmap.grid.world.source import LayoutSource
from envmap.grid.world.spec import ReadingSpec, WorldSpec
from envmap.grid.world.splits import draw_layouts, splits_for

SAMPLED_WALKS = 8
COUNTED_FOR_LONE_KINDS = 16
MOST_COUNTED_LAYOUTS = 500  # by the baseline `constant`
MOST_COUNTED_CELLS = 2**18


class WorldAdapter(LayoutSource):
    """A loaded world, with its default walkers, recipe, baselines and scores."""

    agents: Mapping[str, Agent]  # those that it brings, by name. The first walks by default
    roamer: str | None = None  # the agent that makes queries and samples, if that is not the walker
    action_count: int
    task_size = 0  # the numbers that a policy is told beside its readings
    agents_need_mapper = False  # whether its readings tell no classes
    digest: str | None = None  # of the user's code
    walks_once = True  # whether its episodes have one walk each
    can_be_walked = True  # if not, it only replays
    is_for_training = True
    explored_episodes = ExploreConfig.episodes
    validated_episodes = AGENT_EPISODES  # of a new agent
    scored_episodes = AGENT_EPISODES  # by `agent eval`
    walks_per_batch = 256  # that are held at once for that
    eval_config = EvalConfig()
    excerpt: Excerpt = staticmethod(take_stretch)
    keys: Mapping[str, int] = MappingProxyType({str(number): number for number in range(10)})  # by pygame's names
    keys_help = "0 to 9: the env's actions"

    def walker(self, sensor: Sensor | None = None, is_scored: bool = False) -> str:
        """The name of the agent that walks by default, for a mapper with this sensor."""
        return next(iter(self.agents))

    @property
    def explorers(self) -> list[str]:
        """The agents that `explore` compares by default."""
        return list(self.agents)

    def check_agent(self, agent: Agent) -> None:
        """Fail unless the agent can walk here."""
        agent.check_fits(self)

    def paced(self, agent: Agent, sensor: Sensor) -> Agent:
        """The agent whose steps a film shows, and `explore` counts."""
        return agent

    def draw_walks(self, count: int, limit: int | None = None) -> list[Walk]:
        """The roamer's or the default walker's walks on training layouts. They are the same at every call."""
        rng = rng_for("sampled walks")
        return self.agents[self.roamer or self.walker()].walk(self, draw_layouts(self, "train", count, rng), rng, limit)

    @cached_property
    def samples(self) -> list[Walk]:
        return self.draw_walks(SAMPLED_WALKS)

    @cached_property
    def lone_kinds(self) -> np.ndarray:
        """The kinds of which every training layout has exactly one cell."""
        grids = stack_grids(draw_layouts(self, "train", COUNTED_FOR_LONE_KINDS, rng_for("lone kinds")), UNSEEN)
        return np.array([kind for kind in np.unique(grids) if ((grids == kind).sum(axis=(1, 2)) == 1).all()], np.uint8)

    def recipe(self, sizes: list[tuple[int, int]], sensor: Sensor, preset: Preset | None) -> TrainConfig:
        """The defaults for training a mapper on grids of these sizes."""
        classes = len(self.legend.names)
        recipe = TrainConfig.for_world(max(sizes, key=max), classes, sensor.exact, sensor.has_free_poses)
        return recipe if self.facts.has_layouts else replace(recipe, settler_steps=0)

    @abstractmethod
    def check_readings(self, sensor: Sensor, config: TrainConfig | None = None) -> ReadingSpec:
        """Fail if its readings are unfit to store, or to train on by this `config`. Returns their shape."""

    def task_episodes(self, collect: Callable[[], Sequence[WalkPair]], crop: int | None, rng: Any) -> Any:
        """The episodes that one training task may be drawn from. They have one size, once cropped."""
        episodes = collect()
        return of_one_size(episodes, np.array([episode.support.layout.size for episode in episodes]), crop, rng)

    def episode_plan(self, steps: int | None) -> EpisodeManifest:
        """The defaults of `collect`. Layouts are of any split, so that one folder serves to train and to score."""
        reading = self.facts.reading
        episode_bytes = math.prod(reading.shape) * np.dtype(reading.dtype).itemsize * (steps or self.max_steps)
        episodes = COLLECTED_PICTURE_EPISODES if len(reading.shape) == 3 else COLLECTED_EPISODES
        each = int(np.clip(SHARD_BYTES // episode_bytes, 1, EpisodeManifest.episodes_per_shard))
        return EpisodeManifest(self, episodes, 0, "", "", each, self.facts.sensor, self.facts.sensor_args, split=None)

    def references(self, sensor: Sensor, told_poses: bool = True) -> list[str]:
        """The names of the baselines that a comparison adds."""
        return ["constant"] if sensor.has_free_poses else ["constant", "nearest"]

    def make_reference(self, name: str, sensor: Sensor) -> Method:
        known = self.references(sensor)
        require(name in known, f"{name} cannot score {self.env_id}. Compare with {' or '.join(known)}.")
        if name == "nearest":
            return NearestSeen(sensor)
        require(self.is_for_training, f"constant counts training layouts, and {self.env_id} has none. Leave it out.")
        available = self.count_in(splits_for(self, "train")) or MOST_COUNTED_LAYOUTS
        count = min(MOST_COUNTED_LAYOUTS, -(-MOST_COUNTED_CELLS // math.prod(self.size)), available)
        if self.facts.has_layouts:
            return CommonestClass(draw_layouts(self, "train", count, rng_for("constant map")), sensor)
        return CommonestClass([walk.layout for walk in self.draw_walks(count)], sensor)

    def holds_out(self, split: Split, trained_in: Sequence[WorldSpec] = ()) -> bool:
        """Whether this split's layouts are new to a mapper that was trained in these worlds."""
        return {split, "train"} <= self.filled_splits or (not self.is_for_training and split in self.filled_splits)

    def judge_whole_maps(self, maps: WholeMaps, truth: np.ndarray, walks: Sequence[Walk]) -> Verdicts:
        is_right = (maps.likeliest == truth) | ~self.legend.is_known(truth)
        return {"likeliest_exact": (is_right.all(axis=(1, 2)), np.ones(len(walks), bool))}

    def score_walks(self, walks: Sequence[Walk]) -> list[dict[str, float]]:
        """Each walk's `success`, `return`, `steps_walked`, and `coverage`: the share of passable cells stood on."""
        grids = [to_kinds(walk.layout.grid) for walk in walks]
        places = [np.unique(walk.poses[:, :2], axis=0) for walk in walks]
        stood_on = [grid[*cells.T] for grid, cells in zip(grids, places, strict=True)]
        passable = self.legend.find_passable(np.concatenate(stood_on))
        return [
            task_scores(walk)
            | {"steps_walked": len(walk.actions), "coverage": passable[kinds].sum() / max(passable[grid].sum(), 1)}
            for walk, grid, kinds in zip(walks, grids, stood_on, strict=True)
        ]

    @property
    def demo(self) -> dict[str, Any]:
        """The shipped `model` that `envmap demo` draws here, and any further arguments of `render`."""
        return {"model": shipped_mapper_for(self)}

    def follow(self, env: Any) -> EnvBatch:
        """A batch that follows one episode of an env that the user steps, and has just reset."""
        raise EnvmapError(f"{self.env_id} has no env to follow.")

    def motion_in(self, env: Any) -> np.ndarray | None:
        """The table of what the user's wrappers make of each action, if they change any."""
        return None

    def policy_input(
        self, observation: PolicyInput, window: int, network: MapNetwork | None, route_actions: bool = False
    ) -> MapInput:
        """What a user's policy is shown here."""
        raise EnvmapError(f"{self.env_id} has no env for a policy to act in.")

    def agent_recipe(
        self, role: Role, bonus: BonusName | None, shown: AgentInput | None, mix: Sequence[Any]
    ) -> AgentConfig:
        """The defaults for training an agent in this `mix` of worlds, which starts with this one."""
        raise EnvmapError(f"{self.env_id} has no env for an agent to learn in. Give an env or a World.")


def task_scores(walk: Walk) -> dict[str, float]:
    return {"success": walk.succeeded, "return": walk.rewards.sum(dtype=float)}
