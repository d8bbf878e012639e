"""The image track's defaults. Imports nothing heavy, since the command line reads it."""

from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from envmap.config import EncoderName, Preset, Schedule, check_choice, check_count, check_counts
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


def source_names(given: str) -> list[SourceName]:
    """The sources that a comma-separated list names, in the leaderboard's order. `all` names its ten."""
    names = {name.strip().lower().replace("_", "-") for name in given.split(",") if name.strip()}
    if names == {ALL_SOURCES}:
        return list(get_args(BenchmarkSource))
    for name in sorted(names) or [given]:
        check_choice("source", name, SourceName)
    require("folder" not in names or len(names) == 1, "A folder of your own is a source by itself. Name it alone.")
    return [name for name in get_args(SourceName) if name in names]


@dataclass(frozen=True)
class DataConfig:
    """Which images, and how their classes are split."""

    source: str  # one name, several with commas between, or `all`
    data: str  # a folder or an archive
    splits: str | None = None  # the folder of Meta-Dataset's split files
    split_seed: int = 0  # for `folder`, and for held-out classes; apart from the run's, so that runs share a test set

    def __post_init__(self) -> None:
        source_names(self.source)
        check_count("split seed", self.split_seed, least=0)

    @property
    def sources(self) -> list[SourceName]:
        return source_names(self.source)

    @property
    def takes_what_is_there(self) -> bool:
        """Whether a source that is absent, or too small, is passed over."""
        return self.source.strip().lower() == ALL_SOURCES


@dataclass(frozen=True)
class EpisodeConfig:
    """What an episode asks."""

    task: TaskName  # `partial` matches crops to images; `standard` is Meta-Dataset's
    side: int  # of the square that images are squashed to
    crops: Crops = "random"  # whether crops may overlap
    ways: int | None = None  # for `standard`, in place of Meta-Dataset's varying numbers
    shots: int | None = None  # the same, for the examples of each class

    def __post_init__(self) -> None:
        check_choice("task", self.task, TaskName)
        check_choice("crops", self.crops, Crops)
        check_count("size", self.side, least=CROP, most=LARGEST_SIDE)
        if self.ways is not None:
            check_count("ways", self.ways, least=2)
        if self.shots is not None:
            check_count("shots", self.shots)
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
class ImageNetworkConfig:
    """Which network reads the views, and its sizes."""

    encoder: EncoderName = "placed"  # `placed` puts each crop where it was cut from; `appended` has one vector
    backbone: str = SMALL_BACKBONE  # `conv`, `deep-conv` or a timm name
    frozen: bool = False
    input_side: int | None = None  # what a pretrained backbone reads, if not the default for the task
    preset: Preset | None = None
    width: int = 16  # of the small conv net's first layers
    head_width: int = 128  # of the MLPs after the backbone
    global_channels: int = 32  # the latent size of a whole image
    seams: bool = False  # whether disjoint crops are matched along the sides where they meet; new runs set it
    bfloat16: bool = False  # whether `deep-conv` trains in it on a CPU too, which is faster on recent processors

    def __post_init__(self) -> None:
        check_choice("encoder", self.encoder, EncoderName)
        for name in ("width", "head_width", "global_channels"):
            check_count(name, getattr(self, name), most=1024)
        if self.preset is not None:
            check_choice("preset", self.preset, Preset)
            require(self.encoder == "appended", "--preset paper uses the appended encoder. Leave --encoder out.")
        if self.input_side is not None:
            check_count("input size", self.input_side, least=CROP, most=LARGEST_SIDE)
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
class PracticeConfig:
    """How training episodes of whole images differ from the scored ones."""

    practice_ways: int | None = None  # if given, so many classes with few pictures each, which teach more per picture
    practice_shots: int = 2  # the examples of each such class
    practice_queries: int = 2  # and its queries
    shear: float = 0.1  # the most by which an entry of a picture's affine map changes
    warp: float = 0.0  # the spread of a smooth random shift of its parts, in half sides

    def __post_init__(self) -> None:
        check_counts(self, 1024)
        require(self.practice_ways != 1, "practice_ways must be 2 or more.")
        require(0 <= self.shear < 0.5 and 0 <= self.warp < 0.5, "shear and warp are from 0 to under 0.5.")

    @classmethod
    def for_backbone(cls, backbone: str) -> "PracticeConfig":
        """The defaults. A deep net that trains from nothing would learn mildly distorted pictures by heart."""
        return cls(practice_ways=48, shear=0.18, warp=0.05) if backbone == DEEP_BACKBONE else cls()


@dataclass(frozen=True)
class FewShotConfig:
    """An image run's whole recipe."""

    data: DataConfig
    episodes: EpisodeConfig
    network: ImageNetworkConfig = field(default_factory=ImageNetworkConfig)
    schedule: Schedule = field(default_factory=Schedule)
    learner: str = "poem"  # a name from `envmap list`, or MODULE:CLASS
    seed: int = 0
    validation_episodes: int = 50  # behind each point of the learning curve
    threads: int = 1  # of the CPU
    practice: PracticeConfig = field(default_factory=PracticeConfig)
    learner_args: dict[str, Any] = field(default_factory=dict)  # its options; `learner.NAME` sets one

    def __post_init__(self) -> None:
        require(
            self.network.backbone != DEEP_BACKBONE or not self.episodes.partial,
            f"{DEEP_BACKBONE} reads whole images. Add --task standard.",
        )
        check_count("seed", self.seed, least=0)
        check_count("threads", self.threads, most=1024)
        check_count("validation_episodes", self.validation_episodes, most=10_000)


@dataclass(frozen=True)
class ClassifierConstants:
    """Fitted by `scripts/classifier.py --tune`, on training and validation classes, for all backbones at once."""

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
