"""The image track's defaults. Imports nothing heavy, since the command line reads it."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, get_args

from annotated_types import Interval

from envmap.config import Config, Count, EncoderName, Preset, Schedule, Seed, Size, ValidationTasks
from envmap.errors import require

SMALL_BACKBONE = "conv"
DEEP_BACKBONE = "deep-conv"
OWN_BACKBONES = (SMALL_BACKBONE, DEEP_BACKBONE)  # which train from nothing
PRETRAINED_BACKBONE = "resnet18.a1_in1k"  # for `predict` and the paper preset
DEFAULT_LEARNERS = "poem,protonet"
TEST_EPISODES = 600
LARGEST_SIDE = 1024

CROP = 14  # pixels a side
SUPPORT_CROPS = 18
QUERY_CROPS = 2
MOST_CLASSES = 5  # in a partial episode
IMAGES_PER_CLASS = 5
FEWEST_WAYS = 5  # in a standard episode, as in Meta-Dataset

BenchmarkSource = Literal[  # in the leaderboard's order
    "ilsvrc", "omniglot", "aircraft", "birds", "textures", "quickdraw", "fungi", "flowers", "traffic-signs", "mscoco"
]
SourceName = Literal[BenchmarkSource, "folder"]
ALL_SOURCES = "all"
TaskName = Literal["partial", "standard"]
DEFAULT_TASK: TaskName = "partial"
Crops = Literal["random", "disjoint"]
Side = Annotated[int, Interval(ge=CROP, le=LARGEST_SIDE)]
Ways = Annotated[int, Interval(ge=2, le=1024)]
Distortion = Annotated[float, Interval(ge=0, lt=0.5)]


def source_names(given: str) -> list[SourceName]:
    """The sources that a comma-separated list names, in the leaderboard's order. `all` names its ten."""
    names = {name.strip().lower().replace("_", "-") for name in given.split(",") if name.strip()}
    if names == {ALL_SOURCES}:
        return list(get_args(BenchmarkSource))
    known = get_args(SourceName)
    for name in sorted(names) or [given]:
        require(name in known, f"Unknown source '{name}'. Use one of: {', '.join(known)}.")
    require("folder" not in names or len(names) == 1, "A folder of your own is a source by itself. Name it alone.")
    return [name for name in known if name in names]


@dataclass(frozen=True)
class DataConfig(Config):
    """Which images, and how their classes are split."""

    source: str  # one name, several with commas between, or `all`
    data: str  # a folder or an archive
    splits: str | None = None  # the folder of Meta-Dataset's split files
    split_seed: Seed = 0  # for `folder`, and for held-out classes; apart from the run's, so that runs share a test set

    def __post_init__(self) -> None:
        super().__post_init__()
        source_names(self.source)

    @property
    def sources(self) -> list[SourceName]:
        return source_names(self.source)

    @property
    def takes_what_is_there(self) -> bool:
        """Whether a source that is absent, or too small, is passed over."""
        return self.source.strip().lower() == ALL_SOURCES


