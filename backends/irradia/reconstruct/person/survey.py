"""Goes through a clip once: who is in it, where their joints are, and whether its camera holds still."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from ...errors import IrradiaError
from ...scene.data import Array
from .clips import Clip
from .keypoints import Finder, Sighting, windows

_SIDE, _BLOCK = 1280, 24  # of the pictures; and how many are held at once, to go through them backwards
_SAMPLES, _RATES = 300, (10, 30)  # aimed at; and a second, at least and at most
_TRIES = (0.5, 0.25, 0.75, 0.05, 0.95)  # where in the clip people are looked for
# The radii of the people looked for, as shares of the picture; and their way up.
_SEARCHES = [((0.42, 0.26), (0, -1)), ((0.16,), (0, -1)), *(((0.42, 0.26), up) for up in ((1, 0), (-1, 0), (0, 1)))]
_RIVAL, _MOST_PEOPLE = 0.6, 3  # anybody so nearly as prominent as the first is followed too
_SEARCH_EVERY_S = 1.0
_STILL_SIDE, _STILL_PIXELS = 640, 1.5


@dataclass
class Track:
    """One person in one clip. Where they are not seen, sureness is 0."""

    times: Array  # [N]
    pixels: Array  # [N, 33, 2]
    sureness: Array  # [N, 33]
    shape_m: Array  # [N, 33, 3]
    windows: Array  # [N, 2, 2]
    is_still: Array  # [N]: of the camera
    prominence: Array  # a number

    def at(self, times: Array) -> Track:
        place = np.interp(times, self.times, np.arange(len(self.times)))
        before, after, slack = np.floor(place).astype(int), np.ceil(place).astype(int), 0.5 / _RATES[0]
        share = (place - before)[:, None, None]
        pixels, shape, boxes = (
            each[before] * (1 - share) + each[after] * share for each in (self.pixels, self.shape_m, self.windows)
        )
        is_still = self.is_still[before] & self.is_still[after]
        is_known = (times > self.times[0] - slack) & (times < self.times[-1] + slack) & is_still
        sureness = np.minimum(self.sureness[before], self.sureness[after]) * is_known[:, None]
        return Track(times, pixels, sureness, shape, boxes, is_still, self.prominence)

    def as_json(self) -> dict[str, Any]:
        return {name: value.tolist() for name, value in vars(self).items()}

    @staticmethod
    def of_json(data: dict[str, Any]) -> Track:
        return Track(**{name: np.array(value) for name, value in data.items()})


def _prominence(person: Sighting, size: Array) -> float:
    off_centre = np.linalg.norm(person.window[0] / size - 0.5)
    return float(person.radius / size.max() * person.sureness.mean() * (1 - off_centre))


def _people(finder: Finder, picture: Array) -> list[Sighting]:
    """The most prominent first. Smaller people, and other ways up, are tried only until somebody large is found."""
    size, people = picture.shape[1::-1], list[Sighting]()
    for shares, up in _SEARCHES:
        people = finder.search(picture, windows(size, up, abs(np.dot(size, up)) * np.array(shares)), people)
        if any(_prominence(each, np.array(size)) > 0.1 for each in people):
            break
    return sorted(people, key=lambda each: -_prominence(each, np.array(size)))


class _Background:
    """Corners in one picture, away from the people."""

    def __init__(self, picture: Array, people: list[Sighting]) -> None:
        self._factor = min(_STILL_SIDE / max(picture.shape), 1)
        free = np.full((grey := self._grey(picture)).shape, 255, np.uint8)
        for person in people:
            cv2.circle(free, (person.window[0] * self._factor).astype(int), int(person.radius * self._factor), (0,), -1)
        self._first, self._corners = grey, cv2.goodFeaturesToTrack(grey, 150, 0.02, 10, mask=free, blockSize=7)
        if self._corners is not None:  # the noise on a blank wall has corners too
            strength = cv2.cornerMinEigenVal(grey, 7)[*self._corners[:, 0].astype(int).T[::-1]]
            noise = float(np.median(abs(cv2.Laplacian(self._grey(picture, 1), cv2.CV_32F)))) / 3
            self._corners = self._corners[strength > 1.2e-5 * max(noise**2, 2)]

    def _grey(self, picture: Array, blur: int = 3) -> Array:
        grey = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)
        return cv2.blur(
            cv2.resize(grey, None, fx=self._factor, fy=self._factor, interpolation=cv2.INTER_AREA), (blur, blur)
        )

    def is_still(self, picture: Array) -> bool:
        if self._corners is None or len(self._corners) < 12:
            return True
        grey = self._grey(picture)
        # A mean would change with the person, and on soft patterns a wrong exposure passes for motion.
        grey = cv2.convertScaleAbs(grey, alpha=float(np.median((self._first[::4, ::4] + 0.5) / (grey[::4, ::4] + 0.5))))
        found, is_found, _ = cv2.calcOpticalFlowPyrLK(
            self._first, grey, self._corners, self._corners.copy(), maxLevel=1
        )
        return bool(((np.linalg.norm(found - self._corners, axis=2) < _STILL_PIXELS) & (is_found > 0)).mean() > 0.3)


def _again(finder: Finder, picture: Array, last: Sighting) -> Sighting | None:
    """Somebody of about the size of the person who was lost."""
    axis = int(abs(last.window[1]).argmax())
    up = np.sign(last.window[1]) * np.eye(2)[axis]
    people = finder.search(picture, windows(picture.shape[1::-1], (up[0], up[1]), [last.radius]), [])
    people = [each for each in people if 0.6 < each.radius / last.radius < 1.6]
    return min(people, key=lambda each: np.linalg.norm(each.window[0] - last.window[0]), default=None)


def survey(finder: Finder, clip: Clip, span: Array, wanted: Array, report: Callable[[float], None]) -> list[Track]:
    """Over the `span` of its seconds, of the people who are there during those `wanted`."""
    first, last = clip.nearest(span)
    step = max(round(clip.rate / np.clip(_SAMPLES / (clip.times[last] - clip.times[first] + 1e-3), *_RATES)), 1)
    indices = np.unique([*range(first, last, step), last])
    times, people = clip.times[indices], list[Sighting]()
    for seed in dict.fromkeys(int(abs(times - np.interp(each, (0, 1), wanted)).argmin()) for each in _TRIES):
        if people := _people(finder, picture := next(clip.pictures([indices[seed]], _SIDE))):
            break
    else:
        raise IrradiaError(f"Nobody is in view in {clip.name}. Each camera must show the whole person, and large.")
    background, size = _Background(picture, people), np.array(picture.shape[1::-1])
    ranks = [_prominence(each, size) for each in people]
    shapes = (33, 2), (33,), (33, 3), (2, 2)
    tracks = [
        Track(times, *(np.zeros((len(times), *each)) for each in shapes), np.ones(len(times), bool), np.array(rank))  # type: ignore[call-arg]
        for rank in ranks[:_MOST_PEOPLE]
        if rank >= _RIVAL * ranks[0]
    ]
    done, scale = 0, clip.size / size
    for rows in (np.arange(seed, len(times)), np.arange(seed)[::-1]):
        latest, searched = people[: len(tracks)], np.full(len(tracks), times[seed])
        for block in (rows[start : start + _BLOCK] for start in range(0, len(rows), _BLOCK)):
            pictures = dict(zip(np.sort(block), clip.pictures(indices[np.sort(block)], _SIDE), strict=True))
            for row in block:
                is_still = background.is_still(pictures[row])
                for number, track in enumerate(tracks):
                    found = finder.follow(pictures[row], latest[number].window)
                    if not found and abs(times[row] - searched[number]) > _SEARCH_EVERY_S:
                        found, searched[number] = _again(finder, pictures[row], latest[number]), times[row]
                    latest[number] = person = found or latest[number]
                    track.pixels[row], track.windows[row] = person.pixels * scale, person.window * scale
                    track.sureness[row], track.shape_m[row] = person.sureness * bool(found), person.shape_m
                    track.is_still[row] = is_still
                report((done := done + 1) / len(times))
    return tracks


def check_stillness(clip: Clip, track: Track, span: Array) -> None:
    """Somebody who crosses the lens may hide the background for a moment."""
    within = (track.times >= span[0] - 0.05) & (track.times <= span[1] + 0.05)
    if within.any() and (moved := within & ~track.is_still).sum() > 0.1 * within.sum():
        first, last = clip.nearest(track.times[moved][[0, -1]]) + 1
        raise IrradiaError(
            f"The camera of {clip.name} moves: its background shifts between frames {first} and {last}. "
            "Put each camera on a tripod and turn stabilisation off, or choose frames in which all hold still."
        )
