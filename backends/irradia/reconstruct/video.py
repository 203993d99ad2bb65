"""Decodes videos, and picks sharp frames that are evenly spread over the camera's motion."""

from __future__ import annotations

import errno
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np
from PIL import Image

from .. import srgb
from ..errors import IrradiaError
from ..scene.data import Array
from .partition import keyframes
from .photos import Photo, fitted

Describe = Callable[[list[Photo]], Array]  # gives the similarity of each pair
MAX_MINUTES = 60
FEWEST, MOST = 24, 150  # frames picked
_MOTION_FOR_A_FRAME = 0.03  # of the picture's longer side
_SURVEY_SIDE, _SHRINK = 512, 4
_PQ, _HLG = 16, 18  # transfer functions, as ITU-T H.273 numbers them
_FROM_REC_2020 = np.array([[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]])


@contextmanager
def opened(path: Path) -> Iterator[tuple[av.container.InputContainer, av.VideoStream]]:
    # From a file object and with no protocols, so that a playlist in disguise can open nothing else.
    with path.open("rb") as file, av.open(file, "r", options={"protocol_whitelist": "none"}) as container:
        if not container.streams.video:
            raise IrradiaError("it holds no pictures")
        (stream := container.streams.video[0]).codec_context.thread_type = "AUTO"
        yield container, stream


@contextmanager
def as_damage() -> Iterator[None]:
    try:
        yield
    except (av.FFmpegError, OSError) as error:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EACCES):
            raise
        raise IrradiaError("it is damaged, or is not a video") from error


def check_length(container: av.container.InputContainer, advice: str = "") -> None:
    if (container.duration or 0) > MAX_MINUTES * 60 * av.time_base:
        raise IrradiaError(f"it is longer than {MAX_MINUTES} minutes{advice}")


def frames(
    container: av.container.InputContainer, stream: Any, tell: Callable[[int], None] | None = None
) -> Iterator[Any]:
    """Damaged ones are skipped. `tell` hears the place in the file."""
    for packet in container.demux(stream):
        if tell and packet.pos:
            tell(packet.pos)
        with suppress(av.InvalidDataError):
            yield from packet.decode()


def _decoded(
    path: Path, span: tuple[int, int] | None, report: Callable[[float], None]
) -> Iterator[tuple[int, av.VideoFrame]]:
    """Frames count from 1."""
    with opened(path) as (container, stream):
        if not span:
            check_length(container, ", so choose a range of its frames")
        length, (first, last) = path.stat().st_size, span or (1, None)
        numbered = enumerate(frames(container, stream, lambda place: report(place / length)), 1)
        yield from islice(numbered, max(first - 1, 0), last and max(last, 0))


def _survey(numbered: Iterator[tuple[int, av.VideoFrame]]) -> Array:
    """[3, N]: each frame's number, its sharpness, and how far it has moved from the one before."""
    rows, before, shrinker = [], None, av.video.reformatter.VideoReformatter()
    for number, frame in numbered:
        width, height = (-(-side // _SHRINK) * _SHRINK for side in fitted((frame.width, frame.height), _SURVEY_SIDE))
        grey = shrinker.reformat(frame, width, height, "gray", interpolation="AREA").to_ndarray().astype(np.float32)
        small = cv2.resize(grey, None, fx=1 / _SHRINK, fy=1 / _SHRINK, interpolation=cv2.INTER_AREA)
        motion = 0.0
        if before is not None and before.shape == small.shape:
            flow = cv2.calcOpticalFlowFarneback(
                before, small, np.zeros((*small.shape, 2), np.float32), 0.5, 2, 9, 2, 5, 1.2, 0
            )
            motion = float(np.median(np.linalg.norm(flow, axis=2))) / max(small.shape)
        rows.append((number, cv2.Laplacian(grey, -1).std() / (grey.std() + 1), motion))
        before = small
    return np.array(rows).reshape(-1, 3).T


def pick(sharpness: Array, motion: Array, most: int) -> list[int]:
    """The sharpest of each stretch of equal motion, with a lean to its middle."""
    travelled = np.cumsum(motion + 1e-6)
    count = int(min(np.clip(travelled[-1] / _MOTION_FOR_A_FRAME, FEWEST, most), max(len(motion) // 3, 2)))
    stretch, within = np.divmod(travelled * count / (travelled[-1] * (1 + 1e-9)), 1)
    worth = sharpness * (1 - 0.4 * (within - 0.5) ** 2)
    picked = [int(np.where(stretch == each, worth, -1).argmax()) for each in np.unique(stretch)]
    return [index for index in picked if sharpness[index] >= 0.7 * sharpness[max(index - 2, 0) : index + 3].max()]


def _from_high_range(signal: Array, transfer: int) -> Array:
    """ITU-R BT.2100's curves, from 0 to 1, to sRGB. Reference white lands near 0.9, and highlights roll off."""
    if transfer == _HLG:
        upper = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        light = (np.where(signal <= 0.5, signal**2 / 3, upper) / 0.265) ** 1.2
    else:
        root = signal ** (1 / 78.84375)
        light = (np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)) ** (1 / 0.1593017578125) / 0.0203
    return srgb.from_linear(np.tanh(np.maximum(light @ _FROM_REC_2020.T.astype(np.float32), 0)))


def picture(frame: av.VideoFrame, pixel_aspect: float, longest: int | None = None) -> Array:
    """sRGB [H, W, 3] uint8, as a player shows it."""
    width, height = fitted((round(frame.width * pixel_aspect), frame.height), longest or 10**9)
    size: dict[str, Any] = {"width": width, "height": height, "interpolation": "BICUBIC"}
    if frame.color_trc in (_PQ, _HLG):
        signal = frame.to_ndarray(format="rgb48le", **size).astype(np.float32) / 65535
        pixels = (_from_high_range(signal, frame.color_trc) * 255).round().astype(np.uint8)
    else:
        pixels = frame.to_ndarray(format="rgb24", **size)
    return np.ascontiguousarray(np.rot90(pixels, round(frame.rotation / 90)))


def extract(
    name: str,
    path: Path,
    span: tuple[int, int] | None,
    folder: Path,
    report: Callable[[float], None],
    describe: Describe | None = None,
) -> list[Photo]:
    """Saves the picked frames in the folder. The error's message is a reason, without the name.

    With `describe`, a long video gives twice as many, of which the most diverse are kept.
    """
    photos = []
    with as_damage():
        numbers, sharpness, motion = _survey(_decoded(path, span, lambda done: report(done / 2)))
        if not len(numbers):
            raise IrradiaError("it has no frames in that range" if span else "it has no frames")
        picked = {int(numbers[index]) for index in pick(sharpness, motion, MOST * (2 if describe else 1))}
        with opened(path) as (_, stream):
            pixel_aspect = float(stream.sample_aspect_ratio or 1)
        folder.mkdir(parents=True, exist_ok=True)
        for number, frame in _decoded(path, (min(picked), max(picked)), lambda done: report(0.5 + done / 2)):
            if number in picked:
                image, target = Image.fromarray(picture(frame, pixel_aspect)), folder / f"{number:06}.jpg"
                image.save(target, quality=95, subsampling=0)
                photos.append(Photo(f"{name}_{target.name}", str(target), image.size, lens=name))
    return [photos[index] for index in keyframes(describe(photos), MOST)] if describe and len(photos) > MOST else photos
