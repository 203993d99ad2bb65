"""Evaluated meshes as triangle arrays."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import bpy
import numpy as np

from irradia.scene.data import Array, Mesh

# An attribute's name is one of these, then the layer's name or nothing for the default layer.
UV, TANGENT, COLOR, NAMED, GENERATED = "uv:", "tangent:", "color:", "named:", "generated:"
STRAND = "strand:"  # of hair: how far along it a point lies, a random number, and its length

_MAX_COORDINATE = 1e15  # Embree's limit is near 1e18
# By data type: the property that holds the values, how many, and of what type.
_LAYOUTS: dict[str, tuple[str, int, Any]] = {
    "FLOAT": ("value", 1, np.float32),
    "INT": ("value", 1, np.int32),
    "BOOLEAN": ("value", 1, bool),
    "FLOAT2": ("vector", 2, np.float32),
    "FLOAT_VECTOR": ("vector", 3, np.float32),
    "FLOAT_COLOR": ("color", 4, np.float32),
    "BYTE_COLOR": ("color", 4, np.float32),
}


def read_array(collection: Any, name: str, width: int, dtype: Any) -> Array:
    values = np.empty((len(collection), width), dtype)
    collection.foreach_get(name, values.reshape(-1))
    return values


def read_layer(layer: bpy.types.Attribute) -> Array:
    """[N, C]; zeros for a type that shaders cannot read."""
    layout = _LAYOUTS.get(layer.data_type)
    return read_array(layer.data, *layout) if layout else np.zeros((len(layer.data), 1))


def read_mesh(obj: bpy.types.Object, slot_count: int, wanted: Iterable[str]) -> tuple[Mesh | None, int]:
    """The object's mesh with the attributes that it has of `wanted`, and how many triangles had no valid position."""
    if not obj.data.is_editmode:
        return _triangulated(obj.data, slot_count, wanted)
    try:  # in Edit Mode the evaluated mesh has no arrays
        return _triangulated(obj.to_mesh(), slot_count, wanted)
    finally:
        obj.to_mesh_clear()


def _triangulated(mesh: bpy.types.Mesh, slot_count: int, wanted: Iterable[str]) -> tuple[Mesh | None, int]:
    if not len(mesh.loop_triangles):
        return None, 0
    positions = read_layer(mesh.attributes["position"])
    corners = read_array(mesh.loop_triangles, "loops", 3, np.uint32)
    faces = read_array(mesh.loop_triangle_polygons, "value", 1, np.int32)[:, 0]
    triangles = read_layer(mesh.attributes[".corner_vert"])[:, 0].view(np.uint32).take(corners)

    layer = mesh.attributes.get("material_index")
    slots = read_layer(layer)[faces, 0].clip(0, slot_count - 1) if layer else np.zeros(len(faces), np.int32)
    order = np.argsort(slots.astype(np.uint16), kind="stable") if layer and slot_count > 1 else None
    broken = 0
    if not (valid := abs(positions) < _MAX_COORDINATE).all():
        order = np.arange(len(slots)) if order is None else order
        order = order[valid.all(axis=1)[triangles[order]].all(axis=1)]
        broken, positions = len(slots) - len(order), np.where(valid, positions, np.float32(0))
        if not len(order):
            return None, broken
    if order is not None:
        corners, triangles = corners.take(order, axis=0), triangles.take(order, axis=0)
        faces, slots = faces[order], slots[order]

    def at_corners(layer: bpy.types.Attribute | None) -> Array | None:
        indices = {"POINT": triangles, "CORNER": corners, "FACE": np.broadcast_to(faces[:, None], corners.shape)}
        if not layer or layer.domain not in indices or layer.data_type not in _LAYOUTS:
            return None
        return np.nan_to_num(read_layer(layer).astype(np.float32, copy=False)).take(indices[layer.domain], axis=0)

    def attribute(name: str) -> Array | None:
        kind, layer_name = name.split(":", 1)
        if name == GENERATED:
            size = np.array(mesh.texspace_size, np.float32)
            return ((positions - np.array(mesh.texspace_location, np.float32)) / (2 * size) + 0.5).take(
                triangles, axis=0
            )
        if f"{kind}:" in (UV, TANGENT):
            default = next((uv.name for uv in mesh.uv_layers if uv.active_render), "")
            uv = at_corners(mesh.attributes.get(layer_name or default))
            return _tangents(positions, triangles, uv) if uv is not None and f"{kind}:" == TANGENT else uv
        return at_corners(
            mesh.attributes.get(layer_name or (mesh.attributes.default_color_name if name == COLOR else ""))
        )

    normals = None
    if mesh.normals_domain == "POINT":
        normals = read_array(mesh.vertex_normals, "vector", 3, np.float32).take(triangles, axis=0)
    elif mesh.normals_domain == "CORNER":
        normals = read_array(mesh.corner_normals, "vector", 3, np.float32).take(corners, axis=0)
    attributes = {name: values for name in sorted(wanted) if (values := attribute(name)) is not None}
    return Mesh(positions, triangles, slots, normals, attributes), broken


def unit(vectors: Array) -> Array:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-20)


def _tangents(positions: Array, triangles: Array, uv: Array) -> Array:
    """[T, 3, 3], averaged where corners share a vertex and a UV; twice as long where the UV map is mirrored."""
    edges, steps = positions[triangles[:, 1:]] - positions[triangles[:, :1]], uv[:, 1:] - uv[:, :1]
    mirrored = steps[:, 0, 0] * steps[:, 1, 1] < steps[:, 1, 0] * steps[:, 0, 1]
    own = unit(edges[:, 0] * steps[:, 1, 1:2] - edges[:, 1] * steps[:, 0, 1:2]) * np.where(mirrored, -1, 1)[:, None]
    place = np.ascontiguousarray(uv[..., :2]).view(np.uint64)[..., 0]
    keys = place * np.uint64(0x9E3779B97F4A7C15) + (triangles.astype(np.uint64) * np.uint64(2) + mirrored[:, None])
    shared = np.unique(keys.reshape(-1), return_inverse=True)[1]
    sums = np.stack([np.bincount(shared, own[:, axis].repeat(3)) for axis in range(3)], axis=1)
    return (unit(sums)[shared].reshape(-1, 3, 3) * np.where(mirrored, 2, 1)[:, None, None]).astype(np.float32)
