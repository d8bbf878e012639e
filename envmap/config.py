"""Every default, once. Runs store these records, so that loading never asks for a flag again."""

import math
from dataclasses import dataclass, field, is_dataclass, replace
from numbers import Integral
from typing import Annotated, Any, Literal, get_args

from annotated_types import Interval

from envmap.errors import require

DEFAULT_ENV = "MiniGrid-SimpleCrossingS11N5-v0"
DEFAULT_SENSOR = "symbolic"
GENERAL_MAPPER = "minigrid"
DEFAULT_LEARNERS = "poem,protonet,gru"
EXPLORE_FOLDER = "runs/explore"
PROBE_FOLDER = "runs/probe"
MOST_PROBED_CELLS = 64 * 64  # cells in a probed world
MOST_PROBED_NUMBERS = 2**29  # a probe's features times its steps
AGENT_EPISODES = 500  # scored by `agent eval`
MAZE_EPISODES = 20  # the same in Memory Maze, where one takes a minute
STEPS_BY_LOCKED_DOORS = (150_000, 400_000, 500_000, 3_000_000)  # of PPO on routes; the last is for three or more
EXPERT = "expert"
COLLECTED_EPISODES = 2048
COLLECTED_PICTURE_EPISODES = 256  # of a `World` that is read in pictures
WORLD_STEPS = 256  # at which a walk in a `World` is stopped, unless that says otherwise
WORLD_AGENT_STEPS = 200_000
NEAR_CELLS = 4  # from a seen cell of a `World`, within which an unseen one is near
MOST_CLASSES = 144  # classes in a `World`
RENDERED_STEPS = 200  # a GIF stops here, if its walk has not ended
TYPICAL_SEED = 27  # of the demo. Its map's first, mean and last errors are at the medians of seeds 0 to 40
OBSTRUCTED_MAZE = "MiniGrid-ObstructedMaze-Full-v1"
TYPICAL_MAZE_SEED = 13  # there, the expert's walk has the median length of seeds 0 to 20
WATCHED_STEPS_PER_SECOND = 4
NO_ACTION = -1  # before a walk's first view, and before a query
KEYBOARD = "keyboard"  # in place of an agent's name
COMPARED_SEEDS = 3
COMPARED_STEPS = 2000
INEXACT_STEPS = 2000  # of training under an inexact sensor
PROBE_STEPS = 1500
LARGEST_GRID = 1024  # cells a side of a grid
LARGEST_STOCK_GRID = 128  # a number among a stock env's arguments, `max_steps` aside
MOST_PLAN_PIXELS = 80_000_000  # pixels in a plan's file
BUILDINGS_MAPPER = "buildings"
TARGETS_MAPPER = "memory-maze-targets"
ROBOTS_MAPPER = "robot-maps"
ACTIONS_PER_SCAN = 5  # which make one step of an explorer in a building
EXPLORED_BUILDINGS = 10
SCORED_SURVEY = "survey-50"
NEAR_METRES = 2.0  # from a seen cell, within which an unseen one is near
CELL_METRES = 0.2  # of a building
PIXEL_METRES = 0.1  # of a large picture that states no resolution
LOG_METRES = 0.05  # a pixel of the map that is drawn from a log
PLACES_TO_LOOK = 3
SURE_GUESS = 0.9  # the chance from which `complete` saves a guess
LARGEST_VIEW = 127  # cells a side of a view
MOST_READING_NUMBERS = 2**24  # numbers in one reading
LONGEST_EPISODE = 1_000_000  # an env's `max_steps`
MOST_BELIEF_CELLS = 2**27  # cells in a batch of beliefs, which is 5 GB for the shipped mappers
MOST_SCORED_EPISODES = 1_000_000  # episodes to score
MOST_COMPARED_TASKS = 20_000  # tasks in `compare`, or walks in `probe`, which are held in memory
MOST_COLLECTED_EPISODES = 10_000_000  # episodes to collect
MOST_COMPARED_RUNS = 10_000  # runs in a comparison: learners times seeds times swept values
MOST_EXPLORED_STEPS = 100_000_000  # episodes times steps in `explore`
MOST_PASSES = 100  # `--passes`
LONGEST_FILM = 100_000  # steps in `render`, `explore` and `probe`
SETTLER_SHARE = 0.125  # of a mapper's training steps
FEWEST_SETTLER_STEPS = 100
SETTLER_HEADS = 4
ADAPTING_SHARE = 0.2  # of a mapper's usual steps and of a settler's usual rate, when they start from trained ones
MOST_PARTICLES = 1024  # particles
USUAL_SLIP = 0.1  # what a tracker allows for unless it is told
USUAL_WORLD_SIDE = 32  # that a tracker's own frame has room for, unless it is told
LEAST_VISITED_STEPS = 200
MOST_SHOWN_SAMPLES = 8  # `--samples`
MOST_SAMPLED_CELLS = 2**24  # cells in one call of `sample`
MOST_MLP_CELLS = 400  # cells for which `mlp` is the default form; a larger grid gets `conv`
TRAINED_SIDE = 32  # cells a side of a `World` that trains whole; a larger one is cropped, and gets `unet`

