"""The stages that run once for a take: its clips in step, its person followed, and its cameras placed."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from ...errors import IrradiaError
from ...files import replacing, write_atomically
from ...models.registry import Model
from ...scene.data import Array
from ...splats.transform import UPRIGHT
from ...tasks import in_parallel
from .. import store
from ..inputs import text, unique_names
from ..job import Job
from ..pinhole import Pinhole
from ..placing import by_known_length
from ..progress import Progress, Report
from ..store import Stage
from . import clips, given, plates, skeleton, sound, timing
from .effort import EFFORTS
from .keypoints import Finder, Sighting
from .matte import Cut, Cutter
from .predictor import Predictor
from .rig import Camera, agreed, pixels_of, triangulated
from .sam import Sam
from .solving import JOINT_M, Outlines, adjusted
from .sources import Sources
from .standing import standing
from .survey import Track, check_stillness, survey

_LEAST_SPAN_S = 6.0  # a shorter range of frames is calibrated with what surrounds it
_MOMENTS, _OUTLINES = 120, 12  # at which joints count, and silhouettes
_SAME_START_S = 0.02  # clips of one length that seem nearer than this started together
_MOST_MISS_M = 0.05


class Take:
    """`run` sets the public attributes. Its world has Z up, and the person's own metres."""

    def __init__(
        self, job: Job, sources: Sources, models: Sequence[Path], predictor: Predictor | None, progress: Progress
    ) -> None:
        self._job, self._sources, self._models, self._progress = job, sources, models, progress
        self.clips = clips.opened(unique_names(sources.footage), sources.footage, job.fps)
        self._finder, self._predictor, lead = Finder(models[0]), predictor, self.clips[0]
        self.effort = EFFORTS[job.quality]._replace(**{} if job.steps is None else {"steps": job.steps})
        self.names = [clip.name for clip in self.clips]
        if unknown := [name for name in job.offsets or () if name not in self.names]:
            raise IrradiaError(f"An offset names {unknown[0]}, which is not among {', '.join(self.names)}.")
        self._count = round(lead.times[-1] * lead.rate) + 1
        first, last = job.frames or (1, self._count)
        if first > self._count or last < 1:
            raise IrradiaError(f"{lead.name} has frames 1 to {self._count}, and none in that range.")
        self._wanted = self.time_of(np.clip([first, last], 1, self._count))
        length = min(max(np.ptp(self._wanted), _LEAST_SPAN_S), lead.times[-1])
        self._span = np.clip(self._wanted.mean() - length / 2, 0, lead.times[-1] - length) + np.array([0, length])

    def time_of(self, numbers: Array) -> Array:
        """Frames are evenly spaced, even where the first clip's own are not."""
        return (numbers - 1) / self.clips[0].rate

    @cached_property
    def _sam(self) -> Sam:
        return Sam.load(self._models[1])

    def _known_offsets(self) -> list[tuple[float | None, str]]:
        """With where each comes from."""
        stated, first = self._job.offsets or {}, sound.onsets(self.clips[0])
        known: list[tuple[float | None, str]] = [(0.0, "first")]
        for clip in self.clips[1:]:
            if clip.name in stated:
                known.append((stated[clip.name] - stated.get(self.names[0], 0), "given"))
            elif first is not None and (own := sound.onsets(clip)) is not None:
                known.append((delay := sound.delay(first, own), "motion" if delay is None else "sound"))
            else:
                known.append((None, "motion"))
        return known

    def _follow(self, stage: Stage, report: Report) -> None:
        known, everyone = self._known_offsets(), []
        for done, (clip, (offset, _)) in enumerate(zip(self.clips, known, strict=True)):
            if not (file := stage.folder / f"{done}.json").exists():
                span = self._span + (-timing.REACH_S, timing.REACH_S) if offset is None else self._span - offset
                wanted = np.clip(self._wanted - (offset or 0), 0, clip.times[-1])
                own = survey(self._finder, clip, span, wanted, lambda share: report((done + share) / len(known)))  # noqa: B023
                write_atomically(file, json.dumps([each.as_json() for each in own]).encode())
            everyone.append(list(map(Track.of_json, json.loads(file.read_bytes()))))
        tracks, offsets = timing.match(everyone, [offset for offset, _ in known])
        stage.save([[each.as_json() for each in tracks], offsets, [source for _, source in known]])

    def _shared(self, span: Array) -> Array:
        """The part of these seconds that every clip covers, to the nearest frame."""
        ends = [each.times[[0, -1]] + by + np.array([-0.51, 0.51]) / each.rate for each, by in self._timed()]
        start, end = max(span[0], *(each[0] for each in ends)), min(span[1], *(each[1] for each in ends))
        if start > end:
            starts = ", ".join(f"{clip.name} at {by:.2f} s" for clip, by in self._timed())
            raise IrradiaError(f"The videos have no moment in common in that range. They start: {starts}.")
        return np.array([start, end])

    def _timed(self) -> Iterator[tuple[clips.Clip, float]]:
        return zip(self.clips, self.offsets, strict=True)

    def _straight_tracks(self) -> list[Track]:
        return [replace(t, pixels=c.straight(t.pixels)) for t, c in zip(self._tracks, self.cameras, strict=True)]

    @property
    def pinholes(self) -> list[Pinhole]:
        return [each.pinhole for each in self.cameras]

    def _joints(self, times: Array) -> tuple[Array, float]:
        """[T, 33, 3], of the moments that two cameras see; and by how much the rays typically miss those."""
        seen = [each.at(times - by) for each, by in zip(self._straight_tracks(), self.offsets, strict=True)]
        pixels, sureness = np.array([each.pixels for each in seen]), np.array([each.sureness for each in seen])
        is_seen = (sureness.max(2) > 0).sum(0) > 1
        if not is_seen.any():
            raise IrradiaError("Nobody is in view of two cameras at once.")
        pixels, sureness = pixels[:, is_seen], sureness[:, is_seen]
        limbs = np.median(skeleton.bone_lengths(triangulated(self.pinholes, pixels, sureness)[0]), axis=0).sum()
        joints, pixels, weights = agreed(self.pinholes, pixels, sureness, JOINT_M * limbs / skeleton.LIMBS_M)
        misses = np.linalg.norm(triangulated(self.pinholes, pixels, weights)[1], axis=3) * skeleton.LIMBS_M / limbs
        usual = [np.median(own[sure > 0.5]) if (sure > 0.5).any() else np.inf for own, sure in zip(misses, sureness, strict=True)]
        self._worst = self.names[int(np.argmax(usual))]
        is_ahead = all(((joints.mean((0, 1)) - each.position) @ each.rotation[2]) > 0 for each in self.pinholes)
        return joints, float(max(usual)) if is_ahead else np.inf

    def _stand(self, times: Array) -> Array:
        """Moves the cameras to the take's world, and returns that move."""
        joints, miss = self._joints(times)
        if not miss < _MOST_MISS_M and self.origin == "given":
            raise IrradiaError(
                f"The cameras in {text(self._sources.cameras or '')} do not fit the person, least of all that of "
                f"{self._worst}. Check their names and offsets, or give the videos alone."
            )
        if not miss < _MOST_MISS_M * (3 if self.origin == "predicted" else 1):
            raise IrradiaError(
                f"{self._worst} does not show the same person at the same time as the others. "
                "Check that it belongs to this take, and give its offset if it started far apart from the first."
            )
        matrix = standing(joints, self.pinholes, self.origin == "given")
        self.cameras = [each.moved(matrix) for each in self.cameras]
        return matrix

    def _adjust(self, times: Array, start: list[Pinhole] | None, outlines: Outlines | None = None) -> None:
        is_free = np.array([each in ("sound", "motion") for each in self.timing])
        sizes, tracks = [each.size for each in self.clips], self._straight_tracks() if start else self._tracks
        is_fixed = self.origin != "solved"
        pinholes, offsets = adjusted(start, sizes, tracks, times, self.offsets, is_free, outlines, is_fixed)
        is_alike = np.array([len(each.times) == len(self.clips[0].times) for each in self.clips])
        self.offsets = np.where(is_free & is_alike & (abs(offsets) < _SAME_START_S), 0, offsets)
        self.cameras = self.cameras if is_fixed else list(map(Camera, pinholes))

    def _empty(self, folder: Path, times: Array, report: Report) -> Outlines:
        """Saves each camera's background."""
        cutter, hulls = Cutter(self._sam, EFFORTS["draft"].mask_side, 1024), []
        joints = [self._posed(time, frames) for time, frames in zip(times, self.frames(times), strict=True)]
        for index, ((clip, offset), camera) in enumerate(zip(self._timed(), self.cameras, strict=True)):
            layers, own = [], []
            for found, frame in zip(joints, clip.pictures(clip.nearest(times - offset)), strict=True):
                person = found and found[1][index]
                cut = cutter.cut(camera, frame, person) if person else None
                own.append(cut.outline() if cut else None)
                layers += [plates.layer(camera.straightened(frame), cut.box, cut.doubt)] if cut else []
                report((index + len(own) / len(times)) / len(self.clips))
            hulls.append(own)
            with replacing(folder / f"plate-{index}.npy") as partial:
                np.save(partial, plates.plate(layers) if layers else np.zeros((64, 64, 4), np.uint8))
        return Outlines.of(hulls)

    def _place(self, stage: Stage, report: Report) -> None:
        span, path = self._shared(self._span), self._sources.cameras
        times = np.linspace(*span, int(np.clip(30 * np.ptp(span), 1, _MOMENTS)))
        times = times[np.all([t.at(times - by).is_still for t, by in zip(self._tracks, self.offsets, strict=True)], 0)]
        if not len(times):
            raise IrradiaError("There is no moment at which all of the cameras hold still. Put each on a tripod.")
        few = self.time_of(np.unique(np.round(times[:: -(-len(times) // _OUTLINES)] * self.clips[0].rate)) + 1)
        self.origin = "given" if path else "predicted" if self._predictor else "solved"
        if path:
            self.cameras = given.read(path, self.clips)
        elif self._predictor:
            self.cameras = list(map(Camera, self._predictor.cameras(self.frames(few[::2]))))
        self._adjust(times, None if self.origin == "solved" else self.pinholes)
        matrix = self._stand(times)
        if not self._predictor:
            outlines = self._empty(stage.folder, few, lambda done: report(0.1 + 0.8 * done))
            if not path:
                self._adjust(times, self.pinholes, outlines)
                self._stand(times)
        joints = self._joints(times[:: len(times) // 10 + 1])[0].reshape(-1, 3).tolist()
        cameras = [each.as_json() for each in self.cameras]
        stage.save([cameras, self.offsets.tolist(), self.origin, matrix.tolist(), joints])

    def run(self, folder: Path, model: Model | None = None) -> Stage:
        """The `model` is the predictor's."""
        job, path = self._job, self._sources.cameras
        stage = Stage(folder, "person", self._span.tolist(), job.offsets, job.fps)
        self._progress.ensure(stage, lambda report: self._follow(stage, report))
        tracks, offsets, self.timing = stage.load()
        self._tracks, self.offsets = list(map(Track.of_json, tracks)), np.array(offsets)
        for (clip, offset), track in zip(self._timed(), self._tracks, strict=True):
            check_stillness(clip, track, self._wanted - offset)

        files = [] if not path else sorted(path.iterdir()) if path.is_dir() else [path]
        stage = Stage(stage, "cameras", store.stamp(files), model)
        self._progress.ensure(stage, lambda report: self._place(stage, report))
        cameras, offsets, self.origin, matrix, joints = stage.load()
        self.cameras, self.offsets, self._folder = list(map(Camera.of_json, cameras)), np.array(offsets), stage.folder
        self.points, self.scale = np.array(joints), "the given cameras" if path else "an average adult's size"
        # From here to the outputs, which keep a calibration's own world, and otherwise have -Y up.
        self.model_from_take = np.linalg.inv(matrix) if path else UPRIGHT["-Y"].T
        if job.known_length:
            eyes = {name: c.moved(self.model_from_take).pinhole.position for name, c in zip(self.names, self.cameras, strict=True)}
            self.model_from_take = np.diag([*[by_known_length(job, eyes, 1e-3)] * 3, 1]) @ self.model_from_take
            self.scale = "a known length"
        unit = np.linalg.norm(self.model_from_take[:3, 0])
        self.world_from_model = np.diag([unit, unit, unit, 1]) @ np.linalg.inv(self.model_from_take)
        start, end = self._shared(self._wanted) * self.clips[0].rate + 1
        self.numbers = np.arange(int(np.ceil(start - 1e-6)), int(end + 1e-6) + 1)
        return stage

    def frames(self, times: Array) -> Iterator[tuple[Array, ...]]:
        """Each camera's picture, at each of these times."""
        return zip(*(clip.pictures(clip.nearest(times - offset)) for clip, offset in self._timed()), strict=True)

    def _posed(self, time: float, frames: Sequence[Array]) -> tuple[Array, list[Sighting | None]] | None:
        """The joints [33, 3]; and each camera's sighting, with the joints that all agree on."""
        people, pixels, sureness = [], np.zeros((len(frames), 1, 33, 2)), np.zeros((len(frames), 1, 33))
        for index, (track, frame) in enumerate(zip(self._tracks, frames, strict=True)):
            expected = track.at(np.array([time - self.offsets[index]]))
            people.append(person := self._finder.follow(frame, expected.windows[0]))
            if person:
                pixels[index, 0], sureness[index, 0] = self.cameras[index].straight(person.pixels), person.sureness + 0.03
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

    @cached_property
    def _plates(self) -> list[Array]:
        return [np.load(self._folder / f"plate-{index}.npy") for index in range(len(self.clips))]

    def cuts(self, time: float, frames: Sequence[Array]) -> tuple[Array, list[Cut | None]] | None:
        """The joints, and the person in each camera's picture. None if too few cameras see them."""
        if not (found := self._posed(time, frames)):
            return None
        cutter = Cutter(self._sam, self.effort.mask_side, self._job.longest)
        views = zip(self.cameras, frames, found[1], self._plates, strict=True)
        return found[0], list(in_parallel(lambda each: each[2] and cutter.cut(*each), views))

    def boxes(self, time: float) -> list[Array]:
        """Around the person in each clip: [[left, top], [right, bottom]]."""
        joints = [track.at(np.array([time - by])).pixels[0] for track, by in zip(self._tracks, self.offsets, strict=True)]
        return [np.array([own.min(0), own.max(0)]) + np.ptp(own, axis=0).max() * np.array([[-0.12], [0.12]]) for own in joints]
