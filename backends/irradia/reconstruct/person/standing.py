"""Finds up, the floor and a metre from the person: who is on average in balance, and of about average size."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...scene.data import Array
from ..pinhole import Pinhole
from ..upright import held_level
from . import skeleton

_SOLE_M = 0.025  # beneath the joints of the heel and the toes


def standing(joints: Array, pinholes: Sequence[Pinhole], has_axes: bool) -> Array:
    """[4, 4], a similarity: to Z up in metres, the floor at 0, the person around the origin, the first camera at -Y.

    `joints` are [T, 33, 3]. A world that `has_axes` may have been levelled along one of those.
    """
    metre = np.median(skeleton.bone_lengths(joints), axis=0).sum() / skeleton.LIMBS_M
    mass, feet = skeleton.centre_of_mass(joints), joints[:, skeleton.HEELS + skeleton.TOES]
    up = (mass - feet.mean(1)).mean(0)
    for _ in range(3):
        heights = feet @ (up := up / np.linalg.norm(up))
        bearing = np.exp((heights.min(1, keepdims=True) - heights) / (0.06 * metre))[..., None]
        up = (mass - (feet * bearing).sum(1) / bearing.sum(1)).mean(0)
    up, level = up / np.linalg.norm(up), held_level(np.array([each.rotation for each in pinholes]))
    if has_axes and abs(up).max() > np.cos(np.radians(15)):
        up = np.sign(up) * (abs(up) == abs(up).max())
    elif max(abs(each.rotation[0] @ level) for each in pinholes) < 0.07 and level @ up > 0.8:
        up = level  # tripods are surer than a person
    middle = np.median(mass, axis=0)
    right = np.cross(middle - pinholes[0].position, up)
    right = right / np.linalg.norm(right)
    matrix = np.eye(4)
    matrix[:3, :3] = np.array([right, np.cross(up, right), up]) / metre
    matrix[:3, 3] = *-matrix[:2, :3] @ middle, _SOLE_M - np.percentile((feet @ up).min(1), 35) / metre
    return matrix
