"""`envmap fewshot train`."""

from typing import Any

from envmap import storage
from envmap.arguments import checked
from envmap.core.devices import Device
from envmap.images.config import FewShotConfig
from envmap.learners.registry import find_learner
from envmap.workflows.common.results import Result
from envmap.workflows.common.settings import Choices, Settings, read_config
from envmap.workflows.common.training import RunOptions, train_and_report
from envmap.workflows.fewshot.training import FEWSHOT_SETTINGS, chosen_images, plan_training


@checked
def train(
    data: storage.PathLike | None = None,
    out: storage.PathLike | None = None,
    *,
    config: storage.PathLike | None = None,
    settings: Settings | None = None,
    device: Device = "auto",
    resume: bool = False,
    force: bool = False,
    **options: Any,
) -> Result:
    """Train a learner and score it on validation classes, as `envmap fewshot train` does.

    `options` are that command's others, such as `source`, `task`, `learner` and `steps`.
    """
    run = RunOptions.of(out, device, resume, force)
    run.check_output("fewshot")
    files = [FEWSHOT_SETTINGS.earlier(run), read_config(config, FEWSHOT_SETTINGS)]
    choices = Choices.of(FEWSHOT_SETTINGS, files, options | {"data": data}, settings)
    find_learner(choices.learner(FewShotConfig.learner))  # before the images, which may take long to decode
    job = plan_training(choices, chosen_images(choices))
    return train_and_report(job, run, {"source": job.plan.config.data.source, "task": job.plan.config.episodes.task})
