"""A learner with its encoder and decoder, built to a manifest."""

from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor, nn

from envmap.config import NetworkConfig, TrainConfig
from envmap.core.encoders import AppendedEncoder, CanvasMlp, Encoder, PatchConv, PlacedEncoder
from envmap.core.limits import SizeLimit
from envmap.core.placement import Parts
from envmap.core.seeding import borrowed_generators, seed_torch
from envmap.core.tasks import Task
from envmap.errors import EnvmapError, require
from envmap.grid.model.conv_decoder import ConvDecoder
from envmap.grid.model.decoders import NOT_IN_PALETTE, Decoder, GlobalDecoder, LineDecoder, PaperDecoder
from envmap.grid.model.inputs import Inputs
from envmap.grid.model.stems import CellStem, KindStem, PixelBackbone, SymbolBackbone
from envmap.grid.world.cells import CODES, kinds_of
from envmap.grid.world.worlds import World
from envmap.learners.base import Learner, LiveLearner, PoolingLearner
from envmap.learners.registry import CONV_VARIANTS, PAPER_VARIANTS

PAPER_HEAD_WIDTH = 128
MOST_REPEATS = 64.0
MOST_WEIGHTS = 100_000_000


@dataclass(frozen=True)
class MapperManifest:
    """Everything needed to rebuild a network, and to repeat its training."""

    world: World
    palette: list[tuple[int, int, int]]  # the codes that the decoder can draw
    config: TrainConfig
    support: str  # the agents that walked
    query: str
    data: str | None = None  # the episode folder, if walks did not stream in
    more_worlds: list[World] = field(default_factory=list)  # that took turns with `world` in training

    def __post_init__(self) -> None:
        require(0 < len(self.palette) <= len(CODES), f"The palette must hold 1 to {len(CODES)} kinds of cell.")
        kinds_of(np.array(self.palette, object).clip(-1, 255))
        require(self.any_size or not self.more_worlds, "A mix of worlds needs --form conv. Leave --form out.")

    @property
    def worlds(self) -> list[World]:
        return [self.world, *self.more_worlds]

    @property
    def purpose(self) -> str:
        return f"a mix of {len(self.worlds)} worlds" if self.more_worlds else self.world.env_id

    @property
    def any_size(self) -> bool:
        """Whether it takes grids and views of other sizes than its world's."""
        return self.config.network.form == "conv"


class MapNetwork(nn.Module):
    palette_position: Tensor

    def __init__(self, manifest: MapperManifest, learner_class: type[Learner], device: torch.device) -> None:
        super().__init__()
        config, world = manifest.config.network, manifest.world
        self.manifest, self.paper = manifest, config.preset == "paper"
        self.inputs = Inputs(world.size, device, "raw" if self.paper else "share" if manifest.any_size else "one-hot")
        self.palette = kinds_of(np.array(manifest.palette).reshape(-1, 3))
        position = np.full(len(CODES), NOT_IN_PALETTE)
        position[self.palette] = np.arange(len(self.palette))
        self.register_buffer("palette_position", torch.from_numpy(position), persistent=False)

        forms = PAPER_VARIANTS if self.paper else CONV_VARIANTS if manifest.any_size else {}
        learner_class = forms.get(learner_class, learner_class)
        too_large = EnvmapError(
            f"This network would have over {MOST_WEIGHTS:,} weights. Use --form conv, or less --width."
        )
        with borrowed_generators(), SizeLimit(MOST_WEIGHTS, too_large):
            seed_torch(torch.device("cpu"), manifest.config.seed, "weights")
            self.learner = learner_class(self._encoder(config, world, learner_class.uses_precisions))
            self.decoder = self._decoder(config, world)
        self.drops_repeats = self.learner.order_free and not self.paper
        self.to(device)

    def _encoder(self, config: NetworkConfig, world: World, precisions: bool) -> Encoder:
        local, global_, pose_features = config.local_channels, config.global_channels, self.inputs.pose_features
        outputs, cells = ((1 + precisions) * local, config.cell_features), self.inputs.cells
        head = (config.cell_features, pose_features, config.width, global_, precisions)
        if config.form == "conv":
            return PlacedEncoder(KindStem(*outputs), PatchConv(*head), local, global_, precisions)
        if config.encoder == "placed":
            stem = CellStem(*outputs, cells, world.view_size)
            return PlacedEncoder(stem, CanvasMlp(cells, *head), local, global_, precisions)
        backbone: PixelBackbone | SymbolBackbone
        if self.paper:
            require(world.view_size >= 5, "--preset paper pools five times and needs a view size of 5 or more.")
            backbone, hidden = PixelBackbone(world.view_size, config.width), PAPER_HEAD_WIDTH
        else:
            backbone, hidden = SymbolBackbone(world.view_size, max(1, config.width // 8)), config.width
        features = backbone.features + pose_features
        return AppendedEncoder(backbone, features, hidden, config.appended_channels, precisions)

    def _decoder(self, config: NetworkConfig, world: World) -> Decoder | None:
        if not isinstance(self.learner, LiveLearner):
            return None
        placed = ConvDecoder if config.form == "conv" else LineDecoder
        decoder = PaperDecoder if self.paper else placed if config.encoder == "placed" else GlobalDecoder
        return decoder(self.learner.summary(self.learner.prior(1, 1)), world.size, len(self.palette), config)

    def live_parts(self) -> tuple[LiveLearner, Decoder]:
        learner, name = self.learner, self.manifest.config.learner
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
        if self.manifest.any_size and isinstance(learner, PoolingLearner):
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
