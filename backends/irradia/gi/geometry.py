"""Meshes and instances as tables, and the surface point that a hit stands for."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..scene.data import Array, Mesh, Model
from .arrays import Bool, Float, Table, UInt32, Vec2, Vec3, dr, from_frame, integers, transform, unit
from .rays import Hit

ABSENT = 0xFFFFFFFF


@dataclass
class Point:
    """A point on a triangle, in world space."""

    position: Vec3
    normal: Vec3  # the triangle's, turned to face the ray
    backfacing: Bool
    margin: Float  # how far along the normal a ray must start to clear rounding errors
    binding: UInt32  # the row of this instance's material slot: see `bindings`
    object_size: Float  # of the instance's bounding box, in metres
    hit: Hit


def bindings(models: list[Model]) -> Array:
    """Where each model starts in the list of all (instance, material slot) pairs, then its length."""
    return np.cumsum([0] + [len(model.world_from_object) * model.mesh.slot_count for model in models])


def _blend(corners: list[Float], barycentric: Vec2, stride: int = 3) -> Vec3:
    a, b, c = (Vec3(corners[i * stride : i * stride + 3]) for i in range(3))
    return a + (b - a) * barycentric.x + (c - a) * barycentric.y


class Geometry:
    def __init__(self) -> None:
        self._keys: list[str] | None = None

    def update(self, models: list[Model], attribute_names: list[str]) -> None:
        meshes = list({model.mesh.key: model.mesh for model in models}.values())
        if [mesh.key for mesh in meshes] != self._keys:
            self._pool(meshes)
            self._keys = [mesh.key for mesh in meshes]
        index_of = {mesh.key: i for i, mesh in enumerate(meshes)}
        counts = [len(model.world_from_object) for model in models]

        def each(values: object) -> Array:
            return np.repeat(np.asarray(values, int), counts)

        mesh = each([index_of[model.mesh.key] for model in models])
        matrices = np.concatenate([np.zeros((0, 4, 4)), *(model.world_from_object for model in models)])
        linear = matrices[:, :3, :3]
        slot_counts = each([model.mesh.slot_count for model in models])
        size = np.linalg.norm(linear * self._extents[mesh][:, None], axis=(1, 2))
        cofactors = np.cross(linear[:, [1, 2, 0]], linear[:, [2, 0, 1]])  # LAPACK would wake NumPy's threads
        volume = (cofactors[:, 0] * linear[:, 0]).sum(axis=1)
        columns = [np.sign(volume), size, np.cumsum(slot_counts) - slot_counts, mesh]
        self._instances = Table(np.column_stack([linear.reshape(-1, 9), matrices[:, :3, 3], *columns]))
        self._inverses = Table(cofactors.transpose(0, 2, 1).reshape(-1, 9) / volume[:, None])
        infos = (np.zeros((n, 6)) if m.info is None else m.info for m, n in zip(models, counts, strict=True))
        self._infos = Table(np.concatenate([np.zeros((0, 6)), *infos]))
        self._first_triangle = integers(self._starts[mesh])
        self.visibility = integers(each([model.visibility for model in models]))
        starts = [[self._attribute_starts.get((key, name), ABSENT) for key in index_of] for name in attribute_names]
        self._attribute_start = integers(np.array(starts, np.uint32))
        self._mesh_count = dr.opaque(UInt32, len(meshes))

    def _pool(self, meshes: list[Mesh]) -> None:
        self._starts = np.cumsum([0] + [len(mesh.triangles) for mesh in meshes])
        self._extents = np.array([np.ptp(mesh.positions, axis=0) for mesh in meshes]).reshape(-1, 3)
        corners = np.zeros((self._starts[-1], 10), np.float32)
        normals = np.zeros((self._starts[-1], 9), np.float32)
        values = np.zeros((sum(len(mesh.triangles) * len(mesh.attributes) for mesh in meshes), 3, 4), np.float32)
        values[..., 3] = 1
        self._attribute_starts: dict[tuple[str, str], int] = {}
        end = 0
        for mesh, start in zip(meshes, self._starts, strict=False):
            rows = slice(start, start + len(mesh.triangles))
            corners[rows, :9] = np.take(mesh.positions, mesh.triangles, axis=0).reshape(-1, 9)
            corners[rows, 9] = mesh.slots
            if mesh.normals is not None:
                normals[rows] = mesh.normals.reshape(-1, 9)
            for name, data in mesh.attributes.items():
                self._attribute_starts[mesh.key, name] = end
                values[end : end + len(data), :, : 3 if data.shape[2] == 1 else data.shape[2]] = data
                end += len(data)
        self._corners, self._normals = Table(corners), Table(normals)
        self._attributes = Table(values.reshape(-1, 12))

    def _pooled(self, hit: Hit) -> UInt32:
        return dr.gather(UInt32, self._first_triangle, hit.instance) + hit.triangle

    def corners(self, hit: Hit) -> tuple[list[Vec3], Float, list[Float]]:
        """The triangle's corners in world space, its material slot, and its instance's row."""
        instance, local = self._instances.row(hit.instance), self._corners.row(self._pooled(hit))
        corners = [transform(instance, Vec3(local[i : i + 3])) + Vec3(instance[9:12]) for i in (0, 3, 6)]
        return corners, local[9], instance

    def locate(self, hit: Hit, direction: Vec3) -> Point:
        """The point that a ray travelling along `direction` has hit."""
        (a, b, c), slot, instance = self.corners(hit)
        handedness, size, first_binding = instance[12:15]
        position = a + (b - a) * hit.barycentric.x + (c - a) * hit.barycentric.y
        normal = unit(dr.cross(b - a, c - a)) * handedness
        backfacing = dr.dot(normal, direction) > 0
        magnitude = dr.maximum(dr.maximum(abs(a), abs(b)), abs(c)) + abs(Vec3(instance[9:12]))
        margin = 1e-6 * dr.dot(abs(normal), magnitude) + 3e-7 * dr.max(magnitude)
        binding = UInt32(first_binding + slot)
        return Point(position, dr.select(backfacing, -normal, normal), backfacing, margin, binding, size, hit)

    def object_normal(self, hit: Hit) -> Vec3:
        """The shading normal in object space, on the triangle's front."""
        smooth = _blend(self._normals.row(self._pooled(hit)), hit.barycentric)
        corners = self._corners.row(self._pooled(hit))
        a, b, c = (Vec3(corners[i : i + 3]) for i in (0, 3, 6))
        return unit(dr.select(dr.squared_norm(smooth) > 1e-12, smooth, dr.cross(b - a, c - a)))

    def object_position(self, hit: Hit) -> Vec3:
        return _blend(self._corners.row(self._pooled(hit)), hit.barycentric)

    def object_info(self, hit: Hit) -> tuple[Vec3, Vec3, Vec3]:
        """The object's location, its colour, and the rest of `Model.info`."""
        info = self._infos.row(hit.instance)
        return Vec3(self._instances.row(hit.instance)[9:12]), Vec3(info[:3]), Vec3(info[3:6])

    def transformed(self, hit: Hit, vector: Vec3, inverse: Bool, transposed: Bool) -> Vec3:
        matrices = (
            Vec3(table.row(hit.instance)[i : i + 3]) for table in (self._inverses, self._instances) for i in (0, 3, 6)
        )
        rows = list(matrices)
        x, y, z = (dr.select(inverse, a, b) for a, b in zip(rows[:3], rows[3:], strict=True))
        return dr.select(transposed, from_frame((x, y, z), vector), transform([*x, *y, *z], vector))

    def moved(self, hit: Hit, offset: Vec3) -> Hit:
        """By a world-space offset within the triangle's plane."""
        (a, b, c), _, _ = self.corners(hit)
        normal = unit(dr.cross(b - a, c - a))
        first, second = dr.cross(c - a, normal), dr.cross(normal, b - a)
        step = Vec2(dr.dot(offset, first), dr.dot(offset, second)) / dr.dot(b - a, first)
        return replace(hit, barycentric=hit.barycentric + step)

    def to_world(self, point: Point, normal: Vec3) -> Vec3:
        """An object-space normal in world space, turned to the ray's side."""
        inverse = self._inverses.row(point.hit.instance)
        world = unit(transform([inverse[i] for i in (0, 3, 6, 1, 4, 7, 2, 5, 8)], normal))
        return dr.select(point.backfacing, -world, world)

    def attribute(self, hit: Hit, name: UInt32, alpha: Bool) -> Vec3:
        mesh = UInt32(self._instances.row(hit.instance)[15])
        start = dr.gather(UInt32, self._attribute_start, name * self._mesh_count + mesh)
        row = self._attributes.row(start + hit.triangle, start != ABSENT)
        return dr.select(alpha, _blend(row[1:], hit.barycentric, 4).z, _blend(row, hit.barycentric, 4))
