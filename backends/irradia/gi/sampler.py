"""Owen-scrambled Sobol points (Burley 2020).

Any aligned run of 2ᵏ indices is stratified. Pixels take their indices in Z order (Ahmed and Wonka
2020), so a neighbourhood is stratified as a whole and its noise cancels in the decoder.
"""

from __future__ import annotations

from .arrays import Float, UInt32, Vec2, dr


def mix(value: UInt32) -> UInt32:
    """An integer hash."""
    value = (value ^ (value >> 16)) * 0x7FEB352D
    value = (value ^ (value >> 15)) * 0x846CA68B
    return value ^ (value >> 16)


def _scramble(bits: UInt32, seed: UInt32) -> UInt32:
    """Flips each bit by a hash of the bits below it."""
    bits ^= bits * 0x3D20ADEA
    bits = (bits + seed) * ((seed >> 16) | 1)
    bits ^= bits * 0x05526C56
    return bits ^ (bits * 0x53A22864)


def point(index: UInt32, seed: UInt32) -> Vec2:
    """Point `index` in [0, 1)² of the sequence that `seed` names."""
    seed = mix(seed)
    first = second = dr.brev(_scramble(dr.brev(index), seed))
    # Sobol's second matrix is Pascal's triangle modulo 2.
    for shift, mask in ((1, 0x55555555), (2, 0x33333333), (4, 0x0F0F0F0F), (8, 0x00FF00FF), (16, 0xFFFF)):
        second = second ^ ((second >> shift) & mask)
    x, y = _scramble(first, mix(seed + 1)), _scramble(second, mix(seed + 2))
    return Vec2(Float(dr.brev(x) >> 8), Float(dr.brev(y) >> 8)) * 2.0**-24


def z_order(x: UInt32, y: UInt32) -> UInt32:
    def spread(bits: UInt32) -> UInt32:
        for shift, mask in ((8, 0x00FF00FF), (4, 0x0F0F0F0F), (2, 0x33333333), (1, 0x55555555)):
            bits = (bits | (bits << shift)) & mask
        return bits

    return spread(x) | (spread(y) << 1)
