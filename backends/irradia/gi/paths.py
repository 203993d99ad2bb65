"""The two steps of a light path, by Cycles' rules: flying to the next surface, and scattering there.

Pixels and the walks that measure the tokens take the same steps. A path ends early where it can
read the tokens; with none to read, this is a plain path tracer.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ..scene.data import Ray
from ..scene.surface import Surface
from . import sampler
from .arrays import Bool, Float, UInt32, Vec2, Vec3, dr, when
from .beacons import Beacons
from .bsdf import SINGULAR_PDF, Bsdf
from .geometry import Point
from .lights import heuristic
from .materials import Arrival
from .rays import FAR, Hit
from .stage import GLOWS, MATTE, SAMPLED, Stage, absorbed, crossing

# Where `Path.counts` keeps each kind of bounce.
DIFFUSE_SHIFT, GLOSSY_SHIFT, TRANSMISSION_SHIFT, TRANSPARENT_SHIFT = 0, 8, 16, 24
SHARP_PDF = 200.0  # above it, a ray resolves more than the world's lighting map holds


@dataclass
class Path:
    origin: Vec3
    direction: Vec3
    reach: Float
    behind: Float  # from the last bounce to `origin`, past transparent surfaces
    absorption: Vec3  # per metre, of all the media that it has entered
    throughput: Vec3
    unsteered: Float  # the throughput that Cycles would have, which knows no beacons, over this one
    pdf: Float  # of the last bounce
    least_pdf: Float
    spread: Float  # the angle of the cone that the ray stands for
    footprint: Float  # that cone's radius, in metres
    kind: UInt32  # as in Arrival
    counts: UInt32
    alive: Bool

    def count(self, shift: int) -> Float:
        return Float((self.counts >> shift) & 255)

    def along_the_ray(self) -> dict[str, Any]:
        """The fields that change with no bounce."""
        names = "origin", "reach", "behind", "absorption", "throughput", "footprint", "counts", "alive"
        return {name: getattr(self, name) for name in names}

    @property
    def depth(self) -> Float:
        return self.count(DIFFUSE_SHIFT) + self.count(GLOSSY_SHIFT) + self.count(TRANSMISSION_SHIFT)

    @property
    def arrival(self) -> Arrival:
        return Arrival(self.direction, self.kind, UInt32(self.depth), self.footprint, self.spread)


@dataclass
class Flight:
    hit: Hit
    lamps: Vec3  # radiance found on the way, times the throughput
    sky: Vec3


@dataclass
class Bounce:
    """What a surface adds to a path. Radiance includes the throughput."""

    emission: Vec3
    lamps: Vec3  # diffusely reflected, from lamps and glowing triangles
    sky: Vec3  # diffusely reflected, from the world
    specular: Vec3  # from both
    diffuse_albedo: Vec3
    specular_albedo: Vec3
    normal: Vec3
    roughness: Float
    diffuse_share: Vec3  # of the new throughput


def from_camera(origin: Vec3, direction: Vec3, reach: Float) -> Path:
    zero, sharp = Float(0), Float(SINGULAR_PDF)
    kind = UInt32(int(Ray.CAMERA))
    return Path(
        origin,
        direction,
        reach,
        zero,
        Vec3(0),
        Vec3(1),
        Float(1),
        sharp,
        sharp,
        zero,
        zero,
        kind,
        UInt32(0),
        Bool(True),
    )


def is_spent(stage: Stage, path: Path) -> Bool:
    """Whether the bounce limits allow the path nothing more than emission."""
    limits = stage.limits
    spent = (path.depth > limits.bounces) | (path.count(DIFFUSE_SHIFT) > limits.diffuse)
    return spent | (path.count(GLOSSY_SHIFT) > limits.glossy) | (path.count(TRANSMISSION_SHIFT) > limits.transmission)


def _clamping(stage: Stage, path: Path, radiance: Vec3, indirect: Bool) -> Float:
    """The factor that keeps a contribution within the scene's clamps."""
    limit = 3 * dr.select(indirect, stage.limits.clamp_indirect, stage.limits.clamp_direct)
    total = dr.sum(abs(radiance)) * path.unsteered
    return dr.select((limit > 0) & (total > limit), limit / total, 1)


