"""From a moment's geometry to its splats, by AdaptiveSplat's budget and the head with its side branch.

The head sees whole pictures, background and all. The mask only decides which pixels may become splats.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor
from torch.nn.functional import grid_sample, normalize

from ...gi.arrays import DEVICE
from ...raster.projection import Gaussians
from ...splats.harmonics import C0
from ...tasks import in_parallel
from ..adaptivesplat import cut_off, dither, texture_energy
from ..cells import nearest_rows
from ..filling import blur
from ..head import Evidence
from ..overlap import Surface, candidates
from ..photos import fitted
from ..pinhole import Pinhole
from ..views import resize, size_of
from .body import Shape
from .filters import around, grown, insets, shrunk
from .grids import Field
from .matte import Cut
from .polish import polished
from .tracing import trace

_SIDE = 448  # of the depth maps
_MISS_M = 0.008  # a pixel whose ray passes the body by more is not the person's
_LEAD = 0.18  # in the cosine of the slant, that another view needs. So two views' parts overlap at their seam
_SHADOW_M = 0.06  # around a limb, within which a camera may take it for what lies behind
_STEEPEST = 4.0
_EXPOSURE = 0.15  # colours that differ by more are of different things


@dataclass
class _Sight:
    """What one camera sees of the body, at the size of a depth map."""

    cut: Cut
    is_hit: Tensor  # [h, w]
    points: Tensor  # [N, 3]
    normals: Tensor
    misses: Tensor  # [N]: by how much each ray passes the body
    planes: Tensor  # [6, h, w]: depth, nearness to something in front, the angle to the outline, and colour

    @staticmethod
    def of(cut: Cut, field: Field) -> _Sight | None:
        pinhole = cut.pinhole.resized(size := fitted(cut.pinhole.size, _SIDE))
        is_asked = shrunk(np.uint8(255) * cut.mask, size) > 0
        color = around(shrunk(cut.picture, size), grown(is_asked, -1) + 1e-2, 3)[..., :3]
        is_hit = torch.from_numpy(grown(is_asked, 1)).to(DEVICE)
        hits = trace(field, pinhole, is_hit.nonzero().flip(1) + 0.5)
        is_hit[is_hit.clone()] = is_near = hits.values > -_MISS_M
        if is_near.sum() < 20:
            return None
        depth = torch.full_like(is_hit, 1e3, dtype=torch.float32).masked_scatter(is_hit, hits.depths[is_near])
        reach = max(round(_SHADOW_M * pinhole.focal[0] / float(depth.min())), 1)
        nearest = cv2.erode(depth.cpu().numpy(), np.ones((2 * reach + 1,) * 2, np.uint8))
        is_shadowed = blur((depth.new_tensor(nearest) < depth - 2 * _SHADOW_M).float(), reach // 5)
        angles = depth.new_tensor(cv2.resize(insets(cut.mask), size)) / cut.pinhole.focal[0]
        planes = torch.stack([depth, is_shadowed, angles, *depth.new_tensor(color).unbind(2)])
        return _Sight(cut, is_hit, hits.points[is_near], hits.normals[is_near], -hits.values[is_near], planes)

    def judge(self, points: Tensor, normals: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """How squarely it sees each point, or -1 if not at all; whether a limb is near that ray; how far the point
        lies inside the outline; and the colour."""
        new, pinhole = points.new_tensor, self.cut.pinhole
        local = (away := points - new(pinhole.position)) @ new(pinhole.rotation.T)
        grid = (local[:, :2] / local[:, 2:] * new(pinhole.focal) + new(pinhole.centre)) / new(pinhole.size) * 2 - 1
        there = grid_sample(self.planes[None], grid[None, None], "nearest", align_corners=False)[0, :, 0].T
        merit = -(normalize(away) * normals).sum(1)
        inset = (there[:, 2] * local[:, 2]).where(grid.abs().amax(1) < 1, 1)
        return merit.where((there[:, 0] - local[:, 2]).abs() < 0.025, -1), there[:, 1], inset, there[:, 3:]

    def surface(self, sights: Sequence[_Sight], shape: Shape) -> Surface:
        """Its audience is this view's lead over the others, and its obstruction the room that the outlines leave."""
        merits, shadows, rooms, colors = map(
            torch.stack, zip(*(each.judge(self.points, self.normals) for each in sights), strict=True)
        )
        index, pinhole = next(i for i, each in enumerate(sights) if each is self), self.cut.pinhole
        # Where the views disagree, one that looks past a limb has probably caught that limb.
        is_seen = (merits > 0.05)[..., None]
        clash = (colors.where(is_seen, -1).amax(0) - colors.where(is_seen, 2).amin(0)).mean(1)
        merits = merits - shadows * (0.25 * merits + (6 * clash - 0.4).clamp(0, 0.9)) * is_seen[..., 0]
        weights = merits.clamp(min=0.01) ** 3
        shift = ((colors - colors[index]) * weights[..., None]).sum(0) / weights.sum(0)[:, None]
        shift = shift.clamp(-_EXPOSURE, _EXPOSURE)
        new = self.points.new_tensor
        normal, depth = self.normals @ new(pinhole.rotation.T), self.planes[0][self.is_hit]
        rise = (self.normals * (self.points - new(pinhole.position))).sum(1) / depth
        slopes = (normal[:, :2] / rise.clamp(max=-1 / _STEEPEST)[:, None]).T
        lead = merits[index] - merits.index_fill(0, new(index).long(), 0).amax(0)
        room = 15 * rooms.amin(0).clamp(-0.02, 0.04) - 20 * self.misses
        hints = [shape.sureness.at(self.points), (2 * lead).exp(), room, clash.clamp(0, 0.3) + 0.05 * shadows[index]]
        rows = torch.stack([1 / depth, *slopes, (merits[index] > merits.amax(0) - _LEAD).float(), *hints, *shift.T])
        planes, share = rows[:, nearest_rows(self.is_hit)], self.is_hit.float()
        is_candidate = (blur(planes[3], 1) > 0.4) * share
        return Surface._make([*planes[:3], planes[4], is_candidate, *planes[5:8], *blur(planes[8:], 5)])


