"""Reads a photo as its viewer shows it: upright, in sRGB, with 8 bits."""

from __future__ import annotations

import io
import math
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageCms, ImageOps

from ..errors import IrradiaError

pillow_heif.register_heif_opener()
Image.MAX_IMAGE_PIXELS = None  # MAX_PIXELS takes its place
MAX_PIXELS = 260_000_000
_LEAST_SIDE = 32
_FORMATS = ("JPEG", "PNG", "TIFF", "WEBP", "HEIF", "AVIF")
_TURNS = {3: 2, 6: 3, 8: 1}  # by EXIF orientation. Mirrored ones count as stored upright
_FILM_DIAGONAL_MM = math.hypot(36, 24)


@dataclass(frozen=True)
class Photo:
    name: str  # unique in its capture
    path: str
    size: tuple[int, int]  # upright
    turns: int = 0  # anticlockwise quarter turns from the stored pixels to the upright ones
    lens: str = ""  # photos with the same lens and size share their intrinsics
    focal: float = 0.0  # pixels; 0 if unknown
    band: tuple[float, float] | None = None  # of a panorama: the shares of the sphere's height between which it lies
    tilt: tuple[float, float] = (0, 0)  # a panorama's pitch and roll, in degrees

    @property
    def frame(self) -> tuple[int, int]:
        """The size that its camera has: for a panorama, that of the whole sphere."""
        return (self.size[0], self.size[0] // 2) if self.band else self.size

    @property
    def stored_size(self) -> tuple[int, int]:
        return self.size[::-1] if self.turns % 2 else self.frame


def fitted(size: tuple[int, int], longest: int) -> tuple[int, int]:
    """Never larger than it was."""
    factor = min(longest / max(size), 1)
    return max(round(size[0] * factor), 1), max(round(size[1] * factor), 1)


def examine(name: str, path: Path) -> Photo:
    """Decodes it whole, so that damage shows here. The error's message is a reason, without the name."""
    try:
        with Image.open(path, formats=_FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise IrradiaError(f"it has more than {MAX_PIXELS // 10**6} megapixels")
            if min(image.size) < _LEAST_SIDE:
                raise IrradiaError(f"it is less than {_LEAST_SIDE} pixels across")
            exif, (width, height) = image.getexif(), image.size
            orientation, details = exif.get(ExifTags.Base.Orientation, 1), exif.get_ifd(ExifTags.IFD.Exif)
            # Pillow turns a TIFF by itself, and gives the turned size.
            is_sideways = orientation in (5, 6, 7, 8) and image.format != "TIFF"
            image.draft(None, (64, 64))
            image.load()
    except (OSError, SyntaxError, ValueError, EOFError, RuntimeError) as error:
        raise IrradiaError(getattr(error, "strerror", "") or "it is damaged, or is not a picture") from error
    film_mm = details.get(ExifTags.Base.FocalLengthIn35mmFilm)
    is_known = isinstance(film_mm, int) and 8 <= film_mm <= 2000
    lens = exif.get(ExifTags.Base.Model), details.get(ExifTags.Base.FocalLength), film_mm
    size = (height, width) if is_sideways else (width, height)
    focal = (film_mm or 0) / _FILM_DIAGONAL_MM * math.hypot(*size) if is_known else 0.0
    return Photo(name, str(path), size, _TURNS.get(orientation, 0), repr(lens), focal)


def _with_8_bits(image: Image.Image) -> Image.Image:
    """Pillow narrows colour by itself, but would clip grey."""
    if image.mode.startswith("I") or image.mode == "F":
        values = np.asarray(image, np.float32) * (255 if image.mode == "F" else 1 / 257)
        return Image.fromarray(values.round().clip(0, 255).astype(np.uint8))
    return image


def load(photo: Photo, size: tuple[int, int]) -> Image.Image:
    """RGB, or RGBa if it has alpha: premultiplied, so that what lies hidden beneath is gone. It has no metadata."""
    with Image.open(photo.path, formats=_FORMATS) as file:
        file.draft(None, size if file.size == photo.size else size[::-1])
        profile, image = file.info.get("icc_profile"), _with_8_bits(ImageOps.exif_transpose(file))
    alpha = image.convert("RGBA").getchannel("A") if image.has_transparency_data else None
    image = image if image.mode in ("RGB", "CMYK", "L") else image.convert("RGBA").convert("RGB")
    with suppress(ImageCms.PyCMSError):  # a viewer ignores a broken profile too
        if profile and "sRGB" not in ImageCms.getProfileDescription(io.BytesIO(profile)):
            source, target = io.BytesIO(profile), ImageCms.createProfile("sRGB")
            image = ImageCms.profileToProfile(image, source, target, outputMode="RGB") or image
    image = image.convert("RGB")
    if alpha and alpha.getextrema() != (255, 255):
        image.putalpha(alpha)
        image = image.convert("RGBa")
    image.info.clear()
    return image.resize(size, Image.Resampling.HAMMING if size[0] < image.width else Image.Resampling.BICUBIC)
