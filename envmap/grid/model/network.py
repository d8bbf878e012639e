"""A learner with its encoder and decoder, built to a manifest."""

import numpy as np
import torch
from torch import Tensor, nn

from envmap.core.limits import SizeLimit
from envmap.core.placement import Parts
from envmap.core.seeding import borrowed_generators, seed_torch
from envmap.core.tasks import Task
from envmap.errors import EnvmapError, require
from envmap.grid.model.decoders import NOT_IN_PALETTE, Decoder
from envmap.grid.model.inputs import Inputs
from envmap.grid.model.manifest import MapperManifest
from envmap.grid.sensors.evidence import EvidenceRule
from envmap.grid.world.cells import CODES, IS_DOOR, PORTABLE, kinds_of
from envmap.learners.base import Learner, LiveLearner, PoolingLearner

MOST_REPEATS = 64.0
MOST_WEIGHTS = 100_000_000


class MapNetwork(nn.Module):
    """The names of its submodules are the keys of stored weights."""

    palette_position: Tensor
    source = ""  # the name or folder that it was opened by

    def __init__(self, manifest: MapperManifest, learner_class: type[Learner], device: torch.device) -> None:
        super().__init__()
        self.manifest = manifest
        self.architecture = architecture = manifest.architecture
        self.inputs = Inputs(manifest.world.size, device, architecture.position)
        self.palette = kinds_of(np.array(manifest.palette).reshape(-1, 3))
        position = np.full(len(CODES), NOT_IN_PALETTE)
        position[self.palette] = np.arange(len(self.palette))
        self.register_buffer("palette_position", torch.from_numpy(position), persistent=False)

        learner_class = architecture.learner_variants.get(learner_class, learner_class)
        too_large = EnvmapError(
            f"This network would have over {MOST_WEIGHTS:,} weights. Use --form conv, or less --width."
        )
        with borrowed_generators(), SizeLimit(MOST_WEIGHTS, too_large):
            seed_torch(torch.device("cpu"), manifest.config.seed, "weights")
            precisions = learner_class.uses_precisions
            encoder = architecture.encoder(manifest.config.network, manifest.world, self.inputs, precisions)
            self.learner = learner_class(encoder)
            self.decoder = self._build_decoder()
        self.evidence_rule = EvidenceRule(drops_repeats=self.learner.order_free and not architecture.counts_repeats)
        self.to(device)

    def _build_decoder(self) -> Decoder | None:
        if not isinstance(self.learner, LiveLearner):
            return None
        summary = self.learner.summary(self.learner.prior(1, 1))
        return self.architecture.decoder(summary, self.inputs.size, len(self.palette), self.manifest.config.network)

    @property
    def training_steps(self) -> int:
        """A decoder that trains after its learner gets as many steps again."""
        steps = self.manifest.config.schedule.steps * self.learner.meta_trained
        return 2 * steps if self.architecture.decoder_comes_after and self.decoder else steps

    @property
    def knows_objects(self) -> bool:
        """Whether it can draw doors or things to carry."""
        return bool((IS_DOOR | PORTABLE)[self.palette].any())

    def live_parts(self) -> tuple[LiveLearner, Decoder]:
        """The learner and the decoder. Fails for a learner that draws no map."""
        learner = self.learner
        name = self.manifest.config.learner
        require(self.decoder, f"{name} draws no map: {learner.why_no_map}. Score it with eval, or map with poem.")
        assert isinstance(learner, LiveLearner) and self.decoder is not None
        return learner, self.decoder

    def draw(self, state: Parts, size: tuple[int, int]) -> Tensor:
        """The decoder's outputs [items, palette, cells]."""
        learner, decoder = self.live_parts()
        covered = state.local.abs().sum(dim=2) > 0
        return decoder(learner.summary(state), covered.unflatten(1, size) if learner.encoder.placed else covered)

    def losses(self, task: Task, grids: Tensor, recognise: bool = True, draw: bool = True) -> dict[str, Tensor]:
        """`grids` are the true kinds [ways, stages, x, y]. Without `recognise` the learner is frozen."""
        learner = self.learner
        if not (draw and isinstance(learner, LiveLearner) and self.decoder):
            return {"recognition": learner.loss(learner.infer(task.support), task)}
        with torch.set_grad_enabled(recognise):
            states = learner.unroll(task.support)
        drawn = states.map(lambda state: state.flatten(0, 1))
        if self.architecture.any_size and isinstance(learner, PoolingLearner):
            drawn = drawn._replace(local=_seen_more_often(drawn.local))
        outputs = self.draw(drawn, (grids.shape[2], grids.shape[3]))
        map_loss = self.decoder.loss(outputs, self.palette_position[grids.flatten(2).flatten(0, 1)])
        losses = {"map": self.manifest.config.map_weight * map_loss}
        if recognise:
            losses["recognition"] = learner.loss(states.map(lambda state: state[:, -1]), task)
        return losses


def _seen_more_often(sums: Tensor) -> Tensor:
    """Wider views and longer walks cover a cell more often than any in training, and it must still decode."""
    return sums * MOST_REPEATS ** torch.rand_like(sums[..., :1]).square()
