"""A whole reconstruction: geometry, then candidates, splats and refinement."""

from __future__ import annotations

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.torch import load_file

from .. import formats
from ..files import HEAD_WEIGHTS, stamp
from ..gi.arrays import DEVICE_NAME
from ..gi.model import save_tensors
from ..raster.projection import Gaussians
from ..splats.data import Splats
from ..splats.transform import transform
from . import calibration, checkpoint_head, inputs, outputs, store
from .feed_forward import Candidates
from .geometry import Geometry
from .head import Head
from .job import Job, Result
from .progress import Progress, Report
from .refine import Refinement
from .scores import score
from .store import Stage
from .views import Views, one_of_each

_EFFORT = {"draft": 0, "standard": 1, "high": 4}
_SAVE_EVERY_S = 30


def default_budget(shown: Views) -> int:
    pixels = np.mean([np.prod(view.pinhole.size) for view in shown.views])
    return int(round(min(60 * pixels**0.66 * (len(shown.views) / 25) ** 0.3, 1_000_000), -3)) or 1000


def default_steps(quality: str, shown: Views) -> int:
    """Larger photos have more and smaller splats, which take longer to settle."""
    longest = max(max(view.pinhole.size) for view in shown.views)
    return _EFFORT[quality] * round(min((400 + 12 * len(shown.views)) * (longest / 250) ** (1 / 3), 4000))


class Pipeline:
    def __init__(self, job: Job, tell: Callable[[str, Any], None] = lambda kind, value: None) -> None:
        self.job, self._inputs = job, inputs.sort(job.inputs)
        if self._inputs.cameras and self._inputs.cameras.is_file() and not self._inputs.photos:
            self._inputs.photos = calibration.listed_photos(self._inputs.cameras)
        outputs.check(job, self._inputs)
        self._progress = Progress(tell)
        self.geometry = Geometry(job, self._inputs, self._progress)
        self._progress.skip(refinement=not job.refines)

    def _make(self, after: Stage, budget: int) -> Stage:
        views, maps = self.geometry.views, self.geometry.maps
        self._progress.ensure(
            after := Stage(after, "candidates"),
            lambda report: Candidates.prepare(views, self.geometry.around, maps, report),
        )
        stage = Stage(after, "splats", budget, self.job.head, self.job.points, stamp([HEAD_WEIGHTS]))

        def work(report: Report) -> None:
            if self.job.points:
                splats = Candidates(views, maps).points(budget, report)
            elif self.job.head == "checkpoint":
                splats = checkpoint_head.splats(self.geometry.chunks(), Candidates(views, maps), budget, report)
            else:
                splats = Candidates(views, maps).gaussians(Head.load(HEAD_WEIGHTS), budget, report).splats()
            formats.write(stage.folder / "0.ply", splats.without_invalid())

        self._progress.ensure(stage, work)
        return stage

    def _refine(self, stage: Stage, steps: int) -> Path:
        """Goes on from the result that has had the most steps, up to so many."""
        before = max(done for file in stage.folder.glob("[0-9]*.ply") if (done := int(file.stem)) <= steps)
        start, checkpoint = stage.folder / f"{before}.ply", stage.folder / f"{before}-{steps}.safetensors"
        if before == steps:
            return start
        (geometry := self.geometry).preview(start)
        with self._progress.stage("refinement") as report:
            refinement = Refinement(
                Gaussians.of(formats.read(start)[0]), geometry.views, geometry.maps, steps - before, before
            )
            if checkpoint.exists():
                refinement.resume(load_file(checkpoint))
            saved = time.monotonic()
            for share in refinement.run():
                report(share)
                if time.monotonic() - saved > _SAVE_EVERY_S:
                    save_tensors(checkpoint, refinement.state())
                    formats.write(preview := stage.folder / "preview.ply", refinement.gaussians().splats())
                    geometry.preview(preview)
                    saved = time.monotonic()
            formats.write(result := stage.folder / f"{steps}.ply", refinement.gaussians().splats())
        checkpoint.unlink(missing_ok=True)
        return result

    def _report(self, splats: Splats, budget: int, steps: int) -> dict[str, Any]:
        geometry, placed = self.geometry, len(self.geometry.all_views.stations)
        report: dict[str, Any] = {"images": placed + len(geometry.unplaced), "placed": placed, "splats": len(splats)}
        report |= {"unplaced": geometry.unplaced, "blurred": geometry.blurred, "budget": budget, "steps": steps}
        report |= {"cameras": geometry.origin, "geometry": "network" if geometry.model else "builtin"}
        report |= {"model": geometry.model.name, "licence": geometry.model.licence} if geometry.model else {}
        report |= {"device": DEVICE_NAME, "seconds": self._progress.seconds} | geometry.placing.report
        report |= {"mode": "panoramas" if geometry.capture.is_panoramic else "photos"}
        if geometry.held_out:
            report |= {"held_out": sorted({view.name for view in geometry.held_out})}
            report |= score(Gaussians.of(splats), geometry.truths(), geometry.views.distance)
        return report

    def run(self) -> Result:
        job, geometry, tell, root = self.job, self.geometry, self._progress.tell, self.job.work or store.cache_folder()
        identity = stamp([*self._inputs.photos, *self._inputs.videos]), job.frames
        with store.opened(root, identity, lambda: tell("progress", (0.0, "Waiting for another run"))) as folder:
            stage = geometry.run(folder)
            if job.cluster and not geometry.model:
                tell("warning", "with no network enabled there are no chunks to share, so the cluster is not used")
            budget = job.budget or default_budget(geometry.views)
            steps = default_steps(job.quality, geometry.views) if job.steps is None else job.steps
            steps *= job.refines
            splats = formats.read(self._refine(self._make(stage, budget), steps))[0]
            report = self._report(splats, budget, steps)
            frames = [photo for photo in geometry.capture.photos if folder in Path(photo.path).parents]
            transform(splats, geometry.placing.model_from_stages)
            with outputs.extras(job, geometry.cameras.model, geometry.placing.model_from_stages, frames, report):
                formats.write(job.output, splats)
            if not job.work:
                store.tidy(root)
        shown = [
            {"name": view.name}
            | ({} if view.sphere else {"picture": str(view.thumbnail)})
            | view.lens.moved(geometry.placing.model_from_stages).as_json()
            for view in sorted(one_of_each(geometry.all_views.views), key=lambda view: view.name)
        ]
        return Result(report, shown, geometry.placing.world_from_model.tolist())


def serve(request: dict[str, Any], tell: Callable[[str, Any], None]) -> dict[str, Any]:
    return vars(Pipeline(Job(**request), tell).run())
