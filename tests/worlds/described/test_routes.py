"""Agents in a `World`: the rules that they learn, their routes, and the jobs that take them."""

import math

import gymnasium as gym
import numpy as np
import pytest
from sb3_contrib import MaskablePPO
from scipy.sparse.csgraph import shortest_path

import envmap
from envmap.core.seeding import rng_for
from envmap.grid.world.cells import FIRST_CLASS
from envmap.grid.world.splits import layouts_at
from envmap.worlds.registry import resolve_world
from envmap.worlds.routes.memory import MOST_STRIKES, Ground
from envmap.worlds.routes.movement import WON, Movement, find_passable
from envmap.worlds.routes.search import NO_GUESSES, Rules, find_routes, steer
from examples.forest import Camp, CampEnv
from examples.plain_minigrid import PlainMiniGrid
from examples.ray_maze import RayGoal

FOUR = [(1, 0), (0, 1), (-1, 0), (0, -1)]
EIGHT = [*FOUR, (1, 1), (-1, 1), (-1, -1), (1, -1)]
TURNING = Movement([(0, 0), (0, 0), (1, 0)], [-math.pi / 2, math.pi / 2, 0], True)
FLOOR, WALL, DOOR = FIRST_CLASS + np.arange(3)
RULES = Rules.for_classes(np.array([True, False, False]), np.array([True, False, True]), False)
QUICK = {"validations": 0, "validation_tasks": 1, "stock_episodes_per_round": 2, "ways": 2, "longest_walk": 16}
KEY, GATE, EXIT = 2, 3, 4


class GateEnv(gym.Env):
    """A hall with a key at one end and a gate at the other. Its actions are shuffled, and two need their place."""

    action_space = gym.spaces.Discrete(6)
    observation_space = gym.spaces.Box(-1, 4, (3, 3), np.int64)
    MOVES = ((0, 0), (0, 1), (-1, 0), (0, 0), (0, -1), (1, 0))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cells = np.pad(np.zeros((8, 3), int), 1, constant_values=1)
        self.cells[7] = 1
        self.cells[7:9, self.np_random.integers(1, 4)] = GATE, EXIT
        self.cells[self.np_random.integers(1, 3), self.np_random.integers(1, 4)] = KEY
        self.place = self.np_random.integers((3, 1), (7, 4))
        self.holds = False
        return self.look(), {}

    def step(self, action):
        x, y = self.place
        if action == 0 and self.cells[x, y] == KEY:
            self.cells[x, y], self.holds = 0, True
        if action == 3 and self.holds and self.cells[x + 1, y] == GATE:
            self.cells[x + 1, y] = 0
        if self.cells[*(self.place + self.MOVES[action])] not in (1, GATE):
            self.place = self.place + self.MOVES[action]
        has_left = bool(self.cells[*self.place] == EXIT)
        return self.look(), float(has_left), has_left, False, {}

    def look(self):
        x, y = self.place
        return self.cells[x - 1 : x + 2, y - 1 : y + 2]


class Gate(envmap.World):
    classes = ("floor", "wall", "key", "gate", "exit")
    sensor = envmap.WindowSensor(3)
    steps = 50

    def make_env(self):
        return GateEnv()

    def pose(self, env):
        return env.unwrapped.place

    def layout(self, env):
        return env.unwrapped.cells

    def task(self, env, obs):
        return [env.unwrapped.holds]


