"""Niantic's SPZ, versions 2 to 4. It stores (x, -y, -z) of a PLY.

The makers' library is compiled, and this has to run in any Blender's Python.
"""

from __future__ import annotations

import gzip
import math
import struct
from pathlib import Path
from typing import IO, Any

import numpy as np

from ..errors import IrradiaError
from ..scene.data import Array
from ..splats.data import Splats, check_count, in_chunks, unit
from ..splats.harmonics import turning
from .packing import from_smallest_three, log_scales, quantised, smallest_three

_HEADER = struct.Struct("<4sIIBBBB")  # magic, version, count, degree, fractional bits, flags, streams
_FLIP, _TURN_FLIP = np.array([1, -1, -1], np.float32), np.array([1, 1, -1, -1], np.float32)
_SH_FLIP = turning(np.diag(_FLIP)).diagonal()[1:, None, None]
_DC_SCALE = 0.15
# The makers keep 5 bits of degree 1, and 4 of the rest.
_SH_STEPS = np.array([8] * 3 + [16] * 12, np.float32)[:, None, None]
_PIECE = 2**24


def _zstandard() -> Any:
    """Blender's own builds have it. A distribution's may not, and all else should still work there."""
    try:
        import zstandard
    except ImportError as error:
        raise IrradiaError("SPZ version 4 needs the zstandard package, which this Python lacks") from error
    return zstandard


def _widths(version: int, degree: int) -> list[int]:
    """A splat's bytes of position, alpha, colour, scale, rotation and harmonics."""
    return [9, 1, 3, 3, 3 if version == 2 else 4, 3 * (degree + 1) ** 2 - 3]


def _unpack(source: IO[bytes] | gzip.GzipFile, count: int, width: int) -> Array:
    """Never more than the header promised. Memory is touched only as bytes really arrive."""
    target, done = np.empty(count * width, np.uint8), 0
    while done < len(target):
        if not (length := source.readinto(target[done : done + _PIECE].data)):  # type: ignore[union-attr]
            raise IrradiaError(f"it is truncated: it holds less than the {count:,} splats that its header promises")
        done += length
    return target.reshape(count, width)


def _streams(path: Path) -> tuple[int, int, int, list[Array]]:
    with path.open("rb") as file:
        is_gzip = file.peek(2)[:2] == b"\x1f\x8b"
        source = gzip.GzipFile(fileobj=file) if is_gzip else file
        magic, version, count, degree, bits, _, _ = _HEADER.unpack(source.read(_HEADER.size))
        if magic != b"NGSP":
            raise IrradiaError("it is compressed, but not an SPZ file")
        if version not in ((2, 3) if is_gzip else (4,)) or degree > 3:
            raise IrradiaError(f"it has version {version} and degree {degree}; versions 2 to 4 open, up to degree 3")
        check_count(count)
        widths = _widths(version, degree)
        if is_gzip:
            streams = [_unpack(source, count, width) for width in widths]
            if len(source.read(_PIECE)) == _PIECE:  # reaching the end also tests the checksum
                raise IrradiaError("it unpacks to more than 16 MB past what its header promises")
            return version, degree, bits, streams
        zstd = _zstandard()
        file.seek(*struct.unpack("<I", file.read(4)))
        table, streams = [struct.unpack("<QQ", file.read(16)) for width in widths if width], []
        if file.tell() + sum(packed for packed, _ in table) > path.stat().st_size:
            raise EOFError
        for (packed, size), width in zip(table, widths, strict=False):
            if size != count * width:
                raise IrradiaError(f"a stream unpacks to {size:,} bytes, where its header promises {count * width:,}")
            try:
                streams.append(_unpack(zstd.ZstdDecompressor().stream_reader(file.read(packed)), count, width))
            except zstd.ZstdError as error:
                raise IrradiaError(f"it is truncated or damaged ({error})") from error
        return version, degree, bits, [*streams, np.zeros((count, 0), np.uint8)][:6]