Split = Literal["train", "valid", "test"]
SplitRule = Literal["layout", "seed"]
Role = Literal["optimal", "explorer"]
MapVector = Literal["belief", "view+belief", "latent"]
MapObservation = Literal[MapVector, "picture"]
RouteInput = Literal["routes", "predicted-routes"]
AgentInput = Literal["view", "memory", MapVector, RouteInput]
PolicyInput = Literal["view", "memory", MapObservation, RouteInput]
BonusName = Literal["count", "information", "discovery"]
EncoderName = Literal["placed", "appended"]
Preset = Literal["paper"]
Form = Literal["mlp", "conv", "unet"]
PoseSource = Literal["true", "dead-reckoning", "tracked"]
ExportedWalks = Literal["support", "query", "both"]
NoReturn = Literal["nothing", "floor"]

# The ranges of settings and arguments. They also come from files, and size what is allocated.
Count = Annotated[int, Interval(ge=1, lt=2**31)]
CountOrZero = Annotated[int, Interval(ge=0, lt=2**31)]
Seed = CountOrZero
Size = Annotated[int, Interval(ge=1, le=1024)]
LargeSize = Annotated[int, Interval(ge=1, le=4096)]
Share = Annotated[float, Interval(ge=0, le=1)]
Positive = Annotated[float, Interval(gt=0, lt=math.inf)]
Weight = Annotated[float, Interval(ge=0, lt=math.inf)]
ScoredEpisodes = Annotated[int, Interval(ge=1, le=MOST_SCORED_EPISODES)]
ValidationTasks = Annotated[int, Interval(ge=1, le=10_000)]
FilmSteps = Annotated[int, Interval(ge=1, le=LONGEST_FILM)]
ShownSamples = Annotated[int, Interval(ge=0, le=MOST_SHOWN_SAMPLES)]


class Config:
    """A frozen dataclass whose fields are checked against their annotations."""

    def __post_init__(self) -> None:
        from envmap.arguments import convert  # pydantic would slow `--help`

        for name, annotation in type(self).__annotations__.items():
            if not is_dataclass(annotation):
                object.__setattr__(self, name, convert(name, getattr(self, name), annotation))


def check_count(name: str, value: object, least: int = 1, most: int = 2**31 - 1) -> None:
    """Fail unless `value` is a whole number from `least` to `most`."""
    fits = isinstance(value, Integral) and not isinstance(value, bool) and least <= int(value) <= most
    require(fits, f"{name} must be a whole number from {least} to {most}, not {value!r}.")


def override(config: Any, **changes: Any) -> Any:
    """`config` with those of `changes` that are not None."""
    return replace(config, **{name: value for name, value in changes.items() if value is not None})


