"""Imports and exports splat objects, and brings those of an older Blender up to date."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path

import bpy
import numpy as np
from mathutils import Matrix

from irradia import formats
from irradia.errors import IrradiaError
from irradia.splats.data import Splats
from irradia.splats.picking import pick
from irradia.splats.transform import UPRIGHT, transform

from . import attributes, display
from .attributes import BASE, IS_NATIVE
from .webp import CODEC

UP = "irradia_up"  # a custom property of the object: the up axis of the file that it came from


def _new_cloud(name: str, count: int) -> bpy.types.PointCloud:
    if attributes.CAN_RESIZE:
        cloud = bpy.data.pointclouds.new(name)
        cloud.resize(count)
        return cloud
    # Blender 4.5 makes points only by converting a mesh.
    mesh = bpy.data.meshes.new(name)
    mesh.vertices.add(count)
    obj = bpy.data.objects.new(name, mesh)
    bpy.context.scene.collection.objects.link(obj)
    with bpy.context.temp_override(active_object=obj, object=obj, selected_editable_objects=[obj]):
        bpy.ops.object.convert(target="POINTCLOUD")
    cloud = obj.data
    bpy.data.batch_remove([obj, mesh])
    cloud.name = name
    return cloud


def new_object(name: str, splats: Splats, up: str = "-Y", plays: bool = False) -> bpy.types.Object:
    """Unlinked; it needs Object Mode. The points keep the file's axes, and the object's rotation rights them."""
    if not len(splats):
        raise IrradiaError(f"{name} holds no valid splats.")
    cloud = _new_cloud(name, len(splats))
    attributes.fill(cloud, splats)
    obj = bpy.data.objects.new(name, cloud)
    obj[UP], obj.matrix_basis = up, Matrix(UPRIGHT[up].tolist())
    if IS_NATIVE and not splats.is_points:
        cloud.type = "GAUSSIAN_SPLAT"
    else:
        modifier = obj.modifiers.new("Show splats", "NODES")
        modifier.node_group = display.node_group(splats.is_points, len(splats) * plays)
        modifier.show_in_editmode = modifier.use_pin_to_last = True
    return obj


def select_only(obj: bpy.types.Object) -> None:
    for other in bpy.context.selected_objects:
        other.select_set(False)
    obj.select_set(True)
    bpy.context.view_layer.objects.active = obj


def added(make: Callable[[], bpy.types.Object]) -> bpy.types.Object:
    """In the active collection, selected."""
    if bpy.context.mode != "OBJECT":
        bpy.ops.object.mode_set(mode="OBJECT")
    bpy.context.collection.objects.link(obj := make())
    select_only(obj)
    return obj


def create(name: str, splats: Splats, up: str = "-Y") -> bpy.types.Object:
    return added(lambda: new_object(name, splats, up))


def import_file(path: Path, up: str = "-Y") -> tuple[bpy.types.Object, int]:
    """Also returns how many splats were dropped for NaN or infinite values."""
    splats, dropped = formats.read(path, CODEC)
    ending = formats.ending_of(path)
    return create(path.parent.name if ending == ".json" else path.name[: -len(ending)], splats, up), dropped


def suit_the_scene(scene: bpy.types.Scene, standard: bool) -> None:
    """`standard` sets the view transform under which splats match their photos."""
    if standard:
        scene.view_settings.view_transform, scene.view_settings.look = "Standard", "None"
    if not IS_NATIVE and hasattr(scene, "cycles"):  # each quad on a ray's way counts as a bounce
        scene.cycles.transparent_max_bounces = max(scene.cycles.transparent_max_bounces, 256)
    if any(display.is_display(modifier) for obj in bpy.context.selected_objects for modifier in obj.modifiers):
        for area in bpy.context.screen.areas if bpy.context.screen else ():
            if area.type == "VIEW_3D" and area.spaces[0].shading.color_type == "MATERIAL":
                area.spaces[0].shading.color_type = "VERTEX"


def gather(objects: Sequence[bpy.types.Object], up: str | None = None) -> tuple[Splats, int]:
    """What these objects show, with their modifiers and instances, in the axes of a file; and how many were invalid.

    With no `up`, that of the file that the first object came from.
    """
    up = up or next((obj[UP] for obj in objects if obj.get(UP) in UPRIGHT), "-Y")
    parts, dropped = [], 0
    for instance in bpy.context.evaluated_depsgraph_get().object_instances:
        if attributes.has_splats(instance.object.data) and (instance.parent or instance.object).original in objects:
            copy = instance.object.data.copy()
            try:
                splats = attributes.read(copy, consume=True)
            finally:
                bpy.data.pointclouds.remove(copy)
            if (is_spare := (splats.opacities == 0) & (splats.scales[:, 0] == 0)).any():  # of a sequence
                splats = splats[~is_spare]
            parts.append(splats.without_invalid())
            dropped += len(splats) - len(parts[-1])
            transform(parts[-1], UPRIGHT[up].T @ np.array(instance.matrix_world))
    if not parts:
        raise IrradiaError("Select a visible splat object to export.")
    return Splats.joined(parts), dropped


def upgrade() -> None:
    """On 5.3 and later, makes native splats of those that an earlier Blender saved."""
    for obj in bpy.data.objects if IS_NATIVE else ():
        cloud = obj.data
        if not (attributes.has_splats(cloud) and BASE in cloud.attributes and obj.is_editable and cloud.is_editable):
            continue
        if cloud.attributes[BASE].data_type == "FLOAT_COLOR":
            values = attributes.get(cloud, BASE, np.empty((len(cloud.points), 4), np.float32))
            cloud.attributes.remove(cloud.attributes[BASE])
            attributes.put(cloud, BASE, "FLOAT4", values)
            cloud.type = "GAUSSIAN_SPLAT"
        for modifier in list(filter(display.is_display, obj.modifiers)):
            obj.modifiers.remove(modifier)


def point_under(obj: bpy.types.Object, region: bpy.types.Region, pixel: tuple[int, int]) -> list[float] | None:
    """In world space: where a 3D view shows the splats, within five pixels of this one."""
    size, matrix = np.array([region.width, region.height]), np.array(obj.matrix_world)
    splats, projection = attributes.read(obj.data, with_harmonics=False), np.array(region.data.perspective_matrix)
    point = pick(splats, projection @ matrix, pixel / size * 2 - 1, 10 / size)
    return None if point is None else (matrix @ (*point, 1))[:3].tolist()
