"""Hierarchical object-centric tokenisation (HOCT): learnable queries give each part a few tokens.

The paper's queries attend over an object's triangles. Ours attend over its measured patches, part by
part, because a wall may be two triangles and a cushion a million: so tokens follow where light
lands, and their number does not depend on the triangles at all. The queries also see the measured
light, which lets them cut along the edge of a pool of sunlight or around a cavity.
"""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from .patches import Patches, Sparse, starts
from .walks import DIFFUSE, GLOSSY, LAMPS, NORMAL, OPENNESS, PLACE, SKY

QUERIES = 4
_FEATURES = 14


@dataclass
class Tokens:
    """T = QUERIES * parts tokens, each a soft subset of its part's patches."""

    pool: Sparse  # [T, P]: sums over each token's patches
    spread: Sparse  # [P, T]: its transpose, whose rows sum to one

    @staticmethod
    def of(patches: Patches, membership: Tensor) -> Tokens:
        """`membership` is [P, QUERIES], with rows that sum to one."""
        sizes = patches.part_sizes
        query, patch = (torch.arange(n, device=sizes.device) for n in (QUERIES, len(patches)))
        pool = Sparse(starts(sizes.repeat(QUERIES)), patch.repeat(QUERIES), membership.T.reshape(-1))
        token = patches.part[:, None] + query * len(sizes)
        return Tokens(pool, Sparse(patch * QUERIES, token.reshape(-1), membership.reshape(-1)))


def albedo(patches: Patches) -> Tensor:
    """[P, 3]"""
    return patches.mean[:, DIFFUSE] + patches.mean[:, GLOSSY]


def brightness(light: Tensor, usual: Tensor) -> Tensor:
    """A log that is the same at any exposure. It does not saturate, since a lamp's shade can be a
    thousand times brighter inside than out, and then even a small share of it is a leak.
    """
    return (light.clamp(min=0) / (usual + 1e-20) + 0.05).log() / 2


def _quadrants(patches: Patches) -> Tensor:
    """[P, QUERIES]: positive in the column of the quarter of its part that a patch lies in."""
    u, v, _ = (patches.mean[:, PLACE] - 0.5).unbind(dim=1)
    return torch.stack([u + v, u - v, v - u, -u - v], dim=1)


def by_area(patches: Patches) -> Tokens:
    """The plain counterpart: four tokens of equal area."""
    return Tokens.of(patches, nn.functional.one_hot(_quadrants(patches).argmax(dim=1), QUERIES).float())


class Tokeniser(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.embed = nn.Sequential(nn.Linear(_FEATURES, 2 * width), nn.ReLU(), nn.Linear(2 * width, width))
        self.queries = nn.Parameter(0.1 * torch.randn(QUERIES, width))
        self.update = nn.Sequential(nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width))
        self.locality = nn.Parameter(torch.tensor(1.0))

    def forward(self, patches: Patches) -> Tokens:
        mean, count = patches.mean, patches.count
        grey = albedo(patches).mean(dim=1, keepdim=True)
        light = torch.stack([mean[:, LAMPS].mean(dim=1), mean[:, SKY].mean(dim=1)], dim=1) / (grey + 1e-3)
        own = torch.cat([light, mean[:, PLACE], mean[:, NORMAL], mean[:, OPENNESS] / 2, torch.ones_like(grey)], dim=1)
        by_part = Sparse(starts(patches.part_sizes), torch.arange(len(patches), device=mean.device), count[:, 0])
        total = (by_part @ own)[patches.part]
        usual = total / total[:, -1:]
        level = (light * count).abs().sum() / count.sum()
        features = [
            brightness(light, level) - brightness(usual[:, :2], level),
            brightness(usual[:, :2], level),
            2 * (own - usual)[:, 2:5],
            (own[:, 5:8] * usual[:, 5:8]).sum(dim=1, keepdim=True) * 4 - 3,
            (own - usual)[:, 7:9],
            usual[:, 8:9] - 1,
            count.rsqrt(),
            total[:, -1:].rsqrt() * 4,
            grey,
        ]
        keys = self.embed(torch.cat(features, dim=1))
        prior = 8 * self.locality * _quadrants(patches)

        # Patches share themselves out among the queries, each query reads its share, and they share again.
        first = Tokens.of(patches, (prior + keys @ self.queries.T).softmax(dim=1))
        read = (first.pool @ (keys * count)) / (first.pool @ count + 0.1)
        queries = self.queries[:, None] + self.update(read).reshape(QUERIES, -1, keys.shape[1])
        logits = (queries.index_select(1, patches.part) * keys).sum(dim=2).T
        return Tokens.of(patches, (prior + logits).softmax(dim=1))
