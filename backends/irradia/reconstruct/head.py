"""AdaptiveSplat's mask-conditioned head, which predicts the survivors' attributes anew.

The paper's head reads a backbone's tokens. This one reads any geometry stage's maps, and predicts how each splat should
differ from one that simply fills its cell.
"""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.functional import grid_sample, max_pool2d

from ..gi.arrays import DEVICE, Vec2, Vec3, dr, transform, uniform, unit
from ..gi.dense import Dense
from ..gi.fused import Row, pixelwise
from ..raster.projection import Gaussians
from ..splats.harmonics import C0
from .cells import Cells
from .hireff import SideBranch, patches
from .overlap import Surface, candidates
from .pinhole import Pinhole
from .views import resize, size_of

_CONTEXT, _SIDE, _WIDTH = 16, 32, 64
_OWN, _OUTPUTS = 16, 12
_FILL = 3.0  # a splat's covariance over its cell's


@dataclass
class Evidence:
    """All that the head reads of one view and its mask."""

    pinhole: Pinhole
    context: Tensor  # [12, h, w], at the depth map's size
    grid: Tensor  # [N, 2]: the cells' centres, from -1 to 1
    patch: Tensor  # [N, 96]
    own: Tensor  # [N, _OWN]
    base: Tensor  # [N, 12]: see `_shapes`
    color: Tensor  # [N, 3]
    shift: Tensor  # [N, 3]: towards the colour that all views agree on

    @staticmethod
    def of(pinhole: Pinhole, picture: Tensor, surface: Surface, survives: Tensor) -> Evidence:
        color, is_candidate = picture[:3] / picture[3].clamp(min=0.5), candidates(surface, picture)
        cells, nearness = Cells.of(survives, is_candidate, color), surface.nearness
        grid, level = cells.centre / color.new_tensor(pinhole.size) * 2 - 1, nearness.log()[None]
        step = max_pool2d(level, 3, 1, 1) + max_pool2d(-level, 3, 1, 1)
        planes = torch.cat([torch.stack(surface), step])
        sampled = grid_sample(planes[None], grid[None, None], "nearest", "border", False)[0, :, 0]
        at = Surface(*sampled[:-1])
        shift, small = torch.stack([at.red, at.green, at.blue], 1), color.new_tensor(size_of(nearness))
        # From the depth map's pixel to the cell's centre, along the surface.
        astray = (((grid + 1) / 2 * small).frac() - 0.5) / small * color.new_tensor(pinhole.size / pinhole.focal)
        exact = at.nearness * (astray[:, 0] * at.across + astray[:, 1] * at.down).exp()

        def hints(of: Surface, edge: Tensor) -> list[Tensor]:
            tilt = [of.across / 2, of.down / 2, (10 * edge).tanh()]
            return [*tilt, 2 * of.confidence - 1, of.audience.log() - 1, 4 * of.obstruction, 10 * of.clash]

        shrunk = 2 * resize(color, size_of(nearness)) - 1
        context = torch.stack([*hints(surface, step[0]), surface.is_candidate, (10 * surface.green).abs(), *shrunk])
        shape = (cells.covariance * 12 / cells.area[:, None]).clamp(-4, 4).unbind(1)
        spacing = 0.5 * cells.area.log()
        own = [*hints(at, sampled[-1]), *shape, spacing.clamp(max=3), 1 / cells.area, 8 * cells.contrast]
        own += [10 * shift.abs().mean(1), *(grid**8).unbind(1)]
        base = [
            *cells.centre.unbind(1),
            *cells.covariance.unbind(1),
            spacing.exp(),
            exact,
            at.across,
            at.down,
            sampled[-1],
        ]
        patch, rows = patches(cells, color, is_candidate, nearness), torch.stack([*base, spacing, spacing], 1)
        return Evidence(pinhole, context, grid, patch, torch.stack(own, 1), rows, cells.color, shift)


