"""Recorded arrays: storing them, the mistakes that people make in them, and training with no env."""

import tracemalloc

import numpy as np
import pytest

import envmap
from envmap.grid.data.shards import StoredEpisodes
from envmap.grid.world.cells import to_kinds
from envmap.grid.world.legend import NO_CLASS, Legend
from envmap.worlds.registry import resolve_world

CLASSES = ("a", "b", "c")
MOVES = np.array([(1, 0), (0, 1), (-1, 0), (0, -1)])
QUICK = {"validations": 0, "validation_tasks": 1}


def record(seed, turns=False, side=9, steps=30):
    """A 5x5 window around an agent that wanders over random cells."""
    rng = np.random.default_rng(seed)
    layout = rng.integers(3, size=(side, side))
    actions = rng.integers(4, size=steps)
    poses = [np.array([4, 4, 0])]
    for action in actions:
        poses.append(np.append((poses[-1][:2] + MOVES[action]).clip(0, side - 1), action))
    padded = np.pad(layout, 2, constant_values=-1)
    readings = [np.rot90(padded[x : x + 5, y : y + 5], (3 - facing) * turns) for x, y, facing in poses]
    return {"readings": np.array(readings), "poses": np.array(poses), "layout": layout, "actions": actions}


def write(folder, episodes, sensor=None, **options):
    sensor = sensor or envmap.WindowSensor(5, hidden=-1)
    return envmap.write_episodes(folder, episodes, classes=CLASSES, sensor=sensor, **options)


def without(key, episode):
    return {name: value for name, value in episode.items() if name != key}


def test_episodes_come_back_as_they_were_and_a_layout_stays_in_one_split(tmp_path):
    episodes = [record(seed % 150, side=9 + seed % 150 % 2, steps=seed % 7) for seed in range(300)]
    result = write(tmp_path, iter(episodes))
    assert sum(result["splits"].values()) == 300
    for given, read in zip(episodes, envmap.read_episodes(tmp_path), strict=True):
        for name, array in given.items():
            assert np.array_equal(getattr(read, name), array), name
    splits = StoredEpisodes(tmp_path).table("splits")
    assert np.array_equal(splits[:150], splits[150:])
    assert set(splits) == {"train", "valid", "test"}


@pytest.mark.slow
def test_every_job_works_from_the_folder(cli):
    episodes = [record(seed, side=9 + seed % 2) for seed in range(40)]
    tests = write("data", episodes)["splits"]["test"]
    cli.json("train", "--data", "data", "--out", "run", "--steps", 2, "--set", "validations=0")
    assert cli.json("train", "--out", "run", "--resume")["steps"] == 2
    result = cli.json("eval", "run", "--data", "data", "--paste", "--against", "nearest")
    assert (result["tasks"], result["layouts"], result["seen_accuracy"]["mean"]) == (tests, tests, 1)
    assert cli.json("render", "run", "--out", "map.gif", "--steps", 2)["agent"] == "recorded"
    answers = [np.tile(np.eye(3)[np.pad(each["layout"], (0, 1))[:10, :10]].ravel(), (31, 1)) for each in episodes]
    np.savez("features.npz", *answers)
    probed = cli.json("probe", "--features", "features.npz", "--episodes", "data", "--probe-steps", 3)
    assert set(probed["probes"]) == {"linear", "mlp", "pose", "view"}
    assert "no agent can walk" in cli.error("render", "run", "--out", "map.gif", "--agent", "random")
    assert "not both" in cli.error("eval", "run", "--data", "data", "--env", "crafter")


