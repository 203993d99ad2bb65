"""Solves the cameras once for a take, with the person as the calibration target. Lengths are about metres.

BlazePose's guesses of the body's shape give a start. Bundle adjustment then fits the joints, whose bones keep their
lengths; and the silhouettes, which any two cameras see between the same two planes through both.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Literal

import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from ...scene.data import Array
from ..pinhole import Pinhole
from .rig import agreed, triangulated
from .skeleton import BONES, HIPS, LIMBS_M, MAIN, bone_lengths
from .survey import Track
from .timing import best_rotation

_USUAL_FOCAL, _FOCAL_DOUBT = 0.85, 0.3  # in longer sides; and in its logarithm
JOINT_M, _BONE_M, _TANGENT_M = 0.025, 0.025, 0.004  # the usual errors
_JOINT_WORTH = 250  # joints are off in the same way from frame to frame, so all together count as so many
_STEP_S = 0.02
_KNOCK = 0.03  # in radians and in metres: how far a camera may have strayed from its calibration


@dataclass
class Outlines:
    """Convex hulls of the silhouettes at K moments."""

    pixels: Array  # [V, K, corners, 2]
    is_whole: Array  # [V, K]: whether it is there, and clear of the picture's edge

    @staticmethod
    def of(hulls: Sequence[Sequence[Array | None]]) -> Outlines:
        most = max(1 if each is None else len(each) for own in hulls for each in own)
        pixels = [[np.resize(np.zeros(2) if each is None else each, (most, 2)) for each in own] for own in hulls]
        return Outlines(np.array(pixels), np.array([[each is not None for each in own] for own in hulls]))


def _first_guess(sizes: Sequence[tuple[int, int]], tracks: Sequence[Track]) -> list[Pinhole]:
    pinholes, shapes, places = [], [], []
    for size, track in zip(sizes, tracks, strict=True):
        own = Pinhole(np.eye(4)[:3], np.full(2, _USUAL_FOCAL * max(size)), np.divide(size, 2), size)
        rays = own.rays(track.pixels[:, HIPS].mean(1))
        turns = Rotation.from_rotvec(np.cross((0, 0, 1), rays / np.linalg.norm(rays, axis=1, keepdims=True)))
        spreads = [each[:, MAIN, :2].std(1).sum(1) + 1e-9 for each in (track.shape_m, track.pixels)]
        pinholes.append(own)
        shapes.append(track.shape_m @ turns.as_matrix().transpose(0, 2, 1))
        places.append(rays * (own.focal[0] * spreads[0] / spreads[1])[:, None])
    for index, (track, own) in enumerate(zip(tracks, pinholes, strict=True)):
        weight = (track.sureness * tracks[0].sureness)[..., None] + 1e-9
        rotation = best_rotation((shapes[index] * weight).reshape(-1, 3).T @ shapes[0].reshape(-1, 3))
        shift = np.average(places[index] - places[0] @ rotation.T, 0, weight.sum((1, 2)))
        pinholes[index] = Pinhole(np.column_stack([rotation, shift]), own.focal, own.centre, own.size)
    return pinholes


def _tangents(pinholes: Sequence[Pinhole], outlines: Outlines, middle: Array) -> Array:
    """How far apart each pair's two outermost planes pass, near the person."""
    gaps, rays = [], [pinhole.rays(each) for pinhole, each in zip(pinholes, outlines.pixels, strict=True)]
    for one, other in combinations(range(len(pinholes)), 2):
        eye, along = pinholes[one].position, pinholes[other].position - pinholes[one].position
        across = np.cross(along, middle - eye)
        ahead = np.cross(across, along)
        across, ahead = across / np.linalg.norm(across), ahead / np.linalg.norm(ahead)
        planes = [np.stack([rays[each] @ ahead, rays[each] @ across], 2) for each in (one, other)]
        angles = np.array([np.arctan2(each[..., 1], each[..., 0]) for each in planes])
        is_fit = outlines.is_whole[[one, other]].all(0) & (np.ptp(angles, axis=2) < 2.6).all(0)
        for corner in (angles.argmin(2), angles.argmax(2)):
            found = np.take_along_axis(angles, corner[..., None], 2)[..., 0]
            reach = np.linalg.norm(planes[0][np.arange(len(is_fit)), corner[0]], axis=1) * np.linalg.norm(middle - eye)
            gaps.append((found[0] - found[1]) * reach * is_fit)
    return np.concatenate(gaps)


