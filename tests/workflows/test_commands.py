"""The commands as a user runs them, and the pictures that they draw."""

import json
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
from helpers import CROSSING, SMALL, memory_to_spare
from PIL import Image

from envmap.grid.api.estimate import Estimate
from envmap.grid.map_pictures import entropy_picture
from envmap.grid.rendering import panels
from envmap.grid.world.cells import to_kinds
from envmap.grid.world.layouts import layout_id
from envmap.grid.world.tiles import TILES


@pytest.mark.slow
def test_demo_draws_a_frame_for_every_view_of_a_test_maze(cli):
    result = cli.json("demo")
    env = gym.make(CROSSING)
    env.reset(seed=result["env_seeds"][0])
    assert int(layout_id(env.unwrapped.grid.encode()), 16) % 10 < 2
    assert (result["model"], result["agent"]) == ("crossing", "crossing-optimal")
    with Image.open("map.gif") as gif:
        assert gif.n_frames == result["steps"] + 1 > 16
        assert gif.info["loop"] == 0
        assert gif.info["duration"] >= 100


def test_the_gallery_shows_ten_mazes(cli):
    result = cli.json("render", "crossing", "--out", "pictures/gallery.png")
    assert len(set(result["layout_ids"])) == 10
    assert result["cell_accuracy"]["mean"] > 0.93
    with Image.open("pictures/gallery.png") as picture:
        assert picture.format == "PNG"
        assert min(picture.size) > 800


