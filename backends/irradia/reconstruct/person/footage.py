"""All of a take's clips on one clock, and the joints that their cameras see together."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ...errors import IrradiaError
from ...scene.data import Array
from ..pinhole import Pinhole
from . import skeleton
from .clips import Clip
from .keypoints import Finder, Sighting
from .rig import Camera, agreed, pixels_of, triangulated
from .solving import JOINT_M
from .survey import Track


class Footage:
    """Times are the first clip's. The last three attributes are filled in as they become known."""

    clips: list[Clip]
    _finder: Finder
    _tracks: list[Track]
    offsets: Array  # the time at which each clip starts
    cameras: list[Camera]

    def time_of(self, numbers: Array) -> Array:
        """Frames are evenly spaced, even where the first clip's own are not."""
        return (numbers - 1) / self.clips[0].rate

    @property
    def pinholes(self) -> list[Pinhole]:
        return [each.pinhole for each in self.cameras]

    def _timed(self) -> Iterator[tuple[Clip, float]]:
        return zip(self.clips, self.offsets, strict=True)

    def _shared(self, span: Array) -> Array:
        """The part of these seconds that every clip covers, to the nearest frame."""
        ends = [each.times[[0, -1]] + by + np.array([-0.51, 0.51]) / each.rate for each, by in self._timed()]
        start, end = max(span[0], *(each[0] for each in ends)), min(span[1], *(each[1] for each in ends))
        if start > end:
            starts = ", ".join(f"{clip.name} at {by:.2f} s" for clip, by in self._timed())
            raise IrradiaError(f"The videos have no moment in common in that range. They start: {starts}.")
        return np.array([start, end])

    def frames(self, times: Array) -> Iterator[tuple[Array, ...]]:
        """Each camera's picture, at each of these times."""
        return zip(*(clip.pictures(clip.nearest(times - offset)) for clip, offset in self._timed()), strict=True)

    def _straight_tracks(self) -> list[Track]:
        return [replace(t, pixels=c.straight(t.pixels)) for t, c in zip(self._tracks, self.cameras, strict=True)]

    def _joints(self, times: Array) -> tuple[Array, Array]:
        """[T, 33, 3], of the moments that two cameras see; and by how much each camera typically misses those."""
        seen = [each.at(times - by) for each, by in zip(self._straight_tracks(), self.offsets, strict=True)]
        pixels, sureness = np.array([each.pixels for each in seen]), np.array([each.sureness for each in seen])
        is_seen = (sureness.max(2) > 0).sum(0) > 1
        if not is_seen.any():
            raise IrradiaError("Nobody is in view of two cameras at once.")
        pixels, sureness = pixels[:, is_seen], sureness[:, is_seen]
        limbs = np.median(skeleton.bone_lengths(triangulated(self.pinholes, pixels, sureness)[0]), axis=0).sum()
        joints, pixels, weights = agreed(self.pinholes, pixels, sureness, JOINT_M * limbs / skeleton.LIMBS_M)
        misses = np.linalg.norm(triangulated(self.pinholes, pixels, weights)[1], axis=3) * skeleton.LIMBS_M / limbs
        usual = [
            np.median(own[sure > 0.5]) if (sure > 0.5).any() else np.inf
            for own, sure in zip(misses, sureness, strict=True)
        ]
        is_ahead = [(joints.mean((0, 1)) - each.position) @ each.rotation[2] > 0 for each in self.pinholes]
        return joints, np.where(is_ahead, usual, np.inf)

    def _posed(self, time: float, frames: Sequence[Array]) -> tuple[Array, list[Sighting | None]] | None:
        """The joints [33, 3]; and each camera's sighting, with the joints that all agree on."""
        people, pixels, sureness = [], np.zeros((len(frames), 1, 33, 2)), np.zeros((len(frames), 1, 33))
        for index, (track, frame) in enumerate(zip(self._tracks, frames, strict=True)):
            expected = track.at(np.array([time - self.offsets[index]]))
            people.append(person := self._finder.follow(frame, expected.windows[0]))
            if person:
                pixels[index, 0], sureness[index, 0] = (
                    self.cameras[index].straight(person.pixels),
                    person.sureness + 0.03,
                )
        if sum(map(bool, people)) < 2:
            return None
        joints, _, weights = agreed(self.pinholes, pixels, sureness, JOINT_M)
        trust = weights.sum((1, 2)) / (sureness.sum((1, 2)) + 1e-9)  # a camera may have gone over to somebody else
        if (trust > 0.15).sum() < 2 or not 0.5 < skeleton.bone_lengths(joints).sum() / skeleton.LIMBS_M < 1.5:
            return None
        return joints[0], [
            replace(person, pixels=pixels_of(pinhole, joints[0])) if person and share > 0.15 else None
            for person, pinhole, share in zip(people, self.pinholes, trust, strict=True)
        ]

    def boxes(self, time: float) -> list[Array]:
        """Around the person in each clip: [[left, top], [right, bottom]]."""
        joints = [
            track.at(np.array([time - by])).pixels[0] for track, by in zip(self._tracks, self.offsets, strict=True)
        ]
        return [
            np.array([own.min(0), own.max(0)]) + np.ptp(own, axis=0).max() * np.array([[-0.12], [0.12]])
            for own in joints
        ]
