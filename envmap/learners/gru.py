"""A GRU over the views' embeddings, whose last hidden state is the prototype."""

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from envmap.core.devices import on_host, upload
from envmap.core.encoders import Encoder, Encoding
from envmap.core.placement import Parts
from envmap.core.tasks import Support, Views
from envmap.learners.base import LiveLearner
from envmap.learners.protonet import PrototypeScore

# A hidden state lies in (-1, 1), too narrow for a sharp distance, and a cell's few channels leave no room
# to count. So each GRU is wider than its embedding where that is small, and is read out by a linear map.
MIN_HIDDEN = 8


class Recurrence(nn.Module):
    """A GRU whose states [..., hidden + 1] end in a flag that is 1 once they have had an input."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.gru = nn.GRU(channels, max(channels, MIN_HIDDEN))
        self.readout: nn.Module = nn.Linear(self.gru.hidden_size, channels, bias=False)

    def step(self, states: Tensor, inputs: Tensor) -> Tensor:
        """[n, hidden + 1] and [n, channels] -> [n, hidden + 1]."""
        return _flagged(torch.gru_cell(inputs, states[:, :-1].contiguous(), *self.gru.parameters()))

    def scan(self, inputs: Tensor, sequence: Tensor, stage: Tensor, sequences: int, stages: int) -> Tensor:
        """[sequences, stages, hidden + 1]: each sequence's state after each stage.

        Row i of `inputs` [n, channels] is the next element of sequence `sequence[i]`, in stage `stage[i]`. Those two
        are on the host.
        """
        outputs = inputs.new_zeros(1, self.gru.hidden_size + 1)  # row 0 is the state before any input
        if len(inputs):
            order, batch_sizes = _packing(sequence, sequences)
            packed = self.gru(PackedSequence(inputs[upload(order, inputs.device)], batch_sizes))[0].data
            outputs = torch.cat([outputs, _flagged(packed)])
            sequence = sequence[order]
            stage = stage[order]
        rows = torch.arange(1, len(outputs))
        last = rows.new_zeros(sequences * stages).scatter_reduce(0, sequence * stages + stage, rows, "amax")
        last = last.view(sequences, stages).cummax(dim=1).values
        return outputs.index_select(0, upload(last.flatten(), inputs.device)).view(sequences, stages, outputs.shape[1])

    def prototype(self, states: Tensor) -> Tensor:
        """[..., hidden + 1] -> [..., channels + 1], keeping the flag."""
        return torch.cat([self.readout(states[..., :-1]), states[..., -1:]], dim=-1)


def _flagged(hidden: Tensor) -> Tensor:
    return torch.cat([hidden, torch.ones_like(hidden[:, :1])], dim=1)


def _packing(sequence: Tensor, sequences: int) -> tuple[Tensor, Tensor]:
    """The row order and batch sizes of a PackedSequence: by time step, then longest sequence first."""
    lengths = torch.bincount(sequence, minlength=sequences)
    grouped = sequence.argsort(stable=True)
    time = torch.empty_like(sequence)
    time[grouped] = torch.arange(len(sequence)) - (lengths.cumsum(0) - lengths)[sequence[grouped]]
    rank = lengths.argsort(descending=True, stable=True).argsort()
    return (time * sequences + rank[sequence]).argsort(), torch.bincount(time)


class Gru(LiveLearner):
    """One GRU runs over the global part; another, with weights shared among cells, over each covered cell."""

    order_free = False

    def __init__(self, encoder: Encoder) -> None:
        super().__init__(encoder)
        self.local = Recurrence(encoder.local_channels)
        self.global_ = Recurrence(encoder.global_channels)
        self.local.requires_grad_(encoder.placed)
        self.nearness = PrototypeScore(encoder.global_channels)

    def state_channels(self) -> tuple[int, int]:
        return self.local.gru.hidden_size + 1, self.global_.gru.hidden_size + 1

    def update(self, state: Parts, encoding: Encoding) -> Parts:
        global_ = self.global_.step(state.global_, encoding.mean.global_)
        if not self.encoder.placed:
            return Parts(state.local, global_)
        covered = (encoding.placement.view, encoding.placement.cell)
        local = state.local.index_put(covered, self.local.step(state.local[covered], encoding.mean.local))
        return Parts(local, global_)

    def cell_inputs(self, encoding: Encoding) -> Tensor:
        """[placed, c]: what `update_cells` takes."""
        return encoding.mean.local

    def update_cells(self, cells: Tensor, inputs: Tensor) -> Tensor:
        """The local states [n, c] of n cells, after one more look at each."""
        return self.local.step(cells, inputs)

    def unroll(self, support: Support) -> Parts:
        encoding = self.encoder(support.views)
        ways = support.ways
        stages = support.stages
        item, stage, view, cell = map(
            on_host, (support.item, support.stage, encoding.placement.view, encoding.placement.cell)
        )
        cells = encoding.placement.cells
        local = self.local.scan(encoding.mean.local, item[view] * cells + cell, stage[view], ways * cells, stages)
        global_ = self.global_.scan(encoding.mean.global_, item, stage, ways, stages)
        return Parts(local.unflatten(0, (ways, cells)).transpose(1, 2), global_)

    def predict(self, posterior: Parts, queries: Views) -> Tensor:
        prototypes = Parts(self.local.prototype(posterior.local), self.global_.prototype(posterior.global_))
        return self.nearness(prototypes, self.encoder(queries))


class PaperGru(Gru):
    """As the paper's experiments: the plain squared distance to the last hidden state."""

    def __init__(self, encoder: Encoder) -> None:
        super().__init__(encoder)
        self.nearness.fix_temperatures()
        if self.global_.gru.hidden_size == encoder.global_channels:
            self.global_.readout = nn.Identity()
