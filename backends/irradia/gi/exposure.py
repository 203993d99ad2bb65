"""Samples the pixels: the G-buffer, direct light, and gather rays that read the tokens."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ..scene.data import LIGHT_PASSES, Ray, View
from ..scene.surface import Surface
from . import interrupt, paths, sampler
from .arrays import ON_GPU, Bool, Float, UInt32, Vec2, Vec3, dr, grey, luminance, mi, uniform, when
from .backlog import Backlog, Unfinished, flatten
from .beacons import Beacons
from .film import ALIGN, AVERAGED, CHANNELS, SPLIT_CHANNELS, Film
from .geometry import Point
from .grid import Grid
from .lens import Lens, PixelFilter
from .paths import Path
from .rays import Hit
from .replay import replayed
from .stage import Stage

BATCH = 2 ** (23 if ON_GPU else 21)  # samples in one kernel launch, which cannot be interrupted
NO_DEPTH = 1e10  # as in Cycles' Depth pass
_FOLLOWED_PER_LANE = 4 if ON_GPU else 24
_BLOCK = 4  # neighbouring lanes take a square of pixels


@dataclass
class _Gathered:
    """What one flight of a path has found. Radiance includes the throughput."""

    hit: Hit
    lamps: Vec3
    sky: Vec3
    tokens: Vec3
    cells: Float  # its length


def _is_mirrored(bounce: paths.Bounce, after: Path) -> Bool:
    """Whether the path went on sharply, from a surface that is mostly mirror or glass."""
    return (after.pdf > paths.SHARP_PDF) & (grey(bounce.specular_albedo) > grey(bounce.diffuse_albedo))


def _finite(value: Float) -> Float:
    """The decoder would spread one bad sample over its whole neighbourhood."""
    return dr.select(abs(value) < 1e18, value, 0)


class Exposure:
    """One view of a stage, ready to be sampled. Paths make `extra_bounces` more before they may read the tokens."""

    def __init__(self, stage: Stage, grid: Grid, beacons: Beacons, view: View, extra_bounces: int = 0) -> None:
        self._extra_bounces = uniform(float(extra_bounces))
        self._stage, self._grid, self._beacons = stage, grid, beacons
        self._lens, self.pixel_filter = Lens(view.camera, view.size[0]), PixelFilter(view)
        self._size = uniform([float(side) for side in view.size], Vec2)
        self._seed = uniform(view.seed * 4096 % 2**32, UInt32)
        self._transparent = uniform(view.transparent, Bool)
        self.splits = not set(view.passes).isdisjoint(LIGHT_PASSES)
        self._splits = uniform(self.splits, Bool)

    def batches(
        self, x: int, y: int, width: int, height: int, samples: int, most: int = BATCH
    ) -> Iterator[float | Tensor]:
        """Yields the share that is done, now and then, and last the [H, W, C] film of a rectangle of pixels.

        The film's sides are rounded up to multiples of ALIGN.
        """
        width, height = width + -width % ALIGN, height + -height % ALIGN
        rows_at_once = max(1, most // (samples * width * _BLOCK)) * _BLOCK
        strips = []
        for row in range(0, height, rows_at_once):
            rows = min(rows_at_once, height - row)
            strips.append(self._sample(x, y + row, width, rows, samples))
            yield (row + rows) / height
        yield torch.cat(strips) if len(strips) > 1 else strips[0]

    def film(self, x: int, y: int, width: int, height: int, samples: int) -> Tensor:
        """The same, all at once."""
        *_, film = self.batches(x, y, width, height, samples)
        assert isinstance(film, Tensor)
        return film

    def depth_m(self, x: int, y: int, width: int, height: int) -> Tensor:
        """[H, W, 1], through the centre of each pixel."""
        corner = uniform([x + 0.5, y + 0.5], Vec2)

        def depth() -> Float:
            lane, across = dr.arange(UInt32, width * height), uniform(width, UInt32)
            place = Vec2(Float(lane % across), Float(lane // across)) + corner
            path, point, *_ = self._first_surface(self._lens.path(place / self._size))
            return dr.select(path.alive, self._lens.depth_m(point.position), NO_DEPTH)

        return replayed(depth).torch().reshape(height, width, 1)

    def _sample(self, x: int, y: int, width: int, height: int, samples: int) -> Tensor:
        corner = uniform(x, UInt32), uniform(y, UInt32)
        film, parts, backlog = replayed(partial(self._begin, corner, width, height, samples, self.splits))
        interrupt.check()
        if unfinished := backlog.length[0]:
            lanes = 2 ** (unfinished // _FOLLOWED_PER_LANE + 1).bit_length()  # few sizes, so that they are replayed
            follow = partial(self._follow, backlog, lanes, film, parts, uniform(1 / samples))
            film, parts = replayed(follow, len(film), len(parts))
            interrupt.check()
        channels = film.torch().reshape(height, width, CHANNELS)
        return torch.cat([channels, parts.torch().reshape(height, width, -1)], dim=2) if self.splits else channels

    def _begin(
        self, corner: tuple[UInt32, UInt32], width: int, height: int, samples: int, splits: bool
    ) -> tuple[Float, Float, Backlog]:
        """The film and its split channels after each sample's first bounce, and the samples that go on."""
        count = width * height
        lane, across = dr.arange(UInt32, count), uniform(width // _BLOCK, UInt32)
        block = lane // _BLOCK**2
        column, row = block % across * _BLOCK + lane % _BLOCK, block // across * _BLOCK + lane // _BLOCK % _BLOCK
        pixel = row * across * _BLOCK + column
        column, row = column + corner[0], row + corner[1]
        backlog, total = Backlog.of(count * samples), uniform(samples, UInt32)
        first_index, weight = sampler.z_order(column, row) * total, dr.rcp(Float(total))

        def add(i: UInt32, sums: list[Float]) -> tuple[UInt32, list[Float]]:
            index = first_index + i
            place = (
                Vec2(Float(column), Float(row)) + 0.5 + self.pixel_filter.offset(sampler.point(index, self._seed + 4))
            )
            film, parts = self._first_bounce(place / self._size, pixel, index, backlog)
            return i + 1, [a + _finite(b) * weight for a, b in zip(sums, parts + flatten(film), strict=False)]

        state = dr.zeros(UInt32, count), [Float(0) for _ in range(9 + AVERAGED)]
        _, sums = dr.while_loop(state, lambda i, _: (i < total) & interrupt.may_go_on(lane), add, mode="symbolic")
        film, parts = dr.empty(Float, CHANNELS * count), dr.empty(Float, SPLIT_CHANNELS * (count if splits else 1))
        dr.scatter(film, mi.ArrayXf([*sums[9:], Float(total), Float(0), Float(0)]), pixel)
        dr.scatter(parts, mi.ArrayXf([*sums[:9], Float(0), Float(0), Float(0)]), pixel, self._splits)
        return film, parts, backlog

    def _first_surface(self, start: Path) -> tuple[Path, Point, Surface[Vec3], Vec3, Vec3]:
        """Passes through cut-outs, so that the G-buffer holds what is really seen. Then the light of lamps, and sky."""
        stage = self._stage

        def advance(
            changed: dict[str, Any], point: Point, surface: Surface[Vec3], lamps: Vec3, *_: Any
        ) -> tuple[Any, ...]:
            path = replace(start, **changed)
            flight = paths.fly(stage, path, coherent=True)
            point = stage.geometry.locate(flight.hit, path.direction)
            surface = stage.surface(point, path.arrival, path.alive)
            cut_out = path.alive & (dr.min(surface.transparent) > 0.999) & (dr.max(surface.emission) <= 0)
            path = dr.select(cut_out, paths.pass_through(stage, path, point, surface), path)
            sky = dr.select(self._transparent, 0, flight.sky)
            return path.along_the_ray(), point, surface, lamps + flight.lamps, sky, cut_out & path.alive

        blank = Surface(*(Vec3(0) for _ in fields(Surface)))
        state = dr.copy(start.along_the_ray()), dr.zeros(Point), blank, Vec3(0), Vec3(0), Bool(True)
        changed, point, surface, lamps, sky, _ = dr.while_loop(
            state, lambda *state: state[-1], advance, mode="symbolic"
        )
        return replace(start, **changed), point, surface, lamps, sky

    def _gather(self, path: Path) -> _Gathered:
        """Flies the path, and ends it on the tokens if it can."""
        stage = self._stage
        flight = paths.fly(stage, path)
        point = stage.geometry.locate(flight.hit, path.direction)
        key, _, cell, _ = self._grid.locate(point)
        is_long = path.depth > self._extra_bounces
        radiance, landed = self._grid.read(key, is_long & paths.may_land(stage, path, point, cell))
        path.alive = paths.is_worth_shading(stage, path, point) & ~landed
        sky = dr.select(self._transparent & (path.kind == int(Ray.CAMERA)), 0, flight.sky)
        tokens = dr.select(landed, radiance * path.throughput, 0)
        return _Gathered(flight.hit, flight.lamps, sky, tokens, flight.hit.distance / cell)

    def _first_bounce(self, uv: Vec2, pixel: UInt32, index: UInt32, backlog: Backlog) -> tuple[Film, list[Float]]:
        """Also returns the split channels."""
        stage, grid, none = self._stage, self._grid, uniform([0.0] * 3, Vec3)  # see `arrays` on loops
        camera = self._lens.path(uv, lambda: sampler.point(index, self._seed + 5))

        def opacity() -> Float:
            return 1 - grey(stage.transmittance(camera.origin, camera.direction, camera.reach, Ray.CAMERA, Bool(True)))

        alpha = when(self._transparent, opacity, Float(1))
        path, point, surface, lamps, sky = self._first_surface(camera)

        def shade() -> tuple[Film, Vec3, Vec3]:
            bounce, after = paths.scatter(stage, path, point, surface, index, self._seed, self._beacons)
            found, share = self._gather(after), bounce.diffuse_share
            backlog.push(Unfinished(after, found.hit, share, pixel, index, _is_mirrored(bounce, after)), after.alive)
            token_light, known = grid.read(grid.locate(point)[0], Bool(True))
            ambient, specular = (
                bounce.sky + found.sky * share,
                bounce.specular + (found.lamps + found.sky) * (1 - share),
            )
            film = Film(
                direct=bounce.lamps + found.lamps * share,
                ambient=ambient + found.tokens * share,
                specular=specular + found.tokens * (1 - share),
                beyond=none,
                emission=lamps + bounce.emission,
                diffuse_albedo=bounce.diffuse_albedo,
                specular_albedo=bounce.specular_albedo,
                normal=bounce.normal,
                position=grid.relative(point.position),
                coverage=Float(1),
                roughness=bounce.roughness,
                nearness=dr.rcp(1 + found.cells / 2),
                token_light=luminance(token_light),
                token_share=dr.select(known, Float(1), 0),
                alpha=alpha - grey(surface.holdout),
                samples=Float(1),
            )
            return film, ambient, specular

        empty = Film.of([Float(0) for _ in range(CHANNELS)])
        empty.emission, empty.alpha = lamps + sky, alpha
        film, ambient, specular = when(path.alive, shade, (empty, Vec3(0), Vec3(0)))
        return film, [*ambient, *specular, *sky]

    def _follow(self, backlog: Backlog, lanes: int, film: Float, parts: Float, weight: Float) -> tuple[Float, Float]:
        """Carries the unfinished samples to their ends. A lane takes the next one as soon as it is free."""
        stage, end, stride = self._stage, backlog.length, uniform(lanes, UInt32)

        def add(target: Float, start: UInt32, colors: list[Vec3]) -> Bool:
            for channel, value in enumerate(value for color in colors for value in color):
                dr.scatter_add(target, _finite(value) * weight, start + channel, value != 0, dr.ReduceMode.Direct)
            return Bool(True)

        def step(slot: UInt32, sample: Unfinished) -> tuple[UInt32, Unfinished]:
            free = ~sample.path.alive
            sample = when(free, lambda: backlog.get(slot), sample)
            path = sample.path
            point = stage.geometry.locate(sample.hit, path.direction)
            surface = stage.surface(point, path.arrival, Bool(True))
            seed = self._seed + 8 * UInt32(path.depth + path.count(paths.TRANSPARENT_SHIFT))
            bounce, after = paths.scatter(stage, path, point, surface, sample.index, seed, self._beacons)
            found = self._gather(after)

            direct = dr.select(path.depth == 1, bounce.emission, 0)
            reflected, emitted = bounce.lamps + bounce.sky + bounce.specular, found.lamps + found.sky
            light = bounce.emission + reflected + emitted + found.tokens
            share = sample.diffuse_share
            shows = sample.shows & _is_mirrored(bounce, after)
            beyond = dr.select(
                sample.shows & ~shows, path.throughput * (bounce.diffuse_albedo + bounce.specular_albedo), 0
            )
            add(film, sample.pixel * CHANNELS, [direct * share, (light - direct) * share, light * (1 - share), beyond])
            once = (
                direct
                + dr.select(path.depth == 0, bounce.emission + reflected, 0)
                + dr.select(after.depth < 2, emitted, 0)
            )
            colors = [(once - direct) * share, once * (1 - share)]
            when(
                self._splits & (path.depth < 2), lambda: add(parts, sample.pixel * SPLIT_CHANNELS, colors), Bool(False)
            )
            return dr.select(free, slot + stride, slot), Unfinished(
                after, found.hit, share, sample.pixel, sample.index, shows
            )

        def unfinished(slot: UInt32, sample: Unfinished) -> Bool:
            return (sample.path.alive | (slot < end)) & interrupt.may_go_on(slot)

        state = dr.arange(UInt32, lanes), dr.zeros(Unfinished, lanes)
        dr.while_loop(state, unfinished, step, mode="symbolic")
        return film, parts
