"""A moving subject: a folder with a numbered splat file for each frame, and a sequence.json with their rate."""

from __future__ import annotations

import json
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import IrradiaError
from ..files import write_atomically
from ..scene.data import Array

MANIFEST, VERSION = "sequence.json", 1
_NUMBERED = re.compile(r"(.*?)(\d{1,9})(\.compressed\.ply|\.ply|\.splat|\.spz|\.sog)", re.IGNORECASE)


def frame_file(folder: Path, number: int, ending: str) -> Path:
    return folder / f"frame_{number:04}{ending}"


def frames(one: Path) -> dict[int, Path]:
    """By number, all of the files that differ from this one only in theirs. It need not exist itself."""
    if not (own := _NUMBERED.fullmatch(one.name)):
        raise IrradiaError(f"{one.name} is not a frame of a sequence: its name must end in a number.")
    found = filter(None, map(_NUMBERED.fullmatch, os.listdir(one.parent) if one.parent.is_dir() else ()))  # noqa: PTH208
    return dict(sorted((int(each[2]), one.with_name(each[0])) for each in found if each.group(1, 3) == own.group(1, 3)))


def first_frame(path: Path) -> Path:
    """Of the sequence that a folder, a sequence.json or any one frame stands for."""
    if path.name == MANIFEST or path.is_dir():
        folder = path if path.is_dir() else path.parent
        numbered = [each for each in sorted(folder.iterdir()) if _NUMBERED.fullmatch(each.name) and each.name[0] != "."]
        path = max(numbered, key=lambda each: each.suffix == manifest(folder).get("ending"), default=path)
    if path.is_dir() or path.name == MANIFEST or not (found := frames(path)):
        raise IrradiaError(f"There are no numbered splat files at {path}.")
    return found[min(found)]


def manifest(folder: Path) -> dict[str, Any]:
    """Empty for the sequences of other programs."""
    with suppress(OSError, RecursionError, ValueError):
        if isinstance(found := json.loads((folder / MANIFEST).read_bytes()), dict):
            return found
    return {}


def playing(folder: Path) -> tuple[float | None, Array | None]:
    """Its frames a second, and its [4, 4] world_from_model. Either is None if the folder does not say."""
    with suppress(KeyError, TypeError, ValueError):
        rate, matrix = (
            float((found := manifest(folder))["fps"]),
            np.array(found["world_from_model"], float).reshape(4, 4),
        )
        if 0 < rate < 1e6 and np.isfinite(matrix).all():
            return rate, matrix
    return None, None


def write_manifest(folder: Path, rate: float, ending: str, world_from_model: Any, **rest: Any) -> None:
    """`world_from_model` [4, 4] stands the frames upright in Blender's axes."""
    whole = {"version": VERSION, "fps": rate, "ending": ending, "world_from_model": world_from_model} | rest
    write_atomically(folder / MANIFEST, json.dumps(whole, ensure_ascii=False).encode())
