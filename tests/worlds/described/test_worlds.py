"""A `World` of the user's own, through every job that takes one."""

import gymnasium as gym
import numpy as np
import pytest
from helpers import CROSSING, assert_same, believe
from PIL import Image

import envmap
from envmap.worlds.registry import resolve_world
from examples.forest import Forest, ForestEnv

FOREST = "examples.forest:Forest"
QUICK = {"validations": 0, "validation_tasks": 2, "stock_episodes_per_round": 32}
MOVES = np.array([(1, 0), (0, 1), (-1, 0), (0, -1)])


class StripesEnv(gym.Env):
    """Each column is of one class, so a cell tells of all above and below it. The size varies."""

    observation_space = gym.spaces.Box(-1, 2, (3, 2), np.int64)
    action_space = gym.spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        width = self.np_random.choice([8, 9])
        self.cells = self.np_random.integers(3, size=(width, 1)).repeat(6, axis=1)
        self.place = self.np_random.integers((width, 6))
        return self.look(), {}

    def step(self, action):
        self.place = (self.place + MOVES[action]).clip(0, np.subtract(self.cells.shape, 1))
        return self.look(), 1.0, False, False, {}

    def look(self):
        x, y = self.place
        return np.pad(self.cells, 1, constant_values=-1)[x : x + 3, y : y + 2]


class Stripes(envmap.World):
    classes = ("$a$", "b, c", "Wall")
    sensor = envmap.WindowSensor((3, 2), agent=(1, 1), hidden=-1)
    steps = 20

    def make_env(self):
        return StripesEnv()

    def pose(self, env):
        return env.unwrapped.place

    def layout(self, env):
        return env.unwrapped.cells


class Unknown(Stripes):
    layout = envmap.World.layout


class Pictured(Stripes):
    """Each class is a noisy colour."""

    sensor = envmap.WindowSensor((3, 2), agent=(1, 1))

    def reading(self, env, obs):
        picture = (150 * np.eye(4, 3)[obs.T]).repeat(2, axis=0).repeat(2, axis=1)
        return (picture + env.np_random.uniform(0, 100, picture.shape)).astype(np.uint8)


def walk_in(world, seed, actions):
    env = world.make_env()
    rows = [(env.reset(seed=seed)[0], world.pose(env))]
    rows += [(env.step(action)[0], world.pose(env)) for action in actions]
    return *map(np.array, zip(*rows, strict=True)), env.unwrapped.cells


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    out = tmp_path_factory.mktemp("stripes")
    envmap.train(Stripes(), out, steps=250, settings=QUICK)
    return out


@pytest.fixture(scope="module")
def striped(run):
    return envmap.load(run)


@pytest.mark.slow
def test_it_learns_the_worlds_habit_where_the_references_cannot(run):
    result = envmap.evaluate(run, Stripes(), episodes=160, against="constant,nearest")
    assert result["seen_accuracy"]["mean"] > 0.99
    assert result["against"]["constant"]["cell_accuracy"]["mean"] < 0.45
    assert result["unseen_accuracy"]["mean"] > result["against"]["constant"]["unseen_accuracy"]["mean"] + 0.2
    assert result["calibration_error"]["mean"] - result["calibration_error"]["ci95"] < 0.1
    assert result["recognition"]["mean"] > 0.2  # a tenth by chance


@pytest.mark.slow
@pytest.mark.parametrize(("world", "seen"), [(Unknown(), 0.99), (Pictured(), 0.95)], ids=["no layouts", "pictures"])
def test_it_learns_without_layouts_and_from_pictures(world, seen, tmp_path):
    trained = envmap.train(world, tmp_path, steps=300, settings=QUICK)
    assert ("no true layouts" in trained.get("note", "")) == isinstance(world, Unknown)
    result = envmap.evaluate(tmp_path, Stripes() if isinstance(world, Unknown) else world, episodes=40)
    assert result["seen_accuracy"]["mean"] > seen
    assert result["unseen_accuracy"]["mean"] > 0.5  # a third by chance


