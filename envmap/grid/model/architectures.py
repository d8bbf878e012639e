"""The five networks that `encoder`, `form` and `preset` choose among. The choice is made here alone."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from envmap.config import NetworkConfig
from envmap.core.encoders import AppendedEncoder, CanvasMlp, Encoder, MeanFeatures, PatchConv, PlacedEncoder
from envmap.errors import require
from envmap.grid.model.conv_decoder import ConvDecoder, FusingDecoder
from envmap.grid.model.decoders import Decoder, GlobalDecoder, LineDecoder, PaperDecoder
from envmap.grid.model.inputs import Inputs, PositionCode
from envmap.grid.model.stems import CellStem, EdgeCellStem, PixelBackbone, PlacedCellStem, SymbolBackbone
from envmap.grid.model.unet_decoder import UnetDecoder
from envmap.learners.base import Learner
from envmap.learners.registry import CONV_VARIANTS, PAPER_VARIANTS

PAPER_HEAD_WIDTH = 128

EncoderBuilder = Callable[[NetworkConfig, Inputs, bool], Encoder]
"""The last argument says whether the learner needs precisions."""


@dataclass(frozen=True)
class Architecture:
    """Everything in which the networks differ."""

    encoder: EncoderBuilder
    decoder: type[Decoder]
    position: PositionCode
    learner_variants: Mapping[type[Learner], type[Learner]] = field(default_factory=dict)
    any_size: bool = False  # whether it takes grids and views of other sizes than its world's
    ignores_place: bool = False  # whether a reading gives the same experts wherever on the grid it lies
    counts_repeats: bool = False  # whether even an order-free learner meets every view
    decoder_comes_after: bool = False  # whether the decoder trains on its own, once the learner has


def _placed_mlp(config: NetworkConfig, inputs: Inputs, precisions: bool) -> Encoder:
    local, global_ = config.local_channels, config.global_channels
    stem = PlacedCellStem((1 + precisions) * local, config.cell_features, inputs)
    global_net = CanvasMlp(inputs.cells, config.cell_features, inputs.pose_features, config.width, global_, precisions)
    return PlacedEncoder(stem, global_net, local, global_, precisions)


def _placed_conv(config: NetworkConfig, inputs: Inputs, precisions: bool) -> Encoder:
    local, global_ = config.local_channels, config.global_channels
    stem = (EdgeCellStem if config.edge_terms and precisions else CellStem)(
        (1 + precisions) * local, config.cell_features, inputs
    )
    global_net = (
        MeanFeatures(config.cell_features, config.width, global_, precisions)  # a `World`'s window may be one cell wide
        if inputs.sensor.is_recorded
        else PatchConv(config.cell_features, inputs.pose_features, config.width, global_, precisions)
    )
    return PlacedEncoder(stem, global_net, local, global_, precisions)


def _placed_unet(config: NetworkConfig, inputs: Inputs, precisions: bool) -> Encoder:
    local, global_ = config.local_channels, config.global_channels
    stem = CellStem((1 + precisions) * local, 1, inputs)
    return PlacedEncoder(stem, MeanFeatures(1, config.width, global_, precisions), local, global_, precisions)


def _appended(config: NetworkConfig, inputs: Inputs, precisions: bool) -> Encoder:
    require(inputs.sensor.gives_codes, "--encoder appended reads codes. For pixels use --preset paper, or else placed.")
    backbone = SymbolBackbone(inputs, max(1, config.width // 8))
    features = backbone.features + inputs.pose_features
    return AppendedEncoder(backbone, features, config.width, config.appended_channels, precisions)


def _paper(config: NetworkConfig, inputs: Inputs, precisions: bool) -> Encoder:
    require(inputs.sensor.shows_view, "--preset paper reads MiniGrid's RGB view. Use --sensor pixels.")
    backbone = PixelBackbone(inputs, config.width)
    features = backbone.features + inputs.pose_features
    return AppendedEncoder(backbone, features, PAPER_HEAD_WIDTH, config.appended_channels, precisions)


PLACED_MLP = Architecture(_placed_mlp, LineDecoder, "one-hot")
PLACED_CONV = Architecture(_placed_conv, ConvDecoder, "share", CONV_VARIANTS, any_size=True)
PLACED_UNET = Architecture(_placed_unet, UnetDecoder, "share", CONV_VARIANTS, any_size=True, ignores_place=True)
APPENDED = Architecture(_appended, GlobalDecoder, "one-hot")
PAPER = Architecture(_paper, PaperDecoder, "raw", PAPER_VARIANTS, counts_repeats=True, decoder_comes_after=True)


def choose_architecture(config: NetworkConfig, exact: bool = True) -> Architecture:
    """The config has already refused any other mix of the three. `exact` is the sensor's."""
    if config.preset == "paper":
        return PAPER
    if config.encoder == "appended":
        return APPENDED
    if config.form == "unet":
        return PLACED_UNET
    placed = PLACED_CONV if config.form == "conv" else PLACED_MLP
    require(exact or not config.census, "--census needs an exact sensor. Leave it out.")
    return placed if exact else replace(placed, decoder=FusingDecoder)
