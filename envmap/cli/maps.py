"""The map track's commands."""

from functools import partial
from pathlib import Path

from typer import Typer

from envmap.cli import options as o
from envmap.cli.commands import REQUIRED, add_command, argument, option, switch
from envmap.config import (
    COLLECTED_EPISODES,
    COLLECTED_PICTURE_EPISODES,
    COMPARED_STEPS,
    DEFAULT_ENV,
    DEFAULT_LEARNERS,
    EXPLORE_FOLDER,
    EXPLORED_BUILDINGS,
    INEXACT_STEPS,
    KEYBOARD,
    LOG_METRES,
    MOST_MLP_CELLS,
    PROBE_FOLDER,
    PROBE_STEPS,
    RENDERED_STEPS,
    SURE_GUESS,
    WATCHED_STEPS_PER_SECOND,
    EvalConfig,
    ExploreConfig,
    Form,
    GoalConfig,
    NoReturn,
    PoseConfig,
    PoseSource,
    ProbeConfig,
    Schedule,
    Split,
    SplitRule,
)

JOBS = "envmap.workflows.maps"

WORLD = (o.ENV, o.ENV_ARGS)
DATA = option("data", Path | None, None, "In place of --env: a folder of a World's episodes.", "DIR")
SENSOR = (
    option(
        "sensor",
        str | None,
        None,
        "symbolic, pixels, noisy, camera, range or MODULE:CLASS. Default: the model's own, else symbolic.",
        "NAME",
    ),
    option("sensor_args", str | None, None, "Arguments for the sensor, such as its noise.", "JSON"),
)
POSE = (
    option("pose", PoseSource, PoseConfig.pose, "Where the mapper's poses come from, after the first."),
    option("slip", float, PoseConfig.slip, "The chance that an action does nothing, and nobody is told.", "P"),
    option("particles", int, PoseConfig.particles, "The most that --pose tracked keeps."),
)
WALKERS = (o.SUPPORT, o.QUERY, o.ALLOW_PICKLE)
MAZE_SEED = option("seed", int, 0, "Picks the test mazes.")
AT_WORK = (
    o.MODEL,
    *WORLD,
    *SENSOR,
    *POSE,
    option("until_errors", float | None, None, "End a walk once the mapper expects fewer than X wrong cells.", "X"),
    o.ALLOW_PICKLE,
    o.OWN_LEARNER,
    o.DEVICE,
)
NETWORK = (
    o.ENCODER,
    option(
        "form",
        Form | None,
        None,
        f"mlp fits one grid and view size; conv and unet take any. Default: mlp up to {MOST_MLP_CELLS} cells.",
    ),
    o.PRESET,
    option("width", int | None, None, "Of the encoder's hidden layers; with --preset paper, its conv channels."),
    o.LEARNING_RATE,
    option("split", SplitRule | None, None, "Keep test mazes apart by layout (default) or, as the paper, by seed."),
)
STEPS = option(
    "steps",
    int | None,
    None,
    f"The mapper's training steps. Default: {Schedule.steps}, or {INEXACT_STEPS} with an inexact sensor.",
)
SCORING = (
    option("tasks", Path | None, None, "Score the tasks in this file.", "FILE"),
    option("episodes", int | None, None, f"How many tasks to score. Default: {EvalConfig.tasks}, or all of --tasks."),
    switch("paste", "Paste seen cells over the decoder's map before scoring."),
)

