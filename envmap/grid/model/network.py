"""A learner with its encoder and decoder, built to a manifest."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from envmap.core.encoders import PlacedEncoder
from envmap.core.fading import Fading
from envmap.core.layers import SizeLimit
from envmap.core.placement import Parts
from envmap.core.seeding import borrowed_generators, seed_generators
from envmap.core.tasks import Support, Task, Views
from envmap.errors import EnvmapError, require
from envmap.grid.data.walk_readings import WalkReadings
from envmap.grid.data.walks import Walk
from envmap.grid.model.architectures import choose_architecture
from envmap.grid.model.decoders import NOT_IN_PALETTE, Decoder, GlobalDecoder
from envmap.grid.model.inputs import Inputs
from envmap.grid.model.locator import Locator, TriedPoses, locating_loss
from envmap.grid.model.manifest import MapperManifest
from envmap.grid.model.odometer import Odometer, Steps, odometry_loss
from envmap.grid.model.settler import Settler
from envmap.grid.model.trials import Trials
from envmap.grid.sensors.base import Sensor
from envmap.grid.sensors.evidence import EvidenceRule
from envmap.grid.sensors.registry import SENSORS, example_readings
from envmap.grid.world.cells import CODES, IS_DOOR, PORTABLE, to_kinds
from envmap.grid.world.spec import ReadingSpec
from envmap.learners.base import Learner, LiveLearner
from envmap.learners.pooling import PoolingLearner
from envmap.learners.posteriors import fixed_state, infer_stages
from envmap.learners.registry import build_learner

MOST_REPEATS = 64.0
ODOMETRY_WEIGHT = 0.1  # its weights are its own, so this only keeps it from setting off the clipping
MOST_WEIGHTS = 100_000_000


@dataclass(frozen=True)
class MapTask(Task):
    """A task on maps. For a camera it also has what the tracker's networks learn from."""

    is_framed: bool = True  # whether the edges of its canvas are those of its layouts
    tried: TriedPoses | None = None
    steps: tuple[Steps, Tensor] | None = None  # with the true ones [n, 3]
    distances: Tensor | None = None  # [ways * stages, cells], as `find_distances` gives them, if there are no layouts


