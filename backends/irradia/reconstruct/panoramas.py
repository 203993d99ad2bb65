"""Tells 360° panoramas from photos, and reads them."""

from __future__ import annotations

import hashlib
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation

from ..errors import IrradiaError
from ..scene.data import Array
from ..tasks import in_parallel
from .inputs import UNSTITCHED
from .photos import Photo, load
from .pinhole import Pinhole, pixel_centres
from .sphere import WHOLE, Lens, Sphere

_SMALL = 256


def _is_two_to_one(photo: Photo) -> bool:
    return abs(photo.size[0] / photo.size[1] - 2) < 0.01


def _grey(photo: Photo) -> Array:
    return np.asarray(load(photo, (_SMALL, round(_SMALL * photo.size[1] / photo.size[0]))), float)[..., :3].mean(axis=2)


def _is_dual_fisheye(grey: Array) -> bool:
    """Two discs on black, side by side. A 16:9 video has a black bar beneath them."""
    places = pixel_centres((_SMALL, _SMALL // 2)) % (_SMALL // 2) / (_SMALL // 4) - 1
    radius, is_dark = np.linalg.norm(places, axis=2), grey[: _SMALL // 2] < 20
    return bool(is_dark[radius > 1.12].mean() > 0.95 and is_dark[(radius > 0.7) & (radius < 0.9)].mean() < 0.4)


def _wraps(grey: Array) -> bool:
    """Whether its ends join, and its top row is nearly one point."""
    steps = abs(np.diff(grey, axis=1))
    return bool(abs(grey[:, 0] - grey[:, -1]).mean() < 3 * steps.mean() + 4 and steps[0].mean() < steps.mean() / 2 + 1)


def _as_stated(photo: Photo) -> Photo:
    """By Google's Photo Sphere metadata. That is ignored if the picture has since been cropped to another shape."""
    with Image.open(photo.path) as image:
        xmp = bytes(image.info.get("xmp") or b"")
    if not re.search(rb"ProjectionType\W{1,9}equirectangular", xmp):
        return photo
    fields = re.findall(rb"GPano:(\w{1,40})(?:>|=[\"'])\s{0,9}([+-]?\d{1,9}(?:\.\d+)?)", xmp)
    stated, (width, height) = {name.decode(): float(value) for name, value in fields}, photo.size
    across, down = (stated.get(f"CroppedAreaImage{side}Pixels", 0) for side in ("Width", "Height"))
    band = WHOLE
    if not (_is_two_to_one(photo) and across >= 0.99 * stated.get("FullPanoWidthPixels", 0)):
        if not down or abs(across * height / (down * width) - 1) > 0.01:
            return photo
        top = max(stated.get("CroppedAreaTopPixels", 0), 0) / across * 2
        band = top, min(top + 2 * height / width, 1)
        if across < 0.99 * stated.get("FullPanoWidthPixels", 0) or band[0] > 0.4 or band[1] < 0.6:
            raise IrradiaError("it is a panorama that does not go all the way round the horizon")
    pitch, roll = (stated.get(f"Pose{name}Degrees", 0) for name in ("Pitch", "Roll"))
    return replace(photo, band=band, turns=0, tilt=(pitch, roll))


def levelling(photo: Photo) -> Array:
    """[3, 3]: from a panorama's axes to those of a level camera, as far as its metadata says."""
    return Rotation.from_euler("XZ", photo.tilt, degrees=True).as_matrix()


def recognised(photos: Sequence[Photo], mode: str, unread: dict[str, str]) -> list[Photo]:
    """Either the photos or the panoramas among them, by `mode` or else whichever are more. `unread` gets the rest."""

    def judge(photo: Photo) -> tuple[Photo | None, bool]:
        """With whether it looks like a panorama."""
        try:
            photo = _as_stated(photo)
            grey = _grey(photo) if not photo.band and 1.76 < photo.size[0] / photo.size[1] < 2.01 else None
            if grey is not None and _is_dual_fisheye(grey):
                raise IrradiaError(UNSTITCHED)
        except IrradiaError as error:
            unread[photo.name] = str(error)
            return None, False
        return photo, bool(photo.band) or (grey is not None and _is_two_to_one(photo) and _wraps(grey))

    if mode == "photos":
        return list(photos)
    # Some phones take 2:1 photos, so pictures of one size vote together.
    votes, judged = defaultdict(list), [(photo, looks) for photo, looks in in_parallel(judge, photos) if photo]
    for photo, looks in judged:
        votes[photo.size].append(looks or mode == "panoramas")
    flat, spherical = list[Photo](), list[Photo]()
    for photo, _ in judged:
        if photo.band or (_is_two_to_one(photo) and np.mean(votes[photo.size]) >= 0.5):
            spherical.append(replace(photo, band=photo.band or WHOLE, turns=0))
        else:
            flat.append(photo)
    if mode == "panoramas" or len(spherical) > len(flat):
        unread |= dict.fromkeys((photo.name for photo in flat), "it is no 360° panorama, twice as wide as high")
        return spherical
    unread |= dict.fromkeys((photo.name for photo in spherical), "it is a 360° panorama among ordinary photos")
    return flat


def by_content(photos: Sequence[Photo]) -> list[Photo]:
    """In an order that no renaming changes."""

    def digest(photo: Photo) -> bytes:
        with Path(photo.path).open("rb") as file:
            return hashlib.file_digest(file, "sha256").digest()

    digests = dict(zip(photos, in_parallel(digest, photos), strict=True))
    return sorted(photos, key=digests.__getitem__)


def whole(photo: Photo, width: int) -> Array:
    """[width / 2, width, C] uint8, as `load` gives it. Rows that the file lacks repeat its first and last."""
    top, bottom = (round(each * (width // 2)) for each in photo.band or WHOLE)
    return np.pad(np.asarray(load(photo, (width, bottom - top))), ((top, width // 2 - bottom), (0, 0), (0, 0)), "edge")


def _places(sphere: Sphere, face: Lens) -> tuple[Array, Array]:
    """The sphere's columns and rows, at the face's pixels."""
    places = sphere.project(sphere.position + face.rays(pixel_centres(face.size)))[0].astype(np.float32) - 0.5
    return places[..., 0] % sphere.size[0], places[..., 1].clip(1, sphere.size[1] - 2.01)  # only the columns wrap


def cut(pixels: Array, sphere: Sphere, face: Lens, interpolation: int = cv2.INTER_CUBIC) -> Array:
    """The face's [h, w, C], from [H, W, C] of any size over the sphere."""
    columns, rows = _places(sphere.resized((pixels.shape[1], pixels.shape[0])), face)
    return cv2.remap(pixels, columns, rows, interpolation, borderMode=cv2.BORDER_WRAP)


@lru_cache(2)
def _face_places(frame: tuple[int, int], width: int, *shape: Any) -> list[tuple[Array, Array]]:
    """They are the same for all of a capture's panoramas, and take longer than the cutting."""
    return [_places(Sphere.unposed((width, width // 2)), face) for face in Sphere.unposed(frame).faces(*shape)]


def faces(photo: Photo, sphere: Sphere, longest: int, margin: float = 0.05) -> list[tuple[Pinhole, Array]]:
    """As `Sphere.faces`, each with its picture."""
    found = sphere.resized(photo.frame).faces(*(shape := (longest, photo.band or WHOLE, margin)))
    pixels = whole(photo, width := min(photo.size[0], round(found[0].focal[0] * 8)))
    return [
        (face, cv2.remap(pixels, *places, cv2.INTER_CUBIC, borderMode=cv2.BORDER_WRAP))
        for face, places in zip(found, _face_places(photo.frame, width, *shape), strict=True)
    ]
