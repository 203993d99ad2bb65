"""The stages in order: capture, cameras, views, depth, candidates, splats, refinement."""

from __future__ import annotations

import json
import shutil
import tempfile
import time
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pycolmap
from safetensors.torch import load_file

from .. import formats
from ..errors import IrradiaError
from ..files import HEAD_WEIGHTS, replacing, write_atomically
from ..gi.arrays import DEVICE_NAME
from ..gi.model import save_tensors
from ..raster.projection import Gaussians
from ..splats.data import Splats
from . import calibration, cameras, capture, inputs, sharpness, store, views
from .feed_forward import Candidates
from .head import Head
from .job import Job, Result
from .maps import Maps
from .neighbours import Neighbours, neighbours
from .progress import Progress
from .refine import Refinement
from .scores import score
from .stereo import Stereo
from .store import Stage
from .views import Views

Report = Callable[[float], None]
_EFFORT = {"draft": 0, "standard": 1, "high": 4}
_SAVE_EVERY_S = 30


def default_budget(shown: Views) -> int:
    pixels = np.mean([np.prod(view.pinhole.size) for view in shown.views])
    return int(round(min(150 * pixels**0.6 * (len(shown.views) / 25) ** 0.3, 1_000_000), -3)) or 1000


def default_steps(quality: str, count: int) -> int:
    return _EFFORT[quality] * int(np.clip(500 + 15 * count, 0, 3000))


def _check_targets(job: Job, given: inputs.Inputs) -> None:
    """Before any work: that the outputs can be written, and would replace no input."""
    sources = {path.resolve() for path in (*given.photos, *given.videos, *filter(None, [given.cameras]))}
    for target in filter(None, [job.output, job.report, job.colmap]):
        if target.resolve() in sources or target.suffix.lower() in inputs.PHOTO_ENDINGS + inputs.VIDEO_ENDINGS:
            raise IrradiaError(f"Writing {inputs.text(target)} could replace an input. Choose another name.")
        if target.exists() and target.is_dir() != (target == job.colmap):
            raise IrradiaError(f"{inputs.text(target)} is {'a folder' if target.is_dir() else 'not a folder'}.")
        try:
            tempfile.TemporaryFile(
                dir=next(up for up in (target / "_").parents[target != job.colmap :] if up.exists())
            ).close()
        except OSError as error:
            raise IrradiaError(f"{inputs.text(target)} cannot be written: {error.strerror}.") from error


def _save_json(stage: Stage, value: Any) -> None:
    write_atomically(stage.folder / "stage.json", json.dumps(value).encode())


def _load_json(stage: Stage) -> Any:
    return json.loads((stage.folder / "stage.json").read_bytes())