def misfit_m(pinholes: Sequence[Pinhole], outlines: Outlines, middle: Array) -> float:
    """By how much the silhouettes of the worst quarter of the pairs miss each other."""
    gaps = abs(_tangents(pinholes, outlines, middle))
    return float(np.percentile(gaps[gaps > 0], 75)) if gaps.any() else 0.0


def _softened(errors: Array) -> Array:
    """Their squares are Cauchy's loss."""
    return np.sign(errors) * np.sqrt(np.log1p(errors**2))


def adjusted(
    start: Sequence[Pinhole] | None,
    sizes: Sequence[tuple[int, int]],
    tracks: Sequence[Track],
    times: Array,
    offsets: Array,
    is_offset_free: Array,
    outlines: Outlines | None = None,
    freedom: Literal["none", "poses", "all"] = "all",
) -> tuple[list[Pinhole], Array]:
    """The cameras and the clips' offsets, from the tracks at these times of the first clip.

    With only their "poses" free, the cameras all stay near their start, and so keep its world.
    """
    seen = [track.at(times - offset) for track, offset in zip(tracks, offsets, strict=True)]
    start, count = start or _first_guess(sizes, seen), len(tracks)
    earlier, later = (
        np.array([track.at(times - by + step).pixels for track, by in zip(tracks, offsets, strict=True)])
        for step in (-_STEP_S, _STEP_S)
    )
    raw, sureness = np.array([each.pixels for each in seen]), np.array([each.sureness for each in seen])
    is_free = np.full((count, 8), freedom != "none")
    is_free[0, :6], is_free[:, 6], is_free[:, 7] = freedom == "poses", freedom == "all", is_offset_free
    values = np.zeros(is_free.sum())

    def unpacked(values: Array) -> tuple[list[Pinhole], Array]:
        rows = np.zeros((count, 8))
        rows[is_free], pinholes = values, []
        for own, row in zip(start, rows, strict=True):
            # It turns about the person, and a longer lens steps back, so that the unknowns are nearly independent.
            local, rotation = own.camera_from_world @ (*middle, 1), Rotation.from_rotvec(row[:3]).as_matrix()
            local, rotation = (local + metre * row[3:6]) * (1, 1, np.exp(row[6])), rotation @ own.rotation
            pose = np.column_stack([rotation, local - rotation @ middle])
            pinholes.append(Pinhole(pose, own.focal * np.exp(row[6]), own.centre, own.size))
        return pinholes, rows[:, 7]

    def errors(values: Array) -> Array:
        pinholes, delays = unpacked(values)
        joints, misses = triangulated(pinholes, pixels - speeds * delays[:, None, None, None], weights)
        lengths = bone_lengths(joints)
        usual = (lengths * is_bone).sum(0) / (is_bone.sum(0) + 1e-9)
        unit = usual.sum() / LIMBS_M + 1e-9
        focals = np.log([each.focal[0] / max(each.size) / _USUAL_FOCAL for each in pinholes])
        parts = [
            worth * np.sqrt(weights[:, :, MAIN, None]) * misses[:, :, MAIN] / (unit * JOINT_M),
            worth * is_bone * _softened((lengths - usual) / (unit * _BONE_M)),
            np.r_[focals / _FOCAL_DOUBT, (focals - focals.mean()) / _FOCAL_DOUBT * 2, delays / 0.1, unit / metre - 1],
            values / _KNOCK * (freedom == "poses"),
        ]
        parts += [_softened(_tangents(pinholes, outlines, middle) / (unit * _TANGENT_M))] if outlines else []
        return np.concatenate([each.ravel() for each in parts])

    pinholes, delays = list(start), np.zeros(count)
    rough = triangulated(start, raw, sureness)[0][sureness.sum((0, 2)) >= np.median(sureness.sum((0, 2)))]
    middle, metre = np.median(rough[:, MAIN], axis=(0, 1)), np.median(bone_lengths(rough), axis=0).sum() / LIMBS_M
    for leeway in ((1, 1) if outlines or freedom == "none" else (8, 3, 1, 1)) * bool(len(values)):
        _, pixels, weights = agreed(pinholes, raw, sureness, leeway * JOINT_M * metre)
        speeds = (later - earlier) / (2 * _STEP_S) * (pixels == raw)
        is_bone = (np.sort(weights, axis=0)[-2] > 0.2)[:, BONES].all(2)
        worth = np.sqrt(min(_JOINT_WORTH / weights[:, :, MAIN].sum(), 1))
        values = least_squares(errors, values, x_scale=0.02, max_nfev=12, ftol=1e-3).x
        pinholes, delays = unpacked(values)
    return pinholes, offsets + delays
