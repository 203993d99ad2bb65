"""Generates what artists show on its own: products in a studio, cut-away rooms, and dioramas."""

from __future__ import annotations

import numpy as np

from ...scene.data import Aperture, Camera, Limits, Scene
from . import looks, shapes
from .looks import log_uniform
from .scenes import Set, looking, placement


def _products(built: Set) -> None:
    random = built.random
    for _ in range(random.integers(3, 12)):
        size = log_uniform(random, 0.3, 1.3)
        built.prop((*random.uniform(-1.2, 1.2, 2), random.uniform(0, 1) * built.chance(0.3)), size)
    crumbs = [
        placement(random.uniform((-1, -1, 0), (1, 1, 0.05)), (0.02, 0.02, 0.1), random.uniform(0, 6, 3))
        for _ in range(150)
    ]
    built.add(built.tube, built.any_material(), *crumbs * built.chance(0.3))


def _cut_away(built: Set) -> None:
    windows = built.random.integers(2, size=2).tolist()
    built.building((0, 0, 0), np.array([3.6, 3.6, 2.4]), windows, sides=2, roof=False)
    built.furnish(1.4, 1.4, int(built.random.integers(4, 10)))


def _diorama(built: Set) -> None:
    random = built.random
    for mesh in (shapes.tuft(random), shapes.rock(random), shapes.foliage(random), shapes.tube(0.01)):
        sizes = [log_uniform(random, 0.15, 1) for _ in range(random.integers(1, 14))]
        spots = [
            placement((*random.uniform(-1.8, 1.8, 2), s / 2), (s, s, s), (0, 0, random.uniform(0, 6))) for s in sizes
        ]
        built.add(mesh, int(random.choice(built.palette)), *spots)


def generate(seed: int) -> tuple[Scene, Camera]:
    """A scene, and a camera with a square window."""
    built = Set(seed, looks.finished)
    random = built.random
    built.props += [shapes.ring(random.uniform(0.04, 0.2)), shapes.rock(random), shapes.ball(0.12)]
    floor = (looks.finished if built.chance(0.5) else looks.opaque)(random, pale=built.chance(0.6))
    built.add(built.sheet, built.use(floor), placement((0, 0, 0), (4.5 if built.chance(0.3) else 100,) * 3))
    (_products, _products, _cut_away, _diorama)[random.integers(4)](built)
    for _ in range(random.integers(1, 4)):
        built.lamp(random.uniform((-3, -3, 2), (3, 3, 5)), log_uniform(random, 100, 1000))
    for _ in range(random.integers(1, 5) * built.chance(0.5)):  # bulbs, neon tubes and screens
        size = [log_uniform(random, 0.03, 0.1 if built.chance(0.6) else 1.2) for _ in range(3)]
        glow = built.use(looks.glowing(random, log_uniform(random, 2, 60)))
        built.add(built.box, glow, placement(random.uniform((-1.5, -1.5, 0.1), (1.5, 1.5, 1.8)), size))
    if built.chance(0.25):
        built.sun(log_uniform(random, 1, 8))
    eye, half = random.uniform((-7, 4, 1), (-2, 7, 6)), random.uniform(0.16, 0.33)
    lens = Aperture(log_uniform(random, 0.02, 0.12), float(np.linalg.norm(eye))) if built.chance(0.12) else Aperture()
    camera = Camera(looking(eye, (0, 0, 0.6)), (-half, half, -half, half), clip_m=(0.05, 500), aperture=lens)
    return Scene(
        built.models, built.materials, built.lamps, looks.sky(random, log_uniform(random, 0.02, 1.2)), Limits()
    ), camera
