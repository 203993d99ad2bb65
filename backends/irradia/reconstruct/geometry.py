"""The stages from the user's files to each view's depth, by the built-in stereo or by a network."""

from __future__ import annotations

import functools
import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pycolmap

from .. import formats
from ..errors import IrradiaError
from ..files import replacing, stamp
from ..gi.arrays import DEVICE, free_memory
from ..models import registry
from ..scene.data import Array
from ..splats.data import Splats
from . import cameras, capture, descriptors, lines, placing, sharpness, views
from .adjustment import adjusted
from .chunks import Chunks
from .floor import Floor, Sightings
from .inputs import Inputs
from .job import Job
from .maps import Maps
from .neighbours import Neighbours, neighbours
from .outputs import write_model
from .photos import Photo
from .placing import Placing
from .predicted import Predictions
from .progress import Progress, Report
from .scores import Truth, truth_of
from .stereo import Stereo
from .store import Stage
from .vggt import checkpoints
from .vggt.dinov2 import Dinov2
from .vggt.network import Network
from .views import Views, one_of_each

LONG = 60  # photos, from which DINOv2 is worth its time in choosing pairs


class Geometry:
    """Each stage does its work unless that is stored. `run` sets the public attributes."""

    def __init__(self, job: Job, inputs: Inputs, progress: Progress) -> None:
        self._job, self._inputs, self._progress = job, inputs, progress
        describer = registry.enabled("descriptors")
        self._describer = describer if describer and describer.is_unchanged else None

    @functools.cached_property
    def model(self) -> registry.Model | None:
        """The network in use."""
        job, is_panoramic = self._job, self.capture.is_panoramic
        choice = "network" if job.head == "checkpoint" and job.geometry == "auto" else job.geometry
        model = registry.in_use("panoramas" if is_panoramic else "geometry", choice, " for panoramas" * is_panoramic)
        if not model and job.head == "checkpoint":
            raise IrradiaError("No network is in use with the built-in geometry, so there is no checkpoint's head.")
        return model

    @functools.cached_property
    def network(self) -> Network:
        assert self.model
        network = checkpoints.load(list(map(Path, self.model.files)))
        assert isinstance(network, Network)
        return network.for_inference(DEVICE)

    @functools.cached_property
    def around(self) -> list[Neighbours]:
        return neighbours(self.views)

    @functools.cached_property
    def _axes(self) -> Array:
        return lines.axes(self.views.views, self.cameras.world_from_model[2, :3])

    def _described(self, photos: list[Photo]) -> Array:
        assert self._describer
        encoder = checkpoints.load(list(map(Path, self._describer.files)))
        assert isinstance(encoder, Dinov2)
        return descriptors.similarities(encoder, photos, lambda done: None)

    def _read(self, folder: Path) -> Stage:
        describe = self._described if self._describer and self._inputs.videos else None
        stage = Stage(folder, "capture", describe and self._describer, self._job.mode)

        def work(report: Report) -> None:
            read = capture.read(self._inputs, self._job.frames, stage.folder, report, describe, self._job.mode)
            stage.save(read.as_json())

        self._progress.ensure(stage, work)
        self.capture = capture.Capture.of_json(stage.load())
        return stage

    def _predict(self, after: Stage) -> Stage:
        stage, photos = Stage(after, "network", self.model), self.capture.photos

        def work(report: Report) -> None:
            if not (file := stage.folder / "similarity.npy").exists():
                encoder, side = self.network.aggregator.patch_embed, min(descriptors.SIDE, self.network.shape.side)
                with replacing(file) as partial:
                    np.save(partial, descriptors.similarities(encoder, photos, lambda done: report(done / 20), side))
            assert self.model
            chunks, address, files = Chunks(self.network, photos, np.load(file)), self._job.cluster, self.model.files
            elsewhere = functools.partial(chunks.on_cluster, address, files) if address else None
            Predictions(stage.folder).complete(chunks, report, elsewhere)
            del chunks, elsewhere
            del self.network
            free_memory()

        self._progress.ensure(stage, work)
        self._predictions, self._similarity = Predictions(stage.folder), np.load(stage.folder / "similarity.npy")
        return stage

    def _cameras(self, scratch: Path, report: Report) -> tuple[cameras.Cameras, str]:
        """With where they come from."""
        photos = self.capture.photos
        if self._inputs.cameras:
            return cameras.adopt(self._inputs.cameras, photos, scratch, report), "given"
        if not self.model:
            similarity = self._described(photos) if self._describer and len(photos) >= LONG else None
            return cameras.solve(photos, scratch, report, similarity), "solved"
        lenses = [self._predictions.lenses[index] for index in range(len(photos))]
        if self._job.adjusts and (found := adjusted(photos, lenses, self._similarity, scratch, report)):
            return cameras.settled(photos, found, {}), "adjusted"
        return cameras.settled(photos, self._predictions.model(photos, self._similarity), {}), "predicted"

    def _place(self, after: Stage) -> Stage:
        given = self._inputs.cameras
        files = [] if not given else sorted(given.iterdir()) if given.is_dir() else [given]
        stage = Stage(after, "cameras", stamp(files), bool(self.model and not given and self._job.adjusts))

        def work(report: Report) -> None:
            shutil.rmtree(scratch := stage.folder / "scratch", ignore_errors=True)
            scratch.mkdir()
            found, origin = self._cameras(scratch, report)
            write_model(found.model, stage.folder)
            stage.save([found.unplaced, found.world_from_model.tolist(), origin])
            positions, colors = zip(*((p.xyz, p.color / 255) for p in found.model.points3D.values()), strict=True)
            formats.write(stage.folder / "points.ply", Splats.of_points(np.array(positions), np.array(colors)))
            shutil.rmtree(scratch, ignore_errors=True)

        self._progress.ensure(stage, work)
        unplaced, matrix, self.origin = stage.load()
        self.cameras = cameras.Cameras(pycolmap.Reconstruction(stage.folder), unplaced, np.array(matrix))
        self.unplaced = dict(sorted((self.capture.unread | unplaced).items()))
        for name, reason in self.unplaced.items():
            self._progress.tell("warning", f"{name} was left out: {reason}")
        if self.origin == "predicted" and self._job.adjusts:
            self._progress.tell("warning", "features do not tie all of the photos, so the cameras were not adjusted")
        self.placing = Placing(self.cameras.world_from_model)
        self.preview(stage.folder / "points.ply")
        return stage

    def _straighten(self, after: Stage) -> Stage:
        photos, holdout = self.capture.photos, self._job.holdout
        longest = min(self._job.longest, 2 * max(max(photo.size) for photo in photos))
        stage = Stage(after, "views", longest)
        self._progress.ensure(
            stage, lambda report: views.prepare(photos, self.cameras.model, longest, stage.folder, report)
        )
        left_out = sorted([*(photo.name for photo in photos), *self.capture.unread])[::holdout] if holdout else []
        self.all_views = Views.load(stage.folder)
        self.held_out = [view for view in self.all_views.views if view.name in left_out]
        self.views = self.all_views.without(left_out)
        if len(self.views.stations) < 2:
            raise IrradiaError("Fewer than two placed photos remain beside those held out.")
        return stage

    def _measure(self, after: Stage) -> Stage:
        stage = Stage(after, "depth", self._job.holdout)
        if not stage.has_saved:
            stage.save([] if self.capture.is_panoramic else sharpness.blurred(self.views))
        self.blurred, self.maps = stage.load(), Maps(stage.folder)
        self.views = self.views.without(self.blurred)

        def work(report: Report) -> None:
            if self.model:
                self._predictions.fill(self.capture.photos, self.cameras.model, self.views, self.maps)
            else:
                Stereo(self.views, self.around, self.maps, axes=self._axes if self.capture.is_panoramic else None).run(
                    report
                )

        self._progress.ensure(stage, work)
        return stage

    def _stand(self, after: Stage) -> Placing:
        job, upright, is_given = self._job, self.cameras.world_from_model, self.origin == "given"
        if not self.capture.is_panoramic:
            return placing.of_photos(job, self.all_views, upright, is_given)
        if not (stage := Stage(after, "floor")).has_saved:
            seen = Sightings.of(self.views, self.maps, "depth", self._axes)
            stage.save(vars(Floor.of(seen, self._axes, self.views.distance, 0.05 if self.model else 0.01)))
        predicted = self._predictions.unit(self.capture.photos, self.all_views) if self.model else None
        found = placing.of_room(job, self.all_views, Floor(**stage.load()), is_given, predicted)
        if found.report["scale"] == placing.GUESSED:
            self._progress.tell("warning", "no floor was found, so the scale is a guess. Give a known length")
        return found

    def truths(self) -> Iterator[Truth]:
        """Of the photos that were held out."""
        photos = {photo.name: photo for photo in self.capture.photos}
        return (truth_of(view, photos[view.name]) for view in one_of_each(self.held_out))

    def preview(self, file: Path) -> None:
        self._progress.tell(
            "preview", (str(file), (self.placing.world_from_model @ self.placing.model_from_stages).tolist())
        )

    def chunks(self) -> Chunks:
        """Of the views that make splats."""
        numbers = {photo.name: index for index, photo in enumerate(self.capture.photos)}
        rows = [numbers[view.name] for view in self.views.views]
        return Chunks(self.network, [self.capture.photos[row] for row in rows], self._similarity[np.ix_(rows, rows)])

    def run(self, folder: Path) -> Stage:
        stage = self._read(folder)
        self._progress.skip(network=not self.model)
        if self.model:
            self._progress.tell("note", f"Geometry by {self.model.name}. Licence: {self.model.licence}")
        stage = self._measure(self._straighten(self._place(self._predict(stage) if self.model else stage)))
        self.placing = self._stand(stage)
        return stage
