"""`envmap.MapMemory`."""

from copy import deepcopy
from typing import Annotated, Any, Literal

import numpy as np
import torch
from annotated_types import Interval
from torch import Tensor, nn

from envmap.arguments import checked
from envmap.config import LARGEST_VIEW, MOST_CLASSES, NetworkConfig, Size
from envmap.core.arrays import to_numbers
from envmap.core.fading import Fading
from envmap.core.placement import Parts
from envmap.core.tasks import Views
from envmap.errors import EnvmapError, require
from envmap.grid.api.mapper import Mapper, unwrap_mapper
from envmap.grid.layer.histories import NONE, Histories, scan
from envmap.grid.layer.placing import Placer
from envmap.grid.model.architectures import PLACED_CONV
from envmap.grid.model.inputs import Inputs
from envmap.grid.model.network import for_decoder
from envmap.grid.sensors.recorded import RecordedSensor
from envmap.grid.world.legend import Legend
from envmap.grid.world.spec import check_grid_size
from envmap.learners.gru import Gru
from envmap.learners.pooling import PoolingLearner
from envmap.learners.registry import LEARNERS

CHANNELS = 8
WINDOW = 9
WindowSide = Annotated[int, Interval(ge=1, le=LARGEST_VIEW)]
FOR_RECOGNITION = ("global_", "nearness", "log_weights", "readout", "global_net")  # parts that a layer does not use


