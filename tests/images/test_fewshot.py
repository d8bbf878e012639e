"""`envmap fewshot` as a user runs it, and every learner on images."""

import csv
import json
import shutil
import signal
from dataclasses import replace

import made_up_images as made_up
import numpy as np
import pytest
import timm
import torch
from helpers import CPU, image_job, same_weights, signal_at_call
from PIL import Image
from safetensors.torch import load_file, save_file

from envmap import EnvmapError, storage
from envmap.core.seeding import rng_for
from envmap.images.config import PRETRAINED_BACKBONE, DataConfig, EpisodeConfig
from envmap.images.data.datasets import open_images
from envmap.images.model.backbones import BackboneChoice, Pretrained
from envmap.images.model.network import ImageNetwork
from envmap.images.tasks.samplers import sample_episode
from envmap.images.tasks.views import TaskMaker
from envmap.learners.registry import LEARNERS

PARTIAL = {"size": 20}
STANDARD = {"task": "standard", "size": 32}
KINDS = {
    "placed": PARTIAL,
    "appended": PARTIAL | {"encoder": "appended"},
    "disjoint": {"size": 70, "crops": "disjoint"},
    "standard": STANDARD,
}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return made_up.folder(tmp_path_factory.mktemp("data"))


def flags(data, **options):
    pairs = ({"source": "folder", "data": data, "set": "validation_episodes=2"} | options).items()
    return [word for key, value in pairs for word in (f"--{key}".replace("_", "-"), value)]


def built(data, learner="poem", **options):
    job = image_job(data, learner, **options)
    network = ImageNetwork(job.plan, job.learner, CPU, fresh=True)
    episode = sample_episode(job.sources["folder"].pools["train"], job.plan.config.episodes, rng_for(3))
    return network, network.task_maker(job.sources["folder"]), episode


def assert_queries_stand_alone(learner, task):
    with torch.no_grad():
        posterior = learner.infer(task.support)
        together = learner.predict(posterior, task.queries)
        others_changed = replace(task.queries, patches=task.queries.patches.clone())
        others_changed.patches[1:] = 1
        torch.testing.assert_close(learner.predict(posterior, others_changed)[0], together[0], rtol=1e-4, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", LEARNERS)
def test_every_learner_fits_an_episode_and_answers_each_query_alone(name, kind, data):
    network, maker, episode = built(data, name, width=4, **KINDS[kind])
    learner, task, losses = network.learner, maker(episode, rng_for(0)), []
    optimizer = torch.optim.Adam(learner.parameters(), 1e-4)
    with torch.random.fork_rng([]):
        for _ in range(2 * learner.meta_trained):
            torch.manual_seed(0)
            losses.append(learner.loss(learner.infer(task.support), task))
            optimizer.zero_grad(), losses[-1].backward(), optimizer.step()
    # The first-order gradient is not the true one, so a single step need not go down.
    assert not losses or losses[1] < losses[0] or (name == "maml-first-order" and losses[1] != losses[0])
    assert_queries_stand_alone(learner.eval(), task)


@pytest.mark.slow
@pytest.mark.parametrize("architecture", ["test_resnet", "test_vit"])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("frozen", [False, True])
def test_pretrained_backbones_train_unless_frozen_and_leak_no_statistics(architecture, kind, frozen, data, weights):
    network, maker, episode = built(data, backbone=weights(architecture), frozen=frozen, input_size=32, **KINDS[kind])
    learner, task = network.train().learner, maker(episode, rng_for(0))
    (backbone,) = (module.model for module in network.modules() if isinstance(module, Pretrained))
    name, first = next((name, weight) for name, weight in backbone.named_parameters() if weight.dim() == 4)
    learner.loss(learner.infer(task.support), task).backward()
    assert first.equal(load_file(weights(architecture))[name])
    assert (first.grad is None) == frozen
    assert_queries_stand_alone(learner, task)


def training_gains(least, cli, options, *recipe):
    """Whether accuracy on test classes rises by `least` with one of three seeds, since one run depends on rounding."""

    def accuracy(seed, *settings):
        cli.json("fewshot", "train", *options, *settings, "--seed", seed, "--out", "run", "--force")
        return cli.json("fewshot", "eval", "run", "--episodes", 10)["accuracy"]["mean"]

    untrained = ("--steps", 1, "--learning-rate", 1e-9)
    return any(accuracy(seed, *recipe) - accuracy(seed, *untrained) > least for seed in range(3))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "recipe", "least_gain"),
    [
        ("placed", "--steps 60", 0.12),
        ("disjoint", "--steps 180", 0.1),
        # The small net starts on a plateau, which at the usual rate it leaves after 100 to 400 steps.
        ("standard", "--steps 300 --learning-rate 0.01 --set practice_ways=8", 0.25),
    ],
)
def test_training_helps_on_classes_that_it_never_saw(cli, tmp_path, kind, recipe, least_gain):
    options = flags(made_up.stripes(tmp_path / "stripes"), width=8, **KINDS[kind])
    assert training_gains(least_gain, cli, options, *recipe.split())
    accuracy = cli.json("fewshot", "eval", "run", "--episodes", 10, "--picture", "episode.png")["accuracy"]
    assert (accuracy["n"], accuracy["over"]) == (10, "episodes")
    with Image.open("episode.png") as picture:
        assert picture.height > 700
        assert np.asarray(picture).std() > 20


