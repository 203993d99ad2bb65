"""Sorts what the user gave into each camera's footage and a calibration, by names alone."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ...errors import IrradiaError
from ..inputs import MODEL_FILES, PHOTO_ENDINGS, VIDEO_ENDINGS, Inputs, cameras_in, entries, text, with_ending

FEWEST, MOST = 3, 24  # cameras
_CLIP = 10  # pictures, from which a folder among videos counts as a clip


def natural(name: object) -> list[tuple[str, int]]:
    """A key by which 9 comes before 10, and neither case nor punctuation counts."""
    return [(word, int(digits or -1)) for word, digits in re.findall(r"([^\W\d_]+)|(\d{1,18})", str(name).lower())]


def pictures_in(folder: Path) -> list[Path]:
    return sorted(with_ending(entries(folder), PHOTO_ENDINGS), key=lambda path: natural(path.name))


def _footage_in(folder: Path, depth: int = 2) -> list[Path]:
    """Its videos, and its folders of pictures; or else itself, if it is one of those."""
    own = sorted(entries(folder / "videos" if (folder / "videos").is_dir() else folder), key=natural)
    videos = with_ending(own, VIDEO_ENDINGS)
    if len(videos) >= FEWEST:
        stems = {each.stem for each in videos}  # a folder of such a name holds that video's frames
        folders = [path for path in own if path.is_dir() and path.name not in stems and len(pictures_in(path)) >= _CLIP]
        return sorted(videos + folders, key=natural)
    inner = [each for path in own if path.is_dir() and depth for each in _footage_in(path, depth - 1)]
    return sorted(videos + inner, key=natural) or [folder] * bool(pictures_in(folder))


def _calibration_in(folder: Path) -> list[Path]:
    """Also where Pose2Sim keeps it, beside a Config.toml that is none."""
    files = [path for each in (folder, folder / "calibration") if each.is_dir() for path in entries(each)]
    named = [path for path in with_ending(files, [".toml"]) if "calib" in path.name.lower()]
    return named or list(filter(None, [cameras_in(folder)]))


@dataclass
class Sources:
    footage: list[Path]  # videos, and folders of pictures. The first one sets the clock
    cameras: Path | None

    @property
    def inputs(self) -> Inputs:
        pictures = [each for path in self.footage if path.is_dir() for each in pictures_in(path)]
        return Inputs(pictures, [path for path in self.footage if not path.is_dir()], self.cameras)


def sort(paths: Sequence[Path]) -> Sources:
    footage, named, found = list[Path](), list[Path](), list[Path]()
    for path in (Path(os.path.abspath(each)) for each in paths):  # noqa: PTH100
        if not path.exists():
            raise IrradiaError(f"{text(path)} does not exist.")
        if path.is_dir():
            footage, found = footage + _footage_in(path), found + _calibration_in(path)
        elif path.suffix.lower() in (".json", ".toml") or path.name in MODEL_FILES:
            named.append(path.parent if path.name in MODEL_FILES else path)
        elif path.suffix.lower() in PHOTO_ENDINGS:
            footage.append(path.parent)
        elif path.name[0] != ".":
            footage.append(path)
    footage, given = list(dict.fromkeys(footage)), list(dict.fromkeys(named or found))
    if len(given) > 1:
        raise IrradiaError(f"There are two sets of cameras, {text(given[0])} and {text(given[1])}. Name only one.")
    if len(footage) < FEWEST:
        count = ("There are no videos", "There is only one video", "There are only two videos")[len(footage)]
        raise IrradiaError(
            f"{count}. A moving person needs three or more, or as many folders of frames, "
            "filmed at once by fixed cameras around them."
        )
    if len(footage) > MOST:
        raise IrradiaError(f"There are {len(footage)} videos, past the limit of {MOST}. Give those of one take.")
    return Sources(footage, given[0] if given else None)