class MapMemory(nn.Module):
    """A spatial memory that is used as `nn.GRU` is: `outputs, state = memory(readings, poses, state, starts)`.

    Each cell of a map of `size`, (width, height), has a belief with so many `channels`. The `sensor` is a
    `WindowSensor` or a `CameraSensor`. Give the number of `classes` for a window of class numbers, or else the
    `reading_shape` of a picture, (y, x, RGB). Pictures run from 0 to 255, also as floats.

    An output is the belief in a `window` around the agent, laid out as a picture: [features, row, column], with ahead
    at the top if the sensor turns, and otherwise north. It is zero where nothing was seen. Under `poem` its `features`
    are the means, and then the logs of the precisions.
    """

    features: int
    """The number of an output's channels."""

    @checked
    def __init__(
        self,
        sensor: Any,
        size: tuple[int, int],
        classes: Annotated[int, Interval(ge=2, le=MOST_CLASSES)] | None = None,
        *,
        reading_shape: tuple[Size, ...] | None = None,
        channels: Size = CHANNELS,
        window: WindowSide = WINDOW,
        learner: Literal["poem", "protonet", "gru"] = "poem",
    ) -> None:
        super().__init__()
        require(isinstance(sensor, RecordedSensor), "sensor must be an envmap.WindowSensor or an envmap.CameraSensor.")
        require((classes is None) != (reading_shape is None), "Give classes for class numbers, or else reading_shape.")
        require(reading_shape or not sensor.has_free_poses, "A camera reads pictures. Give reading_shape, not classes.")
        shape = reading_shape or sensor.size
        example = np.zeros((1, *shape), np.uint8)
        sensor = sensor.suited_to(np.zeros((1, 1, 3)) if reading_shape else example[0], classes or 0)
        legend = Legend.from_classes(list(map(str, range(classes or 2))))
        read = sensor.to_readings(sensor.parse_readings(example), np.zeros((1, 3), np.int64))
        inputs = Inputs(size, torch.device("cpu"), "share", sensor, read, legend.network_kinds(legend.kinds), legend)

        kind = LEARNERS[learner]
        config = NetworkConfig(form="conv", width=1, local_channels=channels, global_channels=1, cell_features=1)
        built = kind(PLACED_CONV.encoder(config, inputs, kind.uses_precisions))
        if isinstance(built, PoolingLearner) and not sensor.exact:
            built.fading = Fading()
        self._adopt(built, inputs, shape, size, window)

    @classmethod
    @checked
    def from_mapper(cls, mapper: Mapper, size: tuple[int, int], window: WindowSide = WINDOW) -> "MapMemory":
        """A layer that starts with a copy of a `World`'s mapper's weights, and so keeps that one's belief."""
        network = unwrap_mapper(mapper).network
        require(
            network.needs_no_frame and isinstance(network.learner, PoolingLearner | Gru),
            "A layer comes from a poem, protonet or gru mapper of a World, in its default form. "
            "For MiniGrid's view, make one with WindowSensor(7, agent=(3, 6), turns=True, hidden=0).",
        )
        memory = cls.__new__(cls)
        nn.Module.__init__(memory)
        memory._adopt(deepcopy(network.learner), network.inputs, network.reading.shape, size, window)  # noqa: SLF001
        return memory.to(network.inputs.device).train()

    def _adopt(self, learner: Any, inputs: Inputs, shape: tuple[int, ...], size: tuple[int, int], window: int) -> None:
        check_grid_size(size)
        require(window % 2, f"A window is centred on the agent, so its side is odd, not {window}.")
        self.size = size
        self.window = window
        self.reading_shape = tuple(shape)
        self.learner = learner
        self.placer = Placer(inputs, size, window)
        self.is_exact = inputs.sensor.exact
        self.channels = learner.state_channels()[0]  # of the state. An exact sensor's also has each cell's record
        self.features = self._summarise(learner.prior(1, 1).local[0]).shape[1]
        if isinstance(learner, Gru):  # single steps need only its weights, and `torch.compile` refuses an `nn.GRU`
            learner.local.add_module("gru", nn.ParameterList(learner.local.gru.parameters()))
        for part in (learner, learner.encoder, getattr(learner, "local", None)):
            for name in FOR_RECOGNITION:
                if hasattr(part, name):
                    delattr(part, name)

    def initial_state(self, batch: int) -> Tensor:
        """Zeros [batch, width, height, n], on the module's device: nothing has been seen."""
        return next(self.parameters()).new_zeros(batch, *self._state_shape)

    def forward(
        self, readings: Tensor, poses: Tensor, state: Tensor | None = None, starts: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """The outputs [batch, time, features, window, window] after each reading, and the state after the last.

        `readings` are [batch, time, ...] and `poses` [batch, time, 2 or 3], both as the sensor describes them.
        `starts` [batch, time] is true at an episode's first reading, and clears the state before that.
        """
        self._check(poses, state, readings, starts)
        batch, steps = poses.shape[:2]
        state = (self.initial_state(batch) if state is None else state).flatten(1, 2)
        starts = poses.new_zeros(batch, steps) if starts is None else starts
        readings, poses = (each.transpose(0, 1).flatten(0, 1) for each in (readings, poses))

        views, cells = self.placer.views(readings, poses, state.dtype)
        histories = Histories(cells.view(steps, batch, -1), starts.T != 0, self.placer.cells)
        take_in = self._take_in_changes if self.is_exact else self._take_in
        after, last = take_in(views, histories, state)

        around = self.placer.windows(poses).view(steps, batch, -1)
        latest = histories.latest(around)
        given = histories.given(state[..., : self.channels], around)
        beliefs = torch.where(latest[:, None] == NONE, given, after.index_select(0, latest.clamp(min=0)))
        return self._as_windows(beliefs, steps, batch).transpose(0, 1), last.unflatten(1, self.size)

    def read(self, state: Tensor, poses: Tensor) -> Tensor:
        """The outputs [batch, n, features, window, window] around any `poses` [batch, n, 2 or 3], with no reading."""
        self._check(poses, state)
        cells = self.placer.windows(poses.flatten(0, 1)).view(len(state), -1, 1)
        beliefs = state.flatten(1, 2).gather(1, cells.clamp(max=self.placer.cells - 1).expand(-1, -1, self.channels))
        return self._as_windows((beliefs * (cells < self.placer.cells)).flatten(0, 1), *poses.shape[:2])

    def extra_repr(self) -> str:
        return f"{self.placer.sensor!r}, size={self.size}, features={self.features}, window={self.window}"

    @property
    def _state_shape(self) -> tuple[int, ...]:
        return *self.size, self.channels + 5 * self.is_exact

    def _take_in(self, views: Views, histories: Histories, state: Tensor) -> tuple[Tensor, Tensor]:
        """Each look's cell after it [looks, channels], and the last state. Every look at a picture counts."""
        inputs = self.learner.cell_inputs(self.learner.encoder.local_part(views)).chunk(histories.steps)
        given = histories.given(state, histories.looked_at)
        after = scan(
            lambda cells, step: self.learner.update_cells(cells, inputs[step]),
            given,
            histories.earlier(),
            range(histories.steps),
        )
        return after, histories.last(state, after)

    def _take_in_changes(self, views: Views, histories: Histories, state: Tensor) -> tuple[Tensor, Tensor]:
        """As `_take_in`, under the `EvidenceRule`. So the state has each cell's last kind, and its visited poses."""
        known, visited = state.split([self.channels + 1, 4], dim=2)
        given, given_kinds = histories.given(known, histories.looked_at).split([self.channels, 1], dim=1)
        earlier = histories.earlier()
        kinds = views.patches.reshape(-1, 1).to(state.dtype)
        kinds_before = torch.where(earlier[:, None] == NONE, given_kinds.detach().round(), kinds[earlier])
        is_fresh = kinds != kinds_before

        poses = self.placer.pose_numbers(views.poses).view(histories.steps, -1, 1)
        visits = Histories(poses, histories.starts, 4 * self.placer.cells)
        visited = visited.reshape(len(state), -1, 1)
        is_a_new_pose = (visits.earlier()[:, None] == NONE) & (visits.given(visited, poses) < 0.5)
        counts = is_fresh | is_a_new_pose[views.placement.view] | (not self.learner.order_free)

        inputs = self.learner.cell_inputs(self.learner.encoder.local_part(views)) * counts
        inputs, holds = (each.chunk(histories.steps) for each in (inputs, (~is_fresh).to(state.dtype)))
        after = scan(
            lambda cells, step: self.learner.update_cells(cells * holds[step], inputs[step]),
            given,
            earlier,
            range(histories.steps),
        )
        known = histories.last(known, torch.cat([after, kinds], dim=1))
        visited = visits.last(visited, state.new_ones(poses.numel(), 1))
        return after, torch.cat([known, visited.view(len(state), -1, 4)], dim=2)

    def _summarise(self, cells: Tensor) -> Tensor:
        return for_decoder(self.learner, Parts(cells, cells[:0])).local

    def _as_windows(self, cells: Tensor, *leading: int) -> Tensor:
        return self._summarise(cells).view(*leading, self.window, self.window, -1).permute(0, 1, 4, 2, 3)

    def _check(self, poses: Any, state: Any, readings: Any = None, starts: Any = None) -> None:
        """Check the shapes, and on the CPU also the numbers. On a GPU, all that is off the map is left out."""
        given = {"poses": poses, "state": state, "readings": readings, "starts": starts}
        device = self.placer.offsets.device
        for name, tensor in given.items():
            if not (tensor is None or (isinstance(tensor, Tensor) and tensor.device == device)):
                raise EnvmapError(
                    f"{name} must be a tensor on {device}, as the memory is. Use torch.as_tensor and .to."
                )
        sensor = self.placer.sensor
        lengths = (3,) if sensor.has_free_poses or sensor.turns else (2, 3)
        if poses.dim() != 3 or poses.shape[2] not in lengths or not poses.numel():
            raise EnvmapError(
                f"poses must be [batch, time, {lengths[0]}], not {list(poses.shape)}. For one step, time is 1."
            )
        batch, steps, _ = poses.shape
        shapes = {
            "state": (batch, *self._state_shape),
            "readings": (batch, steps, *self.reading_shape),
            "starts": (batch, steps),
        }
        for name, shape in shapes.items():
            if given[name] is not None and given[name].shape != shape:
                raise EnvmapError(f"With these poses, {name} must be {list(shape)}, not {list(given[name].shape)}.")
        if poses.is_cpu and not torch.compiler.is_compiling():
            sensor.parse_poses(to_numbers(poses.flatten(0, 1), "The poses"), self.size)
            if sensor.gives_kinds and readings is not None:
                sensor.parse_readings(to_numbers(readings.flatten(0, 1), "The readings"))