@pytest.mark.slow
def test_estimates_have_the_users_classes(striped):
    readings, poses, cells = walk_in(Stripes(), 0, [0, 0, 2, 2, 2, 2])
    estimate = striped.decode(believe(striped, readings, poses, size=cells.shape))
    seen = np.zeros(cells.shape, bool)
    for x, y in poses:
        seen[max(x - 1, 0) : x + 2, max(y - 1, 0) : y + 1] = True
    assert striped.classes == Stripes.classes
    assert np.array_equal(estimate.seen, seen)
    assert np.array_equal(estimate.classes[seen], cells[seen])
    chances = np.array([estimate.probability(name) for name in ("$a$", "b, c", "wall")])
    np.testing.assert_allclose(chances.sum(axis=0), 1, atol=1e-5)
    assert np.array_equal(chances.argmax(axis=0), estimate.classes)
    assert estimate._repr_png_().startswith(b"\x89PNG")
    with pytest.raises(envmap.EnvmapError, match="Unknown type of cell 'lava'"):
        estimate.probability("lava")


def test_evidence_counts_once_and_survives_a_file(striped, tmp_path):
    readings, poses, cells = walk_in(Stripes(), 1, [0, 1, 2, 2, 3, 0, 0, 1])
    first, second, whole = (
        believe(striped, readings[own], poses[own], size=cells.shape) for own in (slice(6), slice(3, None), slice(None))
    )
    assert_same(striped.merge(first, second), whole)
    assert_same(believe(striped, readings, poses, whole), whole)
    whole.save(tmp_path / "belief")
    assert striped.load_belief(tmp_path / "belief") == whole


def test_a_changed_cell_is_shown_as_last_seen_and_a_hidden_one_is_not_seen(striped):
    belief = believe(striped, np.zeros((2, 3, 2), int), [(3, 3), (4, 3)], size=(8, 6))
    belief = striped.update(belief, [[-1, -1], [2, 2], [-1, 1]], (4, 3))
    for paste in (True, False):
        assert striped.decode(belief, paste).classes[2:6, 2:4].tolist() == [[0, 0], [0, 0], [2, 2], [0, 1]]
    assert striped.decode(striped.update(striped.prior((8, 6)), np.full((3, 2), -1), (1, 1))).seen.sum() == 0


@pytest.mark.slow
def test_a_window_that_turns_lies_where_minigrids_view_does(tmp_path):
    class Crossing(envmap.World):
        classes = tuple(f"type {number}" for number in range(64))
        sensor = envmap.WindowSensor(7, agent=(3, 6), turns=True, hidden=0)
        steps = 30

        def make_env(self):
            return gym.make(CROSSING)

        def pose(self, env):
            return envmap.pose_of(env)

        def reading(self, env, obs):
            return obs["image"][..., 0]

    envmap.train(Crossing(), tmp_path, steps=1, settings=QUICK | {"stock_episodes_per_round": 2})
    ours = envmap.MapWrapper(envmap.MapWrapper(gym.make(CROSSING), "crossing"), envmap.load(tmp_path), world=Crossing())
    ours.reset(seed=0)
    for action in (1, 2, 2, 0, 2, 1, 1, 1):
        estimate = ours.step(action)[4]["map"]
    stock = envmap.load("crossing").decode(ours.env.belief)
    assert np.array_equal(np.argwhere(estimate.seen) + estimate.origin, np.argwhere(stock.seen))
    assert np.array_equal(estimate.classes[estimate.seen], stock.classes[stock.seen])


