"""`--config`, `--set` and `--sweep`."""

import csv
import json
from itertools import product

import made_up_images as made_up
import pytest
import torch
from helpers import ROOT, weights

import envmap
from envmap.bundled import shipped
from envmap.workflows.common.settings import Choices, read_config
from envmap.workflows.fewshot.train import FEWSHOT_SETTINGS
from envmap.workflows.maps.agents import AGENT_SETTINGS
from envmap.workflows.maps.training import MAPPER_SETTINGS, plan_training

TINY = "MiniGrid-LavaGapS5-v0"
QUICK = ("--env", TINY, "--steps", 2, "--set", "validation_tasks=1", "--set", "episodes_per_round=16")
SCHEMAS = {"mapper": MAPPER_SETTINGS, "agent": AGENT_SETTINGS, "fewshot": FEWSHOT_SETTINGS}


def test_the_latent_size_reaches_the_weights_and_the_result(cli, tmp_path):
    result = cli.json(
        "train", *QUICK, "--set", "local_channels=7", "--set", "network.global-channels=5", "--out", "run"
    )
    assert weights(tmp_path / "run")["learner.encoder.stem.by_place"].shape[1] == 2 * 7
    assert weights(tmp_path / "run")["learner.encoder.global_net.layers.6.bias"].shape == (2 * 5,)
    assert result["settings"]["network"]["local_channels"] == 7
    assert result["versions"] == {"envmap": envmap.__version__, "torch": torch.__version__}


def test_options_override_the_file_and_set_overrides_both(cli, tmp_path):
    lines = [
        "# mine",
        "",
        "Width = 8",
        "seed = 4",
        'learning_rate = "1e-2"',
        "[schedule]",
        "steps = 9",
        "[tasks]",
        "ways = 3",
    ]
    made_up.write_windows_text(tmp_path / "run.toml", lines)
    given = ("--config", "run.toml", "--seed", 5, "--width", 12, "--set", "seed=6")
    settings = cli.json("train", *QUICK, *given, "--out", "run")["settings"]
    assert (settings["seed"], settings["network"]["width"], settings["tasks"]["ways"]) == (6, 12, 3)
    assert (settings["schedule"]["steps"], settings["schedule"]["learning_rate"]) == (2, 0.01)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "manifest"),
    [
        (
            'train --env MiniGrid-LavaGapS6-v0 --env-args {"agent_view_size":5} --support random --learner versa '
            "--form conv --seed 3 --steps 4 --set swapped=0.5 --set validation_tasks=1",
            "mapper.json",
        ),
        (f"agent train --env {TINY} --role explorer --input belief --steps 600 --set envs=8", "agent.json"),
        ("fewshot train --source folder --data images --size 16 --steps 2 --set validation_episodes=1", "fewshot.json"),
    ],
    ids=list(SCHEMAS),
)
def test_a_runs_own_json_gives_its_weights_again(cli, tmp_path, command, manifest):
    made_up.folder(tmp_path / "images")
    bare = command.partition(" --")[0].split()
    (tmp_path / "result.json").write_text(json.dumps(cli.json(*command.split(), "--out", "first")))
    for config in (f"first/{manifest}", "result.json"):
        cli.json(*bare, "--config", config, "--out", "again", "--force")
        for name in ("weights.safetensors", manifest):
            assert (tmp_path / "again" / name).read_bytes() == (tmp_path / "first" / name).read_bytes()


def test_another_env_leaves_the_files_agents_and_arguments_behind():
    stored = read_config(shipped("mapper")["crossing"], MAPPER_SETTINGS) | {"env_args": {"size": 11}}
    plan = plan_training(Choices.gather(MAPPER_SETTINGS, [stored], {"env": TINY})).plan
    assert (plan.world.env_args, plan.support, plan.config.schedule.steps) == ({}, "frontier", 4000)


@pytest.mark.parametrize("key", ["learner", "support", "env"])
def test_a_config_file_never_imports_code(cli, tmp_path, key):
    (tmp_path / "theirs.py").write_text("raise SystemExit('imported')")
    (tmp_path / "run.toml").write_text(f'{key} = "theirs:Thing"')
    for command in ("train", "compare"):
        assert f"--{key} theirs:Thing" in cli.error(command, "--config", "run.toml", "--out", "run")


@pytest.mark.parametrize("name", SCHEMAS)
def test_every_setting_has_its_own_short_name(name):
    schema = SCHEMAS[name]
    for key in schema.types:
        assert schema.key(key.rpartition(".")[2]) == key


@pytest.mark.slow
def test_a_sweep_has_a_row_for_each_value_and_a_line_for_each_seed(cli, tmp_path, short_films):
    sweep = ("--sweep", "local_channels=2,3", "--learners", "poem,protonet", "--seeds", 2, "--episodes", 2, "--jobs", 1)
    rows = cli.json("compare", *QUICK, *sweep, "--out", "table")["learners"]
    names = [f"{learner} local_channels={n}" for learner in ("poem", "protonet") for n in (2, 3)]
    assert list(rows)[:4] == names
    assert rows[names[0]]["parameters"] < rows[names[1]]["parameters"]
    assert [rows[name].get("baseline") for name in names] == [None, names[0], names[0], names[1]]

    lines = list(csv.DictReader((tmp_path / "table/seeds.csv").read_text().splitlines()))
    assert [(line["row"], int(line["seed"])) for line in lines] == list(product(names, (0, 1)))
    for line in lines:
        assert float(line["cell_accuracy"]) == rows[line["row"]]["seeds"][line["seed"]]["cell_accuracy"]["mean"]
        assert line["row"].endswith(line["network.local_channels"])
        assert line["torch_version"] == torch.__version__


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train --set local_chanels=8", "Did you mean local_channels?"),
        ("train --set width", "KEY=VALUE"),
        ("train --set width=wide", "width must be a valid integer"),
        ("train --set width=0", "width must be greater than or equal to 1"),
        ("train --set map_weight=nan", "finite"),
        ("train --set width=8 --set network.width=9", "given twice"),
        ("train --config absent.toml", "Cannot read absent.toml"),
        ("train --config broken.toml", "line 1"),
        (f"train --config {ROOT}/agents/crossing-optimal/agent.json", "not an envmap mapper file"),
        ("agent train --set gama=0.9", "Did you mean gamma?"),
        ("compare --sweep split=seed,layout", "cannot be swept"),
        ("compare --sweep width=8,0", "width must"),
        ("compare --sweep width=", "no values"),
        ("pipeline --set explorer.hiden=8", "Did you mean hidden?"),
        ("fewshot compare --set sise=8", "Did you mean"),
    ],
)
def test_a_bad_setting_gets_one_line_and_writes_nothing(cli, tmp_path, arguments, message):
    (tmp_path / "broken.toml").write_text("steps: 5")
    assert message in cli.error(*arguments.split(), "--out", "run")
    assert not (tmp_path / "run").exists()
