"""Sorts what the user gave into photos, videos and existing cameras, by names alone."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..errors import IrradiaError

PHOTO_ENDINGS = (".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".heic", ".heif", ".hif", ".avif", ".tif", ".tiff", ".webp")
VIDEO_ENDINGS = (".mp4", ".mov", ".m4v", ".mkv", ".webm", ".avi", ".mts", ".m2ts", ".3gp", ".mpg", ".wmv")
_RAW_ENDINGS = (".dng", ".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf", ".rw2")
UNSTITCHED_ENDINGS = (".insp", ".insv", ".360", ".osv", ".gpr")
UNSTITCHED = "it is a 360° camera's original. Stitch it first in the camera's own app, and export it as equirectangular"
MODEL_FILES = ("cameras.bin", "cameras.txt", "images.bin", "images.txt", "points3D.bin", "points3D.txt")
_PLACES = ("transforms.json", "transforms_train.json", ".", "sparse/0", "sparse", "colmap/sparse/0", "0")
_SIDE_NAMES = ("folder.jpg", "albumartsmall.jpg", "@eadir", "__macosx", "$recycle.bin", "masks", "thumbnails")
MAX_PHOTOS, MAX_PANORAMAS = 3000, 600


@dataclass
class Inputs:
    photos: list[Path] = field(default_factory=list)
    videos: list[Path] = field(default_factory=list)
    cameras: Path | None = None  # a transforms.json, or the folder of a COLMAP model


def text(path: Path | str) -> str:
    """A name as its user reads it, whatever the locale."""
    return os.fsencode(path).decode(errors="replace")


def unique_names(paths: Sequence[Path]) -> list[str]:
    """Each file's own name, with as many of its folders as tell it from the others."""
    names = [text(path.name) for path in paths]
    for depth in range(2, max((len(path.parts) for path in paths), default=0)):
        counts = Counter(names)
        names = [text("/".join(p.parts[-depth:])) if counts[n] > 1 else n for n, p in zip(names, paths, strict=True)]
    return names


def with_ending(paths: Iterable[Path], endings: Sequence[str]) -> list[Path]:
    return [path for path in paths if path.suffix.lower() in endings and not path.is_dir()]


def cameras_in(folder: Path) -> Path | None:
    def holds_model(path: Path) -> bool:
        return any(all((path / f"{n}.{kind}").is_file() for n in ("cameras", "images")) for kind in ("bin", "txt"))

    return next((path for path in map(folder.joinpath, _PLACES) if path.is_file() or holds_model(path)), None)


def entries(folder: Path) -> list[Path]:
    """Without what an operating system leaves there."""
    return sorted(path for path in folder.iterdir() if path.name[0] != "." and path.name.lower() not in _SIDE_NAMES)


def _media(folder: Path, depth: int = 2) -> list[Path]:
    """A folder's own photos, or else its videos, or else those of its folders. So a Live Photo's clip is left out."""
    own = entries(folder)
    if found := with_ending(own, PHOTO_ENDINGS) or with_ending(own, VIDEO_ENDINGS):
        return found
    inner = [folder / "images"] if (folder / "images").is_dir() else [path for path in own if path.is_dir()]
    return [path for each in inner * (depth > 0) for path in _media(each, depth - 1)]


def sort(paths: Sequence[Path]) -> Inputs:
    media, cameras = [], set()
    for path in (Path(os.path.abspath(each)) for each in paths):  # noqa: PTH100
        if not path.exists():
            raise IrradiaError(f"{text(path)} does not exist.")
        if path.is_dir():
            cameras.add(found := cameras_in(path))
            media += [] if found and found.suffix == ".json" else _media(path)
        elif path.suffix.lower() == ".json" or path.name in MODEL_FILES:
            cameras.add(path.parent if path.name in MODEL_FILES else path)
        elif path.name[0] != "." or len(paths) == 1:
            media.append(path)
    given, media = sorted(filter(None, cameras)), list(dict.fromkeys(media))
    if len(given) > 1:
        raise IrradiaError(f"There are two sets of cameras, {text(given[0])} and {text(given[1])}. Give only one.")
    if given and given[0].is_dir() and not media:  # as COLMAP lays a project out
        media = next((_media(up / "images") for up in given[0].parents[:3] if (up / "images").is_dir()), [])
    photos = with_ending(media, PHOTO_ENDINGS)
    stems = {path.with_suffix("") for path in photos}
    videos = [path for path in with_ending(media, VIDEO_ENDINGS) if path.with_suffix("") not in stems]
    if len(photos) > MAX_PHOTOS:
        raise IrradiaError(f"There are {len(photos):,} photos, past the limit of {MAX_PHOTOS:,}. Use fewer of them.")
    if not (photos or videos or (given and given[0].is_file())):
        listed = [each for path in paths for each in (path.iterdir() if path.is_dir() else [path])]
        advice = "Export the raw files as JPEG or TIFF." if with_ending(listed, _RAW_ENDINGS) else ""
        if originals := with_ending(listed, UNSTITCHED_ENDINGS):
            raise IrradiaError(f"{text(originals[0].name)} cannot be read: {UNSTITCHED}.")
        advice = advice or "Irradia reads JPEG, PNG, HEIC, TIFF and WebP, and videos such as MP4 and MOV."
        raise IrradiaError(f"There are no photos or videos in {text(paths[0]) if paths else 'the input'}. {advice}")
    return Inputs(photos, videos, given[0] if given else None)
