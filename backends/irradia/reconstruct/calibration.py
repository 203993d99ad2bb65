"""Reads cameras that another program has solved: a COLMAP model, or a transforms.json."""

from __future__ import annotations

import json
import math
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pycolmap

from ..errors import IrradiaError
from ..scene.data import Array
from .inputs import MAX_PHOTOS, PHOTO_ENDINGS, text
from .photos import Photo

Placement = tuple[pycolmap.Camera, pycolmap.Rigid3d]
_DISTORTION = {"OPENCV": ["k1", "k2", "p1", "p2"], "OPENCV_FISHEYE": ["k1", "k2", "k3", "k4"]}
_DISTORTION["FULL_OPENCV"] = ["k1", "k2", "p1", "p2", "k3", "-", "-", "-"]
_DAMAGE = ValueError, TypeError, IndexError, AttributeError, RuntimeError, ArithmeticError, MemoryError, OSError


def guarded(path: Path, read: Callable[[], Any]) -> Any:
    try:
        return read()
    except KeyError as error:
        raise IrradiaError(f"The cameras in {text(path)} lack {error}.") from error
    except _DAMAGE as error:
        cause = str(error).partition("\n")[0][:300] or "they are too large"
        raise IrradiaError(f"The cameras in {text(path)} cannot be read: {cause}") from error


def text_of(path: Path) -> str:
    """In UTF-8, 16 or 32, with or without a byte order mark. What is in another encoding matters only in a name."""
    return (
        (data := path.read_bytes())
        .decode(json.detect_encoding(data), "replace")
        .replace("\r\n", "\n")
        .replace("\r", "\n")
    )


def legible(name: str) -> str:
    if "\N{REPLACEMENT CHARACTER}" in name:
        raise ValueError(f"the name {name} is not in UTF-8. Save the file in that encoding")
    return name


def model_of(folder: Path) -> pycolmap.Reconstruction:
    """COLMAP reads only its own kind of text, and drops a last image whose empty line an editor has trimmed."""
    if (folder / "images.bin").exists():
        return pycolmap.Reconstruction(folder)
    with tempfile.TemporaryDirectory() as plain:
        for name in (f"{part}.txt" for part in ("cameras", "images", "points3D", "rigs", "frames")):
            if (folder / name).exists():
                Path(plain, name).write_bytes(text_of(folder / name).replace("\t", " ").encode() + b"\n\n")
        model = pycolmap.Reconstruction(plain)
    for image in model.images.values():
        legible(image.name)
    return model


def frames(path: Path) -> dict[Path, dict[str, Any]]:
    """By photo. A frame inherits what it does not state."""
    whole, found = json.loads(text_of(path)), {}
    if len(whole["frames"]) > MAX_PHOTOS:
        raise ValueError(f"there are more than {MAX_PHOTOS:,} of them")
    for frame in whole["frames"]:
        named = path.parent / legible(frame["file_path"]).replace("\\", "/")
        guesses = [named, *(named.with_name(named.name + ending) for ending in PHOTO_ENDINGS)]
        guesses += [path.parent / "images" / named.name, path.parent / named.name]
        found[next((guess for guess in guesses if guess.is_file()), named)] = whole | frame
    return found


def listed_photos(path: Path) -> list[Path]:
    """Those that a transforms.json names."""
    return list(guarded(path, lambda: frames(path)))


def _intrinsics(frame: dict[str, Any], photo: Photo) -> tuple[str, int, int, list[float]]:
    width, height = (round(float(frame.get(key) or side)) for key, side in zip("wh", photo.stored_size, strict=True))
    if (model := frame.get("camera_model", "EQUIRECTANGULAR" if photo.band else "OPENCV")) == "EQUIRECTANGULAR":
        return model, width, height, [width, height]
    across = float(frame["fl_x"]) if "fl_x" in frame else width / 2 / math.tan(frame["camera_angle_x"] / 2)
    down = height / 2 / math.tan(frame["camera_angle_y"] / 2) if "camera_angle_y" in frame else across
    is_fisheye = "FISHEYE" in model or frame.get("is_fisheye")
    model = "OPENCV_FISHEYE" if is_fisheye else "FULL_OPENCV" if frame.get("k3") else "OPENCV"
    params = [across, frame.get("fl_y", down), frame.get("cx", width / 2), frame.get("cy", height / 2)]
    return model, width, height, params + [frame.get(key, 0) for key in _DISTORTION[model]]


def placement(frame: dict[str, Any], photo: Photo) -> Placement:
    model, width, height, params = _intrinsics(frame, photo)
    matrix: Array = np.array(frame["transform_matrix"], float)[:3, :4] * (1, -1, -1, 1)  # from OpenGL's axes
    if not (np.isfinite([*params, *matrix.ravel()]).all() and min(params[:2]) > 0 and np.linalg.det(matrix[:, :3]) > 0):
        raise ValueError(f"{photo.name} has an impossible camera")
    matrix[:, :3] /= np.linalg.norm(matrix[:, :3], axis=0)
    return pycolmap.Camera(model=model, width=width, height=height, params=params), pycolmap.Rigid3d(matrix).inverse()


def read(path: Path, photos: Sequence[Photo]) -> tuple[dict[str, Placement], pycolmap.Reconstruction | None]:
    """The photos' cameras by name; and the COLMAP model, if it is one, with its images renamed to match."""
    if path.is_file():
        listed = guarded(path, lambda: frames(path))
        named = [(photo, listed[Path(photo.path)]) for photo in photos if Path(photo.path) in listed]
        return guarded(path, lambda: {photo.name: placement(frame, photo) for photo, frame in named}), None
    model, found = guarded(path, lambda: model_of(path)), {}
    by_name = {image.name.replace("\\", "/"): image for image in model.images.values() if image.has_pose}
    by_name = {name.rpartition("/")[2]: image for name, image in by_name.items()} | by_name
    for photo in photos:
        parts = [text(part) for part in Path(photo.path).parts]
        if image := next((by_name.get(n) for i in (3, 2, 1) if (n := "/".join(parts[-i:])) in by_name), None):
            lens = pycolmap.Camera(image.camera.todict())  # the image's own dies with the model
            image.name, found[photo.name] = photo.name, (lens, image.cam_from_world())
    return found, model


def turns_between(photo: Photo, camera: pycolmap.Camera) -> int:
    """From the pixels that the camera describes to the upright ones.

    COLMAP ignores EXIF orientation, so those are the stored pixels, unless only the upright ones have its shape.
    """
    if camera.is_spherical() != bool(photo.band):
        kinds = ("an ordinary photo", "a panorama", "an ordinary photo")[bool(photo.band) :]
        raise IrradiaError(f"{photo.name} is read as {kinds[0]}, but its camera is that of {kinds[1]}. Set the mode.")
    for size, turns in ((photo.stored_size, photo.turns), (photo.frame, 0)):
        if abs(size[0] * camera.height / (size[1] * camera.width) - 1) < 0.02:
            return turns
    raise IrradiaError(
        f"{photo.name} is {photo.size[0]} x {photo.size[1]}, but its camera is {camera.width} x {camera.height}. "
        "Give the photos that the cameras were solved from, without cropping or turning them."
    )
