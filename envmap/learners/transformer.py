"""Attention over a walk's views (Vaswani et al., 2017). It rereads the whole walk, so it keeps no live state."""

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from envmap.core.devices import on_host, upload
from envmap.core.encoders import Encoder
from envmap.core.placement import Parts, sum_rows
from envmap.core.tasks import Support, Views
from envmap.errors import require
from envmap.learners.base import Learner
from envmap.learners.protonet import PrototypeScore

ACTIONS = 8  # MiniGrid's seven, and none


class Transformer(Learner):
    """Each view is a token, with its action and its age. From the others it learns what to add to the global part,
    and how much to count in the mean of each cell that it covers.
    """

    uses_actions = True

    def __init__(self, encoder: Encoder, width: int = 32, layers: int = 1, heads: int = 4) -> None:
        super().__init__(encoder)
        require(
            min(width, layers, heads) > 0 and width % heads == 0, "learner.width must be a multiple of learner.heads."
        )
        self.embed = nn.Linear(encoder.global_channels + 1, width)
        self.actions = nn.Embedding(ACTIONS, width)
        nn.init.zeros_(self.actions.weight)
        self.blocks = nn.ModuleList(
            nn.TransformerEncoderLayer(width, heads, 2 * width, dropout=0.0, batch_first=True, norm_first=True)
            for _ in range(layers)
        )
        self.to_global = nn.Linear(width, encoder.global_channels)
        self.to_weight = nn.Linear(width, 1)
        self.own_weight = nn.Linear(encoder.local_channels, 1, bias=False)
        self.nearness = PrototypeScore(encoder.global_channels)

    def infer(self, support: Support) -> Parts:
        """Each part is a weighted mean, then its log weight, then 1 where any view contributed."""
        encoding = self.encoder(support.views)
        local, global_ = encoding.mean
        placement = encoding.placement
        tokens = self._attend(global_, encoding.actions, support)
        weights = softplus(self.to_weight(tokens).index_select(0, placement.view) + self.own_weight(local)) + 1e-3
        by_cell = placement.paint(torch.cat([weights * local, weights], dim=1), support.item, support.ways)
        by_view = torch.cat([global_ + self.to_global(tokens), torch.ones_like(global_[:, :1])], dim=1)
        return Parts(by_cell, sum_rows(by_view, support.item, support.ways)).map(_mean_and_weight)

    def predict(self, posterior: Parts, queries: Views) -> Tensor:
        prototypes = posterior.map(lambda part: torch.cat([part[..., :-2], part[..., -1:]], dim=-1))
        return self.nearness(prototypes, self.encoder(queries))

    def _attend(self, embeddings: Tensor, actions: Tensor | None, support: Support) -> Tensor:
        """[views, channels] -> [views, width], each having heard the other views of its own item."""
        item = support.item
        counted = torch.bincount(on_host(item), minlength=support.ways)
        lengths = upload(counted, item.device)
        time = torch.arange(len(item), device=item.device) - (lengths.cumsum(dim=0) - lengths)[item]
        tokens = self.embed(torch.cat([embeddings, (lengths[item] - time).to(embeddings).log()[:, None]], dim=1))
        if actions is not None:
            tokens = tokens + self.actions(actions + 1)
        padded = tokens.new_zeros(support.ways, int(counted.max()), tokens.shape[1]).index_put((item, time), tokens)
        is_padding = torch.arange(padded.shape[1], device=item.device) >= lengths.clamp(min=1)[:, None]
        for block in self.blocks:
            padded = block(padded, src_key_padding_mask=is_padding)
        return padded[item, time]


def _mean_and_weight(totals: Tensor) -> Tensor:
    """[..., c + 1] -> [..., c + 2]."""
    weight = totals[..., -1:]
    return torch.cat([totals[..., :-1] / weight.clamp(min=1e-6), weight.log1p(), (weight > 0).to(weight)], dim=-1)