def _found(stage: Stage, path: Path, radiance: Vec3, active: Bool) -> Vec3:
    """The contribution of emission that the path has run into."""
    radiance = radiance * path.throughput
    radiance *= _clamping(stage, path, radiance, path.depth > 1)
    return dr.select(active & dr.isfinite(dr.sum(radiance)), radiance, 0)


def fly(stage: Stage, path: Path, coherent: bool = False) -> Flight:
    """Traces the path's ray, and widens its footprint."""
    hit = stage.trace(path.origin, path.direction, path.reach, path.kind, path.alive, coherent)
    source, span = path.origin - path.direction * path.behind, Vec2(0, hit.distance) + path.behind
    lamps = stage.lights.passed(source, path.direction, span, path.kind, path.pdf, path.alive)

    def sky() -> Vec3:
        radiance, pdf = stage.world.seen(path.direction, path.least_pdf > SHARP_PDF, path.kind == int(Ray.CAMERA))
        return radiance * heuristic(path.pdf, pdf)

    escapes = path.alive & ~hit.found
    flight = Flight(
        hit, _found(stage, path, lamps, path.alive), _found(stage, path, when(escapes, sky, Vec3(0)), escapes)
    )
    flown = dr.select(hit.found, hit.distance, 0)
    path.footprint, path.throughput = (
        path.footprint + path.spread * flown,
        absorbed(path.throughput, path.absorption, flown),
    )
    path.alive = path.alive & hit.found
    return flight


def may_land(stage: Stage, path: Path, point: Point, cell: Float) -> Bool:
    """Whether the path is blurred enough to end here, on a patch of this size."""
    return path.alive & stage.has(point, MATTE) & (path.footprint > cell) & ~is_spent(stage, path)


def is_worth_shading(stage: Stage, path: Path, point: Point) -> Bool:
    return path.alive & ~(is_spent(stage, path) & stage.has(point, MATTE))


def leave(point: Point, direction: Vec3) -> Vec3:
    """Where a ray from the point starts."""
    return point.position + point.normal * dr.mulsign(point.margin, dr.dot(direction, point.normal))


def pass_through(stage: Stage, path: Path, point: Point, surface: Surface[Vec3]) -> Path:
    """The path on the far side of a transparent surface."""
    after = dr.copy(path)
    after.origin = leave(point, path.direction)
    after.behind, after.reach = path.behind + point.hit.distance, path.reach - point.hit.distance
    after.absorption = dr.maximum(path.absorption + crossing(point, surface), 0)
    after.counts = path.counts + (1 << TRANSPARENT_SHIFT)
    after.alive = path.alive & (path.count(TRANSPARENT_SHIFT) < stage.limits.transparent)
    return after


