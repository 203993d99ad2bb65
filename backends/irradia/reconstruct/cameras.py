"""The stage that places the photos: a COLMAP model, solved here or completed from the user's."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pycolmap

from ..errors import IrradiaError
from ..scene.data import Array
from ..splats.transform import UPRIGHT
from . import calibration, diagnosis
from .calibration import Placement, turns_between
from .inputs import text
from .matching import Matches, match_photos
from .panoramas import levelling
from .photos import Photo
from .pinhole import roll, turned_pixels
from .upright import SUBJECT_DISTANCE_M, standing

_USUAL_FOCAL = 0.75  # of the diagonal, where the photo does not say
# In typical distances. A map's coordinates would leave splats no precision, and tell where the photos were taken.
_FARTHEST_ORIGIN = 300
_LEAST_POINTS = 12  # that a placed photo sees


@dataclass
class Cameras:
    model: pycolmap.Reconstruction  # of the photos' stored pixels
    unplaced: dict[str, str]  # the likely reason, by name
    world_from_model: Array  # [4, 4]: stands the model upright in Blender


def assemble(
    placements: dict[str, Placement], source: pycolmap.Reconstruction | None, pixels: dict[str, Array]
) -> pycolmap.Reconstruction:
    """A model of just these images, numbered in order. It takes the source's points, seen at `pixels` if given."""
    model = pycolmap.Reconstruction()
    numbers: dict[int, int] = {}
    lenses: dict[object, int] = {}
    originals = {image.name: image for image in source.images.values()} if source else {}
    for number, (name, (camera, pose)) in enumerate(placements.items(), 1):
        if (lens := (camera.model_name, camera.width, camera.height, *camera.params)) not in lenses:
            lenses[lens] = len(lenses) + 1
            model.add_camera_with_trivial_rig(pycolmap.Camera(camera.todict() | {"camera_id": lenses[lens]}))
        seen = pixels.get(name, _pixels(originals[name]) if source else np.zeros((0, 2)))
        model.add_image_with_trivial_frame(pycolmap.Image(name, seen, lenses[lens], number), pose)
        numbers |= {originals[name].image_id: number} if source else {}
    for point in source.points3D.values() if source else ():
        kept = [(numbers[each.image_id], each.point2D_idx) for each in point.track.elements if each.image_id in numbers]
        if kept and len(kept) >= min(point.track.length(), 2):
            model.add_point3D(point.xyz, pycolmap.Track([pycolmap.TrackElement(*each) for each in kept]), point.color)
    model.update_point_3d_errors()
    return model


def _pixels(image: pycolmap.Image) -> Array:
    return np.array([point.xy for point in image.points2D]).reshape(-1, 2)


def guesses(photos: Sequence[Photo]) -> list[pycolmap.Camera]:
    shared: dict[object, pycolmap.Camera] = {}
    for photo in photos:
        focal = photo.focal or _USUAL_FOCAL * np.hypot(*photo.size)
        kind = "EQUIRECTANGULAR" if photo.band else "SIMPLE_RADIAL"
        camera = pycolmap.Camera.create_from_model_name(len(shared) + 1, kind, focal, *photo.frame)
        camera.has_prior_focal_length = bool(photo.focal or photo.band)
        shared.setdefault((photo.lens, photo.size), camera)
    return [shared[photo.lens, photo.size] for photo in photos]


def well_seen(model: pycolmap.Reconstruction) -> list[pycolmap.Image]:
    return [
        image
        for image in model.images.values()
        if image.has_pose and image.num_points3D >= _LEAST_POINTS and not image.camera.has_bogus_params(0.15, 15, 1)
    ]


def _map(database: Path, count: int, wanted: int) -> pycolmap.Reconstruction:
    """Globally, which is quick. Photos that it misses of the `wanted` are added one by one, or all are, if many."""
    folder, options = database.parent, pycolmap.GlobalPipelineOptions(random_seed=0)
    options.mapper.ba_num_iterations, options.mapper.track_required_tracks_per_view = 2, 1000
    options.mapper.bundle_adjustment.ceres.solver_options.max_num_iterations = 40
    models = list(pycolmap.global_mapping(database, folder, folder / "global", options).values()) if count > 3 else []
    slow = pycolmap.IncrementalPipelineOptions(random_seed=0, min_model_size=2, extract_colors=False)
    slow.triangulation.ignore_two_view_tracks, slow.mapper.init_min_tri_angle = False, 6
    slow.ba_global_frames_ratio = slow.ba_global_points_ratio = 1.4
    slow.mapper.abs_pose_min_num_inliers, slow.ba_global_max_refinements = 20, 2

    def best() -> pycolmap.Reconstruction:
        return max(models, key=lambda model: len(well_seen(model)), default=pycolmap.Reconstruction())

    if 3 <= len(placed := well_seen(start := best())) < wanted:
        for frame in set(start.reg_frame_ids()) - {image.frame_id for image in placed}:
            start.deregister_frame(frame)
        start.write(folder)
        models += pycolmap.incremental_mapping(database, folder, folder / "continued", slow, folder).values()
    if len(well_seen(best())) < max(0.8 * wanted, 2):
        models += pycolmap.incremental_mapping(database, folder, folder / "afresh", slow).values()
    return best()


