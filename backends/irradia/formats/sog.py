"""PlayCanvas' SOG: a meta.json with WebP pictures, in a folder or a zip. It reads versions 2 and 3, and writes 2."""

from __future__ import annotations

import json
import math
import zipfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path, PurePosixPath
from typing import IO, Any

import numpy as np

from ..errors import IrradiaError
from ..files import replacing
from ..scene.data import Array
from ..splats.data import Splats, check_count, in_chunks, unit
from . import packing
from .codebooks import scalar_codebook, vector_codebook
from .webp import Codec, pixel_count

_META_BYTES = 2**24
_PALETTE, _LARGEST_PALETTE, _PER_ROW = 2**16, 2**18, 64
Opener = Callable[[str, int], bytes]  # a file's name, and the most bytes that it may have


def read(path: Path, codec: Codec) -> Splats:
    with ExitStack() as stack:
        if path.suffix.lower() == ".sog":
            bundle = stack.enter_context(zipfile.ZipFile(path))
            metas = [name for name in bundle.namelist() if PurePosixPath(name).name == "meta.json"]
            meta: Any = zipfile.Path(bundle, min(metas, key=len, default="meta.json"))
        else:
            meta = path

        def load(name: str, limit: int) -> bytes:
            if Path(name).name != name or not (meta.parent / name).is_file():
                raise IrradiaError(f"the file {name!r} is missing from beside its meta.json")
            with (meta.parent / name).open("rb") as file:
                if len(data := file.read(limit + 1)) > limit:
                    raise IrradiaError(f"{name} unpacks past its limit of {limit:,} bytes")
            return data

        description = json.loads(load(meta.name, _META_BYTES))
        try:
            return _decode(description, load, codec)
        except (KeyError, TypeError, ValueError, IndexError, AttributeError) as error:
            raise IrradiaError(f"its meta.json does not describe a SOG ({type(error).__name__}: {error})") from error


def _decode(meta: dict[str, Any], load: Opener, codec: Codec) -> Splats:
    version, rest = meta.get("version", 1), meta.get("shN", {"bands": 0})
    if version not in (2, 3) or rest["bands"] not in range(4):
        raise IrradiaError("it is not a SOG of version 2 or 3, with harmonics up to degree 3")
    check_count(count := meta["count"])
    bands = (rest["bands"] + 1) ** 2 - 1
    files = [*meta["means"]["files"][:2], *(meta[name]["files"][0] for name in ("quats", "scales", "sh0"))]
    wanted = [(name, count) for name in files]
    if bands:
        wanted += [(rest["files"][1], count), (rest["files"][0], min(rest["count"], _LARGEST_PALETTE) * bands)]

    def texels(data: bytes, needed: int) -> Array:
        if pixel_count(data) < needed:
            raise IrradiaError(f"its pictures hold less than the {count:,} splats that it promises")
        if pixel_count(data) > 4 * needed + 2**20:
            raise IrradiaError(f"a picture unpacks past its limit of {4 * needed + 2**20:,} pixels")
        return codec.decode(data).reshape(-1, 4)[:needed]

    packed = [(load(name, 16 * needed + 2**22), needed) for name, needed in wanted]
    low, high, turns, scales, colors, *harmonics = in_chunks(lambda i: texels(*packed[i.start]), len(packed), 1)
    least, most = (np.array(meta["means"][end], np.float32).reshape(3) for end in ("mins", "maxs"))

    def levels(part: dict[str, Any]) -> Array:
        return np.array(part["codebook"], np.float32)

    if bands:
        palette = np.ascontiguousarray(levels(rest)[harmonics[1][:, :3]].reshape(-1, bands, 3).transpose(1, 0, 2))
    splats, sizes, tones = Splats.empty(count, rest["bands"]), levels(meta["scales"]), levels(meta["sh0"])

    def decode(rows: slice) -> None:
        part = splats[rows]
        logs = least + (most - least) * ((high[rows] * np.float32(256) + low[rows])[:, :3] / 65535)
        part.positions[:] = np.copysign(np.expm1(abs(logs)), logs)
        part.scales[:], part.sh[0] = np.exp(sizes.take(scales[rows, :3])), tones.take(colors[rows, :3])
        if version == 2:
            part.opacities[:] = colors[rows, 3] / np.float32(255)
            turn = packing.from_smallest_three(turns[rows, 3] & 3, turns[rows, :3] / np.float32(127.5) - 1)
        else:  # an exponential map, and the root of the opacity
            part.opacities[:] = np.square(colors[rows, 3] / np.float32(204)).clip(0, 1)
            axis = (turns[rows, :3] - np.float32(128)) * np.float32(math.pi / 2 / 127)
            angle = np.linalg.norm(axis, axis=1, keepdims=True)
            turn = np.hstack([np.cos(angle), axis * np.sinc(angle / math.pi)])
        part.rotations[:] = unit(turn)
        if bands:
            part.sh[1:] = palette.take(harmonics[0][rows].view("<u4")[:, 0] & 256**version - 1, axis=1)

    in_chunks(decode, count)
    return splats


