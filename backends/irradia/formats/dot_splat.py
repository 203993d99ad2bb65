"""The .splat format: 32 bytes a splat, with no header and no harmonics."""

from __future__ import annotations

from pathlib import Path
from typing import IO

import numpy as np

from ..errors import IrradiaError
from ..scene.data import Array
from ..splats.data import Splats, in_chunks, unit
from .packing import quantised, stream

_RECORD = np.dtype([("position", "<f4", 3), ("scale", "<f4", 3), ("rgb", "u1", 3), ("alpha", "u1"), ("turn", "u1", 4)])


def read(path: Path) -> Splats:
    count, extra = divmod(path.stat().st_size, _RECORD.itemsize)
    if extra:
        raise IrradiaError("it is truncated, or not a .splat file: its size is not a multiple of 32 bytes")
    splats = Splats.empty(count, 0)

    def decode(rows: slice) -> None:
        part = splats[rows]
        records: Array = np.fromfile(path, _RECORD, len(part), offset=rows.start * _RECORD.itemsize)
        part.positions[:], part.scales[:] = records["position"], abs(records["scale"])
        part.rotations[:], part.opacities[:] = unit(records["turn"] - np.float32(127.999)), records["alpha"] / 255
        part.set_colors(records["rgb"] / np.float32(255))

    in_chunks(decode, count)
    return splats


def write(file: IO[bytes], splats: Splats) -> None:
    def encode(rows: slice) -> Array:
        part = splats[rows]
        records = np.empty(len(part), _RECORD)
        records["position"], records["scale"] = part.positions, part.scales
        records["rgb"], records["alpha"] = quantised(part.colors), quantised(part.opacities)
        records["turn"] = quantised((part.rotations + 1) * np.float32(128 / 255))
        return records

    stream(file, encode, len(splats))
