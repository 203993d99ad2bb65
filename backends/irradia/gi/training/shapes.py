"""Meshes for generated scenes. Each fills about the unit cube around the origin, Z up."""

from __future__ import annotations

import numpy as np
from numpy.random import Generator
from scipy.spatial import ConvexHull

from ...scene.data import Array, Mesh


def _from_corners(corners: Array, normals: Array | None = None) -> Mesh:
    """`corners` is [T, 3, 3]."""
    corners = corners.astype(np.float32)
    triangles = np.arange(3 * len(corners), dtype=np.uint32).reshape(-1, 3)
    normals = None if normals is None else normals.astype(np.float32)
    return Mesh(corners.reshape(-1, 3), triangles, np.zeros(len(corners), np.int32), normals)


def _triangulate(grid: Array) -> Array:
    """[U, V, 3] points to [T, 3, 3] corners."""
    a, b, c, d = grid[:-1, :-1], grid[1:, :-1], grid[1:, 1:], grid[:-1, 1:]
    return np.concatenate([np.stack(corners, axis=2).reshape(-1, 3, 3) for corners in ((a, b, c), (a, c, d))])


def _smooth(grid: Array) -> Mesh:
    normals = np.cross(np.gradient(grid, axis=0), np.gradient(grid, axis=1))
    normals /= np.maximum(np.linalg.norm(normals, axis=2, keepdims=True), 1e-12)
    return _from_corners(_triangulate(grid), _triangulate(normals))


def sheet() -> Mesh:
    return _from_corners(_triangulate(np.array([[[-1, -1, 0], [-1, 1, 0]], [[1, -1, 0], [1, 1, 0]]]) / 2))


def box() -> Mesh:
    top = sheet().positions.reshape(-1, 3, 3) + (0, 0, 0.5)
    faces = (top, top * (1, -1, -1))
    return _from_corners(np.concatenate([np.roll(face, turn, axis=2) for face in faces for turn in range(3)]))


def lathe(radii: Array, heights: Array, sides: int = 24) -> Mesh:
    angle = np.linspace(0, 2 * np.pi, sides + 1)[:, None]
    return _smooth(np.stack(np.broadcast_arrays(np.cos(angle) * radii, np.sin(angle) * radii, heights), axis=2))


def ball(roundness: float = 1.0) -> Mesh:
    """Towards roundness 0 it becomes a cushion, then a bevelled box."""
    around, up = np.meshgrid(np.linspace(0, 2 * np.pi, 33), np.linspace(-np.pi / 2, np.pi / 2, 17), indexing="ij")
    sphere = np.stack([np.cos(around) * np.cos(up), np.sin(around) * np.cos(up), np.sin(up)], axis=2)
    return _smooth(np.sign(sphere) * abs(sphere) ** roundness / 2)


def tube(top: float = 0.5) -> Mesh:
    return lathe(np.array([0.5, top]), np.array([-0.5, 0.5]), 16)


def vase(random: Generator) -> Mesh:
    height = np.linspace(-0.5, 0.5, 24)
    radii = 0.3 + sum(random.uniform(0, 0.1) * np.sin(height * k + random.uniform(0, 6)) for k in (5, 11, 23))
    return lathe(radii * np.r_[0, np.ones(22), 0], height)


def drape(random: Generator) -> Mesh:
    x, z = np.meshgrid(np.linspace(-0.5, 0.5, 96), np.linspace(-0.5, 0.5, 6), indexing="ij")
    folds = np.sin(x * random.uniform(20, 70) + 2 * np.sin(x * 9 + z * random.uniform(0, 4)))
    return _smooth(np.stack([x, folds / 2, z], axis=2))


def ring(thickness: float) -> Mesh:
    turn = np.linspace(0, 2 * np.pi, 17)
    return lathe(0.5 - thickness + thickness * np.cos(turn), thickness * np.sin(turn), 32)


def rock(random: Generator) -> Mesh:
    """Of few, flat faces."""
    points = random.normal(size=(random.integers(8, 60), 3))
    points /= 2 * np.linalg.norm(points, axis=1, keepdims=True)
    return _from_corners(points[ConvexHull(points).simplices])


def tuft(random: Generator) -> Mesh:
    """Grass or fur: blades that are about a pixel wide."""
    count = int(random.integers(300, 4000))
    roots = random.uniform(-0.5, 0.5, (count, 3)) * (1, 1, 0) - (0, 0, 0.5)
    tips = roots + random.normal(0, 0.12, (count, 3)) + (*random.normal(0, 0.2, 2), 0.8)
    return _from_corners(np.stack([roots, roots + random.normal(0, 0.006, (count, 3)), tips], axis=1))


def foliage(random: Generator) -> Mesh:
    leaves = int(random.integers(100, 1500))
    centres = random.normal(0, 0.2, (leaves, 1, 3))
    return _from_corners(centres + random.normal(0, 0.6 / np.sqrt(leaves), (leaves, 3, 3)))
