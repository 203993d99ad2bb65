"""All of a scene's images in one buffer, looked up as Cycles does."""

from __future__ import annotations

import numpy as np

from ..errors import IrradiaError
from ..scene.data import Image
from ..scene.expression import Lookup
from .arrays import Bool, Float, Int32, Table, UInt32, Vec3, Vec4, aligned_words, dr, integers, mi, when

MAX_WORDS = 2**31  # 8 GB: 128 byte images at 4K


class Textures:
    def __init__(self, images: list[Image]) -> None:
        self.keys = [image.key for image in images]
        # One word for a byte texel, and four for a float one.
        words = [np.ascontiguousarray(image.pixels).view(np.uint32).reshape(-1) for image in images]
        starts = np.cumsum([0] + [len(part) + -len(part) % 4 for part in words])
        if starts[-1] >= MAX_WORDS:
            raise IrradiaError(f"The scene's images take {starts[-1] / 2**28:.1f} GB; the limit is 8 GB.")
        pool = aligned_words(starts[-1] + 4)
        for start, part in zip(starts, words, strict=False):
            pool[start : start + len(part)] = part
        self._words, self._starts = UInt32(pool), integers(starts)
        rows = [(*image.pixels.shape[1::-1], image.pixels.dtype != np.uint8, image.srgb) for image in images]
        self._images = Table(np.array(rows, np.float32).reshape(-1, 4))

    def look_up(self, image: UInt32, uv: Vec3, flags: UInt32) -> Vec3:
        width, height, is_float, srgb = self._images.row(image)
        start = dr.gather(UInt32, self._starts, image)

        def has(flag: Lookup) -> Bool:
            return (flags & int(flag)) != 0

        def taps(coordinate: Float, size: Float) -> list[tuple[UInt32, Float]]:
            """Two texels along one axis, with their weights."""
            place = dr.clip(coordinate * size, -1e7, 1e7)
            place = dr.select(has(Lookup.NEAREST), dr.floor(place), place - 0.5)
            low = dr.floor(place)
            period = dr.select(has(Lookup.MIRROR), 2 * size, size)
            result = []
            for texel, weight in ((low, 1 - place + low), (low + 1, place - low)):
                wrapped = texel - dr.floor((texel + 0.5) / period) * period
                wrapped = dr.select(wrapped < size, wrapped, period - 1 - wrapped)
                inside = dr.select(has(Lookup.EXTEND) | has(Lookup.CLIP), texel, wrapped)
                index = dr.clip(Int32(inside), 0, Int32(size) - 1)
                result.append((UInt32(index), dr.select(has(Lookup.CLIP) & (Float(index) != texel), 0, weight)))
            return result

        texels = [(y * UInt32(width) + x, u * v) for y, v in taps(uv.y, height) for x, u in taps(uv.x, width)]

        def blend_bytes() -> Vec4:
            total = Vec4(0)
            for index, weight in texels:
                word = dr.gather(UInt32, self._words, start + index)
                total += Vec4(*(Float((word >> shift) & 255) for shift in (0, 8, 16, 24))) * weight
            return total / 255

        def blend_floats() -> Vec4:
            total = Vec4(0)
            for index, weight in texels:
                words = dr.gather(mi.Vector4u, self._words, (start >> 2) + index)
                total += dr.reinterpret_array(Vec4, words) * weight
            return total

        red, green, blue, alpha = dr.if_stmt((), is_float != 0, blend_floats, blend_bytes, mode="symbolic")
        color = Vec3(red, green, blue) / dr.select(has(Lookup.UNPREMULTIPLY) & (alpha > 0), alpha, 1)
        color = when(srgb != 0, lambda: dr.srgb_to_linear(color), color)
        return dr.select(has(Lookup.ALPHA), Vec3(alpha), color)