@pytest.mark.slow
def test_the_wrapper_maps_as_the_mapper_does_and_grows_a_map_of_unknown_size(striped, tmp_path):
    actions = [0, 1, 0, 1, 0, 0, 0, 0, 0, 0, 1, 1, 1]
    readings, poses, cells = walk_in(Stripes(), 2, actions)
    env = envmap.MapWrapper(StripesEnv(), striped, world=Stripes(), information_bonus=0.1)
    env.reset(seed=2)
    infos = [env.step(action)[4] for action in actions]
    assert infos[-1]["map"] == striped.decode(believe(striped, readings, poses, size=cells.shape))
    assert sum(info["intrinsic_reward"] for info in infos) > 0

    class Farther(Unknown):
        def pose(self, env):
            return env.unwrapped.place + 20

    env = envmap.MapWrapper(StripesEnv(), striped, world=Farther())
    env.reset(seed=2)
    grown = [env.step(action)[4]["map"] for action in actions][-1]
    assert np.array_equal(grown.classes[grown.seen], cells[infos[-1]["map"].seen])

    class Nearer(Unknown):
        """Its walk ends on the last column of the map that the mapper knows, from which it sees one more."""

        def pose(self, env):
            return np.add(env.unwrapped.place, (offset, 0))

    home = striped._runner.network.manifest.world.size[0]
    env = envmap.MapWrapper(StripesEnv(), striped, world=Nearer())
    offset = home - 1 - poses[0][0]
    first = env.reset(seed=2)[1]["map"]
    assert first.seen.sum() == (readings[0] >= 0).sum()
    assert first.seen[home - first.origin[0]].any()


class Eastward:
    """It remembers the first column that it saw."""

    first = None

    def __call__(self, obs):
        self.first = obs[1, 1] if self.first is None else self.first
        return 0

    def features(self):
        return np.eye(3)[self.first]


@pytest.mark.slow
def test_the_users_policy_walks_and_is_probed(run, tmp_path):
    result = envmap.collect(Stripes(), tmp_path / "walks", episodes=3, support=Eastward, steps=5)
    assert result["return"]["support"]["mean"] == 5
    for episode in envmap.read_episodes(tmp_path / "walks"):
        readings, poses, cells = walk_in(Stripes(), episode.seed, [0] * 5)
        assert np.array_equal(episode.readings, readings)
        assert np.array_equal(episode.poses[:, :2], poses)
        assert np.array_equal(episode.layout, cells)
    probes = envmap.probe(Eastward, Stripes(), episodes=20, steps=6, probe_steps=5, mapper=run, out=tmp_path)["probes"]
    assert probes["mapper"]["remembered_accuracy"]["mean"] == 1
    assert probes["pose"]["remembered_accuracy"]["mean"] < 0.7


@pytest.mark.slow
def test_pictures_have_the_users_colours_and_names(run, tmp_path):
    for name in ("film.gif", "gallery.png", "sheet.svg"):
        envmap.render(run, tmp_path / name, env=Stripes(), steps=4)
    colours = {colour for _, colour in Image.open(tmp_path / "gallery.png").getcolors(2**16)}
    legend = resolve_world(Stripes()).legend
    assert {tuple(bytes.fromhex(colour[1:])) for colour in legend.colours} <= colours
    assert all(f">{name}<" in (tmp_path / "sheet.svg").read_text() for name in Stripes.classes)


@pytest.mark.slow
def test_learners_are_compared_beside_the_references(tmp_path, short_films):
    learners = ["poem", "protonet", "gru", "transformer", "cnp"]
    settings = QUICK | {"stock_episodes_per_round": 8}
    result = envmap.compare(Stripes(), tmp_path, learners=learners, seeds=1, steps=2, episodes=3, settings=settings)
    assert list(result["learners"]) == [*learners, "constant", "nearest"]
    assert all(row["cell_accuracy"]["n"] == 3 for row in result["learners"].values())
    assert result["learners"]["nearest"]["seen_accuracy"]["mean"] == 1


@pytest.mark.slow
def test_the_example_runs_from_the_command_line_and_its_code_runs_only_when_named(cli):
    cli.json(
        "train",
        "--env",
        FOREST,
        "--out",
        "run",
        "--steps",
        1,
        "--set",
        "stock_episodes_per_round=2",
        "--set",
        "validation_tasks=1",
    )
    assert envmap.load("run").classes == tuple(Forest.classes)
    assert f"Add --env {FOREST}" in cli.error("render", "run", "--out", "map.gif")
    assert "wrong cell" in cli.text("render", "run", "--env", FOREST, "--out", "map.gif", "--steps", 2)
    assert "is for the classes" in cli.error("eval", "run", "--env", CROSSING)
    assert "is for MiniGrid's cells" in cli.error("eval", "crossing", "--env", FOREST)
    assert "sensor of its own" in cli.error("train", "--env", FOREST, "--out", "other", "--sensor", "noisy")


