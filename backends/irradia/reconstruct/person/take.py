"""The stages that run once for a take: its clips in step, its person followed, and its cameras placed."""

from __future__ import annotations

import json
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from ... import cluster
from ...errors import IrradiaError
from ...files import replacing, stamp, write_atomically
from ...models.registry import Model
from ...scene.data import Array
from ...splats.transform import UPRIGHT
from ...tasks import in_parallel
from ..inputs import text, unique_names
from ..job import Job
from ..pinhole import Pinhole
from ..placing import by_known_length
from ..progress import Progress, Report
from ..store import Stage
from . import clips, given, plates, sound, timing
from .effort import EFFORTS
from .footage import Footage
from .keypoints import Finder
from .matte import Cut, Cutter
from .predictor import Predictor
from .rig import Camera
from .sam import Sam
from .solving import Outlines, adjusted, misfit_m
from .sources import Sources
from .standing import standing
from .survey import Track, check_stillness, survey

_LEAST_SPAN_S = 6.0  # a shorter range of frames is calibrated with what surrounds it
_MOMENTS, _OUTLINES = 120, 12  # at which joints count, and silhouettes
_SAME_START_S = 0.05  # clips of one length that seem nearer than this started together
_MOST_MISS_M, _FAIR_MISFIT_M = 0.05, 0.005


