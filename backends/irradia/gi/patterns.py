"""The random fields behind Blender's procedural textures, in one to four dimensions.

Dimensions and modes are data, and neighbours are visited in loops, so each field is in a kernel once.
Unused coordinates are zero.
"""

from __future__ import annotations

from dataclasses import dataclass

from ..scene import hashes
from ..scene.expression import Cells, Fractal
from .arrays import Bool, Float, Int32, UInt32, Vec3, Vec4, dr, when

_PERIOD = 1e5  # noise repeats, to keep its precision
_FAR = 1e30


def _used(vector: Vec4, dimensions: UInt32) -> Vec4:
    return Vec4(*(dr.select(dimensions > axis, part, 0) for axis, part in enumerate(vector)))


def _by_dimensions(dimensions: UInt32, *values: object) -> Float:
    low, high = dr.select(dimensions == 1, *values[:2]), dr.select(dimensions == 3, *values[2:])
    return dr.select(dimensions < 3, low, high)


def _hash(words: list[UInt32], count: UInt32) -> UInt32:
    state = hashes.begin(words, count)
    return hashes.finish(when(count == 4, lambda: hashes.extend(state, words[3]), state))


def white(point: Vec4, dimensions: UInt32) -> Vec3:
    """Three random numbers from the bits of a point."""
    x, y, z, w = point = _used(point, dimensions)

    def add(channel: UInt32, color: Vec3) -> tuple[UInt32, Vec3]:
        longer = Vec4(*(dr.select(dimensions == axis, Float(channel), part) for axis, part in enumerate(point)))
        shuffled = dr.select(channel == 1, Vec4(z, x, w, y), Vec4(w, z, y, x))
        key = dr.select(channel == 0, point, dr.select(dimensions == 4, shuffled, longer))
        count = dr.minimum(dimensions + dr.minimum(channel, 1), 4)
        value = Float(_hash([dr.reinterpret_array(UInt32, part) for part in key], count)) * hashes.TO_UNIT
        return channel + 1, Vec3(color.y, color.z, value)

    return dr.while_loop((UInt32(0), Vec3(0)), lambda channel, _: channel < 3, add, mode="symbolic")[1]


def brick_tint(row: Float, column: Float) -> Float:
    word = ((UInt32(Int32(row)) << 16) + (UInt32(Int32(column)) & 0xFFFF) + 1013) & 0x7FFFFFFF
    word ^= word >> 13
    return Float((word * (word * word * 60493 + 19990303) + 1376312589) & 0x7FFFFFFF) * 2.0**-31


def _slope(bits: UInt32, offset: Vec4, dimensions: UInt32) -> Float:
    """Perlin's gradients, scaled so that the noise spans -1 to 1."""
    x, y, z, w = offset
    low, high = bits & 15, bits & 31

    def signed(value: Float, bit: int) -> Float:
        return dr.select((bits & bit) != 0, -value, value)

    line = signed(Float((bits & 7) + 1), 8) * x
    swapped = (bits & 4) != 0
    plane = signed(dr.select(swapped, y, x), 1) + signed(2 * dr.select(swapped, x, y), 2)
    space = signed(dr.select(low < 8, x, y), 1) + signed(dr.select(low < 4, y, dr.select((low & 13) == 12, x, z)), 2)
    beyond = signed(dr.select(high < 24, x, y), 1) + signed(dr.select(high < 16, y, z), 2)
    beyond += signed(dr.select(high < 8, z, w), 4)
    return _by_dimensions(dimensions, line * 0.25, plane * 0.6616, space * 0.982, beyond * 0.8344)


