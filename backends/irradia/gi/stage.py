"""A scene on the device: its tables, kept in step with edits, and what rays ask of it."""

from __future__ import annotations

from dataclasses import asdict
from types import SimpleNamespace
from typing import Any

import numpy as np

from ..scene.data import Material, Ray, Scene
from ..scene.program import may_have, without_strength
from ..scene.surface import FIELDS, Surface
from . import interrupt
from .arrays import Bool, Float, UInt32, Vec3, dr, integers, uniform, when
from .emitters import triangle_rows
from .geometry import Geometry, Point
from .lights import Lights
from .materials import Arrival, Materials
from .microfacet import albedo_table
from .rays import FAR, Hit, Rays
from .world import World

# Traits of a material.
GLOWS, TRANSPARENT, MATTE, SAMPLED = 1, 2, 4, 8
MAX_BOUNCES = 250  # a path counts each kind in one byte


def _traits(material: Material) -> int:
    """MATTE: tokens can stand for the light that leaves it, as it varies little with direction."""
    glows, clear = may_have(material, "emission"), may_have(material, "transparent")
    roughness, *_, register = material.values[FIELDS.index("roughness")]
    shiny = may_have(material, "metal_edge") or material.values[FIELDS.index("dielectric_f0"), :3].max() > 0.2
    mirror = shiny and register < 0 and roughness < 0.5
    matte = not (glows or clear or mirror or may_have(material, "glass_refraction"))
    return GLOWS * glows | TRANSPARENT * clear | MATTE * matte | SAMPLED * (glows and material.is_sampled)


class Stage:
    def __init__(self) -> None:
        self._shared = albedo_table(), interrupt.FLAG  # what else its kernels read, for `replayed`
        self.geometry, self._rays = Geometry(), Rays()
        self._materials: Materials | None = None
        self._key = self._world_key = ""

    def update(self, scene: Scene, afresh: bool = False) -> bool:
        """Returns whether anything changed."""
        key = scene.key
        if key == self._key:
            return False
        models = scene.models
        self._materials = materials = Materials(scene.materials or [scene.world], self.geometry, self._materials)
        self.geometry.update(models, materials.attribute_names)
        traits = np.array([_traits(material) for material in scene.materials], int)
        slots = [np.array(model.materials[: model.mesh.slot_count]) for model in models]
        self._rays.update(models, [bool((traits[used] & TRANSPARENT).any()) for used in slots], afresh)
        tiled = (np.tile(used, len(model.world_from_object)) for model, used in zip(models, slots, strict=True))
        bound = np.concatenate([np.zeros(0, int), *tiled])
        self._bound = integers(bound << 4 | traits[bound])

        sky, strength = without_strength(scene.world)
        if (world_key := sky.key) != self._world_key:
            self.world, self._world_key = World(sky), world_key
        self.world.strength = uniform(strength)
        self.lights = Lights(
            scene.lamps, triangle_rows(models, traits & SAMPLED, self.geometry, materials), self.world, scene.limits
        )
        self.settings = scene.limits
        limits = {name: min(v, MAX_BOUNCES) if isinstance(v, int) else v for name, v in asdict(scene.limits).items()}
        self.limits = SimpleNamespace(**{name: uniform(float(value)) for name, value in limits.items()})
        self._key = key
        return True

    def material(self, point: Point) -> UInt32:
        return dr.gather(UInt32, self._bound, point.binding) >> 4

    def has(self, point: Point, trait: int) -> Bool:
        return (dr.gather(UInt32, self._bound, point.binding) & trait) != 0

    def surface(self, point: Point, arrival: Arrival, active: Bool) -> Surface[Vec3]:
        assert self._materials
        return self._materials.evaluate(self.material(point), point, arrival, active)

    def _nearest_loose(self, origin: Vec3, direction: Vec3, reach: Float, kind: UInt32, active: Bool) -> Hit:
        """Passes through the objects that this kind of ray cannot see."""

        def advance(start: Float, _: Hit, searching: Bool) -> tuple[Float, Hit, Bool]:
            hit = self._rays.nearest_loose(origin + direction * start, direction, reach - start, Bool(True))
            hidden = hit.found & ((dr.gather(UInt32, self.geometry.visibility, hit.instance) & kind) == 0)
            hit.distance = dr.select(hit.found, hit.distance + start, FAR)
            return just_beyond(origin, hit.distance), hit, hidden

        state = (
            Float(0),
            Hit(Float(FAR), dr.zeros(Hit).barycentric, UInt32(0), UInt32(0)),
            active & self._rays.has_loose,
        )
        return dr.while_loop(state, lambda _, __, searching: searching, advance, mode="symbolic")[1]

    def trace(self, origin: Vec3, direction: Vec3, reach: Float, kind: UInt32, active: Bool, coherent: bool) -> Hit:
        merged = self._rays.nearest_merged(origin, direction, reach, active, coherent)
        loose = self._nearest_loose(origin, direction, dr.minimum(reach, merged.distance), kind, active)
        return dr.select(loose.found, loose, merged)

    def transmittance(
        self, origin: Vec3, direction: Vec3, reach: Float, kind: Ray, active: Bool, absorption: Vec3 = 0.0
    ) -> Vec3:
        """How much light passes along a segment, through transparent surfaces, from a medium of this `absorption`."""
        ray = UInt32(int(kind))

        def advance(start: Float, passing: Vec3, medium: Vec3, layers: Float, _: Bool) -> tuple[Any, ...]:
            hit = self._nearest_loose(origin + direction * start, direction, reach - start, ray, Bool(True))

            def through() -> tuple[Vec3, Vec3]:
                point = self.geometry.locate(hit, direction)

                clear = self.has(point, TRANSPARENT) & (layers < self.limits.transparent)

                def shaded() -> tuple[Vec3, Vec3]:
                    surface = self.surface(point, Arrival(direction, ray, UInt32(0)), clear)
                    return dr.maximum(surface.transparent, 0), crossing(point, surface)

                return when(clear, shaded, (Vec3(0), Vec3(0)))

            share, change = when(hit.found, through, (Vec3(1), Vec3(0)))
            passing = absorbed(passing * share, medium, dr.select(hit.found, hit.distance, 0))
            goes_on = hit.found & (dr.max(passing) > 0)
            return (
                just_beyond(origin, start + hit.distance),
                passing,
                dr.maximum(medium + change, 0),
                layers + 1,
                goes_on,
            )

        free = active & ~self._rays.blocked_by_merged(origin, direction, reach, active)
        state = Float(0), dr.select(free, Vec3(1), 0), Vec3(absorption), Float(0), free & self._rays.has_loose
        return dr.while_loop(state, lambda *state: state[-1], advance, mode="symbolic")[1]


def crossing(point: Point, surface: Surface[Vec3]) -> Vec3:
    """What passing a surface adds to the absorption. Media add up where they overlap, as a drink and its glass do."""
    return dr.select(point.backfacing, -surface.absorption, surface.absorption)


def absorbed(light: Vec3, absorption: Vec3, distance: Float) -> Vec3:
    return light * when(dr.max(absorption) > 0, lambda: dr.exp(-absorption * distance), Vec3(1))


def just_beyond(origin: Vec3, distance: Float) -> Float:
    """A distance along a ray that is past `distance` by more than rounding errors."""
    return distance + 4e-6 * (distance + dr.max(abs(origin))) + 1e-7
