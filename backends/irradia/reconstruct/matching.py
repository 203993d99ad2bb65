"""Fills a COLMAP database with the photos' features and their verified matches."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pycolmap

from ..scene.data import Array
from ..tasks import in_parallel
from . import pairs
from .calibration import turns_between
from .features import Features, extract, match
from .pairs import Pair
from .photos import Photo
from .pinhole import turned_pixels

LEAST_MATCHES = 15
pycolmap.logging.logtostderr, pycolmap.logging.minloglevel = True, 2  # or it would leave files of its own


@dataclass
class Matches:
    features: list[Features]
    verified: dict[Pair, pycolmap.TwoViewGeometry]

    @property
    def largest_group(self) -> int:
        return int(np.bincount(pairs.components(len(self.features), list(self.verified))).max())


def match_photos(
    photos: Sequence[Photo],
    cameras: Sequence[pycolmap.Camera],
    as_stored: bool,
    path: Path,
    report: Callable[[float], None],
    similarity: Array | None = None,
) -> Matches:
    """Each photo has a camera, of its upright or its stored pixels, which others may share. Image i + 1 is photo i."""
    features: list[Features] = []
    for each in in_parallel(extract, photos):
        photo, camera = photos[len(features)], cameras[len(features)]
        turns = turns_between(photo, camera) if as_stored else 0
        scale = np.divide((camera.width, camera.height), photo.size[::-1] if turns % 2 else photo.frame)
        features.append(replace(each, points=turned_pixels(each.points, photo.frame, -turns) * scale))
        report(0.5 * len(features) / len(photos))
    found, done = Matches(features, {}), 0

    with pycolmap.Database.open(path) as database:

        def verify(chosen: list[Pair]) -> list[int]:
            nonlocal done
            putative = {}
            for one, other in chosen:
                putative[one, other] = match(features[one].vectors(), features[other].vectors())
                report(0.5 + 0.5 * min((done := done + 1) / (5 * len(photos)), 1))

            def estimate(pair: Pair) -> pycolmap.TwoViewGeometry:
                own = pycolmap.TwoViewGeometryOptions(detect_watermark=False)
                own.ransac.random_seed, own.ransac.max_num_trials = 0, 2000
                longest = max(max(cameras[i].width, cameras[i].height) for i in pair)
                own.ransac.max_error = (1.5 if photos[0].band else 3) * longest / 1000
                sides = (part for index in pair for part in (cameras[index], features[index].points))
                return pycolmap.estimate_two_view_geometry(*sides, putative[pair], own)

            counts = []
            for (one, other), geometry in zip(chosen, in_parallel(estimate, chosen), strict=True):
                counts.append(len(geometry.inlier_matches))
                if counts[-1] >= LEAST_MATCHES:
                    found.verified[one, other] = geometry
                    database.write_matches(one + 1, other + 1, putative[one, other])
                    database.write_two_view_geometry(one + 1, other + 1, geometry)
            return counts

        with pycolmap.DatabaseTransaction(database):
            for camera in {camera.camera_id: camera for camera in cameras}.values():
                database.write_camera(camera, use_camera_id=True)
                rig = pycolmap.Rig(rig_id=camera.camera_id)
                rig.add_ref_sensor(camera.sensor_id)
                database.write_rig(rig, use_rig_id=True)
            for number, (photo, camera, each) in enumerate(zip(photos, cameras, features, strict=True), 1):
                image = pycolmap.Image(name=photo.name, camera_id=camera.camera_id, image_id=number)
                frame = pycolmap.Frame(frame_id=number, rig_id=camera.camera_id)
                frame.add_data_id(image.data_id)
                database.write_image(image, use_image_id=True)
                database.write_frame(frame, use_frame_id=True)
                database.write_keypoints(number, each.points.astype("float32"))
            similarity = pairs.similarities(features) if similarity is None else similarity
            pairs.explore(features, similarity, verify, pairs.BEST * (2 if photos[0].band else 1))
    return found
