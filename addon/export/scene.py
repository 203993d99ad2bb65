"""Gathers a depsgraph's objects into a Scene, reading again only what has changed."""

from __future__ import annotations

from collections.abc import Callable

import bpy

from irradia.scene.data import Image, Material, Scene
from irradia.scene.program import may_have
from irradia.tasks import Task

from .differences import Difference
from .images import read_image
from .objects import Objects, Parts
from .region import ViewOptions
from .view import read_limits
from .world import Bake, read_world, studio_world


def _reshaped(depsgraph: bpy.types.Depsgraph) -> set[int]:
    """The session_uids of the objects and data whose geometry may have changed."""
    updates = {update.id.original: update.is_updated_geometry for update in depsgraph.updates}

    def is_reshaped(block: bpy.types.ID, is_flagged: bool) -> bool:
        # After an edit of a material, Blender 5.3 also flags the objects that show their mesh just as it is.
        if isinstance(block, bpy.types.Object) and block.type == "MESH" and updates.get(block.data) is False:
            is_deformed = block.modifiers or block.data.shape_keys or block.parent_type != "OBJECT"
            return is_flagged and bool(is_deformed or block.mode != "OBJECT")
        return is_flagged or isinstance(block, bpy.types.PointCloud | bpy.types.Curves)

    return {block.session_uid for block, is_flagged in updates.items() if is_reshaped(block, is_flagged)}


class Exporter:
    """Lives as long as its depsgraph: one render, or many with Persistent Data, or a viewport.

    Unless it `waits`, a world is baked by the task `baking`, and the former world stands in. Once that
    task has ended, clear it and export again.
    """

    def __init__(self, waits: bool = True) -> None:
        self._waits = waits
        self.baking: Task | None = None
        self._parts = Parts()
        self._images: dict[tuple[int, int], Image] = {}  # by session_uid and tile
        self._world: tuple[Material, list[Difference]] | None = None
        self._world_uid: int | None = None  # None if it must be read again

    def forget_changes(self, depsgraph: bpy.types.Depsgraph) -> None:
        """Call this each time that the depsgraph has been evaluated."""
        reshaped, parts = _reshaped(depsgraph), self._parts
        for update in depsgraph.updates:
            block = update.id.original
            if isinstance(block, bpy.types.Image):
                self._images = {key: image for key, image in self._images.items() if key[0] != block.session_uid}
                parts.materials.clear()
            elif isinstance(block, bpy.types.Material):
                for is_holdout in (False, True):
                    parts.materials.pop((block.session_uid, is_holdout), None)
            if isinstance(block, bpy.types.World | bpy.types.Image):
                self._world_uid = None
        parts.meshes = {key: mesh for key, mesh in parts.meshes.items() if reshaped.isdisjoint(key[1])}
        parts.clouds = {key: cloud for key, cloud in parts.clouds.items() if reshaped.isdisjoint(key[1])}

    def _load_image(self, image: bpy.types.Image, tile: int) -> Image:
        if (key := (image.original.session_uid, tile)) not in self._images:
            self._images[key] = read_image(image.original, tile)
        return self._images[key]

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
        hides_catchers: bool = False,
    ) -> tuple[Scene, list[Difference]]:
        """`check_cancel` is called often, and may raise to end the export. With a 3D view, only what that shows."""
        options = ViewOptions.of(space) if space else ViewOptions(lamps=True, studio=None, filters=())
        objects = Objects(depsgraph, self._parts, self._load_image, check_cancel, hides_catchers)
        for instance in depsgraph.object_instances:
            is_hidden = space and not (instance.parent or instance.object).visible_in_viewport_get(space)
            if not is_hidden and (options.lamps or instance.object.type != "LIGHT"):
                objects.add(instance)
        models, differences, self._parts = objects.models(), objects.differences, objects.parts
        if space and any(model.is_catcher for model in models):
            differences.append(Difference("in the viewport, shadow catchers are plain surfaces"))

        scene, studio = depsgraph.scene_eval, options.studio
        if space:
            existing = {image.session_uid for image in bpy.data.images}
            self._images = {key: image for key, image in self._images.items() if key[0] in existing}
        world, found = (studio_world(studio), []) if studio else self._read_world(scene.world, check_cancel)
        surfaces = [material for material, _ in self._parts.materials.values()]
        if not (objects.lamps or objects.splats or any(may_have(each, "emission") for each in (world, *surfaces))):
            differences.append(Difference("the scene has no lights, so the picture is black"))
        exported = Scene(models, surfaces, objects.lamps, world, read_limits(scene), objects.splats)
        return exported, list(dict.fromkeys(differences + found))