@dataclass(frozen=True)
class AgentConfig(Config):
    """PPO's recipe. These defaults are for the POEM paper's optimal agent; see `for_routes` and `for_role`."""

    role: Role = "optimal"
    seed: Seed = 0
    steps: Count = 1_500_000
    layouts: Annotated[int, Interval(ge=1, le=2**20)] = 8192  # the training layouts that are drawn beforehand
    window: Annotated[int, Interval(ge=1, le=63)] = 9  # the side of the square around the agent that the policy sees
    hidden: LargeSize = 128  # the width of the policy's two layers
    envs: LargeSize = 128  # stepped together
    rollout_steps: LargeSize = 32  # of each env, between updates
    batch_size: LargeSize = 512  # steps in a minibatch
    epochs: LargeSize = 3  # passes over each rollout
    learning_rate: Positive = 1e-3  # Adam's first rate
    gamma: Annotated[float, Interval(gt=0, lt=1)] = 0.98  # the discount
    entropy_bonus: Weight = 0.01  # PPO's weight on the policy's entropy
    reward_scale: float = 1.0  # a factor on the whole reward
    handles_objects: bool = False  # all seven actions; set by itself in worlds with doors or things to carry
    input: AgentInput = "memory"
    bonus: BonusName | None = None  # an explorer without one is paid by count
    bonus_weight: float = 1.0  # a factor on the bonus
    task_weight: Positive | None = None  # a factor on the env's own reward; without it, 1 at the goal and -0.01 a step
    masks: bool = False  # whether actions that the view shows would do nothing are left out
    idle_steps: Count | None = None  # in training, an episode is cut after so many steps without a discovery
    shows_routes: bool = True  # whether the `routes` inputs have the routes, or only their window
    layer_norm: bool = False  # whether the first layer has one, and is shared with the critic
    gae_lambda: Share = 0.95  # PPO's weight on later steps' advantages
    decay_share: Annotated[float, Interval(gt=0, le=1)] = 1.0  # the last part of the run, over which the rate falls
    uncut_share: Share = 0.0  # the last part of the run, in which no episode is cut for idling
    costless_share: Share = 0.0  # the first part, in which steps cost nothing, so that no action is given up untried
    reads_pictures: bool = False  # whether only a mapper can tell it the classes; set by itself in such a `World`
    attempts: Size = 1  # a run that ends with next to no success starts afresh, up to so many times in all

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.window % 2, f"A window is centred on the agent, so its side is odd, not {self.window}.")

    @property
    def counts_visits(self) -> bool:
        """Whether it is paid, and shown, how often it has been in each pose."""
        return self.bonus == "count" or (self.bonus is None and self.role == "explorer")

    @property
    def needs_mapper(self) -> bool:
        """For its input or for its bonus."""
        reads_map = self.input in (*get_args(MapVector), "predicted-routes")
        return reads_map or (self.reads_pictures and self.input != "view") or self.bonus == "information"

    @classmethod
    def for_routes(cls, locked_doors: int, bonus: BonusName | None = "discovery") -> "AgentConfig":
        """The recipe for hard tasks, in a world with so many locked doors."""
        return cls(
            steps=STEPS_BY_LOCKED_DOORS[min(locked_doors, len(STEPS_BY_LOCKED_DOORS) - 1)],
            layouts=2048,
            window=5,
            hidden=96,
            envs=32,
            rollout_steps=64,
            learning_rate=2e-3,
            gamma=0.97,
            input="routes",
            bonus=bonus,
            bonus_weight=1.0 if bonus == "discovery" else 0.005,
            task_weight=2.0,
            masks=True,
            idle_steps=48,
            layer_norm=True,
            gae_lambda=0.9,
            decay_share=0.5,
            attempts=3,
        )

    @classmethod
    def for_world(cls, role: Role, bonus: BonusName | None) -> "AgentConfig":
        """The recipe in a `World`, where each route is an action."""
        bonus = bonus or ("count" if role == "explorer" else "discovery")
        usual_weight = 0.1 if role == "explorer" else 0.005
        return replace(
            cls.for_routes(0, bonus),
            role=role,
            steps=WORLD_AGENT_STEPS,
            hidden=64,
            envs=16,
            batch_size=256,
            bonus_weight=1.0 if bonus == "discovery" else usual_weight,
            idle_steps=96,
            uncut_share=0.2,
            costless_share=0.5,
            attempts=1,
        )

    @classmethod
    def for_role(cls, role: Role, bonus: BonusName | None = None) -> "AgentConfig":
        """The defaults for this role and bonus."""
        if role == "explorer":
            return cls(role, steps=2_000_000, gamma=0.95, reward_scale=0.1, bonus=bonus)
        # Less than a step costs, or roaming would pay better than arriving.
        return cls(role, bonus=bonus, bonus_weight=0.005) if bonus else cls(role)


