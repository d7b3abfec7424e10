"""A graph network for each view, and a Transformer encoder that fuses them."""

import torch
from torch import nn


class MultiViewEncoder(nn.Module):
    """The view networks are simplified GCNs: their convolutions have no weights, so `Views` holds them."""

    def __init__(self, relations: int, features: int, hops: int, width: int, dropout: float) -> None:
        super().__init__()
        self.own = nn.Linear(features, width)
        self.views = nn.ModuleList(nn.Linear(hops * features, width) for _ in range(relations))
        self.fusion = nn.TransformerEncoderLayer(
            width, nhead=2, dim_feedforward=width, dropout=0, batch_first=True, norm_first=True
        )
        self.dropout = nn.Dropout(dropout)

    def forward(self, vectors: torch.Tensor, hops: torch.Tensor, relation: torch.Tensor) -> torch.Tensor:
        """A unit vector for each entity. Its own features are a token too, so one without edges has one."""
        tokens = torch.cat([self.own(vectors)[:, None], self._view_tokens(hops, relation)], dim=1)
        absent = nn.functional.pad(relation < 0, (1, 0))
        fused = self.fusion(self.dropout(nn.functional.elu(tokens)), src_key_padding_mask=absent)
        return nn.functional.normalize(fused.masked_fill(absent[..., None], 0).sum(dim=1))

    def _view_tokens(self, hops: torch.Tensor, relation: torch.Tensor) -> torch.Tensor:
        ordered, order = relation.flatten().sort(stable=True)
        present, counts = ordered.unique_consecutive(return_counts=True)
        groups = hops.flatten(0, 1)[order].split(counts.tolist())
        tokens = [
            self.views[index](group) if index >= 0 else group.new_zeros(len(group), self.own.out_features)
            for index, group in zip(present.tolist(), groups, strict=True)
        ]
        return torch.cat(tokens)[order.argsort()].unflatten(0, relation.shape)
