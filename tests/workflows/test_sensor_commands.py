"""Sensors and objects of envmap's and of the user's, through the commands."""

import json

import numpy as np
import pytest
from helpers import SMALL, believe, stock_readings, stock_walk
from PIL import Image

import envmap
from envmap.grid.sensors.views import Pixels
from examples.sonar import Sonar

SONAR = "examples.sonar:Sonar"
BEACONS = "examples.beacons:Beacons-v0"
SCRIPTED = ("--support", "shortest-path", "--query", "random")
SETTINGS = "ways=6 episodes_per_round=48 stock_episodes_per_round=24 longest_walk=60 validations=0 validation_tasks=1"
QUICK = (*SCRIPTED, "--set=learning_rate=0.01", *(f"--set={setting}" for setting in SETTINGS.split()))


@pytest.mark.slow
@pytest.mark.parametrize("sensor", ["pixels", "noisy", "camera", SONAR])
def test_a_mapper_learns_from_each_sensor_and_remembers_it(cli, tmp_path, sensor):
    cli.json("train", "--env", SMALL, "--sensor", sensor, "--steps", 120, "--out", "run", *QUICK)
    own = ("--sensor", sensor) if sensor == SONAR else ()
    scores = cli.json("eval", "run", "--episodes", 4, "--against", "constant", *SCRIPTED, *own)
    assert scores["sensor"] == sensor
    assert scores["wrong_cells"]["mean"] < 0.7 * scores["against"]["constant"]["wrong_cells"]["mean"]
    cli.json("render", "run", "--agent", "shortest-path", "--out", "walk.gif", *own)
    assert Image.open(tmp_path / "walk.gif").n_frames > 8


def test_a_folder_alone_never_runs_a_sensors_code(cli, tmp_path):
    arguments = ("--sensor", SONAR, "--sensor-args", '{"side": 3}')
    cli.json("train", "--env", SMALL, *arguments, "--steps", 1, "--out", "run", *QUICK)
    assert f"--sensor {SONAR}" in cli.error("eval", "run")
    assert f"--sensor {SONAR}" in cli.error("train", "--config", "run", "--out", "again")
    assert envmap.load(tmp_path / "run", sensor=Sonar).sensor.side == 3


@pytest.mark.slow
def test_eval_tests_under_other_noise_and_leaves_the_mapper_as_it_was(cli):
    def wrong(model, *arguments):
        scores = cli.json("eval", model, "--episodes", 3, "--walked", 0.5, "--no-whole-maps", *arguments)
        return scores["wrong_cells"]["mean"]

    usual = wrong("crossing-noisy")
    assert usual < wrong("crossing-noisy", "--sensor-args", '{"base": 0.45}')
    assert usual == wrong("crossing-noisy") < wrong("log-odds", "--sensor", "noisy")
    assert usual < wrong("crossing", "--sensor", "noisy")
    assert "shape" in cli.error("eval", "crossing-camera", "--sensor-args", '{"width": 16}')
    assert "codes" in cli.error("eval", "crossing-camera", "--against", "bayes")


@pytest.mark.slow
def test_collected_episodes_keep_their_sensor_and_can_be_read_with_any(cli, tmp_path):
    cli.json("collect", "--env", SMALL, "--sensor", "pixels", "--episodes", 12, "--out", "data", *SCRIPTED)
    episode = envmap.read_episodes(tmp_path / "data")[0]
    assert np.array_equal(episode.readings, stock_readings(Pixels(), SMALL, episode.seed, episode.actions)[0])
    assert envmap.read_episodes(tmp_path / "data", sensor="camera")[0].readings.shape[1:] == (16, 32, 3)
    for folder, more, expected in (("own", (), "pixels"), ("other", ("--sensor", "noisy"), "noisy")):
        cli.json("train", "--data", "data", "--steps", 1, "--out", folder, "--set", "validation_tasks=1", *more)
        assert json.loads((tmp_path / folder / "mapper.json").read_text())["config"]["sensor"] == expected


@pytest.mark.slow
def test_a_run_resumes_only_with_its_own_sensor(cli):
    train = ("train", "--env", SMALL, "--steps", 1, "--out", "run", *QUICK)
    cli.json(*train, "--sensor", "noisy", "--sensor-args", '{"base": 0.2}')
    assert cli.json(*train, "--resume")["settings"]["sensor_args"] == {"base": 0.2}
    assert "base 0.2, not 0.3" in cli.error(*train, "--resume", "--sensor-args", '{"base": 0.3}')


@pytest.mark.slow
def test_a_comparison_under_noise_adds_the_references_that_suit_it(cli, tmp_path, short_films):
    size = ("--steps", 2, "--seeds", 1, "--episodes", 2, "--jobs", 1, "--learners", "poem,gru")
    cli.json("compare", "--env", SMALL, "--sensor", "noisy", "--out", "run", *size, *QUICK)
    report = (tmp_path / "run" / "report.md").read_text()
    assert all(word in report for word in ("noisy sensor", "log-odds", "bayes", "wrong cells"))


@pytest.mark.slow
def test_explorers_act_on_the_map_from_the_mappers_sensor(cli, short_films):
    def map_error(*arguments):
        size = ("--agents", "information-gain", "--episodes", 3, "--steps", 20)
        result = cli.json("explore", "crossing-camera", "--out", "run", *size, *arguments)
        return result["agents"]["information-gain"]["map_error"]["mean"]

    assert map_error() < map_error("--sensor-args", '{"ruined": 1}')


@pytest.mark.slow
def test_an_object_of_the_users_is_learned_and_pasted(cli, tmp_path):
    cli.json("train", "--env", BEACONS, "--steps", 100, "--out", "run", *QUICK)
    views, poses, grids = stock_walk(BEACONS, seed=1, actions=[1, 1, 1])
    for mapper, paste in ((envmap.load(tmp_path / "run"), False), (envmap.load("minigrid"), True)):
        estimate = mapper.decode(believe(mapper, views, poses, size=(9, 9)), paste)
        beacons = estimate.seen & (grids[0][..., 0] == 11)
        assert beacons.any()
        assert np.array_equal(estimate.grid[beacons], grids[0][beacons])