@dataclass(frozen=True)
class PlannerConfig:
    """Of the agents that plan on a map. `information-gain` weighs routes by gain over steps plus `patience`."""

    worth: Literal["entropy", "errors"] = "entropy"  # of a cell; `errors` is its chance of being drawn wrong
    patience: float = 3.0  # without it, a trifle one turn away outweighs much that is a few steps off
    shortlist: int = 16  # routes whose every view is counted
    samples: int = 8  # the maps that `posterior-route` plans over


@dataclass(frozen=True)
class ScanPlannerConfig:
    """Of the explorers in buildings. Lengths are in metres."""

    patience: float = 3.0  # added to the way to a frontier, by which its gain is divided
    frontiers: tuple[float, ...] = (1.0, 0.0)  # a frontier must be longer than the first of these that any is
    arrival: float = 0.4  # a goal this near is reached
    clearance: float = 0.0  # that a path must keep from walls
    berth: float = 0.6  # within which a cell costs more, the nearer it is to a wall
    unseen_cost: float = 10.0  # on top, for a cell that may not be floor


@dataclass(frozen=True)
class GoalConfig(Config):
    """How `look_next` chooses. Lengths are in metres."""

    radius: Annotated[float, Interval(ge=0, le=10)] = 0.2  # the robot's
    misplaced: float = 1.0  # beyond its radius, by which a pose may miss the safe floor
    shortest_frontier: float = 0.5
    near_frontier: float = 0.4  # beyond its radius, within which goals lie
    spacing: float = 0.6  # of the places that are tried
    least_move: float = 0.3  # a nearer goal would show nothing that the robot cannot see now
    avoided: float = 1.0  # around a place that the caller rules out
    apart: float = 3.0  # between the goals that are returned
    sight: float = 10.0  # of the scan that it expects to make
    beyond: float = 8.0  # the known cells, as far as it predicts
    close_by: float = 2.0  # beyond its radius
    least_unknown: float = 0.4  # square metres in sight close by, for a place to be a goal
    doubt: float = 0.1  # the weight of the guess that all unknown is open, beside the mapper's
    patience: float = 1.0  # added to the way, by which the new floor is divided


@dataclass(frozen=True)
class PoseConfig(Config):
    """Where a mapper's poses come from, and how often an action does nothing."""

    pose: PoseSource = "true"

    slip: Annotated[float, Interval(ge=0, lt=1)] = 0.0
    particles: Annotated[int, Interval(ge=1, le=MOST_PARTICLES)] = 32

    @property
    def facts(self) -> dict[str, Any]:
        """For a result."""
        return {"pose": self.pose, "slip": self.slip} | (
            {"particles": self.particles} if self.pose == "tracked" else {}
        )


@dataclass(frozen=True)
class ExploreConfig(Config):
    """How many walks each explorer takes, and when they end."""

    episodes: ScoredEpisodes = 200
    steps: FilmSteps = 100
    until_errors: float | None = None
    seed: Seed = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("episodes times steps", self.episodes * self.steps, most=MOST_EXPLORED_STEPS)


