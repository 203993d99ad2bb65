"""Generates scenes: furnished rooms with windows, streets, and objects on a backdrop."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from ...scene.data import Array, Camera, Lamp, Limits, Material, Mesh, Model, Scene
from . import looks, shapes
from .looks import log_uniform

Triple = Sequence[float] | Array


def placement(position: Triple, size: Triple = (1, 1, 1), euler: Triple = (0, 0, 0)) -> Array:
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = Rotation.from_euler("xyz", euler).as_matrix() * size, position
    return matrix


def looking(eye: Triple, target: Triple) -> Array:
    """The matrix of a camera or lamp at `eye`."""
    x, y, z = np.subtract(target, eye)
    return placement(eye, euler=(np.arctan2(np.hypot(x, y), -z), 0, np.arctan2(-x, y)))


class Set:
    """A scene under construction."""

    def __init__(self, seed: int, opaque: Callable[..., Material]) -> None:
        self.opaque = opaque
        self.random = random = np.random.default_rng(seed)
        self.materials: list[Material] = []
        self.models: list[Model] = []
        self.lamps: list[Lamp] = []
        self.box, self.tube, self.sheet = shapes.box(), shapes.tube(), shapes.sheet()
        self.props = [self.box, shapes.ball(), shapes.ball(0.3), shapes.vase(random), shapes.vase(random)]
        self.palette = [self.use(self.opaque(random)) for _ in range(10)]
        self.glass, self.clear = self.use(looks.glass(random)), self.use(looks.see_through(random))

    def use(self, material: Material) -> int:
        self.materials.append(material)
        return len(self.materials) - 1

    def any_material(self) -> int:
        return int(self.random.choice([*self.palette, *self.palette, self.glass, self.clear]))

    def add(self, mesh: Mesh, material: int, *matrices: Array) -> None:
        if matrices:
            self.models.append(Model(str(len(self.models)), mesh, [material], np.array(matrices, np.float32)))

    def chance(self, probability: float) -> bool:
        return bool(self.random.random() < probability)

    def prop(self, foot: Triple, size: float) -> None:
        extent = size * self.random.uniform(0.5, 1.5, 3)
        mesh = shapes.foliage(self.random) if self.chance(0.1) else self.props[self.random.integers(len(self.props))]
        spot = placement(np.add(foot, (0, 0, extent[2] / 2)), extent, (0, 0, self.random.uniform(0, 6)))
        self.add(mesh, self.any_material(), spot)

    def furniture(self, foot: Triple) -> None:
        """A table, chair, shelf, railing or flight of steps, perhaps repeated in rows."""
        random = self.random
        width, depth, height = random.uniform((0.4, 0.3, 0.4), (1.8, 0.9, 1.0))
        thick, kind = log_uniform(random, 0.015, 0.08), random.integers(4)
        corners = [(x * width * 0.45, y * depth * 0.45) for x in (-1, 1) for y in (-1, 1)]
        if kind == 0:
            slabs = [placement((0, 0, height), (width, depth, thick))]
            slabs += [placement((0, depth / 2, height * 1.5), (width, thick, height * 0.4))] * self.chance(0.5)
        elif kind == 1:
            height *= 2
            slabs = [placement((0, 0, z), (width, depth, thick)) for z in np.linspace(0.1, height, 5)]
            slabs += [placement((0, depth / 2, height / 2), (width, thick, height))]
        elif kind == 2:
            corners = [(x, 0) for x in np.arange(-width, width, random.uniform(0.08, 0.25))]
            slabs = [placement((0, 0, height), (2 * width, 2 * thick, thick))]
        else:
            corners = []
            slabs = [
                placement((0, 0.25 * i, 0.09 + 0.18 * i), (width, 0.3, 0.179)) for i in range(random.integers(3, 12))
            ]
        legs = [placement((x, y, height / 2), (thick, thick, height)) for x, y in corners]
        whole = placement(foot, euler=(0, 0, random.choice([0, np.pi / 2, random.uniform(0, 6)])))
        rows, columns = random.integers(1, 4, 2) if self.chance(0.25) else (1, 1)
        copies = [
            whole @ placement((i * (width + 0.5), j * (depth + 0.7), 0)) for i in range(rows) for j in range(columns)
        ]
        self.add(self.box, int(random.choice(self.palette)), *(copy @ slab for copy in copies for slab in slabs))
        leg = self.tube if self.chance(0.6) else self.props[3]
        self.add(leg, int(random.choice(self.palette)), *(copy @ part for copy in copies for part in legs))
        for _ in range(random.integers(4) * (kind < 2)):
            top = whole @ (width * random.uniform(-0.4, 0.4), 0, height + thick / 2, 1)
            self.prop(top[:3], log_uniform(random, 0.08, 0.35))

    def furnish(self, half_width: float, half_depth: float, count: int) -> None:
        for _ in range(count):
            foot = self.random.uniform(-0.9, 0.9, 3) * (half_width, half_depth, 0)
            if self.chance(0.55):
                self.furniture(foot)
            else:
                self.prop(foot, log_uniform(self.random, 0.2, 1.2))

    def wall(self, frame: Array, length: float, height: float, material: int, windows: int) -> None:
        """Along the frame's X, standing on its origin, with the inside towards its Y."""
        random, thick = self.random, self.random.uniform(0.05, 0.3)
        sill, lintel = random.uniform(0.05, 0.4) * height, random.uniform(0.7, 0.93) * height
        bay = length / max(windows, 1)
        opening = bay * random.uniform(0.25, 0.85) * (windows > 0)

        def piece(x: float, z: float, wide: float, tall: float, deep: float, y: float = 0.0) -> Array:
            return frame @ placement((x, y, z), (wide, deep, tall))

        solid = [piece(0, (low + high) / 2, length, high - low, thick) for low, high in ((0, sill), (lintel, height))]
        middle, tall = (sill + lintel) / 2, lintel - sill
        solid += [
            piece(x, middle, bay - opening, tall, thick)
            for x in np.linspace(-length / 2, length / 2, max(windows, 1) + 1)
        ]
        self.add(self.box, material, *solid)
        bars = [
            piece(0, z, length, random.uniform(0.03, 0.15), thick + random.uniform(0.02, 0.15))
            for z in (0.05, height - 0.05)
        ]
        bars += [piece(0, z, length, 0.02, thick + 0.04) for z in np.arange(0.2, sill, random.uniform(0.08, 1.5))]
        panes, pane = [], self.glass if self.chance(0.4) else self.clear
        for x in (np.arange(windows) + 0.5) * bay - length / 2:
            bars += [
                piece(x + at * opening, middle, 0.04, tall, 0.06)
                for at in np.linspace(-0.5, 0.5, random.integers(2, 5))
            ]
            bars += [piece(x, z, opening, 0.04, 0.05) for z in np.linspace(sill, lintel, random.integers(2, 5))]
            panes.append(piece(x, middle, opening, tall, 0.01))
            if self.chance(0.15):
                self.add(shapes.drape(random), self.any_material(), piece(x + opening / 2, middle, 0.7, tall, 0.1, 0.3))
        self.add(self.box, material if self.chance(0.4) else int(random.choice(self.palette)), *bars)
        self.add(self.box, pane, *(panes if self.chance(0.2) else []))
        for _ in range(random.integers(4) * (not windows)):
            x, z = random.uniform(-0.4, 0.4) * length, random.uniform(0.3, 0.7) * height
            look, (wide, high) = self.any_material(), random.uniform(0.2, 1.5, 2)
            self.add(self.box, look, piece(x, z, wide, high, random.uniform(0.02, 0.4), thick / 2))

    def building(self, centre: Triple, size: Array, windows: Sequence[int], sides: int = 4, roof: bool = True) -> None:
        paint = self.use(self.opaque(self.random, pale=self.chance(0.8)))
        for side in range(sides):
            length, reach = size[side % 2], size[1 - side % 2] / 2
            frame = placement(centre, euler=(0, 0, side * np.pi / 2)) @ placement((0, -reach, 0))
            self.wall(frame, length, size[2], paint, windows[side])
        if roof:
            lid = placement(np.add(centre, (0, 0, size[2] + 0.05)), (size[0] + 0.8, size[1] + 0.8, 0.1))
            self.add(self.box, self.use(self.opaque(self.random, pale=True)), lid)

    def lamp(self, position: Array, watts: float) -> None:
        random = self.random
        red, green, blue = (watts * channel for channel in looks.color(random, 0.9, 1, 0.6))
        aim = looking(position, position + random.normal(0, 1, 3) * self.chance(0.5) - (0, 1e-3, 0.7))
        kind = random.integers(5)
        if kind == 0:
            size = log_uniform(random, 0.1, 1.5)
            glow = self.use(looks.glowing(random, watts / (10 * size**2)))
            self.add(self.sheet if self.chance(0.5) else self.props[1], glow, aim @ placement((0, 0, 0), (size,) * 3))
        elif kind < 3:
            sides = log_uniform(random, 0.1, 2.5), log_uniform(random, 0.1, 2.5)
            self.lamps.append(Lamp("RECTANGLE", aim, (red / 3, green / 3, blue / 3), size=sides))
        else:
            spot = self.chance(0.3)
            shape = {
                "radius": log_uniform(random, 0.01, 0.15),
                "cone": random.uniform(0.6, 2.2),
                "blend": random.random(),
            }
            self.lamps.append(Lamp("SPOT" if spot else "POINT", aim, (red, green, blue), **shape))  # type: ignore[arg-type]
            if not spot and self.chance(0.6):
                shade = aim @ placement((0, 0, 0), random.uniform(0.35, 0.6) * np.ones(3))
                self.add(shapes.tube(random.uniform(0.1, 0.7)), int(random.choice(self.palette)), shade)

    def sun(self, strength: float) -> None:
        source = (*self.random.normal(0, 1, 2), self.random.uniform(0.2, 1.2))
        red, green, blue = (strength * channel for channel in looks.color(self.random, 0.9, 1, 0.4))
        self.lamps.append(
            Lamp("SUN", looking(source, (0, 0, 0)), (red, green, blue), radius=log_uniform(self.random, 0.004, 0.1))
        )


