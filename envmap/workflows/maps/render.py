"""Drawing a mapper at work on test layouts."""

from pathlib import Path

from envmap import storage
from envmap.agents.registry import AgentLike
from envmap.arguments import JsonArgs, checked
from envmap.config import LONGEST_FILM, RENDERED_STEPS, check_count
from envmap.core.devices import Device, cpu_threads
from envmap.core.seeding import rng_for
from envmap.errors import require
from envmap.grid.mapping.loading import ModelLike, Supplied, mapper_for, shipped_mapper_for
from envmap.grid.rendering import pictures
from envmap.grid.rendering.panels import wrong_cells
from envmap.grid.sensors.registry import SensorLike
from envmap.grid.tasks.eval_tasks import layout_groups
from envmap.grid.world.choosing import EnvLike, choose_world
from envmap.learners.registry import LearnerName
from envmap.reports.intervals import mean_of
from envmap.reports.layout import write_png
from envmap.workflows.common.results import Result
from envmap.workflows.maps.worlds import Scene, say_split_note

GALLERY_MAPS = 10


@checked
def render(
    model: ModelLike,
    out: storage.PathLike,
    *,
    env: EnvLike | None = None,
    agent: AgentLike = None,
    steps: int = RENDERED_STEPS,
    paste: bool = True,
    seed: int = 0,
    until_errors: float | None = None,
    learner: LearnerName | None = None,
    env_args: JsonArgs = None,
    sensor: SensorLike | None = None,
    sensor_args: JsonArgs = None,
    allow_pickle: bool = False,
    device: Device = "auto",
) -> Result:
    """Write a GIF of one walk, or a PNG gallery of the maps after ten, as `envmap render` does."""
    out = Path(out)
    require(
        out.suffix.lower() in (".gif", ".png"), f"Cannot draw {out}. End it in .gif for a walk or .png for a gallery."
    )
    animated = out.suffix.lower() == ".gif"
    storage.check_writable(out)
    check_count("seed", seed, least=0)
    check_count("steps", steps, most=LONGEST_FILM)
    scene = Scene.of(mapper_for(model, device, Supplied(learner, sensor, sensor_args)), env, env_args)
    walker = scene.agent(agent, until_errors, allow_pickle)
    say_split_note(scene.world, "test")

    rng = rng_for(seed, "render")
    source = scene.layouts("test", rng)
    layouts = [next(source)] if animated else next(layout_groups(source, GALLERY_MAPS))
    heading = pictures.heading_of(scene.world, str(model), walker.name)
    with cpu_threads(1):
        walks = walker.walk(scene.world, layouts, rng, steps)
        moments = [pictures.moments_along(scene.mapper, walk, paste) for walk in walks]
    last = [along[-1].estimate for along in moments]
    if animated:
        frames = pictures.mapping_frames(walks[0], scene.mapper.sensor, moments[0], heading)
        pictures.write_gif(out, frames, len(walks[0].views))
    else:
        write_png(out, pictures.gallery(walks, last, heading))

    wrong = [wrong_cells(estimate, walk.grid_at(len(walk.actions))) for estimate, walk in zip(last, walks, strict=True)]
    return {
        "out": str(out),
        "model": str(model),
        "agent": walker.name,
        "env": scene.world.env_id,
        "env_seeds": [layout.seed for layout in layouts],
        "layout_ids": [layout.id for layout in layouts],
        "steps": sum(len(walk.actions) for walk in walks),
        "cell_accuracy": mean_of([1 - cells.mean() for cells in wrong], "maps"),
    }


def demo(out: Path, env: str | None = None, seed: int = 0, device: Device = "auto") -> Result:
    """`render`, with the shipped mapper that suits the env."""
    world = choose_world(env)
    return render(shipped_mapper_for(world), out, env=world.env_id, seed=seed, device=device)