@dataclass(frozen=True)
class Schedule(Config):
    """The optimiser's recipe: AdamW with a warm-up and clipping."""

    steps: Count = 4000  # of the optimiser
    learning_rate: Positive = 3e-3  # its peak
    warmup_steps: CountOrZero = 100  # over which the rate rises, or a tenth of the run if that is less
    decay: bool = True  # whether the rate then falls to zero
    weight_decay: Weight = 0.05  # AdamW's
    max_gradient_norm: Annotated[float, Interval(gt=0)] = 1.0  # where gradients are clipped
    validations: Annotated[int, Interval(ge=0, le=10_000)] = 8  # points of the learning curve


@dataclass(frozen=True)
class ProbeConfig(Config):
    """How many walks a probe learns from, and its recipe. A quarter as many validate it, and as many again test it."""

    episodes: Annotated[int, Interval(ge=4, le=MOST_COMPARED_TASKS)] = 800
    steps: FilmSteps = 64  # of each walk, at most
    seed: Seed = 0
    hidden: int = 256
    batch: int = 192
    schedule: Schedule = field(default_factory=lambda: Schedule(PROBE_STEPS, weight_decay=0.1, validations=10))


@dataclass(frozen=True)
class NetworkConfig(Config):
    """Which network maps, and its sizes. The channels are the latent size."""

    encoder: EncoderName = "placed"  # `placed` puts each view on the grid by its pose; `appended` is the paper's scheme
    preset: Preset | None = None
    form: Form = "mlp"  # of the global part and the decoder: `mlp` fits one grid and view size, the others any
    width: Size = 128  # of the encoder's hidden layers; under the paper preset, its conv channels
    local_channels: Size = 4  # the latent size of each cell, under `placed`
    global_channels: Size = 16  # the latent size of the whole map, under `placed`
    appended_channels: Size = 64  # the latent size under `appended`
    cell_features: Size = 3  # what the global part and the decoder's MLP read and write per cell
    line_width: Size = 32  # of the `placed` decoder's MLPs
    line_context: Size = 1  # the numbers that those MLPs share
    decoder_width: Size = 256  # of the `appended` decoder
    conv_width: Size = 24  # of the `conv` decoder, and of the `unet` one's finest level
    unet_features: Size = 2  # what the `unet` decoder reads of each cell
    bfloat16: bool = False  # whether the `unet` decoder trains in it, which is faster on recent processors
    census: bool = False  # whether the `mlp` decoder counts the cells of each kind
    edge_terms: bool = False  # whether the `conv` form's local precisions depend on the distances to the grid's edges
    habits: bool = False  # whether the `conv` decoder reads the mean of the seen cells, and so how common each kind is
    camera_layers: Annotated[int, Interval(ge=0, le=6)] = 2  # convs across a camera's picture, each twice as wide
    odometer: bool = False  # whether a camera's tracker learns each move from the pictures before and after it

    def __post_init__(self) -> None:
        super().__post_init__()
        is_placed = self.encoder == "placed"
        require(self.form == "mlp" or is_placed, f"--form {self.form} needs the placed encoder. Use that one.")
        can_count = self.form == "mlp" and is_placed
        require(can_count or not self.census, "--census needs --form mlp and the placed encoder. Use those.")
        require(not (self.preset and is_placed), "--preset paper uses the appended encoder. Leave --encoder out.")


@dataclass(frozen=True)
class TaskConfig(Config):
    """How training tasks are cut from episodes."""

    ways: Size = 16  # mazes in a training task
    queries_per_way: Size = 10  # views to recognise, for each maze
    stages: Size = 4  # maps drawn per walk: the whole walk, and prefixes of it
    swapped: Share = 0.125  # the share of ways whose support is the start of the explorer's walk
    longest_support: Size = 80  # the most views in a support walk
    tightest_limit: Size | None = None  # if given, each task draws its own limit, from this up to `longest_support`
    crop: Annotated[int, Interval(ge=3, le=LARGEST_GRID)] | None = None  # the side of the squares that walks are cut to
    stretch: Count = 256  # in a `World`, the steps of a walk from which a support's views are drawn
    repeated: Share = 0.0625  # under an inexact sensor, the share of ways whose support is walked again and again
    most_passes: Size = 10  # the most times over that such a support is walked
    scan_faults: Share = 0.0  # under the range sensor, the share of ways that are scanned with a real robot's faults
    narrowed: Share = 0.5  # the share of ways whose queries come from the start of the explorer's walk
    unframed: Share = 0.0  # in a `World`, the share of tasks whose maps lie anywhere on a larger canvas

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.tightest_limit is not None:
            check_count("tightest_limit", self.tightest_limit, most=self.longest_support)