def test_an_env_that_ignores_its_seed_is_caught(tmp_path):
    class Careless(StripesEnv):
        def reset(self, *, seed=None, options=None):
            return super().reset()

    world = Stripes()
    world.make_env = Careless
    with pytest.raises(envmap.EnvmapError, match="One seed made two layouts"):
        envmap.train(world, tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
def test_crafters_classes_are_its_own_materials_and_the_shipped_mapper_reads_them():
    pytest.importorskip("crafter")
    world = envmap.load_world("crafter")
    env = envmap.MapWrapper(world.make_env(), "crafter")
    env.reset(seed=0)
    for action in [1] * 8 + [3] * 8:
        *_, info = env.step(action)
    game = env.unwrapped.game
    names = np.array([[game._world[x, y][0] for y in range(64)] for x in range(64)])
    assert np.array_equal(np.array(list(world.classes))[world.layout(env)], names)
    estimate = info["map"]
    assert estimate.seen.sum() > 63
    assert (np.array(env.mapper.classes)[estimate.classes] == names)[estimate.seen].mean() > 0.95


def test_a_world_with_continuous_actions_is_walked(tmp_path):
    class Steered(StripesEnv):
        action_space = gym.spaces.Box(-1, 1, (2,))

        def step(self, action):
            return super().step(2 * (action[0] < 0) + (action[1] < 0))

    world = Stripes()
    world.make_env = Steered
    envmap.collect(world, tmp_path / "east", episodes=1, support=lambda obs: np.ones(2))
    (episode,) = envmap.read_episodes(tmp_path / "east")
    assert episode.poses[-1, :2].tolist() == [len(episode.layout) - 1, episode.poses[0, 1]]
    assert envmap.evaluate_agent("random", world, episodes=4)["coverage"]["mean"] > 0.1


def test_the_wrapper_starts_a_new_map_at_an_autoreset(striped):
    env = envmap.MapWrapper(gym.wrappers.Autoreset(gym.wrappers.TimeLimit(StripesEnv(), 3)), striped, world=Stripes())
    env.reset(seed=0)
    *_, first = (env.step(0) for _ in range(4))
    pose = Stripes().pose(env.env)
    assert first[4]["map"] == striped.decode(believe(striped, [first[0]], [pose], size=first[4]["map"].seen.shape))


@pytest.mark.parametrize(
    ("members", "words"),
    [
        ({"reset": lambda self: None}, r"reset\(\*, seed, options\) must return"),
        ({"step": lambda self, action: StripesEnv.step(self, action)[:4]}, r"step\(\) must return"),
        (
            {"step": lambda self, action: (StripesEnv.step(self, action)[0], None, False, False, {})},
            "one finite number",
        ),
        (
            {"step": lambda self, action: (StripesEnv.step(self, action)[0], [1, 2], False, False, {})},
            "one finite number",
        ),
        ({"action_space": None}, "no action_space"),
    ],
)
def test_an_env_that_is_not_gymnasiums_gets_a_plain_message(members, words, tmp_path):
    world = type(
        "Odd", (Stripes,), {"make_env": lambda self: gym.wrappers.TimeLimit(type("Env", (StripesEnv,), members)(), 9)}
    )
    with pytest.raises(envmap.EnvmapError, match=words):
        envmap.collect(world(), tmp_path, episodes=1)


@pytest.mark.slow
def test_a_world_of_a_few_unknown_levels_holds_none_out():
    class Levels(ForestEnv):
        def reset(self, *, seed=None, options=None):
            return super().reset(seed=seed % 3)

    for env, splits in ((Levels, 1), (ForestEnv, 3)):
        world = type("Unseen", (Forest,), {"make_env": staticmethod(env), "layout": envmap.World.layout})
        assert len(resolve_world(world()).filled_splits) == splits


def test_a_shipped_worlds_own_gym_id_gets_envmaps_name():
    with pytest.raises(envmap.EnvmapError, match=r"Give MemoryMaze-9x9-v0\.$"):
        resolve_world("memory_maze:MemoryMaze-9x9-HD-v0")