@pytest.fixture(scope="module")
def gate_mapper(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mapper")
    envmap.train(Gate(), folder, steps=1, settings=QUICK)
    return envmap.load(folder)


def routes_on(cells, pose, movement, guesses=NO_GUESSES, strike=None):
    ground = Ground.blank(1, cells.shape, len(movement.motion.steps))
    ground.cells[0] = cells
    if strike:
        ground.strikes[0, *strike[0], movement.motion.steps.tolist().index(strike[1])] = MOST_STRIKES
    poses = np.add([pose], (0.5, 0.5, 0))
    lengths, actions, *_ = find_routes(ground, guesses, np.zeros(1, int), poses, RULES, movement.motion, 4)
    return lengths[0], actions[0]


@pytest.mark.parametrize("moves", [FOUR, EIGHT])
def test_routes_are_as_short_as_scipys(moves):
    rng = np.random.default_rng(0)
    places = np.argwhere(np.ones((9, 7)))
    is_a_move = ((places - places[:, None])[..., None, :] == moves).all(axis=3).any(axis=2)
    for _ in range(20):
        cells = rng.choice([FLOOR, WALL], (9, 7), p=[0.7, 0.3])
        cells[0, 0], cells[8, 5] = FLOOR, DOOR
        distances = shortest_path(is_a_move & (cells == FLOOR).reshape(-1, 1))[:, 8 * 7 + 5].reshape(9, 7)
        lengths, actions = routes_on(cells, (0, 0, 0), Movement(moves, [0] * len(moves), False))
        assert lengths[3] == np.nan_to_num(distances[0, 0], posinf=0)
        assert not lengths[3] or distances[moves[actions[3]]] == lengths[3] - 1


def test_a_route_goes_round_a_step_that_is_struck_out_and_through_guesses_only_if_given():
    cells = np.array([[FLOOR, FLOOR], [FLOOR, FLOOR], [0, WALL], [DOOR, WALL]])
    compass = Movement(FOUR, [0] * 4, False)
    assert routes_on(cells, (0, 0, 0), compass)[0].tolist() == [2, 1, 3, 0]
    lengths, actions = routes_on(cells, (0, 0, 0), compass, strike=((0, 0), [1, 0]))
    assert (lengths[0], actions[0]) == (4, 1)
    assert routes_on(cells, (0, 0, 0), compass, np.full((1, 4, 2), FLOOR, np.uint8))[0][3] == 3


@pytest.mark.parametrize(("way", "action"), [(1j, 2), (1, 0), (-1, 1)])
def test_an_agent_that_faces_south_turns_the_short_way(way, action):
    assert steer(complex(way), math.pi / 2, TURNING.motion) == action


@pytest.mark.slow
def test_moves_are_learnt_by_compass_by_turning_and_between_cells():
    assert resolve_world(Gate()).movement == Movement(list(GateEnv.MOVES), [0] * 6, False)
    turning = resolve_world(PlainMiniGrid("DoorKey-8x8")).movement
    assert Movement(turning.moves[:3], turning.turns[:3], turning.is_relative) == TURNING
    assert not np.any([*np.ravel(turning.moves[3:]), *turning.turns[3:]])
    camera = resolve_world(RayGoal()).movement
    np.testing.assert_allclose(
        np.column_stack([camera.moves, camera.turns]), [(0.3, 0, 0), (0, 0, -0.5), (0, 0, 0.5)], atol=0.02
    )


@pytest.mark.slow
def test_frontier_learns_what_stops_it_and_outdoes_a_random_walk():
    entries = resolve_world(Camp()).first_entries(None)
    assert find_passable(entries).tolist() == [True, False, False, False]
    assert np.flatnonzero(entries[:, WON]).tolist() == [3]
    seeking, random = (envmap.evaluate_agent(name, Camp(), episodes=16) for name in ("frontier-to-goal", "random"))
    assert seeking["success"]["mean"] > 0.9 > 0.4 > random["success"]["mean"]


@pytest.mark.slow
def test_a_world_may_say_what_is_passable_and_what_is_success():
    class Wading(Camp):
        passable = ("grass", "water")

        def success(self, env, reward):
            return not reward

    drowned, usual = (envmap.evaluate_agent("frontier", world, episodes=16) for world in (Wading(), Camp()))
    assert drowned["success"]["mean"] == 1 - drowned["return"]["mean"] > 1.2 - usual["return"]["mean"]


def test_an_agent_walks_the_same_if_the_layout_is_a_lie():
    class Lying(Camp):
        def layout(self, env):
            return env.terrain[::-1]

    class Honest(Camp):
        passable = Lying.passable = ("grass",)

    worlds = [resolve_world(world()) for world in (Honest, Lying)]
    worlds[1]._entries, worlds[1].movement = {None: worlds[0].first_entries(None)}, worlds[0].movement
    first, second = (
        world.agents["frontier"].walk(world, layouts_at(world, [3]), rng_for(0), 60)[0] for world in worlds
    )
    assert np.array_equal(first.actions, second.actions)


@pytest.mark.slow
def test_continuous_actions_get_one_line(tmp_path):
    env = type("Sliding", (CampEnv,), {"action_space": gym.spaces.Box(-1, 1)})
    world = type("Slide", (Camp,), {"make_env": staticmethod(env)})()
    for job in (
        lambda: envmap.train_agent(world, tmp_path),
        lambda: envmap.MapVecEnv(world, observation="view", layouts=1),
    ):
        with pytest.raises(envmap.EnvmapError, match=r"needs discrete actions.*not supported"):
            job()


@pytest.mark.slow
def test_discoveries_are_paid_once(gate_mapper):
    env = envmap.MapWrapper(GateEnv(), gate_mapper, world=Gate(), discovery_bonus=1)
    env.reset(seed=0)
    game = env.unwrapped
    game.place = np.argwhere(game.cells == KEY)[0] + (1, 0)
    env.step(3)
    paid = [env.step(action)[4]["intrinsic_reward"] for action in (2, 0, 0, 5, 2)]
    assert paid == pytest.approx([0.03, 0.2, 0, 0.2, 0])  # a column of cells, the task, and the key's cell


@pytest.mark.slow
@pytest.mark.parametrize("observation", ["belief", "view+belief", "latent", "picture", "routes", "predicted-routes"])
def test_the_batched_envs_equal_the_wrapper(observation, gate_mapper):
    options = {"observation": observation, "discovery_bonus": 1, "information_bonus": 0.1, "window": 5}
    options["route_actions"] = observation == "routes"
    envs = envmap.MapVecEnv(Gate(), gate_mapper, 2, layouts=1, **options)
    env = envmap.MapWrapper(GateEnv(), gate_mapper, world=Gate(), **options)
    np.testing.assert_allclose(envs.reset()[1], env.reset(seed=envs._batch.bank[0].seed)[0], atol=1e-4)
    assert env.action_space == envs.action_space == gym.spaces.Discrete(6 + 6 * options["route_actions"])
    for _ in range(12):
        assert np.array_equal(envs.action_masks()[1], env.action_masks())
        action = env.np_random.choice(np.flatnonzero(env.action_masks()))
        observations, rewards, *_ = envs.step(np.array([action] * 2))
        shown, reward, *_ = env.step(action)
        assert env.observation_space.contains(shown)
        np.testing.assert_allclose([*observations[1].ravel(), rewards[1]], [*shown.ravel(), reward], atol=1e-3)


def test_the_window_of_memory_is_the_layout_that_was_seen():
    envs = envmap.MapVecEnv(Gate(), None, 1, observation="memory", window=3, layouts=1)
    window = envs.reset()[0, :45].reshape(3, 3, 5)
    assert np.array_equal(window.argmax(axis=2), envs._batch.envs[0].look())
    assert np.array_equal(envs.estimate.classes[envs.estimate.seen], envs._batch.envs[0].look().ravel())


@pytest.mark.slow
def test_an_agent_learns_a_key_and_a_gate_and_every_job_takes_it(gate_mapper, tmp_path, short_films):
    out = tmp_path / "agent"
    assert envmap.train_agent(Gate(), out, steps=48_000)["success"]["mean"] > 0.9
    assert envmap.evaluate_agent("frontier-to-goal", Gate(), episodes=32)["success"]["mean"] < 0.5
    env = GateEnv()
    agent = envmap.load_agent(out, env, world=Gate())
    obs, done = env.reset(seed=1)[0], False
    for _ in range(Gate.steps):
        if not done:
            obs, _, done, *_ = env.step(agent(obs))
    assert done
    assert agent.estimate.classes[*env.place] == EXIT
    assert envmap.render(gate_mapper, tmp_path / "gate.gif", env=Gate(), agent=out)["success"]["mean"] == 1
    assert envmap.collect(Gate(), tmp_path / "walks", support=out, episodes=4)["return"]["support"]["mean"] == 1
    with pytest.raises(envmap.EnvmapError, match="is for the classes"):
        envmap.evaluate_agent(out, Camp())


@pytest.mark.slow
def test_an_explorer_learns_to_reach_new_cells(tmp_path):
    trained = envmap.train_agent(Camp(), tmp_path, role="explorer", steps=16_000)
    assert trained["coverage"]["mean"] > 1.5 * envmap.evaluate_agent("random", Camp(), episodes=32)["coverage"]["mean"]


@pytest.mark.slow
def test_a_users_model_keeps_what_its_envs_learnt(tmp_path):
    envs = envmap.MapVecEnv(Camp(), None, 4, observation="routes", route_actions=True, layouts=8)
    MaskablePPO("MlpPolicy", envs, n_steps=16, n_epochs=1, device="cpu").learn(64).save(tmp_path / "model.zip")
    loaded = MaskablePPO.load(tmp_path / "model.zip")
    assert loaded.observation_space.envmap_learnt["entries"].sum() > resolve_world(Camp()).first_entries(None).sum()
    assert envmap.evaluate_agent(tmp_path / "model.zip", Camp(), episodes=2, allow_pickle=True)["coverage"]["mean"] > 0


@pytest.mark.slow
def test_the_pipeline_gives_a_cameras_agents_their_mapper(tmp_path):
    world = type("Short", (RayGoal,), {"steps": 4})()
    result = envmap.pipeline(world, tmp_path, steps=1, agent_steps=1, episodes=2, settings=QUICK)
    assert result["agents"]["optimal"]["settings"]["mapper"] == str(tmp_path / "mapper")
    with pytest.raises(envmap.EnvmapError, match="needs --mapper"):
        envmap.train_agent(world, tmp_path / "blind")


@pytest.mark.slow
def test_minihack_is_read_as_its_own_screen_shows_it():
    pytest.importorskip("minihack", reason="needs the minihack extra")
    world = envmap.load_world("minihack-KeyRoom-S5")
    env = world.make_env()
    reading = world.reading(env, env.reset(seed=3)[0])
    game = env.unwrapped
    x, y = world.pose(env)
    chars = game.last_observation[game._observation_keys.index("chars")][y - 4 : y + 5, x - 4 : x + 5].T
    for name, letters in (("wall", b"|-"), ("key", b"("), ("closed door", b"+")):
        assert np.array_equal(reading == list(world.classes).index(name), np.isin(chars, list(letters)))
    assert np.array_equal(reading, world.reading(env, env.reset(seed=3)[0]))
    assert envmap.evaluate_agent("frontier", "minihack-MazeWalk-9x9", episodes=4)["success"]["mean"] == 1
