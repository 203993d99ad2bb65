"""Measures light transport along random walks from the camera.

Each record is one point of a patch: the light that it reflects straight from emitters, and the
patch that one bounced ray reaches. So patches are measured where light really lands.
"""

from __future__ import annotations

from dataclasses import dataclass, fields
from functools import partial

import torch

from ..scene.data import Ray
from . import interrupt, paths, sampler
from .arrays import Bool, Float, UInt32, Vec3, dr, grey, mi, uniform
from .beacons import Beacons
from .grid import Grid
from .lens import Lens
from .paths import Path
from .replay import replayed
from .stage import Stage

RECORDS_PER_WALKER = 32
RESTART = 0.2  # the chance of returning to the camera after each record
_STEPS = 6 * RECORDS_PER_WALKER  # a walker that sees mostly sky gives up
_FLUKES = 8
_ARRIVAL_PDF = 0.2  # typical of a diffuse bounce
_ARRIVAL_THROUGHPUT = 0.6  # likewise, for the scene's clamp

# Columns of a record.
POSITION, NORMAL, PLACE, CELL = slice(0, 3), slice(3, 6), slice(6, 9), slice(9, 10)  # see Grid.locate
DIFFUSE, GLOSSY = slice(10, 13), slice(13, 16)  # albedos
LAMPS, SKY = slice(16, 19), slice(19, 22)  # reflected radiance: straight from lamps, and all else on the way
WEIGHT = slice(22, 25)  # how much of the target's radiance is reflected here
OPENNESS = slice(25, 26)  # log2 of the bounced ray's length in cells
LENGTH, DIRECTION = slice(26, 27), slice(27, 30)  # of that ray; the length is in cells
SHADOW_RAY_SKY = slice(30, 31)  # the grey part of SKY that is not that ray's


@dataclass
class Records:
    key: torch.Tensor  # [R] int32, the patch
    part: torch.Tensor  # [R] int32
    target: torch.Tensor  # [R] int32, the patch that the bounced ray reached, or 0
    values: torch.Tensor  # [R, 31]: see the columns above

    def __len__(self) -> int:
        return len(self.key)

    def joined(self, older: Records, limit: int) -> Records:
        return Records(*(torch.cat([getattr(self, f.name), getattr(older, f.name)])[:limit] for f in fields(self)))


@dataclass
class _Walker:
    path: Path
    steps: UInt32
    opened: UInt32  # records begun so far
    recording: Bool  # False on the way from the camera
    lamps: Vec3
    sky: Vec3
    free_path: Float  # the length of the record's first ray, in cells; negative until it has flown