@dataclass(frozen=True)
class CollectionConfig(Config):
    """How agents fill the buffer while the learner trains. Files and settings call it `stream`."""

    episodes_per_round: LargeSize = 256  # collected in a round, on the simulator
    stock_episodes_per_round: LargeSize = 64  # the same on stock MiniGrid, which is far slower
    steps_per_round: LargeSize = 100  # training steps between rounds
    first_rounds: LargeSize = 2  # rounds before the first step
    capacity_rounds: LargeSize = 32  # rounds that the buffer holds
    longest_walk: LargeSize = 256  # steps; an explorer has little left to find after this
    first_world_turns: LargeSize = 1  # in a mix, the first world's steps for each step of any other
    wander: Share = 0.4  # the highest rate of random actions in a support walk


@dataclass(frozen=True)
class SettlerConfig(Config):
    """The recipe of the network that draws whole maps. It trains after its mapper, which it leaves as it is."""

    width: Size = 24  # channels for each cell
    line_width: Size = 64  # and for each row and column
    blocks: Size = 3
    census: bool = False  # whether it counts the cells of each kind, as a lone goal or key needs
    reachable_goal: bool = False  # whether a map that it leaves with no way to the goal is then mended
    passes: Size = 4  # of settling, on each training map
    schedule: Schedule = field(default_factory=lambda: Schedule(weight_decay=0.1, validations=0))
    tasks: TaskConfig = field(default_factory=lambda: TaskConfig(ways=6, queries_per_way=1, swapped=0.2))

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.line_width % SETTLER_HEADS == 0, f"The settler's line_width is a multiple of {SETTLER_HEADS}.")

    def for_adapting(self) -> "SettlerConfig":
        """For one that starts from another, whose rules the usual rate would wipe out."""
        rate = ADAPTING_SHARE * self.schedule.learning_rate
        return replace(self, schedule=replace(self.schedule, learning_rate=rate))


