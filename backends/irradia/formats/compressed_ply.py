"""PlayCanvas' compressed PLY: 16 bytes a splat, within the bounds of chunks of 256, and a byte for each harmonic."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from ..errors import IrradiaError
from ..scene.data import Array
from ..splats.data import Splats, in_chunks, unit
from ..splats.harmonics import degree_of
from . import packing
from .ply_header import Element, Header, header_bytes

_GROUP = 256
_BOUNDS = [
    f"{end}_{kind}{axis}"
    for kind, axes in (("", "xyz"), ("scale_", "xyz"), ("", "rgb"))
    for end in ("min", "max")
    for axis in axes
]
_PACKED = [f"packed_{name}" for name in ("position", "rotation", "scale", "color")]
# The bits of each field of a word, from the highest.
_VECTOR, _ROTATION, _COLOR = (11, 10, 11), (10, 10, 10), (8, 8, 8, 8)


def _unpacked(words: Array, bits: tuple[int, ...]) -> Array:
    """[len(bits), N], from 0 to 1."""
    fields = [(words >> sum(bits[i + 1 :]) & 2**n - 1).astype(np.float32) / (2**n - 1) for i, n in enumerate(bits)]
    return np.array(fields)


def _packed(shares: Array, bits: tuple[int, ...]) -> Array:
    fields = [packing.quantised(shares[i], 2**n - 1, np.uint32) << sum(bits[i + 1 :]) for i, n in enumerate(bits)]
    return np.bitwise_or.reduce(fields)


def read(path: Path, header: Header) -> Splats:
    chunk, vertex = header.elements["chunk"], header.elements["vertex"]
    sh = header.elements.get("sh", Element(vertex.count))
    names, rest = _BOUNDS if "min_r" in chunk.fields else _BOUNDS[:12], sh.higher_harmonics()
    chunk.require(*names)
    vertex.require(*_PACKED)
    if header.is_text or chunk.count * _GROUP < vertex.count or sh.count != vertex.count:
        raise IrradiaError("it is text, or its chunks and harmonics do not match its count of splats")
    splats = Splats.empty(vertex.count, degree_of(len(rest) // 3 + 1))
    bounds = np.tile(np.array([0, 0, 0, 1, 1, 1], np.float32), (chunk.count, 3))
    bounds[:, : len(names)] = structured_to_unstructured(chunk.rows(path, slice(0, chunk.count))[names], np.float32)
    levels = np.array([-4, *((np.arange(1, 255) + 0.5) / 32 - 4), 4], np.float32)

    def decode(rows: slice) -> None:
        part, records = splats[rows], vertex.rows(path, rows)
        position, rotation, scale, color = (records[name].astype(np.uint32) for name in _PACKED)
        own = bounds[rows.start // _GROUP : -(-rows.stop // _GROUP)].T.repeat(_GROUP, axis=1)[:, : len(part)]

        def within(start: int, shares: Array) -> Array:
            return (own[start : start + 3] * (1 - shares) + own[start + 3 : start + 6] * shares).T

        part.positions[:] = within(0, _unpacked(position, _VECTOR))
        part.scales[:], rgba = np.exp(within(6, _unpacked(scale, _VECTOR))), _unpacked(color, _COLOR)
        part.rotations[:] = unit(packing.from_smallest_three(rotation >> 30, 2 * _unpacked(rotation, _ROTATION).T - 1))
        part.opacities[:] = rgba[3]
        part.set_colors(within(12, rgba[:3]))
        if rest:
            packing.set_higher_harmonics(
                part, levels.take(structured_to_unstructured(sh.rows(path, rows)[rest], np.uint8))
            )

    in_chunks(decode, len(splats))
    return splats


def write(file: IO[bytes], splats: Splats) -> None:
    order, width = packing.morton_order(splats.positions), 3 * len(splats.sh) - 3
    elements = {"chunk": (-(-len(splats) // _GROUP), dict.fromkeys(_BOUNDS, "float"))}
    elements["vertex"] = len(splats), dict.fromkeys(_PACKED, "uint")
    if width:
        elements["sh"] = len(splats), {f"f_rest_{i}": "uchar" for i in range(width)}
    file.write(header_bytes(elements))
    plain, harmonics = replace(splats, sh=splats.sh[:1]), np.empty((len(splats), width), np.uint8)

    def encode(rows: slice) -> tuple[Array, Array]:
        # The harmonics are made bytes in their own order, and shuffled as such.
        packing.higher_harmonics((splats.sh[1:, rows] * 32 + 128).clip(0, 255).astype(np.uint8), harmonics[rows])
        count = rows.stop - rows.start
        part = plain[np.pad(order[rows], (0, -count % _GROUP), "edge")]
        values = np.vstack([part.positions.T, packing.log_scales(part).T, part.colors.T]).reshape(3, 3, -1, _GROUP)
        low, high = values.min(axis=3, keepdims=True), values.max(axis=3, keepdims=True)
        position, scale, color = ((values - low) / np.maximum(high - low, 1e-30)).reshape(3, 3, -1)
        largest, others = packing.smallest_three(part.rotations)
        rotation = largest.astype(np.uint32) << 30 | _packed(others.T / 2 + 0.5, _ROTATION)
        rgba = _packed(np.vstack([color, part.opacities]), _COLOR)
        words = np.stack([_packed(position, _VECTOR), rotation, _packed(scale, _VECTOR), rgba], axis=1)
        return np.ascontiguousarray(np.stack([low, high], axis=1).reshape(18, -1).T), words[:count]

    for pieces in zip(*in_chunks(encode, len(splats)), strict=True):
        file.writelines(pieces)
    packing.stream(file, lambda rows: harmonics.take(order[rows], axis=0).reshape(-1), len(splats))
