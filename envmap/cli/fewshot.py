"""`envmap fewshot`."""

from dataclasses import fields
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, Typer

from envmap.cli import options as o
from envmap.cli.output import show
from envmap.config import COMPARED_SEEDS, Split
from envmap.errors import require
from envmap.images.config import PRETRAINED_BACKBONE, SMALL_BACKBONE, TEST_EPISODES, Crops, SourceName, TaskName

if TYPE_CHECKING:
    from envmap.workflows.fewshot.settings import Settings

app = Typer(help="Few-shot image recognition, with the same learners.", rich_markup_mode=None)

Source = Annotated[SourceName | None, Option(metavar="NAME", help="A Meta-Dataset source, or folder for your own.")]
Data = Annotated[str | None, Option(metavar="DIR", help="The source's folder, the one above it, or an archive.")]
Splits = Annotated[str | None, Option(metavar="DIR", help="Holds Meta-Dataset's split files. Default: DATA/splits.")]
SplitSeed = Annotated[int | None, Option(help="Splits a folder's classes. Default: 0.")]
TaskKind = Annotated[TaskName | None, Option(help="Match crops to their image (default), or classify whole images.")]
CropMode = Annotated[Crops | None, Option(help="Whether queries may overlap the support. Default: random.")]
Ways = Annotated[int | None, Option(help="Classes in a standard episode. Default: varying, as in Meta-Dataset.")]
Shots = Annotated[int | None, Option(help="Support images per class. Default: varying, as in Meta-Dataset.")]
Size = Annotated[int | None, Option(help="Images' side in pixels. Default: 126; for partial 84, or 28 for Omniglot.")]
Backbone = Annotated[
    str | None, Option(metavar="NAME|FILE", help=f"{SMALL_BACKBONE} (default), a timm name or a .safetensors file.")
]
Frozen = Annotated[bool | None, Option("--frozen", help="Train only what follows a pretrained backbone.")]
InputSize = Annotated[int | None, Option(help="The side at which a pretrained backbone reads a view.")]
Width = Annotated[int | None, Option(help="The channels of the small conv net's first layer.")]
Steps = Annotated[int | None, Option(help="Training steps. Default: by task and backbone.")]
Episodes = Annotated[int, Option(help="How many episodes to score.")]


def _settings(options: dict[str, Any]) -> "Settings":
    """From a command's own arguments, by name."""
    from envmap.workflows.fewshot.settings import Settings

    return Settings(**{field.name: options.get(field.name) for field in fields(Settings)})


@app.callback()
def check_installed() -> None:
    require(find_spec("timm"), "The image track is an extra. In envmap's folder, run: pip install '.[images]'")


@app.command()
def download(
    source: Annotated[
        SourceName, Option(metavar="NAME", help="aircraft, birds, flowers, fungi, omniglot or textures.")
    ],
    data: Annotated[Path, Option(metavar="DIR", help="The folder to put it under.")],
    splits: Annotated[Path | None, Option(metavar="DIR", help="Already holds the split file.")] = None,
    splits_only: Annotated[bool, Option("--splits-only", help="Fetch the split file alone.")] = False,
    mirror: Annotated[str | None, Option(metavar="URL", help="Fetch the same file names from here.")] = None,
    resume: Annotated[bool, Option("--resume", help="Implied: a broken transfer always goes on.")] = False,
    as_json: o.Json = False,
) -> None:
    """Fetch and unpack a source, with Meta-Dataset's split file."""
    from envmap.workflows.fewshot.download import download

    show(lambda: download(source, data, splits, splits_only, mirror), as_json)


