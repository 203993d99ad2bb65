"""Physics-informed transport (PITG): one attention step, iterated from the emission term.

    L <- E + albedo * A L

The paper learns A in feature space. Here rays measure it, and the learned term repairs their noise:
each token pools its rays with its neighbours', by logits that are the log of the measured ray counts
plus a learned term, and reads the pools back by the same weights. Radiance rides linearly in the
values and pooling conserves it, so a white furnace stays white and exposure needs no training.
"""

from __future__ import annotations

import math

import torch
from scipy.spatial import KDTree
from torch import Tensor, nn

from ..scene.data import Limits
from .hoct import Tokens, albedo, brightness
from .patches import Patches, Sparse, starts
from .walks import CELL, DIFFUSE, LAMPS, NORMAL, OPENNESS, POSITION, SKY

NEIGHBOURS = 8  # counting the token itself
HEADS = 3  # light from lamps, light from the sky, and light from other tokens
_FEATURES = 16
_NEIGHBOUR_RAYS = 1.0
_CONVERGED = 0.002


class Attention(nn.Module):
    """The learned term, for each head: how far a token may trust each neighbour's rays."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.logits = nn.Sequential(nn.Linear(_FEATURES, width), nn.ReLU(), nn.Linear(width, HEADS))

    def forward(self, patches: Patches, tokens: Tokens, light: Tensor) -> list[Tokens]:
        """`light` [T, HEADS] is each head's unrepaired brightness. Returns how each head pools the tokens."""
        with torch.no_grad():
            count = tokens.pool @ patches.count + 1e-6
            mean = (tokens.pool @ (patches.mean * patches.count)) / count
            near = _neighbours(mean, count[:, 0] > 0.5)
            ours = torch.cat([mean[:, : CELL.stop], mean[:, OPENNESS] / 2, count, light], dim=1)
            theirs = ours.index_select(0, near.reshape(-1)).reshape(*near.shape, -1)
            ours = ours[:, None]
            offset = (theirs[..., POSITION] - ours[..., POSITION]) / (2 * ours[..., CELL] + 1e-20)
            counts, lights = theirs[..., -HEADS - 1 : -HEADS], theirs[..., -HEADS:]
            around = (lights * counts).sum(dim=1, keepdim=True) / counts.sum(dim=1, keepdim=True)
            openness, level = CELL.stop, (light * count).abs().sum() / count.sum()

            def each(value: Tensor) -> Tensor:
                return value.expand(-1, NEIGHBOURS, -1)

            features = [
                offset.norm(dim=2, keepdim=True).log1p(),
                (offset * ours[..., NORMAL]).sum(dim=2, keepdim=True).abs().log1p() * 2,
                (1 - (theirs[..., NORMAL] * ours[..., NORMAL]).sum(dim=2, keepdim=True)) * 2,
                (theirs - ours)[..., openness : openness + 1].abs(),
                each(ours[..., openness : openness + 1] - 1),
                (counts + 1).rsqrt() * 2,
                each((count[:, None] + 1).log() / 2 - 1),
                (brightness(lights, level) - brightness(ours[..., -HEADS:], level)).abs(),
                brightness(lights, level) - brightness(around, level),
                each(brightness(around, level)),
            ]
            itself = torch.arange(NEIGHBOURS, device=near.device) == 0
            # A neighbour is worth only so many rays, so a well-measured token keeps to its own.
            measured = (torch.where(itself[:, None], counts, 1 / (1 / counts + 1 / _NEIGHBOUR_RAYS)) + 0.1).log()
        shares = (measured + self.logits(torch.cat(features, dim=2))).softmax(dim=1).reshape(-1, HEADS)
        columns, rows = near.reshape(-1), torch.arange(len(near), device=near.device)
        order, offsets = columns.int().argsort(stable=True), starts(columns.bincount(minlength=len(near)))
        return [
            Tokens(Sparse(offsets, order // NEIGHBOURS, share[order]), Sparse(rows * NEIGHBOURS, columns, share))
            for share in shares.T.contiguous()
        ]


def _neighbours(mean: Tensor, used: Tensor) -> Tensor:
    """[T, NEIGHBOURS]: each token, then the nearest used ones that face the same way."""
    near = torch.arange(len(mean), device=mean.device)[:, None].repeat(1, NEIGHBOURS)
    members = used.nonzero()[:, 0]
    if len(members) >= NEIGHBOURS:
        rows = mean[members]
        points = torch.cat([rows[:, POSITION], rows[:, NORMAL] * rows[:, CELL].median() * 6], dim=1).cpu().numpy()
        _, found = KDTree(points, balanced_tree=False).query(points, range(2, NEIGHBOURS + 1), eps=0.5)
        near[members, 1:] = members[torch.from_numpy(found).to(mean.device)]
    return near


def bounce(patches: Patches, radiance: Tensor) -> Tensor:
    """[P, 3]: the radiance that each patch's own rays reflect, given that of all patches."""
    return patches.tint * (patches.rays @ radiance) / patches.count


def solve(patches: Patches, tokens: Tokens, attention: Attention | None, limits: Limits, stride: float = 1.0) -> Tensor:
    """[P, 3]: the radiance that each patch reflects. Without `attention`, from the raw form factors.

    `stride` is how many bounces a ray makes, on average, before it lands.
    """
    reflectance, count = albedo(patches), patches.count
    diffuse = patches.mean[:, DIFFUSE]
    # Tokens hold light with the albedo divided out, so patches of any colour can share one.
    mass = tokens.pool @ (reflectance * count) + 1e-9
    lamps, sky = (tokens.pool @ (patches.mean[:, part] * count) for part in (LAMPS, SKY))

    def gathered(radiance: Tensor) -> Tensor:
        return tokens.pool @ (patches.tint * (patches.rays @ radiance))

    heads: list[Tokens | None] = [None] * HEADS
    if attention:
        with torch.no_grad():
            once = gathered(reflectance * (tokens.spread @ ((lamps + sky) / mass)))
            light = torch.stack([part.sum(dim=1) / mass.sum(dim=1) for part in (lamps, sky, once)], dim=1)
        heads = attention(patches, tokens, light)
    masses = [head.pool @ mass + 1e-9 if head else mass for head in heads]

    def attend(index: int, sums: Tensor) -> Tensor:
        head = heads[index]
        return tokens.spread @ (head.spread @ ((head.pool @ sums) / masses[index]) if head else sums / mass)

    emission = reflectance * (attend(0, lamps) + attend(1, sky))
    # The ray that reads the tokens has made one diffuse bounce. Glossy ones may outlast the rest.
    steps = max(min(limits.diffuse, limits.bounces) / stride - 1, 0)
    glossy_steps = min(limits.glossy, limits.bounces - max(limits.diffuse, 1), 2)
    radiance, incoming = emission, torch.zeros_like(emission)
    for step in range(math.ceil(steps)):
        incoming, before = incoming.lerp(attend(2, gathered(radiance)), min(steps - step, 1)), radiance
        radiance = emission + reflectance * incoming
        if ((radiance - before) * count).sum() <= _CONVERGED * (radiance * count).sum():
            return radiance
    settled = emission + diffuse * incoming
    for _ in range(glossy_steps):
        radiance = settled + (reflectance - diffuse) * attend(2, gathered(radiance))
    return radiance
