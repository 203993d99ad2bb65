"""The first stage: from the user's files to a list of photos that can be read."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from ..errors import IrradiaError
from ..tasks import in_parallel
from . import panoramas, video
from .inputs import MAX_PANORAMAS, Inputs, unique_names
from .photos import Photo, examine

_ONE = (
    "One photo shows no depth. Take 20 or more, and step sideways between them.",
    "One panorama shows no depth. Take three or more in each room, about a metre apart.",
)


@dataclass
class Capture:
    photos: list[Photo]  # by name; panoramas by content, unless from a video
    unread: dict[str, str]  # the reason, by name

    @property
    def is_panoramic(self) -> bool:
        return bool(self.photos[0].band)

    def as_json(self) -> dict[str, Any]:
        return asdict(self)

    @staticmethod
    def of_json(data: dict[str, Any]) -> Capture:
        rows = [{key: tuple(v) if isinstance(v, list) else v for key, v in each.items()} for each in data["photos"]]
        return Capture([Photo(**each) for each in rows], data["unread"])  # type: ignore[arg-type]


def read(
    inputs: Inputs,
    span: tuple[int, int] | None,
    folder: Path,
    report: Callable[[float], None],
    describe: video.Describe | None = None,
    mode: str = "auto",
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
    photos = panoramas.recognised(sorted(capture.photos, key=lambda photo: photo.name), mode, capture.unread)
    if len(photos) < 2:
        unread = "".join(f"{name} cannot be read: {why}. " for name, why in sorted(capture.unread.items())[:3])
        raise IrradiaError((unread + (_ONE[bool(photos[0].band)] if photos else "")).strip())
    if photos[0].band and len(photos) > MAX_PANORAMAS:
        raise IrradiaError(
            f"There are {len(photos):,} panoramas, past the limit of {MAX_PANORAMAS}. Use fewer of them."
        )
    capture.photos = panoramas.by_content(photos) if photos[0].band and not inputs.videos else photos
    return capture
