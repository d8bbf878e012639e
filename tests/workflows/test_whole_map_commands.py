"""Settlers, adapting, routes, films and figures, from the command line."""

import re
import shutil

import av
import numpy as np
import pytest
from helpers import ROOT, SMALL, same_weights
from PIL import Image, ImageSequence

import envmap
from envmap.grid.world.cells import to_kinds
from envmap.grid.world.paths import actions_through_doors, leads_to_goal
from envmap.workflows.maps.render import shown_steps

QUICK = ("--set", "validations=0", "--set", "validation_tasks=2", "--set", "episodes_per_round=16")


@pytest.mark.slow
def test_eval_scores_whole_maps_beside_the_exact_posterior(cli):
    result = cli.json("eval", "crossing", "--episodes", 6, "--against", "bayes,occupancy")
    bayes = result["against"]["bayes"]
    assert bayes["sample_possible_1_view"]["mean"] == bayes["route_exists_1_view"]["mean"] == 1
    assert result["likeliest_exact"]["mean"] > 0.5 > result["likeliest_exact_1_view"]["mean"]
    assert result["sample_route_exists"]["mean"] > 0.9
    assert abs(bayes["difference"]["likeliest_exact"]["mean"]) < 0.2
    assert "likeliest_exact" not in result["against"]["occupancy"]


def test_the_fair_floor_is_right_but_for_the_inner_walls_and_the_goal(cli):
    result = cli.json("eval", "walled-room", "--env", "MiniGrid-Empty-16x16-v0", "--episodes", 1, "--walked", 0)
    assert result["wrong_cells"]["mean"] == 1


@pytest.mark.slow
def test_a_released_run_gains_a_settler_and_keeps_its_beliefs(cli, tmp_path):
    old = ROOT / "tests/fixtures/v1"
    shutil.copytree(old / "mapper", tmp_path / "run")
    assert cli.json("train", "--out", "run", "--resume", "--settler-steps", 3)["settler"]["steps"] == 3
    assert same_weights(tmp_path / "run", old / "mapper")
    assert cli.json("train", "--out", "run", "--resume")["settler"]["steps"] == 3
    envmap.load("run").load_belief(old / "belief.safetensors")
    assert "likeliest_exact" in cli.json("eval", "run", "--episodes", 1)


@pytest.mark.slow
def test_a_few_steps_from_the_general_mapper_beat_as_many_from_nothing(cli):
    common = ("train", "--env", SMALL, "--steps", 10, *QUICK)
    adapted = cli.json(*common, "--from", "minigrid", "--out", "adapted", "--settler-steps", 2)
    fresh = cli.json(*common, "--form", "conv", "--out", "fresh")
    assert adapted["wrong_cells"]["mean"] < fresh["wrong_cells"]["mean"] / 2
    assert adapted["settings"]["start_from"] == "minigrid"
    assert adapted["settler"]["likeliest_exact"]["mean"] > 0.3
    assert cli.json("train", "--out", "adapted", "--resume")["wrong_cells"] == adapted["wrong_cells"]
    assert "would be lost" in cli.error("train", "--from", "adapted", "--out", "adapted", "--force")
    assert "11x11" in cli.error("train", "--from", "crossing", "--env", SMALL, "--out", "misfit")


def test_distances_count_a_shut_door_as_one_action_more():
    wall, empty, goal = (2, 5, 0), (1, 0, 0), (8, 1, 0)
    for door, actions in (((4, 0, 0), 3), ((4, 0, 1), 4), ((4, 0, 2), 2**30), (wall, 2**30)):
        grids = to_kinds(np.array([[[wall, cell, wall] for cell in (wall, empty, door, empty, goal, wall)]]))
        assert actions_through_doors(grids)[0, 1, 1, 0] == actions
        assert leads_to_goal(grids, np.array([(1, 1, 0)])) == [door != wall]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("agent", "env", "episodes", "ratio"),
    [
        ("posterior-route", "SimpleCrossingS11N5-v0", 6, 1.1),
        ("optimistic-route", "SimpleCrossingS11N5-v0", 20, 1.3),
        ("optimistic-route", "MultiRoom-N4-S5-v1", 5, 2),
        ("posterior-route", "DoorKey-8x8-v0", 2, None),
    ],
)
def test_route_agents_reach_the_goal(cli, agent, env, episodes, ratio):
    result = cli.json("agent", "eval", agent, "--env", f"MiniGrid-{env}", "--episodes", episodes)
    assert result["success"]["mean"] == 1
    assert ratio is None or 1 <= result["path_ratio"]["mean"] < ratio


@pytest.mark.parametrize(
    ("given", "steps"),
    [("0, 5 - 7,LAST", [0, 5, 6, 7, 12]), ("0-last:5", [0, 5, 10]), ([3, 99, "last"], [3, 12]), ("20-last", [12])],
)
def test_shown_steps(given, steps):
    assert shown_steps(given, last=12) == steps


@pytest.mark.slow
def test_films_have_the_chosen_steps_at_the_chosen_speed(cli):
    for name in ("walk.gif", "walk.MP4"):
        cli.json("render", "crossing", "--out", name, "--show", "0,2,4,last", "--speed", 2, "--samples", 1)
    with Image.open("walk.gif") as gif, av.open("walk.MP4") as film:
        assert [frame.info["duration"] for frame in ImageSequence.Iterator(gif)] == [900, 500, 500, 2500]
        frames = list(film.decode(video=0))
        assert [frame.time for frame in frames] == pytest.approx([0, 0.9, 1.4, 1.9, 4.399])
        last = frames[-1].to_ndarray(format="rgb24")[: gif.height, : gif.width].astype(int)
        assert np.abs(last - np.asarray(gif.convert("RGB"))).mean() < 4


@pytest.mark.slow
def test_a_figure_keeps_its_words_as_text(cli, tmp_path):
    for name in ("walk.svg", "walk.pdf"):
        cli.json("render", "crossing", "--out", name, "--show", "0,3")
    words = re.findall(r">([^<>]+)</text>", (tmp_path / "walk.svg").read_text())
    assert {"step 0", "step 3", "Likeliest map", "Uncertainty"} <= set(words)
    assert (tmp_path / "walk.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize(
    ("out", "options", "message"),
    [
        ("a.gif", ("--show", "first"), "Cannot show"),
        ("a.gif", ("--show", "5-2"), "backward"),
        ("a.gif", ("--speed", 0), "--speed is"),
        ("a.pdf", ("--speed", 2), "--speed is for"),
        ("a.png", ("--samples", 2), "gallery"),
        ("a.gif", ("--samples", 99), "samples must be less than or equal to 8"),
    ],
)
def test_bad_picture_options_are_refused(cli, tmp_path, out, options, message):
    assert message in cli.error("render", "crossing", "--out", out, *options)
    assert not list(tmp_path.iterdir())