def test_marks_and_heat_land_on_their_own_cell_of_a_grid_that_is_not_square():
    truth = np.tile(np.uint8([1, 0, 0]), (5, 3, 1))
    grid, entropy = truth.copy(), np.zeros((5, 3))
    grid[4, 1], entropy[3, 0] = (2, 5, 0), 0.6
    estimate = Estimate(grid, np.ones((5, 3)), np.zeros((5, 3), bool), entropy)
    marked = (
        np.asarray(panels.map_panel(to_kinds(grid), estimate.seen, to_kinds(truth), 10, "", TILES).picture)
        == panels.WRONG
    ).all(axis=2)
    hot = np.asarray(entropy_picture(estimate.entropy, 10, TILES))[..., 0] > 200
    assert [{(x // 10, y // 10) for y, x in np.argwhere(mask)} for mask in (marked, hot)] == [{(4, 1)}, {(3, 0)}]


@pytest.mark.slow
def test_eval_prints_metrics_for_people_and_as_json(cli):
    result = cli.json("eval", "crossing", "--episodes", 3)
    assert result["recognition"].keys() == {"mean", "ci95", "n", "over"}
    assert (result["recognition"]["n"], result["recognition"]["over"], result["split"]) == (3, "tasks", "test")
    assert f"{100 * result['recognition']['mean']:.2f}% ±" in cli.run("eval", "crossing", "--episodes", 3)[1]


@pytest.mark.slow
def test_list_names_what_ships(cli):
    result = cli.json("list")
    assert result["mappers"].keys() == {
        "buildings",
        "crafter",
        "robot-maps",
        "memory-maze",
        "memory-maze-targets",
        "crossing",
        "crossing-protonet",
        "crossing-gru",
        "crossing-pixels",
        "crossing-noisy",
        "crossing-camera",
        "four-rooms",
        "door-key",
        "multi-room",
        "minigrid",
    }
    assert result["agents"].keys() == {
        "expert",
        "crossing-optimal",
        "crossing-explorer",
        "four-rooms-information",
        "shortest-path",
        "random",
        "frontier",
        "information-gain",
        "posterior-route",
        "optimistic-route",
        "least-visited",
        "memory-maze",
        *(f"survey{share}" for share in ("", "-any", "-25", "-50", "-75")),
    }
    assert result["mappers"]["memory-maze"]["env"] == "memory-maze-15x15"
    assert "recognition only" in cli.run("list")[1]


@pytest.mark.slow
def test_the_pipeline_makes_everything_from_nothing(cli, tmp_path, short_films):
    sizes = ("--steps", 5, "--agent-steps", 4096, "--episodes", 2, "--jobs", 1)
    result = cli.json("pipeline", "--env", "MiniGrid-LavaGapS5-v0", "--out", "all", *sizes)
    manifest = json.loads((tmp_path / "all/mapper/mapper.json").read_text())
    assert (
        (manifest["support"], manifest["query"])
        == (result["support"], result["query"])
        == ("all/optimal", "all/explorer")
    )
    assert result == json.loads((tmp_path / "all/results.json").read_text())
    assert (tmp_path / result["gif"]).stat().st_size
    assert (tmp_path / result["gallery"]).stat().st_size
    assert "--force" in cli.error("pipeline", "--out", "all")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("demo --env MiniGrid-SimpleCrosingS11N5-v0", f"Did you mean {CROSSING}?"),
        ("demo --env CartPole-v1", "not a MiniGrid env"),
        ("demo --env no_such_package:Maze-v0", "Cannot import no_such_package"),
        ("render crossing --out map.gif --env MiniGrid-FourRooms-v0", "envmap train --env"),
        ('train --out run --env MiniGrid-Empty-5x5-v0 --env-args {"size":200}', "at most 128"),
        ("eval crossing --walked 1.5", "walked must be less than or equal to 1"),
        ("demo --device tpu", "Unknown device"),
        ("demo --device cuda:99", "no 'cuda:99' device"),
        ("demo --out taken/map.gif", "Cannot write"),
        ("demo --out map.avi", ".gif"),
        ("demo --seed -1", "seed must"),
        ("demo --sed 1", "--seed"),
        ("dem", "demo"),
        ("train --out taken/run", "Cannot write"),
        ("train --out run --steps 0", "steps must"),
        ("train --out run --learner pome", "Did you mean poem? Use one of poem, poem-beta, protonet"),
        ("train --out run --learner no.such:Thing", "Cannot import"),
        ("train --out run --learner pathlib:Path", "not a subclass"),
        ("train --out run --encoder placd", "placed"),
        ("train --out run --preset paper --encoder placed", "appended"),
        ("train --out run --data absent", "episodes.json"),
        ("train --out run --support nobody", "no agent named"),
        ("train --out run --env-args [1]", "JSON object"),
        ('train --out run --env-args {"agent_view_size":4}', "Cannot make"),
        ('train --out run --env-args {"agent_view_size":4}', "side must be odd"),
        ('train --out run --env-args {"size":10}', "it requires width % 2 == 1"),
        ('train --out run --env-args {"max_steps":0}', "1 or more"),
        ('eval crossing --env-args {"max_episode_steps":-1}', "1 or more"),
        (f"eval {'x' * 300}", "too long"),
        (f"train --out {'x' * 300}", "too long"),
        ("eval crossing --episodes 1000000000", "to 1000000,"),
        ("agent eval random --episodes 1000000000", "to 1000000,"),
        ("explore crossing --episodes 1000000 --steps 1000", "episodes times steps"),
        ("collect --out data --episodes 1000000000", "to 10000000,"),
        ("compare --out table --seeds 1000000000", "to 10000,"),
        ("compare --out table --seeds 5000", "learners times seeds"),
        ("compare --out table --episodes 1000000", "to 20000,"),
        ("render crossing --out map.gif --steps 1000000000", "to 100000,"),
        ("train", "--out"),
        ("collect --out data --episodes 0", "episodes must"),
        ("agent eval crossing", "Did you mean crossing-"),
        (f"eval crossing --env {SMALL}", "11x11"),
        ('eval crossing --env-args {"agent_view_size":5}', "view size 7"),
        ("eval crossing --tasks absent.jsonl", "Cannot read absent.jsonl"),
        ("eval crossing --tasks taken", "holds no tasks"),
        ("eval bayes --env MiniGrid-FourRooms-v0", "Crossing"),
        ("compare --out table --learners poem,pome", "Use one of poem"),
        ("compare --out table --seeds 0", "seeds must"),
        ("pipeline --out all --steps -3", "steps must"),
        ("explore crossing --agents frontier,fronteer", "Did you mean frontier"),
        ("explore crossing --agents ,", "--agents is empty"),
        ("explore crossing --until-errors 0", "above 0"),
        ("explore crossing --steps 0", "steps must"),
        (f"explore crossing --env {SMALL}", "11x11"),
        ("render crossing --out map.gif --until-errors nan", "above 0"),
        ("agent train --out agent --mapper crossing", "--input belief"),
        ("agent train --out agent --input belief --mapper door-key", "8x8"),
        ("train --out run --census --form conv", "--form mlp"),
    ],
)
def test_bad_input_gets_one_plain_line_and_writes_nothing(cli, tmp_path, arguments, message):
    (tmp_path / "taken").touch()
    with memory_to_spare(2**31):
        assert message in cli.error(*arguments.split())
    assert [path.name for path in tmp_path.iterdir()] == ["taken"]


def test_import_and_help_do_not_load_torch():
    code = "import sys, envmap.cli.main as m; m.app(['train', '--help'], standalone_mode=False); print(*sys.modules)"
    output = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "--learner" in output
    assert not {"torch", "numba", "minigrid"} & set(output.splitlines()[-1].split())


@pytest.mark.slow
def test_eval_against_others_prints_one_table_that_fits_a_terminal(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    command = ("eval", "crossing", "--episodes", 2, "--against", "occupancy")
    lines = cli.text(*command).splitlines()
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines if line.startswith("|")]
    assert [row[0] for row in rows[2:]] == ["crossing", "occupancy", "lead over occupancy"]
    lead = cli.json(*command)["against"]["occupancy"]["difference"]["unseen_accuracy"]["mean"]
    assert rows[-1][rows[0].index("unseen cells")].startswith(f"{100 * lead:+.2f}")
    assert max(map(len, lines)) <= 80
    assert lines[-1] == "Next: envmap render crossing --out map.gif"