@dataclass(frozen=True)
class EpisodeConfig(Config):
    """What an episode asks."""

    task: TaskName  # `partial` matches crops to images; `standard` is Meta-Dataset's
    side: Side  # of the square that images are squashed to
    crops: Crops = "random"  # whether crops may overlap
    ways: Annotated[int, Interval(ge=2)] | None = None  # for `standard`, in place of varying numbers
    shots: Count | None = None  # the same, for the examples of each class

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.partial:
            require(self.crops == "random", "--crops is for --task partial. Leave it out.")
            return
        require(self.ways is None and self.shots is None, "--ways and --shots are for --task standard. Add that.")
        require(
            self.crops == "random" or (self.side // CROP) ** 2 >= SUPPORT_CROPS + QUERY_CROPS,
            f"{SUPPORT_CROPS + QUERY_CROPS} disjoint crops of {CROP} px do not fit in an image of {self.side} px. "
            "Use --crops random, or --size 84.",
        )

    @property
    def partial(self) -> bool:
        """Whether views are crops, and not whole images."""
        return self.task == "partial"

    @staticmethod
    def usual_side(task: TaskName, source: str) -> int:
        """Meta-Dataset's for whole images, and the POEM paper's for crops."""
        return 126 if task == "standard" else 28 if source_names(source) == ["omniglot"] else 84


@dataclass(frozen=True)
class ImageNetworkConfig(Config):
    """Which network reads the views, and its sizes."""

    encoder: EncoderName = "placed"  # `placed` puts each crop where it was cut from; `appended` has one vector
    backbone: str = SMALL_BACKBONE  # `conv`, `deep-conv` or a timm name
    frozen: bool = False
    input_side: Side | None = None  # what a pretrained backbone reads, if not the default for the task
    preset: Preset | None = None
    width: Size = 16  # of the small conv net's first layers
    head_width: Size = 128  # of the MLPs after the backbone
    global_channels: Size = 32  # the latent size of a whole image
    seams: bool = False  # whether disjoint crops are matched along the sides where they meet; new runs set it
    bfloat16: bool = False  # whether `deep-conv` trains in it on a CPU too, which is faster on recent processors

    def __post_init__(self) -> None:
        super().__post_init__()
        require(not self.preset or self.encoder == "appended", "--preset paper needs --encoder appended. Use that one.")
        require(
            self.pretrained or not (self.frozen or self.input_side),
            f"--frozen and --input-size are for a pretrained backbone. Add --backbone {PRETRAINED_BACKBONE}.",
        )

    @property
    def pretrained(self) -> bool:
        return self.backbone not in OWN_BACKBONES

    @classmethod
    def for_preset(cls, preset: Preset | None) -> "ImageNetworkConfig":
        """The defaults under this preset, or ours without one."""
        if preset is None:
            return cls(seams=True)
        return cls("appended", PRETRAINED_BACKBONE, input_side=224, preset=preset, head_width=512)


@dataclass(frozen=True)
class PracticeConfig(Config):
    """How training episodes of whole images differ from the scored ones."""

    practice_ways: Ways | None = None  # if given, so many classes with few pictures each, which teach more per picture
    practice_shots: Size = 2  # the examples of each such class
    practice_queries: Size = 2  # and its queries
    shear: Distortion = 0.1  # the most by which an entry of a picture's affine map changes
    warp: Distortion = 0.0  # the spread of a smooth random shift of its parts, in half sides

    @classmethod
    def for_backbone(cls, backbone: str) -> "PracticeConfig":
        """The defaults. A deep net that trains from nothing would learn mildly distorted pictures by heart."""
        return cls(practice_ways=48, shear=0.18, warp=0.05) if backbone == DEEP_BACKBONE else cls()


@dataclass(frozen=True)
class FewShotConfig(Config):
    """An image run's whole recipe."""

    data: DataConfig
    episodes: EpisodeConfig
    network: ImageNetworkConfig = field(default_factory=ImageNetworkConfig)
    schedule: Schedule = field(default_factory=Schedule)
    learner: str = "poem"  # a name from `envmap list`, or MODULE:CLASS
    seed: Seed = 0
    validation_episodes: ValidationTasks = 50  # behind each point of the learning curve
    threads: Size = 1  # of the CPU
    practice: PracticeConfig = field(default_factory=PracticeConfig)
    learner_args: dict[str, Any] = field(default_factory=dict)  # its options; `learner.NAME` sets one

    def __post_init__(self) -> None:
        super().__post_init__()
        require(
            self.network.backbone != DEEP_BACKBONE or not self.episodes.partial,
            f"{DEEP_BACKBONE} reads whole images. Add --task standard.",
        )


@dataclass(frozen=True)
class ClassifierConstants:
    """Fitted by `scripts/results/classifier.py --tune` on training and validation classes, for all backbones."""

    ridge: float = 1.5  # in examples' worth of variance: the scatter within classes at which a direction counts half
    within_share: float = 0.192  # of all variance, that lies within classes, before a second example tells
    within_weight: float = 5.08  # the examples' worth of that guess
    prior_precision: float = 2.12  # of a class's mean, in examples
    own_noise: float = 0.31  # the share of a picture's variance that comes from its distance to the nearest class
    dimensions: float = 13.1  # as many independent numbers as a picture's features are worth
    dimensions_per_shot: float = 0.33  # the power of the examples per class, by which they grow
    unknown_weights: tuple[float, ...] = (1.65, 1.8, -2.95, -3.67, 1.53, -5.18, -2.44)  # of `novelty_signs`, even odds
    unknown_odds: float = 0.25  # that a picture is of no class, before it is seen


def usual_schedule(episodes: EpisodeConfig, network: ImageNetworkConfig) -> Schedule:
    """The default: gentle on pretrained weights, and longer for the harder tasks."""
    if network.preset:
        return Schedule(25_000, 2e-5, warmup_steps=0, weight_decay=1e-5, max_gradient_norm=1e9)
    if network.pretrained and not network.frozen:
        return Schedule(1000, 1e-4)
    if network.backbone == DEEP_BACKBONE:
        return Schedule(6000, 2e-3, validations=4)
    if network.frozen and not episodes.partial:
        return Schedule(200, 3e-4)
    return Schedule(600 if episodes.partial and episodes.crops == "random" else 1500)
