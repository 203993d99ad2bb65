"""The first stage: from the user's files to a list of photos that can be read."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from ..errors import IrradiaError
from ..tasks import in_parallel
from . import video
from .inputs import Inputs, unique_names
from .photos import Photo, examine


@dataclass
class Capture:
    photos: list[Photo]  # by name
    unread: dict[str, str]  # the reason, by name

    def as_json(self) -> dict[str, Any]:
        return asdict(self)

    @staticmethod
    def of_json(data: dict[str, Any]) -> Capture:
        return Capture([Photo(**each | {"size": tuple(each["size"])}) for each in data["photos"]], data["unread"])


def read(
    inputs: Inputs,
    span: tuple[int, int] | None,
    folder: Path,
    report: Callable[[float], None],
    describe: video.Describe | None = None,
) -> Capture:
    """A video's frames, within `span`, are saved in the folder."""
    capture, names = Capture([], {}), unique_names(inputs.photos + inputs.videos)

    def attempt(name: str, work: Callable[[], list[Photo]]) -> list[Photo]:
        try:
            return work()
        except IrradiaError as error:
            capture.unread[name] = str(error)
            return []

    stills = list(zip(names, inputs.photos, strict=False))
    for done, photos in enumerate(in_parallel(lambda each: attempt(each[0], lambda: [examine(*each)]), stills)):
        capture.photos += photos
        report(done / len(names))
    for done, path in enumerate(inputs.videos, len(stills)):
        name, own = names[done], lambda share, done=done: report((done + share) / len(names))
        capture.photos += attempt(name, lambda: video.extract(name, path, span, folder / str(done), own, describe))  # noqa: B023
    capture.photos.sort(key=lambda photo: photo.name)
    if len(capture.photos) < 2:
        unread = "".join(f"{name} cannot be read: {why}. " for name, why in sorted(capture.unread.items())[:3])
        advice = "One photo shows no depth. Take 20 or more, and step sideways between them." * len(capture.photos)
        raise IrradiaError((unread + advice).strip())
    return capture
