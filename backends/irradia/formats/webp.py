"""Lossless WebP pictures. Blender's Python has no Pillow, so the add-on brings a codec of its own."""

from __future__ import annotations

import io
from typing import Protocol

import numpy as np

from ..errors import IrradiaError
from ..scene.data import Array


class Codec(Protocol):
    """Pictures are [H, W, 4] uint8, top row first, and not premultiplied."""

    def decode(self, data: bytes) -> Array: ...

    def encode(self, pixels: Array) -> bytes: ...


class _Pillow:
    def decode(self, data: bytes) -> Array:
        from PIL import WebPImagePlugin

        try:
            return np.asarray(WebPImagePlugin.WebPImageFile(io.BytesIO(data)).convert("RGBA"))
        except (OSError, SyntaxError, EOFError) as error:
            raise IrradiaError("one of its pictures is truncated or damaged") from error

    def encode(self, pixels: Array) -> bytes:
        from PIL import Image

        Image.fromarray(pixels).save(data := io.BytesIO(), "WEBP", lossless=True, exact=True, method=1, quality=25)
        return data.getvalue()


Pillow = _Pillow()


def pixel_count(data: bytes) -> int:
    """From the header, so that a picture can be refused before it is unpacked."""
    if data[:4] + data[8:12] != b"RIFFWEBP" or data[12:16] not in (b"VP8L", b"VP8X"):
        raise IrradiaError("one of its pictures is not a lossless WebP")
    if data[12:16] == b"VP8X":
        return (int.from_bytes(data[24:27], "little") + 1) * (int.from_bytes(data[27:30], "little") + 1)
    bits = int.from_bytes(data[21:25], "little")
    return ((bits & 0x3FFF) + 1) * ((bits >> 14 & 0x3FFF) + 1)
