"""Moves splats by a matrix: their positions, covariances and spherical harmonics."""

from __future__ import annotations

import numpy as np

from ..errors import IrradiaError
from ..scene.data import Array
from .data import Splats, in_chunks, unit
from .harmonics import turning

# From a file's axes to Blender's, by the file's up axis.
UPRIGHT = {
    "-Y": np.array([[1, 0, 0, 0], [0, 0, 1, 0], [0, -1, 0, 0], [0, 0, 0, 1.0]]),
    "Y": np.array([[1, 0, 0, 0], [0, 0, -1, 0], [0, 1, 0, 0], [0, 0, 0, 1.0]]),
    "Z": np.eye(4),
    "-Z": np.diag([1, -1, -1, 1.0]),
    "X": np.array([[0, 0, -1, 0], [0, 1, 0, 0], [1, 0, 0, 0], [0, 0, 0, 1.0]]),
    "-X": np.array([[0, 0, 1, 0], [0, 1, 0, 0], [-1, 0, 0, 0], [0, 0, 0, 1.0]]),
}


def matrices(quaternions: Array) -> Array:
    """[N, 4] to [N, 3, 3]."""
    w, x, y, z = quaternions.T
    rows = [[0.5 - y * y - z * z, x * y - w * z, x * z + w * y], [x * y + w * z, 0.5 - x * x - z * z, y * z - w * x]]
    return 2 * np.moveaxis(np.array([*rows, [x * z - w * y, y * z + w * x, 0.5 - x * x - y * y]]), 2, 0)


def quaternions(rotations: Array) -> Array:
    """[N, 3, 3] to [N, 4]. Each row below is the quaternion times one of its parts; the largest is the most exact."""
    (a, b, c), (d, e, f), (g, h, i) = np.moveaxis(rotations, 0, 2)
    rows = [[1 + a + e + i, h - f, c - g, d - b], [h - f, 1 + a - e - i, b + d, c + g]]
    products = np.array([*rows, [c - g, b + d, 1 - a + e - i, f + h], [d - b, c + g, f + h, 1 - a - e + i]])
    return unit(products[np.einsum("iin->in", products).argmax(axis=0), :, np.arange(len(rotations))])


def transform(splats: Splats, matrix: Array) -> None:
    """In place, by a [4, 4] matrix, which may mirror, stretch and shear."""
    if not np.isfinite(matrix).all():
        raise IrradiaError("The splats' transform is not finite.")
    if np.allclose(matrix, np.eye(4), rtol=0, atol=1e-6):
        return
    linear = np.asarray(matrix, float)[:3, :3]
    left, stretches, right = np.linalg.svd(linear)
    # An ellipsoid is its own mirror image through its centre, so a rotation can stand for a reflection.
    w, x, y, z = quaternions((left @ right * np.linalg.det(left @ right))[None])[0]
    product = np.array([[w, x, y, z], [-x, w, z, -y], [-y, -z, w, x], [-z, y, -x, w]], np.float32)
    turn = turning(left @ right)[1 : len(splats.sh), 1 : len(splats.sh)]

    def move(rows: slice) -> None:
        part = splats[rows]
        part.positions[:] = part.positions @ linear.T + matrix[:3, 3]
        part.sh[1:] = np.tensordot(turn, part.sh[1:], 1)
        if np.ptp(stretches) <= 1e-5 * stretches[0]:
            part.rotations[:], part.scales[:] = part.rotations @ product, part.scales * stretches[1]
            return
        axes = linear @ (matrices(part.rotations.astype(float)) * part.scales[:, None])
        variances, frames = np.linalg.eigh(axes @ axes.transpose(0, 2, 1))
        part.rotations[:] = quaternions(frames * np.linalg.det(frames)[:, None, None])
        part.scales[:] = np.sqrt(variances.clip(0))

    in_chunks(move, len(splats))
