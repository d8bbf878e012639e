import numpy as np
import pytest
from helpers import SMALL
from PIL import Image

import envmap
from envmap.grid.probing.moments import NEVER, cell_ages

QUICK = {"steps": 12, "probe_steps": 60, "mapper": "minigrid"}


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("probed") / "episodes"
    envmap.collect(SMALL, folder, episodes=150, support="least-visited", query="shortest-path")
    return folder, list(envmap.read_episodes(folder))


def means(result, metric):
    return {name: scores[metric]["mean"] for name, scores in result["probes"].items()}


def test_ages_worked_on_paper():
    covered = np.array([[0, 1], [1, 3], [2, 3], [0, 3]])  # 3 stands for a hidden cell
    assert cell_ages(covered, 3).tolist() == [[0, 0, NEVER], [1, 0, NEVER], [2, 1, 0], [0, 2, 1]]


@pytest.mark.slow
def test_noise_scores_as_the_pose_alone_and_the_true_grid_scores_all(stored, tmp_path):
    folder, episodes = stored
    rng = np.random.default_rng(0)
    noise = [rng.normal(size=(len(each.views), 32)) for each in episodes]
    result = envmap.probe(features=noise, episodes=folder, out=tmp_path, **QUICK)
    for metric in ("in_view_accuracy", "remembered_accuracy", "unseen_accuracy"):
        found = means(result, metric)
        assert [found["linear"], found["mlp"]] == pytest.approx([found["pose"]] * 2, abs=0.01)
    assert means(result, "in_view_accuracy")["view"] > means(result, "in_view_accuracy")["pose"] + 0.05
    assert means(result, "remembered_accuracy")["mapper"] == 1

    told = [np.tile(each.grid[..., 0].ravel(), (len(each.views), 1)) for each in episodes]
    np.savez(tmp_path / "told.npz", *told)
    found = means(
        envmap.probe(features=tmp_path / "told.npz", episodes=folder, out=tmp_path, **QUICK), "unseen_accuracy"
    )
    assert found["mlp"] > 0.97 > found["pose"] + 0.05


@pytest.mark.slow
def test_features_that_do_not_fit_their_episodes_are_refused(stored, tmp_path):
    folder, episodes = stored
    rows = [np.zeros((len(each.views), 2)) for each in episodes]
    for features, cause in (
        (rows[1:], "features for 149"),
        ([own[:-2] for own in rows], "a row for each view"),
        ([own + np.nan for own in rows], "must be finite"),
    ):
        with pytest.raises(envmap.EnvmapError, match=cause):
            envmap.probe(features=features, episodes=folder, out=tmp_path / "out", **QUICK)
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_the_command_probes_our_agents_and_a_recurrent_zip(cli, tmp_path):
    import gymnasium as gym
    from minigrid.wrappers import ImgObsWrapper
    from sb3_contrib import RecurrentPPO

    env = gym.wrappers.FlattenObservation(ImgObsWrapper(gym.make(SMALL)))
    RecurrentPPO("MlpLstmPolicy", env, policy_kwargs={"lstm_hidden_size": 6}, device="cpu").save("lstm.zip")
    tiny = ("--episodes", 8, "--steps", 5, "--probe-steps", 2)
    result = cli.json("probe", "lstm.zip", "--allow-pickle", "--env", SMALL, *tiny)
    assert result["features"] == 2 * 6
    assert list(result["probes"]) == ["linear", "mlp", "pose", "view", "mapper"]
    assert Image.open(tmp_path / "runs/probe/probe.gif").n_frames > 1
    assert cli.json("probe", "crossing-explorer", *tiny)["episodes"] == {"train": 8, "valid": 2, "test": 2}
    assert "no features" in cli.error("probe", "random", *tiny)