SAMPLES = option("samples", int, 0, "Also show so many maps that could be true.")
DEMO = (
    o.ENV,
    option("seed", int | None, None, "Picks the test maze. Default: a typical one."),
    SAMPLES,
    option("out", Path, Path("map.gif"), "The GIF to write.", "FILE"),
    o.DEVICE,
)
RENDER = (
    option("out", Path, REQUIRED, "A walk as .gif, .mp4, .pdf or .svg, or a .png gallery of ten maps.", "FILE"),
    option("agent", str | None, None, "Default: a shipped one, or frontier.", "AGENT", "--agent"),
    MAZE_SEED,
    option("steps", int, RENDERED_STEPS, "Stop a walk after this many steps."),
    option("show", str | None, None, "The steps to draw, such as 0,5,10-20,last or 0-last:10.", "STEPS"),
    option("speed", float | None, None, "A film's frames per second. Default: 3.6, or 10 for a long one."),
    SAMPLES,
    DATA,
    option("paste", bool, True, "Show the likeliest whole map, or the decoder's cell by cell with nothing pasted."),
    *AT_WORK,
)
WATCH = (
    option("agent", str | None, None, "Default: a shipped one, or frontier.", f"AGENT|{KEYBOARD}"),
    MAZE_SEED,
    option("speed", int, WATCHED_STEPS_PER_SECOND, "The agent's steps per second, at most."),
    SAMPLES,
    *AT_WORK,
)
EXPLORE = (
    option(
        "agents",
        str | None,
        None,
        "Comma-separated. Default: the scripted explorers and the world's shipped ones.",
        "AGENTS",
        "--agents",
    ),
    option(
        "episodes",
        int | None,
        None,
        f"Walks for each agent. Default: {ExploreConfig.episodes}, or {EXPLORED_BUILDINGS} in buildings.",
    ),
    option("steps", int, ExploreConfig.steps, "The budget of each walk."),
    option("out", Path, Path(EXPLORE_FOLDER), "For the report, the plot and the GIF.", "DIR"),
    o.SCORED_SPLIT,
    o.SEED,
    *AT_WORK,
)
PROBE = (
    argument("agent", str | None, "[AGENT]", "A trained agent, an SB3 zip, or MODULE:CLASS with features().", None),
    *WORLD,
    option("features", Path | None, None, "In place of AGENT: np.savez of an array for each stored episode.", "FILE"),
    option("episodes", str, str(ProbeConfig.episodes), "Training walks, or with --features their folder.", "N|DIR"),
    option(
        "steps", int | None, None, f"Of each walk, at most. Default: {ProbeConfig.steps}, or all that a World stored."
    ),
    option("probe_steps", int, PROBE_STEPS, "Training steps of each probe."),
    option("mapper", str | None, None, "To compare with. Default: the world's shipped one.", "MODEL"),
    option("out", Path, Path(PROBE_FOLDER), "For the report, the plot and the GIF.", "DIR"),
    o.SEED,
    o.ALLOW_PICKLE,
    o.DEVICE,
)
COLLECT = (
    o.OUT,
    *WORLD,
    *SENSOR,
    option(
        "episodes", int | None, None, f"Default: {COLLECTED_EPISODES}, or {COLLECTED_PICTURE_EPISODES} of pictures."
    ),
    option("split", Split | None, None, "Of the layouts. Default: train, or any in a World."),
    option("steps", int | None, None, "Stop each walk after this many steps."),
    option("jobs", int, 1, "Processes that share the work."),
    *WALKERS,
    o.RUN_SEED,
    o.DEVICE,
    *o.RESUMING,
)
TRAIN = (
    o.OUT,
    option("env", str | None, None, f"As in other commands, or several with commas. Default: {DEFAULT_ENV}.", "IDS"),
    o.ENV_ARGS,
    *SENSOR,
    option("data", Path | None, None, "Train on episodes that were collected, written or imported.", "DIR"),
    option("start_from", str | None, None, "Adapt this mapper, by default in a fifth of the steps.", "MODEL", "--from"),
    o.LEARNER,
    *NETWORK,
    switch("census", "Let the decoder learn that there is just one of a thing, such as a goal.", None),
    STEPS,
    option("settler_steps", int | None, None, "Further steps, for whole maps. Default: an eighth of --steps."),
    *WALKERS,
    o.RUN_SEED,
    *o.SETTINGS,
    o.THREADS,
    o.DEVICE,
    *o.RESUMING,
)
COMPARE = (
    *o.comparing(DEFAULT_LEARNERS),
    switch("suite", "Run the six fixed tasks of the benchmark suite, and sum them up."),
    *WORLD,
    *SENSOR,
    option("steps", int | None, None, f"Training steps of every run. Default: {COMPARED_STEPS}."),
    *NETWORK,
    *SCORING,
    *POSE,
    *WALKERS,
    o.DEVICE,
)
PIPELINE = (
    o.OUT,
    *WORLD,
    *SENSOR,
    STEPS,
    option("agent_steps", int | None, None, "Each agent's env steps. Default: its role's recipe."),
    option("episodes", int | None, None, "How many test tasks to score."),
    o.RUN_SEED,
    *o.SETTINGS,
    o.JOBS,
    o.DEVICE,
    *o.RESUMING,
)
EVAL = (
    argument("model", str, "MODEL", "A shipped mapper, a run folder or a reference."),
    *WORLD,
    DATA,
    *SENSOR,
    *SCORING,
    *POSE,
    o.SCORED_SPLIT,
    o.SEED,
    option("whole_maps", bool, True, "Score the likeliest maps and samples too, which takes longer."),
    option("walked", float, 1.0, "Score after this share of each support walk.", "SHARE"),
    option("passes", int, 1, "Take each support walk so many times over."),
    option("against", str, "", "Also give paired differences from these, comma-separated.", "MODELS"),
    *WALKERS,
    o.OWN_LEARNER,
    o.DEVICE,
)