def _perlin(point: Vec4, dimensions: UInt32) -> Float:
    point = point - dr.trunc(point * (1 / _PERIOD)) * _PERIOD
    cell = dr.floor(point)
    local = point - cell
    eased = local * local * local * (local * (local * 6 - 15) + 10)
    words = [UInt32(Int32(part)) for part in cell]

    def add(corner: UInt32, total: Float) -> tuple[UInt32, Float]:
        sides = [(corner >> axis) & 1 for axis in range(4)]
        bits = _hash([word + side for word, side in zip(words, sides, strict=True)], dimensions)
        far = Vec4(*map(Float, sides))
        return corner + 1, total + dr.prod(abs(1 - far - eased)) * _slope(bits, local - far, dimensions)

    state = UInt32(0), Float(0)
    return dr.while_loop(state, lambda corner, _: (corner >> dimensions) == 0, add, mode="symbolic")[1]


def noise(point: Vec4, dimensions: UInt32, kind: UInt32, detail: Float, roughness: Float, shape: Vec3) -> Float:
    """Octaves of Perlin noise, joined as a `Fractal`. `shape` holds the lacunarity, offset and gain."""
    lacunarity, offset, gain = shape

    def pick(cases: dict[Fractal, Float], otherwise: Float) -> Float:
        for case, value in cases.items():
            otherwise = dr.select(kind == int(case), value, otherwise)
        return otherwise

    def add(octave: Float, point: Vec4, levels: Vec4, result: Float) -> tuple[Float, Vec4, Vec4, Float]:
        value, weight, amplitude, amplitudes = levels
        signal = _perlin(point, dimensions)
        lifted, ridge = (signal + offset) * amplitude, dr.square(offset - abs(signal)) * weight
        scale = dr.select(octave == 0, 1, value)
        values = {
            Fractal.MULTIFRACTAL: scale * (1 + signal * amplitude),
            Fractal.HETERO_TERRAIN: value + scale * lifted,
            Fractal.HYBRID_MULTIFRACTAL: value + weight * lifted,
            Fractal.RIDGED_MULTIFRACTAL: value + ridge * amplitude,
        }
        value, amplitudes = pick(values, value + signal * amplitude), amplitudes + amplitude
        weight = dr.clip(gain * pick({Fractal.RIDGED_MULTIFRACTAL: ridge}, weight * lifted), 0, 1)
        share = dr.minimum(detail - octave + 1, 1)
        share = pick({Fractal.RIDGED_MULTIFRACTAL: dr.floor(share)}, share)
        result = dr.lerp(result, pick({Fractal.NORMALIZED: 0.5 * value / amplitudes + 0.5}, value), share)
        return octave + 1, point * lacunarity, Vec4(value, weight, amplitude * roughness, amplitudes), result

    state = Float(0), _used(point, dimensions), Vec4(0, 1, 1, 0), Float(0)
    return dr.while_loop(state, lambda octave, *_: octave < detail + 1, add, mode="symbolic")[-1]


def _permuted(cell: Vec4, dimensions: UInt32) -> Vec4:
    """The PCG hashes of Jarzynski and Olano (2020), on signed words, for two to four dimensions."""
    x, y, z, w = (Int32(part) * 1664525 + 1013904223 for part in cell)
    is_flat, is_solid = dimensions == 2, dimensions == 3
    for is_first in (True, False):
        x += y * dr.select(is_flat, 1664525, dr.select(is_solid, z, w))
        y += x * dr.select(is_flat, 1664525, z)
        z += x * y
        w += y * z
        x, y, z, w = (word ^ (word >> 16) if is_first else word & 0x7FFFFFFF for word in (x, y, z, w))
    return Vec4(*map(Float, (x, y, z, w))) * 2.0**-31


@dataclass
class _Site:
    distance: Float
    offset: Vec4  # of its cell, from the point's
    place: Vec4  # from the corner of the point's cell
    color: Vec3