@pytest.mark.slow
@pytest.mark.parametrize("bfloat16", ["false", "true"])
def test_the_deep_net_learns_from_practice_episodes(cli, tmp_path, bfloat16):
    options = flags(made_up.stripes(tmp_path / "stripes"), width=4, **KINDS["standard"])
    deep = ("--backbone", "deep-conv", "--set", f"bfloat16={bfloat16}", "--set", "practice_ways=8")
    assert training_gains(0.25, cli, [*options, *deep], "--steps", 100)


@pytest.mark.slow
def test_a_stopped_run_resumes_to_the_same_weights(cli, data, tmp_path, monkeypatch):
    train = ("fewshot", "train", *flags(data, steps=12, width=4, encoder="appended", **PARTIAL))
    cli.json(*train, "--out", "whole")
    signal_at_call(monkeypatch, TaskMaker, "__call__", 5, signal.SIGINT)
    assert cli.run(*train, "--out", "broken")[0] == 130
    assert "has steps 12, not 13" in cli.error("fewshot", "train", "--out", "broken", "--resume", "--steps", 13)
    cli.json("fewshot", "train", "--out", "broken", "--resume")
    assert same_weights(tmp_path / "whole", tmp_path / "broken")


@pytest.mark.slow
def test_a_run_needs_no_weights_file_and_is_never_scored_on_its_training_classes(cli, data, weights, tmp_path):
    shutil.copy(weights(), tmp_path)
    options = flags(data, backbone="test_resnet.safetensors", steps=2, **STANDARD)
    cli.json("fewshot", "train", *options, "--frozen", "--out", "run")
    (tmp_path / "test_resnet.safetensors").unlink()
    assert cli.json("fewshot", "eval", "run", "--episodes", 2, "--ways", 2, "--shots", 1)["classes"] == 5
    trained_on = json.loads((tmp_path / "run/fewshot.json").read_text())["trained_on"]
    manifest = json.loads((tmp_path / "run/fewshot.json").read_text())
    manifest["config"]["data"]["split_seed"] = 1  # as when classes are added, and the split moves
    storage.write_json(tmp_path / "run/fewshot.json", manifest)
    new_split = open_images(DataConfig("folder", str(data), split_seed=1), EpisodeConfig("standard", 32), []).pools
    unknown = new_split["test"].classes.keys() - trained_on
    assert cli.json("fewshot", "eval", "run", "--episodes", 2, "--ways", 2)["classes"] == len(unknown) < 5


@pytest.mark.slow
def test_a_comparison(cli, data, weights, tmp_path):
    common = ("fewshot", "compare", *flags(data, backbone=weights(), steps=2, **STANDARD), "--frozen", "--out", "table")
    common += ("--seeds", 2, "--episodes", 4)
    rows = cli.json(*common, "--learners", "poem,finetune", "--jobs", 1)["learners"]
    assert list(rows) == ["poem", "finetune", "chance", "nearest-mean"]
    assert rows["poem"]["accuracy"]["over"] == "seeds"
    assert rows["chance"]["accuracy"]["mean"] == pytest.approx(0.2)
    assert rows["nearest-mean"]["accuracy"]["mean"] > 0.8
    alone = cli.json("fewshot", "eval", "table/learners/poem/seed-1", "--episodes", 4)["accuracy"]
    assert rows["poem"]["seeds"]["1"]["accuracy"] == alone
    assert rows["chance"]["difference_from_poem"]["accuracy"]["mean"] == pytest.approx(
        0.2 - rows["poem"]["accuracy"]["mean"]
    )
    for name in ("learning.png", "precisions.png", "episode.png"):
        assert f"](figures/{name})" in (tmp_path / "table/report.md").read_text()
        assert (tmp_path / "table/figures" / name).exists()
    assert "already trained" in cli.run(*common, "--learners", "poem", "--jobs", 1)[2]


@pytest.mark.slow
def test_the_paper_preset_has_the_papers_sizes(data, tmp_path):
    save_file(timm.create_model("resnet18").state_dict(), tmp_path / "resnet18.safetensors")
    network, maker, episode = built(data, preset="paper", backbone=str(tmp_path / "resnet18.safetensors"))
    shapes = [[tuple(layer.weight.shape) for layer in head[::3]] for head in network.learner.encoder.heads]
    assert shapes == [[(512, 516), (512, 512), (512, 512)]] * 2
    assert network.learner.encoder.backbone.side == 224
    assert maker(episode, rng_for(0)).support.views.poses[0].tolist() == [*episode.corners[0], 14, 14]


