"""The camera, the film and the scene's Cycles settings."""

from __future__ import annotations

from typing import Any

import bpy
import numpy as np

from irradia.errors import IrradiaError
from irradia.scene.data import MAX_PIXELS, Array, Camera, Limits, View

from .differences import Difference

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


def read_view(depsgraph: bpy.types.Depsgraph, camera: bpy.types.Object | None) -> View:
    """With a border, the view is of that part alone."""
    scene = depsgraph.scene_eval
    render = scene.render
    if not camera or camera.type != "CAMERA":
        raise IrradiaError("The scene has no camera.")
    camera = camera.evaluated_get(depsgraph)
    data = camera.data
    if data.type not in ("PERSP", "ORTHO"):
        raise IrradiaError(
            f"Camera '{camera.name}' is panoramic or custom; only perspective and orthographic ones render."
        )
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
    return View(lens, size, scene.irradia.quality, **read_film(scene))


def view_differences(scene: bpy.types.Scene, camera: bpy.types.Object | None) -> list[Difference]:
    render, cycles = scene.render, getattr(scene, "cycles", None)
    data, name = (camera.data, camera.name) if camera and camera.type == "CAMERA" else (None, "")
    left_out = {
        Difference("depth of field is left out", name): data and data.dof.use_dof,
        Difference("only perspective and orthographic cameras render", name): data and data.type in ("PANO", "CUSTOM"),
        Difference("motion blur is left out"): render.use_motion_blur,
        Difference("Fast GI Approximation is left out"): cycles and cycles.use_fast_gi,
        Difference("Transparent Glass is left out"): render.film_transparent
        and cycles
        and cycles.film_transparent_glass,
        Difference("every view shows the same camera"): render.use_multiview,
    }
    return [difference for difference, applies in left_out.items() if applies]