class Pipeline:
    """Each stage is a method that does its work unless that is stored, and returns where it is."""

    def __init__(self, job: Job, tell: Callable[[str, Any], None] = lambda kind, value: None) -> None:
        self.job, self._tell, self._inputs = job, tell, inputs.sort(job.inputs)
        if self._inputs.cameras and self._inputs.cameras.is_file() and not self._inputs.photos:
            self._inputs.photos = calibration.listed_photos(self._inputs.cameras)
        _check_targets(job, self._inputs)
        self._progress = Progress(tell, refines=job.quality != "draft" if job.steps is None else job.steps > 0)

    def _ensure(self, stage: Stage, work: Callable[[Report], Any]) -> None:
        if not stage.is_done:
            with self._progress.stage(stage.name) as report:
                work(report)
            stage.finish()

    def _preview(self, file: Path) -> None:
        self._tell("preview", (str(file), self.cameras.world_from_model.tolist()))

    def _read(self, folder: Path) -> Stage:
        stage = Stage(folder, "capture")

        def work(report: Report) -> None:
            _save_json(stage, capture.read(self._inputs, self.job.frames, stage.folder, report).as_json())

        self._ensure(stage, work)
        self.capture = capture.Capture.of_json(_load_json(stage))
        return stage

    def _place(self, after: Stage) -> Stage:
        given, photos = self._inputs.cameras, self.capture.photos
        stage = Stage(after, "cameras", given and store.stamp(sorted(given.iterdir()) if given.is_dir() else [given]))

        def work(report: Report) -> None:
            shutil.rmtree(scratch := stage.folder / "scratch", ignore_errors=True)
            scratch.mkdir()
            found = cameras.adopt(given, photos, scratch, report) if given else cameras.solve(photos, scratch, report)
            found.model.write(stage.folder)
            _save_json(stage, [found.unplaced, found.world_from_model.tolist()])
            positions, colors = zip(*((p.xyz, p.color / 255) for p in found.model.points3D.values()), strict=True)
            formats.write(stage.folder / "points.ply", Splats.of_points(np.array(positions), np.array(colors)))
            shutil.rmtree(scratch, ignore_errors=True)

        self._ensure(stage, work)
        unplaced, matrix = _load_json(stage)
        self.cameras = cameras.Cameras(pycolmap.Reconstruction(stage.folder), unplaced, np.array(matrix))
        self._preview(stage.folder / "points.ply")
        return stage

    def _straighten(self, after: Stage) -> Stage:
        longest = min(self.job.max_size, 2 * max(max(photo.size) for photo in self.capture.photos))
        stage = Stage(after, "views", longest)
        self._ensure(
            stage, lambda report: views.prepare(self.capture.photos, self.cameras.model, longest, stage.folder, report)
        )
        self.all_views = Views.load(stage.folder)
        names = sorted([*(photo.name for photo in self.capture.photos), *self.capture.unread])
        left_out = names[:: self.job.holdout] if self.job.holdout else []
        self.held_out, self.views = (
            [v for v in self.all_views.views if v.name in left_out],
            self.all_views.without(left_out),
        )
        if len(self.views.views) < 2:
            raise IrradiaError("Fewer than two placed photos remain beside those held out.")
        return stage

    @cached_property
    def _around(self) -> list[Neighbours]:
        return neighbours(self.views)

    def _measure(self, after: Stage) -> Stage:
        stage = Stage(after, "depth", self.job.holdout)
        if not (stage.folder / "stage.json").exists():
            _save_json(stage, sharpness.blurred(self.views))
        self.blurred, self.maps = _load_json(stage), Maps(stage.folder)
        self.views = self.views.without(self.blurred)
        self._ensure(stage, lambda report: Stereo(self.views, self._around, self.maps).run(report))
        stage = Stage(stage, "candidates")
        self._ensure(stage, lambda report: Candidates.prepare(self.views, self._around, self.maps, report))
        return stage

    def _predict(self, after: Stage, budget: int) -> Stage:
        stage = Stage(after, "splats", budget, store.stamp([HEAD_WEIGHTS]))

        def work(report: Report) -> None:
            gaussians = Candidates(self.views, self.maps).gaussians(Head.load(HEAD_WEIGHTS), budget, report)
            formats.write(stage.folder / "0.ply", gaussians.splats().without_invalid())

        self._ensure(stage, work)
        return stage

    def _refine(self, stage: Stage, steps: int) -> Path:
        """Goes on from the result that has had the most steps, up to so many."""
        before = max(done for file in stage.folder.glob("[0-9]*.ply") if (done := int(file.stem)) <= steps)
        start, checkpoint = stage.folder / f"{before}.ply", stage.folder / f"{before}-{steps}.safetensors"
        if before == steps:
            return start
        self._preview(start)
        with self._progress.stage("refinement") as report:
            refinement = Refinement(Gaussians.of(formats.read(start)[0]), self.views, self.maps, steps - before, before)
            if checkpoint.exists():
                refinement.resume(load_file(checkpoint))
            saved = time.monotonic()
            for share in refinement.run():
                report(share)
                if time.monotonic() - saved > _SAVE_EVERY_S:
                    save_tensors(checkpoint, refinement.state())
                    formats.write(stage.folder / "preview.ply", refinement.gaussians().splats())
                    self._preview(stage.folder / "preview.ply")
                    saved = time.monotonic()
            formats.write(result := stage.folder / f"{steps}.ply", refinement.gaussians().splats())
        checkpoint.unlink(missing_ok=True)
        return result

    def _write(self, file: Path, report: dict[str, Any]) -> None:
        splats = formats.read(file)[0]
        report |= {"splats": len(splats), "seconds": self._progress.seconds}
        if self.held_out:
            report |= {"held_out": [view.name for view in self.held_out]}
            report |= score(Gaussians.of(splats), self.held_out, self.views.distance)
        formats.write(self.job.output, splats)
        if self.job.colmap:
            with tempfile.TemporaryDirectory() as folder:
                self.cameras.model.write(folder)
                for part in Path(folder).iterdir():
                    with replacing(self.job.colmap / part.name) as partial:
                        shutil.copyfile(part, partial)
        if self.job.report:
            write_atomically(self.job.report, json.dumps(report, indent=2, ensure_ascii=False).encode())

    def run(self) -> Result:
        job, root = self.job, self.job.work or store.cache_folder()
        identity = store.stamp([*self._inputs.photos, *self._inputs.videos]), job.frames
        with store.opened(root, identity, lambda: self._tell("progress", (0.0, "Waiting for another run"))) as folder:
            stage = self._place(self._read(folder))
            unplaced = dict(sorted((self.capture.unread | self.cameras.unplaced).items()))
            for name, reason in unplaced.items():
                self._tell("warning", f"{name} was left out: {reason}")
            stage = self._measure(self._straighten(stage))
            budget = job.budget or default_budget(self.views)
            steps = default_steps(job.quality, len(self.views.views)) if job.steps is None else job.steps
            report = {"images": len(self.all_views.views) + len(unplaced), "placed": len(self.all_views.views)}
            details = {"unplaced": unplaced, "blurred": self.blurred, "budget": budget, "steps": steps}
            details |= {
                "cameras": "given" if self._inputs.cameras else "solved",
                "geometry": "builtin",
                "device": DEVICE_NAME,
            }
            self._write(self._refine(self._predict(stage, budget), steps), whole := report | details)
            if not job.work:
                store.tidy(root)
        shown = [{"name": v.name, "picture": str(v.thumbnail)} | v.pinhole.as_json() for v in self.all_views.views]
        return Result(whole, shown, self.cameras.world_from_model.tolist())
