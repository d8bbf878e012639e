"""The manual says what the code does: its links, its Python, its examples and its generated reference."""

import re
import runpy
import shlex
import sys
from functools import partial

import numpy as np
import pytest
from helpers import ROOT

import envmap
from scripts import reference

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.fixture
def example(tmp_path, monkeypatch):
    def run(name, *arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        return runpy.run_path(str(ROOT / "examples" / name))

    return run


@pytest.mark.slow
def test_the_reference_is_that_of_the_code():
    for path, text in reference.pages().items():
        assert path.read_text(encoding="utf-8") == text, "run: python scripts/reference.py"


@pytest.mark.slow
def test_every_public_name_and_setting_is_described():
    for name in envmap.__all__:
        described = getattr(envmap, name).__doc__
        assert described and not described.startswith(f"{name}("), name  # a dataclass makes one up from its fields
    for run in reference.RUNS.values():
        assert [key for key, *_, described in reference.setting_rows(*run) if not described] == []


def test_the_links_lead_somewhere():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    for page in PAGES:
        for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / (name or page.name)
            assert target.is_file() and (not anchor or anchor in anchors(target)), f"{page.name}: {name}#{anchor}"


def test_the_commands_shown_have_the_options_shown():
    lines = [line for page in PAGES for line in re.findall(r"^envmap (.*)", page.read_text(), re.MULTILINE)]
    commands = [shlex.split(line, comments=True) for line in lines if line.split()[0] in reference.COMMAND.commands]
    assert len(commands) > 20
    for words in commands:
        command = reference.COMMAND
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        known = {flag for option in command.params for flag in (*option.opts, *option.secondary_opts)}
        assert {word for word in words if word.startswith("--")} <= known, words


@pytest.mark.slow
@pytest.mark.parametrize(
    ("page", "claim"),
    [
        ("README.md", "(estimate.grid == env.unwrapped.grid.encode())[estimate.seen].all()"),
        ("docs/mapping.md", "tuple(track.pose) == (1, 1, 1) and track.confidence > 0.9"),
        ("docs/agents.md", "reward > 0.9 and estimate.seen.shape == (16, 11, 11)"),
        ("docs/buildings.md", "goals[0].x > 1 and abs(goals[0].y) < 1 and abs(goals[0].yaw) < 1"),
        ("docs/own-world.md", "len(envmap.read_episodes('runs/walks')) == 30 and estimate.seen.sum() <= 35"),
        ("docs/world-agents.md", "(estimate.classes == env.terrain)[estimate.seen].all() and estimate.seen.sum() > 70"),
    ],
)
def test_the_documented_python_runs(page, claim, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    quick = {"validations": 0, "validation_tasks": 1, "stock_episodes_per_round": 4, "ways": 2}
    monkeypatch.setattr(envmap, "train", partial(envmap.train, settings=quick))
    names = {}
    for block in re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL):
        exec(block, names)
    assert 0 < names["estimate"].seen.sum() < names["estimate"].seen.size
    assert eval(claim, names)


def test_the_layers_guide_runs():
    names = {}
    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs/layer.md").read_text(), re.DOTALL)[1], names)
    assert names["elsewhere"].requires_grad


def test_help_groups_every_command_with_an_example_that_parses(cli):
    shown = re.findall(r"^ +envmap (.*)", cli.text("--help"), re.MULTILINE)
    assert sorted(line.split()[0] for line in shown) == sorted(reference.COMMAND.commands)
    for words in map(shlex.split, shown):
        command = reference.COMMAND
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        command.make_context("envmap", words)


@pytest.mark.slow
def test_the_tutorial_prints_what_its_text_says(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in re.findall(r"```python\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL):
        exec(block, names)
    printed, warnings = capsys.readouterr()
    _, *errors, accuracies = printed.splitlines()
    assert np.all(np.diff(list(map(float, errors))) < 0)
    assert [round(float(errors[n])) for n in (0, -1)] == [17, 13]
    assert list(map(float, accuracies.split())) == pytest.approx([0.96, 0.91], abs=0.02)
    assert "too few layouts" not in warnings
    assert names["mazes"].shape == (4, 11, 11, 3)


def test_the_tracking_example_keeps_its_pose(example):
    names = example("track_pose.py")
    assert tuple(names["info"]["pose"]) == tuple(envmap.pose_of(names["env"]))


def test_the_completing_example_writes_a_fuller_map(example):
    names = example("complete_map.py")
    assert names["predicted"].mean() > 0.05
    assert (envmap.read_plan("runs/filled.yaml").grid == names["filled"].grid).all()


@pytest.mark.slow
def test_the_policy_example_trains_and_is_scored(example, capsys):
    example("train_policy.py", "50000")
    assert int(re.fullmatch(r"success (\d+)%\n", capsys.readouterr().out)[1]) >= 20


def test_the_classifying_example_labels_every_picture(example, weights):
    labels = example("classify_pictures.py", weights())["result"].labels
    assert len(labels) == 8
    assert set(labels) <= {"lava", "maze", "door"}