def walk(stage: Stage, grid: Grid, lens: Lens, count: int, seed: int) -> Records:
    """At most `count` records."""
    walkers = max(count // RECORDS_PER_WALKER, 16)
    unsteered = Beacons()  # beacons would crowd each patch's records into its brightest corner
    starts, ends = replayed(partial(_walk, stage, grid, lens, unsteered, walkers, uniform(seed * 4096, UInt32)))
    interrupt.check()
    start, end = starts.torch().reshape(-1, 24), ends.torch().reshape(-1, 12)
    key, part, target = (column.contiguous().view(torch.int32) for column in (start[:, 22], start[:, 23], end[:, 11]))
    kept = key.nonzero()[:, 0]
    values = torch.cat([start[:, :16], end[:, :11], start[:, 16:20]], dim=1).index_select(0, kept)
    values.nan_to_num_(0, 0, 0)
    _tame_flukes(values[:, SKY])
    return Records(key[kept], part[kept], target[kept], values)


def _walk(
    stage: Stage, grid: Grid, lens: Lens, beacons: Beacons, walkers: int, base_seed: UInt32
) -> tuple[Float, Float]:
    """Each record's two rows: what is known where it starts, and where its ray ends."""
    total, lane, width = walkers * RECORDS_PER_WALKER, dr.arange(UInt32, walkers), uniform(walkers, UInt32)
    starts, ends = dr.zeros(Float, 24 * total), dr.zeros(Float, 12 * total)

    def write(target: Float, values: list[Float], row: UInt32, active: Bool) -> None:
        dr.scatter(target, mi.ArrayXf(values), row, active)

    def bits(key: UInt32) -> Float:
        return dr.reinterpret_array(Float, key)

    def step(walker: _Walker) -> tuple[_Walker]:
        seed = base_seed + walker.steps * 8
        path = dr.select(walker.path.alive, walker.path, lens.path(sampler.point(lane, seed + 4)))
        flight = paths.fly(stage, path)
        point = stage.geometry.locate(flight.hit, path.direction)
        key, part, cell, place = grid.locate(point)
        lands = paths.may_land(stage, path, point, dr.select(walker.recording, cell, -1))
        path.alive = paths.is_worth_shading(stage, path, point)
        # What the record's own ray runs into completes its shadow rays; the rest is noisier.
        direct = path.depth < 3
        lamps = walker.lamps + dr.select(direct, flight.lamps, 0)
        sky = walker.sky + flight.sky + dr.select(direct, 0, flight.lamps)
        free_path = dr.select(walker.free_path < 0, flight.hit.distance / cell, walker.free_path)

        def close(lamps: Vec3, sky: Vec3, weight: Vec3, target: UInt32, opened: UInt32, active: Bool) -> None:
            openness = dr.log2(dr.clip(free_path, 0.25, 64))
            light = [channel / _ARRIVAL_THROUGHPUT for color in (lamps, sky, weight) for channel in color]
            write(ends, [*light, openness, free_path, bits(target)], (opened - 1) * width + lane, active)

        weight = dr.select(lands, path.throughput, 0)
        close(lamps, sky, weight, dr.select(lands, key, 0), walker.opened, walker.recording & (lands | ~path.alive))
        goes_on = ~walker.recording | (sampler.point(lane, seed + 5).x >= RESTART)
        opens = lands & goes_on & (walker.opened < RECORDS_PER_WALKER)
        path.alive &= opens | ~lands
        path = dr.select(opens, _as_if_gathered(stage, path), path)

        surface = stage.surface(point, path.arrival, path.alive)
        bounce, after = paths.scatter(stage, path, point, surface, lane, seed, beacons)
        albedos = [*bounce.diffuse_albedo, *bounce.specular_albedo]
        row = [
            *point.position,
            *point.normal,
            *place,
            cell,
            *albedos,
            *after.direction,
            grey(bounce.sky) / _ARRIVAL_THROUGHPUT,
            0,
            0,
            bits(key),
            bits(part),
        ]
        write(starts, row, walker.opened * width + lane, opens)
        reflected = bounce.lamps + bounce.specular
        lamps = dr.select(opens, reflected, lamps + dr.select(direct, bounce.emission, 0))
        sky = dr.select(opens, 0, sky + reflected + dr.select(direct, 0, bounce.emission)) + bounce.sky
        opened, recording = walker.opened + dr.select(opens, 1, 0), path.alive & (opens | walker.recording)
        close(lamps, sky, Vec3(0), UInt32(0), opened, recording & ~after.alive)
        recording &= after.alive
        return (_Walker(after, walker.steps + 1, opened, recording, lamps, sky, dr.select(opens, -1, free_path)),)

    def unfinished(walker: _Walker) -> Bool:
        has_room = (walker.opened < RECORDS_PER_WALKER) & (walker.steps < _STEPS)
        return (walker.recording | has_room) & interrupt.may_go_on(lane)

    dr.while_loop((dr.zeros(_Walker, walkers),), unfinished, step, mode="symbolic")
    return starts, ends


def _tame_flukes(light: torch.Tensor) -> None:
    """A caustic that only a few of all the rays found would light the whole room, differently each time."""
    brightness = light.sum(dim=1)
    if len(light) > 1000 * _FLUKES:
        top, rows = brightness.topk(_FLUKES)
        light[rows] *= (2 * top[-1:].clamp(min=0) / top.clamp(min=1e-30)).clamp(max=1)[:, None]


def _as_if_gathered(stage: Stage, path: Path) -> Path:
    """The state in which a pixel's first diffuse ray would arrive, since that is what reads the tokens."""
    fresh = dr.copy(path)
    fresh.throughput, fresh.least_pdf = Vec3(_ARRIVAL_THROUGHPUT), Float(_ARRIVAL_PDF)
    fresh.spread, fresh.footprint, fresh.unsteered = Float(0), Float(0), Float(1)
    fresh.kind, fresh.counts = UInt32(int(Ray.DIFFUSE)), UInt32(dr.minimum(stage.limits.diffuse, 1))
    return fresh