def read(path: Path) -> Splats:
    version, degree, bits, streams = _streams(path)
    splats = Splats.empty(len(streams[0]), degree)

    def decode(rows: slice) -> None:
        part, (position, alpha, color, scale, rotation, sh) = splats[rows], (stream[rows] for stream in streams)
        low, middle, high = position.reshape(-1, 3).T.astype(np.int32)
        fixed = (low << 8 | middle << 16 | high << 24) >> 8
        part.positions[:] = fixed.reshape(-1, 3).astype(np.float32) * (_FLIP * np.float32(0.5**bits))
        part.opacities[:], part.scales[:] = alpha[:, 0] / np.float32(255), np.exp(scale / np.float32(16) - 10)
        part.sh[0] = (color / np.float32(255) - 0.5) / _DC_SCALE
        for channel in range(3):
            part.sh[1:, :, channel] = sh[:, channel::3].T
        part.sh[1:] -= 128
        part.sh[1:] *= _SH_FLIP[: len(part.sh) - 1] / 128
        if version == 2:
            vector = rotation / np.float32(127.5) - 1
            xyzw = np.column_stack([vector, np.sqrt((1 - np.einsum("ni,ni->n", vector, vector)).clip(0))])
        else:
            words = rotation.view("<u4")[:, 0]
            fields = np.array([words >> 20, words >> 10, words]).astype(np.int32)
            xyzw = from_smallest_three(words >> 30, ((fields & 511) * (1 - (fields >> 8 & 2))).T / np.float32(511))
        part.rotations[:] = unit(xyzw.take([3, 0, 1, 2], axis=1) * _TURN_FLIP)

    in_chunks(decode, len(splats))
    return splats


def write(file: IO[bytes], splats: Splats, version: int) -> None:
    if version not in (2, 3, 4):
        raise IrradiaError(f"SPZ has versions 2 to 4, and not {version}.")
    # Positions have 24 bits. A large scene gives up some of the 12 that follow the point.
    reach = max(float(splats.positions.max()), -float(splats.positions.min()), 1)
    if (bits := min(12, math.floor(22.999 - math.log2(reach)))) < 0:
        raise IrradiaError(f"SPZ cannot hold a splat {reach:.3g} units from the origin. Crop the splats first.")
    streams = [np.empty((len(splats), width), np.uint8) for width in _widths(version, splats.degree)]

    def encode(rows: slice) -> None:
        part, (position, alpha, color, scale, rotation, sh) = splats[rows], (stream[rows] for stream in streams)
        fixed = np.rint(part.positions * (_FLIP * 2**bits)).astype("<i4").reshape(-1).view(np.uint8)
        for byte in range(3):
            position.reshape(-1)[byte::3] = fixed[byte::4]
        alpha[:, 0], color[:] = quantised(part.opacities), quantised(part.sh[0] * _DC_SCALE + 0.5)
        scale[:] = quantised((log_scales(part) + 10) * np.float32(16 / 255))
        xyzw = (part.rotations * _TURN_FLIP).take([1, 2, 3, 0], axis=1)
        if version == 2:
            rotation[:] = quantised(xyzw[:, :3] * np.copysign(np.float32(0.5), xyzw[:, 3:]) + 0.5)
        else:
            largest, others = smallest_three(xyzw)
            x, y, z = (quantised(abs(others), 511, np.uint32) | (others < 0).astype(np.uint32) << 9).T
            rotation.view("<u4")[:, 0] = largest.astype(np.uint32) << 30 | x << 20 | y << 10 | z
        steps = _SH_STEPS[: len(part.sh) - 1]
        levels = np.rint(part.sh[1:] * (_SH_FLIP[: len(steps)] * 128 / steps))
        levels *= steps
        levels += 128
        levels = levels.clip(0, 255, out=levels).astype(np.uint8)
        for channel in range(3):
            sh[:, channel::3] = levels[:, :, channel].T

    in_chunks(encode, len(splats))
    streams = [stream.reshape(-1) for stream in streams if stream.size]
    header = _HEADER.pack(b"NGSP", version, len(splats), splats.degree, bits, 0, len(streams) * (version == 4))
    if version < 4:
        with gzip.GzipFile("", "wb", 4, file, mtime=0) as packed:
            packed.write(header)
            packed.writelines(stream.data for stream in streams)
        return
    compressor = _zstandard().ZstdCompressor(3, write_checksum=True, threads=-1)
    pieces = [compressor.compress(stream.data) for stream in streams]
    table = [struct.pack("<QQ", len(piece), len(stream)) for piece, stream in zip(pieces, streams, strict=True)]
    file.writelines([header, struct.pack("<I12x", 32), *table, *pieces])