class Take(Footage):
    """`run` sets the public attributes. Its world has Z up, and the person's own metres."""

    origin: str  # of the cameras

    def __init__(
        self, job: Job, sources: Sources, models: Sequence[Path], predictor: Predictor | None, progress: Progress
    ) -> None:
        self._job, self._sources, self._models, self._progress = job, sources, models, progress
        self.clips = clips.opened(unique_names(sources.footage), sources.footage, job.fps)
        self._predictor, lead = predictor, self.clips[0]
        usual = EFFORTS[job.quality]
        self.effort = usual._replace(steps=usual.steps if job.steps is None else job.steps)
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

    @cached_property
    def _sam(self) -> Sam:
        return Sam.load(self._models[1])

    @cached_property
    def _finder(self) -> Finder:  # type: ignore[override]
        return Finder(self._models[0])

    def portable(self) -> Take:
        """After `run`: a copy whose `cuts` work on a machine of the cluster."""
        take = copy(self)
        vars(take).update(_models=cluster.carried(self._models), _plates=[] if self._predictor else self._plates)
        for name in ("_finder", "_sam", "_predictor", "_progress"):
            vars(take).pop(name, None)
        return take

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
        known, shares = self._known_offsets(), np.zeros(len(self.clips))

        def follow(index: int) -> list[Track]:
            def advance(share: float) -> None:
                shares[index] = share
                report(float(shares.mean()))

            clip, (offset, _) = self.clips[index], known[index]
            if not (file := stage.folder / f"{index}.json").exists():
                span = self._span + (-timing.REACH_S, timing.REACH_S) if offset is None else self._span - offset
                wanted = np.clip(self._wanted - (offset or 0), 0, clip.times[-1])
                own = survey(Finder(self._models[0]), clip, span, wanted, advance)
                write_atomically(file, json.dumps([each.as_json() for each in own]).encode())
            advance(1)
            return list(map(Track.of_json, json.loads(file.read_bytes())))

        everyone = list(in_parallel(follow, range(len(known))))
        tracks, offsets = timing.match(everyone, [offset for offset, _ in known])
        stage.save([[each.as_json() for each in tracks], offsets, [source for _, source in known]])

    def _stand(self, times: Array) -> Array:
        """Moves the cameras to the take's world, and returns that move."""
        joints, misses = self._joints(times)
        miss, worst = misses.max(), self.names[misses.argmax()]
        if not miss < _MOST_MISS_M and self.origin == "given":
            raise IrradiaError(
                f"The cameras in {text(self._sources.cameras or '')} do not fit the person, least of all that of "
                f"{worst}. Check their names and offsets, or give the videos alone."
            )
        if not miss < (np.inf if self.origin == "predicted" else _MOST_MISS_M):
            raise IrradiaError(
                f"{worst} does not show the same person at the same time as the others. "
                "Check that it belongs to this take, and give its offset if it started far apart from the first."
            )
        matrix = standing(joints, self.pinholes, self.origin == "given")
        self.cameras = [each.moved(matrix) for each in self.cameras]
        return matrix

    def _adjust(self, times: Array, start: list[Pinhole] | None, outlines: Outlines | None = None) -> None:
        # Outlines were taken at the offsets as they are, and a network's cameras are too rough to tell.
        is_free = (np.array(self.timing) == "motion") & (not outlines and self.origin != "predicted")
        sizes, tracks = [each.size for each in self.clips], self._straight_tracks() if start else self._tracks
        is_solved = self.origin == "solved"
        pinholes, offsets = adjusted(
            start, sizes, tracks, times, self.offsets, is_free, outlines, "all" if is_solved else "none"
        )
        is_alike = np.array([len(each.times) == len(self.clips[0].times) for each in self.clips])
        self.offsets = np.where(is_free & is_alike & (abs(offsets) < _SAME_START_S), 0, offsets)
        self.cameras = list(map(Camera, pinholes)) if is_solved else self.cameras

    def _correct(self, times: Array, outlines: Outlines) -> None:
        """A calibration that is a centimetre off would carve away half of an arm. One that fits stays as it is."""
        sizes, never = [each.size for each in self.clips], np.zeros(len(self.clips), bool)
        pinholes, _ = adjusted(
            self.pinholes, sizes, self._straight_tracks(), times, self.offsets, never, outlines, "poses"
        )
        middle = np.median(self._joints(times)[0], axis=(0, 1))
        before, after = (misfit_m(each, outlines, middle) for each in (self.pinholes, pinholes))
        if before > max(_FAIR_MISFIT_M, 1.5 * after):
            self.cameras = [replace(own, pinhole=new) for own, new in zip(self.cameras, pinholes, strict=True)]

    def _empty(self, folder: Path, times: Array, report: Report) -> Outlines:
        """Saves each camera's background."""
        cutter, hulls = Cutter(self._sam, EFFORTS["draft"].mask_side, 1024), []
        joints = [self._posed(time, frames) for time, frames in zip(times, self.frames(times), strict=True)]
        for index, ((clip, offset), camera) in enumerate(zip(self._timed(), self.cameras, strict=True)):
            layers, guesses = [], []
            for found, frame in zip(joints, clip.pictures(clip.nearest(times - offset)), strict=True):
                person = found and found[1][index]
                guesses.append(guess := cutter.guess(camera, frame, person) if person else None)
                cut = guess.cut() if guess else None
                layers += [plates.layer(camera.straightened(frame), cut.box, cut.doubt)] if cut else []
                report((index + len(guesses) / len(times)) / len(self.clips))
            plate = plates.plate(layers) if layers else np.zeros((64, 64, 4), np.uint8)
            cuts = (guess.cut(plate) if guess else None for guess in guesses)
            hulls.append([cut.outline() if cut else None for cut in cuts])
            with replacing(folder / f"plate-{index}.npy") as partial:
                np.save(partial, plate)
        return Outlines.of(hulls)

    def _place(self, stage: Stage, report: Report) -> None:
        span, path = self._shared(self._span), self._sources.cameras
        times = np.linspace(span[0], span[1], int(np.clip(30 * np.ptp(span), 1, _MOMENTS)))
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
            if path:
                self._correct(times, outlines)
            else:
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
        stage = Stage(stage, "cameras", stamp(files), model)
        self._progress.ensure(stage, lambda report: self._place(stage, report))
        cameras, offsets, self.origin, matrix, joints = stage.load()
        self.cameras, self.offsets, self._folder = list(map(Camera.of_json, cameras)), np.array(offsets), stage.folder
        self.points, self.scale = np.array(joints), "the given cameras" if path else "an average adult's size"
        # From here to the outputs, which keep a calibration's own world, and otherwise have -Y up.
        self.model_from_take = np.linalg.inv(matrix) if path else UPRIGHT["-Y"].T
        if job.known_length:
            eyes = {
                name: c.moved(self.model_from_take).pinhole.position
                for name, c in zip(self.names, self.cameras, strict=True)
            }
            self.model_from_take = np.diag([*[by_known_length(job, eyes, 1e-3)] * 3, 1]) @ self.model_from_take
            self.scale = "a known length"
        unit = np.linalg.norm(self.model_from_take[:3, 0])
        self.world_from_model = np.diag([unit, unit, unit, 1]) @ np.linalg.inv(self.model_from_take)
        start, end = self._shared(self._wanted) * self.clips[0].rate + 1
        self.numbers = np.arange(int(np.ceil(start - 1e-6)), int(end + 1e-6) + 1)
        return stage

    @cached_property
    def _plates(self) -> list[Array]:
        return [np.load(self._folder / f"plate-{index}.npy") for index in range(len(self.clips))]

    def cuts(self, time: float, frames: Sequence[Array]) -> tuple[Array, list[Cut | None]] | None:
        """The joints, and the person in each camera's picture. None if too few cameras see them."""
        if not (found := self._posed(time, frames)):
            return None
        cutter = Cutter(self._sam, self.effort.mask_side, self._job.longest)

        def cut(index: int) -> Cut | None:
            person = found[1][index]
            guess = cutter.guess(self.cameras[index], frames[index], person) if person else None
            return guess.cut(self._plates[index]) if guess else None

        return found[0], list(in_parallel(cut, range(len(frames))))
