"""`envmap agent`."""

from typer import Typer

from envmap.cli import options as o
from envmap.cli.commands import add_command, argument, option
from envmap.config import AGENT_EPISODES, MAZE_EPISODES, AgentInput, BonusName, Role

TRAIN = (
    o.OUT,
    o.ENV,
    o.ENV_ARGS,
    option("role", Role | None, None, "Reach the goal (default), or explore."),
    option(
        "input", AgentInput | None, None, "Routes on the map (default), the view, seen cells, or the mapper's belief."
    ),
    option("bonus", BonusName | None, None, "Pay for new poses (an explorer's default), less entropy, or discoveries."),
    option("mapper", str | None, None, "For belief and information. Default: the world's shipped one.", "MODEL"),
    option("steps", int | None, None, "Env steps. Default: by the recipe, and on routes by the locked doors."),
    o.RUN_SEED,
    *o.SETTINGS,
    o.DEVICE,
    *o.RESUMING,
)
EVAL = (
    argument("agent", str, "AGENT", "A name, a folder, an SB3 zip or MODULE:POLICY."),
    o.ENV,
    o.ENV_ARGS,
    option(
        "episodes",
        int | None,
        None,
        f"How many walks to score. Default: {AGENT_EPISODES}, or {MAZE_EPISODES} in Memory Maze.",
    ),
    o.SCORED_SPLIT,
    o.SEED,
    o.ALLOW_PICKLE,
)

app = Typer(name="agent", help="Train and score the agents that walk the worlds.", rich_markup_mode=None)
add_command(app, "train", "Train a PPO agent, and score it on validation layouts.", "envmap:train_agent", TRAIN)
add_command(app, "eval", "Score an agent: success, return, path ratio and coverage.", "envmap:evaluate_agent", EVAL)
