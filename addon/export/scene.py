"""Gathers a depsgraph's objects into a Scene, reading again only what has changed."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import bpy
import numpy as np

from irradia.scene.data import Array, Cloud, Image, Lamp, Material, Mesh, Model, Ray, Scene, SplatModel
from irradia.scene.program import may_have
from irradia.tasks import Task

from ..splats import attributes, display
from .differences import Difference
from .images import read_image
from .lamps import read_lamp
from .materials import read_material
from .meshes import read_mesh
from .region import ViewOptions
from .view import read_limits
from .world import Bake, read_world, studio_world

_UNSUPPORTED = {"CURVES": "hair curves", "POINTCLOUD": "point clouds other than splats", "VOLUME": "volumes"}
RAY_FLAGS = {ray: f"visible_{ray.name.lower()}" for ray in Ray if ray.name}


def _visibility(obj: bpy.types.Object | None) -> int:
    return sum(ray for ray, flag in RAY_FLAGS.items() if not obj or getattr(obj, flag))


def _object_differences(obj: bpy.types.Object) -> list[Difference]:
    links = obj.light_linking
    left_out = {
        "its holdout is left out": obj.is_holdout,
        "it is rendered as a plain surface, not as a shadow catcher": obj.is_shadow_catcher and obj.type != "LIGHT",
        "its light linking is left out": links.receiver_collection or links.blocker_collection,
        "its particle hair is left out": any(p.settings.render_type == "PATH" for p in obj.particle_systems),
    }
    return [Difference(message, obj.name) for message, applies in left_out.items() if applies]


def _identity(obj: bpy.types.Object, parent: bpy.types.Object | None) -> tuple[int, tuple[int, ...]]:
    """An address names evaluated data until whatever made that data is evaluated again."""
    return obj.data.as_pointer(), tuple(block.original.session_uid for block in (obj, obj.data, parent) if block)


def _invertible(matrices: Array) -> Array:
    """A zero scale on one axis leaves a visible sheet, as in Cycles; this gives it a hair's thickness."""
    linear = matrices[:, :3, :3]
    lengths = np.linalg.norm(linear, axis=1).max(axis=1)
    flat = abs(np.linalg.det(linear.astype(float))) <= 1e-12 * lengths.astype(float) ** 3
    if flat.any():
        left, scales, right = np.linalg.svd(linear[flat].astype(float))
        linear[flat] = left * np.maximum(scales, 1e-5 * scales[:, :1])[:, None] @ right
    return matrices[lengths > 0]


@dataclass
class _Batch:
    """The instances of one mesh that share their materials and visibility."""

    name: str
    object: str
    mesh: Mesh | None
    materials: list[int]
    visibility: int
    matrices: list[Any] = field(default_factory=list)


