"""`--pose` and `--slip`, from the command line."""

import numpy as np
import pytest

from envmap.agents.registry import open_agent
from envmap.agents.wrappers import Believing
from envmap.config import PoseConfig
from envmap.grid.api.mapper import unwrap_mapper
from envmap.grid.rl.agents import Agent, WrappedAgent
from envmap.grid.world.splits import layouts_at


def test_the_protocols_walk_slips_as_often_as_it_is_told(crossing):
    walker = WrappedAgent(open_agent("least-visited"), 0.2)
    walks = walker.walk(crossing, layouts_at(crossing, range(20)), np.random.default_rng(0))
    assert {len(walk.actions) for walk in walks} == {200}
    assert 0.18 < np.mean([(walk.poses[1:] == walk.poses[:-1]).all(axis=1) for walk in walks]) < 0.22


@pytest.mark.slow
def test_tracking_mends_what_dead_reckoning_breaks(cli):
    command = ("eval", "crossing", "--episodes", 1, "--slip", 0.2, "--against", "log-odds")
    tracked, reckoned = (cli.json(*command, "--pose", pose) for pose in ("tracked", "dead-reckoning"))
    for row in (tracked, tracked["against"]["log-odds"]):
        assert row["pose_accuracy"]["mean"] > 0.95
        assert row["seen_accuracy"]["mean"] > 0.99
    assert reckoned["pose_accuracy"]["mean"] < 0.5
    assert reckoned["seen_accuracy"]["mean"] < 0.9
    assert tracked["calibration_error_pose"]["mean"] < 0.1 < reckoned["calibration_error_seen"]["mean"]


@pytest.mark.slow
def test_with_no_slip_every_source_of_poses_scores_the_same(cli):
    true, *others = (
        cli.json("eval", "crossing", "--episodes", 1, "--no-whole-maps", "--pose", pose)
        for pose in ("true", "tracked", "dead-reckoning")
    )
    for name in ("recognition", "unseen_accuracy", "exact_maps"):
        assert [other[name] for other in others] == [true[name]] * 2


@pytest.mark.slow
def test_explore_scores_the_pose(cli, short_films):
    command = ("explore", "crossing", "--agents", "information-gain", "--episodes", 3, "--steps", 30, "--slip", 0.3)
    rows = {
        pose: cli.json(*command, "--pose", pose)["agents"]["information-gain"] for pose in ("tracked", "dead-reckoning")
    }
    assert rows["tracked"]["pose_accuracy"]["mean"] > 0.9 > rows["dead-reckoning"]["pose_accuracy"]["mean"]


def test_an_agent_is_given_the_believed_pose(mapper, crossing):
    class Turning(Agent):
        name = "turning"

        def start(self, batch, rng):
            return lambda views, poses: told.append(poses[0].tolist()) or np.array([1])

    told = []
    walker = Believing(Turning(), unwrap_mapper(mapper), PoseConfig("dead-reckoning", slip=0.5))
    (walk,) = walker.walk(crossing, layouts_at(crossing, [0]), np.random.default_rng(0), 8)
    assert told == [[1, 1, turn % 4] for turn in range(8)] != walk.poses[:8].tolist()


@pytest.mark.slow
def test_compare_tracks_learners_and_the_log_odds_reference(cli, tmp_path):
    run = "compare --env MiniGrid-LavaGapS5-v0 --learners poem --seeds 1 --steps 2 --episodes 1 --out c --jobs 1"
    walks = "--support shortest-path --query shortest-path --particles 2 --pose tracked --slip 0.1"
    small = "--set validation_tasks=1 --set episodes_per_round=16"
    result = cli.json(*run.split(), *walks.split(), *small.split())
    assert set(result["learners"]) == {"poem", "constant", "log-odds"}
    assert result["learners"]["poem"]["pose_accuracy"]["mean"] > 0.8
    assert "tracked by up to 2 particles" in (tmp_path / "c/report.md").read_text()


@pytest.mark.slow
def test_what_cannot_be_tracked_is_refused(cli):
    for arguments, message in (
        (("eval", "bayes", "--pose", "tracked"), "needs the true pose"),
        (("eval", "crossing", "--slip", 20), "slip must be less than 1"),
        (("eval", "crossing", "--pose", "tracked", "--passes", 2), "--passes"),
        (("eval", "crossing", "--slip", 0.1, "--tasks", "any.jsonl"), "cannot slip"),
        (("compare", "--learners", "maml", "--pose", "tracked", "--out", "c"), "keeps no live belief"),
    ):
        assert message in cli.error(*arguments)
