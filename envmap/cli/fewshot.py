"""`envmap fewshot`."""

from functools import partial
from pathlib import Path

from typer import Typer

from envmap.cli import options as o
from envmap.cli.commands import REQUIRED, add_command, argument, option, switch
from envmap.errors import require_extra
from envmap.images.config import (
    DEEP_BACKBONE,
    DEFAULT_LEARNERS,
    PRETRAINED_BACKBONE,
    SMALL_BACKBONE,
    TEST_EPISODES,
    Crops,
    SourceName,
    TaskName,
)

JOBS = "envmap.workflows.fewshot"

IMAGES = (
    option(
        "source", str | None, None, "Meta-Dataset sources such as birds,flowers; all; or folder for your own.", "NAMES"
    ),
    option("data", str | None, None, "The source's folder, the one above it, or an archive.", "DIR"),
    option("splits", str | None, None, "Holds Meta-Dataset's split files. Default: DATA/splits.", "DIR"),
    option("crops", Crops | None, None, "Whether queries may overlap the support. Default: random."),
    option("ways", int | None, None, "Classes in a standard episode. Default: varying, as in Meta-Dataset."),
    option("shots", int | None, None, "Support images per class. Default: varying, as in Meta-Dataset."),
)
INPUT_SIZE = option("input_size", int | None, None, "The side at which a pretrained backbone reads a view.")
EPISODES = option("episodes", int, TEST_EPISODES, "How many episodes to score.")
RECIPE = (
    *IMAGES,
    option("split_seed", int | None, None, "Splits a folder's classes. Default: 0."),
    option("task", TaskName | None, None, "Match crops to their image (default), or classify whole images."),
    option("size", int | None, None, "Images' side in pixels. Default: 126; for partial 84, or 28 for Omniglot."),
    o.ENCODER,
    option(
        "backbone",
        str | None,
        None,
        f"{SMALL_BACKBONE} (default), {DEEP_BACKBONE}, a timm name or a .safetensors file.",
        "NAME|FILE",
    ),
    switch("frozen", "Train only what follows a pretrained backbone.", None),
    INPUT_SIZE,
    o.PRESET,
    option("width", int | None, None, "The channels of the small conv net's first layer."),
    option("steps", int | None, None, "Training steps. Default: by task and backbone."),
    o.LEARNING_RATE,
)

DOWNLOAD = (
    option("source", SourceName, REQUIRED, "One of Meta-Dataset's sources."),
    option("data", Path, REQUIRED, "The folder to put it under.", "DIR"),
    option("splits", Path | None, None, "Already holds the split file.", "DIR"),
    switch("splits_only", "Fetch the split file alone."),
    option("mirror", str | None, None, "Fetch the same file names from here.", "URL"),
    switch("resume", "Implied: a broken transfer always goes on."),
)
TRAIN = (o.OUT, o.LEARNER, *RECIPE, o.RUN_SEED, *o.SETTINGS, o.THREADS, o.DEVICE, *o.RESUMING)
EVAL = (
    argument("model", Path, "MODEL", "A folder made by fewshot train."),
    *IMAGES,
    EPISODES,
    o.SCORED_SPLIT,
    o.SEED,
    option("picture", Path | None, None, "Also draw the first episode, as a .png.", "FILE"),
    o.OWN_LEARNER,
    o.DEVICE,
)
COMPARE = (*o.comparing(DEFAULT_LEARNERS), *RECIPE, EPISODES, o.DEVICE)
PREDICT = (
    option("support", Path, REQUIRED, "One folder of example pictures for each class.", "DIR"),
    option("query", Path, REQUIRED, "The pictures to label, or one of them.", "DIR"),
    option("backbone", str, PRETRAINED_BACKBONE, "A timm name or a weights file.", "NAME|FILE"),
    INPUT_SIZE,
    option("model", Path | None, None, "In place of a backbone, a folder made by fewshot train.", "DIR"),
    o.OWN_LEARNER,
    option("sheet", Path | None, None, "Also draw a contact sheet, least sure first.", "FILE"),
    o.DEVICE,
)

app = Typer(name="fewshot", help="Few-shot image recognition, with the same learners.", rich_markup_mode=None)
add = partial(add_command, app)
add("download", "Fetch and unpack a source, with Meta-Dataset's split file.", f"{JOBS}.download:download", DOWNLOAD)
add("train", "Train a learner, and score it on validation classes.", "envmap.fewshot:train", TRAIN)
add(
    "eval",
    "Score a run. The images and episodes default to its own.",
    "envmap.fewshot:evaluate",
    EVAL,
    "envmap.cli.output:leaderboard_lines",
)
add(
    "compare",
    "Train learners by seeds on the same episodes, and write a report.",
    "envmap.fewshot:compare",
    COMPARE,
    f"{JOBS}.compare:TABLE.lines",
)
add(
    "predict",
    "Label your own pictures from a few examples, with no training.",
    "envmap.fewshot:predict",
    PREDICT,
    f"{JOBS}.predict:table_lines",
    csv_lines=f"{JOBS}.predict:csv_lines",
)


@app.callback()
def check_installed() -> None:
    require_extra("images", "timm", "torchvision")
