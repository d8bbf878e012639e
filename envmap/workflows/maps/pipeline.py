"""Everything from nothing: both agents, a mapper on their walks, scores and pictures."""

import time
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, get_args

from envmap import storage
from envmap.config import AgentConfig, EvalConfig, Role, TrainConfig, override
from envmap.core.devices import resolve_device
from envmap.grid.mapping.loading import choose_world
from envmap.progress import say
from envmap.training.runs import check_output, locked
from envmap.workflows.common.parallel import run_jobs
from envmap.workflows.maps.agents import evaluate_agent, train_agent
from envmap.workflows.maps.evaluate import evaluate
from envmap.workflows.maps.render import render
from envmap.workflows.maps.train import train


def pipeline(
    env: str | None,
    out: Path,
    steps: int | None = None,
    agent_steps: int | None = None,
    episodes: int | None = None,
    seed: int = 0,
    env_args: Mapping[str, Any] | None = None,
    device: str = "auto",
    resume: bool = False,
    force: bool = False,
) -> dict[str, Any]:
    started, world = time.monotonic(), choose_world(env, env_args)
    agents, mapper = {role: out / role for role in get_args(Role)}, out / "mapper"
    # Whatever a later stage would refuse is refused now.
    resolve_device(device)
    override(AgentConfig(seed=seed), steps=agent_steps)
    override(TrainConfig().schedule, steps=steps)
    override(EvalConfig(), tasks=episodes)
    for folder in agents.values():
        check_output(folder, "agent", resume, force)
    check_output(mapper, "mapper", resume, force)

    common: dict[str, Any] = {
        "seed": seed,
        "env_args": env_args,
        "device": device,
        "resume": resume,
        "force": force,
    }
    walkers: dict[str, Any] = {"support": str(agents["optimal"]), "query": str(agents["explorer"])}
    with locked(out):
        say("1/3: training the agents")
        run_jobs(
            {role: partial(train_agent, world.env_id, role, agents[role], agent_steps, **common) for role in agents}
        )
        say("2/3: training the mapper on their walks")
        train(world.env_id, mapper, steps=steps, **walkers, **common)
        say("3/3: scoring and drawing on test layouts")
        result = evaluate(mapper, episodes=episodes, device=device, **walkers)
        result["agents"] = {role: evaluate_agent(str(folder)) for role, folder in agents.items()}
        for key, name in (("gif", "map.gif"), ("gallery", "gallery.png")):
            result[key] = render(str(mapper), out / name, agent=walkers["support"], device=device)["out"]
        result["seconds"] = round(time.monotonic() - started, 1)
        storage.write_json(out / "results.json", result)
    return result