@dataclass(frozen=True)
class TrainConfig(Config):
    """A mapper's whole recipe."""

    learner: str = "poem"  # a name from `envmap list`, or MODULE:CLASS
    sensor: str = DEFAULT_SENSOR
    sensor_args: dict[str, Any] = field(default_factory=dict)
    seed: Seed = 0
    split: SplitRule = "layout"
    map_weight: Weight = 10.0  # of the per-cell loss, against the recognition loss
    rare_weight: Annotated[float, Interval(ge=1, le=1000)] = 1.0  # the most by which cells of a rare class count more
    validation_tasks: ValidationTasks = 40  # behind each point of the learning curve
    threads: Size = 1  # of the CPU
    settler_steps: CountOrZero | None = None  # by default an eighth of the mapper's, if that makes 100 or more
    network: NetworkConfig = field(default_factory=NetworkConfig)
    schedule: Schedule = field(default_factory=Schedule)
    tasks: TaskConfig = field(default_factory=TaskConfig)
    stream: CollectionConfig = field(default_factory=CollectionConfig)
    learner_args: dict[str, Any] = field(default_factory=dict)  # its options; `learner.NAME` sets one
    decode_posterior: bool = False  # whether a learner that takes whole walks gets a decoder; new runs of one set it

    @property
    def settler(self) -> SettlerConfig | None:
        """None if no settler is trained, as after a run that is too short for one to learn anything."""
        share = int(SETTLER_SHARE * self.schedule.steps)
        steps = share * (share >= FEWEST_SETTLER_STEPS) if self.settler_steps is None else self.settler_steps
        usual = SettlerConfig(census=True)
        return replace(usual, schedule=replace(usual.schedule, steps=steps)) if steps else None

    def for_adapting(self) -> "TrainConfig":
        """With the default steps of a run that starts from a trained mapper."""
        return replace(self, schedule=replace(self.schedule, steps=int(ADAPTING_SHARE * self.schedule.steps)))

    def suited_to(self, sizes: list[tuple[int, int]]) -> "TrainConfig":
        """With the default form for training on grids of these sizes."""
        too_large = math.prod(sizes[0]) > MOST_MLP_CELLS and self.network.encoder == "placed"
        misfits = self.network.form == "mlp" and (too_large or len(sizes) > 1)
        return replace(self, network=replace(self.network, form="conv")) if misfits else self

    @classmethod
    def for_scans(cls) -> "TrainConfig":
        """The defaults under the range sensor, whose grids are large."""
        return cls(
            map_weight=30.0,
            settler_steps=0,
            network=NetworkConfig(form="unet", width=8, local_channels=1, global_channels=1, conv_width=32),
            schedule=Schedule(steps=3000, learning_rate=1.5e-3, validations=4),
            tasks=TaskConfig(5, 1, stages=1, swapped=0.0, longest_support=24, crop=128, repeated=0.0),
            stream=CollectionConfig(episodes_per_round=128, capacity_rounds=16, wander=0.0),
        )

    @classmethod
    def for_world(cls, size: tuple[int, int], classes: int, exact: bool, free_poses: bool) -> "TrainConfig":
        """The defaults in a `World` or on recorded episodes, whose sensor may be `exact`, or have `free_poses`."""
        is_large = max(size) > TRAINED_SIDE
        channels = min(3 + classes // 2, 16)
        network = NetworkConfig(form="conv", width=16, local_channels=channels, global_channels=4)
        network = replace(network, camera_layers=4, odometer=True) if free_poses else network
        network = replace(network, form="unet", unet_features=min(classes, 8)) if is_large else network
        tasks = TaskConfig(8, 2, stages=2, swapped=0.5, longest_support=128, crop=TRAINED_SIDE if is_large else None)
        tasks = replace(tasks, unframed=0.5 if free_poses else 0.25 * (not is_large))
        pictured = replace(tasks, longest_support=24, repeated=0.125, stretch=1000 if free_poses else tasks.stretch)
        return cls(
            map_weight=30.0,
            rare_weight=8.0 if free_poses else cls.rare_weight,
            validation_tasks=4 if free_poses else cls.validation_tasks,
            settler_steps=0 if is_large else None,
            network=network,
            schedule=Schedule(INEXACT_STEPS, validations=4),
            tasks=tasks if exact else pictured,
            stream=CollectionConfig(stock_episodes_per_round=64 if exact else 16, wander=0.0),
        )

    @classmethod
    def for_preset(cls, preset: Preset | None, exact: bool = True) -> "TrainConfig":
        """The defaults under this preset, or ours without one. `exact` is the sensor's."""
        if preset is None:
            # Under an inexact sensor the conv net draws every cell, and would learn which layouts are held out.
            return cls() if exact else cls(map_weight=30.0, schedule=Schedule(INEXACT_STEPS, weight_decay=0.5))
        return cls(
            network=NetworkConfig("appended", preset, width=128, appended_channels=128, decoder_width=128),
            schedule=Schedule(5000, 1e-3, warmup_steps=0, decay=False, weight_decay=0.0, max_gradient_norm=1e9),
            tasks=TaskConfig(ways=10, stages=1, swapped=0.0, repeated=0.0, narrowed=0.0),
            stream=CollectionConfig(wander=0.0),
        )


@dataclass(frozen=True)
class EvalConfig(Config):
    """The protocol's tasks."""

    tasks: ScoredEpisodes = 200
    ways: int = 10
    queries: int = 100
    seed: Seed = 0
