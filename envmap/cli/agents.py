"""`envmap agent`."""

from typing import Annotated

from typer import Argument, Option, Typer

from envmap.cli import options as o
from envmap.cli.output import show
from envmap.config import AGENT_EPISODES, AgentInput, Bonus, Role

app = Typer(help="Train and score the agents that walk the worlds.", rich_markup_mode=None)


@app.command()
def train(
    out: o.OutFolder,
    env: o.Env = None,
    role: Annotated[Role | None, Option(help="Reach the goal (default), or explore.")] = None,
    input: Annotated[
        AgentInput | None, Option(help="The latest view, the cells seen so far (default), or the mapper's belief.")
    ] = None,
    bonus: Annotated[
        Bonus | None, Option(help="Pay for new poses (an explorer's default), or for the drop in map entropy.")
    ] = None,
    mapper: Annotated[
        str | None, Option(metavar="MODEL", help="For belief and information. Default: the world's shipped one.")
    ] = None,
    steps: Annotated[int | None, Option(help="Env steps. Default: the role's recipe.")] = None,
    seed: o.RunSeed = None,
    env_args: o.EnvArgs = None,
    device: o.Device = "auto",
    resume: o.Resume = False,
    force: o.Force = False,
    as_json: o.Json = False,
) -> None:
    """Train a PPO agent, and score it on validation layouts."""
    from envmap.workflows.maps.agents import train_agent

    arguments = o.env_args_of(env_args)
    show(
        lambda: train_agent(env, role, out, steps, seed, arguments, device, resume, force, input, bonus, mapper),
        as_json,
    )


@app.command("eval")
def evaluate(
    agent: Annotated[str, Argument(metavar="AGENT", help="A name, a folder, an SB3 zip or MODULE:POLICY.")],
    env: o.Env = None,
    episodes: Annotated[int, Option(help="How many walks to score.")] = AGENT_EPISODES,
    split: o.ScoredSplit = "test",
    seed: o.Seed = 0,
    env_args: o.EnvArgs = None,
    device: o.Device = "auto",
    allow_pickle: o.AllowPickle = False,
    as_json: o.Json = False,
) -> None:
    """Score an agent: success, path ratio and coverage."""
    from envmap.workflows.maps.agents import evaluate_agent

    show(
        lambda: evaluate_agent(agent, env, episodes, seed, split, o.env_args_of(env_args), device, allow_pickle),
        as_json,
    )
