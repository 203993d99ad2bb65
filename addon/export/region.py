"""What a 3D view looks at, and the options of its shading that change the scene."""

from __future__ import annotations

from dataclasses import dataclass

import bpy
import numpy as np

from irradia.scene.data import Array, Camera, View

from .view import read_film, window_of, with_optics, without_scale

_FAR_M = 1e20


@dataclass(frozen=True)
class Studio:
    """One of Blender's HDRIs, in place of the scene's world."""

    path: str
    rotation: float
    strength: float
    opacity: float  # behind the objects


@dataclass(frozen=True)
class ViewOptions:
    lamps: bool
    studio: Studio | None
    filters: tuple[bool, ...]  # only to notice changes in what the view hides

    @staticmethod
    def of(space: bpy.types.SpaceView3D) -> ViewOptions:
        shading, studio = space.shading, None
        if not shading.use_scene_world_render and (light := shading.selected_studio_light) and light.path:
            settings = (
                getattr(shading, f"studiolight_{name}") for name in ("rotate_z", "intensity", "background_alpha")
            )
            studio = Studio(light.path, *settings)
        kinds = ("mesh", "curve", "surf", "meta", "font", "light", "empty", "pointcloud")
        shown = (getattr(space, f"show_object_viewport_{kind}") for kind in kinds)
        filters = bool(space.local_view), space.use_local_collections, *shown
        return ViewOptions(shading.use_scene_lights_render, studio, filters)


def read_camera(data: bpy.types.RegionView3D, edges: Array) -> Camera:
    """For the part of a region between two corners, `edges` [2, 2], where the whole runs from -1 to 1."""
    projection, orthographic = np.array(data.window_matrix), not data.is_perspective
    scale, offset = projection[2, 2:].tolist()
    if orthographic:
        clip_m = (offset + 1) / scale, (offset - 1) / scale
    else:
        clip_m = offset / (scale - 1), offset / (scale + 1) if scale < -1 else _FAR_M
    world_from_camera = without_scale(np.array(data.view_matrix.inverted_safe()))
    return Camera(world_from_camera, window_of(projection, edges, orthographic), orthographic, clip_m)


def _framed(context: bpy.types.Context) -> tuple[bpy.types.Object, Array] | None:
    """The camera that the view looks through, and its frame's corners [2, 2], where the region runs from 0 to 1."""
    space, data = context.space_data, context.region_data
    camera = space.camera if space.use_local_camera else context.scene.camera
    if not (data.view_perspective == "CAMERA" and camera and camera.type == "CAMERA"):
        return None
    frame = np.array([data.window_matrix @ corner.to_4d() for corner in camera.data.view_frame(scene=context.scene)])
    frame = frame[:, :2] / frame[:, 3:] / 2 + 0.5
    return camera, np.array([frame.min(axis=0), frame.max(axis=0)])


def _border(context: bpy.types.Context) -> Array:
    """[2, 2]: the corners of the part to render, where the region runs from 0 to 1."""
    space, render = context.space_data, context.scene.render
    if context.region_data.view_perspective != "CAMERA":
        corners = [[getattr(space, f"render_border_{end}_{axis}") for axis in "xy"] for end in ("min", "max")]
        return np.array(corners if space.use_render_border else [[0, 0], [1, 1]], float)
    if not (render.use_border and (framed := _framed(context))):
        return np.array([[0.0, 0.0], [1.0, 1.0]])
    low, high = framed[1]
    return low + (high - low) * [[getattr(render, f"border_{end}_{axis}") for axis in "xy"] for end in ("min", "max")]


def read_region(context: bpy.types.Context, pixel_size: int) -> tuple[View, tuple[int, int, int, int]] | None:
    """The view, and its left, bottom, right and top in the region. None if its border is out of sight."""
    size = np.array([context.region.width, context.region.height])
    corners = np.round(np.nan_to_num(_border(context)).clip(0, 1) * size).astype(int)
    left, bottom, right, top = corners.ravel().tolist()
    if right <= left or top <= bottom:
        return None
    camera = read_camera(context.region_data, 2 * corners / size - 1)
    if framed := _framed(context):
        obj, (low, high) = framed
        obj = obj.evaluated_get(context.view_layer.depsgraph)
        camera = with_optics(camera, obj, context.scene.render, (corners / size - low) / (high - low))
    pixels = -((left - right) // pixel_size), -((bottom - top) // pixel_size)
    return View(camera, pixels, **read_film(context.scene)), (left, bottom, right, top)
