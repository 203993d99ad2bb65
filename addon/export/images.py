"""Image data-blocks as pixel arrays, premultiplied as Cycles holds them."""

from __future__ import annotations

import os

import bpy
import numpy as np

from irradia.errors import IrradiaError
from irradia.scene.data import Image

_LINEAR = {"Linear Rec.709", "Linear", "scene_linear"}


def has_own_alpha(image: bpy.types.Image) -> bool:
    """Whether the image's alpha means coverage, and so scales its colour."""
    return image.alpha_mode in ("STRAIGHT", "PREMUL") and not image.colorspace_settings.is_data


def read_image(image: bpy.types.Image) -> Image:
    width, height = image.size
    if not width * height:
        raise IrradiaError(f"image '{image.name}' is missing ({image.filepath or 'it has no file'})")
    space = image.colorspace_settings
    is_plain = space.is_data or space.name == "sRGB" or space.name in _LINEAR
    values = np.empty((height, width, image.channels), np.float32)
    image.pixels.foreach_get(values.reshape(-1))
    if image.channels < 4:
        values = np.dstack([np.broadcast_to(values[..., :3], (height, width, 3)), np.ones_like(values[..., 0])])
    if image.alpha_mode == "NONE":
        values[..., 3] = 1
    if image.is_float:  # Blender has made these scene-linear and premultiplied
        return Image(np.nan_to_num(values, copy=False, posinf=0, neginf=0))
    if not is_plain:
        _to_scene_linear(values, space.name)
    if image.alpha_mode == "STRAIGHT" and not space.is_data and values[..., 3].min() < 1:
        values[..., :3] *= values[..., 3:]
    if not is_plain:
        return Image(values)
    values *= 255
    values += 0.5
    return Image(values.astype(np.uint8), srgb=space.name == "sRGB")


def _to_scene_linear(rgba: np.ndarray, space: str) -> None:
    bpy.utils.expose_bundled_modules()
    import PyOpenColorIO

    path = bpy.utils.system_resource("DATAFILES", path="colormanagement")
    config = PyOpenColorIO.Config.CreateFromFile(os.environ.get("OCIO") or f"{path}/config.ocio")
    config.getProcessor(space, "scene_linear").getDefaultCPUProcessor().applyRGBA(rgba)
