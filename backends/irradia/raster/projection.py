"""Turns 3D Gaussians into coloured 2D ones, in one fused kernel."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import pi

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from ..gi.arrays import DEVICE, Float, Vec3, dr, inverted, transform, uniform, unit
from ..gi.fused import Row, pixelwise
from ..scene.data import Array, Camera
from ..splats.data import Splats
from ..splats.harmonics import basis

# Columns of a projected splat. Pixels count from the bottom left corner; a culled splat has no opacity.
CENTRE, CONIC, OPACITY, FEATURES, DEPTH, REACH = slice(0, 2), slice(2, 5), 5, slice(6, 10), 9, slice(10, 12)
WIDTH = 12
DILATION = 0.3  # square pixels, as 3D Gaussian Splatting trains with
LEAST_ALPHA = 1 / 255
_MARGIN = 0.15  # of the window. Beyond it the projection's slope stops growing


@dataclass
class Gaussians:
    """Splats as tensors on the device, with the meanings of `Splats`. Rotations need not have unit length."""

    positions: Tensor  # [N, 3]
    scales: Tensor  # [N, 3]
    rotations: Tensor  # [N, 4]
    opacities: Tensor  # [N]
    sh: Tensor  # [N, K, 3]

    @staticmethod
    def of(splats: Splats) -> Gaussians:
        arrays = splats.positions, splats.scales, splats.rotations, splats.opacities, splats.sh.transpose(1, 0, 2)
        return Gaussians(*(torch.from_numpy(array).to(DEVICE).contiguous() for array in arrays))

    @staticmethod
    def joined(parts: Sequence[Gaussians]) -> Gaussians:
        return Gaussians(*map(torch.cat, zip(*(vars(part).values() for part in parts), strict=True)))

    def splats(self) -> Splats:
        tensors = self.positions, self.scales, normalize(self.rotations), self.opacities, self.sh.transpose(0, 1)
        positions, scales, rotations, opacities, sh = (each.detach().contiguous().cpu().numpy() for each in tensors)
        return Splats(positions, scales, rotations, opacities, sh)


def _axes(scale: Row, rotation: Row) -> list[Vec3]:
    w, x, y, z = rotation
    s = 2 / (w * w + x * x + y * y + z * z + 1e-30)
    columns = [
        Vec3(1 - s * (y * y + z * z), s * (x * y + w * z), s * (x * z - w * y)),
        Vec3(s * (x * y - w * z), 1 - s * (x * x + z * z), s * (y * z + w * x)),
        Vec3(s * (x * z + w * y), s * (y * z - w * x), 1 - s * (x * x + y * y)),
    ]
    return [column * length for column, length in zip(columns, scale, strict=True)]


def project(
    gaussians: Gaussians,
    camera: Camera,
    size: tuple[int, int],
    equirectangular: bool,
    world_from_object: Array,
    shrunk: float = 1.0,
) -> Tensor:
    """[N, WIDTH]. An equirectangular picture has -Z in its middle, and ignores the camera's window."""
    matrix = inverted(camera.world_from_camera) @ world_from_object
    inverse, bands = inverted(matrix), gaussians.sh.shape[1]
    linear, (shift, eye, ahead) = (
        [uniform(value) for value in matrix[:3, :3].ravel().tolist()],
        (uniform(vector.tolist(), Vec3) for vector in (matrix[:3, 3], inverse[:3, 3], -inverse[:3, 2])),
    )
    window = (-pi, pi, -pi / 2, pi / 2) if equirectangular else camera.window
    left, right, bottom, top, near, far, width, height = (uniform(float(v)) for v in (*window, *camera.clip_m, *size))
    finer, is_shrunk, orthographic = uniform(DILATION / shrunk**2), shrunk != 1, camera.orthographic

    def flatten(local: Vec3) -> tuple[Float, Float, Float, Vec3, Vec3]:
        """The place in the window, the depth, and that place's two gradients."""
        x, y, z = local
        if equirectangular:
            squared = dr.squared_norm(local) + 1e-20
            level = dr.maximum(x * x + z * z, 1e-6 * squared)
            upward = Vec3(-x * y, level, -z * y) * (dr.rsqrt(level) / squared)
            around = dr.atan2(x, dr.select(level > 1e-6 * squared, -z, 1))
            return around, dr.atan2(y, dr.sqrt(level)), dr.sqrt(squared), Vec3(-z, 0, x) / level, upward
        if orthographic:
            return x, y, -z, Vec3(1, 0, 0), Vec3(0, 1, 0)
        nearness = dr.rcp(dr.maximum(-z, dr.maximum(near, 1e-6)))
        u, v = x * nearness, y * nearness
        u_slope = dr.clip(u, left - _MARGIN * (right - left), right + _MARGIN * (right - left))
        v_slope = dr.clip(v, bottom - _MARGIN * (top - bottom), top + _MARGIN * (top - bottom))
        return u, v, -z, Vec3(1, 0, u_slope) * nearness, Vec3(0, 1, v_slope) * nearness

    def kernel(shape: Row, sh: Row) -> list[Row]:
        position, opacity = Vec3(shape[:3]), shape[10]
        u, v, depth, across, upward = flatten(transform(linear, position) + shift)
        wide, high = width / (right - left), height / (top - bottom)
        axes = [transform(linear, axis) for axis in _axes(shape[3:6], shape[6:10])]
        # The footprint is capped far beyond any picture, so that its square stays finite.
        xs, ys = (
            dr.clip(Vec3(*(dr.dot(slope, axis) for axis in axes)) * factor, -1e8, 1e8)
            for slope, factor in ((across, wide), (upward, high))
        )
        xx, yy = dr.squared_norm(xs) + DILATION, dr.squared_norm(ys) + DILATION
        # By the cross product, since xx * yy - xy² cancels for a needle.
        scale = dr.rcp(dr.squared_norm(dr.cross(xs, ys)) + DILATION * (xx + yy - DILATION))
        if is_shrunk:  # a larger picture dilates it less, so it covers less there
            spare = DILATION * (xx + yy - DILATION) - finer * (xx + yy - 2 * DILATION + finer)
            opacity = opacity * dr.sqrt(dr.maximum(1 - spare * scale, 1e-8))
        direction = unit(ahead if orthographic and not equirectangular else position - eye)
        weights = basis(*direction)[:bands]
        color = [dr.maximum(sum(w * c for w, c in zip(weights, sh[i::3], strict=False)) + 0.5, 0) for i in range(3)]
        opacity = dr.select((depth > near) & (depth < far) & (opacity > LEAST_ALPHA), opacity, 0)
        spread = 2 * dr.log(dr.maximum(dr.detach(opacity) / LEAST_ALPHA, 1))
        reach = [dr.sqrt(spread * dr.detach(variance)) for variance in (xx, yy)]
        conic = [yy * scale, -dr.dot(xs, ys) * scale, xx * scale]
        return [[(u - left) * wide, (v - bottom) * high, *conic, opacity, *color, depth, *reach]]

    opacities, sh = gaussians.opacities[:, None], gaussians.sh.flatten(1)
    shapes = torch.cat([gaussians.positions, gaussians.scales, gaussians.rotations, opacities, opacities], dim=1)
    if not len(shapes):
        return shapes
    return pixelwise(kernel, shapes, pad(sh, (0, -sh.shape[1] % 4)) if sh.shape[1] % 4 else sh.contiguous())[0]
