"""Ray queries, on Embree or OptiX through Mitsuba.

There are two layers. Opaque objects that have not changed are merged into one mesh, which traces
fastest. The rest are instances in a second layer that is quick to rebuild, so that dragging an
object pays for the merged mesh once and not at every step.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..scene.data import Array, Model, Ray, digest
from .arrays import ON_GPU, Bool, Float, UInt32, Vec2, Vec3, dr, integers, mi, uniform

FAR = 1e30
# A model's instances are merged only while their copies stay below this many triangles.
MERGED_COPIES = 50_000
MERGED_TOTAL = 4_000_000
# OptiX traces two scenes in one kernel only if they share a binding table, which keeps the rows of every earlier one.
_MOST_STALE_BINDINGS = 100_000


@dataclass
class Hit:
    distance: Float  # FAR for a miss
    barycentric: Vec2
    triangle: UInt32  # within its mesh
    instance: UInt32  # counted through the scene's models in order

    @property
    def found(self) -> Bool:
        return self.distance < FAR


def _shape(positions: Array, triangles: Array) -> Any:
    shape = mi.Mesh("mesh", len(positions), len(triangles))
    buffers = mi.traverse(shape)
    buffers["vertex_positions"] = Float(positions.astype(np.float32, copy=False).reshape(-1))
    buffers["faces"] = UInt32(triangles.astype(np.uint32, copy=False).reshape(-1))
    buffers.update()
    return shape


def _nothing() -> Any:
    """A shape that no ray can hit. A layer of no shapes, or of one instance, would need kernels of its own."""
    return _shape(np.zeros((3, 3)), np.arange(3)[None])


def _handles(scene: Any) -> tuple[Any, ...]:
    """What kernels read of a scene: OptiX's hierarchy and binding table, or Embree's, its two functions and its shapes.

    They stand for it in `replayed`. Given the scene itself, Dr.Jit would visit every shape at each launch.
    """
    kinds = [mi.UInt64] * 2 if ON_GPU else [mi.UInt64] * 3 + [UInt32]
    with dr.scoped_set_flag(dr.JitFlag.EnableObjectTraversal):
        indices = dr.detail.collect_indices(scene)
    return tuple(dr.detail.update_indices(kind(0), [index]) for kind, index in zip(kinds, indices, strict=False))


def _ray(origin: Vec3, direction: Vec3, reach: Float) -> Any:
    ray = mi.Ray3f(mi.Point3f(origin), direction)
    ray.maxt = reach
    return ray


def _state(model: Model) -> str:
    return digest([model.world_from_object], model.mesh.key)


class Rays:
    def __init__(self) -> None:
        self._states: dict[str, str] = {}
        self._restless: set[str] = set()
        self._merged_states: list[str] | None = None
        self._loose_states: list[str] | None = None
        self._shapes: dict[str, Any] = {}
        self._bindings = 0

    def update(self, models: list[Model], see_through: list[bool], afresh: bool) -> None:
        """Rebuilds the layers that changed. `see_through` says which models may let a ray pass.

        The layers round differently, so with `afresh` a model's layer does not depend on earlier scenes.
        """
        states = {model.name: _state(model) for model in models}
        changed = {name for name, state in states.items() if self._states.get(name, state) != state}
        # When most of the scene differs, it is another scene and not an edit.
        kept = sum(self._states.get(name) == state for name, state in states.items())
        self._restless = (self._restless | changed) & states.keys() if 2 * kept >= len(states) else set()
        self._restless = {model.name for model in models if model.is_animated} if afresh else self._restless
        self._states = states

        merged: list[int] = []
        loose: list[int] = []
        total = 0
        for index, model in enumerate(models):
            size, count = len(model.mesh.triangles), len(model.world_from_object)
            plain = model.visibility == Ray.ALL and not see_through[index] and model.name not in self._restless
            fits = size * (count - 1) <= MERGED_COPIES and total + size * count <= MERGED_TOTAL
            (merged if plain and fits else loose).append(index)
            total += size * count if plain and fits else 0

        first = np.cumsum([0] + [len(model.world_from_object) for model in models])
        merged_states, loose_states = ([states[models[i].name] for i in layer] for layer in (merged, loose))
        if merged_states != self._merged_states or self._bindings > _MOST_STALE_BINDINGS + 2 * len(self._shapes):
            self._merge([models[i] for i in merged])
        if loose_states != self._loose_states:
            self._instantiate([models[i] for i in loose])
        self._merged_states, self._loose_states = merged_states, loose_states

        def instances(layer: list[int]) -> Array:
            return np.concatenate([np.zeros(0, int), *(np.arange(first[i], first[i + 1]) for i in layer)])

        self._merged_instance = integers(instances(merged))
        by_pointer = np.zeros(self._pointers.max(initial=0) + 1, np.uint32)
        by_pointer[self._pointers] = instances(loose)
        self._loose_instance = integers(by_pointer)
        self.has_loose = uniform(bool(loose), Bool)

    def _merge(self, models: list[Model]) -> None:
        positions, triangles, sizes, vertices = [], [], [], 0
        for model in models:
            mesh, matrices = model.mesh, model.world_from_object
            moved = mesh.positions @ matrices[:, :3, :3].transpose(0, 2, 1) + matrices[:, None, :3, 3]
            offsets = vertices + len(mesh.positions) * np.arange(len(matrices), dtype=np.uint32)
            positions.append(moved.reshape(-1, 3))
            triangles.append((mesh.triangles + offsets[:, None, None]).reshape(-1, 3))
            sizes += [len(mesh.triangles)] * len(matrices)
            vertices += len(positions[-1])
        mesh = _shape(np.concatenate(positions), np.concatenate(triangles)) if models else _nothing()
        self._merged = mi.load_dict({"type": "scene", "mesh": mesh})
        self._merged_handles = _handles(self._merged)
        self._owner = integers(np.repeat(np.arange(len(sizes), dtype=np.uint32), sizes))
        self._start = integers(np.cumsum([0, *sizes]))
        if ON_GPU:
            self._loose_states, self._bindings = None, 0

    def _instantiate(self, models: list[Model]) -> None:
        meshes = {model.mesh.key: model.mesh for model in models}
        self._shapes = {key: self._shapes.get(key) or _shape(m.positions, m.triangles) for key, m in meshes.items()}
        # New ones each time: on OptiX, Mitsuba crashes on a group that another scene has built.
        groups = {
            f"g{key}": mi.load_dict({"type": "shapegroup", "mesh": shape})
            for key, shape in (self._shapes | {"": _nothing()}).items()
        }
        placed = [(model.mesh.key, matrix) for model in models for matrix in model.world_from_object]
        instances = {
            f"i{i}": {"type": "instance", "group": groups[f"g{key}"], "to_world": mi.ScalarTransform4f(matrix.tolist())}
            for i, (key, matrix) in enumerate([*placed, *[("", np.eye(4))] * 2])
        }
        host = {"host": self._merged} if ON_GPU else {}
        self._loose = mi.load_dict({"type": "scene", **host, **groups, **instances}, parallel=False, optimize=False)
        self._loose_handles = _handles(self._loose)[::3]  # the others are the merged scene's
        self._bindings += len(groups) * len(host)
        order = np.argsort([int(shape.id()[1:]) for shape in self._loose.shapes()])[: len(placed)]
        self._pointers = dr.reinterpret_array(UInt32, self._loose.shapes_dr()).numpy()[order]

    def nearest_merged(self, origin: Vec3, direction: Vec3, reach: Float, active: Bool, coherent: bool) -> Hit:
        found = self._merged.ray_intersect_preliminary(_ray(origin, direction, reach), coherent, active)
        valid = active & found.is_valid()
        owner = dr.gather(UInt32, self._owner, found.prim_index, valid)
        triangle = found.prim_index - dr.gather(UInt32, self._start, owner)
        return self._hit(found, valid, triangle, dr.gather(UInt32, self._merged_instance, owner))

    def nearest_loose(self, origin: Vec3, direction: Vec3, reach: Float, active: Bool) -> Hit:
        found = self._loose.ray_intersect_preliminary(_ray(origin, direction, reach), False, active)
        valid = active & found.is_valid()
        pointer = dr.reinterpret_array(UInt32, found.instance)
        return self._hit(found, valid, found.prim_index, dr.gather(UInt32, self._loose_instance, pointer, valid))

    def blocked_by_merged(self, origin: Vec3, direction: Vec3, reach: Float, active: Bool) -> Bool:
        return active & self._merged.ray_test(_ray(origin, direction, reach), False, active)

    @staticmethod
    def _hit(found: Any, valid: Bool, triangle: UInt32, instance: UInt32) -> Hit:
        barycentric = dr.select(valid, Vec2(found.prim_uv), 0)
        return Hit(dr.select(valid, found.t, FAR), barycentric, dr.select(valid, triangle, 0), instance)
