import shutil

import made_up_images as made_up
import numpy as np
import pytest
import torch
from helpers import ROOT
from PIL import Image

from envmap import EnvmapError
from envmap.images.class_beliefs import ClassBeliefs, left_out_logits
from envmap.images.config import ClassifierConstants
from envmap.workflows.fewshot.classifier import Classifier

CONSTANTS = ClassifierConstants()
STORED = ROOT / "tests/fixtures/v1/classifier"


def clusters(counts, seed=0, nuisance=0.0):
    """Unit features round fixed centres, which also vary along one shared direction."""
    centres, rng = np.random.default_rng(0).normal(size=(len(counts) + 1, 64)), np.random.default_rng(seed)
    labels = np.arange(len(counts)).repeat(counts)
    noise = rng.normal(size=(len(labels), 64)) + nuisance * rng.normal(size=(len(labels), 1)) * (
        centres[0] - centres[1]
    )
    return torch.nn.functional.normalize(torch.tensor(centres[labels] + noise), dim=1), torch.tensor(labels)


@pytest.fixture
def classifier(weights, tmp_path):
    return Classifier.from_folder(made_up.folder(tmp_path / "known", ["a", "b", "c"], each=3), weights(), input_size=32)


def test_precision_counts_examples_and_a_new_class_is_unknown():
    beliefs = ClassBeliefs.fit(*clusters([1, 20, 5]), CONSTANTS)
    np.testing.assert_allclose(beliefs.belief.precision[:, 0], np.add([1, 20, 5], CONSTANTS.prior_precision))
    queries, truth = clusters([30] * 4, seed=1)
    answers = beliefs.answer(queries)
    assert (answers.logits.argmax(dim=1) == truth)[truth < 3].float().mean() > 0.95
    assert answers.unknown(CONSTANTS)[truth == 3].median() > answers.unknown(CONSTANTS)[truth < 3].quantile(0.9)


def test_it_learns_to_ignore_what_varies_within_classes():
    (examples, labels), (queries, truth) = (clusters([60] * 3, seed, nuisance=0.5) for seed in (1, 2))
    whitening = ClassBeliefs.fit(examples, labels, CONSTANTS).whitening
    assert whitening.gains[0] < 0.7 * whitening.gains[10]
    np.testing.assert_allclose(whitening(whitening.centre[None]), 0, atol=1e-9)
    assert (ClassBeliefs.fit(examples, labels, CONSTANTS).answer(queries).logits.argmax(dim=1) == truth).sum() > 130


def test_a_left_out_example_does_not_vouch_for_itself():
    features = torch.nn.functional.normalize(torch.randn(120, 256, generator=torch.Generator().manual_seed(0)), dim=1)
    labels = torch.arange(120) % 4
    assert (ClassBeliefs.fit(features, labels, CONSTANTS).answer(features).logits.argmax(dim=1) == labels).all()
    assert (left_out_logits(features, labels, CONSTANTS).argmax(dim=1) == labels).float().mean() < 0.35


def test_every_way_of_holding_a_picture_gives_the_same(classifier, tmp_path):
    image = made_up.picture(1, 9)
    made_up.save(image, tmp_path / "new/one.png")
    array, path = np.array(image), tmp_path / "new/one.png"
    tensor = torch.tensor(array).permute(2, 0, 1)
    forms = [path, str(path), path.parent, image, image.convert("RGBA"), array, array[None], array / 255, tensor / 255]
    found = classifier.predict(each for each in forms)
    assert found.labels == ["b"] * len(forms)
    assert classifier.predict(array).probabilities.shape == (1, 3)
    np.testing.assert_allclose(found.unknown, found.unknown[0], atol=1e-3)


def test_one_at_a_time_equals_all_at_once_and_survives_saving(classifier, weights, tmp_path):
    slowly = Classifier(weights(), input_size=32)
    for number, way in np.ndindex(3, 3):
        slowly.add("abc"[way], made_up.picture(way, number))
    slowly.save(tmp_path / "saved.safetensors")
    queries = [made_up.picture(way, 9) for way in range(4)]
    ours, theirs = (each.predict(queries) for each in (classifier, Classifier.load(tmp_path / "saved.safetensors")))
    np.testing.assert_allclose(ours.probabilities, theirs.probabilities, atol=1e-3)
    with pytest.raises(EnvmapError, match="other weights"):
        Classifier.load(tmp_path / "saved.safetensors", weights("test_vit"))


def test_a_released_classifier_opens_with_its_model():
    classifier = Classifier.load(STORED / "classifier.safetensors", model=STORED / "run")
    assert classifier.predict([made_up.picture(way, 9) for way in (2, 0, 1)]).labels == ["c", "a", "b"]


def test_a_bad_picture_is_named_and_adds_nothing(classifier, tmp_path):
    (tmp_path / "cut.png").write_bytes(b"\x89PNG")
    before = repr(classifier)
    good = made_up.picture(0, 0)
    for pictures, cause in (
        ([good, tmp_path / "cut.png"], "cut.png is not a whole"),
        ([good, "absent.jpg"], "no picture absent.jpg"),
        ([good, np.zeros((9, 9, 9))], "Picture 1 has shape"),
        (-np.ones((9, 9)), "negative"),
        ([], "no pictures"),
        (None, "not NoneType"),
    ):
        with pytest.raises(EnvmapError, match=cause):
            classifier.add("d", pictures)
    assert repr(classifier) == before


@pytest.mark.slow
def test_the_command_names_a_mislabelled_example_and_draws_a_sheet(cli, weights, tmp_path):
    made_up.folder(tmp_path / "known", ["$a$", "b", "c"])
    shutil.move(tmp_path / "known/b/0.png", tmp_path / "known/c/stray.png")
    predict = ("fewshot", "predict", "--support", "known", "--query", "known/$a$", "--backbone", weights())
    result = cli.json(*predict, "--input-size", 32, "--sheet", "sheet.png")
    assert [(each["file"], each["looks_like"]) for each in result["suspects"]] == [("c/stray.png", "b")]
    assert result["leave_one_out_accuracy"]["mean"] == pytest.approx(17 / 18)
    assert all(0 <= each["unknown"] < 0.5 for each in result["predictions"])
    assert Image.open("sheet.png").width > 1000
    assert "would overwrite" in cli.error(*predict, "--sheet", "known/b/1.png")


def test_the_command_answers_none_of_these_and_scores_queries_in_folders(cli, weights, tmp_path):
    made_up.folder(tmp_path / "known", ("a", "b"))
    shutil.copytree(tmp_path / "known", tmp_path / "new")
    (tmp_path / "new/other").mkdir()
    Image.fromarray(np.random.default_rng(0).integers(256, size=(40, 40, 3), dtype=np.uint8)).save("new/other/0.png")
    command = ("fewshot", "predict", "--support", "known", "--query", "new", "--backbone", weights())
    result = cli.json(*command)
    answers = {each["file"]: each["answer"] for each in result["predictions"]}
    assert answers.pop("other/0.png") is None
    assert all(answer == file[0] for file, answer in answers.items())
    assert (result["accuracy"]["mean"], result["accuracy"]["n"]) == (1, len(answers) + 1)
    assert "none of these" in cli.text(*command)
