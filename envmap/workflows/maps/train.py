"""`envmap train`."""

from envmap import storage
from envmap.agents.registry import AgentLike
from envmap.arguments import JsonArgs, checked
from envmap.bundled import locate
from envmap.config import EncoderName, Form, Preset, SplitRule
from envmap.core.devices import Device
from envmap.errors import require
from envmap.grid.sensors.registry import SensorLike
from envmap.learners.registry import LearnerName
from envmap.workflows.common.settings import Choices, Settings, read_config
from envmap.workflows.common.training import Result, RunOptions, train_and_report
from envmap.workflows.maps.training import MAPPER_SETTINGS, plan_training
from envmap.workflows.maps.worlds import say_split_note
from envmap.worlds.registry import EnvLike


@checked
def train(
    env: EnvLike | list[EnvLike] | None = None,
    out: storage.PathLike | None = None,
    *,
    data: storage.PathLike | None = None,
    start_from: storage.PathLike | None = None,
    learner: LearnerName | None = None,
    census: bool | None = None,
    threads: int | None = None,
    encoder: EncoderName | None = None,
    form: Form | None = None,
    preset: Preset | None = None,
    width: int | None = None,
    steps: int | None = None,
    settler_steps: int | None = None,
    config: storage.PathLike | None = None,
    settings: Settings | None = None,
    learning_rate: float | None = None,
    seed: int | None = None,
    split: SplitRule | None = None,
    support: AgentLike = None,
    query: AgentLike = None,
    allow_pickle: bool = False,
    env_args: JsonArgs = None,
    sensor: SensorLike | None = None,
    sensor_args: JsonArgs = None,
    device: Device = "auto",
    resume: bool = False,
    force: bool = False,
) -> Result:
    """Train a learner, its map decoder and its settler, as `envmap train` does. Several envs take turns.

    A setting comes from `settings`, else its keyword, else the file `config`, else with `resume` the run in `out`.

    The result has the metrics on validation layouts, and those of whole maps under `settler`.
    """
    options = MAPPER_SETTINGS.among(locals())
    run = RunOptions.from_arguments(out, device, resume, force, "mapper")
    files = [MAPPER_SETTINGS.earlier(run), read_config(config, MAPPER_SETTINGS)]
    job = plan_training(Choices.gather(MAPPER_SETTINGS, files, options, settings), allow_pickle)
    start = job.plan.start_from
    require(
        start is None or locate("mapper", start).resolve() != run.out.resolve(),
        f"{run.out} is the mapper that this run starts from, and would be lost. Choose another --out.",
    )
    facts = {"env": job.settings()["env"], "sensor": job.plan.config.sensor, "encoder": job.plan.config.network.encoder}
    notes = [say_split_note(world, "valid") for world in job.walks.worlds]
    facts |= min(notes, key=lambda each: each["split"])  # of a mix, `train` if any world holds nothing out
    return train_and_report(job, run, facts)
