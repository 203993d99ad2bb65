"""A whole take to a folder of frames. Each is written as it is finished, and depends on no other."""

from __future__ import annotations

import functools
import json
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pycolmap
from PIL import Image

from ... import cluster, formats
from ...errors import IrradiaError
from ...files import PERSON_WEIGHTS, replacing, stamp, write_atomically
from ...gi.arrays import DEVICE_NAME
from ...models import registry, stock
from ...scene.data import digest
from ...splats import sequence
from ...worker.called import is_online
from .. import outputs, store
from ..inputs import text
from ..job import Job, Result
from ..predicted import colmap_camera
from ..progress import Progress, Report
from ..store import Stage
from ..views import THUMBNAIL
from . import sources
from .holding import Held
from .moments import BUDGET, Made, Moment, Moments
from .predictor import Predictor
from .take import Take

# Each stage's label, and its rough share of the time.
_STAGES = {
    "person": ("Following the person", 1),
    "cameras": ("Placing the cameras", 1),
    "frames": ("Making frames", 12),
}


class Sequencer:
    def __init__(self, job: Job, tell: Callable[[str, Any], None] = lambda kind, value: None) -> None:
        self.job, self._tell, self._sources = job, tell, sources.sort(job.inputs)
        outputs.check(job, self._sources.inputs)
        self._progress, self._ending = Progress(tell, _STAGES), f".{job.format}"
        self._model = model = registry.in_use("person", job.geometry, " for a person")
        models = stock.person_models(is_online(), lambda share, label: tell("progress", (0.0, label)))
        self.predictor = Predictor.of(list(map(Path, model.files)), job.longest) if model else None
        self.take = Take(job, self._sources, models, self.predictor, self._progress)
        self._held_out = sorted(self.take.names)[:: job.holdout] if job.holdout else []
        if self._held_out and (model or len(self.take.names) - len(self._held_out) < sources.FEWEST):
            raise IrradiaError("Holding videos out needs the built-in geometry, and three more that remain.")
        self._footage = digest([next(self.take.clips[0].pictures([0], 64))])
        if sequence.manifest(job.output).get("footage", self._footage) != self._footage or (
            not sequence.manifest(job.output) and sequence.frames(sequence.frame_file(job.output, 1, self._ending))
        ):
            raise IrradiaError(f"{text(job.output)} holds the frames of another take. Choose another folder.")

    def _results(self, moments: Iterator[Moment | None]) -> Iterator[Made]:
        job, take = self.job, self.take
        if not job.cluster:
            return map(Moments(job, take, self.predictor, self._held_out).made, moments)
        checkpoint = cluster.carried(self._model.files if self._model else [])
        prepare = functools.partial(Moments.on_a_node, job, take.portable(), checkpoint, self._held_out)
        return cluster.spread(job.cluster, prepare, moments)

    def _make(self, stage: Stage, report: Report) -> list[dict[str, Any]]:
        """Each frame's record. One is done if its file is still the one that this stage wrote."""
        take = self.take

        def record(number: int) -> dict[str, Any] | None:
            file, now = stage.folder / f"{number}.json", repr(stamp([self._file(number)]))
            return own if file.exists() and (own := json.loads(file.read_bytes()))["stamp"] == now else None

        left, made = np.array([each for each in take.numbers if not record(each)], int), None
        is_new: deque[bool] = deque()

        def moments() -> Iterator[Moment | None]:
            """None where the last one's splats still hold."""
            held = None
            for time, frames in zip(take.time_of(left).tolist(), take.frames(take.time_of(left)), strict=True):
                is_new.append(changed := not (held and held.matches(frames)))
                held = Held(frames, take.boxes(time)) if changed else held
                yield (time, frames) if changed else None

        for done, (number, result) in enumerate(zip(left, self._results(moments()), strict=True), 1):
            if made := result if is_new.popleft() else made:
                formats.write(self._file(number), made[0])
                self._tell("preview", (str(self._file(number)), take.world_from_model.tolist()))
            else:
                self._file(number).unlink(missing_ok=True)
            own: dict[str, Any] = {"splats": len(made[0])} | made[1] if made else {}
            own |= {"stamp": repr(stamp([self._file(number)]))}
            write_atomically(stage.folder / f"{number}.json", json.dumps(own).encode())
            report(1 - (len(left) - done) / len(take.numbers))
        return [record(each) or {} for each in take.numbers]

    def _file(self, number: int) -> Path:
        return sequence.frame_file(self.job.output, number, self._ending)

    def _announce(self, cameras: str) -> None:
        job, take, earlier = self.job, self.take, sequence.manifest(self.job.output)
        stale = set(sequence.frames(self._file(1))) - set(take.numbers.tolist())
        if stale and earlier.get("cameras") != cameras:
            self._tell("warning", f"{len(stale)} frames that are in the folder already were made with other cameras")
        sequence.write_manifest(
            job.output,
            take.clips[0].rate,
            self._ending,
            take.world_from_model.tolist(),
            footage=self._footage,
            cameras=cameras,
        )

    def _report(self, records: list[dict[str, Any]]) -> dict[str, Any]:
        take, made = self.take, [each for each in records if "splats" in each]
        empty = [int(number) for number, each in zip(take.numbers, records, strict=True) if "splats" not in each]
        if not made:
            raise IrradiaError("Nobody is in view of two cameras at once in those frames.")
        if empty:
            self._tell("warning", f"{len(empty)} frames have nobody in view, and no file. The first is {empty[0]}")
        report = {"mode": "person", "images": len(take.clips), "placed": len(take.clips), "unplaced": {}, "blurred": []}
        report |= {"splats": round(np.mean([each["splats"] for each in made])), "budget": self.job.budget or BUDGET}
        report |= {
            "frames": take.numbers[[0, -1]].tolist(),
            "empty": empty,
            "fps": take.clips[0].rate,
            "steps": 0 if self.predictor else take.effort.steps,
        }
        report |= {"offsets": dict(zip(take.names, take.offsets.round(4).tolist(), strict=True))}
        report |= {"aligned_by": dict(zip(take.names[1:], take.timing[1:], strict=True)), "cameras": take.origin}
        report |= {"geometry": "network" if self.predictor else "builtin", "scale": take.scale}
        report |= {"model": self._model.name, "licence": self._model.licence} if self._model else {}
        if scored := [each for each in made if "psnr" in each]:
            report |= {"held_out": self._held_out} | {
                key: np.mean([e[key] for e in scored]) for key in ("psnr", "ssim")
            }
        return report | {"device": DEVICE_NAME, "seconds": self._progress.seconds}

    def _colmap(self) -> pycolmap.Reconstruction:
        """In the take's world. Its points are joints."""
        model = pycolmap.Reconstruction()
        for number, (name, camera) in enumerate(zip(self.take.names, self.take.cameras, strict=True), 1):
            lens = pycolmap.Camera(camera.lens.todict()) if camera.lens else colmap_camera(number, camera.pinhole)
            lens.camera_id, image = number, pycolmap.Image(name, np.zeros((0, 2)), number, number)
            model.add_camera_with_trivial_rig(lens)
            model.add_image_with_trivial_frame(image, pycolmap.Rigid3d(camera.pinhole.camera_from_world))
        for point in self.take.points:
            model.add_point3D(point, pycolmap.Track())
        return model

    def _shown(self, folder: Path) -> list[dict[str, Any]]:
        take, shown = self.take, []
        frames = next(take.frames(take.time_of(take.numbers[:1])))
        for index, (name, camera, frame) in enumerate(zip(take.names, take.cameras, frames, strict=True)):
            image = Image.fromarray(camera.straightened(frame))
            image.thumbnail((THUMBNAIL, THUMBNAIL))
            with replacing(file := folder / f"{index}.jpg") as partial:
                image.save(partial, quality=85)
            shown.append({"name": name, "picture": str(file)} | camera.pinhole.moved(take.model_from_take).as_json())
        return shown

    def run(self) -> Result:
        job, take, root = self.job, self.take, self.job.work or store.cache_folder()
        given = self._sources.inputs
        identity = "person", take.names, stamp([*given.videos, *given.photos])
        with store.opened(root, identity, lambda: self._tell("progress", (0.0, "Waiting for another run"))) as folder:
            placed = take.run(folder, self._model)
            if self._model:
                self._tell("note", f"Geometry by {self._model.name}. Licence: {self._model.licence}")
            self._announce(digest([take.model_from_take], placed.key))
            settings = take.effort, job.budget, job.longest, job.points, job.holdout, job.known_length, job.format
            stage = Stage(placed, "frames", settings, stamp([PERSON_WEIGHTS]), str(job.output))
            with self._progress.stage("frames") as tell_share:
                records = self._make(stage, tell_share)
            with outputs.extras(job, self._colmap(), take.model_from_take, [], report := self._report(records)):
                shown = self._shown(stage.folder)
            if not job.work:
                store.tidy(root)
        return Result(report, shown, take.world_from_model.tolist())


def serve(request: dict[str, Any], tell: Callable[[str, Any], None]) -> dict[str, Any]:
    return vars(Sequencer(Job(**request), tell).run())