class MapNetwork(nn.Module):
    """The names of its submodules are the keys of stored weights."""

    palette_position: Tensor
    settler: Settler | None = None
    source = ""  # the name or folder that it was opened by

    def __init__(
        self,
        manifest: MapperManifest,
        learner_class: type[Learner],
        device: torch.device,
        sensor: Sensor,
        fresh: bool = True,
    ) -> None:
        """`sensor` must be the manifest's. Unless it is `fresh`, stored weights will replace its own."""
        super().__init__()
        config = manifest.config
        self.manifest = manifest
        self.sensor = sensor
        self.architecture = architecture = choose_architecture(config.network, sensor.exact)
        require(
            architecture.ignores_place or not sensor.scan_cell,
            "A scanner needs --form unet and the placed encoder. Leave those options out.",
        )
        self.palette = to_kinds(np.array(manifest.palette).reshape(-1, 3))
        position = np.full(len(CODES), NOT_IN_PALETTE)
        position[self.palette] = np.arange(len(self.palette))
        self.register_buffer("palette_position", torch.from_numpy(position), persistent=False)

        # Fresh layers take their scale from examples, and those of a user's sensor may take anything.
        if manifest.reading and (not sensor.scales_by_examples or (not fresh and config.sensor in SENSORS)):
            examples = np.zeros((1, *manifest.reading.shape), manifest.reading.dtype)
        else:
            examples = example_readings(sensor, self.palette, manifest.world.view_size)
        self.reading = ReadingSpec.from_examples(examples)
        self.legend = manifest.world.legend
        kinds = self.legend.network_kinds(self.palette)
        example = sensor.to_readings(examples, np.zeros((len(examples), 3), np.int64))
        cpu = torch.device("cpu")  # where it is built
        inputs = Inputs(
            manifest.world.size,
            cpu,
            architecture.position,
            sensor,
            example,
            kinds,
            self.legend,
            learner_class.uses_actions,
            config.network.camera_layers,
        )
        self.inputs = replace(inputs, device=device)

        learner_class = architecture.learner_variants.get(learner_class, learner_class)
        too_large = EnvmapError(
            f"This network would have over {MOST_WEIGHTS:,} weights. Use --form conv, or less --width."
        )
        with borrowed_generators(), SizeLimit(MOST_WEIGHTS, too_large):
            seed_generators(cpu, config.seed, "weights")
            usual = architecture.encoder(config.network, inputs, learner_class.uses_precisions)
            self.learner = build_learner(learner_class, usual, inputs.example_support([2]).views, config.learner_args)
            if isinstance(self.learner, PoolingLearner) and not (sensor.exact or architecture.counts_repeats):
                self.learner.fading = Fading()
            self.decoder = self._build_decoder(inputs)
            self.locator = self._build_locator() if manifest.motion else None
            self.odometer = Odometer() if self.locator and config.network.odometer else None
            self.trials = Trials() if manifest.world.facts.has_only_steps else None
        self.evidence_rule = EvidenceRule(sensor.exact and self.learner.order_free and not architecture.counts_repeats)
        self.to(device)

    def reading_with(self, sensor: Sensor) -> "MapNetwork":
        """The same weights, fed by another sensor whose readings have the same shape."""
        if self.sensor.replaced_by(sensor) is self.sensor:
            return self
        theirs = ReadingSpec.from_examples(example_readings(sensor, self.palette, self.manifest.world.view_size))
        require(
            theirs == self.reading,
            f"This mapper's sensor gives {self.reading.dtype} readings of shape {self.reading.shape}, "
            f"but that one gives {theirs.dtype} of shape {theirs.shape}. Train a mapper with it.",
        )
        other = copy.copy(self)
        other.sensor = sensor
        return other

    def read_along(self, walks: Sequence[Walk]) -> WalkReadings:
        """What its sensor reads along these walks."""
        return WalkReadings.read(walks, self.sensor, read_as=self.inputs.sensor)

    def _build_decoder(self, inputs: Inputs) -> Decoder | None:
        learner = self.learner
        config = self.manifest.config
        state = learner.prior(1, 1) if isinstance(learner, LiveLearner) else None
        if state is None and config.decode_posterior:
            state = fixed_state(learner, [inputs.example_support(lengths) for lengths in ([1, 3, 2], [7, 4])])
        if state is None:
            return None
        form = self.architecture.decoder
        if not (state.local.shape[1] or issubclass(form, GlobalDecoder)):
            form = GlobalDecoder
            self.architecture = replace(self.architecture, any_size=False, ignores_place=False)
        return form(for_decoder(learner, state), inputs.size, len(self.palette), config.network)

    def _build_locator(self) -> Locator | None:
        learner = self.learner
        if not (isinstance(learner, LiveLearner) and isinstance(learner.encoder, PlacedEncoder)):
            return None
        return Locator(self._reader.features, for_decoder(learner, learner.prior(1, 1)).local.shape[2])

    @property
    def _reader(self) -> Any:
        return self.learner.get_submodule("encoder.stem.reader")

    @torch.inference_mode()
    def encode_picture(self, picture: np.ndarray) -> np.ndarray:
        """What a camera's layers make of a picture at any pose. It can stand for that picture in `to_readings`."""
        return self._reader.layers.encode(self.inputs.tensor(np.array([picture])))[0].cpu().numpy()

    def fit_poses(self, states: Parts, items: Tensor, views: Views) -> Tensor:
        """Log odds [views] that each was taken at its pose, in the belief `items[i]` of these `states`."""
        assert self.locator
        rows = items.index_select(0, views.placement.view) * states.local.shape[1] + views.placement.cell
        under = states._replace(local=states.local.flatten(0, 1).index_select(0, rows)[None])
        return self.locator(self._reader(views), for_decoder(self.learner, under).local[0].detach(), views)

    @property
    def training_steps(self) -> int:
        """A decoder that trains after its learner gets as many steps again."""
        steps = self.manifest.config.schedule.steps * self.learner.meta_trained
        return 2 * steps if self.architecture.decoder_comes_after and self.decoder else steps

    @property
    def knows_objects(self) -> bool:
        """Whether it can draw doors or things to carry."""
        return bool((IS_DOOR | PORTABLE)[self.palette].any())

    @property
    def needs_no_frame(self) -> bool:
        """Whether its map can grow in every direction."""
        return self.architecture.any_size and not (self.sensor.needs_frame or self.manifest.config.network.edge_terms)

    @cached_property
    def obstacles(self) -> np.ndarray:
        """The kinds in which a camera never is. Without recorded moves, all but the passable or the first class."""
        known = self.manifest.motion.obstacles if self.manifest.motion else self.legend.obstacles or self.palette[1:]
        return np.array(known, np.uint8)

    def live_parts(self) -> tuple[LiveLearner, Decoder]:
        """The learner and the decoder. Fails for a learner that does not map view by view."""
        learner = self.learner
        name = self.manifest.config.learner
        require(self.decoder, f"{name} draws no map: {learner.why_no_map}. Score it with eval, or map with poem.")
        require(
            isinstance(learner, LiveLearner),
            f"{name} takes whole walks, so it keeps no live belief. Use eval, or make it a LiveLearner.",
        )
        assert isinstance(learner, LiveLearner) and self.decoder is not None
        return learner, self.decoder

    def draw(self, state: Parts, size: tuple[int, int], is_framed: bool = True) -> Tensor:
        """The decoder's outputs [items, palette, cells]."""
        assert self.decoder
        covered = covered_cells(state)
        require(
            covered.shape[1] or size == self.inputs.size,
            f"This learner has no local part, so it draws grids of size {self.inputs.size} only. Train on one world.",
        )
        decode = self.decoder if is_framed else self.decoder.without_frame
        return decode(for_decoder(self.learner, state), covered.unflatten(1, size) if covered.shape[1] else covered)

    def chances(self, state: Parts, size: tuple[int, int], is_framed: bool = True) -> Tensor:
        """The decoder's probabilities, as a settler takes them: [items, x, y, palette]."""
        assert self.decoder
        return self.decoder.probabilities(self.draw(state, size, is_framed)).transpose(1, 2).unflatten(1, size)

    def losses(self, task: MapTask, grids: Tensor, recognise: bool = True, draw: bool = True) -> dict[str, Tensor]:
        """`grids` are the true kinds [ways, stages, x, y]. Without `recognise` the learner is frozen."""
        learner = self.learner
        if not (draw and self.decoder):
            return {"recognition": learner.loss(learner.infer(task.support), task)}
        with torch.set_grad_enabled(recognise):
            posterior, states = _unroll(learner, task.support)
        drawn = states.map(lambda state: state.flatten(0, 1))
        if self.architecture.any_size and isinstance(learner, PoolingLearner) and not learner.fading:
            drawn = drawn._replace(local=_seen_more_often(drawn.local))
        outputs = self.draw(drawn, (grids.shape[2], grids.shape[3]), task.is_framed)
        config = self.manifest.config
        targets = self.palette_position[grids.flatten(2).flatten(0, 1)]
        if self.trials and task.distances is not None:
            map_loss = self.trials.loss(outputs, targets, task.distances)
        else:
            map_loss = self.decoder.loss(outputs, targets, config.rare_weight)
        losses = {"map": config.map_weight * map_loss}
        if task.tried:
            losses["pose"] = locating_loss(self.fit_poses(drawn, task.tried.beliefs, task.tried.views))
        if self.odometer and task.steps:
            steps, true = task.steps
            measured, errors = self.odometer(steps)
            losses["step"] = ODOMETRY_WEIGHT * odometry_loss(measured, errors, true)
        if recognise:
            losses["recognition"] = learner.loss(posterior, task)
        return losses


def covered_cells(state: Parts) -> Tensor:
    """bool [items, cells]: those with any local evidence."""
    return state.local.abs().sum(dim=2) > 0


def _unroll(learner: Learner, support: Support) -> tuple[object, Parts]:
    """The posterior, and the states [ways, stages, ...]."""
    if not isinstance(learner, LiveLearner):
        return infer_stages(learner, support)
    states = learner.unroll(support)
    return states.map(lambda state: state[:, -1]), states


def for_decoder(learner: Learner, state: Parts) -> Parts:
    if not isinstance(learner, LiveLearner):
        return state
    return learner.for_decoder(state) if isinstance(learner, PoolingLearner) else learner.summary(state)


def _seen_more_often(sums: Tensor) -> Tensor:
    """Wider views and longer walks cover a cell more often than any in training, and it must still decode."""
    return sums * MOST_REPEATS ** torch.rand_like(sums[..., :1]).square()