def _encode(splats: Splats, codec: Codec) -> tuple[dict[str, bytes], bytes]:
    """The pictures by name, and the meta.json."""
    count, order = len(splats), packing.morton_order(splats.positions)
    width = math.ceil(count**0.5 / 4) * 4
    pictures: dict[str, Array] = {}

    def picture(name: str, values: Array, alpha: Any = 255) -> str:
        pixels = np.zeros((math.ceil(count / width / 4) * 4 * width, 4), np.uint8)
        pixels[:count, : values.shape[1]], pixels[:count, 3] = values, alpha
        pixels[:count] = pixels.take(order, axis=0)
        pictures[f"{name}.webp"] = pixels.reshape(-1, width, 4)
        return f"{name}.webp"

    logs = np.copysign(np.log1p(abs(splats.positions)), splats.positions)
    least, most = (np.array([pick(axis) for axis in logs.T]) for pick in (np.min, np.max))
    fixed = packing.quantised((logs - least) / np.maximum(most - least, 1e-30), 65535, np.uint16)
    means = [picture("means_l", fixed & 255), picture("means_u", fixed >> 8)]
    meta: dict[str, Any] = {"version": 2, "asset": {"generator": "Irradia"}, "count": count}
    meta["means"] = {"mins": least.tolist(), "maxs": most.tolist(), "files": means}
    largest, others = packing.smallest_three(splats.rotations)
    meta["quats"] = {"files": [picture("quats", packing.quantised(others / 2 + 0.5), 252 + largest)]}
    opacities = packing.quantised(splats.opacities)
    for name, values, alpha in (("scales", packing.log_scales(splats), 255), ("sh0", splats.sh[0], opacities)):
        levels, indices = scalar_codebook(values)
        meta[name] = {"codebook": levels.tolist(), "files": [picture(name, indices, alpha)]}
    if bands := len(splats.sh) - 1:
        vectors = np.empty((count, 3 * bands), np.float32)
        in_chunks(lambda rows: packing.higher_harmonics(splats.sh[1:, rows], vectors[rows]), count)
        palette, labels = vector_codebook(vectors, min(max(count // 4, 1024), _PALETTE))
        levels, indices = scalar_codebook(palette)
        entries = np.full((math.ceil(len(palette) / _PER_ROW) * _PER_ROW, bands, 4), 255, np.uint8)
        entries[: len(palette), :, :3] = indices.reshape(-1, 3, bands).transpose(0, 2, 1)
        pictures["shN_centroids.webp"] = entries.reshape(-1, _PER_ROW * bands, 4)
        files = ["shN_centroids.webp", picture("shN_labels", labels.astype("<u2")[:, None].view(np.uint8))]
        meta["shN"] = {"count": len(palette), "bands": splats.degree, "codebook": levels.tolist(), "files": files}
    pixels = list(pictures.values())
    encoded = in_chunks(lambda which: codec.encode(pixels[which.start]), len(pixels), 1)
    return dict(zip(pictures, encoded, strict=True)), json.dumps(meta).encode()


def write_bundle(file: IO[bytes], splats: Splats, codec: Codec) -> None:
    pictures, meta = _encode(splats, codec)
    with zipfile.ZipFile(file, "w") as bundle:
        for name, data in (pictures | {"meta.json": meta}).items():
            bundle.writestr(name, data)


def write_folder(path: Path, splats: Splats, codec: Codec) -> None:
    if path.name != "meta.json":  # two in one folder would overwrite each other's pictures
        raise IrradiaError(f"An unbundled SOG is a meta.json in a folder of its own, not {path.name}.")
    pictures, meta = _encode(splats, codec)
    with ExitStack() as stack:
        for name, data in ({"meta.json": meta} | pictures).items():
            stack.enter_context(replacing(path.with_name(name))).write_bytes(data)
