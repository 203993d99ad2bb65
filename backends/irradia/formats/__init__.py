"""Reads and writes splat files, each kind by its name's ending."""

from __future__ import annotations

import json
import struct
import tempfile
import zipfile
import zlib
from gzip import BadGzipFile
from pathlib import Path

from ..errors import IrradiaError
from ..files import replacing
from ..scene.data import Array
from ..splats.data import Splats
from ..splats.pruning import most_visible
from . import compressed_ply, dot_splat, ply, sog, spz
from .ply_header import read_header
from .webp import Codec, Pillow

# ".json" is an unbundled SOG's meta.json.
ENDINGS = (".compressed.ply", ".ply", ".splat", ".spz", ".sog", ".json")
_SIGNATURES = {
    b"ply\n": "PLY",
    b"ply\r": "PLY",
    b"ply ": "PLY",
    b"\x1f\x8b\x08": "SPZ",
    b"NGSP": "SPZ",
    b"PK\x03\x04": "SOG",
}
_DAMAGE = zlib.error, BadGzipFile, zipfile.BadZipFile, json.JSONDecodeError, UnicodeDecodeError


def ending_of(path: Path) -> str:
    for ending in ENDINGS:
        if path.name.lower().endswith(ending):
            return ending
    raise IrradiaError(
        f"{path.name} does not end in .ply, .compressed.ply, .splat, .spz or .sog, nor is it a meta.json."
    )


def read(path: Path | str, codec: Codec = Pillow) -> tuple[Splats, int]:
    """The splats, and how many were dropped for NaN or infinite values. A folder stands for its meta.json."""
    path = Path(path, "meta.json") if Path(path).is_dir() else Path(path)
    ending = ending_of(path)
    with path.open("rb") as file:
        start = file.read(8).removeprefix(b"\xef\xbb\xbf")
    found, named = (
        next((n for s, n in _SIGNATURES.items() if start.startswith(s)), ""),
        ending.rpartition(".")[2].upper(),
    )
    try:
        if not start:
            raise IrradiaError("it is empty")
        if found != (named if named in _SIGNATURES.values() else ""):
            raise IrradiaError(f"it is not a {named} file" + f", but seems to be {found}" * bool(found))
        if found == "PLY":
            header = read_header(path)
            splats = (compressed_ply if "chunk" in header.elements else ply).read(path, header)
        elif ending in (".sog", ".json"):
            splats = sog.read(path, codec)
        else:
            splats = (spz if ending == ".spz" else dot_splat).read(path)
    except (EOFError, struct.error):
        raise IrradiaError(f"{path.name} cannot be read: it is truncated.") from None
    except (*_DAMAGE, RuntimeError, OSError) as error:  # the last two are zipfile's, for a broken directory
        raise IrradiaError(f"{path.name} cannot be read: it is truncated or damaged ({error}).") from error
    except IrradiaError as error:
        raise IrradiaError(f"{path.name} cannot be read: {error}.") from error
    valid = splats.without_invalid()
    return valid, len(splats) - len(valid)


def write(path: Path | str, splats: Splats, spz_version: int = 4, as_text: bool = False, codec: Codec = Pillow) -> None:
    """The file is replaced only once it is whole. `as_text` is for a plain PLY."""
    path = Path(path)
    ending = ending_of(path)
    if not len(splats):
        raise IrradiaError("There are no splats to write.")
    if ending == ".json":
        sog.write_folder(path, splats, codec)
        return
    with replacing(path) as partial, partial.open("wb") as file:
        if ending == ".sog":
            sog.write_bundle(file, splats, codec)
        elif ending == ".spz":
            spz.write(file, splats, spz_version)
        elif ending == ".ply":
            ply.write(file, splats, as_text)
        else:
            (dot_splat if ending == ".splat" else compressed_ply).write(file, splats)


def fitting(splats: Splats, ending: str, limit: int, codec: Codec = Pillow) -> Array:
    """A mask of the most visible splats that such a file holds within `limit` bytes, with 1% to spare."""
    count = len(splats)
    with tempfile.TemporaryDirectory() as folder:
        while count > 0:
            keep, path = most_visible(splats, count), Path(folder, f"trial{ending}")
            write(path, splats[keep] if count < len(splats) else splats, codec=codec)
            if (share := 0.99 * limit / path.stat().st_size) >= 1:
                return keep
            count = int(count * share * 0.995)
    raise IrradiaError(f"No splats fit in {limit:,} bytes.")
