"""One pass over a depsgraph's instances, which sorts them into models, lamps and splats."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import bpy
import numpy as np

from irradia.scene import hashes
from irradia.scene.data import Array, Cloud, Lamp, Material, Mesh, Model, Ray, SplatModel
from irradia.scene.expression import Input
from irradia.scene.program import reads

from ..splats import attributes, display
from . import hair
from .differences import Difference
from .graph import ImageLoader
from .lamps import read_lamp
from .materials import read_material
from .meshes import read_mesh

_UNSUPPORTED = {"POINTCLOUD": "point clouds other than splats", "VOLUME": "volumes"}
RAY_FLAGS = {ray: f"visible_{ray.name.lower()}" for ray in Ray if ray.name}

Shape = tuple[Mesh | None, int]  # and how many triangles had no valid position


@dataclass
class Parts:
    """What one export read, and the next can use again. Keys of meshes and clouds begin with an `_identity`."""

    meshes: dict[Any, Shape] = field(default_factory=dict)
    clouds: dict[Any, Cloud] = field(default_factory=dict)
    # By the material's session_uid, and whether it is held out.
    materials: dict[tuple[int, bool], tuple[Material, list[Difference]]] = field(default_factory=dict)


@dataclass
class _Batch:
    """The instances of one mesh that share their materials and visibility."""

    name: str
    object: str
    mesh: Mesh | None
    materials: list[int]
    visibility: int
    is_catcher: bool
    is_animated: bool
    info: list[float] | None  # the object's colour and pass index, if a material asks


@dataclass
class _Placed:
    batches: list[_Batch]  # an object's own shape, and its particle hair
    matrices: list[Any] = field(default_factory=list)
    ids: list[int] = field(default_factory=list)


def _visibility(*objects: bpy.types.Object | None) -> int:
    return sum(ray for ray, flag in RAY_FLAGS.items() if all(getattr(obj, flag) for obj in objects if obj))


def _is_animated(obj: bpy.types.Object | None) -> bool:
    return obj is not None and bool(
        obj.animation_data or obj.constraints or obj.rigid_body or obj.find_armature() or _is_animated(obj.parent)
    )


def _identity(obj: bpy.types.Object, parent: bpy.types.Object | None) -> tuple[int, tuple[int, ...]]:
    """An address names evaluated data until whatever made that data is evaluated again."""
    return obj.data.as_pointer(), tuple(block.original.session_uid for block in (obj, obj.data, parent) if block)


def _random_id(name: str) -> int:
    """As Cycles derives it for an object that is no instance."""
    number = 0
    for byte in name.encode():
        number = (number * 37 + byte) % 2**32
    return round(hashes.share(np.array([[number, 0]], np.uint32))[0] / hashes.TO_UNIT)


def _invertible(matrices: Array) -> tuple[Array, Array]:
    """Those that show anything, and their indices.

    A zero scale on one axis leaves a visible sheet, as in Cycles; this gives it a hair's thickness.
    """
    shown = np.flatnonzero(np.isfinite(matrices).all(axis=(1, 2)) & matrices[:, :3, :3].any(axis=(1, 2)))
    matrices = matrices[shown]
    linear = matrices[:, :3, :3]
    lengths = np.linalg.norm(linear, axis=1).max(axis=1)
    flat = abs(np.linalg.det(linear.astype(float))) <= 1e-12 * lengths.astype(float) ** 3
    if flat.any():
        left, scales, right = np.linalg.svd(linear[flat].astype(float))
        linear[flat] = left * np.maximum(scales, 1e-5 * scales[:, :1])[:, None] @ right
    return matrices, shown


class Objects:
    """Call `add` for each instance, then `models`. With `hides_catchers`, shadow catchers are holdouts."""

    def __init__(
        self,
        depsgraph: bpy.types.Depsgraph,
        earlier: Parts,
        load_image: ImageLoader,
        check_cancel: Callable[[], None],
        hides_catchers: bool,
    ) -> None:
        self._depsgraph, self._earlier, self._hides_catchers = depsgraph, earlier, hides_catchers
        self._load_image, self._check_cancel = load_image, check_cancel
        self._placed: dict[Any, _Placed] = {}
        self._shared: dict[Any, Shape] = {}  # between objects with the same data
        self._indices: dict[tuple[int, bool], int] = {}
        self._names: Counter[str] = Counter()
        self.parts = Parts()
        self.lamps: list[Lamp] = []
        self.splats: list[SplatModel] = []
        self.differences: list[Difference] = []

    def add(self, instance: bpy.types.DepsgraphObjectInstance) -> None:
        obj, parent, shown = instance.object, instance.parent, instance.show_self
        # Curves, text and metaballs come again as the meshes that they evaluate to.
        if obj.type in ("MESH", "CURVES"):
            key = obj.data.as_pointer(), obj.name_full, parent, shown
            if key not in self._placed:
                self._placed[key] = _Placed(self._batches(obj, parent, shown, instance.show_particles))
            placed = self._placed[key]
            placed.matrices.append(instance.matrix_world.copy())
            placed.ids.append(instance.random_id if parent else -1)
        elif obj.type == "LIGHT" and shown:
            matrix = np.array(instance.matrix_world)
            lamp, found = read_lamp(obj, matrix, _visibility(obj, parent), self._load_image)
            self.lamps += [lamp] if lamp and np.isfinite(matrix).all() else []
            self.differences += found
            self._note_links(obj)
        elif obj.type == "POINTCLOUD" and shown and attributes.has_splats(obj.data):
            self._add_splats(obj, parent, np.array(instance.matrix_world))
        elif obj.type in _UNSUPPORTED:
            self.differences.append(Difference(f"{_UNSUPPORTED[obj.type]} are left out", obj.name))

    def _note_links(self, obj: bpy.types.Object) -> None:
        if obj.light_linking.receiver_collection or obj.light_linking.blocker_collection:
            self.differences.append(Difference("its light linking is left out", obj.name))

    def _add_splats(self, obj: bpy.types.Object, parent: bpy.types.Object | None, matrix: Array) -> None:
        key, clouds = _identity(obj, parent), self.parts.clouds
        if key not in clouds:
            self._check_cancel()
            clouds[key] = self._earlier.clouds.get(key) or Cloud(attributes.read(obj.data).without_invalid())
        if visibility := _visibility(obj, parent):
            self.splats += [SplatModel(clouds[key], each, visibility) for each in _invertible(matrix[None])[0]]

    def _material(self, source: bpy.types.Material | None, is_holdout: bool, user: str) -> tuple[int, Material]:
        key, materials = (source.original.session_uid if source else -1, is_holdout), self.parts.materials
        if key not in materials:
            self._indices[key] = len(materials)
            materials[key] = self._earlier.materials.get(key) or read_material(source, self._load_image, is_holdout)
            self.differences += [replace(difference, object=user) for difference in materials[key][1]]
        return self._indices[key], materials[key][0]

    def _batches(
        self, obj: bpy.types.Object, parent: bpy.types.Object | None, itself: bool, particles: bool
    ) -> list[_Batch]:
        is_render = self._depsgraph.mode == "RENDER"
        systems = hair.particle_hair(obj, is_render) if particles else []
        if not (itself or systems) or (obj.type == "MESH" and display.is_stand_in(obj.data)):
            return []
        self._check_cancel()
        self._note_links(obj)
        layer, base = self._depsgraph.view_layer, (parent or obj).original
        is_catcher = obj.is_shadow_catcher or base.is_shadow_catcher
        is_holdout = obj.is_holdout or base.holdout_get(view_layer=layer) or (is_catcher and self._hides_catchers)
        visibility = _visibility(obj, parent) & ~(int(Ray.CAMERA) * base.indirect_only_get(view_layer=layer))
        override = layer.material_override and layer.material_override.evaluated_get(self._depsgraph)
        sources = [override or slot.material for slot in obj.material_slots] or [override]
        indices, materials = zip(*(self._material(source, is_holdout, obj.name) for source in sources), strict=True)
        wanted, slots = frozenset(name for material in materials for name in material.attributes), len(materials)
        asks = any(reads(material, Input.OBJECT_COLOR, Input.OBJECT_NUMBERS) for material in materials)

        def read(system: Any) -> Shape:
            if system:
                return hair.read_particles(obj, system, is_render, slots, wanted), 0
            return (
                read_mesh(obj, slots, wanted) if obj.type == "MESH" else (hair.read_curves(obj.data, slots, wanted), 0)
            )

        def batch(system: Any) -> _Batch:
            address, owners = _identity(obj, parent)
            what = wanted, slots, system and (obj.name_full, system.name)
            key, alike = (address, owners, *what), (address, *what)
            shape = self._shared.get(alike) or self._earlier.meshes.get(key) or read(system)
            self.parts.meshes[key] = self._shared[alike] = mesh, broken = shape
            if broken:
                self.differences.append(
                    Difference(f"{broken} triangles with NaN or infinite vertices are left out", obj.name)
                )
            name = f"{parent.name_full if parent else ''}/{obj.name_full}"
            self._names[name] += 1
            info = [*obj.color, obj.pass_index] if asks else None
            return _Batch(
                f"{name}/{self._names[name]}",
                obj.name,
                mesh,
                list(indices),
                visibility,
                is_catcher,
                _is_animated(base),
                info,
            )

        return [batch(system) for system in [None] * itself + systems]

    def models(self) -> list[Model]:
        models = []
        for placed in self._placed.values():
            every = np.array(placed.matrices, np.float32)
            matrices, shown = _invertible(every)
            for batch in placed.batches:
                if not np.isfinite(every).all():
                    self.differences.append(Difference("it is left out, as its transform is not finite", batch.object))
                info = None
                if batch.info:
                    ids = np.array(placed.ids)[shown]
                    numbers = np.where(ids == -1, _random_id(batch.object), ids % 2**32) * hashes.TO_UNIT
                    info = np.column_stack([np.tile(batch.info, (len(ids), 1)), numbers]).astype(np.float32)
                if batch.mesh and len(matrices) and batch.visibility:
                    models.append(
                        Model(
                            batch.name,
                            batch.mesh,
                            batch.materials,
                            matrices,
                            batch.visibility,
                            info,
                            batch.is_catcher,
                            batch.is_animated,
                        )
                    )
        return models
