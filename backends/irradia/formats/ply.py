"""The PLY of 3D Gaussian Splatting, and plain point clouds."""

from __future__ import annotations

import io
from itertools import islice
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from ..errors import IrradiaError
from ..scene.data import Array
from ..splats.data import CHUNK, Splats, in_chunks, unit
from ..splats.harmonics import degree_of
from .packing import higher_harmonics, log_scales, quantised, set_higher_harmonics, stream
from .ply_header import Header, header_bytes

_POSITION, _RGB = ["x", "y", "z"], ["red", "green", "blue"]
_DC, _SCALE, _ROTATION = ([f"{name}_{i}" for i in range(n)] for name, n in (("f_dc", 3), ("scale", 3), ("rot", 4)))
_FLATNESS = 1e-3  # the thickness given to the discs of 2D Gaussian Splatting, over their width


def _text_rows(file: IO[bytes], count: int, width: int) -> Array:
    lines = list(islice(filter(bytes.strip, file), count))
    if len(lines) < count:
        raise EOFError
    try:
        return np.loadtxt(lines, np.float32, ndmin=2).reshape(count, width)
    except ValueError:
        raise IrradiaError(f"it is truncated or damaged: a line does not hold {width} numbers") from None


def read(path: Path, header: Header) -> Splats:
    vertex = header.elements["vertex"]
    index, rest = {name: i for i, name in enumerate(vertex.fields)}, vertex.higher_harmonics()
    is_points = not {"scale_0", "rot_0"} & index.keys()
    vertex.require(*_POSITION, *([] if is_points else ["opacity", *_SCALE[:2], *_ROTATION]))
    rgb = next((names for names in (_RGB, ["r", "g", "b"], [f"diffuse_{c}" for c in _RGB]) if names[0] in index), [])
    vertex.require(*(_DC if "f_dc_0" in index or not (rgb or is_points) else rgb))
    splats = Splats.empty(vertex.count, degree_of(len(rest) // 3 + 1))

    def decode(part: Splats, values: Array) -> None:
        def columns(names: list[str]) -> Array:
            at = [index[name] for name in names]
            return values[:, at[0] : at[-1] + 1] if at == list(range(at[0], at[0] + len(at))) else values.take(at, 1)

        def copy(target: Array, names: list[str]) -> None:
            for column, name in enumerate(names):  # NumPy is slow along short rows
                target[:, column] = values[:, index[name]]

        copy(part.positions, _POSITION)
        if "f_dc_0" in index:
            copy(part.sh[0], _DC)
        elif rgb:
            kind = vertex.dtype[rgb[0]]
            part.set_colors(columns(rgb) / np.float32(1 if kind.kind == "f" else 65535 if kind.itemsize == 2 else 255))
        else:
            part.set_colors(np.array(0.8))
        if rest:
            set_higher_harmonics(part, columns(rest))
        if not is_points:
            copy(part.rotations, _ROTATION)
            copy(part.scales, _SCALE if "scale_2" in index else [*_SCALE[:2], _SCALE[0]])
            np.exp(part.scales, out=part.scales)
            if "scale_2" not in index:
                part.scales[:, 2] *= _FLATNESS
            part.rotations[:], part.opacities[:] = unit(part.rotations), 1 / (1 + np.exp(-values[:, index["opacity"]]))

    if header.is_text:
        with path.open("rb") as file, np.errstate(all="ignore"):
            file.seek(next(iter(header.elements.values())).offset)
            for element in header.elements.values():
                for start in range(0, element.count * bool(element.fields), CHUNK):
                    values = _text_rows(file, min(CHUNK, element.count - start), len(element.fields))
                    if element is vertex:
                        decode(splats[start : start + CHUNK], values)
    else:
        is_plain = all(np.dtype(kind) == np.float32 for kind in vertex.fields.values())

        def load(rows: slice) -> None:
            records = vertex.rows(path, rows)
            values = records.view(np.float32) if is_plain else structured_to_unstructured(records, np.float32)
            decode(splats[rows], values.reshape(len(records), -1))

        in_chunks(load, vertex.count)
    if not is_points:
        return splats
    colors = splats.colors
    is_bytes = "f_dc_0" not in index and np.nanmax(colors, initial=0) > 8  # some write 0 to 255 as floats
    return Splats.of_points(splats.positions, colors / 255 if is_bytes else colors)


def write(file: IO[bytes], splats: Splats, as_text: bool) -> None:
    rest = [f"f_rest_{i}" for i in range(3 * len(splats.sh) - 3)]
    names = [*_POSITION, "nx", "ny", "nz", *_DC, *rest, "opacity", *_SCALE, *_ROTATION]
    kinds = dict.fromkeys(names, "float")
    if splats.is_points:
        kinds = dict.fromkeys(_POSITION, "float") | dict.fromkeys(_RGB, "uchar")
    file.write(header_bytes({"vertex": (len(splats), kinds)}, as_text))

    def encode(rows: slice) -> Array | bytes:
        part = splats[rows]
        if splats.is_points:
            values: Array = np.rec.fromarrays([*part.positions.T, *quantised(part.colors).T])
        else:
            values, opacity = np.empty((len(part), len(names)), "<f4"), part.opacities.clip(1e-30, 1 - 6e-8)
            columns = [*part.positions.T, 0, 0, 0, *part.sh[0].T]
            after = [np.log(opacity / (1 - opacity)), *log_scales(part, -87, 88).T, *part.rotations.T]
            for at, column in (*enumerate(columns), *enumerate(after, -8)):
                values[:, at] = column
            higher_harmonics(part.sh[1:], values[:, 9:-8])
        if not as_text:
            return values
        np.savetxt(text := io.BytesIO(), values, "%.9g")
        return text.getvalue()

    stream(file, encode, len(splats))