def _picture(cut: Cut) -> Tensor:
    """[4, H, W]. The pixels on the outline, which are partly background, take the colour of those within."""
    core = grown(cut.mask, -2)
    rows, columns = np.nonzero(grown(cut.mask, 3) & ~core)
    pixels = cv2.cvtColor(cut.picture, cv2.COLOR_RGB2RGBA)
    sums = cv2.boxFilter(cv2.bitwise_and(pixels, pixels, mask=core.view(np.uint8)), cv2.CV_32F, (13, 13))[rows, columns]
    is_near = sums[:, 3] > 5
    pixels[rows[is_near], columns[is_near], :3] = sums[is_near, :3] / sums[is_near, 3:] * 255
    pixels[..., 3] = np.uint8(255) * cut.mask
    return torch.from_numpy(pixels).to(DEVICE).permute(2, 0, 1).contiguous() / 255


def _unseen(field: Field, sights: Sequence[_Sight], most: int) -> Gaussians:
    """Round splats just under the skin that no camera sees, in the colour of the nearest that one does."""
    points = field.places((field.values > 0.3 * field.step) & (field.values < 1.3 * field.step))
    seen = torch.cat([each.points[::3] for each in sights]).cpu().numpy()
    colors = torch.cat([each.planes[3:, each.is_hit].T[::3] for each in sights])
    gaps, nearest = KDTree(seen, balanced_tree=False).query(points.cpu().numpy(), 4)
    chosen = np.flatnonzero(gaps[:, 0] > 1.6 * field.step)
    stride = len(chosen) // max(most, 1) + 1
    points, color = points[chosen[::stride]], colors[nearest[chosen[::stride]]].mean(1)
    upright = points.new_tensor([1, 0, 0, 0]).expand(len(points), 4)
    scales = torch.full_like(points, 0.6 * field.step * stride**0.5)
    return Gaussians(points, scales, upright, torch.full_like(points[:, 0], 0.95), ((color - 0.5) / C0)[:, None])


def _ranked(sight: _Sight, sights: Sequence[_Sight], shape: Shape) -> tuple[Pinhole, Tensor, Surface, Tensor]:
    """With its picture, and the ranks that `adaptivesplat` cuts off."""
    surface, picture, cut = sight.surface(sights, shape), _picture(sight.cut), sight.cut
    area = (1 + surface.across**2 + surface.down**2).sqrt() / (surface.nearness * cut.pinhole.focal[0]) ** 2
    energy, outline = texture_energy(picture[1:2], size_of(area)), 1 - blur(sight.is_hit.float(), 1)
    demand = (blur(energy, 1) + 0.008 + 0.03 * outline) ** 0.6 * area
    corner = (cut.box[0] * np.divide(cut.pinhole.size, cut.box[1] - cut.box[0])).round().astype(int)
    ranks = dither(cut.pinhole.size, corner) / resize(demand[None], cut.pinhole.size)[0]
    return cut.pinhole, picture, surface, ranks.where(candidates(surface, picture), torch.inf)


@dataclass
class Survivors:
    """The pixels that the budget lets become splats, and the splats for what no camera sees."""

    views: list[tuple[Pinhole, Tensor]]  # with each one's picture
    evidence: list[Evidence]
    unseen: Gaussians

    @staticmethod
    def of(cuts: Sequence[Cut], shape: Shape, budget: int) -> Survivors | None:
        """None if the cameras agree on nothing."""
        sights = [sight for cut in cuts if (sight := _Sight.of(cut.tight(), shape.field))]
        if not sights:
            return None
        views = list(in_parallel(lambda each: _ranked(each, sights, shape), sights))
        unseen = _unseen(shape.field, sights, budget // 10)
        limit = cut_off((ranks for *_, ranks in views), budget - len(unseen.positions))
        kept = [(*view, ranks < limit) for *view, ranks in views if (ranks < limit).any()]
        return Survivors([view[:2] for view in views], list(in_parallel(lambda each: Evidence.of(*each), kept)), unseen)


def gaussians(
    cuts: Sequence[Cut], shape: Shape, head: Callable[[Evidence], Gaussians], budget: int, steps: int = 0
) -> Gaussians | None:
    """After so many steps of refinement."""
    if not (survivors := Survivors.of(cuts, shape, budget)):
        return None
    whole = Gaussians.joined([survivors.unseen, *map(head, survivors.evidence)])
    is_near = shape.field.at(whole.positions) > -1.5 * _MISS_M  # the head may push a splat off a limb's edge
    whole = Gaussians(*(each[is_near] for each in vars(whole).values()))
    return polished(whole, survivors.views, steps) if steps else whole
