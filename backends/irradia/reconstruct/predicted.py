"""The network's geometry stage: cameras and depth for every photo, stored as they come."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pycolmap
import torch
from torch import Tensor

from ..files import write_atomically
from ..scene.data import Array
from .chunks import Chunks, Shot, aligning, moved
from .maps import Maps
from .photos import Photo, fitted, load
from .pinhole import Pinhole
from .stereo import SIDE
from .views import Views, resize, size_of, undistorted

_POINTS, _SMALL = 60, 96  # sparse points from each photo, and the size at which others confirm them
_ASKED = 24


class Predictions:
    def __init__(self, folder: Path) -> None:
        self._maps, self._file = Maps(folder), folder / "cameras.json"
        stored = json.loads(self._file.read_bytes()) if self._file.exists() else {}
        self.pinholes = {int(index): Pinhole.of_json(each) for index, each in stored.items()}

    def shot(self, index: int) -> Shot:
        return Shot(self.pinholes[index], self._maps.get("predicted", index))

    def complete(self, chunks: Chunks, report: Callable[[float], None]) -> None:
        def work(indices: list[int]) -> None:
            shots = chunks.read(indices)[1]
            matrix = aligning(shots[0], self.shot(indices[0])) if self.pinholes else np.eye(4)
            for index, shot in zip(indices, (moved(each, matrix) for each in shots), strict=True):
                if index not in self.pinholes:
                    self._maps.put("predicted", index, shot.depth)
                    self.pinholes[index] = shot.pinhole
            write_atomically(self._file, json.dumps({i: each.as_json() for i, each in self.pinholes.items()}).encode())

        for _ in chunks.each(work, [i for i in range(len(chunks.photos)) if i not in self.pinholes], self.pinholes):
            report(len(self.pinholes) / len(chunks.photos))

    def model(self, photos: Sequence[Photo], similarity: Array) -> pycolmap.Reconstruction:
        """Of the upright photos; image i + 1 is photo i. Its points are confident pixels, with the views that agree."""
        pinholes = [self.pinholes[index] for index in range(len(photos))]
        small = [resize(self.shot(i).depth, fitted(each.size, _SMALL)).cpu().numpy() for i, each in enumerate(pinholes)]
        seen: list[list[Array]] = [[] for _ in photos]
        points: list[tuple[Array, list[tuple[int, int]], Array]] = []
        random = np.random.default_rng(0)
        for index, (pinhole, (depth, confidence)) in enumerate(zip(pinholes, small, strict=True)):
            own, colors = pinhole.resized(depth.shape[::-1]), np.asarray(load(photos[index], depth.shape[::-1]))
            row, column = random.permutation(np.argwhere(confidence >= np.median(confidence)))[:_POINTS].T
            found = own.position + own.rays(np.column_stack([column, row]) + 0.5) * depth[row, column, None]
            tracks: list[list[tuple[int, int]]] = [[] for _ in found]
            for other in dict.fromkeys([index, *np.argsort(-similarity[index])[:_ASKED].tolist()]):
                pixels, depths = pinholes[other].project(found)
                x, y = (pixels * (depths > 0)[:, None] / pinholes[other].size * small[other].shape[:0:-1]).astype(int).T
                for each in np.flatnonzero((abs(small[other][0, y, x] - depths) < 0.04 * depths) | (other == index)):
                    tracks[each].append((other + 1, len(seen[other])))
                    seen[other].append(pixels[each])
            points += zip(found, tracks, colors[row, column, :3], strict=True)
        model = pycolmap.Reconstruction()
        for number, (photo, pinhole) in enumerate(zip(photos, pinholes, strict=True), 1):
            model.add_camera_with_trivial_rig(pinhole_camera(number, pinhole))
            image = pycolmap.Image(photo.name, np.array(seen[number - 1]).reshape(-1, 2), number, number)
            model.add_image_with_trivial_frame(image, pycolmap.Rigid3d(pinhole.camera_from_world))
        for position, track, color in points:
            model.add_point3D(position, pycolmap.Track([pycolmap.TrackElement(*each) for each in track]), color)
        return model

    def fill(self, photos: Sequence[Photo], model: pycolmap.Reconstruction, views: Views, maps: Maps) -> None:
        """Leaves the maps "depth", as stereo would. Each is scaled to its view's points, whatever moved those."""
        numbers = {photo.name: index for index, photo in enumerate(photos)}

        def depth(index: int) -> Tensor:
            photo = photos[number := numbers[(view := views.views[index]).name]]
            size = fitted(view.pinhole.size, min(SIDE, max(size_of(planes := self.shot(number).depth))))
            planes = undistorted(planes, photo, model.find_image_with_name(photo.name), size, "nearest")
            pixels, depths = views.depths(view)
            column, row = torch.tensor(pixels / view.pinhole.size * size).long().T
            scale = (
                np.median(depths / planes[0, row, column].cpu().numpy())
                if len(depths)
                else views.distance / float(planes[0].median())
            )
            return torch.stack([1 / (float(scale) * planes[0]), (1.5 - 1.5 / planes[1]).clamp(0, 1)])

        for index in range(len(views.views)):
            maps.ensure("depth", index, depth)


def pinhole_camera(number: int, pinhole: Pinhole) -> pycolmap.Camera:
    (width, height), params = pinhole.size, [*pinhole.focal, *pinhole.centre]
    return pycolmap.Camera(camera_id=number, model="PINHOLE", width=width, height=height, params=params)
