"""Lamps and glowing triangles as rows of one table, in Cycles' units."""

from __future__ import annotations

from enum import IntEnum

import numpy as np

from ..errors import IrradiaError
from ..scene.data import Array, Lamp, Model, Ray
from . import sampler
from .arrays import Bool, Float, UInt32, Vec2, Vec3, dr, integers, uniform, unit
from .geometry import Geometry, bindings
from .materials import Arrival, Materials
from .rays import Hit


class Shape(IntEnum):
    TRIANGLE = 0
    RECTANGLE = 1
    ELLIPSE = 2
    SPHERE = 3
    DISK = 4  # turned towards whatever it lights: a point or spot lamp with Soft Falloff
    SUN = 5


# Columns. U, V and NORMAL are a flat emitter's edges and front, or a round one's local X, Y and -Z.
CENTRE, U, V, NORMAL, FRONT, BACK = (slice(i, i + 3) for i in range(0, 18, 3))
SHAPE, VISIBILITY, CHANCE = 18, 19, 20
SIZE = 21  # a flat emitter's area, a round one's radius, a sun's 1 - cos(half angle)
CONE, SOFTNESS = 22, 23  # a spot's cosine and 1 / blend width; tan(spread / 2) and its normalisation
PROFILE = BACK.start  # of a round emitter, which has no back: 1 plus its profile's index, or 0
COLUMNS = 24

MIN_RADIUS = 1e-4  # stands in for a point or a parallel beam, in metres or radians
MAX_GLOWING = 5_000_000  # with instances; their lottery's tickets must count exactly in floats
_ALL_EMISSION_SAMPLES = 2**21
_EMISSION_SAMPLES = 16


def lamp_row(lamp: Lamp) -> tuple[Array, float]:
    """The lamp's row, and its rough power in watts (irradiance, for a sun)."""
    row = np.zeros(COLUMNS)
    x, y, z, row[CENTRE] = np.asarray(lamp.world_from_lamp, float)[:3].T
    row[NORMAL], row[VISIBILITY] = -z / max(np.linalg.norm(z), 1e-20), lamp.visibility
    power, radius = np.array(lamp.power), max(lamp.radius, MIN_RADIUS)
    if lamp.kind == "SUN":
        radius = min(radius, np.pi / 2)
        row[SHAPE], row[SIZE], row[CONE] = Shape.SUN, 2 * np.sin(radius / 2) ** 2, -2
        row[FRONT], row[SOFTNESS] = power / (np.pi * np.sin(radius) ** 2), 1
    elif lamp.kind in ("POINT", "SPOT"):
        row[SHAPE], row[SIZE] = Shape.DISK if lamp.soft_falloff else Shape.SPHERE, radius
        row[FRONT], row[CONE], row[SOFTNESS] = power / (4 * np.pi**2 * radius**2), -2, 1
        # The cone is round in the lamp's own space, so scaling the lamp shapes it.
        row[U], row[V], row[NORMAL] = (axis / max(axis @ axis, 1e-20) for axis in (x, y, -z))
        if lamp.kind == "SPOT":
            row[CONE] = np.cos(lamp.cone / 2)
            row[SOFTNESS] = 1 / max((1 - row[CONE]) * lamp.blend, 1e-7)
    else:
        row[SHAPE], row[U], row[V] = Shape[lamp.kind], x * lamp.size[0], y * lamp.size[1]
        row[SIZE] = np.linalg.norm(np.cross(row[U], row[V])) * (np.pi / 4 if lamp.kind == "ELLIPSE" else 1)
        if row[SIZE] == 0:
            return row, 0.0
        row[FRONT] = power / (np.pi * row[SIZE])
        if lamp.cone < np.pi - 1e-4:
            half = max(lamp.cone / 2, 0.005)
            row[CONE], row[SOFTNESS] = np.tan(half), 1 / (np.tan(half) - half)
    return row, float(abs(power).mean())


def triangle_rows(
    models: list[Model], glows: Array, geometry: Geometry, materials: Materials
) -> tuple[Array, Array, Array]:
    """The rows of all triangles whose material `glows`, with their mean emission on each side.

    Also returns each row's binding, and for each binding what to add to a triangle's index to get its row.
    """
    starts = bindings(models)
    offsets = np.zeros(starts[-1], int)
    parts, first_instance, count = [np.zeros((4, 0), int)], 0, 0
    for model, start in zip(models, starts, strict=False):
        copies = np.arange(len(model.world_from_object))
        for slot, material in enumerate(model.materials[: model.mesh.slot_count]):
            if glows[material]:
                low, high = np.searchsorted(model.mesh.slots, [slot, slot + 1])
                binding = start + copies * model.mesh.slot_count + slot
                offsets[binding] = count + copies * (high - low) - low
                count += len(copies) * (high - low)
                if count > MAX_GLOWING:
                    raise IrradiaError(
                        f"The scene has more than the limit of {MAX_GLOWING:,} emissive triangles. "
                        "Set their material's Emission Sampling to None."
                    )
                columns = np.arange(low, high), first_instance + copies[:, None], material, binding[:, None]
                parts.append(np.stack(np.broadcast_arrays(*columns)).reshape(4, -1))
        first_instance += len(copies)
    triangle, instance, material_of, binding_of = np.concatenate(parts, axis=1)
    rows = np.zeros((count, COLUMNS), np.float32)
    if not count:
        return rows, binding_of, offsets

    # A lane for each side of each triangle.
    lane = dr.arange(UInt32, 2 * count)
    triangles, instances, indices = (
        dr.gather(UInt32, integers(a), lane // 2) for a in (triangle, instance, material_of)
    )
    (a, b, c), _, placement = geometry.corners(Hit(Float(1), Vec2(0), triangles, instances))
    cross = dr.cross(b - a, c - a) * placement[12]
    direction = dr.select(lane % 2 == 0, -unit(cross), unit(cross))
    # Bounced rays make up for what these miss, and small triangles vary little.
    samples = uniform(min(max(_ALL_EMISSION_SAMPLES // count, 1), _EMISSION_SAMPLES), UInt32)

    def add(i: UInt32, total: Vec3) -> tuple[UInt32, Vec3]:
        hit = Hit(Float(1), in_triangle(sampler.point(i, UInt32(0))), triangles, instances)
        arrival = Arrival(direction, UInt32(int(Ray.DIFFUSE)), UInt32(1))
        surface = materials.evaluate(indices, geometry.locate(hit, direction), arrival, Bool(True))
        return i + 1, total + dr.maximum(surface.emission, 0) / Float(samples)

    state = dr.zeros(UInt32, 2 * count), dr.zeros(Vec3, 2 * count)
    _, emission = dr.while_loop(state, lambda i, _: i < samples, add, mode="symbolic")
    outputs = [a, b - a, c - a, unit(cross), emission, dr.norm(cross) / 2]
    dr.eval(outputs)
    rows[:, : FRONT.stop] = np.concatenate([values.numpy() for values in outputs[:-1]]).T[::2]
    rows[:, SIZE] = outputs[-1].numpy()[::2]
    rows[:, BACK] = emission.numpy().T[1::2]
    visibility = np.repeat([model.visibility for model in models], [len(model.world_from_object) for model in models])
    rows[:, VISIBILITY] = visibility[instance] | Ray.SHADOW
    return rows, binding_of, offsets


def in_triangle(u: Vec2) -> Vec2:
    """Uniform barycentric coordinates."""
    root = dr.sqrt(u.x)
    return Vec2(root * (1 - u.y), root * u.y)
