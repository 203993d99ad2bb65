"""The WebP codec for SOG files, on the OpenImageIO that comes with Blender."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import Any

import bpy
import numpy as np

from irradia.errors import IrradiaError
from irradia.scene.data import Array


def open_image_io() -> Any:
    bpy.utils.expose_bundled_modules()
    try:
        import OpenImageIO
    except ImportError as error:
        raise IrradiaError("this build of Blender lacks the OpenImageIO Python module") from error
    return OpenImageIO


class _Codec:
    def decode(self, data: bytes) -> Array:
        library = open_image_io()
        options = library.ImageSpec()
        options.attribute("oiio:UnassociatedAlpha", 1)
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "picture.webp")).write_bytes(data)
            reader = library.ImageInput.open(str(path), options)
            pixels = reader.read_image("uint8") if reader else None
            if reader:
                reader.close()
        if pixels is None:
            library.geterror()
            raise IrradiaError("one of its pictures is truncated or damaged")
        return np.pad(pixels, ((0, 0), (0, 0), (0, 4 - pixels.shape[2])), constant_values=255)

    def encode(self, pixels: Array) -> bytes:
        library = open_image_io()
        spec = library.ImageSpec(*pixels.shape[1::-1], 4, "uint8")
        for name, value in {"oiio:UnassociatedAlpha": 1, "Compression": "lossless:25", "webp:method": 1}.items():
            spec.attribute(name, value)
        with tempfile.TemporaryDirectory() as folder:
            path = str(Path(folder, "picture.webp"))
            writer = library.ImageOutput.create(path)
            if not (writer and writer.open(path, spec) and writer.write_image(pixels) and writer.close()):
                raise IrradiaError("This build of Blender cannot write WebP pictures.")
            return Path(path).read_bytes()


CODEC = _Codec()