@app.command()
def train(
    out: o.OutFolder,
    source: Source = None,
    data: Data = None,
    splits: Splits = None,
    split_seed: SplitSeed = None,
    task: TaskKind = None,
    crops: CropMode = None,
    ways: Ways = None,
    shots: Shots = None,
    size: Size = None,
    learner: o.LearnerName = None,
    encoder: o.Encoder = None,
    backbone: Backbone = None,
    frozen: Frozen = None,
    input_size: InputSize = None,
    preset: o.PresetName = None,
    width: Width = None,
    steps: Steps = None,
    learning_rate: o.LearningRate = None,
    seed: o.RunSeed = None,
    threads: o.Threads = None,
    device: o.Device = "auto",
    resume: o.Resume = False,
    force: o.Force = False,
    as_json: o.Json = False,
) -> None:
    """Train a learner, and score it on validation classes."""
    settings = _settings(locals())
    from envmap.workflows.fewshot.train import train

    show(lambda: train(settings, out, learner, seed, threads, device, resume, force), as_json)


@app.command("eval")
def evaluate(
    model: Annotated[Path, Argument(metavar="MODEL", help="A folder made by fewshot train.")],
    source: Source = None,
    data: Data = None,
    splits: Splits = None,
    crops: CropMode = None,
    ways: Ways = None,
    shots: Shots = None,
    episodes: Episodes = TEST_EPISODES,
    split: Annotated[Split, Option(help="The classes to score on.")] = "test",
    seed: o.Seed = 0,
    picture: Annotated[Path | None, Option(metavar="FILE", help="Also draw the first episode, as a .png.")] = None,
    learner: o.OwnLearner = None,
    device: o.Device = "auto",
    as_json: o.Json = False,
) -> None:
    """Score a run. The images and episodes default to its own."""
    settings = _settings(locals())
    from envmap.workflows.fewshot.evaluate import evaluate

    show(lambda: evaluate(model, settings, episodes, split, seed, picture, learner, device), as_json)


@app.command()
def compare(
    out: o.OutFolder,
    source: Source = None,
    data: Data = None,
    splits: Splits = None,
    split_seed: SplitSeed = None,
    task: TaskKind = None,
    crops: CropMode = None,
    ways: Ways = None,
    shots: Shots = None,
    size: Size = None,
    learners: o.Learners = "poem,protonet",
    seeds: o.Seeds = COMPARED_SEEDS,
    seed: o.FirstSeed = 0,
    encoder: o.Encoder = None,
    backbone: Backbone = None,
    frozen: Frozen = None,
    input_size: InputSize = None,
    preset: o.PresetName = None,
    width: Width = None,
    steps: Steps = None,
    learning_rate: o.LearningRate = None,
    episodes: Episodes = TEST_EPISODES,
    jobs: o.Jobs = None,
    device: o.Device = "auto",
    resume: o.ImpliedResume = False,
    force: o.Retrain = False,
    as_json: o.Json = False,
) -> None:
    """Train learners by seeds on the same episodes, and write a report."""
    settings = _settings(locals())
    from envmap.training.runs import check_flags
    from envmap.workflows.fewshot.compare import REPORT, compare

    check_flags(resume, force)
    names = o.names_in(learners)
    show(lambda: compare(settings, out, names, seeds, seed, episodes, jobs, device, force), as_json, REPORT.lines)


@app.command()
def predict(
    support: Annotated[Path, Option(metavar="DIR", help="One folder of example pictures for each class.")],
    query: Annotated[Path, Option(metavar="DIR", help="The pictures to label, or one of them.")],
    backbone: Annotated[str, Option(metavar="NAME|FILE", help="A timm name or a weights file.")] = PRETRAINED_BACKBONE,
    input_size: InputSize = None,
    device: o.Device = "auto",
    as_csv: Annotated[bool, Option("--csv", help="Print CSV, with every class's probability.")] = False,
    as_json: o.Json = False,
) -> None:
    """Label your own pictures from a few examples, with no training."""
    from envmap.workflows.fewshot.predict import csv_lines, predict, table_lines

    require(not (as_csv and as_json), "--csv and --json contradict each other. Give one of them.")
    show(lambda: predict(support, query, backbone, input_size, device), as_json, csv_lines if as_csv else table_lines)
