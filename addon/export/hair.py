"""Hair curves and particle hair, as three-sided tubes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import bpy
import numpy as np

from irradia.scene import hashes
from irradia.scene.data import Array, Mesh

from .meshes import GENERATED, NAMED, STRAND, UV, read_array, read_layer, unit

MOST_POINTS = 1_000_000  # past it, fewer and thicker hairs cover the same area
_SMOOTHED_POINTS = 250_000  # curves are subdivided while they stay below this
_DEFAULT_RADIUS = 0.005
_GIRTH = 2 * np.pi / (3 * np.sqrt(3))  # a triangle that is this much larger is as wide as a circle, on average
_TURNS = np.arange(3) * 2 * np.pi / 3


@dataclass
class _Strands:
    points: Array  # [P, 4]: the position in object space, and the radius
    strand: Array  # [P], ascending
    slots: Array  # [strands]
    attribute: Callable[[str], Array | None]  # [strands, C] for an attribute's name


def _smoothed(points: Array, strand: Array) -> tuple[Array, Array]:
    """With a point in the middle of each segment, on its Catmull-Rom spline."""
    start = np.flatnonzero(strand[:-1] == strand[1:])
    before, after = np.maximum(start - 1, 0), np.minimum(start + 2, len(strand) - 1)
    before, after = (
        np.where(strand[far] == strand[start], far, near) for far, near in ((before, start), (after, start + 1))
    )
    middles = (9 * (points[start] + points[start + 1]) - points[before] - points[after]) / 16
    return np.insert(points, start + 1, middles, axis=0), np.insert(strand, start + 1, strand[start])


def _tubes(strands: _Strands, wanted: frozenset[str]) -> Mesh | None:
    stride = -(-len(strands.points) // MOST_POINTS) or 1
    kept = (strands.strand % stride == 0) & np.isfinite(strands.points).all(axis=1)
    points, strand = strands.points[kept] * np.array([1, 1, 1, stride], np.float32), strands.strand[kept]
    for _ in range(2):
        points, strand = _smoothed(points, strand) if 2 * len(points) < _SMOOTHED_POINTS else (points, strand)
    start = np.flatnonzero(strand[:-1] == strand[1:])
    if not len(start):
        return None
    steps = np.zeros((len(points), 3), np.float32)
    steps[start + 1] = points[start + 1, :3] - points[start, :3]
    along = unit(steps + np.roll(steps, -1, axis=0))
    numbers = hashes.share(np.column_stack([strand, 0 * strand]).astype(np.uint32))
    side = unit(np.cross(along, np.sin(numbers[:, None] * (977, 1409, 2203))))
    outward = side[:, None] * np.cos(_TURNS)[:, None] + np.cross(along, side)[:, None] * np.sin(_TURNS)[:, None]
    outward = outward.astype(np.float32).reshape(-1, 3)
    positions = points[:, :3].repeat(3, axis=0) + outward * (points[:, 3:] * np.float32(_GIRTH)).repeat(3, axis=0)

    start = start[np.argsort(strands.slots[strand[start]], kind="stable")]
    walls = [(a, b, b + 3, a, b + 3, a + 3) for a, b in ((0, 1), (1, 2), (2, 0))]
    triangles = (3 * start[:, None] + np.ravel(walls)).reshape(-1, 3).astype(np.uint32)

    def attribute(name: str) -> Array | None:
        if name != STRAND:
            return None if (values := strands.attribute(name)) is None else values[strand]
        lengths = np.linalg.norm(steps, axis=1)
        travelled, total = np.cumsum(lengths, dtype=float), np.bincount(strand, lengths)[strand] + 1e-20
        return np.column_stack([(travelled - travelled[np.searchsorted(strand, strand)]) / total, numbers, total])

    found = {name: values for name in sorted(wanted) if (values := attribute(name)) is not None}
    attributes = {name: values.astype(np.float32)[triangles // 3] for name, values in found.items()}
    slots = strands.slots[strand[start]].repeat(6).astype(np.int32)
    return Mesh(positions, triangles, slots, attributes=attributes)


def read_curves(curves: bpy.types.Curves, slot_count: int, wanted: frozenset[str]) -> Mesh | None:
    if not len(curves.points):
        return None
    offsets, layers = read_array(curves.curve_offset_data, "value", 1, np.int32)[:, 0], curves.attributes
    positions = read_layer(layers["position"])
    radii = read_layer(layers["radius"]) if "radius" in layers else np.full((len(positions), 1), _DEFAULT_RADIUS)

    def attribute(name: str) -> Array | None:
        """Each hair has the value at its root."""
        own = {UV: "surface_uv_coordinate", GENERATED: "position"}.get(name) or name.split(":", 1)[1]
        values = read_layer(layer) if (layer := layers.get(own)) else None
        return values[offsets[:-1]] if values is not None and layer.domain == "POINT" else values

    slots = attribute(NAMED + "material_index")
    slots = np.zeros(len(offsets) - 1, int) if slots is None else slots[:, 0].clip(0, slot_count - 1)
    strand = np.arange(len(slots)).repeat(np.diff(offsets))
    return _tubes(_Strands(np.hstack([positions, radii], dtype=np.float32), strand, slots, attribute), wanted)


def particle_hair(obj: bpy.types.Object, is_render: bool) -> list[bpy.types.ParticleSystemModifier]:
    shown = (
        m for m in obj.modifiers if m.type == "PARTICLE_SYSTEM" and (m.show_render if is_render else m.show_viewport)
    )
    return [
        m
        for m in shown
        if (m.particle_system.settings.type, m.particle_system.settings.render_type) == ("HAIR", "PATH")
    ]


def read_particles(
    obj: bpy.types.Object,
    modifier: bpy.types.ParticleSystemModifier,
    is_render: bool,
    slot_count: int,
    wanted: frozenset[str],
) -> Mesh | None:
    system = modifier.particle_system
    settings, parents, children = system.settings, len(system.particles), len(system.child_particles)
    keys = 2 ** (settings.render_step if is_render else settings.display_step) + 1
    every = range(parents, parents + children) if children else range(parents)
    hairs = every[:: -(-len(every) * keys // MOST_POINTS) or 1]
    if not hairs:
        return None
    world = np.array([system.co_hair(obj, particle_no=i, step=key)[:] for i in hairs for key in range(keys)])
    inverse = np.array(obj.matrix_world.inverted_safe())
    # Blender gives zeros for the keys that a shortened hair lacks.
    local = np.where(world.any(axis=1, keepdims=True), world @ inverse[:3, :3].T + inverse[:3, 3], np.nan)
    power = 1 + settings.shape if settings.shape < 0 else 1 / max(1 - settings.shape, 1e-6)
    widths = np.linspace(1, 0, keys) ** power * (settings.root_radius - settings.tip_radius) + settings.tip_radius
    widths[-1] *= not settings.use_close_tip
    radii = np.tile(widths * settings.radius_scale / 2 * len(every) / len(hairs), len(hairs))

    def attribute(name: str) -> Array | None:
        if name == GENERATED:
            return (local[::keys] - obj.data.texspace_location) / (2 * np.array(obj.data.texspace_size)) + 0.5
        if not (name.startswith(UV) and obj.data.uv_layers):
            return None
        particles, layer = system.particles, max(obj.data.uv_layers.find(name.removeprefix(UV)), 0)
        roots = (
            system.uv_on_emitter(modifier, particle=particles[min(i, parents - 1)], particle_no=i, uv_no=layer)
            for i in hairs
        )
        return np.array([uv[:] for uv in roots])

    slots = np.full(len(hairs), min(max(settings.material, 1), slot_count) - 1)
    points = np.column_stack([local, radii]).astype(np.float32)
    return _tubes(_Strands(points, np.arange(len(hairs)).repeat(keys), slots, attribute), wanted)