def colour(model: pycolmap.Reconstruction, matches: Matches) -> None:
    for point in model.points3D.values():
        seen = point.track.elements[0]
        point.color = matches.features[seen.image_id - 1].colors[seen.point2D_idx]


def _standing(model: pycolmap.Reconstruction, photos: Sequence[Photo]) -> tuple[Array, float]:
    """Also returns how far the cameras typically are from what they see."""
    images = [(photo, image) for photo in photos if (image := model.find_image_with_name(photo.name))]
    rotations = [
        levelling(p) @ roll(turns_between(p, i.camera)) @ i.cam_from_world().rotation.matrix() for p, i in images
    ]
    positions = {image.image_id: image.projection_center() for _, image in images}
    points = np.array([point.xyz for point in model.points3D.values()])
    eyes = np.array([positions[point.track.elements[0].image_id] for point in model.points3D.values()])
    distance = float(np.median(np.linalg.norm(points - eyes, axis=1)))
    return standing(np.array(rotations), np.array(list(positions.values())), points, distance), distance


def settled(photos: Sequence[Photo], found: pycolmap.Reconstruction, unplaced: dict[str, str]) -> Cameras:
    """From a model of the upright photos, whose image i + 1 is photo i. Up becomes -Y, as splat files have it."""
    placements, pixels = {}, {}
    for photo, image in ((each, found.image(n)) for n, each in enumerate(photos, 1) if each.name not in unplaced):
        camera = pycolmap.Camera(image.camera.todict())
        camera.width, camera.height = photo.stored_size
        if not photo.band:
            camera.principal_point_x, camera.principal_point_y = np.divide(photo.stored_size, 2)
        if photo.turns % 2 and len(camera.focal_length_idxs()) == 2:
            camera.focal_length_x, camera.focal_length_y = camera.focal_length_y, camera.focal_length_x
        placements[photo.name] = camera, pycolmap.Rigid3d(roll(-photo.turns) @ image.cam_from_world().matrix())
        pixels[photo.name] = turned_pixels(_pixels(image), photo.frame, -photo.turns)
    model = assemble(placements, found, pixels)
    matrix, distance = _standing(model, photos)
    model.transform(pycolmap.Sim3d((UPRIGHT["-Y"].T @ matrix)[:3] * SUBJECT_DISTANCE_M / distance))
    return Cameras(model, unplaced, UPRIGHT["-Y"])


def solve(
    photos: Sequence[Photo], scratch: Path, report: Callable[[float], None], similarity: Array | None = None
) -> Cameras:
    database = scratch / "features.db"
    matches = match_photos(photos, guesses(photos), False, database, lambda done: report(0.7 * done), similarity)
    diagnosis.check_matches(photos, matches)
    if not all(photo.focal or photo.band for photo in photos):
        pycolmap.calibrate_view_graph(database, pycolmap.ViewGraphCalibrationOptions(reestimate_relative_pose=False))
    found = _map(database, len(photos), matches.largest_group)
    unplaced = diagnosis.reasons(photos, matches, {image.image_id - 1 for image in well_seen(found)})
    diagnosis.check_model(photos, found, unplaced)
    colour(found, matches)
    return settled(photos, found, unplaced)


def adopt(path: Path, photos: Sequence[Photo], scratch: Path, report: Callable[[float], None]) -> Cameras:
    """The cameras stay as they are, unless their origin is far away. Points are triangulated if there are none."""
    placements, source = calibration.read(path, photos)
    if len(placements) < 2:
        raise IrradiaError(f"The cameras in {text(path)} name {len(placements)} of the {len(photos)} photos.")
    unplaced = {photo.name: "it is not among the given cameras" for photo in photos if photo.name not in placements}
    photos = [photo for photo in photos if photo.name in placements]
    model = assemble(placements, source, {})
    if model.num_points3D() < _LEAST_POINTS:
        model = assemble(placements, None, {})
        lenses = [model.image(number + 1).camera for number in range(len(photos))]
        matches = match_photos(photos, lenses, True, database := scratch / "features.db", report)
        options = pycolmap.IncrementalPipelineOptions(extract_colors=False, random_seed=0)
        longest = max(max(lens.width, lens.height) for lens in lenses)
        options.triangulation.ignore_two_view_tracks = len(photos) > 8
        options.triangulation.min_angle = options.mapper.filter_min_tri_angle = 0.5
        options.mapper.filter_max_reproj_error = longest / 100
        if matches.verified:
            model = pycolmap.triangulate_points(model, database, scratch, scratch, options=options)
            colour(model, matches)
    if model.num_points3D() < _LEAST_POINTS:
        raise IrradiaError(
            f"The photos have no detail in common as seen by the cameras in {text(path)}. "
            "Check that they belong together, or give the photos alone."
        )
    middle = np.median([image.projection_center() for image in model.images.values()], axis=0)
    if np.linalg.norm(middle) > _FARTHEST_ORIGIN * _standing(model, photos)[1]:
        model.transform(pycolmap.Sim3d(np.column_stack([np.eye(3), -middle])))
    return Cameras(model, unplaced, _standing(model, photos)[0])
