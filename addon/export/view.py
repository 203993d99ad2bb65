"""The camera, the film and the scene's Cycles settings."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import bpy
import numpy as np

from irradia.errors import IrradiaError
from irradia.scene.data import MAX_PIXELS, Aperture, Array, Camera, Limits, View

from .differences import Difference
from .panoramas import directions
from .passes import pass_differences

_LIMITS = {
    "bounces": "max_bounces",
    "diffuse": "diffuse_bounces",
    "glossy": "glossy_bounces",
    "transmission": "transmission_bounces",
    "transparent": "transparent_max_bounces",
    "clamp_direct": "sample_clamp_direct",
    "clamp_indirect": "sample_clamp_indirect",
    "blur_glossy": "blur_glossy",
    "reflective_caustics": "caustics_reflective",
    "refractive_caustics": "caustics_refractive",
    "light_tree": "use_light_tree",
}
_FILM = {"pixel_filter": "pixel_filter_type", "filter_width": "filter_width", "exposure": "film_exposure"}


def _from_cycles(scene: bpy.types.Scene, names: dict[str, str]) -> dict[str, Any]:
    """Nothing if the Cycles add-on is off, which leaves its defaults."""
    return {ours: getattr(scene.cycles, theirs) for ours, theirs in names.items()} if hasattr(scene, "cycles") else {}


def read_limits(scene: bpy.types.Scene) -> Limits:
    return Limits(**_from_cycles(scene, _LIMITS))


def read_film(scene: bpy.types.Scene) -> dict[str, Any]:
    """Fields of a View."""
    return _from_cycles(scene, _FILM) | {"transparent": scene.render.film_transparent}


def without_scale(matrix: Array) -> Array:
    return matrix / [*np.linalg.norm(matrix[:3, :3], axis=0), 1]


def window_of(projection: Array, edges: Array, orthographic: bool) -> tuple[float, float, float, float]:
    """A Camera's window between two corners, `edges` [2, 2], where the projection's own run from -1 to 1."""
    shift = -projection[:2, 3] if orthographic else projection[:2, 2]
    left, right, bottom, top = ((edges + shift) / projection.diagonal()[:2]).T.reshape(-1).tolist()
    return left, right, bottom, top


def _aperture(camera: bpy.types.Object) -> Aperture:
    data, dof = camera.data, camera.data.dof
    if not dof.use_dof or data.type == "PANO":
        return Aperture()
    focus_m = dof.focus_distance
    if target := dof.focus_object:
        bone = target.pose and target.pose.bones.get(dof.focus_subtarget)
        offset = (
            target.matrix_world @ bone.matrix if bone else target.matrix_world
        ).translation - camera.matrix_world.translation
        focus_m = abs(offset.dot(camera.matrix_world.col[2].xyz.normalized()))
    radius_m = (1 if data.type == "ORTHO" else data.lens / 1000) / (2 * max(dof.aperture_fstop, 1e-5))
    return Aperture(
        radius_m, max(focus_m, 1e-5), dof.aperture_blades, dof.aperture_rotation, max(dof.aperture_ratio, 1e-5)
    )


def with_optics(lens: Camera, camera: bpy.types.Object, render: bpy.types.RenderSettings, corners: Array) -> Camera:
    """With the camera's depth of field or panorama. `corners` [2, 2] are the picture's, in a frame from 0 to 1."""
    aspect = render.resolution_x * render.pixel_aspect_x / (render.resolution_y * render.pixel_aspect_y)
    table = directions(camera.data, corners, aspect) if camera.data.type == "PANO" else None
    return replace(lens, aperture=_aperture(camera), directions=table)


def read_view(depsgraph: bpy.types.Depsgraph, camera: bpy.types.Object | None) -> View:
    """With a border, the view is of that part alone."""
    scene = depsgraph.scene_eval
    render = scene.render
    if not camera or camera.type != "CAMERA":
        raise IrradiaError("The scene has no camera.")
    camera = camera.evaluated_get(depsgraph)
    data = camera.data
    if data.type == "CUSTOM":
        raise IrradiaError(f"Camera '{camera.name}' is a custom one, which only Cycles can render.")
    matrix = np.array(camera.matrix_world)
    if not (np.isfinite(matrix).all() and np.linalg.det(matrix)):
        raise IrradiaError(f"Camera '{camera.name}' has a zero scale or an invalid transform.")

    full = np.array([render.resolution_x, render.resolution_y]) * render.resolution_percentage // 100
    pixel = {"scale_x": render.pixel_aspect_x, "scale_y": render.pixel_aspect_y}
    projection = np.array(camera.calc_matrix_camera(depsgraph, x=int(full[0]), y=int(full[1]), **pixel))
    # Blender truncates the border to whole pixels, in single precision.
    border = [[render.border_min_x, render.border_min_y], [render.border_max_x, render.border_max_y]]
    corners = np.floor(
        np.array(border if render.use_border else [[0, 0], [1, 1]], np.float32) * full.astype(np.float32)
    )
    size = int(corners[1, 0] - corners[0, 0]), int(corners[1, 1] - corners[0, 1])
    if size[0] * size[1] > MAX_PIXELS:
        raise IrradiaError(f"{size[0]} x {size[1]} pixels is past the limit of {MAX_PIXELS // 2**20} megapixels.")
    window = window_of(projection, 2 * corners / full - 1, data.type == "ORTHO")
    lens = Camera(without_scale(matrix), window, data.type == "ORTHO", (data.clip_start, data.clip_end))
    lens = with_optics(lens, camera, render, corners / full)
    return View(lens, size, scene.irradia.quality, **read_film(scene))


def view_differences(
    scene: bpy.types.Scene, layer: bpy.types.ViewLayer, camera: bpy.types.Object | None
) -> list[Difference]:
    render, cycles = scene.render, getattr(scene, "cycles", None)
    data, name = (camera.data, camera.name) if camera and camera.type == "CAMERA" else (None, "")
    left_out = {
        Difference("a panorama's depth of field is left out", name): data and data.dof.use_dof and data.type == "PANO",
        Difference("a custom camera does not render", name): data and data.type == "CUSTOM",
        Difference("motion blur is left out"): render.use_motion_blur,
        Difference("Fast GI Approximation is left out"): cycles and cycles.use_fast_gi,
        Difference("Transparent Glass is left out"): render.film_transparent
        and cycles
        and cycles.film_transparent_glass,
        Difference("every view shows the same camera"): render.use_multiview,
    }
    return [difference for difference, applies in left_out.items() if applies] + pass_differences(layer)