def test_without_layouts_the_truth_is_what_the_walk_sees(tmp_path):
    readings = [[[0], [1]], [[1], [2]], [[0], [2]]]  # a row of cells, of which the second changes from b to a
    episode = {"readings": readings, "poses": [(0, 1), (1, 1), (1, 1)]}
    sensor = envmap.WindowSensor((2, 1), agent=(0, 0))
    assert write(tmp_path, [episode] * 10, sensor)["splits"] == {"train": 7, "valid": 1, "test": 2}
    walk = StoredEpisodes(tmp_path)[0].support
    rows = [Legend.from_classes(CLASSES).to_classes(to_kinds(grid))[:, 1].tolist() for grid in walk.grids()]
    assert rows == [[0, 1, 2], [0, 1, 2], [0, 0, 2]]
    assert (Legend.from_classes(CLASSES).to_classes(to_kinds(walk.layout.grid))[:, 0] == NO_CLASS).all()


def test_without_layouts_a_map_is_drawn_halfway_and_scored_on_what_came_later(tmp_path):
    episode = {"readings": np.array([0, 0, 0, 0, 1]).reshape(5, 1, 1), "poses": [(x, 0) for x in range(5)]}
    write(tmp_path, [episode] * 10, envmap.WindowSensor(1))
    result = envmap.evaluate("nearest", data=tmp_path)
    assert "no true layouts" in result["note"]
    assert [result[name]["mean"] for name in ("unseen_accuracy", "cell_accuracy", "wrong_cells")] == [0.5, 0.8, 1]


def test_changing_layouts_are_kept(tmp_path):
    episode = record(0, steps=2)
    layouts = np.stack([episode["layout"]] * 3)
    layouts[2, 7, 1] = (layouts[2, 7, 1] + 1) % 3
    write(tmp_path, [episode | {"layout": layouts}])
    assert np.array_equal(
        [
            Legend.from_classes(CLASSES).to_classes(to_kinds(grid))
            for grid in StoredEpisodes(tmp_path)[0].support.grids()
        ],
        layouts,
    )


@pytest.mark.slow
def test_memory_does_not_grow_with_the_data(tmp_path, monkeypatch):
    monkeypatch.setattr("envmap.workflows.maps.recording.SHARD_BYTES", 2**20)
    episode = record(0, steps=39) | {"readings": np.zeros((40, 40, 40, 3), np.uint8)}

    def peak(count):
        tracemalloc.start()
        write(tmp_path / str(count), (episode for _ in range(count)))
        resolve_world(tmp_path / str(count)).draw_walks(count)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(200) < 1.5 * peak(20)