def _shapes(pinhole: Pinhole, base: Tensor, changes: Tensor) -> Tensor:
    """[N, 12]: position, scales, rotation and opacity. Each splat lies in its surface, with its cell as its outline."""
    focal, centre = uniform(pinhole.focal.tolist(), Vec2), uniform(pinhole.centre.tolist(), Vec2)
    to_world, eye = (
        [uniform(each) for each in pinhole.rotation.T.ravel().tolist()],
        uniform(pinhole.position.tolist(), Vec3),
    )

    def kernel(cell: Row, change: Row) -> list[Row]:
        x, y, xx, xy, yy, side, nearness, across, down, step = cell[:10]
        wide, high, skew, right, low, nearer, solid, tilt = (dr.tanh(each * 0.5) * 2 for each in change[:8])
        moved, slope = Vec2(right, low) * side * 0.5 / focal, Vec2(across, down) * (1 + 0.5 * tilt)
        ray = Vec3(*((Vec2(x, y) - centre) / focal + moved), 1)
        rise = dr.clip(dr.dot(moved, slope), -0.2, 0.2) + nearer * (0.25 * dr.minimum(step, 0.5) + 0.5 * side / focal.x)
        depth = dr.exp(-rise) / nearness
        rightward, downward = (Vec3(1, 0, 0) - ray * slope.x) / focal.x, (Vec3(0, 1, 0) - ray * slope.y) / focal.y
        first = dr.sqrt(xx * _FILL)
        second = downward * dr.sqrt(dr.maximum(yy - xy * xy / xx, 1e-3) * _FILL)
        one = (rightward * first + downward * (xy * _FILL / first) + second * skew) * dr.exp(wide)
        other = second * dr.exp(high)
        # Turned into the ellipse's own axes.
        size = dr.squared_norm(one) + dr.squared_norm(other)
        sine, cosine = dr.sincos(
            0.5 * dr.atan2(2 * dr.dot(one, other) / size, (dr.squared_norm(one) - dr.squared_norm(other)) / size + 1e-4)
        )
        one, other = (transform(to_world, axis) for axis in (one * cosine + other * sine, other * cosine - one * sine))
        scales = [dr.norm(one) * depth, dr.norm(other) * depth]
        normal = unit(dr.cross(one, other))
        normal = normal * dr.select(normal.z < 0, -1, 1)  # the shortest turn from +Z is then well defined
        w, i, j = 1 + normal.z, -normal.y, normal.x
        shear = dr.dot(one, normal + Vec3(0, 0, 1)) / w
        sine, cosine = dr.sincos(0.5 * dr.atan2(one.y - shear * normal.y, one.x - shear * normal.x))
        rotation = [w * cosine, i * cosine + j * sine, j * cosine - i * sine, w * sine]
        opacity = dr.rcp(1 + dr.exp(-2.5 - 3 * solid))
        return [[*(transform(to_world, ray * depth) + eye), *scales, 0.25 * scales[1], *rotation, opacity]]

    return pixelwise(kernel, base, changes)[0]


def gaussians_of(evidence: Evidence, changes: Tensor | None = None, color: Tensor | None = None) -> Gaussians:
    """With no changes, each splat fills its cell with the cell's mean colour."""
    changes = evidence.base.new_zeros(len(evidence.base), 8) if changes is None else changes
    positions, scales, rotations, rest = _shapes(evidence.pinhole, evidence.base, changes).split([3, 3, 4, 2], 1)
    color = evidence.color + evidence.shift if color is None else color
    return Gaussians(positions, scales, rotations, rest[:, 0], ((color - 0.5) / C0)[:, None])


class Head(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.context = nn.Sequential(
            nn.Conv2d(12, _CONTEXT, 4, 2, 1),
            nn.ReLU(),
            nn.Conv2d(_CONTEXT, _CONTEXT, 4, 2, 1),
            nn.ReLU(),
            nn.Conv2d(_CONTEXT, _CONTEXT, 3, 1, 2, 2),
        )
        self.side = SideBranch(_SIDE)
        self.layers = nn.Sequential(
            Dense(_CONTEXT + _SIDE + _OWN, _WIDTH),
            nn.ReLU(),
            Dense(_WIDTH, _WIDTH),
            nn.ReLU(),
            last := Dense(_WIDTH, _OUTPUTS),
        )
        nn.init.zeros_(last.weight)
        nn.init.zeros_(last.bias)
        self.to(DEVICE)

    def forward(self, evidence: Evidence) -> Gaussians:
        context = self.context(evidence.context[None].contiguous(memory_format=torch.channels_last))
        context = grid_sample(context, evidence.grid[None, None], "bilinear", "border", False)[0, :, 0].T
        side, responses = self.side(evidence.patch)
        changes, blend, consensus, _ = self.layers(torch.cat([context, side, evidence.own], 1)).split([8, 2, 1, 1], 1)
        # Colour is linear in the photo's, so no hue can be invented.
        color = evidence.color + evidence.shift * (1 + consensus.tanh()) + (responses * blend[:, None]).sum(2)
        return gaussians_of(evidence, changes.contiguous(), color)

    @staticmethod
    def load(path: Path) -> Head:
        head = Head()
        head.load_state_dict(load_file(path))
        return head.eval().requires_grad_(False)
