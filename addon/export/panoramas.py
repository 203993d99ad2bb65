"""Cycles' panoramic cameras, as tables of directions."""

from __future__ import annotations

import bpy
import numpy as np

from irradia.scene.data import Array

_SIDE = 257  # interpolated, the table is right to a fraction of a pixel at 8K


def _sensor_mm(data: bpy.types.Camera, aspect: float) -> tuple[float, float]:
    size = data.sensor_height if data.sensor_fit == "VERTICAL" else data.sensor_width
    is_wide = data.sensor_fit == "HORIZONTAL" or (data.sensor_fit == "AUTO" and aspect > 1)
    return (size, size / aspect) if is_wide else (size * aspect, size)


def _round(data: bpy.types.Camera, x: Array, y: Array, aspect: float) -> list[Array]:
    """Fisheyes and the mirror ball: the angle from the axis follows the distance from the middle."""
    kind, widest = data.panorama_type, data.fisheye_fov / 2
    if kind in ("FISHEYE_EQUISOLID", "FISHEYE_LENS_POLYNOMIAL"):
        width, height = _sensor_mm(data, aspect)
        x, y = x * width / 2, y * height / 2
    radius = np.maximum(np.hypot(x, y), 1e-12)
    if kind == "FISHEYE_LENS_POLYNOMIAL":
        angle = -sum(getattr(data, f"fisheye_polynomial_k{power}") * radius**power for power in range(5))
        inside = widest - abs(angle)
    elif kind == "FISHEYE_EQUIDISTANT":
        angle, inside = radius * widest, 1 - radius
    else:
        sine, rim = (radius, 1) if kind == "MIRRORBALL" else (radius / (2 * data.fisheye_lens), np.sin(widest / 2))
        angle, inside = 2 * np.arcsin(np.minimum(sine, 1)), rim - sine
    return [x / radius * np.sin(angle), y / radius * np.sin(angle), -np.cos(angle), inside]


def directions(data: bpy.types.Camera, corners: Array, aspect: float) -> Array:
    """See `Camera.directions`. For the part between two corners [2, 2], where the whole frame runs from 0 to 1."""
    low, high = corners + np.array([data.shift_x, data.shift_y])
    u, v = np.meshgrid(*np.linspace(low, high, _SIDE).T)
    kind, everywhere = data.panorama_type, np.ones_like(u)
    if kind == "EQUIRECTANGULAR":
        longitude = data.longitude_min + u * (data.longitude_max - data.longitude_min)
        latitude = data.latitude_min + v * (data.latitude_max - data.latitude_min)
        level = np.cos(latitude)
        parts = [level * np.sin(longitude), np.sin(latitude), -level * np.cos(longitude), everywhere]
    elif kind == "CENTRAL_CYLINDRICAL":
        left, right, bottom, top = (
            getattr(data, f"central_cylindrical_range_{a}_{end}") for a in "uv" for end in ("min", "max")
        )
        angle, height = left + u * (right - left), (bottom + v * (top - bottom)) / data.central_cylindrical_radius
        parts = [np.sin(angle), height, -np.cos(angle), everywhere]
    elif kind == "EQUIANGULAR_CUBEMAP_FACE":
        parts = [np.tan((u - 0.5) * np.pi / 2), np.tan((v - 0.5) * np.pi / 2), -everywhere, everywhere]
    else:
        parts = _round(data, 2 * u - 1, 2 * v - 1, aspect)
    return np.dstack(parts).astype(np.float32)