FAULTS = {
    "has the class 3, but the classes are 0 to 2": lambda e: e | {"layout": e["layout"] + 1},
    "has the class -2": lambda e: e | {"readings": e["readings"] * 0 - 2},
    r"at step 0 is off the 9x9 map": lambda e: e | {"poses": e["poses"] + (5, 0, 0)},
    "31 readings, but 30 poses": lambda e: e | {"poses": e["poses"][1:]},
    r"31 readings, but actions of shape \(5,\)": lambda e: e | {"actions": e["actions"][:5]},
    "whole numbers": lambda e: e | {"poses": e["poses"] / 3},
    "must be finite": lambda e: e | {"readings": e["readings"] * np.nan},
    "of one shape": lambda e: e | {"readings": [*e["readings"][1:], np.zeros((5, 4))]},
    "every episode, or with none": lambda e: without("layout", e),
    "Did you mean layout": lambda e: without("layout", e) | {"layouts": e["layout"]},
    "It is a tuple": lambda e: tuple(e.values()),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_faulty_episode_is_named_and_loses_nothing(message, tmp_path):
    write(tmp_path / "old", [record(0)])
    for folder, force in (("new/deep", False), ("old", True)):
        with pytest.raises(envmap.EnvmapError, match=f"^Episode 2: .*{message}") as error:
            write(tmp_path / folder, [record(1), record(2), FAULTS[message](record(3))], force=force)
        assert "\n" not in str(error.value)
    assert [path.name for path in tmp_path.iterdir()] == ["old"]
    assert np.array_equal(envmap.read_episodes(tmp_path / "old")[0].layout, record(0)["layout"])


def test_lists_and_floats_are_as_good(tmp_path):
    clean = record(0)
    loose = {
        "readings": clean["readings"].astype(float),
        "poses": clean["poses"].tolist(),
        "layout": clean["layout"].tolist(),
    }
    write(tmp_path / "clean", [clean])
    write(tmp_path / "loose", [loose | {"actions": list(clean["actions"])}])
    shards = [next((tmp_path / name).glob("shard-*")).read_bytes() for name in ("clean", "loose")]
    assert shards[0] == shards[1]


def as_pictures(episode):
    return episode | {"readings": (200 * np.eye(4, 3, dtype=np.uint8))[episode["readings"].swapaxes(1, 2)]}


def transposed(episode):
    return episode | {"readings": episode["readings"].swapaxes(1, 2)}


MIX_UPS = {  # what is done to the episodes, whether their windows turn, and how the sensor is described
    "each window were transposed": (transposed, False, {}),
    r"transposed \(pictures are": (lambda e: as_pictures(transposed(e)), False, {}),
    "x and y were swapped": (lambda e: e | {"poses": e["poses"][:, [1, 0, 2]]}, False, {}),
    "transposed .*, or if each pose's x and y were swapped": (lambda e: without("layout", transposed(e)), False, {}),
    "the layout were transposed": (lambda e: e | {"layout": e["layout"].T}, False, {}),
    r"the sensor had agent=\(2, 2\)": (dict, False, {"agent": (2, 4)}),
    r"would if the sensor had agent=\(2, 2\)": (lambda e: without("layout", e), True, {"agent": (2, 3), "turns": True}),
    "flipped top to bottom": (lambda e: e | {"readings": e["readings"][:, :, ::-1]}, False, {}),
    "turns=True": (dict, True, {}),
    "seem to mean north, east": (
        lambda e: e | {"poses": (e["poses"] + (0, 0, 1)) % (99, 99, 4)},
        True,
        {"turns": True},
    ),
    r"transposed .* and the sensor had agent=\(2, 2\)": (transposed, False, {"agent": (1, 2)}),
}


@pytest.mark.parametrize("message", MIX_UPS)
def test_mixed_up_axes_are_named_before_training(message, tmp_path):
    spoil, turns, described = MIX_UPS[message]
    sensor = envmap.WindowSensor(5, hidden=-1, **described)
    write(tmp_path / "data", (spoil(record(seed, turns)) for seed in range(10)), sensor)
    with pytest.raises(envmap.EnvmapError, match=message):
        envmap.train(data=tmp_path / "data", out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
@pytest.mark.parametrize("turns", [False, True])
def test_noise_and_a_marker_for_the_agent_are_no_mix_up(turns, tmp_path):
    episodes = [record(seed, turns) for seed in range(10)]
    for episode in episodes:
        episode["readings"][np.random.default_rng(0).random(episode["readings"].shape) < 0.1] = 1
        episode["readings"][:, 2, 2] = 2
    write(tmp_path / "data", episodes, envmap.WindowSensor(5, hidden=-1, turns=turns))
    assert envmap.train(data=tmp_path / "data", out=tmp_path / "run", steps=1, settings=QUICK)["steps"] == 1


def test_a_large_world_trains_on_crops_and_maps_whole(tmp_path):
    write(tmp_path / "data", (record(seed, side=70) for seed in range(10)))
    result = envmap.train(data=tmp_path / "data", out=tmp_path / "run", steps=2, settings=QUICK)
    assert (result["settings"]["network"]["form"], result["settings"]["tasks"]["crop"]) == ("unet", 32)
    mapper = envmap.load(tmp_path / "run")
    assert mapper.decode(mapper.update(mapper.prior((50, 90)), np.ones((5, 5)), (49, 80))).seen.sum() == 15


def on_level(level, seed):
    """A walk with no layout, in a level of random cells."""
    walk = record(seed)
    padded = np.pad(record(1000 + level)["layout"], 2, constant_values=-1)
    return {"readings": [padded[x : x + 5, y : y + 5] for x, y, _ in walk["poses"]], "poses": walk["poses"]}


def test_walks_of_one_unknown_layout_share_a_split(tmp_path):
    write(tmp_path, [on_level(number % 13, number) for number in range(130)])
    splits = resolve_world(tmp_path).splits.reshape(10, 13)
    assert (splits == splits[0]).all()
    assert splits[0].tolist() == ["test", "test", "valid", *["train"] * 7, "test", "test", "valid"]


def test_in_an_older_folder_no_walk_of_a_trained_layout_is_a_test(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("envmap.grid.data.seen_layouts.SeenLayouts.split_of", lambda self, layout: None)
        assert write(tmp_path / "data", [on_level(number % 3, number) for number in range(30)])["splits"]["test"] == 6
    assert envmap.train(data=tmp_path / "data", out=tmp_path / "run", steps=1, settings=QUICK)["split"] == "train"
    assert envmap.evaluate(tmp_path / "run", data=tmp_path / "data", episodes=2)["split"] == "train"


def test_two_episodes_in_one_are_refused_but_a_teleport_is_not(tmp_path):
    first = record(0)

    def joined(second):
        there = {"poses": [(0, 8, 0)], "readings": [np.pad(second["layout"], 2, constant_values=-1)[:5, 8:]]}
        return {key: [*first[key], *there[key], *second[key]] for key in there}

    assert write(tmp_path / "same", [joined(first)])["episodes"] == 1
    for layout in ({}, {"layout": first["layout"]}):
        with pytest.raises(envmap.EnvmapError, match=r"Episode 0: At step 3\d the pose leaps"):
            write(tmp_path / "two", [joined(record(1)) | layout])


def test_a_layout_that_is_numbered_otherwise_is_refused(tmp_path):
    write(tmp_path / "data", [each | {"layout": 2 - each["layout"]} for each in map(record, range(12))])
    with pytest.raises(envmap.EnvmapError, match=r"class (0 is the readings' 2|2 is the readings' 0)"):
        envmap.train(data=tmp_path / "data", out=tmp_path / "run")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda walk: {"actions": [0, *walk["actions"]]}, "Drop the first if each led to its reading"),
        (lambda walk: {"rewards": np.zeros(31)}, "Drop the first"),
        (lambda walk: {"readings": np.ma.masked_equal(walk["readings"], 1)}, "no masked cells"),
        (lambda walk: {"readings": list(np.ma.masked_equal(walk["readings"], 1))}, "no masked cells"),
    ],
)
def test_an_ambiguous_array_is_refused(change, words, tmp_path):
    with pytest.raises(envmap.EnvmapError, match=words):
        write(tmp_path, [record(0) | change(record(0))])


def test_one_large_layout_does_not_pad_the_others(tmp_path):
    episodes = [record(seed, side=200 if seed == 3 else 9, steps=1) for seed in range(50)]
    write(tmp_path, episodes)
    assert (tmp_path / "shard-00000.safetensors").stat().st_size < 1.3 * 3 * 200**2
    assert np.array_equal(envmap.read_episodes(tmp_path)[4].layout, episodes[4]["layout"])


def test_colours_may_be_shares_and_names_stay_text():
    legend = Legend.from_classes({"a\x1b[2J": (1.0, 0.5, 0.0), "b": (1, 1, 1)})
    assert legend.key == {"a\\x1b[2J": "#ff8000", "b": "#010101"}


@pytest.mark.parametrize("shape", [(16, 16), (16, 16, 1), (16, 16, 4)])
def test_grey_and_transparent_pictures_are_read_as_colour(shape, tmp_path):
    episode = {"readings": np.full((1, *shape), 7), "poses": [(1.5, 1.5, 0)], "layout": np.eye(3)}
    write(tmp_path, [episode], envmap.CameraSensor(80, 2))
    assert np.array_equal(envmap.read_episodes(tmp_path)[0].readings, np.full((1, 16, 16, 3), 7))
