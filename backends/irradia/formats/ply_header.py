"""PLY headers, and the binary rows that they describe."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import IrradiaError
from ..scene.data import Array

_LONGEST = 2**20
_TYPES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4", "float": "f4"}
_TYPES |= {"double": "f8"} | {np.dtype(code).name: code for code in (*_TYPES.values(), "f8", "f2")}
_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}


@dataclass
class Element:
    count: int
    fields: dict[str, str] = field(default_factory=dict)
    offset: int = 0  # in bytes from the file's start

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(list(self.fields.items()))

    def rows(self, path: Path, rows: slice) -> Array:
        return np.fromfile(
            path, self.dtype, rows.stop - rows.start, offset=self.offset + rows.start * self.dtype.itemsize
        )

    def require(self, *names: str) -> None:
        if missing := [name for name in names if name not in self.fields]:
            raise IrradiaError(f"it lacks the properties {', '.join(missing)}")

    def higher_harmonics(self) -> list[str]:
        """The names of the f_rest properties, in order."""
        count = sum(name.startswith("f_rest_") for name in self.fields)
        if count not in (0, 9, 24, 45):
            raise IrradiaError(f"it has {count} f_rest properties, where degrees 0 to 3 have 0, 9, 24 or 45")
        self.require(*(names := [f"f_rest_{i}" for i in range(count)]))
        return names


@dataclass
class Header:
    is_text: bool
    elements: dict[str, Element]


def read_header(path: Path) -> Header:
    with path.open("rb") as file:
        start = file.read(_LONGEST)
    if not (end := re.search(rb"\nend_header[ \t]*\r?\n", start)):
        raise IrradiaError("it is truncated, or its header has no end")
    elements: dict[str, Element] = {}
    order, element, has_lists = "", Element(0), False
    for line in start[: end.start()].decode("latin-1").split("\n")[1:]:
        match line.split():
            case ["format", kind, _] if kind in _ORDERS:
                order = _ORDERS[kind]
            case ["element", name, count] if re.fullmatch(r"[0-9]{1,18}", count) and name not in elements:
                element = elements[name] = Element(int(count))
            case ["property", "list", *_]:
                has_lists |= element.count > 0
            case ["property", kind, name] if order and kind in _TYPES and name not in element.fields:
                element.fields[name] = order + _TYPES[kind]
            case [] | ["comment" | "obj_info", *_]:
                pass
            case _:
                raise IrradiaError(f"its header has a line that is invalid or repeated: {line.strip()[:60]!r}")
    if has_lists or ("face" in elements and elements["face"].count):
        raise IrradiaError("it is a mesh, not splats or points. Blender's own Stanford PLY importer opens it")
    if "vertex" not in elements:
        raise IrradiaError("it has no vertices")
    offset, size = end.end(), path.stat().st_size
    for element in elements.values():
        # As text, a value takes at least a digit and a space.
        length = element.count * (2 * len(element.fields) if order == "=" else element.dtype.itemsize)
        element.offset, offset = offset, offset + length
    if offset > size + (order == "="):
        raise IrradiaError(f"it is truncated: its header promises {offset:,} bytes, and it has {size:,}")
    return Header(order == "=", elements)


def header_bytes(elements: dict[str, tuple[int, dict[str, str]]], as_text: bool = False) -> bytes:
    """Each element has its count, and its properties' PLY types by name."""
    lines = ["ply", f"format {'ascii' if as_text else 'binary_little_endian'} 1.0"]
    for name, (count, properties) in elements.items():
        lines += [f"element {name} {count}", *(f"property {kind} {each}" for each, kind in properties.items())]
    return "\n".join([*lines, "end_header\n"]).encode()