def voronoi(
    point: Vec4, dimensions: UInt32, flags: UInt32, randomness: Float, smoothness: Float, exponent: Float
) -> Vec3:
    """One octave. The flags of `Cells` choose the feature, the metric and the output."""

    def has(flag: int) -> Bool:
        return (flags & int(flag)) != 0

    point = _used(point, dimensions)
    cell = dr.floor(point)
    local, reach = point - cell, dr.select(has(Cells.SMOOTH), Float(2), 1)
    first = _used(Vec4(-reach), dimensions)

    def site(offset: Vec4) -> _Site:
        def by_words() -> tuple[Vec4, Vec3]:
            jitter = _permuted(cell + offset, dimensions)
            return jitter, when(dimensions == 2, lambda: _permuted(cell + offset, UInt32(3)).xyz, jitter.xyz)

        def by_bits() -> tuple[Vec4, Vec3]:
            color = white(cell + offset, dimensions)
            return Vec4(*color, color.x), color

        jitter, color = dr.if_stmt((), has(Cells.HASH_BITS), by_bits, by_words, mode="symbolic")
        place = offset + _used(jitter, dimensions) * randomness
        apart = abs(place - local)
        distance = dr.select(has(Cells.MANHATTAN), dr.sum(apart), dr.norm(apart))
        distance = dr.select(has(Cells.CHEBYCHEV), dr.max(apart), distance)
        powered = when(has(Cells.MINKOWSKI), lambda: dr.sum(dr.maximum(apart, 1e-30) ** exponent), distance)
        distance = when(has(Cells.MINKOWSKI), lambda: powered ** dr.rcp(exponent), distance)
        return _Site(distance, offset, place, color)

    def visit(sweep: UInt32, offset: Vec4, near: _Site, second: _Site, gap: Float) -> tuple[object, ...]:
        """A second sweep measures from the nearest site to its edges, or to its neighbours."""
        is_again = sweep == 1
        found = site(offset + dr.select(is_again & has(Cells.RADIUS), near.offset, 0))
        between = found.place - near.place
        length = dr.norm(between)
        to_edge = dr.dot((found.place + near.place) / 2 - local, between) / length
        gap = dr.select(
            is_again & (length > 0.01), dr.minimum(gap, dr.select(has(Cells.EDGE), to_edge, length / 2)), gap
        )

        is_nearer = ~is_again & (found.distance < near.distance)
        second = dr.select(is_nearer, near, dr.select(found.distance < second.distance, found, second))
        nearest = dr.select(is_nearer, found, near)
        near = when(has(Cells.SMOOTH) & (near.distance < _FAR), lambda: _blended(near, found, smoothness), nearest)

        carries, parts = Bool(True), []
        for part, start in zip(offset, first, strict=True):
            wraps = carries & (part >= -start)
            parts.append(dr.select(wraps, start, dr.select(carries, part + 1, part)))
            carries = wraps
        return dr.select(carries, sweep + 1, sweep), Vec4(parts), near, second, gap

    sweeps = dr.select(has(Cells.EDGE | Cells.RADIUS), UInt32(2), 1)
    nothing = _Site(Float(_FAR), Vec4(0), Vec4(0), Vec3(0))
    state = UInt32(0), Vec4(first), nothing, dr.copy(nothing), Float(_FAR)
    *_, near, second, gap = dr.while_loop(state, lambda sweep, *_: sweep < sweeps, visit, mode="symbolic")
    chosen = dr.select(has(Cells.SECOND), second, near)
    position = _used(chosen.place + cell, dimensions)
    value = dr.select(has(Cells.COLOR), chosen.color, dr.select(sweeps == 2, gap, chosen.distance))
    return dr.select(has(Cells.POSITION), position.xyz, dr.select(has(Cells.W), position.w, value))


def _blended(sofar: _Site, found: _Site, smoothness: Float) -> _Site:
    """A smooth minimum."""
    share = dr.clip(0.5 + 0.5 * (sofar.distance - found.distance) / dr.maximum(smoothness, 1e-9), 0, 1)
    share = share * share * (3 - 2 * share)
    dip = smoothness * share * (1 - share)
    lesser = dip / (1 + 3 * smoothness)
    return _Site(
        dr.lerp(sofar.distance, found.distance, share) - dip,
        sofar.offset,
        dr.lerp(sofar.place, found.place, share) - lesser,
        dr.lerp(sofar.color, found.color, share) - lesser,
    )