def generate(seed: int, opaque: Callable[..., Material] = looks.opaque) -> tuple[Scene, Camera]:
    """A scene, and a camera with a square window. `opaque` makes most of its materials."""
    built = Set(seed, opaque)
    random, kind = built.random, built.random.random()
    built.add(built.sheet, built.use(opaque(random, pale=built.chance(0.4))), placement((0, 0, 0), (200, 200, 1)))
    daylight = built.chance(0.6) or 0.65 < kind < 0.85
    if kind < 0.65:
        size = random.uniform((3, 3, 2.4), (9, 9, 4.5))
        windows = random.integers(1, 4, 4) * (random.random(4) < 0.35)
        windows[0] += daylight and not windows.any()
        built.building((0, 0, 0), size, windows.tolist())
        built.furnish(size[0] / 2, size[1] / 2, int(size[0] * size[1] * random.uniform(0.15, 0.6)) + 2)
        for _ in range(random.integers(2) if daylight else random.choice([1, 1, 2, 3, 5, 12])):
            built.lamp(random.uniform((-0.42, -0.42, 0.35), (0.42, 0.42, 0.92)) * size, log_uniform(random, 20, 300))
        eye = random.uniform((0.25, 0.25, 0.35), (0.44, 0.44, 0.7)) * size * (*random.choice([-1, 1], 2), 1)
        target = random.uniform((-0.2, -0.2, 0.1), (0.2, 0.2, 0.5)) * size
    else:
        if kind < 0.85:
            for _ in range(random.integers(1, 5)):
                centre, size = random.uniform(-5, 5, 3) * (1, 1, 0), random.uniform((3, 3, 2.5), (7, 7, 4))
                for floor in range(random.integers(1, 4)):
                    built.building(centre + (0, 0, floor * (size[2] + 0.1)), size, random.integers(1, 4, 4).tolist())
            extent = 9.0
        else:
            extent = random.uniform(1.2, 3)
            built.building(
                (0, 0, 0), np.array([2 * extent, 2 * extent, 2.5]), [1, 0], sides=2 * built.chance(0.6), roof=False
            )
            for _ in range(random.integers(1, 4)):
                built.lamp(random.uniform((-2, -2, 1.5), (2, 2, 4)), log_uniform(random, 100, 1000))
        built.furnish(extent, extent, int(5 * extent))
        eye = np.array([-random.uniform(0.3, 2), random.uniform(1.3, 2.2), random.uniform(0.15, 1.3)]) * extent
        target = np.array([0, 0, extent * 0.25])
    if daylight and built.chance(0.7):
        built.sun(log_uniform(random, 2, 25))
    world = looks.sky(random, log_uniform(random, 0.5, 3) if daylight else log_uniform(random, 0.002, 0.1))
    limits = Limits() if built.chance(0.6) else Limits(12, 12, 12, clamp_indirect=0)
    half = random.uniform(0.35, 0.8)
    camera = Camera(looking(eye, target), (-half, half, -half, half), clip_m=(0.05, 500))
    return Scene(built.models, built.materials, built.lamps, world, limits), camera
