"""What a researcher's own method can have: options, an encoder, actions, a decoder, and a row in the suite."""

import json

import numpy as np
import pytest
import torch
from helpers import SMALL, SMALL_TASKS, stock_walk, untrained

import envmap
from envmap.core.seeding import rng_for
from envmap.core.tasks import support_until
from envmap.grid.tasks.sampling import sample_task
from envmap.workflows.maps import suite

OWN = "examples.own_learner:WalkLstm"
QUICK = {"validation_tasks": 2, "schedule.validations": 0, "tasks.ways": 6, "stream.episodes_per_round": 48}
AGENTS = ("--support", "shortest-path", "--query", "random")


class ActionCounter(envmap.PoolingLearner):
    uses_actions = True

    def evidence(self, encoding):
        local, global_ = super().evidence(encoding)
        return envmap.Parts(local, torch.ones_like(global_) * encoding.actions[:, None])

    def predict(self, posterior, queries):
        return self.encoder(queries).mean.global_ @ posterior.global_[:, :-1].T


@pytest.mark.slow
def test_a_whole_walk_learner_gets_its_options_its_rate_and_a_decoder(cli):
    sets = [f"--set={key}={value}" for key, value in (QUICK | {"learner.width": 12}).items()]
    settings = cli.json("train", "--env", SMALL, "--learner", OWN, "--steps", 60, "--out", "run", *AGENTS, *sets)[
        "settings"
    ]
    assert (settings["learner_args"], settings["schedule"]["learning_rate"]) == ({"width": 12}, 2e-3)
    assert cli.json("eval", "run", "--learner", OWN, "--episodes", 2)["cell_accuracy"]["mean"] > 0.75
    assert "keeps no live belief" in cli.error("render", "run", "--learner", OWN, "--out", "map.gif")
    assert "Did you mean width" in cli.error("train", "--learner", OWN, "--set", "learner.widht=3", "--out", "other")
    assert "learner.width" in cli.error("train", "--learner", OWN, "--set", "learner.width=wide", "--out", "other")


def test_a_live_learner_is_given_the_action_that_led_to_each_view():
    mapper = envmap.Mapper(untrained(ActionCounter))
    views, poses, _ = stock_walk(SMALL, actions=[1, 1, 1])
    belief = mapper.prior()
    for view, pose, action in zip(views, poses, [None, 1, 1, 1], strict=True):
        belief = mapper.update(belief, view, pose, action)
    assert belief._known.state.global_[0, 0] == -1 + 3
    with pytest.raises(envmap.EnvmapError, match="each from 0 to 6"):
        mapper.update(belief, views[0], poses[0], 9)


def test_the_start_of_a_support_gives_the_state_of_that_stage(small_episodes):
    network = untrained()
    support = sample_task(small_episodes, SMALL_TASKS, network, rng_for(0))[0].support
    expected = network.learner.unroll(support).map(lambda states: states[:, 0])
    torch.testing.assert_close(network.learner.infer(support_until(support, 0)), expected)


@pytest.mark.slow
def test_the_suite_scores_every_task_between_its_floor_and_its_ceiling(cli, monkeypatch, tmp_path, short_films):
    small = {"env": SMALL, "support": "shortest-path", "query": "random"}
    tasks = {
        "plain": suite.SuiteTask(small, "occupancy", "bayes"),
        "tracked": suite.SuiteTask(small, "occupancy", pose_config=suite.PoseConfig("tracked", 0.2, 2)),
    }
    monkeypatch.setattr(suite, "TASKS", tasks)
    monkeypatch.setattr(suite, "BUDGET", suite.BUDGET | QUICK | {"schedule.steps": 3})
    monkeypatch.setattr("envmap.workflows.maps.compare.TEST_TASKS", 2)
    learners = ("--learners", "poem,transformer", "--seeds", 1, "--jobs", 1)
    result = cli.json("compare", "--suite", *learners, "--out", "suite")
    wrong = {name: row["wrong_cells"]["mean"] for name, row in result["tasks"]["plain"]["learners"].items()}
    assert wrong["bayes"] < wrong["occupancy"]
    assert wrong["bayes"] < wrong["poem"]
    assert "transformer" not in result["tasks"]["tracked"]["learners"]
    assert result["costs"]["poem"]["state_numbers"] == 9 * 9 * 8 + 32
    assert result["costs"]["transformer"]["grows"]
    assert json.loads((tmp_path / "suite/suite.json").read_text())["suite"] == suite.VERSION
    assert np.all([(tmp_path / "suite" / name).is_file() for name in ("suite.md", "suite.png", "plain/report.md")])
    assert "suite fixes" in cli.error("compare", "--suite", "--steps", 9, "--out", "other")
