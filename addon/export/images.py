"""Image data-blocks as pixel arrays, premultiplied as Cycles holds them."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path

import bpy
import numpy as np

from irradia.errors import IrradiaError
from irradia.scene.data import Array, Image

from ..splats.webp import open_image_io

_LINEAR = {"Linear Rec.709", "Linear", "scene_linear"}


def has_own_alpha(image: bpy.types.Image) -> bool:
    """Whether the image's alpha means coverage, and so scales its colour."""
    return image.alpha_mode in ("STRAIGHT", "PREMUL") and not image.colorspace_settings.is_data


def _pixels(image: bpy.types.Image) -> Array:
    width, height = image.size
    if not width * height:
        raise IrradiaError(f"image '{image.name}' is missing ({image.filepath or 'it has no file'})")
    values = np.empty((height, width, image.channels), np.float32)
    image.pixels.foreach_get(values.reshape(-1))
    return values


def _tile(image: bpy.types.Image, number: int) -> Array:
    """Blender's `pixels` are only the first tile's, so a UDIM is read from its files. They come as `pixels` would."""
    library, row, column = open_image_io(), *divmod(number - 1001, 10)
    name = image.filepath.replace("<UDIM>", str(number)).replace("<UVTILE>", f"u{column + 1}_v{row + 1}")
    path, options = Path(bpy.path.abspath(name, library=image.library)), library.ImageSpec()
    options.attribute("oiio:UnassociatedAlpha", int(not (image.is_float and has_own_alpha(image))))
    with tempfile.TemporaryDirectory() as folder:
        if packed := next((each for each in image.packed_files if each.tile_number == number), None):
            path = Path(folder, "tile").with_suffix(path.suffix)
            path.write_bytes(packed.packed_file.data)
        values = library.ImageBuf(str(path), 0, 0, options).get_pixels("float") if path.is_file() else None
    if values is None or values.ndim != 3 or not values.size:
        raise IrradiaError(f"tile {number} of image '{image.name}' is missing or not saved ({name})")
    values = _rgba(values[::-1].copy())
    if image.is_float and not image.colorspace_settings.is_data:
        _to_scene_linear(values, image.colorspace_settings.name)
    return values


def _rgba(values: Array) -> Array:
    color = values[..., :3] if values.shape[2] > 2 else values[..., :1].repeat(3, axis=2)
    alpha = values[..., 1:] if values.shape[2] == 2 else np.ones_like(values[..., :1]) if values.shape[2] < 4 else None
    return np.ascontiguousarray(values[..., :4]) if alpha is None else np.dstack([color, alpha])


def read_image(image: bpy.types.Image, tile: int = 0) -> Image:
    """`tile` is a UDIM's number."""
    values = _tile(image, tile) if tile and len(image.tiles) > 1 else _rgba(_pixels(image))
    space = image.colorspace_settings
    is_plain = space.is_data or space.name == "sRGB" or space.name in _LINEAR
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