class Exporter:
    """Lives as long as its depsgraph: one render, or many with Persistent Data, or a viewport.

    Unless it `waits`, a world is baked by the task `baking`, and the former world stands in. Once that
    task has ended, clear it and export again.
    """

    def __init__(self, waits: bool = True) -> None:
        self._waits = waits
        self.baking: Task | None = None
        self._meshes: dict[Any, tuple[Mesh | None, int]] = {}
        self._clouds: dict[Any, Cloud] = {}
        self._materials: dict[int, tuple[Material, list[Difference]]] = {}
        self._images: dict[int, Image] = {}
        self._world: tuple[Material, list[Difference]] | None = None
        self._world_uid: int | None = None  # None if it must be read again

    def forget_changes(self, depsgraph: bpy.types.Depsgraph) -> None:
        """Call this each time that the depsgraph has been evaluated."""
        reshaped = set()
        for update in depsgraph.updates:
            block = update.id.original
            if isinstance(block, bpy.types.Image):
                self._images.pop(block.session_uid, None)
                self._materials.clear()
            elif isinstance(block, bpy.types.Material):
                self._materials.pop(block.session_uid, None)
            elif update.is_updated_geometry or isinstance(block, bpy.types.Mesh | bpy.types.PointCloud):
                reshaped.add(block.session_uid)
            if isinstance(block, bpy.types.World | bpy.types.Image):
                self._world_uid = None
        self._meshes = {key: mesh for key, mesh in self._meshes.items() if reshaped.isdisjoint(key[1])}
        self._clouds = {key: cloud for key, cloud in self._clouds.items() if reshaped.isdisjoint(key[1])}

    def _load_image(self, image: bpy.types.Image) -> Image:
        image = image.original
        if image.session_uid not in self._images:
            self._images[image.session_uid] = read_image(image)
        return self._images[image.session_uid]

    def _read_world(
        self, world: bpy.types.World | None, check_cancel: Callable[[], None]
    ) -> tuple[Material, list[Difference]]:
        uid: int | None = world.original.session_uid if world else -1

        def baker(bake: Bake) -> None:
            nonlocal uid
            if self._waits:
                bake(check_cancel)
            else:
                uid, self.baking = None, self.baking or Task(lambda task: bake(task.check_cancel))

        if not self._world or uid != self._world_uid:
            material, found = read_world(world, self._load_image, baker)
            self._world, self._world_uid = (self._world[0] if self._world and uid is None else material, found), uid
        return self._world

    def export(
        self,
        depsgraph: bpy.types.Depsgraph,
        check_cancel: Callable[[], None],
        space: bpy.types.SpaceView3D | None = None,
    ) -> tuple[Scene, list[Difference]]:
        """`check_cancel` is called often, and may raise to end the export. With a 3D view, only what that shows."""
        options = ViewOptions.of(space) if space else ViewOptions(lamps=True, studio=None, filters=())
        differences: list[Difference] = []
        lamps: list[Lamp] = []
        materials: dict[int, tuple[int, Material]] = {}
        batches: dict[Any, _Batch] = {}
        earlier, self._meshes = self._meshes, {}
        names: defaultdict[str, int] = defaultdict(int)
        override = depsgraph.view_layer.material_override

        def material_of(source: bpy.types.Material | None, user: str) -> tuple[int, Material]:
            key = source.original.session_uid if source else -1
            if key not in materials:
                if key not in self._materials:
                    self._materials[key] = read_material(source, self._load_image)
                materials[key] = len(materials), self._materials[key][0]
                differences.extend(replace(difference, object=user) for difference in self._materials[key][1])
            return materials[key]

        def new_batch(obj: bpy.types.Object, parent: bpy.types.Object | None) -> _Batch:
            check_cancel()
            sources = [(override and override.evaluated_get(depsgraph)) or slot.material for slot in obj.material_slots]
            slots = [material_of(source, obj.name) for source in sources or [override]]
            wanted = frozenset(name for _, material in slots for name in material.attributes)
            key = *_identity(obj, parent), wanted, len(slots)
            if key not in self._meshes:
                same = shared.get((key[0], *key[2:]))
                self._meshes[key] = same or earlier.get(key) or read_mesh(obj, len(slots), wanted)
                shared[key[0], *key[2:]] = self._meshes[key]
            mesh, broken = self._meshes[key]
            differences.extend(_object_differences(obj))
            if broken:
                differences.append(
                    Difference(f"{broken} triangles with NaN or infinite vertices are left out", obj.name)
                )
            name = f"{parent.name_full if parent else ''}/{obj.name_full}"
            names[name] += 1
            visibility, base = _visibility(obj) & _visibility(parent), (parent or obj).original
            if base.indirect_only_get(view_layer=depsgraph.view_layer):
                visibility &= ~int(Ray.CAMERA)
            if base.holdout_get(view_layer=depsgraph.view_layer):
                differences.append(Difference("its holdout is left out", obj.name))
            return _Batch(f"{name}/{names[name]}", obj.name, mesh, [index for index, _ in slots], visibility)

        splats: list[SplatModel] = []
        earlier_clouds, self._clouds = self._clouds, {}

        def add_splats(obj: bpy.types.Object, parent: bpy.types.Object | None, matrix: Array) -> None:
            if (key := _identity(obj, parent)) not in self._clouds:
                check_cancel()
                self._clouds[key] = earlier_clouds.get(key) or Cloud(attributes.read(obj.data).without_invalid())
            if np.isfinite(matrix).all() and _visibility(obj) & _visibility(parent) & Ray.CAMERA:
                splats.extend(SplatModel(self._clouds[key], each) for each in _invertible(matrix[None]))
            differences.append(
                Difference("its splats cast no light or shadow, and do not show in mirrors or through glass", obj.name)
            )

        shared: dict[Any, tuple[Mesh | None, int]] = {}
        for instance in depsgraph.object_instances:
            obj, parent = instance.object, instance.parent
            if space and not (parent or obj).visible_in_viewport_get(space):
                continue
            # Curves, text and metaballs come again as the meshes that they evaluate to.
            if obj.type == "MESH" and instance.show_self:
                key = obj.data.as_pointer(), obj.name_full, parent
                if key not in batches:
                    if display.is_stand_in(obj.data):
                        continue
                    batches[key] = new_batch(obj, parent)
                batches[key].matrices.append(instance.matrix_world.copy())
            elif obj.type == "LIGHT" and instance.show_self and options.lamps:
                matrix, visibility = np.array(instance.matrix_world), _visibility(obj) & _visibility(parent)
                lamp, found = read_lamp(obj, matrix, visibility, self._load_image)
                lamps += [lamp] if lamp and np.isfinite(matrix).all() else []
                differences += found + _object_differences(obj)
            elif obj.type == "POINTCLOUD" and instance.show_self and attributes.has_splats(obj.data):
                add_splats(obj, parent, np.array(instance.matrix_world))
            elif obj.type in _UNSUPPORTED:
                differences.append(Difference(f"{_UNSUPPORTED[obj.type]} are left out", obj.name))

        models = []
        for batch in batches.values():
            matrices = np.array(batch.matrices, np.float32)
            finite = np.isfinite(matrices).all(axis=(1, 2))
            if not finite.all():
                differences.append(Difference("it is left out, as its transform is not finite", batch.object))
            matrices = _invertible(matrices[finite])
            if batch.mesh and len(matrices) and batch.visibility:
                models.append(Model(batch.name, batch.mesh, batch.materials, matrices, batch.visibility))

        scene = depsgraph.scene_eval
        self._materials = {key: self._materials[key] for key in materials}
        existing = {image.session_uid for image in bpy.data.images} if space else self._images
        self._images = {uid: image for uid, image in self._images.items() if uid in existing}
        studio = options.studio
        world, found = (studio_world(studio), []) if studio else self._read_world(scene.world, check_cancel)
        surfaces = [material for _, material in materials.values()]
        if not (lamps or splats) and not any(may_have(material, "emission") for material in (world, *surfaces)):
            differences.append(Difference("the scene has no lights, so the picture is black"))
        return Scene(models, surfaces, lamps, world, read_limits(scene), splats), list(
            dict.fromkeys(differences + found)
        )
