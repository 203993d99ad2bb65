"""One camera's footage, a video or a folder of pictures, read by the numbers of its frames."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import av
import numpy as np

from ...errors import IrradiaError
from ...scene.data import Array
from .. import photos, video
from ..photos import fitted
from .sources import pictures_in

USUAL_RATE = 24.0  # of a folder of pictures
_SEEK_FROM_S = 2.0  # a shorter way ahead is decoded


class Clip:
    name: str
    times: Array  # [N], in seconds from its first frame
    size: tuple[int, int]  # as a player shows it

    @property
    def rate(self) -> float:
        """Some containers round their times to milliseconds, so the usual steps are averaged."""
        steps = np.diff(self.times)
        return float(1 / steps[steps < 1.5 * np.median(steps)].mean()) if len(steps) else USUAL_RATE

    def nearest(self, seconds: Array | float) -> Array:
        return np.interp(seconds, self.times, np.arange(len(self.times))).round().astype(int)

    def pictures(self, indices: Iterable[int], longest: int | None = None) -> Iterator[Array]:
        """sRGB [H, W, 3] uint8. It is quickest if the indices rise."""
        raise NotImplementedError

    def sound(self, rate: int) -> Iterator[Array]:
        """Mono, in pieces, from its first frame on."""
        return iter(())

    @contextmanager
    def _named_in_errors(self) -> Iterator[None]:
        try:
            with video.as_damage():
                yield
        except IrradiaError as error:
            raise IrradiaError(f"{self.name} cannot be read: {error}.") from error


class Pictures(Clip):
    def __init__(self, name: str, folder: Path, rate: float) -> None:
        self.name, self._files = name, pictures_in(folder)
        self.times, self.size = np.arange(len(self._files)) / rate, self._photo(0).size

    def _photo(self, index: int) -> photos.Photo:
        try:
            return photos.examine(self.name, self._files[index])
        except IrradiaError as error:
            raise IrradiaError(f"{self.name}/{self._files[index].name} cannot be read: {error}.") from error

    def pictures(self, indices: Iterable[int], longest: int | None = None) -> Iterator[Array]:
        for index in indices:
            if (photo := self._photo(index)).size != self.size:
                raise IrradiaError(f"{self.name}/{self._files[index].name} has another size than the first picture.")
            yield np.ascontiguousarray(np.asarray(photos.load(photo, fitted(self.size, longest or 10**9)))[..., :3])


class Video(Clip):
    def __init__(self, name: str, path: Path) -> None:
        self.name, self._path = name, path
        with self._named_in_errors(), video.opened(path) as (container, stream):
            video.check_length(container)
            self._tick, self._aspect = float(stream.time_base or 1), float(stream.sample_aspect_ratio or 1)
            packets = (each for each in container.demux(stream) if each.size and not each.is_discard)
            self._stamps = np.unique([(each.dts or 0) if each.pts is None else each.pts for each in packets])
            if not len(self._stamps):
                raise IrradiaError("it has no frames")
        self.times = (self._stamps - self._stamps[0]) * self._tick
        height, width = next(self.pictures([0])).shape[:2]
        self.size = width, height

    def pictures(self, indices: Iterable[int], longest: int | None = None) -> Iterator[Array]:
        """A frame that is damaged gives way to the next."""
        with self._named_in_errors(), video.opened(self._path) as (container, stream):
            frames, frame, before = video.frames(container, stream), None, 0
            for index in indices:
                stamp, back = int(self._stamps[index]), 0.0
                must_seek = not 0 <= self.times[index] - self.times[before] < _SEEK_FROM_S
                while must_seek:  # some containers land after what was asked for
                    container.seek(stamp - int(back / self._tick), stream=stream)
                    frame = next(frames := video.frames(container, stream), None)
                    must_seek = (not frame or (frame.pts or 0) > stamp) and back <= self.times[index]
                    back = 2 * back + 1
                while (not frame or (frame.pts or 0) < stamp) and (later := next(frames, None)):
                    frame = later
                if not frame:
                    raise IrradiaError("it is damaged")
                yield video.picture(frame, self._aspect, longest)
                before = index

    def sound(self, rate: int) -> Iterator[Array]:
        with self._named_in_errors(), video.opened(self._path) as (container, _):
            resampler, lead = av.AudioResampler("flt", "mono", rate), None
            for stream in container.streams.audio[:1]:
                for frame in video.frames(container, stream):
                    if lead is None:
                        lead = round(((frame.time or 0) - self._stamps[0] * self._tick) * rate)
                        yield np.zeros(np.clip(lead, 0, 60 * rate), np.float32)
                    for samples in (each.to_ndarray()[0] for each in resampler.resample(frame)):
                        yield samples[max(-lead, 0) :]
                        lead += len(samples)


def opened(names: list[str], paths: list[Path], rate: float | None) -> list[Clip]:
    """Folders run at `rate`, or else at that of the first video."""
    videos = {path: Video(name, path) for name, path in zip(names, paths, strict=True) if not path.is_dir()}
    rate = rate or next((each.rate for each in videos.values()), USUAL_RATE)
    return [videos.get(path) or Pictures(name, path, rate) for name, path in zip(names, paths, strict=True)]
