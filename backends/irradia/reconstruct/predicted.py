"""The network's geometry stage: cameras and depth for every photo, stored as they come."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
import pycolmap
import torch
from torch import Tensor

from ..files import write_atomically
from ..scene.data import Array
from . import panoramas
from .chunks import Chunks, Shot, aligning, moved
from .filling import spread
from .maps import Maps
from .photos import Photo, fitted, load
from .pinhole import pixel_centres
from .sphere import Lens, Sphere, lens_of_json
from .stereo import SIDE
from .views import View, Views, one_of_each, resize, size_of, undistorted

_POINTS, _SMALL = 60, 96  # sparse points from each photo, and the size at which others confirm them
_ASKED = 24


def _on_face(planes: Tensor, view: View, size: tuple[int, int]) -> Tensor:
    """From depth and confidence over a panorama. What the network did not see continues the surfaces around it."""
    assert view.sphere
    face, pixels = view.pinhole.resized(size), planes.permute(1, 2, 0).cpu().numpy()
    distance, confidence = planes.new_tensor(panoramas.cut(pixels, view.sphere, face, cv2.INTER_NEAREST)).unbind(2)
    nearness = planes.new_tensor(np.linalg.norm(face.rays(pixel_centres(size)), axis=2)) / distance
    return torch.stack(
        [1 / spread(nearness[None], 30.0 * (confidence > 0), 0 * nearness[None])[0], confidence.clamp(min=1)]
    )


class Predictions:
    def __init__(self, folder: Path) -> None:
        self._maps, chunks = Maps(folder), sorted(folder.glob("chunk-*.json"))
        self.lenses = {index: lens_of_json(each) for file in chunks for index, each in json.loads(file.read_bytes())}

    def shot(self, index: int) -> Shot:
        return Shot(self.lenses[index], self._maps.get("predicted", index))

    def complete(
        self,
        chunks: Chunks,
        report: Callable[[float], None],
        elsewhere: Callable[[list[list[int]]], Iterator[list[Shot]]] | None = None,
    ) -> None:
        """`elsewhere` reads all chunks but the first, whose cameras the plan for the others needs."""

        def left() -> list[int]:
            return [index for index in range(len(chunks.photos)) if index not in self.lenses]

        def settle(indices: list[int], shots: list[Shot]) -> None:
            matrix = aligning(shots[0], self.shot(indices[0])) if self.lenses else np.eye(4)
            fresh = {i: moved(shot, matrix) for i, shot in zip(indices, shots, strict=True) if i not in self.lenses}
            for index, shot in fresh.items():
                self._maps.put("predicted", index, shot.depth)
            rows = [(index, shot.lens.as_json()) for index, shot in fresh.items()]
            write_atomically(self._maps.folder / f"chunk-{len(self.lenses):04}.json", json.dumps(rows).encode())
            self.lenses |= {index: shot.lens for index, shot in fresh.items()}

        here = chunks.each(lambda indices: settle(indices, chunks.read(indices)[1]), left(), self.lenses)
        for _ in islice(here, int(not self.lenses) if elsewhere else None):
            report(len(self.lenses) / len(chunks.photos))
        if elsewhere and left():
            plan = [[chunks.anchor, *chunk] for chunk in chunks.plan(left(), self.lenses)]
            for indices, shots in zip(plan, elsewhere(plan), strict=True):
                settle(indices, shots)
                report(len(self.lenses) / len(chunks.photos))

    def model(self, photos: Sequence[Photo], similarity: Array) -> pycolmap.Reconstruction:
        """Of the upright photos; image i + 1 is photo i. Its points are confident pixels, with the views that agree."""
        lenses = [self.lenses[index] for index in range(len(photos))]
        small = [resize(self.shot(i).depth, fitted(each.size, _SMALL)).cpu().numpy() for i, each in enumerate(lenses)]
        seen: list[list[Array]] = [[] for _ in photos]
        points: list[tuple[Array, list[tuple[int, int]], Array]] = []
        random = np.random.default_rng(0)
        for index, (lens, (depth, confidence)) in enumerate(zip(lenses, small, strict=True)):
            own, photo = lens.resized(size := depth.shape[::-1]), photos[index]
            colors = panoramas.whole(photo, size[0]) if photo.band else np.asarray(load(photo, size))
            row, column = random.permutation(np.argwhere(confidence >= np.median(confidence)))[:_POINTS].T
            found = own.position + own.rays(np.column_stack([column, row]) + 0.5) * depth[row, column, None]
            tracks: list[list[tuple[int, int]]] = [[] for _ in found]
            for other in dict.fromkeys([index, *np.argsort(-similarity[index])[:_ASKED].tolist()]):
                pixels, depths = lenses[other].project(found)
                x, y = (pixels * (depths > 0)[:, None] / lenses[other].size * small[other].shape[:0:-1]).astype(int).T
                for each in np.flatnonzero((abs(small[other][0, y, x] - depths) < 0.04 * depths) | (other == index)):
                    tracks[each].append((other + 1, len(seen[other])))
                    seen[other].append(pixels[each])
            points += zip(found, tracks, colors[row, column, :3], strict=True)
        model = pycolmap.Reconstruction()
        for number, (photo, lens) in enumerate(zip(photos, lenses, strict=True), 1):
            model.add_camera_with_trivial_rig(colmap_camera(number, lens))
            image = pycolmap.Image(photo.name, np.array(seen[number - 1]).reshape(-1, 2), number, number)
            model.add_image_with_trivial_frame(image, pycolmap.Rigid3d(lens.camera_from_world))
        for position, track, color in points:
            model.add_point3D(position, pycolmap.Track([pycolmap.TrackElement(*each) for each in track]), color)
        return model

    def unit(self, photos: Sequence[Photo], views: Views) -> float:
        """The length of the views' unit in the network's, by the depths of their points."""
        numbers, ratios = {photo.name: index for index, photo in enumerate(photos)}, list[float]()
        for view, seen in zip(one_of_each(views.views), views.seen, strict=True):
            depth = self.shot(numbers[view.name]).depth[0].cpu().numpy()
            pixels, depths = view.lens.resized((depth.shape[1], depth.shape[0])).project(views.points[seen])
            ratios += list(depth[*pixels.astype(int).T[::-1]] / depths)
        return float(np.median(ratios))

    def fill(self, photos: Sequence[Photo], model: pycolmap.Reconstruction, views: Views, maps: Maps) -> None:
        """Leaves the maps "depth", as stereo would. Each is scaled to its photo's points, whatever moved those."""
        numbers = {photo.name: index for index, photo in enumerate(photos)}

        def depth(index: int) -> Tensor:
            photo = photos[number := numbers[(view := views.views[index]).name]]
            size = fitted(view.pinhole.size, min(SIDE, max(size_of(planes := self.shot(number).depth))))
            image = model.find_image_with_name(photo.name)
            return _on_face(planes, view, size) if photo.band else undistorted(planes, photo, image, size, "nearest")

        for own in views.stations:
            parts, ratios = list(map(depth, own)), list[float]()
            for view, planes in zip((views.views[index] for index in own), parts, strict=True):
                pixels, depths = views.depths(view)
                column, row = torch.tensor(pixels / view.pinhole.size * size_of(planes)).long().T
                ratios += list(depths / planes[0, row, column].cpu().numpy())
            scale = float(np.median(ratios)) if ratios else views.distance / float(parts[0][0].median())
            for index, (far, confidence) in zip(own, parts, strict=True):
                maps.put("depth", index, torch.stack([1 / (scale * far), (1.5 - 1.5 / confidence).clamp(0, 1)]))


def colmap_camera(number: int, lens: Lens) -> pycolmap.Camera:
    kind, params = (
        ("EQUIRECTANGULAR", lens.size) if isinstance(lens, Sphere) else ("PINHOLE", [*lens.focal, *lens.centre])
    )
    return pycolmap.Camera(camera_id=number, model=kind, width=lens.size[0], height=lens.size[1], params=params)
