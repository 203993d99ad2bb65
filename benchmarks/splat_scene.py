"""A made-up stand-in for a trained capture, of any size."""

from __future__ import annotations

import numpy as np

from irradia.splats.data import Splats, unit


def captured_room(count: int) -> Splats:
    """Flat, mostly faint splats of degree 3, on a floor and on balls around the origin. Up is -Y."""
    rng, splats = np.random.default_rng(0), Splats.empty(count, 3)
    directions = rng.normal(size=(count, 3))
    ball = rng.integers(0, 40, count)
    centres, radii = rng.uniform(-1.5, 1.5, (40, 3)) * (1, 0.3, 1), rng.uniform(0.1, 0.4, (40, 1))
    splats.positions[:] = centres[ball] + radii[ball] * directions / np.linalg.norm(directions, axis=1, keepdims=True)
    splats.positions[: count // 3] = rng.uniform(-3, 3, (count // 3, 3)) * (1, 0, 1) + (0, 0.8, 0)
    splats.scales[:] = 3 / count**0.5 * np.exp(rng.normal(0, 0.7, (count, 3))) * (1, 1, 0.2)
    splats.rotations[:], splats.opacities[:] = unit(rng.normal(size=(count, 4))), rng.beta(0.7, 0.9, count)
    splats.sh[0] = np.sin(3 * splats.positions) + rng.normal(0, 0.3, (count, 3))
    splats.sh[1:] = 0.05 * rng.standard_normal((15, count, 3), np.float32)
    return splats[rng.permutation(count)]