def scatter(
    stage: Stage, path: Path, point: Point, surface: Surface[Vec3], index: UInt32, seed: UInt32, beacons: Beacons
) -> tuple[Bounce, Path]:
    """Shades the point and picks the next ray. `index` and `seed` name the random numbers."""
    limits, lights = stage.limits, stage.lights
    blur = dr.select(limits.blur_glossy > 0, 0.5 * dr.safe_sqrt(1 - path.least_pdf / limits.blur_glossy), 0)
    caustics = Vec2(limits.reflective_caustics, limits.refractive_caustics)
    bsdf = Bsdf(surface, point, -path.direction, blur, dr.select((path.kind & int(Ray.DIFFUSE)) != 0, caustics, 1))
    pick, on_light, onward, (fresnel_u, roulette_u) = (sampler.point(index, seed + i) for i in range(4))

    def counted() -> Vec3:
        return lights.already_counted(point, path.direction, path.behind + point.hit.distance, path.pdf)

    glows = path.alive & stage.has(point, GLOWS)
    emission = dr.maximum(surface.emission, 0) - when(
        glows & stage.has(point, SAMPLED) & (path.pdf < SINGULAR_PDF), counted, Vec3(0)
    )
    spent, indirect = is_spent(stage, path), path.depth > 0
    lit = path.alive & bsdf.scatters & ~spent

    def add(group: UInt32, lamps: Vec3, sky: Vec3, specular: Vec3) -> tuple[UInt32, Vec3, Vec3, Vec3]:
        light, is_world = lights.choose(group, point, bsdf, pick, on_light, lit)
        matters = dr.max(abs(light.diffuse + light.specular)) > 0
        origin = leave(point, light.direction)
        # Aimed at the sampled point, and stopping short of the triangle that holds it.
        offset = point.position - origin + light.direction * dr.minimum(light.distance, 1e6)
        reach = dr.select(light.distance < 1e6, dr.norm(offset) * 0.9995 - 4 * point.margin, FAR)
        is_tested = matters & light.casts_shadow
        passing = stage.transmittance(origin, dr.normalize(offset), reach, Ray.SHADOW, is_tested, path.absorption)
        weight = path.throughput * dr.select(light.casts_shadow, passing, 1)
        # Cycles sends one shadow ray for all lights, so each of its samples is that much brighter.
        weight *= _clamping(stage, path, weight * (light.diffuse + light.specular) * lights.rarity, indirect)
        diffuse = weight * light.diffuse
        lamps, sky = lamps + dr.select(is_world, 0, diffuse), sky + dr.select(is_world, diffuse, 0)
        return group + 1, lamps, sky, specular + weight * light.specular

    state = UInt32(0), Vec3(0), Vec3(0), Vec3(0)
    _, lamps, sky, specular = dr.while_loop(
        state, lambda group, *_: lit & (group < lights.group_count), add, mode="symbolic"
    )

    direction, weights, kind, steering = bsdf.sample(onward, fresnel_u, beacons)
    weight = weights.diffuse + weights.specular
    shift = dr.select((kind & int(Ray.GLOSSY)) != 0, UInt32(GLOSSY_SHIFT), DIFFUSE_SHIFT)
    shift = dr.select((kind & int(Ray.TRANSMISSION)) != 0, TRANSMISSION_SHIFT, shift)
    passed = pass_through(stage, path, point, surface)
    bounced = Path(
        origin=leave(point, direction),
        direction=direction,
        reach=Float(FAR),
        behind=Float(0),
        absorption=dr.select((kind & int(Ray.TRANSMISSION)) != 0, passed.absorption, path.absorption),
        throughput=path.throughput,
        unsteered=path.unsteered * steering,
        pdf=weights.pdf,
        least_pdf=dr.minimum(path.least_pdf, weights.pdf),
        spread=dr.maximum(path.spread, dr.minimum(dr.rsqrt(dr.pi * weights.pdf), 1)),
        footprint=path.footprint,
        kind=kind,
        counts=path.counts + (UInt32(1) << shift),
        alive=lit,
    )
    after = dr.select(kind == 0, passed, bounced)
    survival = dr.select(path.depth > 1, dr.minimum(dr.sqrt(dr.max(path.throughput * weight)), 1), 1)
    after.throughput = path.throughput * weight / survival
    brightest = dr.max(after.throughput)
    after.alive &= (roulette_u < survival) & (brightest > 0) & dr.isfinite(brightest)

    share = dr.select(weight > 0, weights.diffuse / weight, 0)
    albedos = bsdf.diffuse_albedo, bsdf.specular_albedo
    return Bounce(
        _found(stage, path, emission, glows), lamps, sky, specular, *albedos, bsdf.normal, bsdf.roughness, share
    ), after
