"""Says why photos could not be placed, and how to mend the capture."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import cv2
import numpy as np
import pycolmap
from scipy.spatial.transform import Rotation

from ..errors import IrradiaError
from .matching import Matches
from .pairs import Pair
from .photos import Photo
from .sphere import Sphere

_PLAIN = "it is blurred, dark or has too little detail"
_ALONE = "it overlaps with no other photo"
_APART = "it overlaps only with other photos that were left out"
_WEAK = "it overlaps too little with the placed photos"
_OVERLAP = "Each photo should share about two thirds of its view with the next, and the subject must not move."
_CLOSER = "Take panoramas about a metre apart, with one in each doorway. If these are ordinary photos, set the mode."
_ADVICE = {_PLAIN: "Use more light, move slowly, and keep some textured surface in view."}
_ONE_SPOT = (
    "The camera seems to stay in one spot, so the pictures show no depth. "
    "Walk around the subject or sideways past it; turning on the spot or zooming is not enough."
)
_LEAST_SHARE, _ENOUGH = 0.3, 20  # of the photos must be placed, unless that many are
_LEAST_ANGLE = np.radians(1.5)


def reasons(photos: Sequence[Photo], matches: Matches, placed: set[int]) -> dict[str, str]:
    plain = max(0.25 * float(np.median([len(each.points) for each in matches.features])), 150)
    matched = {index for pair in matches.verified for index in pair}
    near = {index for pair in matches.verified if placed.intersection(pair) or not placed for index in pair}

    def reason(index: int) -> str:
        if len(matches.features[index].points) < plain:
            return _PLAIN
        return _WEAK if index in near else _APART if index in matched else _ALONE

    return {photo.name: reason(index) for index, photo in enumerate(photos) if index not in placed}


def _only_turns(photos: Sequence[Photo], matches: Matches, pair: Pair) -> bool:
    """Whether one homography explains the matches, and is a plain rotation for some focal length."""
    columns = zip(pair, matches.verified[pair].inlier_matches.T, strict=True)
    sides = [(photos[index].frame, matches.features[index].points[column]) for index, column in columns]
    if photos[0].band:
        first, second = (Sphere.unposed(size).rays(points) for size, points in sides)
        turned = Rotation.align_vectors(first, second)[0].apply(second)
        return bool(np.percentile(np.linalg.norm(turned - first, axis=1), 90) < 0.01)
    first, second = ((points - np.divide(size, 2)) / max(size) for size, points in sides)
    homography, fits = cv2.findHomography(first, second, cv2.RANSAC, 0.005)
    if homography is None or fits.mean() < 0.9:
        return False
    lenses = np.array([np.diag([focal, focal, 1]) for focal in np.geomspace(0.35, 3, 100)])
    stretches = np.linalg.svd(np.linalg.inv(lenses) @ homography @ lenses, compute_uv=False)
    return bool((stretches[:, 0] / stretches[:, 2]).min() < 1.025)


def _too_few(photos: Sequence[Photo], placed: int, unplaced: dict[str, str]) -> IrradiaError:
    cause = Counter(unplaced.values()).most_common(1)[0][0] if unplaced else _WEAK
    return IrradiaError(
        f"{f'Only {placed}' if placed else 'None'} of the {len(photos)} photos could be placed. "
        f"For most of {'the rest' if placed else 'them'}, {cause.replace('it ', 'the photo ', 1)}. "
        + _ADVICE.get(cause, _CLOSER if photos[0].band else _OVERLAP)
    )


def check_matches(photos: Sequence[Photo], matches: Matches) -> None:
    if not matches.verified:
        raise _too_few(photos, 0, reasons(photos, matches, set()))
    sample = list(matches.verified)[:: len(matches.verified) // 100 + 1]
    if sum(_only_turns(photos, matches, pair) for pair in sample) > 0.9 * len(sample):
        raise IrradiaError(_ONE_SPOT)


def _typical_angle(model: pycolmap.Reconstruction) -> float:
    """Between the rays to a point, for the better quarter of the points."""
    eyes = {number: image.projection_center() for number, image in model.images.items() if image.has_pose}
    angles = [0.0]
    for point in list(model.points3D.values())[:: model.num_points3D() // 500 + 1]:
        rays = point.xyz - np.array([eyes[each.image_id] for each in point.track.elements])
        rays /= np.linalg.norm(rays, axis=1, keepdims=True)
        angles.append(np.arccos(np.clip((rays @ rays.T).min(), -1, 1)))
    return float(np.percentile(angles, 75))


def check_model(photos: Sequence[Photo], model: pycolmap.Reconstruction, unplaced: dict[str, str]) -> None:
    if (placed := len(photos) - len(unplaced)) < max(min(_LEAST_SHARE * len(photos), _ENOUGH), 2):
        raise _too_few(photos, placed, unplaced)
    if _typical_angle(model) < _LEAST_ANGLE:
        raise IrradiaError(_ONE_SPOT)
