"""Drawing a mapper at work on test layouts."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from envmap import storage
from envmap.agents.registry import default_agent, walker_for
from envmap.config import RENDERED_STEPS, check_count
from envmap.core.devices import cpu_threads
from envmap.core.seeding import rng_for
from envmap.errors import require
from envmap.grid.mapping.checks import check_fits
from envmap.grid.mapping.loading import choose_world, open_network, shipped_mapper_for
from envmap.grid.mapping.mapper import Mapper
from envmap.grid.rendering import pictures
from envmap.grid.rendering.panels import wrong_cells
from envmap.grid.tasks.eval_tasks import layout_groups
from envmap.grid.world.layouts import endless_layouts, split_note
from envmap.learners.registry import LearnerName
from envmap.progress import say
from envmap.reports.intervals import mean_of
from envmap.reports.layout import write_png

GALLERY_MAPS = 10


def render(
    model: str,
    out: Path,
    env: str | None = None,
    agent: str | None = None,
    seed: int = 0,
    steps: int = RENDERED_STEPS,
    paste: bool = True,
    learner: LearnerName | None = None,
    env_args: Mapping[str, Any] | None = None,
    device: str = "auto",
    allow_pickle: bool = False,
    until_errors: float | None = None,
) -> dict[str, Any]:
    """A GIF of one walk, or a PNG gallery of the maps after ten."""
    animated = out.suffix.lower() == ".gif"
    require(
        animated or out.suffix.lower() == ".png",
        f"Cannot draw {out}. End it in .gif for a walk or .png for a gallery.",
    )
    storage.check_writable(out)
    check_count("seed", seed, least=0)
    check_count("steps", steps)
    network = open_network(model, device, learner)
    mapper, world = Mapper(network), choose_world(env, env_args, network.manifest.world)
    check_fits(network.manifest, world)
    walker = walker_for(agent or default_agent(world, "optimal"), world, mapper, until_errors, allow_pickle)
    if note := split_note(world, "test"):
        say(note)

    rng = rng_for(seed, "render")
    source = endless_layouts(world, "test", rng, network.manifest.config.split)
    layouts = [next(source)] if animated else next(layout_groups(source, GALLERY_MAPS))
    heading = pictures.heading_of(world, model, walker.name)
    with cpu_threads(1):
        walks = walker.walk(world, layouts, rng, steps)
        estimates = [pictures.live_estimates(mapper, walk, paste) for walk in walks]
    last = [live[-1] for live in estimates]
    if animated:
        pictures.write_gif(out, pictures.mapping_frames(walks[0], estimates[0], heading))
    else:
        write_png(out, pictures.gallery(walks, last, heading))

    wrong = [wrong_cells(estimate, walk.grid_at(len(walk.actions))) for estimate, walk in zip(last, walks, strict=True)]
    return {
        "out": str(out),
        "model": model,
        "agent": walker.name,
        "env": world.env_id,
        "env_seeds": [layout.seed for layout in layouts],
        "layout_ids": [layout.id for layout in layouts],
        "steps": sum(len(walk.actions) for walk in walks),
        "cell_accuracy": mean_of([1 - cells.mean() for cells in wrong], "maps"),
    }


def demo(out: Path, env: str | None = None, seed: int = 0, device: str = "auto") -> dict[str, Any]:
    world = choose_world(env, None)
    return render(shipped_mapper_for(world), out, world.env_id, seed=seed, device=device)
