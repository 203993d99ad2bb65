"""Values over a picture or a box of voxels, which kernels read between their cells."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from ...gi.arrays import DEVICE, Bool, Float, Int32, UInt32, Vec2, Vec3, dr, read_row, transform, uniform
from ...gi.fused import Row
from ...scene.data import Array
from ..pinhole import Pinhole


class Eye:
    """A pinhole, for kernels."""

    def __init__(self, pinhole: Pinhole) -> None:
        self._rotation = [uniform(each) for each in pinhole.rotation.ravel().tolist()]
        self.position, self.focal = uniform(pinhole.position.tolist(), Vec3), uniform(pinhole.focal.tolist(), Vec2)
        self._centre, self._size = uniform(pinhole.centre.tolist(), Vec2), uniform(list(map(float, pinhole.size)), Vec2)

    def project(self, point: Vec3) -> tuple[Vec2, Float]:
        local = transform(self._rotation, point - self.position)
        return local.xy / dr.maximum(local.z, 1e-6) * self.focal + self._centre, local.z

    def shows(self, point: Vec3) -> Bool:
        pixel, depth = self.project(point)
        return (depth > 0) & dr.all((pixel > 0) & (pixel < self._size))


class Planes:
    """[H, W] or [H, W, C] with C a multiple of 4. Beyond its edge it repeats."""

    def __init__(self, values: Tensor | Array) -> None:
        values = torch.as_tensor(values, dtype=torch.float32, device=DEVICE)
        self._data, self._channels = Float(values.flatten()), values[0, 0].numel()
        self.size = uniform([float(values.shape[1]), float(values.shape[0])], Vec2)

    def at(self, pixel: Vec2) -> Row:
        place = dr.clip(pixel - 0.5, 0, self.size - 1.001)
        corner, total = dr.floor(place), [Float(0)] * self._channels
        for x, y in product((0, 1), repeat=2):
            index = UInt32(corner.y + y) * UInt32(self.size.x) + UInt32(corner.x + x)
            row = read_row(self._data, self._channels, index) if total[1:] else [dr.gather(Float, self._data, index)]
            weight = dr.prod(abs(Vec2(1 - x, 1 - y) - (place - corner)))
            total = [dr.fma(weight, value, before) for value, before in zip(row, total, strict=True)]
        return total


@dataclass
class Field:
    """A number for each voxel. The lattice is fixed in the world, so what holds still keeps its voxels."""

    values: Tensor  # [X, Y, Z]
    first: Array  # [3]: the index of its first voxel in the lattice
    step: float

    @staticmethod
    def around(box: Array, step: float) -> Field:
        """Of zeros, over [2, 3]."""
        first, last = np.floor(box[0] / step).astype(int), np.ceil(box[1] / step).astype(int)
        return Field(torch.zeros(*(last - first + 1), device=DEVICE), first, step)

    @property
    def box(self) -> Array:
        return np.array([self.first, self.first + self.values.shape - 1]) * self.step

    @cached_property
    def _uniforms(self) -> tuple[Float, Vec3, Float, Vec3]:
        shape = uniform(list(map(float, self.values.shape)), Vec3)
        return Float(self.values.flatten()), uniform(self.box[0].tolist(), Vec3), uniform(float(self.step)), shape

    def mapped(self, function: Callable[[Vec3, Float], Float]) -> Field:
        """Of each voxel's place and value."""
        (data, origin, step, shape), index = self._uniforms, dr.arange(Int32, self.values.numel())
        rows, columns = Int32(shape.y), Int32(shape.z)
        place = Vec3(Float(index // columns // rows), Float(index // columns % rows), Float(index % columns))
        return Field(function(origin + step * place, data).torch().reshape(self.values.shape), self.first, self.step)

    def reader(self) -> Callable[[Vec3], Float]:
        """Made outside of a kernel's loops, for use inside them."""
        data, origin, step, shape = self._uniforms

        def at(point: Vec3) -> Float:
            place = dr.clip((point - origin) / step, 0, shape - 1.001)
            corner, total = dr.floor(place), Float(0)
            first = (UInt32(corner.x) * UInt32(shape.y) + UInt32(corner.y)) * UInt32(shape.z) + UInt32(corner.z)
            for x, y, z in product((0, 1), repeat=3):
                value = dr.gather(Float, data, first + (x * UInt32(shape.y) + y) * UInt32(shape.z) + z)
                total = dr.fma(dr.prod(abs(Vec3(1 - x, 1 - y, 1 - z) - (place - corner))), value, total)
            return total

        return at

    def at(self, points: Tensor) -> Tensor:
        """[N], at [N, 3]."""
        return self.reader()(Vec3(*(Float(each.contiguous()) for each in pad(points, (0, 0, 0, 2)).T))).torch()[:-2]

    def places(self, mask: Tensor) -> Tensor:
        """[N, 3], of these voxels."""
        return (mask.nonzero() + self.values.new_tensor(self.first)) * self.step


def smoothed(volumes: Tensor, passes: int) -> Tensor:
    """[C, X, Y, Z], by a binomial filter whose variance is half a voxel squared for each pass."""
    for axis in (1, 2, 3):
        volumes = pad(volumes, [passes * (axis == 3 - index // 2) for index in range(6)], "replicate")
        for _ in range(2 * passes):
            length = volumes.shape[axis] - 1
            volumes = volumes.narrow(axis, 0, length) + volumes.narrow(axis, 1, length)
    return volumes * 64.0**-passes


def scattered(points: Tensor, values: Tensor, weights: Tensor, box: Array, step: float, inertia: float) -> Field:
    """The weighted mean of the values around each place, drawn to 0 by the `inertia`, a weight for each voxel."""
    field = Field.around(box, step)
    shape, sums = points.new_tensor(field.values.shape), points.new_zeros(2, field.values.numel())
    place = (points / step - points.new_tensor(field.first)).clamp(min=0).minimum(shape - 1.001)
    strides, part = torch.tensor(field.values.stride(), device=DEVICE), place.frac()
    first, rows = (place.long() * strides).sum(1), torch.stack([values * weights, weights])
    for corner in torch.cartesian_prod(*[torch.arange(2, device=DEVICE)] * 3):
        sums.index_add_(1, first + (corner * strides).sum(), rows * (1 - corner - part).abs().prod(1))
    total, weight = smoothed(sums.unflatten(1, field.values.shape), 2)
    return Field(total / (weight + inertia), field.first, step)