@pytest.mark.slow
def test_predict_labels_pictures_and_keeps_names_as_text(cli, weights, tmp_path):
    names = ["=1+1", "007", "<b>é|"]
    made_up.folder(tmp_path / "known", names, each=2)
    for way, file in enumerate(["@a.png", "b, c.JPG", "deep/d.webp"]):
        made_up.save(made_up.picture(way, 9), tmp_path / "new" / file)
    predict = ("fewshot", "predict", "--support", "known", "--query", "new", "--backbone", weights())
    predictions = cli.json(*predict)["predictions"]
    assert [each["label"] for each in predictions] == names
    assert all(sum(each["probabilities"].values()) == pytest.approx(1) for each in predictions)
    rows = list(csv.reader(cli.run(*predict, "--csv")[1].splitlines(), quoting=csv.QUOTE_NONNUMERIC))
    assert [row[:2] for row in rows[1:]] == [["'@a.png", "'=1+1"], ["b, c.JPG", "007"], ["deep/d.webp", "<b>é|"]]
    assert "| <b>é| " in cli.run(*predict)[1]
    (alone,) = cli.json(*predict, "--query", "new/@a.png")["predictions"]
    assert alone["probability"] == pytest.approx(predictions[0]["probability"], abs=1e-4)


@pytest.mark.slow
def test_the_published_backbone_gives_timms_own_features():
    try:
        ours = Pretrained(PRETRAINED_BACKBONE, None, True, BackboneChoice(PRETRAINED_BACKBONE))
    except EnvmapError:
        pytest.skip("needs a download from the Hugging Face Hub")
    theirs, image = (
        timm.create_model(PRETRAINED_BACKBONE, pretrained=True, num_classes=0).eval(),
        made_up.picture(0, 0, (224, 224)),
    )
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(theirs) | {"crop_pct": 1})
    torch.testing.assert_close(
        torch.tensor(next(ours.extract_features([np.array(image)[None]]))),
        theirs(prepare(image)[None]),
        atol=1e-4,
        rtol=1e-4,
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--source flowers", "holds no flowers"),
        ("--data absent", "no folder absent"),
        ("--size 28 --crops disjoint", "do not fit"),
        ("--ways 5", "--task standard"),
        ("--task standard --ways 9", "lower --ways"),
        ("--task standard --shots 6", "has 6 pictures, and episodes need 7"),
        ("--frozen", "pretrained backbone"),
        ("--backbone resnet81", "Did you mean resnet"),
        ("--backbone resnet18.no_such_tag", "Cannot load the backbone"),
        ("--backbone resnet18.pth", "pickle"),
        ("--backbone resnet18.safetensors", "Cannot load the backbone"),
        ("--backbone mine.safetensors", "Cannot tell which"),
        ("--preset paper --encoder placed", "appended"),
        ("--learner pome", "Did you mean poem"),
    ],
)
def test_bad_input_gets_one_plain_line_and_writes_nothing(cli, data, tmp_path, arguments, message):
    for name in ("resnet18.pth", "resnet18.safetensors", "mine.safetensors"):
        (tmp_path / name).touch()
    assert message in cli.error("fewshot", "train", *flags(data), "--out", "run", *arguments.split())
    assert not (tmp_path / "run").exists()


def test_maml_adapts_a_transformer(data, weights):
    network, maker, episode = built(
        data, "maml", backbone=weights("test_vit"), input_size=32, ways=2, shots=1, **STANDARD
    )
    task = maker(episode, rng_for(0))
    network.learner.loss(network.learner.infer(task.support), task).backward()
    assert network.learner.encoder.backbone.model.blocks[0].attn.qkv.weight.grad.abs().sum() > 0


@pytest.mark.parametrize("told_by", ["tag", "config"])
def test_a_backbone_from_a_file_has_its_own_checkpoints_normalisation(tmp_path, told_by):
    name = "tf_efficientnet_b0"  # whose default checkpoint has ImageNet's statistics
    path = tmp_path / (f"{name}.ap_in1k.safetensors" if told_by == "tag" else "model.safetensors")
    save_file(timm.create_model(name).state_dict(), path)
    if told_by == "config":
        storage.write_json(
            tmp_path / "config.json", {"architecture": name, "pretrained_cfg": {"mean": [0.5] * 3, "std": [0.5] * 3}}
        )
    backbone = Pretrained(name, 32, True, BackboneChoice.parse(str(path)))
    assert backbone.mean.flatten().tolist() == backbone.std.flatten().tolist() == [0.5] * 3