IMPORT = (argument("files", Path, "FILES", "A folder of the benchmark's .npz files, or one."), o.OUT, o.FORCE)

COMPLETE = (
    argument("plan", Path, "MAP|LOG", "A ROS .yaml, a picture or a .txt maze; or a ROS bag or a CARMEN log."),
    option("out", Path, REQUIRED, "The predicted map. Its confidence goes beside it.", "FILE"),
    option("mapper", str | None, None, "Default: robot-maps, or minigrid for a maze.", "MODEL"),
    option("picture", Path | None, None, "What is predicted, and where to look next. Default: beside --out.", "FILE"),
    option(
        "resolution",
        float | None,
        None,
        f"Metres a pixel, for a map that does not say. For a log: {LOG_METRES}.",
        "METRES",
    ),
    option("pose", str | None, None, "The robot's place in metres. Default: a log's last, or amid the floor.", "X,Y"),
    option("radius", float, GoalConfig.radius, "The robot's, in metres.", "R"),
    option("film", Path | None, None, "A .gif or .mp4 of a log's map and its prediction growing.", "FILE"),
    option("topic", str | None, None, "The scans to read, if a bag has several.", "NAME"),
    option("until", int | None, None, "Read only so many of a log's scans.", "N"),
    option("no_return", NoReturn, "nothing", "What a log's ray with no return shows."),
    option("sample", int | None, None, "Draw one whole floor that could be true, with closed rooms.", "SEED"),
    option("sure", float, SURE_GUESS, "The chance from which a guess is saved. Others stay unknown.", "P"),
    o.DEVICE,
)


def add_commands(app: Typer) -> None:
    """They stand at the top level."""
    add = partial(add_command, app)
    add(
        "demo",
        "Map an unseen maze with the shipped models, as a GIF.",
        f"{JOBS}.render:demo",
        DEMO,
        f"{JOBS}.render:lines",
    )
    add(
        "render",
        "Draw an agent or a mapper at work, as a GIF or a figure.",
        "envmap:render",
        RENDER,
        f"{JOBS}.render:lines",
    )
    add("watch", "Watch the map grow in a window, or walk the maze yourself.", "envmap:watch", WATCH)
    add(
        "explore",
        "Compare explorers by how soon they get the map right.",
        "envmap:explore",
        EXPLORE,
        f"{JOBS}.explore:lines",
    )
    add("probe", "Decode the map inside an agent's features.", "envmap:probe", PROBE, f"{JOBS}.probe:lines")
    add(
        "complete",
        "Predict the unknown part of a robot's map.",
        f"{JOBS}.complete:complete_file",
        COMPLETE,
        f"{JOBS}.complete:lines",
    )
    add("collect", "Store walks, for `train --data`.", "envmap:collect", COLLECT)
    add("import", "Store Memory Maze's NPZ files as episodes.", "envmap:import_memory_maze", IMPORT)
    add("train", "Train a learner, its map decoder and its settler.", "envmap:train", TRAIN)
    add(
        "compare",
        "Train learners by seeds on the same tasks, and write a report.",
        "envmap:compare",
        COMPARE,
        f"{JOBS}.compare:lines",
    )
    add("pipeline", "Make agents, a mapper, scores and pictures from nothing.", "envmap:pipeline", PIPELINE)
    add("eval", "Score recognition, maps and calibration.", "envmap:evaluate", EVAL, "envmap.cli.output:score_lines")
    add(
        "list",
        "List the shipped models, the learners and the references.",
        f"{JOBS}.catalogue:catalogue",
        (),
        "envmap.cli.output:catalogue_lines",
    )
