"""Renders to files, and reads and writes pictures, through Blender's own colour management."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import bpy
import numpy as np

from irradia.errors import IrradiaError
from irradia.scene.data import Array


def use_format(scene: bpy.types.Scene, path: Path) -> None:
    """An EXR or a PNG, with alpha. The scene's bit depth stays if it already has that format."""
    settings, wanted = scene.render.image_settings, "OPEN_EXR" if path.suffix.lower() == ".exr" else "PNG"
    if bpy.app.version >= (5, 0):
        settings.media_type = "IMAGE"
    if settings.file_format != wanted:
        settings.file_format, settings.color_depth = wanted, "8" if wanted == "PNG" else "32"
    settings.color_mode = "RGBA"


def render_to(path: Path) -> float:
    """Returns the seconds that rendering took."""
    started = time.perf_counter()
    if bpy.ops.render.render() != {"FINISHED"}:
        raise IrradiaError("The render was cancelled.")
    seconds = time.perf_counter() - started
    use_format(bpy.context.scene, path)
    bpy.data.images["Render Result"].save_render(str(path))
    return seconds


@contextmanager
def _removing(image: bpy.types.Image) -> Iterator[bpy.types.Image]:
    try:
        yield image
    finally:
        bpy.data.images.remove(image)


def read(path: Path) -> Array:
    """[H, W, 4] float32, row 0 at the bottom. An 8-bit file's values stay encoded."""
    with _removing(bpy.data.images.load(str(path))) as image:
        pixels = np.empty((image.size[1], image.size[0], 4), np.float32)
        image.pixels.foreach_get(pixels.reshape(-1))
    return pixels


def write(path: Path, colors: Array) -> None:
    """[H, W, 3] encoded values, as an 8-bit PNG."""
    with _removing(bpy.data.images.new("picture", *colors.shape[1::-1])) as image:
        image.pixels.foreach_set(np.dstack([colors, np.ones(colors.shape[:2])]).astype(np.float32).reshape(-1))
        image.file_format = "PNG"
        image.save(filepath=str(path))


def displayed(linear: Array, scratch: Path) -> Array:
    """[H, W, 3]: a render as the scene's view transform shows it, over black."""
    path, scene = scratch / "displayed.png", bpy.context.scene
    use_format(scene, path)
    scene.render.image_settings.color_depth = "8"
    with _removing(bpy.data.images.new("picture", *linear.shape[1::-1], alpha=True, float_buffer=True)) as image:
        image.pixels.foreach_set(np.dstack([linear[..., :3], np.ones_like(linear[..., 3])]).reshape(-1))
        image.save_render(str(path))
    return read(path)[..., :3]
