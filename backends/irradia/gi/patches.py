"""Sums the walks' records by patch. The result is all that the tokeniser and the transport see."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from .grid import SLOTS
from .walks import WEIGHT, Records

MAX_PARTS = 4096


@dataclass
class Sparse:
    """A sparse matrix, row by row."""

    offsets: Tensor  # [rows]: where each row starts
    columns: Tensor  # [entries]
    weights: Tensor | None = None  # [entries]; ones if None

    def __matmul__(self, values: Tensor) -> Tensor:
        return embedding_bag(self.columns, values, self.offsets, mode="sum", per_sample_weights=self.weights)


def starts(counts: Tensor) -> Tensor:
    return counts.cumsum(0) - counts


@dataclass
class Patches:
    """P patches, sorted by part."""

    key: Tensor  # [P] int32
    part: Tensor  # [P], from 0 up
    count: Tensor  # [P, 1] records
    mean: Tensor  # [P, 31], with the columns of a record
    rays: Sparse  # [P, P]: the summed weights of the rays from each patch to each other
    tint: Tensor  # [P, 3]: turns those grey weights into coloured ones

    def __len__(self) -> int:
        return len(self.key)

    @property
    def part_sizes(self) -> Tensor:
        return self.part.bincount()

    def find(self, keys: Tensor) -> Tensor:
        """Each key's patch, or -1."""
        return _find(self.key, keys)


def _find(known: Tensor, keys: Tensor) -> Tensor:
    """An index of each key in `known`, or -1. Of the keys that share a slot of the grid, only one is found."""
    if not len(known):
        return torch.full_like(keys, -1, dtype=torch.long)
    table = torch.zeros(SLOTS, dtype=torch.int32, device=keys.device)
    indices = torch.arange(len(known), dtype=torch.int32, device=keys.device)
    table.scatter_reduce_(0, (known & (SLOTS - 1)).long(), indices, "amax")
    index = table.index_select(0, keys & (SLOTS - 1))
    return torch.where(known.index_select(0, index) == keys, index, -1).long()


def gather_patches(records: Records, most_parts: int = MAX_PARTS) -> Patches:
    leader = _find(records.key, records.key)
    visits = leader[leader >= 0].bincount(minlength=len(records))
    leaders = visits.nonzero()[:, 0]
    _, part = records.part[leaders].unique(return_inverse=True)
    # Past the limit, the least visited parts go without tokens, and rays that reach them fly on.
    rank = part.bincount(visits[leaders]).argsort(descending=True, stable=True).argsort()
    part, order = rank[part].sort(stable=True)
    leaders, part = leaders[order][part < most_parts], part[part < most_parts]
    key, count = records.key[leaders], visits[leaders]

    source, target = _find(key, torch.stack([records.key, records.target]).reshape(-1)).reshape(2, -1)
    order = source.int().argsort(stable=True)[len(records) - int(count.sum()) :]
    offsets = starts(count)
    total = Sparse(offsets, order) @ records.values
    # A ray that reached no measured patch is taken to have found light like its own.
    target = torch.where(target < 0, source, target)[order]
    rays = Sparse(offsets, target, records.values[:, WEIGHT].mean(dim=1)[order])
    tint = total[:, WEIGHT] / total[:, WEIGHT].mean(dim=1, keepdim=True).clamp(min=1e-12)
    return Patches(key, part, count[:, None].float(), total / count[:, None], rays, tint)
